"""Large files and a Dask cluster. The data is simulated, and takes up to 7 GB in the temporary folder."""

import re
import tempfile
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
from scipy.optimize import fmin_l_bfgs_b

import logitkit as lk

from . import processes
from .exact import ACCURACY, objective
from .peers import TOLERANCES
from .timing import best_times, print_header, print_row
from .workloads import Draws, easy

_POLARS_AND_SCIKIT_LEARN = """
import pickle, sys, polars
from sklearn.linear_model import LogisticRegression
table = polars.read_csv(sys.argv[1])
model = LogisticRegression(alpha=0, solver=sys.argv[3], tol=float(sys.argv[4]), max_iter=1000)
pickle.dump(model.fit(table.drop("y").to_numpy(), table["y"].to_numpy()), open(sys.argv[2], "wb"))
"""
_VOWPAL_WABBIT = """
import sys, vowpalwabbit
settings = ["--quiet", "--loss_function", "logistic", "-d", sys.argv[1], "--readable_model", *sys.argv[2:]]
vowpalwabbit.Workspace(arg_list=settings).finish()
"""


def cluster(draws, folder):
    import dask.array as da
    from dask_ml.linear_model import LogisticRegression
    from distributed import Client, LocalCluster, wait

    X, y, _ = easy(draws)
    least = objective(
        X, y, np.inf, ((local := lk.LogisticRegression(C=np.inf).fit(X, y)).intercept_[0], local.coef_[0])
    )
    np.save(folder / "X.npy", X)
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as workers, Client(workers), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        labels = da.from_array(y, -(-len(y) // 8)).persist()

        def load(block_info):
            return np.array(np.load(folder / "X.npy", mmap_mode="r")[slice(*block_info[None]["array-location"][0])])

        rows = da.map_blocks(load, chunks=(labels.chunks[0], X.shape[1]), dtype=float, meta=X[:0]).persist()
        wait([rows, labels])

        def peer(tol):
            # It passes an option that SciPy no longer has.
            with patch("dask_glm.algorithms.fmin_l_bfgs_b", lambda *own, iprint, **more: fmin_l_bfgs_b(*own, **more)):
                return LogisticRegression(C=1e12, solver="lbfgs", tol=tol, max_iter=1000).fit(rows, labels)

        def is_accurate(model):
            return objective(X, y, np.inf, (float(np.ravel(model.intercept_)[0]), np.ravel(model.coef_))) <= least * (
                1 + ACCURACY
            )

        ours = partial(lk.LogisticRegression(C=np.inf).fit, rows, labels)
        tol = next(tol for tol in [1e3, 1e2, 10, 1, 0.1, *TOLERANCES] if is_accurate(peer(tol)))
        assert is_accurate(ours())
        seconds, theirs = best_times(ours, partial(peer, tol), rounds=2)
        yield (
            "1M x 100 in 8 chunks on two workers",
            seconds,
            "dask-ml lbfgs",
            theirs,
            f"{ours().model_.run.passes} passes",
        )


def table(draws, rows, columns, coefficients):
    X = draws.correlated(rows, columns, 0.5)
    return pl.DataFrame(X).with_columns(y=draws.labels(X, coefficients=coefficients))


def csv(draws, folder):
    import pickle

    data, path, saved = table(draws, draws.about(1_050_000), 100, None), folder / "rows.csv", folder / "model"
    data.write_csv(path, float_precision=6)
    whole, streamed = (
        processes.logitkit("fit", path, "y", "--save", saved, *more) for more in ([], ["--memory", "500MB"])
    )
    X, y, peers = data.drop("y").to_numpy(), data["y"].to_numpy(), {}
    least = lk.load(saved).deviance / 2
    for solver in ("lbfgs", "newton-cholesky"):
        for tol in TOLERANCES:
            run = partial(processes.python, "-c", _POLARS_AND_SCIKIT_LEARN, path, saved, solver, tol)
            first, model = run(rounds=1), pickle.loads(saved.read_bytes())
            if objective(X, y, np.inf, (model.intercept_[0], model.coef_[0])) <= least * 1.001:
                peers[f"Polars and scikit-learn {solver}"] = min(first, run(rounds=1)).seconds
                break
    pairs = (pl.format(f"{at}:{{}}", pl.col(name).round(6)) for at, name in enumerate(data.columns[:-1]))
    lines = data.select(pl.concat_str(2 * pl.col("y") - 1, pl.lit("|"), *pairs, separator=" "))
    lines.write_csv(folder / "rows.vw", include_header=False)
    peers |= vowpal_wabbit(folder / "rows.vw", X, y, least, min(peers.values()))
    for name, seconds in peers.items():
        yield f"{path.stat().st_size / 1e9:.1f} GB of CSV to a saved model", whole.seconds, name, seconds, ""
    yield (
        "the same with --memory 500MB",
        streamed.seconds,
        "logitkit in memory",
        whole.seconds,
        f"peak {streamed.megabytes:.0f} MB",
    )


def vowpal_wabbit(path, X, y, least, best_seconds):
    """With more and more passes, until it is within 0.1% or has taken longer than the best other peer."""
    weights, closest = path.with_suffix(".txt"), np.inf
    for passes in (1, 2, 4, 8):
        for rate in (0.1, 0.5):
            more = ["-c", "-k", "--holdout_off", "--passes", passes] * (passes > 1)
            seconds = processes.peer("-c", _VOWPAL_WABBIT, path, weights, "-l", rate, *more).seconds
            found = dict(re.findall(r"^(\d+):(\S+)", weights.read_text(), re.MULTILINE))
            *slopes, intercept = (float(found[index]) for index in sorted(found, key=int))  # Its constant is last.
            closest = min(closest, objective(X, y, np.inf, (intercept, np.array(slopes))) / least - 1)
            if closest <= 0.001 or seconds > 1.5 * best_seconds:
                return {f"Vowpal Wabbit, {closest:.2%} above after {passes} passes": seconds}
    return {}


def parquet(draws, folder):
    coefficients = draws.random.standard_normal(100)
    for part in range(10):
        table(draws, 380_000, 100, coefficients).write_parquet(folder / f"{part}.parquet", compression="snappy")
    for pattern in ("0.parquet", "*.parquet"):
        run = partial(processes.logitkit, "fit", folder / pattern, "y", "--save", folder / "model", "--memory")
        whole, streamed = run("100GB"), run("500MB")
        size, passes = sum(path.stat().st_size for path in folder.glob(pattern)), lk.load(folder / "model").run.passes
        note = f"peak {streamed.megabytes:.0f} MB; {passes} passes"
        yield (
            f"{size / 1e9:.1f} GB of Parquet with --memory 500MB",
            streamed.seconds,
            "logitkit in memory",
            whole.seconds,
            note,
        )


def run(arguments):
    print_header("job", "logitkit (s)", "peer", "peer (s)", "speed-up", "")
    for workload in (csv, parquet, cluster):
        if not arguments.only or workload.__name__ in arguments.only:
            with tempfile.TemporaryDirectory() as folder:
                for job, seconds, peer, theirs, note in workload(Draws(arguments.seed), Path(folder)):
                    print_row(job, f"{seconds:.3g}", peer, f"{theirs:.3g}", f"{theirs / seconds:.2f}x", note)
