"""The routes that only large data takes: samples, compression, many levels and conjugate gradients."""

import tracemalloc
from unittest.mock import patch

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import logitkit as lk
from logitkit.engine.matrix.dense import LargeDenseMatrix
from logitkit.engine.objective.objective import Objective
from logitkit.engine.solvers import conjugate_gradient
from logitkit.engine.solvers.many_classes import ManyClasses
from logitkit.engine.solvers.together import Together
from logitkit.engine.source.block import Block
from logitkit.engine.source.memory import MemorySource
from logitkit.threads import Workers

from .support import newton_fit, quiet_fit, simulate, with_ones

pytestmark = pytest.mark.usefixtures("either_tier")


def rare_events_sorted(X, y):
    y = y * (np.random.default_rng(0).random(len(y)) < 0.005)
    return X[np.argsort(y)], np.sort(y)


def rare_indicator(X, y):
    X[:, 3] = 0
    X[[5, 70_001, 70_002], 3], y[[5, 70_001, 70_002]] = 1, [1, 0, 0]
    return X, y


def periodic(X, y):
    X[:, :4] = np.arange(len(y))[:, None] % 32 == np.arange(4)
    return X, y


def nearly_collinear(X, y):
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    return X, y


def heavy_tails(X, y):
    return np.exp(3 * X), y


def mostly_zero(X, y):
    X[:, 1:] *= X[:, 1:] > 2.3
    return X + np.eye(X.shape[1])[0] * 2000, y


def zero_only_at_the_top(X, y):
    X[:-20_000] = 0
    return X, y


SHAPES = [
    rare_events_sorted,
    rare_indicator,
    periodic,
    nearly_collinear,
    heavy_tails,
    mostly_zero,
    zero_only_at_the_top,
]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.long
def test_sampling_never_changes_the_answer(shape, order):
    X, y = shape(*simulate(220_000, 20))
    coef, covariance = newton_fit(with_ones(X), y)
    se = np.sqrt(np.diag(covariance))
    model = lk.fit(np.asarray(X, order=order), y)
    assert np.abs((model.coef - coef) / se).max() < 1e-6
    assert_allclose(model.se, se, rtol=1e-6)
    quick = lk.LogisticRegression(C=np.inf).fit(np.asarray(X, order=order), y)
    error = np.append(quick.intercept_, quick.coef_) - coef
    assert error @ np.linalg.solve(covariance, error) / 2 < 1e-10 * -model.loglik


def test_separation_dependence_and_copies_in_large_data():
    X, y = simulate(200_000, 8)
    flag = np.zeros(len(y))
    flag[np.flatnonzero(y)[[10, 50_000]]] = 1
    model = quiet_fit(np.column_stack([X, flag, X[:, 0] - X[:, 1], X[:, 2]]), y)
    assert (model.separated, model.redundant) == (["x8"], ["x9"])
    coef, _ = newton_fit(with_ones(X[flag == 0]), y[flag == 0])
    assert_allclose(model.coef.iloc[:9], coef / np.where(np.arange(9) == 3, 2, 1), rtol=1e-6)


def test_complete_separation_in_large_data():
    X, _ = simulate(100_000, 5)
    assert quiet_fit(X, X[:, 0] + X[:, 1] > 0.3).separated[:2] == ["x0", "x1"]


@pytest.mark.parametrize("seed", [1, 6])
def test_a_leak_beside_a_factor(seed):
    random = np.random.default_rng(seed)
    x, level = random.lognormal(3, 1, 50_000).round(), random.choice(16, 50_000, p=random.dirichlet(np.full(16, 0.5)))
    with pytest.warns(lk.SeparationWarning, match="'x' alone predicts every row"):
        lk.fit({"x": x, "level": level, "y": x > 40}, "y ~ x + C(level)", max_iter=60, cov=None)


def test_wide_ridge_with_a_nanosecond_timestamp():
    random = np.random.default_rng(1)
    words, y, time = (
        sparse.random(3000, 50_000, 0.001, "csr", rng=0),
        random.random(3000) < 0.3,
        random.normal(size=(3000, 1)),
    )
    fits = [lk.fit(sparse.hstack([(time + 1700) * unit, words]), y, alpha=1e-3, max_iter=30) for unit in (1e6, 1e15)]
    assert fits[1].coef["x0"] * 1e9 == pytest.approx(fits[0].coef["x0"], rel=1e-4)


