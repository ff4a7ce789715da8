import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.linalg import null_space
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import chi2

import logitkit as lk

from .support import dataset, newton_fit, quiet_fit, separated_rows, simulate, unbounded_columns, with_ones

pytestmark = pytest.mark.usefixtures("either_engine")
QUASI = pd.DataFrame({"x": np.repeat([0, 0, 1], [4, 6, 5]), "y": np.repeat([1, 0, 1], [4, 6, 5])})
#: The other ten rows' log odds, and the slope at which the five events pull as hard as the prior.
QUASI_COEF = [np.log(4 / 6), brentq(lambda slope: 5 * expit(-np.log(4 / 6) - slope) - slope / 2.5**2, 0, 9)]


def test_separating_column_is_named_and_shrunk():
    with pytest.warns(lk.SeparationWarning, match="'x' has 5 events in 5 rows"):
        model = lk.fit(QUASI, "y")
    assert (model.separated, model.method) == (["x"], "shrunk")
    assert_allclose(model.coef, QUASI_COEF, atol=1e-6)
    assert_allclose(model.se, [np.sqrt(1 / 4 + 1 / 6), np.nan])
    assert "5 rows predicted perfectly. The estimates come from the other 10 rows" in model.summary()
    assert "5 events in 5 rows" in model.summary().split("Event")[0]


def test_raise():
    with pytest.raises(lk.SeparationError, match="5 events in 5 rows") as raised:
        lk.fit(QUASI, "y", separation="raise")
    assert raised.value.columns == ["x"]


def test_separated_reference_level_is_named():
    data = {
        "g": np.repeat(["a", "b", "b", "c", "c"], [2, 5, 5, 3, 7]),
        "y": np.repeat([0, 1, 0, 1, 0], [2, 5, 5, 3, 7]),
    }
    with pytest.warns(lk.SeparationWarning, match="reference level 'a' of 'g' has 0 events in 2 rows"):
        assert lk.fit(data, "y").separated == ["g[T.b]", "g[T.c]"]


@pytest.mark.parametrize("leak", [lambda y: y, lambda y: 7.5 - 2 * y, lambda y: np.where(y, "paid", "open")])
def test_leak_is_called_out(leak):
    X, y = simulate(200, 1)
    with pytest.warns(lk.SeparationWarning, match="'outcome' alone predicts every row.*leaked"):
        lk.fit({"x": X[:, 0], "outcome": leak(y), "y": y}, "y")


@pytest.mark.parametrize(("rows", "columns"), [(20, 20), (20, 60), (50, 5000)])
def test_as_many_columns_as_rows_proposes_a_penalty(rows, columns):
    with pytest.raises(lk.SeparationError, match="Add a penalty"):
        lk.fit(*simulate(rows, columns))


def test_barely_overlapping_classes_have_a_maximum():
    x = np.append(np.arange(-20.0, 21), [1e-4])
    y = np.append(x[:-1] >= 0, 0)
    model = lk.fit(x, y)
    assert model.separated == []
    assert_allclose(model.coef, newton_fit(with_ones(x), y)[0], rtol=1e-5)


def test_level_whose_rows_are_already_far_in_the_tail():
    X, y = simulate(400, 1, spread=60, seed=3)
    far = X[:, 0] * np.sign(np.corrcoef(X[:, 0], y)[0, 1]) > 2
    for flag in far, ~far:
        assert quiet_fit(np.column_stack([X, flag]), y).separated == ["x1"]


@pytest.mark.parametrize("seed", range(25))
def test_large_offsets_do_not_mislead(seed):
    """They make Newton's first steps overshoot, so that rare levels land far on the wrong side."""
    random = np.random.default_rng(seed)
    level = random.choice(12, 600, p=random.dirichlet(np.full(12, 0.3)))
    X, y, offset = np.eye(12)[level], random.random(600) < 0.3, random.normal(0, 8, 600)
    X = X[:, X.any(axis=0)]
    model = quiet_fit(X, y, offset=offset, intercept=False, cov=None)
    pure = np.isin(y @ X / X.sum(axis=0), [0, 1])
    assert model.separated == [f"x{column}" for column in np.flatnonzero(pure)]
    residuals = expit(X @ model.coef + offset) - y
    assert_allclose(residuals @ X + pure * model.coef / 2.5**2, 0, atol=1e-6)


