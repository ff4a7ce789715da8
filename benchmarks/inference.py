"""From a table to standard errors in each family, and Firth's estimate with all its profile intervals."""

import shutil
import subprocess
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import logitkit as lk

from .processes import apart
from .timing import best_times, print_header, print_row, timed
from .workloads import FLIGHTS_TERMS, Draws, flights_table

FORMULA = f"late ~ {FLIGHTS_TERMS}"


def flights(arguments):
    whole = flights_table()
    whole = whole.sample(frac=0.9, random_state=arguments.seed) if arguments.seed else whole
    table = whole[whole.groupby("dest").late.transform("nunique") > 1]
    glum = apart("glum_formula", table, FORMULA, 0, None, True)
    np.testing.assert_allclose(np.sort(glum()), np.sort(lk.fit(table, FORMULA).se), rtol=1e-2)
    seconds, separated, peer = best_times(lambda: lk.fit(table, FORMULA).se, lambda: lk.fit(whole, FORMULA).se, glum)
    yield "flights, from a table and formula to errors", seconds, "glum", peer
    yield "the same with the separating level", separated, "logitkit without it", seconds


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
        )


def beside_r(peer, table, formula, **options):
    """Our time and that of R's `peer`, once the slopes and their errors are seen to agree."""
    with TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False)
        command = ["Rscript", Path(__file__).with_name("families.R"), peer, path]
        peer_seconds, *values = map(float, subprocess.check_output(command).split())
    model = lk.fit(table, formula, **options)
    np.testing.assert_allclose([*model.coef, *model.se], values, rtol=1e-5, atol=1e-8)
    return best_times(lambda: lk.fit(table, formula, **options).se)[0], peer, peer_seconds


def families(arguments):
    if not shutil.which("Rscript"):
        return
    draws = Draws(arguments.seed)

    def latent(rows, columns):
        table = pd.DataFrame(draws.correlated(rows, draws.about(columns), 0.5)).add_prefix("x")
        return table, table.to_numpy() @ draws.random.normal(0, 0.3, table.shape[1]), " + ".join(table)

    table, eta, terms = latent(draws.about(200_000), 20)
    table["y"] = np.digitize(eta + draws.random.logistic(size=eta.size), [-2, -0.5, 0.5, 2])
    yield f"ordinal, five grades, {len(table):,} rows", *beside_r("clm", table, f"y ~ {terms}", ordinal=True)

    table, eta, terms = latent(5 * (n_sets := draws.about(40_000)), 10)
    utility = (eta + draws.random.gumbel(size=eta.size)).reshape(-1, 5)
    table["y"] = (utility == utility.max(axis=1, keepdims=True)).ravel().astype(int)
    table["set"] = np.arange(n_sets).repeat(5)
    yield f"conditional, {n_sets:,} strata of five", *beside_r("clogit", table, f"y ~ {terms} + strata(set)")


def comparisons(arguments):
    if not shutil.which("Rscript"):
        return
    random, n = (draws := Draws(arguments.seed)).random, draws.about(100_000)
    table = pd.DataFrame({"age": random.uniform(20, 80, n), "smoke": random.integers(0, 2, n)})
    table = table.assign(
        sex=random.choice(["f", "m"], n), region=random.choice(list("abcde"), n), x=random.normal(size=n)
    )
    table["y"] = (table.age / 40 + table.smoke / 2 + table.x / 3 + random.logistic(size=n) > 2.5).astype(int)
    model = lk.fit(table, "y ~ age + smoke * sex + region + x")
    jobs = {
        "all average effects": lambda: model.margins(table),
        "risks at two values, by group": lambda: model.risks(table, {"smoke": [0, 1]}, "sex"),
        "risk ratios by group": lambda: model.margins(table, "smoke", by="sex", scale="ratio"),
        "a difference between two ages": lambda: model.margins(table, {"age": (40, 60)}),
    }
    with TemporaryDirectory() as folder:
        table.to_csv(path := Path(folder, "table.csv"), index=False)
        lines = subprocess.check_output(["Rscript", Path(__file__).with_name("comparisons.R"), path]).splitlines()
    for (name, job), line in zip(jobs.items(), lines, strict=True):
        peer_seconds, *errors = map(float, line.split())
        np.testing.assert_allclose(np.sort(job().se), np.sort(errors), rtol=1e-3)
        yield f"{name}, {n:,} rows", best_times(job)[0], "marginaleffects", peer_seconds


def run(arguments):
    warnings.simplefilter("ignore")
    print_header("job", "logitkit (s)", "peer", "peer (s)", "speed-up")
    for jobs in flights, firth, families, comparisons:
        if not arguments.only or jobs.__name__ in arguments.only:
            for job, seconds, peer, peer_seconds in jobs(arguments):
                print_row(job, f"{seconds:.3g}", peer, f"{peer_seconds:.3g}", f"{peer_seconds / seconds:.2f}x")
