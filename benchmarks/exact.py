"""`LogisticRegression` at its defaults, input checks included, beside the peers at equal accuracy."""

import tracemalloc
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from unittest.mock import patch

import numpy as np
from scipy import sparse
from scipy.special import logsumexp

import logitkit as lk
from logitkit.threads import Workers, usable_cores

from .peers import TOLERANCES, in_float64, peers_for
from .timing import best_times, in_fork, print_header, print_row, time_peer, timed
from .workloads import CORE, WORKLOADS, Draws

ACCURACY = 1e-8


def objective(X, y, C, fitted):
    intercept, coefficients = fitted
    scores = X @ (coefficients := np.asarray(coefficients, float)) + intercept
    if scores.ndim == 1:
        losses = np.logaddexp(0, scores) - y * scores
    else:
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
    return np.sum(losses) + np.sum(coefficients**2) / (2 * C)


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
    return model.intercept_.squeeze(), model.coef_.squeeze().T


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
    for name, peer in peers_for(X, y).items():
        if not wanted or any(part in name for part in wanted):
            best = min((timing.seconds for timing in timings.values() if timing.reached), default=None)
            timings[name] = time_peer(partial(peer, in_float64(X), y, C), TOLERANCES, is_accurate, best)
    return timings


def race(X, y, C, peer, tolerance):
    warnings.simplefilter("ignore")
    return best_times(partial(ours, X, y, C), partial(peers_for(X, y)[peer](in_float64(X), y, C), tolerance))


def serial_share(function):
    """The share of the time that passes outside the work that is spread over threads."""
    busy, original = [], Workers.map

    def timed_map(workers, work, items):
        if len(items) < 2 or workers.count == 1:
            return original(workers, work, items)
        seconds, result = timed(partial(original, workers, work, items))
        busy.append(seconds)
        return result

    def once():
        busy.clear()
        seconds = timed(function)[0]
        return seconds, 1 - sum(busy) / seconds

    with patch.object(Workers, "map", timed_map):
        return min(once() for _ in range(3))[1]


_TIMINGS = {}


def ranked_peers(name, workload, wanted):
    """The peers' timings, the fastest accurate one first. The suites share them."""
    if name not in _TIMINGS:
        timings = time_peers(*workload, wanted).items()
        _TIMINGS[name] = sorted(timings, key=lambda item: (not item[1].reached, item[1].seconds))
    return _TIMINGS[name]


def run(arguments):
    columns = "workload", "shape", "logitkit (s)", "fastest peer", "peer (s)", "speed-up", "reads", "memory", "serial"
    print_header(*columns, "other peers (s)")
    ratios = {}
    for name in filter(WORKLOADS.get, arguments.only or WORKLOADS):
        X, y, C = WORKLOADS[name](Draws(arguments.seed))
        (fastest, best), *others = ranked_peers(name, (X, y, C), arguments.peers)
        seconds, peer_seconds = in_fork(partial(race, X, y, C, fastest, best.tolerance))
        ratios[name] = peer_seconds / seconds
        is_large_dense = not sparse.issparse(X) and X.nbytes > 1e7
        print_row(
            name,
            f"{X.shape[0]:,} x {X.shape[1]:,}",
            f"{seconds:.3g}",
            fastest,
            f"{peer_seconds:.3g}",
            f"{ratios[name]:.1f}x",
            f"{seconds / read_time(X):.1f}" if is_large_dense else "",
            f"{peak_memory(partial(ours, X, y, C)) / X.nbytes:.0%}" if is_large_dense else "",
            f"{serial_share(partial(ours, X, y, C)):.0%}" if seconds > 0.02 else "",
            ", ".join(f"{name} {timing}" for name, timing in others),
        )
    if ratios.keys() >= CORE.keys():
        print(f"\nGeometric mean of the core speed-ups: {np.exp(np.mean(np.log([*map(ratios.get, CORE)]))):.1f}x")
