"""Proportional odds, against R's ordinal::clm and against the definition."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.optimize import approx_fprime
from scipy.special import expit
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.app import app

from .support import REFERENCE, T, dataset, quiet_fit, unbounded_columns

R = json.loads((REFERENCE / "r_families.json").read_text())
LEVELS = ["Low", "Medium", "High"]
HOUSING = dataset("MASS", "housing").astype(
    {
        "Sat": pd.CategoricalDtype(LEVELS, ordered=True),
        "Infl": pd.CategoricalDtype(LEVELS),
        "Type": pd.CategoricalDtype(["Tower", "Apartment", "Atrium", "Terrace"]),
        "Cont": pd.CategoricalDtype(["Low", "High"]),
    }
)
BIRTHS = dataset("MASS", "birthwt").eval("o = (index + 1) % 5 / 10").eval("g = (index + 1) % 23")
BIRTHS = BIRTHS.assign(visits=BIRTHS.ftv.clip(upper=3))
VISITS = "visits ~ age + smoke * lwt + C(race)"


def housing_model():
    return lk.fit(HOUSING, "Sat ~ Infl + Type + Cont", weights="Freq", weight_type="frequency", ordinal=True)


def simulated(n_rows, n_columns=3, n_grades=4, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, n_columns))
    latent = X[:, :3] @ [1, -0.5, 0.2] + random.logistic(size=n_rows)
    return X, np.digitize(latent, np.linspace(-1.5, 1.5, n_grades - 1))


def row_logliks(scores, y):
    """From each row's threshold less its score, at each cut."""
    below = np.pad(expit(scores), [(0, 0), (1, 1)], constant_values=[(0, 0), (0, 1)])
    return np.log(np.diff(below)[np.arange(len(y)), y])


def assert_matches(model, expected, errors="se"):
    assert_allclose([*model.thresholds, *model.coef], expected["coef"], rtol=1e-7)
    assert_allclose([*model.threshold_table().se, *model.se], expected[errors], rtol=1e-6)
    assert_allclose([model.loglik, model.aic], [expected["loglik"], expected["aic"]], rtol=1e-10)


@pytest.mark.usefixtures("either_engine")
def test_housing_matches_clm():
    model, expected = housing_model(), R["housing"]
    assert_matches(model, expected)
    assert list(model.thresholds.index) == ["Low|Medium", "Medium|High"]
    assert_allclose(model.predict_proba(HOUSING[:6]), expected["probabilities"], rtol=1e-7)
    assert_allclose(model.lr_tests(HOUSING).chisq, expected["lr"], rtol=1e-7)
    assert_allclose(model.profile_intervals(HOUSING), expected["profile"], atol=2e-6)
    assert model.wald_test("Cont[T.High] = 0").p == pytest.approx(model.pvalues.iloc[-1])


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize(("errors", "options"), [("se", {}), ("HC0", {"cov": "HC0"}), ("cluster", {"cluster": "g"})])
def test_errors_match_r(errors, options):
    assert_matches(lk.fit(BIRTHS, VISITS, ordinal=True, **options), R["visits"], errors)


@pytest.mark.usefixtures("either_engine")
def test_offset_matches_clm():
    model = lk.fit(BIRTHS, "visits ~ age + lwt", offset="o", ordinal=True)
    assert_matches(model, R["offset"])
    assert model.null_deviance == pytest.approx(-2 * R["offset"]["null"])
    assert_allclose(model.decision_function(BIRTHS), BIRTHS[["age", "lwt"]] @ model.coef + BIRTHS.o)
    assert model.evaluate(BIRTHS)["log_loss"] == pytest.approx(-model.loglik / len(BIRTHS))
    assert_allclose(model.contributions(BIRTHS).sum(axis=1), model.decision_function(BIRTHS))


