"""From a table to standard errors, and Firth's estimate with all its profile intervals."""

import warnings
from functools import partial

import numpy as np

import logitkit as lk

from .timing import best_times, print_header, print_row, timed
from .workloads import FLIGHTS_TERMS, Draws, flights_table

FORMULA = f"late ~ {FLIGHTS_TERMS}"


def flights(arguments):
    from glum import GeneralizedLinearRegressor

    whole = flights_table()
    whole = whole.sample(frac=0.9, random_state=arguments.seed) if arguments.seed else whole
    table = whole[whole.groupby("dest").late.transform("nunique") > 1]

    def glum():
        model = GeneralizedLinearRegressor(family="binomial", formula=FORMULA, drop_first=True, gradient_tol=1e-6)
        return model.fit(table).std_errors(table, table.late, robust=False, dispersion=1)

    np.testing.assert_allclose(np.sort(glum()), np.sort(lk.fit(table, FORMULA).se), rtol=1e-2)
    seconds, separated, peer = best_times(lambda: lk.fit(table, FORMULA).se, lambda: lk.fit(whole, FORMULA).se, glum)
    yield "flights, from a table and formula to errors", seconds, "glum", peer, "4x"
    yield "the same with the separating level", separated, "logitkit without it", seconds, "0.33x"


def firth(arguments):
    from firthmodels import FirthLogisticRegression

    def ours(X, y):
        return lk.fit(X, y, firth=True).profile_intervals(X, y).to_numpy()

    def peer(X, y):
        return np.roll(FirthLogisticRegression().fit(X, y).conf_int(method="pl"), 1, axis=0)

    draws = Draws(arguments.seed)
    for rows, columns in (5000, 20), (200_000, 50):
        X = draws.correlated(draws.about(rows), draws.about(columns), 0.5)
        y = draws.labels(X, shift=-1)
        peer(X[:1000], y[:1000])
        peer_seconds, limits = timed(partial(peer, X, y))
        np.testing.assert_allclose(ours(X, y), limits, atol=1e-3)
        seconds, *again = best_times(partial(ours, X, y), *[partial(peer, X, y)] * (peer_seconds < 5))
        yield (
            f"Firth with all intervals, {len(X):,} x {X.shape[1]}",
            seconds,
            "firthmodels",
            min([peer_seconds, *again]),
            "2x",
        )


def run(arguments):
    warnings.simplefilter("ignore")
    print_header("job", "logitkit (s)", "peer", "peer (s)", "speed-up", "target")
    for jobs in flights, firth:
        if not arguments.only or jobs.__name__ in arguments.only:
            for job, seconds, peer, peer_seconds, target in jobs(arguments):
                print_row(job, f"{seconds:.3g}", peer, f"{peer_seconds:.3g}", f"{peer_seconds / seconds:.2f}x", target)
