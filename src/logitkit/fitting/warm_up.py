"""Have every kernel at hand before it is needed."""

import tempfile
import warnings
from itertools import product
from pathlib import Path

import numpy as np

from logitkit.engine.kernels import tiers

from .fit import fit, path


def warm_up() -> None:
    """Compile the kernels that the cache lacks, and load them all. From then on, the same call gives the same bits.

    Without it, work begins on NumPy and moves to the kernels once they repay their loading. It covers float64 and
    float32 data. For any other type, a fit then waits for its kernels to compile.
    """
    from scipy.sparse import csr_array

    tiers.mode, random = "always", np.random.default_rng(0)
    # Just large enough for the routes of large data.
    dense, classes = random.standard_normal((24_000, 45)), random.integers(0, 3, 24_000)
    mostly_zero, events = dense * (dense > 2), classes > 0
    with warnings.catch_warnings(action="ignore"):
        for kind in float, np.float32:
            forms = dense.astype(kind), mostly_zero.astype(kind), csr_array(mostly_zero.astype(kind))
            for X, y in product(forms, (events, classes)):
                fit(X, y).predict_proba(X)
                fit(X, y, solver="sgd", max_iter=1, alpha=0.1)
            wide = dense.astype(kind).reshape(900, -1)
            for X in wide, csr_array(wide * (wide > 2)), wide[:200, :5]:
                y = events[: X.shape[0]]
                fit(X, y, alpha=1.0)
                path(X, y, alphas=3, alpha_min_ratio=0.8)
        for solver in "gd", "coordinate", "sgd":
            fit(dense[:50, :2], events[:50], solver=solver, learning_rate=0.01, max_iter=200)
        _read_text()


def _read_text() -> None:
    from logitkit.data.files.text import LARGE_BYTES

    with tempfile.TemporaryDirectory() as folder:
        for head, lines in ("y,x,g\n", "0,1.5,a\n1,1.5,b\n0,2.5,b\n1,2.5,a\n"), ("", "0 1:1\n1 1:1\n0 1:2\n1 1:2\n"):
            (file := Path(folder, "rows.txt")).write_text(head + lines * (LARGE_BYTES // len(lines) + 1))
            fit(file, "y" if head else None)
