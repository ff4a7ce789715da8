"""Seeded random problems, each checked against solvers and linear programmes that share no code with ours.

`python -m tests.random_problems FIRST LAST` runs a range of seeds.
"""

import sys
import tempfile
import warnings
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import orth
from scipy.optimize import linprog, minimize
from scipy.special import logsumexp, softmax

import logitkit as lk
from logitkit.engine.kernels import tiers
from logitkit.engine.source import memory

from .support import kernels

STORAGES = ["array", "fortran", "float32", "csr", "csc", "table", "csv", "streamed csv", "streamed parquet"]


class Problem(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    options: dict
    storage: str
    compiled: bool


def draw(seed):
    random = np.random.default_rng(seed)
    rows, classes = int(np.exp(random.uniform(2.3, 6.7))), random.choice([2, 2, 2, 3, 4])
    makers = [
        lambda: random.normal(size=(rows, random.integers(1, 5))),
        lambda: random.standard_t(1.5, (rows, 1)),
        lambda: random.integers(0, 3, (rows, 2)),
        lambda: random.random((rows, 1)) < 3 / rows,
        lambda: np.eye(6)[np.minimum(random.geometric(0.5, rows), 6) - 1][:, random.integers(2) :],
        lambda: np.vander(random.integers(0, 30, rows), 4)[:, :3],
    ]
    X = np.hstack([makers[kind]() for kind in random.integers(len(makers), size=random.integers(1, 4))]).astype(float)
    X = np.round(X * 1024) / 1024  # So that sums, shifts and powers of two are exact.
    if random.random() < 0.25:
        X = np.column_stack([X, X[:, random.integers(X.shape[1], size=random.integers(1, 3))].sum(axis=1)])
    strength = random.choice([0.5, 2, 10]) / np.sqrt(X.shape[1])
    scores = standardized(X) @ random.normal(0, strength, (X.shape[1], classes)) + random.normal(0, 1, classes)
    y = np.argmax(scores + random.gumbel(size=scores.shape), axis=1)
    y[:classes] = np.arange(classes)
    storage, weights = random.choice(STORAGES), np.ones(rows)
    if random.random() < 0.3:
        weights[classes:] = random.choice([0, 1, 2, 1000], rows - classes, p=[0.1, 0.5, 0.35, 0.05])
    if random.random() < 0.5:
        X = (X + random.choice([0, 0, 2000, 1.7e9 * (storage != "float32")], X.shape[1])) * 2.0 ** random.integers(
            -30, 30, X.shape[1]
        )
    options = {}
    if random.random() < 0.5:
        options = {"alpha": 10 ** random.uniform(-5, -1), "l1_ratio": random.choice([0, 0.5, 1]), "standardize": True}
        options |= {"bounds": "positive"} if random.random() < 0.2 else {}
    offset = random.normal(0, random.choice([0.5, 5]), rows) * (classes == 2 and random.random() < 0.25)
    if options and seed % 8 == 7:  # Wide enough for conjugate gradients, and for screening.
        more = random.normal(size=(rows, random.integers(100, 350)))
        X = np.hstack([X, np.round(more * 1024) / 1024 * (random.random(more.shape) < random.choice([0.05, 1]))])
    X = X.astype(np.float32).astype(float) if storage == "float32" else X
    return Problem(X, y, weights, offset, options | {"multinomial": bool(classes > 2)}, storage, random.random() < 0.5)


def standardized(X, weights=None):
    moved = X - X[0 if weights is None else weights.argmax()]
    moved -= np.average(moved, axis=0, weights=weights)
    sd = np.sqrt(np.average(moved**2, axis=0, weights=weights))
    return moved / np.where(sd > 0, sd, np.inf)


def fit(problem, folder):
    X, y, weights, offset, options, storage, compiled = problem
    roles = {"weights": weights} | ({"offset": offset} if offset.any() else {})
    forms = {
        "array": np.array,
        "fortran": np.asfortranarray,
        "float32": np.float32,
        "csr": sparse.csr_array,
        "csc": sparse.csc_matrix,
    }
    mode = ("never", "always")[len(y) % 2]
    with kernels(256, mode) if compiled else patch.object(memory, "PLAIN_ROWS", 200), patch.object(tiers, "mode", mode):
        if storage in forms:
            return lk.fit(forms[storage](X), y, **roles, **options)
        data = pd.DataFrame(X).add_prefix("x").assign(y=y, **roles)
        if storage != "table":
            getattr(data, f"to_{storage.split()[-1]}")(data := Path(folder, "rows"), index=False)
        budget = 1 if storage.startswith("streamed") else None
        return lk.fit(data, "y", memory=budget, **{role: role for role in roles}, **options)


def is_separated(design, y):
    # In an orthogonal basis, the programme's tolerance cannot pass nearly dependent columns off as separating.
    classes, design = np.eye(y.max() + 1), orth(design, 1e-11)
    margins = np.vstack([(design[:, :, None] * (classes[y] - rival)[:, None]).reshape(len(y), -1) for rival in classes])
    found = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return found.success and found.fun < -1e-5


def least_objective(design, y, weights, offset, options, start):
    """By a quasi-Newton method from the given start, on the positive and negative parts of the coefficients."""
    alpha, l1_ratio, shares = options.get("alpha", 0), options.get("l1_ratio", 0), weights / weights.sum()
    penalized, targets = (np.arange(len(start)) > 0)[:, None] * np.ones(start.shape), np.eye(y.max() + 1)[y]

    def objective(parts):
        up, down = parts.reshape(2, *start.shape)
        coef = up - down
        scores = design @ coef + offset[:, None]
        scores = scores if start.shape[1] > 1 else np.hstack([0 * scores, scores])
        value = shares @ (logsumexp(scores - np.vecdot(scores, targets)[:, None], axis=1))
        value += alpha * np.sum(penalized * (l1_ratio * (up + down) + (1 - l1_ratio) * coef**2 / 2))
        gradient = design.T @ (shares[:, None] * (softmax(scores, axis=1) - targets))[:, -start.shape[1] :]
        gradient += alpha * (1 - l1_ratio) * penalized * coef
        return value, np.ravel([sign * gradient + alpha * l1_ratio * penalized for sign in (1, -1)])

    parts = np.ravel([np.maximum(start, 0), np.maximum(-start, 0)])
    bounds = [(0, None)] * start.size + [(0, 0 if own and "bounds" in options else None) for own in penalized.ravel()]
    settings = {"ftol": 1e-16, "gtol": 1e-14, "maxiter": 300, "maxcor": 40}
    return objective(parts)[0], minimize(
        objective, parts, jac=True, bounds=bounds, method="L-BFGS-B", options=settings
    ).fun


def check(seed):
    problem = draw(seed)
    used = problem.weights > 0
    X, y, weights, offset = (values[used] for values in problem[:4])
    design, is_penalized = np.column_stack([np.ones(len(y)), standardized(X, weights)]), "alpha" in problem.options
    separated = not is_penalized and is_separated(np.column_stack([design[:, 0], standardized(X)]), y)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", lk.SeparationWarning)
        try:
            model = fit(problem, folder)
        except lk.SeparationError:
            model = None
    if model is None:
        assert (separated, X.shape[1] >= len(y)) == (True, True)
        return
    assert bool(model.separated) == separated, "separation"
    if not is_penalized:
        assert model.goodness.rank == np.linalg.matrix_rank(design, 1e-10) * y.max(), "rank"
    if separated:
        return
    estimates = model.estimates.reshape(design.shape[1], -1)
    mean = X[0] + np.average(X - X[0], axis=0, weights=weights)
    sd = np.sqrt(np.average((X - X[0] - (mean - X[0])) ** 2, axis=0, weights=weights))
    start = np.vstack([estimates[0] + mean.astype(np.longdouble) @ estimates[1:], estimates[1:] * sd[:, None]]).astype(
        float
    )
    start[0] -= start[0, 0] * (start.shape[1] > 1)
    ours, least = least_objective(design, y, weights, offset, problem.options, start)
    rounding = (1e-15 * np.abs(mean) @ np.abs(estimates[1:]).max(axis=1)) ** 2  # Of an intercept far from zero.
    rounding += 1e-17 * np.abs(start).sum()  # Of scores in which columns nearly cancel.
    assert ours <= least * (1 + 3e-10) + rounding, (ours, least)


if __name__ == "__main__":
    seeds, failures = range(*map(int, sys.argv[1:])), 0
    for seed in seeds:
        try:
            check(seed)
        except Exception as error:
            failures += 1
            print(seed, draw(seed).X.shape, *draw(seed)[4:], repr(error)[:150], flush=True)
    print(f"{failures} of {len(seeds)} failed")
