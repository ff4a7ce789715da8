"""Screening, stepwise selection and the refit of a lasso, against R and against single fits."""

import json
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import logitkit as lk

from .support import REFERENCE, dataset, quiet_fit, simulate, stores

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataWarning", "ignore::logitkit.SeparationWarning")
R = json.loads((REFERENCE / "r_selection.json").read_text())
LARGEST = "low ~ age + lwt + race + smoke + ptd + ht + ui + ftv + age:ftv + smoke:ui + race:smoke + age:lwt"


def births():
    data = dataset("MASS", "birthwt")
    return data.assign(race=data.race.astype(str), ptd=(data.ptl > 0).astype(int))


def terms_of(model):
    return {frozenset(factors) for factors, _ in model.terms}


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("both", {}),
        ("backward", {"direction": "backward"}),
        ("forward", {"direction": "forward"}),
        ("bic", {"criterion": "bic"}),
        ("keep", {"keep": ["lwt : age"]}),
    ],
)
def test_search_makes_the_moves_of_r(name, options):
    model, expected = lk.select(births(), LARGEST, **options), R["step"][name]
    assert terms_of(model) == {frozenset(term.split(":")) for term in expected["terms"]}
    moves = [({"drop": "-", "add": "+"}[own.action], set(own.term.split(":"))) for own in model.steps[1:].itertuples()]
    assert moves == [(move[0], set(move[2:].split(":"))) for move in expected["moves"]]
    assert_allclose(model.steps.deviance, expected["deviance"], rtol=1e-8)
    assert_allclose([model.aic, model.steps.aic.iloc[-1]], expected["aic"], rtol=1e-8)


@pytest.mark.parametrize("direction", ["both", "forward"])
@pytest.mark.parametrize(
    ("left", "terms", "options"),
    [
        ("y ~ 1", ["x", "kind", "gappy", "bs(year, df=3)"], {"weights": "w", "weight_type": "frequency"}),
        ("y ~ 0", ["C(n)", "kind", "x"], {"offset": "o"}),
        ("y ~ 1", ["x", "I(2 * x)", "gappy", "I(x > 2)"], {"missing": "indicator"}),
        ("k ~ 1", ["x", "x:kind", "year"], {"trials": "n"}),
        ("grade ~ 1", ["x", "kind", "o"], {}),
        ("grade ~ 1", ["x", "kind", "o"], {"ordinal": True}),
        ("y ~ strata(firm)", ["x", "kind", "o"], {}),
    ],
)
def test_no_single_move_improves_the_result(left, terms, options, direction):
    data = stores(500)
    model = lk.select(data, " + ".join([left, *terms]), "bic", direction, **options)
    rows = data.dropna() if "gappy" in terms and "missing" not in options else data
    fits = {
        frozenset(own): quiet_fit(rows, " + ".join([left, *own]), **options)
        for size in range(len(terms) + 1)
        for own in combinations(terms, size)
    }
    chosen = frozenset(":".join(factors) for factors, _ in model.terms) & set(terms)
    assert model.bic == pytest.approx(fits[chosen].bic) == model.steps.bic.iloc[-1]
    assert_allclose(model.predict_proba(rows), fits[chosen].predict_proba(rows), atol=1e-7)
    moves = [own for own in fits if len(own ^ chosen) == 1 and ("x" in own or "x:kind" not in own)]
    assert all(fits[own].bic > model.bic - 1e-6 for own in moves if direction == "both" or own > chosen)


def test_selection_by_p_values():
    data = births()
    for level in 0.01, 0.05, 0.3:
        model = lk.select(data, "low ~ age + lwt + race + smoke + ptd + ht + ui + ftv", "p", p_value=level)
        assert model.lr_tests(data).p.max() <= level
        others = sorted({"age", "lwt", "race", "smoke", "ptd", "ht", "ui", "ftv"}.difference(*terms_of(model)))
        assert lk.screen(data, "low ~ " + " + ".join(model.encoder.variable_names()), others).lr_p.min() > level