def small_table(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(6, 40), random.integers(1, 6)
    kinds = [
        lambda: random.random(rows) < random.uniform(0.05, 0.6),
        lambda: random.integers(-2, 3, rows),
        lambda: random.normal(size=rows).round(2),
    ]
    X = np.column_stack([kinds[random.integers(3)]() for _ in range(columns)]).astype(float)
    scores = X @ random.normal(size=columns) * random.choice([0.5, 2, 6]) + random.normal()
    return X, (scores + random.logistic(size=rows) > 0).astype(int), random


@pytest.mark.long
def test_verdict_and_shrunk_fit_match_a_linear_programme():
    verdicts = []
    for seed in range(int(os.environ.get("SEPARATION_TABLES", "300"))):
        X, y, random = small_table(seed)
        if y.min() == y.max() or np.linalg.matrix_rank(with_ones(X)) <= X.shape[1]:
            continue
        unbounded, binary = unbounded_columns(with_ones(X), y)[1:], np.isin(X, [0, 1]).all(axis=0)
        scale = np.where(binary, 1, 10 ** random.uniform(-4, 4, X.shape[1]))
        model = quiet_fit(sparse.csr_array(X * scale) if seed % 2 else X * scale, y)
        assert model.separated == [f"x{column}" for column in np.flatnonzero(unbounded)], seed
        design, coef = with_ones(X), model.coef.to_numpy() * np.append(1, scale)
        left, residuals = ~separated_rows(design, y), expit(design @ coef) - y
        assert_allclose(residuals[left] @ design[left], 0, atol=1e-6, err_msg=str(seed))
        units = np.array([0, *(np.ptp(own) if np.unique(own).size == 2 else own.std() for own in X.T)])
        open_ways = null_space(np.vstack([design[left], 0 * units]))
        assert_allclose((residuals @ design + coef * (units / 2.5) ** 2) @ open_ways, 0, atol=1e-6, err_msg=str(seed))
        verdicts.append(unbounded.any())
    assert 0.2 < np.mean(verdicts) < 0.8


def test_groups_that_never_vary_say_nothing_about_a_slope():
    rows = [(f"m{clinic}", x, y) for clinic in range(20) for x in (0, 1) for y in (0, 1)]
    rows += [(f"pure {kind} {clinic}", kind, kind) for clinic in range(20) for kind in (0, 1)] * 4
    model = quiet_fit(pd.DataFrame(rows, columns=["clinic", "x", "y"]), "y ~ x + clinic")
    assert_allclose([model.coef.x, model.se.x, model.pvalues.x], [0, np.sqrt(4 / 20), 1], atol=1e-7)


@pytest.mark.parametrize("person", [13, 17])
def test_a_panel_matches_r_under_any_reference_person(person):
    """From glm run to its limit, and sandwich and fixest on the people who change. Person 17 never joins a union."""
    data, slopes = dataset("wooldridge", "wagepan"), ["married", "lwage"]

    def fit(**options):
        return quiet_fit(data, "union ~ married + lwage + C(nr) + C(year)", reference={"nr": person}, **options)

    model = fit()
    assert_allclose([model.coef[slopes], model.se[slopes]], [[0.26689946, 0.79548953], [0.18437916, 0.18139706]])
    assert_allclose([model.deviance, model.aic, model.n_rows], [1981.837461, 3089.837461, 4360])
    assert model.findings.separated_rows[:2] == (2392, 1968)
    assert_allclose(fit(cluster="nr").se[slopes], [0.20915877, 0.24746617])
    assert_allclose(fit(cov="HC1").se[slopes], [0.20407576, 0.21315768])
    assert_allclose(model.margins(data, variables=slopes).effect, [0.01999014855, 0.05923356287])
    assert model.lr_tests(data).chisq.lwage == pytest.approx(20.93080633)


def test_a_separated_level_has_a_margin_at_its_limit_but_no_error():
    data = pd.DataFrame({"g": np.repeat([*"aabbc"], [3, 7, 6, 4, 5]), "y": np.repeat([1, 0, 1, 0, 0], [3, 7, 6, 4, 5])})
    with pytest.warns(lk.DataWarning, match="no standard error for 'g.T.c.': it takes rows to or from"):
        margins = quiet_fit(data, "y").margins(data)
    assert_allclose(margins[["effect", "se"]], [[0.3, np.sqrt(0.021 + 0.024)], [-0.3, np.nan]])
    model = quiet_fit(data, "y", reference={"g": "c"})
    assert model.wald_test("g[T.a] = g[T.b]").se == pytest.approx(np.sqrt(1 / 3 + 1 / 7 + 1 / 6 + 1 / 4))
    assert model.predict_interval({"g": [*"ac"]}).lower.isna().tolist() == [False, True]
    with pytest.raises(lk.DataError, match="run to infinity"):
        model.wald_test("g[T.a] = 0")


def test_no_margin_sets_two_opposite_limits_against_each_other():
    data = pd.DataFrame({"never": np.repeat([0, 0, 1, 0], 4), "always": np.repeat([0, 0, 0, 1], 4)})
    data["y"] = np.repeat([0, 1, 0, 1], 4)
    with pytest.warns(lk.DataWarning, match="no margin for 'never' and 'always'.*run to infinity"):
        assert quiet_fit(data, "y").margins(data).effect.isna().all()


def test_a_class_that_a_level_lacks_is_set_aside_for_that_level_alone():
    """The level's other rows still tell two classes apart, so the closed form for counts holds."""
    counts = pd.DataFrame({"x": [0, 0, 0, 1, 1], "y": [*"abcab"], "w": [10, 20, 30, 30, 20]})
    data = counts.loc[counts.index.repeat(counts.w)]
    model = quiet_fit(data, "y ~ x")
    assert_allclose(model.coef.b, np.log([2, 1 / 3]))
    assert_allclose(model.se.T, np.sqrt([[1 / 10 + 1 / 20, 1 / 10 + 2 / 20 + 1 / 30], [1 / 10 + 1 / 30, np.nan]]))
    with pytest.warns(lk.DataWarning, match="no standard error"):
        assert_allclose(model.margins(data).effect, [3 / 5 - 1 / 6, 2 / 5 - 2 / 6, -3 / 6])
    assert model.conf_int().loc["c", "x"].lower == -np.inf
    assert "of which 50 rows rule out some class" in " ".join(model.summary().split())


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_under_a_penalty_the_other_rows_keep_their_share_of_it(l1_ratio):
    X, y = simulate(200, 2, spread=2)
    flag = (np.arange(200) < 40) & (y == 1)
    options = {"l1_ratio": l1_ratio, "standardize": False}
    model = quiet_fit(np.column_stack([X, flag]), y, alpha=0.02, penalty_factors={2: 0}, **options)
    assert_allclose(model.coef[:3], lk.fit(X[~flag], y[~flag], alpha=0.02 / (~flag).mean(), **options).coef, rtol=1e-6)


@pytest.mark.parametrize("copies", [1, 3000])
def test_one_p_value_and_one_interval_at_any_size(copies):
    data = pd.DataFrame({"g": [*"aaaabcdef"], "y": [1, 0, 1, 0, 0, 0, 1, 0, 1], "w": copies})
    weighted = quiet_fit(data, "y ~ g", weights="w", weight_type="frequency")
    model = quiet_fit(rows := data.loc[data.index.repeat(copies)], "y ~ g")
    assert_allclose(model.conf_int(), weighted.conf_int(), rtol=1e-5, atol=1e-9)
    assert_allclose(model.conf_int().iloc[1:], model.profile_intervals(rows, columns=model.separated), rtol=1e-5)
    # Against the reference alone, one row without the event beside two with and two without.
    chisq = 2 * copies * (4 * np.log(0.5) - 2 * np.log(2 / 5) - 3 * np.log(3 / 5))
    assert model.pvalues["g[T.b]"] == pytest.approx(chi2.sf(chisq, 1), rel=1e-5)


@pytest.mark.parametrize("bounds", ["positive", {"x0": (0, 9)}])
def test_bounds_that_hold_nothing_back_leave_the_errors(bounds):
    X, y = simulate(200, 1)
    X *= np.sign(lk.fit(X, y).coef.x0)
    flag = (np.arange(200) < 40) & (y == 1)
    model = quiet_fit(np.column_stack([X, flag]), y, bounds=bounds)
    assert model.separated == ["x1"]
    assert_allclose(model.se[:2], lk.fit(X[~flag], y[~flag]).se)
