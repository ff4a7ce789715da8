"""The conditional likelihood, against R's survival::clogit and against the definition."""

import json
import sqlite3
from contextlib import closing
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import nchypergeom_fisher
from scipy.stats.contingency import odds_ratio
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.app import app
from logitkit.engine.families.conditional import Conditional

from .support import REFERENCE, dataset, quiet_fit, unbounded_columns

R = json.loads((REFERENCE / "r_families.json").read_text())
INFERT, MATCHED = dataset("datasets", "infert"), "case ~ spontaneous + induced + strata(stratum)"
BIRTHS = dataset("MASS", "birthwt").eval("o = (index + 1) % 5 / 10").eval("g = (index + 1) % 23")


def assert_matches(model, expected, errors="se"):
    assert_allclose(model.coef, expected["coef"], rtol=1e-7)
    assert_allclose(model.se, expected[errors], rtol=1e-6)
    assert_allclose([model.loglik, model.aic], [expected["loglik"], expected["aic"]], rtol=1e-10)


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize(("errors", "options"), [("se", {}), ("HC0", {"cov": "HC0"}), ("cluster", {"cluster": "c"})])
def test_matched_sets_match_clogit(errors, options):
    rows = INFERT.assign(c=INFERT.stratum % 21).sample(frac=1, random_state=0)
    model = lk.fit(rows, MATCHED, **options)
    assert_matches(model, R["infert"], errors)
    assert model.null_deviance == pytest.approx(-2 * R["infert"]["null"])


@pytest.mark.usefixtures("either_engine")
def test_several_cases_and_large_strata_match_clogit():
    assert_matches(lk.fit(BIRTHS, "low ~ lwt + smoke + C(race) + strata(g)", offset="o"), R["several_cases"])
    assert_matches(
        lk.fit(dataset("survival", "nwtco"), "rel ~ histol + instit + age + strata(stage)"), R["large_strata"]
    )


@pytest.mark.parametrize(
    "table", [[[3, 1], [1, 3]], [[300, 200], [150, 350]], [[2, 4000], [9, 3000]], [[40_000, 9000], [20_000, 31_000]]]
)
def test_one_stratum_gives_fishers_conditional_estimate(table):
    rows = pd.DataFrame(
        {"x": np.repeat([1, 1, 0, 0], np.ravel(table)), "y": np.repeat([1, 0, 1, 0], np.ravel(table)), "s": 0}
    )
    model, expected = lk.fit(rows, "y ~ x + strata(s)"), odds_ratio(table).statistic
    assert np.exp(model.coef.x) == pytest.approx(expected, rel=1e-6)
    if len(rows) < 10_000:
        counts = nchypergeom_fisher(len(rows), rows.x.sum(), rows.y.sum(), expected)
        assert model.se.x == pytest.approx(1 / counts.std(), rel=1e-4)


@pytest.mark.parametrize("spread", [0.1, 3, 30, 3000])
def test_the_likelihood_is_a_sum_over_subsets_at_any_scores(spread):
    random = np.random.default_rng(0)
    for size, n_cases in (2, 1), (7, 1), (7, 6), (9, 4), (12, 3):
        scores, labels = 1e6 + spread * random.normal(size=size), random.permutation(size) < n_cases
        subsets = [(scores - 1e6)[list(rows)].sum() for rows in combinations(range(size), n_cases)]
        found = Conditional().log_likelihood(scores, labels, np.ones(size), np.zeros(size, int))
        assert found == pytest.approx((scores - 1e6)[labels].sum() - logsumexp(subsets), rel=1e-11, abs=1e-14)


def test_tests_and_intervals():
    model = lk.fit(INFERT, MATCHED)
    assert model.lr_tests(INFERT).chisq["spontaneous"] == pytest.approx(R["infert"]["lr"])
    assert model.lr_test(lk.fit(INFERT, "case ~ induced + strata(stratum)"), INFERT).chisq == pytest.approx(
        R["infert"]["lr"]
    )
    for limit in model.profile_intervals(INFERT).loc["induced"]:
        held = lk.fit(INFERT, "case ~ spontaneous + strata(stratum)", offset=limit * INFERT.induced)
        assert 2 * (model.loglik - held.loglik) == pytest.approx(3.841459, rel=1e-5)


