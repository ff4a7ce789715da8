"""A fit leaves the rest of the process as it found it."""

import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit import threads
from logitkit.data.files import packages, reading
from logitkit.threads import Workers

from .support import simulate_classes

BLAS = """
import os, threading, logitkit as lk
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
from logitkit.threads import Workers
def limits():
    return {own["num_threads"] for own in threadpool_info() if own["user_api"] == "blas"}
lk.fit([1, 2, 3, 4], [0, 1, 0, 1])
with ThreadPoolExecutor(1) as pool:  # The limit belongs to the thread that set it, until that one ends.
    pool.submit(threadpool_limits, 3).result()
other = ThreadPoolExecutor(1)
"""


def run(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr


def test_blas_limits_stay_the_users():
    run(
        BLAS
        + """
assert limits() == {3}
first, second = Workers().__enter__(), other.submit(Workers().__enter__).result()
first.__exit__()
assert limits() == {1}
if hasattr(os, "fork"):
    if not (child := os.fork()):
        os._exit(limits() != {3})
    assert os.waitpid(child, 0)[1] == 0
other.submit(second.__exit__).result()
assert limits() == {3}

def limited():
    with threadpool_limits(2):
        lk.fit([1, 2, 3, 4], [0, 1, 0, 1])
        return limits()
assert other.submit(limited).result() == limited() == {2}
with Workers():
    threadpool_limits(4)
assert limits() == {4}
"""
    )


def test_a_blas_with_a_limit_for_each_thread():
    local = threading.local()
    library = SimpleNamespace(
        internal_api="mkl",
        get_num_threads=lambda: getattr(local, "count", 8),
        set_num_threads=lambda count: setattr(local, "count", count),
    )
    threads._blas_limits.cache_clear()
    try:
        with patch.object(threads.find_blas(), "lib_controllers", [library]), Workers(2) as workers:
            assert workers.map(lambda _: library.get_num_threads(), [0, 1]) == [1, 1]
        assert library.get_num_threads() == 8
    finally:
        threads._blas_limits.cache_clear()


@contextmanager
def overlapping(first, second):
    """The first to begin is the first to end, and the second is in another thread."""
    with ThreadPoolExecutor(1) as other:
        with first:
            other.submit(second.__enter__).result()
        yield
        other.submit(second.__exit__, None, None, None).result()


@pytest.mark.parametrize(
    ("change", "setting"),
    [
        (lambda: reading._arrow_threads(97), pa.cpu_count),
        (packages._strict_unicode, lambda: list(warnings.filters)),
    ],
)
def test_overlapping_readers_restore_what_the_first_found(change, setting):
    before = setting()
    with overlapping(change(), change()):
        assert setting() != before
    assert setting() == before


def test_the_process_is_as_it_was(tmp_path):
    """The libraries are imported first, since some of them add warning filters of their own."""
    run(f"""
import csv, gc, locale, logging, os, random, signal, sys, threading, warnings
import formulaic, matplotlib.figure, numba, numpy as np, pandas as pd, pyarrow as pa, scipy.stats, sklearn.linear_model
from threadpoolctl import threadpool_info

def state():
    return dict(
        filters=list(warnings.filters), shown=warnings.showwarning, errors=np.geterr(), printing=np.get_printoptions(),
        plots=dict(dict.items(matplotlib.rcParams)),
        environment=dict(os.environ), signals=[*map(signal.getsignal, signal.valid_signals())],
        random=(random.getstate(), np.random.get_state()[1].tobytes(), np.random.get_state()[2]),
        logging=(logging.root.level, logging.root.handlers[:]), cells=csv.field_size_limit(),
        numba={{name: own for name, own in vars(numba.config).items() if name.isupper()}}, peer=sklearn.get_config(),
        pools={{own["filepath"]: own["num_threads"] for own in threadpool_info()}}, arrow=pa.cpu_count(),
        python=(gc.get_threshold(), sys.getrecursionlimit(), sys.path[:], sys.stdout, sys.excepthook, os.getcwd()),
        locale=locale.setlocale(locale.LC_ALL), threads=[own for own in threading.enumerate() if not own.daemon],
    )

before = state()
import logitkit as lk
model = lk.fit("examples/loans.csv", "default ~ rcs(balance, 3) + income", threads=3)
model.report(data="examples/loans.csv")
model.plot_roc("examples/loans.csv", path={str(tmp_path / "roc.png")!r})
model.validate("examples/loans.csv", resamples=3)
X = np.random.default_rng(0).normal(size=(200, 3))
for kind in lk.LogisticRegression, lk.LogisticRegressionCV, lk.OnlineLogisticRegression:
    kind().fit(X, X[:, 0] > X[::-1, 1]).predict(X)
after = state()
assert not (changed := {{name: (own, after[name]) for name, own in before.items() if own != after[name]}}), changed
""")


@pytest.mark.parametrize(
    "estimator",
    [
        lk.LogisticRegression(alpha=1e-3),
        lk.LogisticRegressionCV(cv=2, l1_ratios=[1]),
    ],
    ids=str,
)
@pytest.mark.parametrize("classes", [2, 3])
def test_the_users_numpy_errors_stop_nothing(estimator, classes):
    X, y = simulate_classes(100, 3, classes)
    X[0] *= 1e4
    expected = estimator.fit(X, y).coef_
    with np.errstate(all="raise"):
        found = estimator.fit(X, y).coef_
    assert_allclose(found, expected)
