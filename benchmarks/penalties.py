"""The lasso, paths and cross-validation, beside peers whose objective is within 1e-7 of ours.

glmnet needs R. adelie runs if ADELIE_PYTHON names the Python of an environment that has it.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

import logitkit as lk

from .peers import TOLERANCES
from .timing import PATIENCE, Timing, best_times, burst, print_header, print_row, time_peer
from .workloads import Draws, reviews

ACCURACY = 1e-7
HERE = Path(__file__).parent


def autoregressive(draws, rows, columns, correlation):
    X = draws.random.standard_normal((columns, rows))
    for column in range(1, columns):
        X[column] = correlation * X[column - 1] + np.sqrt(1 - correlation**2) * X[column]
    return np.ascontiguousarray(X.T)


def sparse_truth(draws, rows, columns, correlation, n_true):
    X, truth = autoregressive(draws, draws.about(rows), draws.about(columns), correlation), np.zeros(2 * columns)
    truth[draws.random.choice(X.shape[1], n_true, replace=False)] = draws.random.standard_normal(n_true)
    return X, draws.labels(X, spread=3, coefficients=truth[: X.shape[1]])


def lasso_objectives(X, y, alphas, coef):
    scores = X @ coef[:, 1:].T + coef[:, 0]
    return np.mean(np.logaddexp(0, scores) - y[:, None] * scores, axis=0) + alphas * np.abs(coef[:, 1:]).sum(axis=1)


def time_program(command, X, y, alphas, least, folds, limit):
    """Seconds at the loosest threshold that is accurate at every alpha."""
    with tempfile.TemporaryDirectory() as folder, suppress(subprocess.TimeoutExpired):
        for name, values in {"X": X.T, "y": y, "alphas": alphas}.items():
            np.ascontiguousarray(values, float).tofile(Path(folder, name))

        def run(threshold, folds):
            arguments = map(str, [*command, folder, *X.shape, threshold, folds])
            return float(subprocess.run([*arguments], check=True, capture_output=True, timeout=limit).stdout)

        for threshold in 10.0 ** -np.arange(7, 17):
            seconds = run(threshold, 0)
            coef = np.fromfile(Path(folder, "coef")).reshape(-1, X.shape[1] + 1)
            if len(coef) == len(alphas) and (lasso_objectives(X, y, alphas, coef) <= least * (1 + ACCURACY)).all():
                again = run(threshold, folds) if folds or seconds < 10 else seconds
                return Timing(again if folds else min(seconds, again), True)
    return Timing(limit, False)


def path_workload(X, y, ratio, folds, wanted):
    settings = {"alpha_min_ratio": ratio, "standardize": False, "l1_ratio": 1}
    path = lk.path(X, y, **settings)
    least = lasso_objectives(X, y, path.alphas, path.coef.to_numpy())
    programs = {
        "cv.glmnet" if folds else "glmnet": shutil.which("Rscript") and ["Rscript", HERE / "glmnet.R"],
        "adelie": not folds
        and "ADELIE_PYTHON" in os.environ
        and [os.environ["ADELIE_PYTHON"], HERE / "adelie_path.py"],
    }
    peers = {}
    for name in (name for name, command in programs.items() if command and wanted(name)):
        limit = min([1000, *(10 + PATIENCE * timing.seconds for timing in peers.values())])
        peers[name] = time_program(programs[name], X, y, path.alphas, least, folds, limit)
    ours = partial(lk.fit, X, y, alpha="cv", cv=folds, **settings) if folds else partial(lk.path, X, y, **settings)
    return X.shape, best_times(ours, rounds=2)[0], peers


def wide_path(draws, wanted):
    return path_workload(*sparse_truth(draws, 1000, 20_000, 0.5, 50), 0.01, 0, wanted)


def tall_path(draws, wanted):
    return path_workload(*sparse_truth(draws, 200_000, 200, 0.8, 100), 0.001, 0, wanted)


def wide_cv(draws, wanted):
    return path_workload(*sparse_truth(draws, 1000, 20_000, 0.5, 50), 0.01, 10, wanted)


def tall_cv(draws, wanted):
    return path_workload(*sparse_truth(draws, 20_000, 100, 0.8, 50), 0.001, 10, wanted)


def against(ours, peers, objective, shape, wanted, tolerances=TOLERANCES):
    """Each peer is a function that prepares one from a tolerance to a fit. A slow one is cut short."""
    least, timings = objective(ours()), {}
    seconds = burst(ours)
    for name in filter(wanted, peers):
        best = min((timing.seconds for timing in timings.values() if timing.reached), default=max(1.7 * seconds, 10))
        timings[name] = time_peer(peers[name], tolerances, lambda fit: objective(fit) <= least * (1 + ACCURACY), best)
    return shape, seconds, timings


def text_lasso(draws, wanted):
    from sklearn.linear_model import LogisticRegression

    (X, y, C), many = reviews(draws), 100_000

    def objective(fit):
        coef = np.append(fit.intercept_, fit.coef_)[None]
        return lasso_objectives(X, y, 1 / (C * len(y)), coef)[0]

    def skglm():
        from skglm import SparseLogisticRegression

        return lambda tol: SparseLogisticRegression(1 / (C * len(y)), tol=tol, max_iter=1000).fit(X.tocsc(), y)

    # LIBLINEAR penalises its intercept, unless the constant column is large.
    settings = {"C": C, "l1_ratio": 1, "solver": "liblinear", "intercept_scaling": 3, "max_iter": many}
    peers = {
        "LIBLINEAR": lambda: lambda tol: LogisticRegression(tol=tol, random_state=0, **settings).fit(X, y),
        "skglm": skglm,
    }
    ours = partial(lk.LogisticRegression(C=C, l1_ratio=1).fit, X, y)
    return against(ours, peers, objective, X.shape, wanted, TOLERANCES[4:])


WORKLOADS = wide_path, tall_path, text_lasso, wide_cv, tall_cv


def run(arguments):
    def wanted(name):
        return not arguments.peers or any(part in name for part in arguments.peers)

    print_header("workload", "shape", "logitkit (s)", "peers (s)", "speed-up")
    for workload in WORKLOADS:
        if not arguments.only or workload.__name__ in arguments.only:
            shape, seconds, peers = workload(Draws(arguments.seed), wanted)
            times = ", ".join(f"{name} {timing}" for name, timing in peers.items())
            ratio = min((timing.seconds for timing in peers.values() if timing.seconds), default=np.nan) / seconds
            print_row(
                workload.__name__,
                f"{shape[0]:,} x {shape[1]:,}",
                f"{seconds:.3g}",
                times,
                f"{ratio:.1f}x",
            )