@pytest.mark.usefixtures("either_engine")
def test_strata_and_variables_without_information_are_named():
    extra = pd.DataFrame(
        {"stratum": [100, 100, 101], "case": [0, 0, 1], "spontaneous": [1, 2, 0], "induced": 1, "age": 30}
    )
    rows = pd.concat([INFERT, extra], ignore_index=True).eval("year = 1900.1 + induced + stratum / 7")
    model = lk.fit(rows, f"{MATCHED} + age + year")
    assert_allclose(model.coef, [*R["infert"]["coef"], 0, 0], rtol=1e-7)
    summary = " ".join(model.summary().split())
    assert "Another 2, with 3 rows, had only one and gave no information: 100 and 101" in summary
    assert "'year' is determined within a stratum by 'induced'; 'age' never varies within a stratum" in summary
    assert_allclose(model.predict_proba(rows), lk.fit(rows, MATCHED).predict_proba(rows))
    with pytest.warns(lk.DataWarning, match="3 of 251 rows.*varies in a way"):
        model.predict_proba(rows.assign(age=[99, *rows.age[1:]]))


@pytest.mark.usefixtures("either_engine")
def test_separation_harms_nothing_else():
    rows = BIRTHS.assign(flag=(BIRTHS.low == 1) & (BIRTHS.age < 18))
    with pytest.warns(lk.SeparationWarning, match="'flag' can run to infinity"):
        model = lk.fit(rows, "low ~ lwt + flag + strata(g)", cov="HC0")
    expected = lk.fit(rows[~rows.flag], "low ~ lwt + strata(g)", cov="HC0")
    assert_allclose([model.coef.lwt, model.se.lwt, model.loglik], [expected.coef.lwt, expected.se.lwt, expected.loglik])
    assert model.conf_int().upper["flag"] == np.inf
    assert model.lr_tests(rows).chisq["lwt"] == pytest.approx(expected.lr_tests(rows[~rows.flag]).chisq["lwt"])


@pytest.mark.parametrize("seed", range(40))
def test_separation_agrees_with_a_linear_programme(seed):
    random = np.random.default_rng(seed)
    X, strata = np.column_stack([random.normal(size=20).round(1), random.random((20, 2)) < 0.2]), np.arange(20) // 5
    X[:3, 1:], y = np.eye(3, 2), X @ random.normal(0, 2, 3) + random.logistic(size=20) > 0
    y[3:5] = True, False
    used = np.isin(strata, [own for own in range(4) if 0 < y[strata == own].mean() < 1])
    expected = unbounded_columns(np.hstack([X, np.eye(4)[strata]])[used], y[used])[:3]
    model = quiet_fit(pd.DataFrame(X, columns=[*"abc"]).assign(y=y, s=strata), "y ~ . + strata(s)")
    assert model.separated == [name for name, runs in zip("abc", expected) if runs]


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_penalty_meets_its_optimality_conditions(l1_ratio):
    model = lk.fit(INFERT, MATCHED, alpha=0.02, l1_ratio=l1_ratio, standardize=False)
    gradient = (INFERT.case - model.predict_proba(INFERT)) @ INFERT[model.names] / len(INFERT)
    assert_allclose(gradient, 0.02 * (np.sign(model.coef) if l1_ratio else model.coef), rtol=1e-6)


