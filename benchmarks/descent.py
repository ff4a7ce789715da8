"""The descent methods: one epoch of SGD as a whole call, one gradient step, and many tiny steps."""

import subprocess
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy.special import expit

import logitkit as lk

from . import workloads
from .exact import objective, ours, read_time
from .processes import PEERS_PYTHON
from .timing import best_times, print_header, print_row

# Run apart, so that each timing reads its cache from the start.
_VOWPAL_WABBIT = """
import sys, time, vowpalwabbit
start = time.perf_counter()
vowpalwabbit.Workspace(arg_list=["--quiet", "-b", "20", "--loss_function", "logistic", *sys.argv[1:]]).finish()
print(time.perf_counter() - start)
"""


def vowpal_wabbit_seconds(X, y):
    """One pass over its binary cache, which a second thread decodes. Parsing the text is not timed."""
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder, "rows.vw")
        with text.open("w") as file:
            for row, label in enumerate(y):
                entries = slice(*X.indptr[row : row + 2])
                pairs = map("{}:{:.5g}".format, X.indices[entries].tolist(), X.data[entries].tolist())
                file.write(f"{2 * label - 1} | {' '.join(pairs)}\n")
        command = [PEERS_PYTHON, "-c", _VOWPAL_WABBIT, "-d", str(text), "-c"]
        return min([float(subprocess.check_output(command)) for _ in range(4)][1:])


def one_epoch(name, X, y, C):
    from sklearn.linear_model import SGDClassifier

    alpha, minimum = 1 / (C * len(y)), objective(X, y, C, ours(X, y, C))

    def our_epoch():
        estimates = lk.fit(X, y, solver="sgd", max_iter=1, alpha=alpha, standardize=False).estimates
        return estimates[0], estimates[1:]

    def their_epochs(count):
        model = SGDClassifier("log_loss", alpha=alpha or 1e-4, average=True, max_iter=count, tol=None, random_state=0)
        return model.fit(X, y).intercept_[0], model.coef_[0]

    def excess(fitted):
        return objective(X, y, C, fitted) / minimum - 1

    seconds, peer = best_times(our_epoch, partial(their_epochs, 1))
    reached = excess(our_epoch())
    losses = f"loss {reached:.3%} above the minimum, against {excess(their_epochs(1)):.1%}"
    yield f"one SGD epoch, {name}", seconds, "scikit-learn's averaged SGD", peer, losses
    epochs = next((count for count in (1, 2, 4, 8, 16) if excess(their_epochs(count)) <= reached), None)
    (peer,) = best_times(partial(their_epochs, epochs or 16), rounds=1)
    yield "the same", seconds, "scikit-learn to as low a loss", peer, f"{epochs or 'not there after 16'} epochs"
    if name != "easy":
        yield "the same", seconds, "Vowpal Wabbit", vowpal_wabbit_seconds(X, y), ""


def gradient_step(X, y):
    short, long = best_times(*(partial(lk.fit, X, y, solver="gd", learning_rate=0.1, max_iter=n) for n in (5, 45)))
    return "one gradient step, easy", (long - short) / 40, "one read of the data", read_time(X), ""


def tiny_steps():
    X = np.random.default_rng(0).random((10, 5))
    y = (np.mean(X @ [1, 2, 3, 4, 5]) < X @ [1, 2, 3, 4, 5]).astype(float)

    def loop():
        rows, w = np.column_stack([X, np.ones(10)]), np.zeros(6)
        for _ in range(30_000):
            w -= 0.001 * (rows.T @ (expit(rows @ w) - y)) / 10

    seconds, peer = best_times(partial(lk.fit, X, y, solver="gd", learning_rate=0.001, max_iter=30_000), loop)
    return "30,000 steps on ten rows", seconds, "a NumPy loop", peer, ""


def run(arguments):
    warnings.simplefilter("ignore")
    print_header("job", "logitkit (s)", "peer", "peer (s)", "speed-up", "")

    def show(job, seconds, peer, peer_seconds, note):
        print_row(job, f"{seconds:.3g}", peer, f"{peer_seconds:.3g}", f"{peer_seconds / seconds:.2f}x", note)

    for name in arguments.only or ["easy", "text", "reviews"]:
        X, y, C = getattr(workloads, name)(workloads.Draws(arguments.seed))
        for row in one_epoch(name, X, y, C):
            show(*row)
        if name == "easy":
            show(*gradient_step(X, y))
    show(*tiny_steps())
