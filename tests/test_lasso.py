"""The lasso, penalty factors and bounds, by their optimality conditions."""

import tracemalloc
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import logitkit as lk
from logitkit.engine.solvers import path
from logitkit.engine.solvers import proximal_newton as inexact

from .support import D_COEF, D_SE, D, kernels, optimality_violation, quiet_fit, simulate, simulate_classes
from .test_separation import QUASI, QUASI_COEF


@pytest.mark.usefixtures("either_engine")
def test_one_column():
    assert_allclose(lk.fit(D, "y", alpha=0.1, l1_ratio=1, standardize=False).coef, [-1.995722, 0.362859], atol=1e-6)
    assert lk.fit(D, "y", alpha=0.1, l1_ratio=1).coef.x == pytest.approx(0.239683, abs=1e-6)
    assert_array_equal(lk.fit(D, "y", alpha=1, l1_ratio=1).coef, [0, 0])


@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(60, 5), (40, 400), (300, 40), (2000, 8)]),
    classes=st.sampled_from([2, 2, 3, 4]),
    l1_ratio=st.sampled_from([0, 0.3, 1, 1]),
    alpha=st.sampled_from([0.1, 0.01, 0.002]),
    flags=st.tuples(*[st.booleans()] * 5),
)
def test_optimality_conditions(seed, shape, classes, l1_ratio, alpha, flags):
    is_sparse, is_compiled, is_bounded, is_weighted, has_factors = flags
    (X, y), random = simulate_classes(*shape, classes, seed), np.random.default_rng(seed)
    X = sparse.csr_array(X * (random.random(X.shape) < 0.2)) if is_sparse else X + X[:, :1] + 3
    weights = random.uniform(0, 2, len(y)) if is_weighted else np.ones(len(y))
    offset = random.normal(size=len(y)) if classes == 2 and is_weighted else None
    factors = random.uniform(0.5, 2, shape[1]) if has_factors else np.ones(shape[1])
    lower, upper = (side * random.choice([0, 0.1, np.inf] if is_bounded else [np.inf], shape[1]) for side in (-1, 1))
    options = {"weights": weights, "offset": offset, "penalty_factors": factors, "standardize": False}
    options |= {"bounds": (lower, upper)} if is_bounded else {}
    with kernels() if is_compiled else np.errstate():
        model = lk.fit(X, y, alpha=alpha, l1_ratio=l1_ratio, **options)
    penalties = alpha * l1_ratio * factors, alpha * (1 - l1_ratio) * factors
    assert (
        optimality_violation(X, y, model.coef, *penalties, lower, upper, weights, 0 if offset is None else offset)
        < 3e-6
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_hessian_products_alone_give_the_same_fit(classes):
    X, y = simulate_classes(200, 50, classes)
    with patch.object(
        path, "_quadratic", lambda objective: inexact.InexactProximalNewton(objective, path.ProximalGradient(objective))
    ):
        by_products = lk.fit(X, y, alpha=0.02, l1_ratio=1).coef
    assert_allclose(by_products, lk.fit(X, y, alpha=0.02, l1_ratio=1).coef, atol=2e-6)


@pytest.mark.usefixtures("either_engine")
def test_units_and_origins_do_not_matter():
    X, y = simulate(300, 6)
    scales = np.array([1e-12, 1, 1e3, 1e15, 1, 1])
    plain, moved = (lk.fit(each, y, alpha=0.05, l1_ratio=1).coef[1:] for each in (X, (X + 1e4) * scales))
    assert_allclose(moved * scales, plain, rtol=1e-5)
    assert 0 < np.count_nonzero(plain) < 6


def test_wide_sparse_data_needs_little_memory():
    X = sparse.random_array((1000, 200_000), density=5e-4, format="csr", rng=0)
    y = (X @ np.random.default_rng(0).normal(size=200_000) > 0).astype(int)
    lk.fit(X[:100], y[:100], alpha=1e-3, l1_ratio=1)  # Compiling takes memory too.
    tracemalloc.start()
    model = lk.fit(X, y, alpha=2e-4, l1_ratio=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6
    assert optimality_violation(X, y, model.estimates, 2e-4) < 1e-7
    assert 300 < np.count_nonzero(model.estimates) <= 1001


def test_factors_and_bounds_go_by_name_term_or_position():
    random = np.random.default_rng(0)
    data = pd.DataFrame(
        {"a": random.normal(size=200), "g": random.choice([*"pqr"], 200), "y": random.integers(0, 2, 200)}
    )
    model = lk.fit(data, "y", alpha=10, l1_ratio=1, penalty_factors={"g": 0})
    assert_allclose(model.coef.drop("a"), lk.fit(data, "y ~ g").coef, rtol=1e-6)
    assert model.coef.a == 0
    assert_array_equal(lk.fit(data, "y", alpha=10, l1_ratio=1, penalty_factors={1: 0, "g[T.r]": 0}).coef, model.coef)
    assert "lasso, alpha = 10" in model.summary()
    assert "2 of 3 columns" in model.summary()
    with pytest.raises(lk.DataError, match="penalised model has no standard errors"):
        _ = model.pvalues


@pytest.mark.usefixtures("either_engine")
def test_bounds_without_a_penalty():
    loose = lk.fit(D, "y", bounds={"x": "positive"})
    assert_allclose([loose.coef, loose.se], [D_COEF, D_SE], atol=1e-6)
    held = lk.fit(D, "y", bounds={"x": (None, 0.25)})
    assert held.coef.x == 0.25
    assert held.coef.Intercept == pytest.approx(lk.fit(D.assign(o=D.x / 4), "y ~ 1", offset="o").coef.Intercept)
    assert "at its bound" in held.summary()
    with pytest.raises(lk.DataError, match="rests on its bound"):
        _ = held.se


def test_bounds_can_stop_a_separation():
    assert lk.fit(QUASI, "y", bounds={"x": (None, 5)}).coef.x == 5
    assert lk.fit(QUASI, "y", bounds="negative").coef.x == 0
    with pytest.warns(lk.SeparationWarning, match="5 events in 5 rows"):
        assert_allclose(lk.fit(QUASI, "y", bounds="positive").coef, QUASI_COEF, atol=1e-6)


def test_a_dependent_column_with_a_bound_is_kept():
    X = np.eye(3).repeat(10, axis=0)
    y = (np.arange(30) % 10 < np.repeat([2, 5, 8], 10)).astype(int)
    assert_allclose(lk.fit(X, y, bounds="positive").predict_proba(np.eye(3)), [0.2, 0.5, 0.8], rtol=1e-6)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_free_columns_can_separate_or_repeat(l1_ratio):
    data = QUASI.assign(again=2 * QUASI.x, z=np.arange(15) % 3)
    model = quiet_fit(data, "y", alpha=1e9, l1_ratio=l1_ratio, penalty_factors={"x": 0, "again": 0})
    assert (model.separated, model.redundant, model.method) == (["x"], ["again"], "penalized")
    assert_allclose(model.coef, [*QUASI_COEF, 0, 0], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": 1, "penalty_factors": {"z": 0}}, "names 'z'"),
        ({"alpha": 1, "penalty_factors": [1, 1]}, "each of the 1 columns"),
        ({"alpha": 1, "penalty_factors": [-1]}, "0 or more"),
        ({"penalty_factors": [0]}, "Give alpha"),
        ({"bounds": {"Intercept": (0, 1)}}, "never penalised or bounded"),
        ({"bounds": {"x": (1, 0)}}, "Bounds must be"),
        ({"alpha": 1, "l1_ratio": 1, "solver": "sgd"}, "need the exact solver"),
        ({"alpha": "best"}, "or 'cv'"),
        ({"alpha": "cv", "cv": 1}, "2 or more"),
        ({"alpha": "cv", "alphas": [1, -1]}, "Each of alphas"),
        ({"groups": "x"}, "alpha='cv'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(D, "y", **options)


@pytest.mark.parametrize("bounds", [(0.1, 2), (0, np.inf)])
def test_a_free_column_of_several_classes_keeps_its_bounds(bounds):
    X, y = simulate_classes(200, 2, 3)
    model = lk.fit(X, y, alpha=0.02, penalty_factors={0: 0}, bounds={0: bounds}, standardize=False)
    assert optimality_violation(X, y, model.coef, 0, [0, 0.02], [bounds[0], -np.inf], [bounds[1], np.inf]) < 1e-7


def test_forms_of_bounds():
    X, y = simulate(200, 3)
    forms = ([0, 0, -1], 0.1), (np.array([0, 0, -1]), np.full(3, 0.1)), [(0, 0.1), (0, 0.1), (-1, 0.1)]
    assert len({tuple(lk.fit(X, y, bounds=form).coef) for form in forms}) == 1
    with pytest.raises(lk.DataError, match="two ways"):
        lk.fit(X[:, :2], y, bounds=([-1, 0], [1, 2]))


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("storage", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_a_lasso_that_keeps_no_column_of_many(storage, classes):
    X, y = np.random.default_rng(0).normal(size=(120, 400)), np.arange(120) % 5 % classes
    model = lk.LogisticRegression(C=1e-3, l1_ratio=1).fit(storage(X), y)
    assert not model.coef_.any()
    assert_allclose(model.predict_proba(X[:1])[0], np.bincount(y) / 120)


@pytest.mark.usefixtures("either_engine")
def test_a_few_large_counts_do_not_stall_it():
    random = np.random.default_rng(0)
    X = sparse.random_array((2000, 600), density=0.02, rng=random, format="csr")
    X.data, slopes = np.ceil(X.data * 5), np.append(random.normal(size=60), np.zeros(540))
    X.data[np.flatnonzero(X.indices < 20)[::50]] = 1e5
    y = random.logistic(size=2000) < X @ slopes - 1
    model = lk.fit(X, y, alpha=0.005, l1_ratio=1, standardize=False)
    assert optimality_violation(X, y, model.coef, lasso=0.005) < 1e-5
