"""Small inputs with known answers, of kinds that other tools get wrong."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import logitkit as lk

from .support import D_COEF, D_SE, T_COEF, T_SE, D, T, newton_fit, simulate, with_ones

pytestmark = pytest.mark.usefixtures("either_engine")
COUNTS = pd.DataFrame({"x": [0.0, 0, 1, 1], "y": [1, 0, 1, 0], "w": [10, 30, 20, 10]})


def close(actual, expected):
    assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize(("data", "coef", "se"), [(T, T_COEF, T_SE), (D, D_COEF, D_SE)])
def test_plain_fit(data, coef, se):
    model = lk.fit(data, "y")
    close(model.coef, coef)
    close(model.se, se)
    close(model.conf_int(0.9).upper, np.add(coef, 1.6448536 * model.se))
    assert_allclose(model.odds_ratios().lower, np.exp(model.coef - 1.959964 * model.se), rtol=1e-6)


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("origin", "unit"), [(1.7e9, 86400), (1.7e18, 86400e9), (0, 1e-6), (0, 1e100), (0, 1e-100)])
def test_origin_and_unit(origin, unit, store):
    X = store(origin + unit * D[["x"]].to_numpy())
    model = lk.fit(X, D.y)
    assert model.coef["x0"] * unit == pytest.approx(D_COEF[1], abs=1e-6)
    assert model.se["x0"] * unit == pytest.approx(D_SE[1], abs=1e-6)
    close(model.predict_proba(X), lk.fit(D, "y").predict_proba(D))


def test_rare_events_as_weights():
    close(lk.fit(COUNTS.assign(w=[10, 99_990, 10, 990]), "y", weights="w").coef, [-9.210240, 4.615121])


def test_weights_count_as_rows_in_errors_and_bic():
    weighted, repeated = lk.fit(COUNTS, "y", weights="w", weight_type="frequency"), lk.fit(T, "y")
    close(weighted.se, T_SE)
    assert weighted.bic == pytest.approx(repeated.bic) == pytest.approx(repeated.deviance + 2 * np.log(70))


@pytest.mark.parametrize(
    ("X", "y", "weights"),
    [(T[["x"]], T.y, None), (sparse.csr_matrix(T[["x"]]), T.y, None), (COUNTS[["x"]], COUNTS.y, COUNTS.w)],
)
def test_ridge_in_every_form(X, y, weights):
    model = lk.LogisticRegression().fit(X, y, weights)
    close([model.intercept_[0], model.coef_[0, 0]], [-0.918887, 1.407390])


def test_intercept_is_not_penalised():
    close(lk.LogisticRegression().fit(D[["x"]] + 2000, D.y).coef_, [[0.408964]])


@pytest.mark.parametrize("store", [np.array, np.asfortranarray, sparse.csr_array])
def test_auto_standardising_follows_the_values(store):
    X, y = simulate(200, 7)
    is_rare, weights = X > 1, np.arange(200) % 3
    X[:, 0] *= 1000
    X[:, 1:4] = is_rare[:, 1:4] * [1, 2, 3] + [0, 0, 1]
    X[:, 4:] = np.transpose([X[:, 4] * is_rare[:, 4] * 5000, X[:, 5] * is_rare[:, 5] / 10, ~is_rare[:, 6] / 4])
    amounts = np.sqrt(np.average(X[:, 4] ** 2, weights=weights * is_rare[:, 4]))
    units = [0, np.sqrt(np.cov(X[:, 0], fweights=weights, ddof=0)), 1, 2, 3, amounts, 1, 1 / 4]
    expected, _ = newton_fit(with_ones(X), y, weights, ridge=0.1 * weights.sum() * np.square(units))
    assert_allclose(lk.fit(store(X), y, weights=weights, alpha=0.1).coef, expected, rtol=1e-7)


def test_penalised_model_says_why_it_has_no_errors():
    model = lk.fit(T, "y", alpha=0.1)
    with pytest.raises(lk.DataError, match="penalty biases"):
        model.conf_int()
    assert "ridge, alpha = 0.1" in model.summary()


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize(("no", "yes"), [(False, True), ("no", "yes"), ("否", "是"), (-1, 1), ("N", "Y"), (1.0, 2.0)])
def test_event_is_the_yes(no, yes, step):
    data = T.assign(y=T.y.map({0: no, 1: yes}))[::step]
    for model in lk.fit(data, "y"), lk.fit(data[["x"]].to_numpy(), data.y.to_numpy()[:, None]):
        close(model.coef, T_COEF)
        assert f"Event       {yes!r} (30 rows)" in model.summary()
    assert list(lk.fit(data, "y").predict({"x": [0, 1]})) == [no, yes]


def test_other_words_must_name_the_event():
    data = T.assign(y=T.y.map({0: "control", 1: "case"}))
    with pytest.raises(lk.DataError, match=r"'case' and 'control'.*event="):
        lk.fit(data, "y")
    close(lk.fit(data, "y", event="case").coef, T_COEF)


def test_offset():
    data = T.assign(half=T.x / 2)
    model = lk.fit(data, "y", offset="half")
    close(model.coef, [T_COEF[0], 1.291759])
    close(model.predict_proba({"x": [1], "half": [0.5]}), [2 / 3])
    with pytest.raises(lk.DataError, match=r"offset.*'half'"):
        model.predict_proba({"x": [1]})
    from_arrays = lk.fit(T[["x"]].to_numpy(), T.y, offset=T.x / 2)
    close(from_arrays.predict_proba([[1.0]], offset=[0.5]), [2 / 3])
    with pytest.raises(lk.DataError, match="offset"):
        from_arrays.predict_proba([[1.0]])


def test_two_rows_of_counts():
    table = lk.fit({"x": ["a", "b"], "k": [10, 20], "n": [40, 30]}, "k", trials="n")
    for model in table, lk.fit([[0], [1]], [10, 20], trials=[40, 30]):
        close(model.coef, T_COEF)
        close(model.se, T_SE)
        assert model.deviance == pytest.approx(0, abs=1e-9)


def test_without_intercept_or_without_columns():
    close(lk.fit(T, "y ~ 0 + C(x)").coef, np.log([1 / 3, 2]))
    model = lk.fit(T, "y", intercept=False)
    assert model.coef.to_dict() == pytest.approx({"x": np.log(2)})
    assert model.null_deviance == pytest.approx(140 * np.log(2))
    assert lk.fit(T, "y ~ 1").coef.to_dict() == pytest.approx({"Intercept": np.log(30 / 40)})


@pytest.mark.parametrize("outlier", [1e6, 1e10, 1e15])
def test_a_well_predicted_outlier_changes_nothing(outlier):
    model = lk.fit(np.append(D.x, outlier), np.append(D.y, 1))
    close(model.coef, D_COEF)
    assert model.separated == []


@pytest.mark.parametrize("value", [9.96921e36, -9.96921e36, 1e18])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}, {"alpha": 0.01, "l1_ratio": 1}])
def test_one_fill_value(value, options):
    """On the right side of the slope it changes nothing. On the wrong side it holds that slope at 0."""
    X, y = simulate(2000, 3, spread=2)
    options = options | {"standardize": False}
    without, flat = (lk.fit(rows, y, **options) for rows in (X, X[:, 1:]))
    for is_right, expected in (True, without.coef), (False, np.insert(flat.coef, 1, 0)):
        label = (value * without.coef.x0 > 0) == is_right
        found = lk.fit(np.vstack([X, [value, 0, 0]]), np.append(y, label), **options)
        assert_allclose(found.coef, expected, atol=2e-4 if options.get("alpha") else 1e-6)


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01, "l1_ratio": 1, "standardize": False}])
def test_a_row_of_fill_values_makes_no_columns_alike_and_no_false_optimum(options):
    X, y = simulate(300, 2, spread=2)
    X *= np.sign(lk.fit(X, y).coef[1:].to_numpy())
    filled = np.vstack([X, [1e37, 1e37]])
    assert_allclose(lk.fit(filled, np.append(y, 1), **options).coef, lk.fit(X, y, **options).coef, atol=2e-3)
    with pytest.raises(lk.ConvergenceError, match=r"'x\d' holds 1e\+37"):
        lk.fit(filled, np.append(y, 0), **options)


def test_a_fit_far_worse_than_the_null_has_a_summary():
    model = lk.fit(D.assign(x=(D.x - 5.5) * -1e5), "y", bounds={"x": (0.5, None)})
    assert model.pseudo_r2["cox_snell"] == -np.inf
    assert "at its bound" in model.summary()


def test_raw_powers_of_a_year_match_orthogonal_ones():
    random = np.random.default_rng(0)
    data = {"year": random.integers(1990, 2011, 2000).astype(float), "y": random.integers(0, 2, 2000)}
    raw, orthogonal = lk.fit(data, "y ~ poly(year, 4, raw=True)"), lk.fit(data, "y ~ poly(year, 4)")
    assert raw.redundant == []
    assert raw.pvalues.iloc[-1] == pytest.approx(orthogonal.pvalues.iloc[-1], rel=1e-4)
    assert_allclose(raw.predict_proba(data), orthogonal.predict_proba(data), atol=1e-5)


def test_unfinished_fit_is_never_returned():
    with pytest.raises(lk.ConvergenceError, match="max_iter"):
        lk.fit(D, "y", max_iter=1)
