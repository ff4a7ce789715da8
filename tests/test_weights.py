"""Weights say what they mean before anything counts them as observations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

from .support import T_COEF, T_SE, T, quiet_fit, simulate
from .test_separation import QUASI

COUNTS = pd.DataFrame({"x": [0.0, 0, 1, 1], "y": [1, 0, 1, 0], "w": [10, 30, 20, 10]})


@pytest.mark.parametrize("unit", [1, 0.25, 1000])
def test_without_a_type_there_are_estimates_and_no_errors(unit):
    data = COUNTS.assign(w=COUNTS.w * unit)
    model = lk.fit(data, "y", weights="w")
    assert_allclose(model.coef, T_COEF, atol=1e-6)
    assert (model.aic, model.bic) == (None, None)
    needs = [model.conf_int, lambda: model.lr_tests(data), lambda: model.profile_intervals(data)]
    needs += [lambda own=own: lk.fit(data, "y", weights="w", **own) for own in ({"firth": True}, {"alpha": "cv"})]
    for need in needs:
        with pytest.raises(lk.DataError, match=r"weight_type='frequency' if .* weight_type='sampling' for"):
            need()
    assert_allclose(lk.fit(data, "y", weights="w", weight_type="frequency").se * unit**0.5, T_SE, atol=1e-6)


def test_without_a_type_the_prior_ignores_the_scale():
    assert_allclose(quiet_fit(QUASI, "y", weights=np.full(15, 12000)).coef, quiet_fit(QUASI, "y").coef, rtol=1e-7)


def test_the_estimator_needs_the_type_too():
    with pytest.raises(lk.DataError, match="weight_type"):
        _ = lk.LogisticRegression(C=np.inf, inference=True).fit(COUNTS[["x"]], COUNTS.y, COUNTS.w).model_.se
    counted = lk.LogisticRegression(C=np.inf, inference=True, weight_type="frequency")
    assert_allclose(counted.fit(COUNTS[["x"]], COUNTS.y, COUNTS.w).model_.se, T_SE, atol=1e-6)


@pytest.mark.parametrize("class_weight", ["balanced", {0: 1, 1: 500}])
def test_class_weights_add_no_rows(class_weight):
    """In a two-by-two table, the robust error of the slope is the plain one, however the classes are weighted."""
    estimator = lk.LogisticRegression(C=np.inf, inference=True, class_weight=class_weight, weight_type="frequency")
    assert_allclose(estimator.fit(T[["x"]], T.y).model_.se, T_SE, atol=1e-6)
    assert_allclose(estimator.fit(COUNTS[["x"]], COUNTS.y, COUNTS.w).model_.se, T_SE, atol=1e-6)


def test_very_uneven_weights_converge():
    """Nearly separated rows beside a spline leave maxima that are flat to rounding."""
    for seed in range(25):
        random = np.random.default_rng(seed)
        X, y = simulate(80, 2, seed, spread=20)
        data = {"x": X[:, 0], "z": np.exp(4 * X[:, 1]), "g": random.geometric(0.5, 80), "y": y}
        weights = np.where(random.random(80) < 0.4, 1, random.integers(1, 5000, 80))
        model = quiet_fit(data, "y ~ bs(x, 4) + z + C(g)", weights=weights)
        assert model.deviance <= quiet_fit(data, "y ~ x + z", weights=weights).deviance + 1e-6


def test_weights_that_sum_to_one_give_a_sound_scale():
    shares = T.assign(w=1 / len(T))
    assert_allclose(lk.fit(shares, "y ~ scale(x)", weights="w").coef, lk.fit(T, "y ~ scale(x)").coef)
