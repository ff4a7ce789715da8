"""Absorbed factors against fixest and against the same model with dummies; and errors clustered in two ways."""

import json
import sqlite3
import warnings
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import logitkit as lk
from logitkit.engine.source import panel as panels
from logitkit.fitting import uncertainty
from logitkit.inference import covariance

from .support import REFERENCE, dataset, newton_fit, quiet_fit, separated_rows, stores

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataWarning", "ignore::logitkit.SeparationWarning")
R = json.loads((REFERENCE / "r_absorbed.json").read_text())


def bacteria():
    data, i = dataset("MASS", "bacteria"), np.arange(1, 221)
    return data.assign(y=(data.y == "y") * 1, x=np.sin(i), z=np.cos(3 * i), o=i % 5 / 10, w=1 + i % 3, g=i % 23)


def workers(n_people=60, n_years=7, n_firms=8, moving=1.0, seed=0, reach=None):
    """Simulated people who change firms with some chance each year."""
    random, n = np.random.default_rng(seed), n_people * n_years
    moves = random.integers(-(reach or n_firms), (reach or n_firms) + 1, (n_people, n_years))
    firm = (
        (moves * (random.random(moves.shape) < moving)).cumsum(axis=1) + random.integers(0, n_firms, (n_people, 1))
    ) % n_firms
    person, year = np.divmod(np.arange(n), n_years)
    skill = random.normal(size=n_people)[person]
    data = pd.DataFrame(
        {"person": person, "firm": firm.ravel(), "year": 2000 + year, "x": random.normal(size=n) + skill / 2}
    )
    data = data.assign(z=random.normal(50, 10, n), kind=random.choice(list("abc"), n), female=person % 2)
    shares = expit(data.x - 0.03 * (data.z - 50) + skill + np.sin(data.firm) / 2)
    data = data.assign(y=random.binomial(1, shares), w=random.integers(0, 4, n), o=random.normal(size=n), n=2)
    return data.assign(k=random.binomial(2, shares), team=random.integers(0, 25, n)).sample(frac=1, random_state=seed)


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        ("one", "y ~ x + week | ID", {}),
        ("two", "y ~ x + z | ID + week", {}),
        ("crossed", "y ~ x + z | ID + week:hilo", {}),
        ("weighted", "y ~ x + z | week + ID", {"weights": "w", "weight_type": "frequency", "offset": "o"}),
    ],
)
def test_matches_fixest(name, formula, options):
    for key, cluster in ("se", None), ("by_id", "ID"), ("two_ways", ["ID", "g"]):
        model = lk.fit(bacteria(), formula, cluster=cluster, **options)
        assert_allclose([*model.coef, model.deviance], [*R[name]["coef"], R[name]["deviance"]], rtol=1e-7)
        assert_allclose(model.se, R[name][key], rtol=1e-5)


def test_two_ways_match_sandwich_in_any_form(tmp_path):
    data, formula = bacteria(), "y ~ x + C(trt, reference='placebo')"
    data.to_csv(tmp_path / "rows.csv", index=False)
    X = np.column_stack([data.x, data.trt == "drug", data.trt == "drug+"])
    for model in (
        lk.fit(data, formula, cluster=["ID", "g"]),
        lk.fit(tmp_path / "rows.csv", formula, cluster=("g", "ID"), memory=2000),
        lk.fit(X, data.y.to_numpy(), cluster=[data.ID.to_numpy(), data.g.to_numpy()]),
    ):
        assert_allclose(model.se, R["ordinary"], rtol=1e-6)
    with pytest.raises(lk.DataError, match="at most two"):
        lk.fit(data, formula, cluster=["ID", "g", "week"])


@pytest.mark.parametrize(
    ("formula", "options"), [("grade ~ x", {}), ("grade ~ x", {"ordinal": True}), ("y ~ x + strata(cell)", {})]
)
def test_two_ways_are_the_sum_of_three_for_every_family(formula, options):
    data = stores(3000, 30).assign(cell=lambda own: own.store * 100 + own.firm)
    one, other, both, found = (
        lk.fit(data, formula, cluster=own, **options).covariance()
        for own in ("store", "firm", "cell", ["store", "firm"])
    )
    assert_allclose(found, one + other - both, rtol=1e-6)