def test_two_grades_are_the_binary_model():
    model, binary = lk.fit(T, "y", ordinal=True), lk.fit(T, "y")
    assert_allclose([-model.thresholds.iloc[0], model.coef["x"]], binary.coef)
    assert_allclose(model.se, binary.se[1:])


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_rows", "n_columns", "n_grades"), [(60_000, 12, 5), (3000, 4, 60)])
def test_large_data_and_many_grades_reach_the_maximum(n_rows, n_columns, n_grades, form):
    X, y = simulated(n_rows, n_columns, n_grades)
    X *= np.abs(X) > 1.3
    model = lk.fit(form(X), y, ordinal=True)
    found, direction = (
        np.append(model.thresholds, model.coef),
        np.random.default_rng(0).normal(size=n_columns + n_grades - 1),
    )

    def loglik(theta):
        return row_logliks(theta[: n_grades - 1] - (X @ theta[n_grades - 1 :])[:, None], y).sum()

    assert model.loglik == pytest.approx(loglik(found), rel=1e-10)
    assert abs(loglik(found + 1e-6 * direction) - loglik(found - 1e-6 * direction)) < 1e-8


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize(("l1_ratio", "n_columns"), [(0, 5), (0, 150), (1, 5), (0.5, 400)])
def test_penalties_meet_their_optimality_conditions(l1_ratio, n_columns):
    (X, y), alpha = simulated(300, n_columns), 0.03
    model = lk.fit(X, y, ordinal=True, alpha=alpha, l1_ratio=l1_ratio, standardize=False)
    coef, found = model.coef.to_numpy(), np.append(model.thresholds, model.coef)

    def smooth(theta):
        return (
            alpha * (1 - l1_ratio) / 2 * theta[3:] @ theta[3:]
            - row_logliks(theta[:3] - (X @ theta[3:])[:, None], y).mean()
        )

    gradient = approx_fprime(found, smooth, 1e-7)
    assert_allclose(gradient[:3], 0, atol=1e-5)
    assert_allclose(gradient[3:][coef != 0], -alpha * l1_ratio * np.sign(coef[coef != 0]), atol=1e-5)
    assert (np.abs(gradient[3:]) < alpha * l1_ratio + 1e-5).all()


def test_paths_bounds_and_cross_validation():
    X, y = simulated(400, 6)
    path, chosen = (
        lk.path(X, y, ordinal=True, alphas=5),
        lk.fit(X, y, ordinal=True, alpha="cv", alphas=5, l1_ratio=1, cv=[(np.arange(300), np.arange(300, 400))]),
    )
    assert (path.n_nonzero[0], list(path.coef.columns)) == (0, chosen.names)
    assert_allclose(path.coef.iloc[2], lk.fit(X, y, ordinal=True, alpha=path.alphas[2], l1_ratio=1).coef, atol=1e-7)
    fold = lk.fit(X[:300], y[:300], ordinal=True, alpha=path.alphas[2], l1_ratio=1)
    assert chosen.cv_results.loss.iloc[2] == pytest.approx(fold.evaluate(X[300:], y[300:])["log_loss"], rel=1e-6)
    held = lk.fit(X, y, ordinal=True, bounds={"x1": "positive"})
    assert_allclose(held.coef.drop("x1"), lk.fit(np.delete(X, 1, axis=1), y, ordinal=True).coef, atol=1e-6)


def test_margins_by_class_follow_their_definition():
    model = lk.fit(BIRTHS, VISITS, ordinal=True)
    table = model.margins(BIRTHS, variables=["age", "smoke"])

    def mean(**changes):
        return model.predict_proba(BIRTHS.assign(**changes)).mean(axis=0)

    effects = table.effect.unstack()
    assert_allclose(effects.smoke, mean(smoke=1) - mean(smoke=0))
    assert_allclose(effects.age, (mean(age=BIRTHS.age + 1e-4) - mean(age=BIRTHS.age - 1e-4)) / 2e-4, rtol=1e-6)
    # The delta method, by differences of models whose parameters are moved one at a time.
    rates, n_columns = [], len(model.estimates)
    for step in 1e-6 * np.eye(model.parameters.size):
        moved = replace(
            model, estimates=model.estimates + step[:n_columns], auxiliary=model.auxiliary + step[n_columns:]
        )
        shares = [
            moved.predict_proba(BIRTHS.assign(**own)).mean(axis=0)
            for own in ({"age": BIRTHS.age + 0.01}, {"age": BIRTHS.age - 0.01})
        ]
        rates.append(
            ((shares[0] - shares[1]) / 0.02 - (mean(age=BIRTHS.age + 0.01) - mean(age=BIRTHS.age - 0.01)) / 0.02) / 1e-6
        )
    assert_allclose(table.se.unstack().age, np.linalg.norm(model.combined_root(np.transpose(rates)), axis=1), rtol=1e-3)