def test_a_selected_model_keeps_its_rows_and_says_that_it_is_optimistic(tmp_path):
    data = stores()
    lk.select(data, "y ~ x + kind + gappy", "bic", keep="kind").save(tmp_path / "model.json")
    model, alone = lk.load(tmp_path / "model.json"), lk.fit(data.dropna(), "y ~ x + kind")
    assert model.steps.term.tolist() == ["", "gappy"]
    assert_allclose(model.margins(data), alone.margins(data.dropna()), rtol=1e-6)
    assert np.isfinite(model.predict_proba(data[["x", "kind"]])).all()
    for text in model.summary(), model.table(), model.table("csv"), model.report(data=data):
        assert "optimistic" in text
    assert "rows of unstated origin" not in model.report(data=data)
    with pytest.raises(lk.DataError, match="this model's validate"):
        alone.report(validation=lk.fit(data, "y ~ x").validate(data, resamples=2))
    assert "optimistic" not in alone.summary()


def test_forward_search_takes_more_columns_than_rows():
    X, y = simulate(60, 80)
    data = pd.DataFrame(X).add_prefix("x").assign(y=y)
    with pytest.raises(lk.SeparationError, match="direction='forward'"):
        lk.select(data, "y")
    best = lk.screen(data, "y").lr_p.idxmin()
    assert lk.select(data, "y", "bic", "forward").steps.term[1] == best


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": ["lwd"]}, "Did you mean 'lwt'"),
        ({"criterion": "cp"}, "criterion cannot be"),
        ({"p_value": 0.1}, "criterion='p'"),
        ({"alpha": 0.1}, "takes no alpha"),
        ({"weights": "ftv"}, "weight_type"),
    ],
)
def test_selection_refuses(options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.select(births(), LARGEST, **options)


def test_refit_has_the_whole_terms_that_the_lasso_kept():
    data = stores()
    lasso = lk.fit(data, "y ~ x + kind + gappy + year", alpha=0.015, l1_ratio=1, bounds={"x": (0, 9), "year": (0, 1)})
    assert lasso.coef[["kind[T.c]", "gappy", "year"]].tolist() == [0, 0, 0]
    model, alone = lasso.refit(data), lk.fit(data.dropna(), "y ~ x + kind")
    assert_allclose([model.coef, model.se], [alone.coef, alone.se], rtol=1e-6)
    assert (model.aic, model.bounds) == (pytest.approx(alone.aic), {"x": (0, 9)})
    assert "optimistic" in model.summary()
    robust = {"cov": "HC1", "cluster": "firm"}
    assert_allclose(lasso.refit(data, **robust).se, lk.fit(data.dropna(), "y ~ x + kind", **robust).se, rtol=1e-6)
    with pytest.raises(lk.DataError, match="no penalty"):
        alone.refit(data.dropna())
    with pytest.raises(lk.DataError, match="not the rows"):
        lasso.refit(data[:700])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("alpha", [0.05, 9])
def test_refit_of_a_matrix_scores_the_same_matrix(store, alpha, tmp_path):
    X, y = simulate(300, 12)
    lasso = lk.fit(store(X), y, alpha=alpha, l1_ratio=1)
    lasso.refit(store(X), y).save(tmp_path / "model.json")
    model, kept = lk.load(tmp_path / "model.json"), np.flatnonzero(lasso.coef[1:])
    assert model.names[1:] == [f"x{at}" for at in kept]
    assert kept.size < 12
    expected = lk.fit(X[:, kept], y).predict_proba(X[:, kept]) if kept.size else y.mean()
    assert_allclose(model.predict_proba(store(X)), expected, rtol=1e-7)
    assert np.isfinite(model.validate(store(X), y, resamples=2).loc["brier"]).all()


def test_screen_matches_r():
    found = lk.screen(births(), "low ~ age + smoke", R["screen"]["terms"]).drop_duplicates("term")
    assert_allclose([found.lr_p, found.fdr], [R["screen"]["lr_p"], R["screen"]["fdr"]], rtol=1e-6)


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize(
    ("base", "options"),
    [
        ("y ~ 1", {}),
        ("y ~ x + C(n)", {"weights": "w", "weight_type": "frequency", "offset": "o"}),
        ("k ~ x + sparse", {"trials": "n"}),
        ("y ~ bs(x, df=4)", {}),
        ("y ~ x", {"firth": True}),
        ("y ~ x", {"cluster": "firm"}),
        ("grade ~ x", {"ordinal": True}),
        ("y ~ x + strata(firm)", {}),
    ],
)
def test_each_candidate_is_as_if_alone(base, options):
    data = stores(600)
    data = data.assign(rare=(data.y == 1) & (data.index < 9), sparse=data.w.mask(data.index % 17 == 0))
    candidates = ["year", "gappy", "kind", "rare", "cr(year, df=3)", "x * kind"]
    found = lk.screen(data, base, candidates, **options)
    assert found.term.unique().tolist() == candidates
    for term, lines in found.groupby("term"):
        alone = quiet_fit(data, f"{base} + {term}", **options)
        expected = [own[lines.index] for own in (alone.coef, alone.se, alone.pvalues)]
        assert_allclose(lines[["coef", "se", "p"]].T, expected, rtol=2e-5, atol=1e-9)
        assert (lines.n_rows == alone.n_rows).all()
        assert lines.odds_ratio.isna().all() == term.startswith("cr")
        if "cluster" in options:
            assert lines.lr_p.isna().all()
        else:
            rows = data.dropna(subset=alone.encoder.variable_names())
            if "bs(" not in base or term != "gappy":
                expected = alone.lr_test(quiet_fit(rows, base, **options), rows)
                assert_allclose(lines[["df", "lr_p"]].iloc[0], expected[["df", "p"]], rtol=1e-5)


@pytest.mark.usefixtures("either_tier")
def test_any_matrix_of_candidates(tmp_path):
    data, random = stores(400), np.random.default_rng(0)
    doses = random.binomial(2, 0.3, (400, 30)).astype(np.int8)
    doses[:, 1], doses[:, 2] = 0, data.y * (data.index < 30)
    np.save(tmp_path / "doses.npy", doses)
    named = pd.DataFrame(doses).add_prefix("m")
    expected = lk.screen(data.join(named), "y ~ x + gappy", list(named))
    assert expected.note[:4].tolist() == ["", "redundant", "separated", ""]
    tested = expected.lr_p.dropna()
    assert_allclose(expected.fdr.dropna(), stats.false_discovery_control(tested))
    for store in np.load(tmp_path / "doses.npy", "r"), np.asfortranarray(doses, "f4"), sparse.csr_array(doses), named:
        assert_allclose(
            lk.screen(data, "y ~ x + gappy", store).select_dtypes("number"), expected.select_dtypes("number")
        )
    mask = random.random(doses.shape) < np.linspace(0, 0.7, 30)
    found = lk.screen(data, "y ~ x + gappy", np.ma.masked_array(doses, mask))
    for at in 5, 29:
        rows = data.assign(m=doses[:, at])[~mask[:, at]].dropna()
        alone = lk.fit(rows, "y ~ x + gappy + m")
        expected = alone.coef["m"], alone.se["m"], len(rows), alone.lr_tests(rows).p["m"]
        assert_allclose(found.iloc[at][["coef", "se", "n_rows", "lr_p"]].tolist(), expected, rtol=1e-5)


def test_screen_notes_what_it_cannot_fit_and_refuses_slips():
    data = stores(300)[["y", "x", "kind", "n"]].assign(id=lambda own: own.index.map("p{}".format), empty=np.nan)
    with pytest.warns(lk.DataWarning, match="2 of 5 candidates had trouble"):
        found = lk.screen(data, "y", categorical="n", reference={"kind": "b"})
    assert found.index.tolist()[:4] == ["x", "kind[T.a]", "kind[T.c]", "n[T.2]"]
    assert "looks like an ID" in found.note["id"]
    assert (found.note["empty"], found.n_rows["empty"]) == ("No row is complete.", 0)
    for candidates, options, message in [
        (["knd"], {}, "Did you mean 'kind'"),
        (["n - x"], {}, "change the base model"),
        (np.ones((3, 300)), {}, "a row for each"),
        (data[["n"]][::-1], {}, "indexes"),
        (["empty"], {"missing": "raise"}, "'empty' is missing"),
        (["n"], {"weights": "n"}, "weight_type"),
        (["n"], {"reference": {"kind": "b"}}, "no category here"),
    ]:
        with pytest.raises(lk.DataError, match=message):
            lk.screen(data, "y ~ x", candidates, **options)


@pytest.mark.filterwarnings("ignore:.*had trouble")
@pytest.mark.parametrize("cov", ["model", "HC1"])
def test_a_candidate_that_only_recodes_the_base_has_no_test(cov):
    found = lk.screen(dataset("MASS", "birthwt"), "low ~ C(race) / lwt", ["lwt"], cov=cov).iloc[0]
    assert (found.df, found.note) == (0, "adds nothing to the base")