def test_an_indefinite_covariance_is_repaired_whatever_the_units():
    data, formula = stores(400, 3), "y ~ x + year + o + kind + n + w"
    with pytest.warns(lk.DataWarning, match="indefinite"):
        model = lk.fit(data, formula, cluster=["store", "kind"])
    assert "repaired" in model.summary()
    assert np.linalg.eigvalsh(model.covariance()).min() > -1e-9
    assert lk.fit(data.assign(x=data.x * 1000), formula, cluster=["store", "kind"]).se["x"] == pytest.approx(
        model.se["x"] / 1000
    )


def with_dummies(formula):
    left, right = formula.split(" | ")
    return " + ".join([left, *(":".join(f"C({own})" for own in term.split(":")) for term in right.split(" + "))])


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x + z + kind | person + firm + year", {}),
        ("y ~ x * kind + female | year + person", {"cluster": "team"}),
        ("y ~ x + I(z > 50) | firm:year + female", {"weights": "w", "weight_type": "frequency", "cov": "HC1"}),
        ("y ~ x + z | person + firm", {"weights": "w", "weight_type": "sampling", "offset": "o"}),
        ("k ~ x + z | person + year", {"trials": "n"}),
    ],
)
def test_equals_the_model_with_dummies(formula, options, tmp_path, monkeypatch):
    monkeypatch.setattr(panels, "RUN_ROWS", 50)
    data = workers()
    lk.fit(data, formula, **options).save(tmp_path / "model.json")
    model, dummies = lk.load(tmp_path / "model.json"), lk.fit(data, with_dummies(formula), **options)
    names = model.names
    assert_allclose([model.coef, model.se], [dummies.coef[names], dummies.se[names]], rtol=1e-6, atol=1e-9)
    assert_allclose(model.covariance(), dummies.covariance().loc[names, names], rtol=1e-5, atol=1e-12)
    for figure in "deviance", "null_deviance", "aic", "bic", "n_rows":
        assert getattr(model, figure) == pytest.approx(getattr(dummies, figure))
    assert model.findings.separated_rows == pytest.approx(dummies.findings.separated_rows)
    assert model.redundant == ["female"] * ("female" in names)
    is_estimable = dummies.predict_interval(data).lower.notna().to_numpy()
    assert_allclose(model.predict_proba(data)[is_estimable], dummies.predict_proba(data)[is_estimable], atol=1e-7)
    variables = model.encoder.variable_names()
    assert_allclose(model.margins(data), dummies.margins(data, variables=variables), rtol=2e-5, atol=1e-9)
    assert model.wald_test("x = 1").chisq == pytest.approx(dummies.wald_test("x = 1").chisq, rel=1e-5)
    if options.get("weight_type") != "sampling":
        tests = model.lr_tests(data)
        assert_allclose(tests, dummies.lr_tests(data).loc[tests.index], rtol=1e-6, atol=1e-8)
        assert_allclose(*(own.profile_intervals(data, columns=["x"]) for own in (model, dummies)), rtol=1e-6)
    assert "person" not in model.table()
    assert "Absorbed" in model.report(data=data)
    assert_allclose(model.contributions(data).sum(axis=1, skipna=False), model.decision_function(data), atol=1e-9)
    with closing(sqlite3.connect(":memory:")) as database:
        data.to_sql("rows", database)
        assert_allclose(
            np.array(database.execute(f"SELECT {model.to_sql()} FROM rows").fetchall(), float).ravel(),
            model.predict_proba(data),
        )


@pytest.mark.parametrize("seed", range(40))
def test_sets_aside_what_a_linear_programme_does(seed):
    data = workers(25, 4, 7, 0.3, seed, reach=1).assign(
        rare=lambda own: (own.z > 65) * 1.0, late=lambda own: own.year > 2001
    )
    factors = ["person", "firm", "year", "late"][: 2 + seed % 3]
    model = lk.fit(data, f"y ~ x + rare | {' + '.join(factors)}")
    design, y = (
        np.hstack([data[["x", "rare"]], *(pd.get_dummies(data[own]) for own in factors)], dtype=float),
        data.y.to_numpy(),
    )
    aside = separated_rows(design, y)
    assert model.findings.separated_rows[0] == aside.sum()
    assert model.goodness.rank == np.linalg.matrix_rank(design)
    shares = model.predict_proba(data)
    assert ((shares > 0) & (shares < 1)).all()
    assert np.mean((shares > 0.5)[aside] == y[aside]) > 0.75
    if not aside.all():
        basis = np.linalg.svd(design[~aside], full_matrices=False)[2][: np.linalg.matrix_rank(design[~aside])].T
        coef, variance = newton_fit(design[~aside] @ basis, y[~aside])
        assert_allclose(shares[~aside], expit(design[~aside] @ basis @ coef), atol=1e-7)
        is_estimable = np.square(basis[:2]).sum(axis=1) > 1 - 1e-9
        assert_allclose(
            model.se, np.where(is_estimable, np.sqrt((basis @ variance @ basis.T).diagonal()[:2]), np.nan), rtol=1e-5
        )
    shuffled = lk.fit(data[::-1], f"y ~ x + rare | {' + '.join(factors[::-1])}")
    assert_allclose(shuffled.predict_proba(data), shares, atol=1e-4)


