"""Checks by simulation that are too slow for the tests: do 95% intervals cover?"""

import warnings

import numpy as np
from scipy.special import expit

import logitkit as lk

from .timing import print_header, print_row

REPEATS, SLOPE = 2000, 0.7


def draw(random, rows):
    X = random.standard_normal((rows, 3))
    return X, random.random(rows) < expit(X @ [SLOPE, -0.5, 0] - 1)


def wald(random):
    return lk.fit(*draw(random, 300)).conf_int().loc["x0"], SLOPE


def hc3(random):
    return lk.fit(*draw(random, 300), cov="HC3").conf_int().loc["x0"], SLOPE


def profile(random, rows=300, **options):
    X, y = draw(random, rows)
    return lk.fit(X, y, **options).profile_intervals(X, y, columns=["x0"]).loc["x0"], SLOPE


def firth_profile_on_60_rows(random):
    return profile(random, 60, firth=True)


def clustered(random):
    """Each cluster repeats one observation a random number of times."""
    X, y = draw(random, 300)
    cluster = np.repeat(np.arange(300), random.integers(1, 6, 300))
    return lk.fit(X[cluster], y[cluster], cluster=cluster).conf_int().loc["x0"], SLOPE


def sampling_weights(random):
    """Rows are kept with a chance that depends on the target."""
    X, y = draw(random, 1000)
    chance = np.where(y, 0.9, 0.3)
    kept = random.random(1000) < chance
    return lk.fit(X[kept], y[kept], weights=1 / chance[kept], weight_type="sampling").conf_int().loc["x0"], SLOPE


def marginal_effect(random):
    X, y = draw(random, 300)
    p = expit(X @ [SLOPE, -0.5, 0] - 1)
    return lk.fit(X, y).margins(X, y, variables=["x0"]).loc["x0"], SLOPE * np.mean(p * (1 - p))


def probability(random):
    return lk.fit(*draw(random, 300)).predict_interval([[1, 0, 0]]).loc[0], expit(SLOPE - 1)


def run(arguments):
    warnings.simplefilter("ignore")
    print_header("95% interval", f"covers, of {REPEATS:,}")
    for interval in (
        wald,
        hc3,
        profile,
        firth_profile_on_60_rows,
        clustered,
        sampling_weights,
        marginal_effect,
        probability,
    ):
        random = np.random.default_rng(arguments.seed)
        results = (interval(random) for _ in range(REPEATS))
        share = np.mean([limits.lower <= truth <= limits.upper for limits, truth in results])
        print_row(interval.__name__.replace("_", " "), f"{share:.1%}")