def test_a_probability_is_within_its_stratum():
    model = lk.fit(INFERT, MATCHED)
    odds = np.exp(INFERT[model.names] @ model.coef)
    assert_allclose(model.decision_function(INFERT.drop(columns="stratum")), np.log(odds))
    assert_allclose(model.predict_proba(INFERT), expected := odds / odds.groupby(INFERT.stratum).transform("sum"))
    with pytest.warns(lk.DataWarning, match="3 of 248 rows"):
        found = model.predict_proba(INFERT.assign(induced=[np.nan, *INFERT.induced[1:]]))
    assert_allclose(found, expected.mask(INFERT.stratum == 1))
    with pytest.raises(lk.DataError, match="give the column 'stratum'"):
        model.predict_proba(INFERT.drop(columns="stratum"))
    for refused in model.margins, model.predict_interval, model.plot_roc:
        with pytest.raises(lk.DataError, match="baseline risk"):
            refused(INFERT)


def test_a_whole_job_on_the_command_line(tmp_path):
    rows, model, expected = tmp_path / "rows.csv", tmp_path / "model.json", lk.fit(INFERT, MATCHED)
    INFERT.to_csv(rows, index=False)

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    assert "Conditional logistic" in run("fit", rows, MATCHED, "--save", model, "--report", tmp_path / "r.html")
    assert "In 83 strata, a case outranks a control" in (tmp_path / "r.html").read_text()
    assert_allclose(json.loads(run("predict", model, rows, "--json"))["probability"], expected.predict_proba(INFERT))
    results, scored = (
        json.loads(run("evaluate", model, rows, "--json")),
        INFERT.assign(s=expected.decision_function(INFERT)),
    )
    pairs = scored[scored.case == 1].merge(scored[scored.case == 0], on="stratum")
    assert results["auc"] == pytest.approx((1 + np.sign(pairs.s_x - pairs.s_y).mean()) / 2)
    assert results["log_loss"] == pytest.approx(-R["infert"]["loglik"] / 83)
    with closing(sqlite3.connect(":memory:")) as database:
        INFERT.to_sql("rows", database)
        found = database.execute(f"SELECT {run('export', model, '--to', 'sql')} FROM rows").fetchall()
    assert_allclose(np.ravel(found), scored.s)


def test_a_factor_of_a_few_rows_a_level_points_here():
    with pytest.warns(lk.DataWarning, match=r"odds ratios are inflated.*strata\(stratum\)"):
        model = lk.fit(INFERT, "case ~ spontaneous + induced + C(stratum)")
    assert np.exp([model.coef.spontaneous, lk.fit(INFERT, MATCHED).coef.spontaneous]) == pytest.approx(
        [25.3, 7.29], 1e-3
    )
    assert "strata(stratum)" in model.summary()


@pytest.mark.parametrize(
    "option", [{"firth": True}, {"solver": "sgd"}, {"weights": "w"}, {"ordinal": True}, {"alpha": "cv"}, {"cov": "HC3"}]
)
def test_what_it_cannot_do_is_refused_before_any_row_is_read(option):
    with pytest.raises(lk.DataError, match="Conditional logistic regression does not offer"):
        lk.fit("no such file.csv", "y ~ x + strata(s)", **option)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("case ~ induced:strata(stratum)", {}, "a term by itself"),
        ("case ~ induced + strata(stratum) + strata(age)", {}, "stands once"),
        ("case ~ induced + strata(case)", {}, "No stratum has both"),
        ("parity ~ induced + strata(stratum)", {}, "not two"),
        (MATCHED, {"cluster": "induced"}, "lies in several clusters"),
        (MATCHED, {"memory": 100}, "does not offer data in parts"),
    ],
)
def test_bad_input(formula, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(INFERT, formula, **options)


def test_choices_paths_and_the_report():
    travel = dataset("AER", "TravelMode")
    formula = "choice ~ mode + wait + gcost + strata(individual)"
    model = lk.fit(travel, formula)
    chosen = travel.assign(score=model.decision_function(travel)).groupby("individual").score.idxmax()
    assert np.flatnonzero(model.predict(travel) == "yes").tolist() == chosen.tolist()
    assert "model alone" not in model.report(data=travel)
    last = lk.path(travel, formula, alphas=[0.1, 0.01]).coef.iloc[-1]
    assert_allclose(last, lk.fit(travel, formula, alpha=0.01, l1_ratio=1).coef, atol=1e-6)