def test_levels_set_aside_are_counted_and_warned_of():
    data = workers(300, 4)
    count = int((data.groupby("person").y.nunique() == 1).sum())
    with pytest.warns(lk.SeparationWarning, match=f"never varies in {count} of 300 levels of 'person'"):
        model = lk.fit(data, "y ~ x + female | person")
    said = " ".join(model.summary().split())
    assert all(own in said for own in ("The fixed effects absorb 'female'", "strata()", "bias_correction=True"))
    assert model.separated == []
    effects = model.fixed_effects["person"]
    assert_allclose(effects[data.person] + model.coef["x"] * data.x.to_numpy(), model.decision_function(data))
    with pytest.raises(lk.SeparationError):
        lk.fit(data, "y ~ x | person", separation="raise")
    assert "leaked" in lk.fit(data.assign(leak=data.y), "y ~ x + leak | person").separation


def test_what_the_factors_leave_open_has_no_score():
    data = workers(80, 9, 4)
    data = data.assign(firm=data.firm + 10 * data.female, size=np.sqrt(data.firm + 10 * data.female), copy=data.x)
    model = lk.fit(data, "y ~ x + copy + size | person + firm")
    assert (model.redundant, model.findings.repeated) == (["size"], [["x", "copy"]])
    assert model.coef["x"] == model.coef["copy"] == pytest.approx(lk.fit(data, "y ~ x | person + firm").coef["x"] / 2)
    assert "2 groups that no row connects" in " ".join(model.summary().split())
    new = pd.DataFrame(
        {"person": [0, 0, 0, 999], "firm": [3, 13, 3, 3], "size": np.sqrt([3, 13, 4, 3]), "x": 0, "copy": 0}
    )
    assert np.isnan(model.predict_proba(new)).tolist() == [False, True, True, True]
    assert np.isfinite(model.predict_proba(new, unseen="average")[:1]).all()
    ages = workers(300, 5).assign(cohort=lambda own: own.person % 9, age=lambda own: own.year - own.person % 9)
    model = lk.fit(ages, "y ~ x | age + year + cohort")
    assert model.aic == pytest.approx(lk.fit(ages, with_dummies("y ~ x | age + year + cohort")).aic)
    assert np.isnan(
        model.predict_proba(
            {"x": 0, "age": 2000, "year": [2002, 2003], "cohort": [2, 2]} | {"x": [0, 0], "age": [2000, 2000]}
        )
    ).tolist() == [False, True]


@pytest.mark.usefixtures("either_tier")
def test_people_who_seldom_move_and_only_nearby():
    data = workers(3000, 8, 150, 0.03, reach=1)
    model, dummies = (lk.fit(data, own) for own in ("y ~ x + z | person + firm", "y ~ x + z + C(person) + C(firm)"))
    assert_allclose([model.coef, model.se], [dummies.coef[["x", "z"]], dummies.se[["x", "z"]]], rtol=1e-6)
    assert model.aic == pytest.approx(dummies.aic)


def test_ridge_holds_the_slopes_alone():
    data, free = workers(), {"C(person)": 0, "C(firm)": 0}
    model = lk.fit(data, "y ~ x + z + female | person + firm", alpha=0.05)
    dummies = lk.fit(data, "y ~ x + z + female + C(person) + C(firm)", alpha=0.05, penalty_factors=free)
    assert_allclose(model.coef, dummies.coef[model.names], atol=1e-7)


