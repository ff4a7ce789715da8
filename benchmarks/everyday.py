"""Start-up, scoring, and the fit on less usual inputs, each beside its quickest usual peer. All is simulated."""

import json
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
from scipy import sparse
from scipy.special import logsumexp
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import LogisticRegression

import logitkit as lk
from logitkit.data.files.options import FileOptions
from logitkit.data.files.reading import Files

from . import processes
from .peers import TOLERANCES
from .timing import best_times, print_header, print_row, time_peer
from .workloads import Draws

LOANS = Path(__file__).parent.parent / "examples/loans.csv"
_STATSMODELS = """
import sys, pandas, statsmodels.formula.api as smf
loans = pandas.read_csv(sys.argv[1])
loans["y"] = (loans.pop("default") == "yes").astype(int)
print(smf.logit("y ~ " + " + ".join(loans.columns[:-1]), loans).fit().summary())
"""
SIZES = [100, 100_000, 10_000_000]


def start_up(draws, folder):
    def first_run(path):
        return processes.logitkit("fit", path, "default", rounds=1, NUMBA_CACHE_DIR=str(folder / "empty")).seconds

    name, script = "a statsmodels script", processes.python("-c", _STATSMODELS, LOANS, rounds=5).seconds
    yield "`logitkit fit` on a small CSV", processes.logitkit("fit", LOANS, "default", rounds=5).seconds, name, script
    yield "the same, with no kernel on disk", first_run(LOANS), name, script
    yield "`logitkit --help`", processes.logitkit("--help", rounds=5).seconds, name, script
    X, path = draws.correlated(200_000, 10), folder / "rows.csv"
    pl.DataFrame(X).with_columns(default=np.where(draws.labels(X), "yes", "no")).write_csv(path)
    script = processes.python("-c", _STATSMODELS, path, rounds=3).seconds
    yield "`logitkit fit` on a 40 MB CSV", processes.logitkit("fit", path, "default", rounds=3).seconds, name, script
    yield "the same, with no kernel on disk", first_run(path), name, script


def scoring(draws, folder):
    X = draws.correlated(1_000_000, 20)
    y, names = draws.labels(X), [f"x{at}" for at in range(20)]
    table = pd.DataFrame(X, columns=names)
    for form, rows in {"array": X, "pandas table": table}.items():
        peer = LogisticRegression().fit(rows[:1000], y[:1000])
        for kind, model in {
            "model": lk.fit(rows[:1000], y[:1000]),
            "estimator": lk.LogisticRegression().fit(rows[:1000], y[:1000]),
        }.items():
            for count in (1, len(X)):
                ours, theirs = best_times(*(partial(each.predict_proba, rows[:count]) for each in (model, peer)))
                yield f"scoring, {kind}, {form} of {count:,}", ours, "scikit-learn", theirs


def fit_beside_scikit_learn(X, y, C=1.0, weights=None, ours=None):
    def objective(model):
        scores = model.decision_function(X).astype(float)
        scores = np.column_stack([0 * scores, scores]) if scores.ndim == 1 else scores
        losses = logsumexp(scores, axis=1) - scores[np.arange(len(y)), y]
        return np.sum(losses * (1 if weights is None else weights)) + np.sum(model.coef_.astype(float) ** 2) / (2 * C)

    def peer(solver):
        return lambda tol: LogisticRegression(alpha=1 / C, solver=solver, tol=tol, max_iter=5000).fit(X, y, weights)

    estimator = partial(lk.LogisticRegression(C=C).fit, X, y, weights)
    goal = objective(estimator()) * (1 + (1e-6 if X.dtype == np.float32 else 1e-8))
    best = np.inf, "none within two minutes"
    solvers = ["newton-cholesky", "newton-cg", "lbfgs"]
    # The likeliest to win is first, so that the others are cut short.
    for solver in solvers if X.shape[1] * y.max() < 1500 else solvers[1:]:
        timing = time_peer(
            partial(peer, solver),
            TOLERANCES,
            lambda model: objective(model) <= goal,
            best[0] if best[0] < np.inf else None,
        )
        best = min(best, (timing.seconds, f"scikit-learn {solver}")) if timing.reached else best
    return best_times(ours or estimator, rounds=2)[0], best[1], best[0]


def storage(draws, folder):
    for rows in SIZES:
        X = draws.correlated(draws.about(rows), 10)
        y = draws.labels(X)
        yield f"float32 in Fortran order, {rows:,} x 10", *fit_beside_scikit_learn(np.asfortranarray(X, np.float32), y)
        yield f"weights, {rows:,} x 10", *fit_beside_scikit_learn(X, y, weights=draws.random.exponential(size=len(y)))
        thinned = sparse.csc_matrix(X * (np.abs(X) > 1.3))
        yield f"CSC, {rows:,} x 10", *fit_beside_scikit_learn(thinned, y)


