"""The answer is the optimum, and the same one however the data is stored, ordered or cut."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from threadpoolctl import threadpool_info

import logitkit as lk

from .invariance.compare import differences
from .support import kernels, newton_fit, quiet_fit, simulate, with_ones

seeds = st.integers(0, 10**6)
alphas = st.sampled_from([0, 0.02])


def problem(seed):
    """Correlated columns with many zeros, exact in float32."""
    random = np.random.default_rng(seed)
    X, y = simulate(random.integers(80, 400), random.integers(1, 9), seed)
    X = (X + X[:, :1]) * (random.random(X.shape) < random.choice([0.25, 1]))
    return X.astype(np.float32).astype(float), y, random


def padded(X, order):
    """A view into a larger array."""
    larger = np.full((X.shape[0] + 3, X.shape[1] + 2), np.nan, order=order)
    larger[2:-1, 1:-1] = X
    return larger[2:-1, 1:-1]


def scrambled_csr(X):
    """Unsorted indices, with each entry stored as two halves."""
    tidy = sparse.csr_matrix(X[:, ::-1])
    return sparse.csr_matrix(
        (np.repeat(tidy.data / 2, 2), np.repeat(X.shape[1] - 1 - tidy.indices, 2), 2 * tidy.indptr), X.shape
    )


def frame(X):
    return pd.DataFrame(X).add_prefix("x")


STORES = [
    np.asfortranarray,
    lambda X: X.astype(np.float32),
    lambda X: X.astype(">f8"),
    lambda X: padded(X, "C"),
    lambda X: padded(X, "F"),
    lambda X: X[::-1].copy()[::-1],
    lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    sparse.csr_array,
    sparse.csc_matrix,
    sparse.coo_array,
    scrambled_csr,
    frame,
    lambda X: pl.from_pandas(frame(X)),
    lambda X: pa.table(frame(X)),
]


@given(seed=seeds, alpha=alphas, block=st.sampled_from([1, 300, 10**6]), threads=st.integers(1, 4))
def test_any_storage_block_size_and_thread_count(seed, alpha, block, threads):
    X, y, random = problem(seed)
    weights, offset = random.integers(0, 4, len(y)), random.normal(size=len(y))
    options = {"weights": weights, "weight_type": "frequency", "offset": offset, "alpha": alpha, "standardize": False}
    plain = quiet_fit(X, y, **options)
    assume(not plain.separated)
    ridge = alpha * weights.sum() * np.append(0, np.ones(X.shape[1]))
    coef, covariance = newton_fit(with_ones(X), y, weights, offset, ridge)
    with kernels(block):
        models = [plain] + [lk.fit(store(X), y, threads=threads, **options) for store in STORES]
    for model in models:
        assert_allclose(model.coef, coef, rtol=1e-6, atol=1e-7)
        if not alpha:
            assert_allclose(model.se, np.sqrt(np.diag(covariance)), rtol=1e-6)


@given(seed=seeds, alpha=alphas)
def test_row_order_and_weights_against_repeated_rows(seed, alpha):
    X, y, random = problem(seed)
    weights = random.integers(0, 4, len(y))
    rows = random.permutation(np.repeat(np.arange(len(y)), weights))
    weighted, repeated = (
        quiet_fit(X, y, weights=weights, weight_type="frequency", alpha=alpha),
        quiet_fit(X[rows], y[rows], alpha=alpha),
    )
    assert_allclose(weighted.coef, repeated.coef, rtol=1e-6, atol=1e-8)
    assert weighted.deviance == pytest.approx(repeated.deviance)


@given(seed=seeds, alpha=alphas)
def test_origins_and_units(seed, alpha):
    X, y, random = problem(seed)
    scale = 10 ** random.uniform(-8, 8, X.shape[1])
    moved, options = (X + random.choice([0, 1e5], X.shape[1])) * scale, {"alpha": alpha, "standardize": True}
    assert_allclose(
        quiet_fit(moved, y, **options).predict_proba(moved), quiet_fit(X, y, **options).predict_proba(X), atol=1e-7
    )


@pytest.mark.parametrize("seed", [*range(12), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(12, 60))])
def test_every_output_under_changes_that_must_not_matter(seed):
    assert differences(seed, n_changes=4) == []


def test_concurrent_calls_give_the_same_bits_and_restore_blas():
    X, y = simulate(60_000, 10)
    limits = [library["num_threads"] for library in threadpool_info()]
    alone = lk.fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for model in pool.map(lambda _: lk.fit(X, y), range(8)):
            assert_array_equal(model.coef, alone.coef)
            assert_array_equal(model.se, alone.se)
    assert [library["num_threads"] for library in threadpool_info()][: len(limits)] == limits


@pytest.mark.usefixtures("either_engine")
def test_callers_arrays_are_never_changed(tmp_path):
    X, y = simulate(300, 12)
    X[:, 1:] *= np.random.default_rng(0).random((300, 11)) < 0.1
    np.save(tmp_path / "X.npy", X)
    weights, compressed = np.arange(300.0), scrambled_csr(X)
    arrays = [X, y, weights, compressed.data, compressed.indices, compressed.indptr]
    copies = [array.copy() for array in arrays]
    stores = X, np.load(tmp_path / "X.npy", mmap_mode="r"), compressed
    fits = [lk.fit(data, y, weights=weights, offset=weights / 300).coef for data in stores]
    assert_allclose(fits, [fits[0]] * 3, rtol=1e-7)
    for array, copy in zip(arrays, copies):
        assert_array_equal(array, copy)
        assert array.flags.writeable