def test_files_in_parts_and_groups(tmp_path):
    (data := workers(200)).assign(person=data.person.map("p{}".format)).to_csv(
        path := tmp_path / "rows.csv", index=False
    )
    formula, options = "y ~ x + kind | person + firm:year", {"cluster": ["person", "team"], "offset": "o"}
    whole, parts = lk.fit(data, formula, **options), lk.fit(path, formula, memory="30kB", **options)
    assert_allclose([parts.coef, parts.se], [whole.coef, whole.se], rtol=1e-6)
    assert_allclose(parts.predict_proba(path, memory="30kB"), whole.predict_proba(data), atol=1e-5)
    fits, rows = lk.fit_each(path, "y ~ x | person", "female"), pd.read_csv(path).query("female == 1")
    assert_allclose(fits.coef.loc[1], (alone := lk.fit(rows, "y ~ x | person")).coef)
    assert_allclose(fits.predict_proba(path)[rows.index], alone.predict_proba(rows))


def test_correction_removes_most_of_the_bias():
    data = workers(20_000, 10)
    plain, corrected = (lk.fit(data, "y ~ x + z | person + firm", bias_correction=own) for own in (False, True))
    assert plain.coef["x"] > 1 + 15 * plain.se["x"]
    assert abs(corrected.coef["x"] - 1) < (plain.coef["x"] - 1) / 6
    assert "inflated" not in corrected.summary()


def test_correction_follows_its_formula():
    data = workers(40, 12).groupby("person").filter(lambda own: 1 < own.y.sum() < 11)
    X, people, years = (
        data[["x", "z"]].to_numpy(),
        *(pd.get_dummies(data[own]).to_numpy(float) for own in ("person", "year")),
    )
    D, y = np.hstack([people, years[:, 1:]]), data.y.to_numpy()
    coef, variance = newton_fit(np.hstack([X, D]), y)
    p = expit(np.hstack([X, D]) @ coef)
    w = p * (1 - p)
    left = X - D @ np.linalg.solve(D.T * w @ D, D.T * w @ X)
    bias = sum(((own.T * w * (1 - 2 * p)) @ left / (own.T @ w)[:, None]).sum(axis=0) for own in (people, years)) / 2
    model = lk.fit(data, "y ~ x + z | person + year", bias_correction=True)
    assert_allclose(model.coef, expected := coef[:2] + variance[:2, :2] @ bias, rtol=1e-6)
    assert_allclose(
        model.decision_function(data), X @ expected + D @ newton_fit(D, y, offset=X @ expected)[0], atol=1e-6
    )
    assert np.isfinite(model.margins(data)).all(axis=None)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ x + kind", {}), ("y ~ x + kind", {"cluster": "team"}), ("k ~ x", {}), ("k ~ x", {"ordinal": True})],
)
def test_other_terms_keep_their_covariance_beside_many_levels(formula, options, monkeypatch, tmp_path):
    data, formula = workers(12, 60), f"{formula} + C(person)"
    whole = lk.fit(data, formula, **options)
    monkeypatch.setattr(covariance, "MAX_CELLS", 30)
    monkeypatch.setattr(uncertainty, "_SMALL_TERM", 5)
    lk.fit(data, formula, **options).save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    kept = model.covariance()
    assert len(kept) < 7
    assert_allclose(kept, whole.covariance().loc[kept.index, kept.index], rtol=1e-6)
    assert_allclose(model.margins(data), whole.margins(data, variables=model.encoder.variable_names()[:-1]), rtol=1e-5)
    with pytest.raises(lk.DataError, match="part of the covariance"):
        model.wald_test(np.isfinite(np.ravel(model.se, "F")) * 1.0)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x | person", {"firth": True}, "do not go with firth"),
        ("y ~ x | person", {"alpha": 0.1, "l1_ratio": 1}, "a lasso"),
        ("k ~ x | person", {}, "several classes"),
        ("y ~ x + strata(firm) | person", {}, "strata"),
        ("y ~ x | log(z)", {}, "columns and their crossings"),
        ("y ~ x |", {}, "columns and their crossings"),
        ("y ~ x | person | firm", {}, "one bar"),
        ("y ~ x | persn", {}, "Did you mean 'person'"),
        ("y ~ x | y", {}, "target"),
        ("y ~ x", {"bias_correction": True}, "one or two absorbed"),
        ("y ~ x | person + firm + year", {"bias_correction": True}, "one or two absorbed"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(workers(), formula, **options)


def test_a_formula_that_is_refused_for_its_factors_points_here():
    data = workers(12_000, 3, 16_000)
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        pytest.raises(lk.DataError, match=r"\| person"),
    ):
        lk.fit(data, "y ~ x + C(person) + C(firm)")
    assert "after a bar" in str(caught[0].message)
    assert quiet_fit(data, "y ~ 1 | person + firm").names == []