def hard_problems(draws, folder):
    X = draws.correlated(draws.about(100_000), 30, 0.95)
    yield "nearly separable, weak penalty, 100,000 x 30", *fit_beside_scikit_learn(X, draws.labels(X, spread=200), 1e4)
    X = X[:20_000]
    yield "100 classes, 20,000 x 30", *fit_beside_scikit_learn(X, classes(draws, X, 100))


def classes(draws, X, count):
    scores = X @ draws.random.standard_normal((X.shape[1], count))
    return np.argmax(2 * scores / scores.std() + draws.random.gumbel(size=scores.shape), axis=1)


def middling(draws, folder):
    shapes = [
        (150, 4, 3),
        (500, 500, 2),
        (200, 5000, 2),
        (2000, 100, 2),
        (20_000, 10, 2),
        (20_000, 10, 3),
        (10_000, 200, 10),
    ]
    for rows, columns, count in shapes:
        X = draws.correlated(draws.about(rows), columns, 0.5)
        yield f"{count} classes, {rows:,} x {columns:,}", *fit_beside_scikit_learn(X, classes(draws, X, count))
    X = sparse.random_array((draws.about(5000), 5000), density=0.005, format="csr", rng=draws.random)
    yield "2 classes, 5,000 x 5,000, sparse", *fit_beside_scikit_learn(X, draws.labels(X))


def tables(draws, folder):
    for rows in SIZES:
        X = draws.correlated(rows, 4)
        group, place = draws.random.integers(0, 3, rows), draws.random.integers(0, min(5000, rows // 20), rows)
        table = pd.DataFrame(X, columns=[*"abcd"]).assign(
            g=pd.Categorical(np.array([*"pqr"])[group]), place=pd.Categorical(place), y=draws.labels(X)
        )
        cases = {
            "interactions and an offset": ("y ~ a * g + b:c", 0),
            "a factor of up to 5,000 levels, ridge": ("y ~ a + b + place", 1e-4),
        }
        for name, (formula, alpha) in cases.items():
            peer = processes.apart("glum_formula", table, formula, alpha, table.d.to_numpy())
            options = {"alpha": alpha, "standardize": False, "offset": "d", "cov": None}
            theirs = best_times(peer, rounds=1)[0]
            for form, data in {
                "pandas": table,
                "Polars": pl.from_pandas(table.astype({"place": str}).astype({"place": "category"})),
            }.items():
                yield (
                    f"{name}, {form}, {rows:,} rows",
                    best_times(partial(lk.fit, data, formula, **options), rounds=2)[0],
                    "glum",
                    theirs,
                )


def after_the_fit(draws, folder):
    for rows in SIZES:
        X = draws.correlated(rows, 5)
        y = draws.labels(X)
        model, peer = lk.fit(X, y), sm.Logit(y, sm.add_constant(X)).fit(disp=0)

        def measures(X=X, y=y, model=model):
            shares = model.predict_proba(X)
            return [
                measure(y, shares)
                for measure in (
                    metrics.log_loss,
                    metrics.roc_auc_score,
                    metrics.average_precision_score,
                    metrics.brier_score_loss,
                )
            ]

        for job, ours, name, theirs in [
            ("evaluation", partial(model.evaluate, X, y), "four scikit-learn metrics", measures),
            (
                "margins",
                partial(model.margins, X, y),
                "statsmodels",
                lambda peer=peer: peer.get_margeff().summary_frame(),
            ),
        ]:
            seconds = best_times(ours, theirs, rounds=1)
            yield f"{job}, {rows:,} x 5", seconds[0], name, seconds[1]


def files(draws, folder):
    X = sparse.random_array((100_000, 1_000_000), density=5e-5, format="csr", rng=draws.random)
    y, path = draws.labels(X), str(folder / "rows.svm")
    dump_svmlight_file(sparse.csr_matrix(X), y, path)
    ours, theirs = best_times(lambda: Files(path, FileOptions()).read(), partial(load_svmlight_file, path), rounds=1)
    yield "reading LIBSVM, 5M entries", ours, "scikit-learn", theirs
    model = lk.fit(X, y, alpha=1e-4, cov=None)
    ours, theirs = best_times(
        partial(model.save, path), lambda: Path(path).write_text(json.dumps(model.estimates.tolist()))
    )
    yield "saving a million coefficients", ours, "Python's json, for them alone", theirs


def run(arguments):
    print_header("job", "logitkit (s)", "peer", "peer (s)", "speed-up")
    for workload in (start_up, scoring, storage, middling, hard_problems, tables, after_the_fit, files):
        if not arguments.only or workload.__name__ in arguments.only:
            with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
                warnings.simplefilter("ignore")
                for job, seconds, peer, theirs in workload(Draws(arguments.seed), Path(folder)):
                    print_row(job, f"{seconds:.3g}", peer, f"{theirs:.3g}", f"{theirs / seconds:.1f}x")
