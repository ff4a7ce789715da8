"""Gradient, coordinate and stochastic descent: against plain NumPy loops, and at their defaults."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit

import logitkit as lk

from .support import D, T, dataset, newton_fit, quiet_fit, simulate, with_ones

SOLVERS = ["gd", "coordinate", "sgd"]
random = np.random.default_rng(0)
X, y = simulate(90, 8)
X = (X + 1) * (random.random(X.shape) < 0.2)
X[:, 0] = random.normal(2, 1, 90)
EXTRAS = {"weights": random.integers(1, 4, 90), "offset": random.normal(size=90) / 3, "alpha": 0.1, "standardize": True}


def textbook(solver, X, y, rate, steps, batch=1, weights=None, offset=None, alpha=0, standardize=False):
    """The weights, with the intercept first, and the loss after each iteration."""
    weights = np.ones(len(y)) if weights is None else weights / weights.mean()
    offset = np.zeros(len(y)) if offset is None else offset
    variance = np.diag(np.cov(X.T, aweights=weights, ddof=0)) if standardize else np.ones(X.shape[1])
    A, ridge = np.column_stack([X, np.ones(len(y))]), alpha * np.append(variance, 0)
    w, losses = np.zeros(A.shape[1]), []

    def gradient(rows=slice(None)):
        return A[rows].T @ (weights * (expit(A @ w + offset) - y))[rows] / len(y[rows]) + ridge * w

    for _ in range(steps):
        if solver == "gd":
            w -= rate * gradient()
        for column in range(len(w) if solver == "coordinate" else 0):
            w[column] -= rate * gradient()[column]
        for start in range(0, len(y) if solver == "sgd" else 0, batch):
            w -= rate * gradient(slice(start, start + batch))
        z = A @ w + offset
        losses.append(np.mean(weights * (np.logaddexp(0, z) - y * z)) + ridge @ w**2 / 2)
    return np.roll(w, 1), losses


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("store", [np.array, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("extras", [{}, EXTRAS])
@pytest.mark.parametrize(
    ("solver", "steps", "batch"),
    [("gd", 130, None), ("coordinate", 20, None), ("sgd", 3, None), ("sgd", 3, 7), ("sgd", 3, 500)],
)
def test_fixed_rate_is_the_textbook_formula(solver, steps, batch, extras, store):
    options = {"learning_rate": 0.05, "max_iter": steps, "batch_size": batch, "shuffle": False}
    model = lk.fit(store(X), y, solver=solver, **options, **extras)
    coef, losses = textbook(solver, X, y, 0.05, steps, batch or 1, **extras)
    assert_allclose(model.coef, coef, rtol=1e-10)
    assert_allclose(model.history.loss, losses, rtol=1e-12)


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("solver", SOLVERS)
def test_fixed_rate_on_a_table_follows_its_column_order(solver):
    table = pd.DataFrame({"g": np.resize([*"abcd"], 90), "x": X[:, 0], "y": y})
    model = lk.fit(table, "y", solver=solver, learning_rate=0.1, max_iter=4, shuffle=False)
    design = np.column_stack([table.g == level for level in "bcd"] + [table.x])
    assert_allclose(model.coef, textbook(solver, design, y, 0.1, 4)[0], rtol=1e-10)


def test_stopping_early_is_normal_and_says_how_far():
    model = lk.fit(D, "y", solver="gd", learning_rate=0.05, max_iter=20)
    excess = 100 * (model.history.loss.iloc[-1] / lk.fit(D, "y").history.loss.iloc[-1] - 1)
    assert not model.converged
    assert f"{excess:.3g}% above its minimum" in " ".join(model.summary().split())
    with pytest.raises(lk.DataError, match="only at the optimum"):
        model.conf_int()


def test_fixed_rate_stops_at_tol():
    minimum = lk.fit(T, "y").history.loss.iloc[-1]
    model = lk.fit(T, "y", solver="gd", learning_rate=0.5, max_iter=10**6)
    assert model.converged
    assert (model.history.loss <= minimum * (1 + 1e-10)).sum() == 1
    assert_allclose(model.se, lk.fit(T, "y").se)


@pytest.mark.parametrize("solver", SOLVERS)
def test_diverging_rate_is_stopped_and_its_proposal_works(solver):
    pima = dataset("MASS", "Pima.tr")
    with pytest.raises(lk.ConvergenceError, match="diverges") as raised:
        lk.fit(pima, "type", solver=solver, learning_rate=1)
    rate = float(re.search(r"learning_rate=(\S+) works", str(raised.value))[1])
    losses = lk.fit(pima, "type", solver=solver, learning_rate=rate, max_iter=50).history.loss
    assert losses.iloc[-1] < np.log(2) if solver == "sgd" else (np.diff(losses) < 0).all()


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("rate", [None, 0.1])
def test_separable_rows_run_unshrunk(solver, rate):
    with pytest.warns(lk.SeparationWarning, match="grow for ever"):
        fits = [lk.fit(D.x - 5.5, D.x > 5, solver=solver, learning_rate=rate, max_iter=steps) for steps in (5, 20)]
    assert 0 < fits[0].coef["x0"] < fits[1].coef["x0"]
    assert (fits[1].separated, fits[1].converged, fits[1].method) == (["x0"], False, "mle")


def test_more_columns_than_rows_runs():
    wide, labels = simulate(30, 2000)
    model = lk.fit(wide, labels, solver="gd", learning_rate=0.001, max_iter=5)
    assert_allclose(model.coef, textbook("gd", wide, labels, 0.001, 5)[0], atol=1e-14)
    assert "may be no minimum" in " ".join(model.summary().split())


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("solver", ["gd", "coordinate"])
@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}, {"intercept": False}])
def test_default_descent_reaches_the_exact_fit(solver, options):
    credit = dataset("modeldata", "credit_data").dropna().assign(twice=lambda table: 2 * table.Age)
    model, exact = (lk.fit(credit, "Status", event="bad", solver=name, **options) for name in (solver, "auto"))
    assert (model.converged, model.redundant) == (True, exact.redundant)
    assert_allclose(model.predict_proba(credit), exact.predict_proba(credit), atol=1e-5)


def rare_and_sorted(rows=100_000, columns=12):
    X, y = simulate(rows, columns, shift=-5.5)
    order = np.argsort(y)
    return (X[order] + 10) * np.geomspace(1e-3, 1e4, columns), y[order]


def sparse_text():
    words = sparse.random(3000, 5000, 0.004, "csr", rng=0)
    return words, random.random(3000) < expit(words @ random.normal(size=5000))


@pytest.mark.parametrize(
    ("make", "options"),
    [
        (lambda: (dataset("MASS", "Pima.tr"), "type"), {}),
        (lambda: (dataset("MASS", "Pima.tr"), "type"), {"batch_size": 16}),
        (lambda: (dataset("datasets", "Titanic"), "Survived"), {"weights": "Freq"}),
        (rare_and_sorted, {}),
        (lambda: rare_and_sorted(300_000, 30), {}),
        (sparse_text, {"alpha": 1e-3}),
    ],
)
def test_default_sgd_comes_within_a_thousandth(make, options):
    data = make()
    exact = lk.fit(*data, **{key: value for key, value in options.items() if key != "batch_size"})
    assert lk.fit(*data, solver="sgd", **options).history.loss.iloc[-1] < 1.001 * exact.history.loss.iloc[-1]


@pytest.mark.parametrize("rate", [None, 0.05])
def test_sgd_is_reproducible_from_its_seed(rate):
    first, again, other = (
        lk.fit(X, y, solver="sgd", learning_rate=rate, max_iter=3, seed=seed).coef for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)


def test_shuffling_visits_each_row_once():
    labels = np.arange(70_001) % 3 == 0
    model = lk.fit(np.arange(70_001.0), labels, solver="sgd", learning_rate=1e-25, max_iter=1)
    assert_allclose(model.coef / 1e-25, (labels - 0.5) @ with_ones(np.arange(70_001.0)), rtol=1e-8)


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_partial_fit_at_a_fixed_rate_is_one_long_epoch(store):
    model = lk.OnlineLogisticRegression(learning_rate=0.05, alpha=0.1, shuffle=False)
    for rows in np.split(np.arange(90), [1, 2, 40]):
        model.partial_fit(store(X[rows]), y[rows], classes=[0, 1])
    assert_allclose(np.append(model.intercept_, model.coef_), textbook("sgd", X, y, 0.05, 1, alpha=0.1)[0], rtol=1e-10)


@pytest.mark.parametrize("batch", [50, 5000])
def test_partial_fit_adapts_to_unscaled_columns(batch):
    stream, labels = simulate(50_000, 5)
    best = newton_fit(with_ones(stream), labels)[0]
    minimum = np.mean(np.logaddexp(0, (1 - 2 * labels) * (with_ones(stream) @ best)))
    stream = (stream + 100) * [1e-3, 1, 10, 1e3, 1e6]
    model = lk.OnlineLogisticRegression()
    for start in range(0, len(labels), batch):
        model.partial_fit(stream[start : start + batch], labels[start : start + batch], classes=[0, 1])
    assert np.mean(np.logaddexp(0, (1 - 2 * labels) * model.decision_function(stream))) < 1.001 * minimum


def test_partial_fit_learns_nothing_from_a_bad_batch():
    model = lk.OnlineLogisticRegression().fit(X, y)
    before = model.coef_.copy()
    for rows, labels in [(X * np.nan, y), (X, y + 1), (X[:, :3], y)]:
        with pytest.raises(lk.DataError):
            model.partial_fit(rows, labels)
    assert_array_equal(model.coef_, before)
    assert_allclose(model.partial_fit(X, y).coef_, before, atol=0.3)


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("solver", SOLVERS)
def test_bad_input_is_named(solver):
    with pytest.raises(lk.DataError, match="'x0' is NaN"):
        quiet_fit(np.where(X > 4, np.nan, X), y, solver=solver, learning_rate=0.1)
    with pytest.raises(lk.DataError, match="learning_rate must be"):
        lk.fit(X, y, solver=solver, learning_rate=0)


@pytest.mark.parametrize("solver", ["gd", "sgd"])
def test_start_and_decay_follow_the_formula(solver):
    design, w, path = with_ones(D[["x"]]), np.array([-1.0, 0.5]), [[-1.0, 0.5]]
    for t in range(6):
        for rows in [np.s_[:]] if solver == "gd" else [np.s_[i : i + 1] for i in range(10)]:
            errors = expit(design[rows] @ w) - D.y.to_numpy()[rows]
            w = w - 0.05 / (1 + 0.5 * t) * design[rows].T @ errors / errors.size
        path.append(w)
    options = {"solver": solver, "learning_rate": 0.05, "decay": 0.5, "max_iter": 6, "tol": 0}
    options |= {"shuffle": False} if solver == "sgd" else {}
    for start in [-1, 0.5], {"x": 0.5, "Intercept": -1}:
        model = quiet_fit(D, "y", start=start, **options)
        assert_allclose(model.coef, w, rtol=1e-10)
        assert_allclose(model.run.path[[0, -1]], [path[0], w], rtol=1e-10)


@pytest.mark.parametrize("solver", SOLVERS[:2])
def test_own_steps_reach_the_optimum_from_any_start(solver):
    model = lk.fit(D, "y", solver=solver, start=[3, -2], max_iter=5000)
    assert_allclose(model.run.path[0], [3, -2])
    assert_allclose(model.coef, lk.fit(D, "y").coef, rtol=1e-3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"solver": "gd", "start": [1, 2, 3]}, "one for each of"),
        ({"solver": "gd", "start": {"z": 1}}, "no coefficient"),
        ({"solver": "gd", "start": [np.nan, 1]}, "one for each of"),
        ({"solver": "gd", "decay": 0.1}, "learning_rate"),
        ({"start": [0, 0]}, "start"),
    ],
)
def test_bad_start_or_decay(options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(D, "y", **options)
