"""`LogisticRegression` at its defaults, input checks included, beside the peers at equal accuracy."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from scipy import sparse

import logitkit as lk
from logitkit.threads import usable_cores

from .peers import TOLERANCES, peers_for
from .timing import best_times, in_fork, print_header, print_row, time_peer
from .workloads import TARGETS, Draws

ACCURACY = 1e-8


def objective(X, y, C, fitted):
    intercept, coefficients = fitted
    scores = X @ coefficients + intercept
    return np.sum(np.logaddexp(0, scores) - y * scores) + coefficients @ coefficients / (2 * C)


def read_time(X):
    """One plain read of a dense array by all cores."""
    parts = np.array_split(X.ravel(order="K").view(np.int64), usable_cores())
    with ThreadPoolExecutor(len(parts)) as pool:
        return best_times(lambda: list(pool.map(np.max, parts)))[0]


def peak_memory(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def ours(X, y, C, **settings):
    model = lk.LogisticRegression(C=C, **settings).fit(X, y)
    return model.intercept_[0], model.coef_[0]


def time_peers(X, y, C, wanted):
    minimum = objective(X, y, C, ours(X, y, C, tol=1e-14))

    def is_accurate(fitted):
        value = objective(X, y, C, fitted)
        if value < minimum * (1 - 1e-11):
            raise RuntimeError(f"A peer reached {value}, below logitkit's minimum of {minimum}.")
        return value <= minimum * (1 + ACCURACY)

    if not is_accurate(ours(X, y, C)):
        raise RuntimeError("logitkit's default fit is not accurate enough.")
    timings = {}
    for name, peer in peers_for(X).items():
        if not wanted or any(part in name for part in wanted):
            best = min((timing.seconds for timing in timings.values() if timing.reached), default=None)
            timings[name] = time_peer(partial(peer, X, y, C), TOLERANCES, is_accurate, best)
    return timings


def race(X, y, C, peer, tolerance):
    warnings.simplefilter("ignore")
    return best_times(partial(ours, X, y, C), partial(peers_for(X)[peer](X, y, C), tolerance))


def run(arguments):
    columns = "workload", "shape", "logitkit (s)", "fastest peer", "peer (s)", "speed-up", "target", "reads", "memory"
    print_header(*columns, "other peers (s)")
    ratios = []
    for workload, target in TARGETS.items():
        if arguments.only and workload.__name__ not in arguments.only:
            continue
        X, y, C = workload(Draws(arguments.seed))
        timings = time_peers(X, y, C, arguments.peers)
        fastest = min((name for name in timings if timings[name].reached), key=lambda name: timings[name].seconds)
        seconds, peer_seconds = in_fork(partial(race, X, y, C, fastest, timings.pop(fastest).tolerance))
        ratios.append(peer_seconds / seconds)
        is_large_dense = not sparse.issparse(X) and X.nbytes > 1e7
        print_row(
            workload.__name__,
            f"{X.shape[0]:,} x {X.shape[1]:,}",
            f"{seconds:.3g}",
            fastest,
            f"{peer_seconds:.3g}",
            f"{ratios[-1]:.1f}x",
            f"{target}x",
            "" if sparse.issparse(X) else f"{seconds / read_time(X):.1f}",
            f"{peak_memory(partial(ours, X, y, C)) / X.nbytes:.0%}" if is_large_dense else "",
            ", ".join(f"{name} {timing}" for name, timing in timings.items()),
        )
    print(f"\nGeometric mean of the speed-ups: {np.exp(np.mean(np.log(ratios))):.1f}x")