@pytest.mark.usefixtures("either_engine")
def test_a_level_in_the_top_grade_is_separated_and_harms_nothing():
    rows = BIRTHS.assign(rare=(BIRTHS.visits == 3) & (BIRTHS.age > 24))
    with pytest.warns(lk.SeparationWarning, match="'rare' has none of 0, 1 and 2"):
        model = lk.fit(rows, "visits ~ lwt + rare", ordinal=True)
    expected = lk.fit(rows[~rows.rare], "visits ~ lwt", ordinal=True)
    assert model.separated == ["rare"]
    assert_allclose([model.coef.lwt, model.se.lwt, model.loglik], [expected.coef.lwt, expected.se.lwt, expected.loglik])
    assert_allclose(model.threshold_table(), expected.threshold_table())
    assert model.conf_int().loc["rare"].tolist() == [pytest.approx(3, abs=3), np.inf]
    with pytest.warns(lk.DataWarning, match="no standard error for 'rare'"):
        effects = model.margins(rows).effect.unstack().rare
    assert_allclose(effects, np.eye(4)[3] - expected.predict_proba(rows).mean(axis=0))


@pytest.mark.usefixtures("either_engine")
def test_one_side_of_a_row_can_be_separated():
    """The flag tells the upper two grades from the lower two, which leaves two binary models with one slope."""
    rows = BIRTHS.assign(high=BIRTHS.visits >= 2)
    model = quiet_fit(rows, "visits ~ age + high", ordinal=True)
    expected = lk.fit(rows, "visits % 2 == 1 ~ age + high")
    assert_allclose([model.coef.age, model.se.age, model.loglik], [expected.coef.age, expected.se.age, expected.loglik])
    assert model.threshold_table().se.isna().tolist() == [False, True, True]
    assert (np.diff(model.thresholds) > 0).all()
    assert model.lr_tests(rows).chisq["age"] == pytest.approx(expected.lr_tests(rows).chisq["age"])


@pytest.mark.parametrize("seed", range(40))
def test_separation_agrees_with_a_linear_programme(seed):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.normal(size=14).round(1), random.random((14, 2)) < 0.25])
    X[:2, 1:] = np.eye(2)
    y = np.unique(
        np.digitize(X @ random.normal(0, 3, 3) + random.logistic(size=14), [-1, 0.5, 2]), return_inverse=True
    )[1]
    cuts = np.eye(y.max())
    sides = [np.hstack([-cuts[y[kept] - lower], X[kept]]) for lower, kept in ((1, y > 0), (0, y < y.max()))]
    expected = unbounded_columns(np.vstack(sides), np.repeat([1, 0], list(map(len, sides))))[-3:]
    model = quiet_fit(X, y, ordinal=True)
    assert model.separated == [f"x{at}" for at in np.flatnonzero(expected)]
    assert (model.predict_proba(X) > 0).all()
    assert model.lr_tests(X, y).chisq.notna().all()


@pytest.mark.parametrize("options", [{}, {"cov": "HC0"}, {"cluster": "g"}])
def test_the_score_test_follows_its_definition(options):
    model, y = lk.fit(BIRTHS, "visits ~ age + smoke", ordinal=True, **options), BIRTHS.visits.to_numpy()
    X, found = BIRTHS[["age", "smoke"]].to_numpy(), np.concatenate([model.thresholds, model.coef, [0, 0]])

    def logliks(theta):
        return row_logliks(theta[:3] - (X @ theta[3:5])[:, None] - X[:, 1:] * np.append(0, theta[5:]), y)

    def derivative(function, theta):
        return np.transpose([(function(theta + step) - function(theta - step)) / 2e-5 for step in 1e-5 * np.eye(7)])

    scores, inverse = (
        derivative(logliks, found),
        np.linalg.inv(-derivative(lambda at: derivative(logliks, at).sum(axis=0), found)),
    )
    units = pd.DataFrame(scores).groupby(BIRTHS.g if "cluster" in options else BIRTHS.index).sum().to_numpy()
    variance, step = inverse @ units.T @ units @ inverse if options else inverse, (inverse @ scores.sum(axis=0))[5:]
    test = model.proportional_odds_test(BIRTHS).loc["smoke"]
    assert (test.chisq, test.df) == (pytest.approx(step @ np.linalg.solve(variance[5:, 5:], step), rel=1e-3), 2)


