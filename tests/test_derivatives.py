"""The objective's derivatives against finite differences, and the link against long-double arithmetic."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from logitkit.design.problem import unpenalized_objective
from logitkit.engine.families.base import position
from logitkit.engine.families.binomial import plain_derivatives
from logitkit.engine.kernels.dense import gram_times
from logitkit.engine.kernels.link import link
from logitkit.engine.matrix.base import Gram
from logitkit.engine.matrix.dense import LargeDenseMatrix
from logitkit.engine.solvers.cholesky import exact_inverse
from logitkit.fitting.request import read_request
from logitkit.threads import Workers

from .support import simulate_classes, with_ones


def compiled_derivatives(scores, labels, _):
    curvature = np.empty(scores.size)
    return link(scores, labels, np.empty(0), curvature), scores, curvature


@pytest.mark.parametrize("derivatives", [plain_derivatives, compiled_derivatives])
@pytest.mark.parametrize("label", [0.0, 1.0])
def test_link_is_exact_to_rounding_in_both_tails(derivatives, label):
    scores = np.concatenate([np.linspace(-500, 500, 2001), np.linspace(-3, 3, 2001), [-0.0]])
    margin = (2 * label - 1) * scores.astype(np.longdouble)
    miss = 1 / (1 + np.exp(margin))
    _, residuals, curvature = derivatives(scores.copy(), np.full(scores.size, label), None)
    assert_allclose(residuals, (1 - 2 * label) * miss, rtol=2e-15)
    assert_allclose(curvature, miss * np.maximum(1 / (1 + np.exp(-margin)), 1e-12), rtol=2e-15)
    losses = [derivatives(np.array([z]), np.array([label]), None)[0] for z in scores]
    assert_allclose(losses, np.log1p(np.exp(-margin)), rtol=2e-15)


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("terms", ["a + b", "g + h", "a * g + b + h"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("k ~ {}", {"weights": "w", "trials": "n"}),
        ("k ~ {}", {"weights": "w", "ordinal": True}),
        ("k > 1 ~ {} + strata(size)", {}),
        ("first ~ {} + strata(five)", {}),
    ],
)
def test_gradient_and_hessian(formula, options, terms):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.random((500, 4)), columns=["a", "b", "w", "o"])
    data = data.assign(
        g=random.choice([*"pqrstuvw"], 500), h=random.choice([*"ijklm"], 500), k=random.integers(0, 4, 500), n=3
    )
    data = data.assign(size=random.geometric(0.15, 500), five=np.arange(500) % 100, first=np.arange(500) < 100)
    with read_request(data, formula.format(terms), options | {"offset": "o"}) as request:
        training = request[0]
    with Workers(2) as workers:
        objective = unpenalized_objective(training, workers)
        objective = replace(objective, ridge=random.random(objective.size), free=np.ones(objective.size, bool))
        theta, vector = random.normal(size=(2, objective.size))
        theta[: objective.layout.n_leading] = np.abs(theta[: objective.layout.n_leading]) + 0.1
        pairs = [[objective.evaluate(theta + sign * unit) for sign in (1e-5, -1e-5)] for unit in np.eye(theta.size)]
        hessian = np.array([(ahead.gradient - behind.gradient) / 2e-5 for ahead, behind in pairs])
        slopes = [(ahead.loss - behind.loss) / 2e-5 for ahead, behind in pairs]
        assert_allclose(objective.evaluate(theta).gradient, slopes, rtol=1e-5, atol=1e-7)

        at, data_part = position(theta), hessian - np.diag(objective.ridge)
        assert_allclose(objective.hessian_times(at, vector), data_part @ vector, rtol=1e-6, atol=1e-7)
        assert_allclose(objective.hessian_edges(at), [data_part[0], np.diag(data_part)], rtol=1e-6, atol=1e-7)
        assert_allclose(objective.hessian_in_basis(at, np.eye(theta.size)), [hessian, hessian], rtol=1e-6, atol=1e-7)
        assert_allclose(exact_inverse(objective, at).solve(hessian @ vector), vector, rtol=1e-5)


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("order", ["C", "F"])
def test_hessian_of_several_classes(order):
    X, y = simulate_classes(300, 3, 4)
    with read_request(np.asarray(X, order=order), y, {"weights": np.arange(300) % 3}) as request:
        training = request[0]
    with Workers(2) as workers:
        objective = unpenalized_objective(training, workers)
        theta, vector = np.random.default_rng(0).normal(size=(2, objective.size))
        slopes = [[objective.evaluate(theta + sign * unit).gradient for sign in (1e-5, -1e-5)] for unit in np.eye(16)]
        hessian, at = np.array([(ahead - behind) / 2e-5 for ahead, behind in slopes]), position(theta)
        assert_allclose(objective.hessian_times(at, vector), hessian @ vector, rtol=1e-6)
        assert_allclose(objective.hessian_times(at, vector.astype(np.float32)), hessian @ vector, atol=1e-3)
        diagonal = objective.hessian_edges(at)[1].reshape(4, 4)
        assert_allclose(diagonal[0], np.diag(hessian)[:4], rtol=1e-6)
        assert_allclose(diagonal.sum(axis=1), np.diag(hessian).reshape(4, 4).sum(axis=1), rtol=1e-6)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (130, 4), (1031, 5), (517, 41), (300, 256), (30, 257), (9, 2100)])
def test_dense_kernels_at_the_edges_of_their_tiles(shape, order):
    random, width = np.random.default_rng(0), shape[1]
    values, center, weights = random.normal(size=shape), random.normal(size=width), random.random(shape[0])
    matrix, design = LargeDenseMatrix(np.asarray(values, order=order), center), with_ones(values - center)
    expected, total = design.T * weights @ design, np.zeros((width + 1, width + 2))
    matrix.add_to_hessian(weights, total, float32=False)
    assert_allclose(Gram(total[:, :-1], total[:, -1]).whole(), expected, atol=1e-10)
    gram_times(matrix.layout, weights, vector := random.normal(size=width + 1), product := np.zeros(width + 1))
    assert_allclose(product, expected @ vector, atol=1e-8)
