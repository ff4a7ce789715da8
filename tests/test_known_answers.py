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
    weighted, repeated = lk.fit(COUNTS, "y", weights="w"), lk.fit(T, "y")
    close(weighted.se, T_SE)
    assert weighted.bic == pytest.approx(repeated.bic) == pytest.approx(repeated.deviance + 2 * np.log(70))


def test_fractional_weights_must_state_their_type():
    data = COUNTS.assign(w=COUNTS.w / 4)
    model = lk.fit(data, "y", weights="w")
    close(model.coef, T_COEF)
    with pytest.raises(lk.DataError, match="weight_type"):
        model.conf_int()
    close(lk.fit(data, "y", weights="w", weight_type="frequency").se / 2, T_SE)


@pytest.mark.parametrize(
    ("X", "y", "weights"),
    [(T[["x"]], T.y, None), (sparse.csr_matrix(T[["x"]]), T.y, None), (COUNTS[["x"]], COUNTS.y, COUNTS.w)],
)
def test_ridge_in_every_form(X, y, weights):
    model = lk.LogisticRegression().fit(X, y, weights)
    close([model.intercept_[0], model.coef_[0, 0]], [-0.918887, 1.407390])


def test_intercept_is_not_penalised():
    close(lk.LogisticRegression().fit(D[["x"]] + 2000, D.y).coef_, [[0.408964]])


def test_auto_standardising_scales_numbers_but_not_flags_or_sparse_matrices():
    X, y = simulate(200, 3)
    X[:, 1], X[:, 2] = X[:, 1] > 1, X[:, 2] * 1000
    for data, unit in [(X, [0, X[:, 0].std(), 1, X[:, 2].std()]), (sparse.csr_array(X), [0, 1, 1, 1])]:
        expected, _ = newton_fit(with_ones(X), y, ridge=0.1 * 200 * np.square(unit))
        assert_allclose(lk.fit(data, y, alpha=0.1).coef, expected, rtol=1e-8)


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