@pytest.mark.parametrize("reading", [{}, {"memory": "10kB"}])
def test_a_whole_job_on_the_command_line(reading, tmp_path):
    rows, model = tmp_path / "rows.csv", tmp_path / "model.json"
    (repeated := HOUSING.loc[HOUSING.index.repeat(HOUSING.Freq)]).to_csv(rows, index=False)

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    memory, formula = [f"--memory={own}" for own in reading.values()], f"C(Sat, levels={LEVELS}) ~ Infl + Type + Cont"
    found = json.loads(
        run("fit", rows, formula, "--ordinal", "--save", model, "--json", "--report", tmp_path / "r.html", *memory)
    )
    assert (found["loglik"], found["classes"]) == (pytest.approx(R["housing"]["loglik"]), LEVELS)
    assert "odds of a higher grade" in (tmp_path / "r.html").read_text()
    expected = housing_model()
    scores = json.loads(run("predict", model, rows, "--json", *memory))
    assert_allclose(scores["probability_Medium"], expected.predict_proba(repeated)[:, 1], rtol=1e-6)
    tests = json.loads(run("infer", model, rows, "--proportional-odds", "--json"))["proportional_odds"]
    assert tests["Type"]["chisq"] == pytest.approx(expected.proportional_odds_test(HOUSING).chisq["Type"], rel=1e-5)
    with closing(sqlite3.connect(":memory:")) as database:
        HOUSING.to_sql("rows", database)
        found = database.execute(f"SELECT {run('export', model, '--to', 'sql')} FROM rows").fetchall()
    assert_allclose(found, expected.predict_proba(HOUSING), rtol=1e-6)


def test_a_multinomial_fit_to_grades_mentions_their_order():
    for target, says in ("Sat", True), ("Freq > 20", False):
        assert ("ordinal=True" in lk.fit(HOUSING, f"{target} ~ Cont").summary()) == says
    assert "ordinal=True" not in lk.fit(HOUSING.astype({"Sat": str}), "Sat ~ Cont").summary()


def test_the_order_of_words_is_not_guessed():
    with pytest.raises(lk.DataError, match=r"declares no order.*C\(Sat, levels="):
        lk.fit(HOUSING.astype({"Sat": str}), "Sat ~ Cont", ordinal=True)
    with pytest.raises(lk.DataError, match="does not list 'High'"):
        lk.fit(HOUSING, "C(Sat, levels=['Low', 'Medium']) ~ Cont", ordinal=True)


@pytest.mark.parametrize(
    "option",
    [
        {"firth": True},
        {"solver": "gd"},
        {"cov": "HC3"},
        {"trials": "n"},
        {"event": 1},
        {"multinomial": True},
        {"intercept": False},
    ],
)
def test_what_it_cannot_do_is_refused_before_any_row_is_read(option):
    with pytest.raises(lk.DataError, match="Ordinal logistic regression does not offer"):
        lk.fit("no such file.csv", "y ~ x", ordinal=True, **option)


def test_the_score_test_of_an_interaction_ignores_origins_and_references():
    codings = "age * C(race)", "center(age) * C(race)", "age * C(race, 3)"
    tests = [lk.fit(BIRTHS, f"visits ~ {own}", ordinal=True).proportional_odds_test(BIRTHS) for own in codings]
    assert_allclose([own.chisq.iloc[-1] for own in tests], tests[0].chisq.iloc[-1], rtol=1e-6)


def test_the_score_test_needs_more_clusters_than_degrees_of_freedom():
    model = quiet_fit(BIRTHS, "visits ~ age", ordinal=True, cluster="smoke")
    with pytest.warns(lk.DataWarning, match="little power"):
        assert model.proportional_odds_test(BIRTHS).p.isna().all()


def test_models_of_grades_in_another_order_are_not_nested():
    larger = lk.fit(BIRTHS, "visits ~ age + smoke", ordinal=True)
    with pytest.raises(lk.DataError, match="same order"):
        larger.lr_test(lk.fit(BIRTHS, "C(visits, levels=[1, 0, 2, 3]) ~ age", ordinal=True), BIRTHS)