def peak_memory(function):
    function()
    tracemalloc.start()
    result, peak = function(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return result, peak


@pytest.mark.parametrize(("dtype", "order"), [(np.float64, "C"), (np.float64, "F"), (np.float32, "C")])
def test_large_dense_fit_makes_no_copy(dtype, order):
    X, y = simulate(300_000, 60)
    X = np.asarray(X, dtype, order)
    _, peak = peak_memory(lambda: lk.fit(X, y, threads=2))
    assert peak < 0.25 * X.nbytes + 3 * 8 * len(y)


def test_a_factor_with_many_levels_needs_no_dense_hessian():
    random = np.random.default_rng(0)
    level, y = random.integers(0, 5000, 300_000), random.integers(0, 2, 300_000)
    model, peak = peak_memory(lambda: lk.fit({"level": level, "y": y}, "y ~ 0 + C(level)"))
    events, rows = np.bincount(level, y), np.bincount(level)
    assert_allclose(model.coef, np.log(events / (rows - events)), atol=1e-9)
    assert_allclose(model.se, np.sqrt(1 / events + 1 / (rows - events)), rtol=1e-7)
    assert peak < 8 * 5000**2 / 4


@pytest.mark.parametrize("C", [0.01, 10, 1e4])
@pytest.mark.parametrize("kind", ["sparse", "unscaled", "dense", "no intercept"])
def test_wide_ridge_closes_its_duality_gap(kind, C):
    random = np.random.default_rng(0)
    X = random.normal(size=(150, 3000)) if kind == "dense" else sparse.random(2000, 30_000, 1e-3, "csr", rng=random)
    if kind == "unscaled":
        X = sparse.hstack([X, random.normal(2000, 300, (2000, 2))], format="csr")
    y, intercept = random.integers(0, 2, X.shape[0]), kind != "no intercept"
    model = lk.LogisticRegression(C=C, fit_intercept=intercept).fit(X, y)
    scores = model.decision_function(X)
    residuals, coef = expit(scores) - y, model.coef_[0]
    objective = np.sum(np.logaddexp(0, scores) - y * scores) + coef @ coef / (2 * C)
    gradient = X.T @ (residuals - intercept * residuals.mean()) + coef / C
    assert C * gradient @ gradient / 2 < 1e-9 * objective
    assert abs(residuals.sum()) < 1e-4 if intercept else model.intercept_ == 0


def gradient_norm(X, y, model, C=1.0, weights=1.0):
    """Its square bounds the gap, over that of the loss."""
    shares = model.predict_proba(X.astype(float))
    residuals = (shares - np.eye(shares.shape[1])[y])[:, -len(model.coef_) :] * np.reshape(weights, (-1, 1))
    gradient = np.vstack([residuals.sum(axis=0), X.T @ residuals + model.coef_.T / C])
    return np.sum(gradient**2) * C / 2 / -np.sum(weights * np.log(shares[np.arange(len(y)), y]))


@pytest.mark.parametrize(
    ("kind", "scale", "is_weighted"), [(np.float32, 1, False), (float, 1, True), (float, 300, False)]
)
@pytest.mark.long
def test_many_dense_classes_reach_the_optimum_around_their_own_blocks(kind, scale, is_weighted):
    random = np.random.default_rng(0)
    y, weights = random.integers(0, 25, 6000), random.uniform(0.2, 3, 6000) if is_weighted else np.ones(6000)
    X = ((0.4 * random.normal(size=(25, 90))[y] + random.normal(size=(6000, 90)) + 2) * scale).astype(kind)
    with patch.object(ManyClasses, "_take_blocks", autospec=True, side_effect=ManyClasses._take_blocks) as blocks:
        model = lk.LogisticRegression().fit(X, y, sample_weight=weights)
    assert blocks.called
    assert gradient_norm(X.astype(float) - 2 * scale, y, _centred(model, 2 * scale), weights=weights) < 1e-9


def _centred(model, center):
    model.intercept_ = model.intercept_ + center * model.coef_.sum(axis=1)
    return model


def test_one_hot_data_needs_few_products():
    random = np.random.default_rng(0)
    codes = np.minimum(random.zipf(1.7, (60_000, 12)), 20_000) - 1 + 20_000 * np.arange(12)
    X = sparse.csr_array((np.ones(codes.size), codes.ravel(), np.arange(0, codes.size + 1, 12)))
    y = (X @ random.normal(0, 0.3, X.shape[1]) + random.logistic(size=60_000) > 0).astype(int)
    counts = []
    for affordable in (conjugate_gradient.affordable_columns, lambda *_: 0):
        with (
            patch.object(conjugate_gradient, "affordable_columns", affordable),
            patch.object(Objective, "hessian_times", autospec=True, side_effect=Objective.hessian_times) as products,
        ):
            assert gradient_norm(X, y, lk.LogisticRegression(C=0.2).fit(X, y), 0.2) < 1e-9
        counts.append(products.call_count)
    assert counts[0] < 0.75 * counts[1]


@pytest.mark.parametrize("options", [{}, {"l1_ratio": 0.5, "bounds": (-0.1, 0.3), "weights": np.arange(120_000) % 3}])
def test_a_tall_path_in_batches_is_the_path_one_by_one(options):
    X, y = simulate(120_000, 40)
    X += X[:, :1]
    with patch.object(Together, "solve", autospec=True, side_effect=Together.solve) as batches:
        together = lk.path(X, y, alphas=30, **options)
    with patch("logitkit.engine.solvers.path._BATCH", 1000):
        alone = lk.path(X, y, alphas=30, **options)
    assert batches.called
    assert_allclose(together.coef, alone.coef, atol=2e-5)


def test_many_threads_each_get_work_and_give_the_same_answer():
    X, y = simulate(200_000, 40)
    with Workers(32) as workers:
        assert len(MemorySource.cut(Block(LargeDenseMatrix(X), y), workers).blocks) == 32
    wide = sparse.random_array((60_000, 100_000), density=4e-4, format="csr", rng=0)
    for data in X, wide:
        fits = [lk.fit(data, y[: data.shape[0]], alpha=1e-4, threads=threads).coef for threads in (1, 32)]
        assert_allclose(*fits, atol=1e-5)
