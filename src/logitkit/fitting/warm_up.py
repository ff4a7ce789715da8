"""Have every kernel at hand before it is needed."""

import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from logitkit.design.encoder import ArrayEncoder
from logitkit.design.target import target_categories
from logitkit.engine.kernels import tiers
from logitkit.errors import collected_warnings

from .by_group import fit_each
from .fit import fit, path
from .options import Options
from .small import small_fit


def warm_up() -> None:
    """Compile the kernels that the cache lacks, and load them all. From then on, the same call gives the same bits.

    Without it, work begins on NumPy and moves to the kernels once they repay their loading. It covers float64 and
    float32 data. For any other type, a fit then waits for its kernels to compile.
    """
    from scipy.sparse import csr_array

    tiers.mode, random = "always", np.random.default_rng(0)
    # These are just large enough for the routes of large data.
    tall, wide = random.standard_normal((24_000, 45)), random.standard_normal((600, 2000))
    classes = random.integers(0, 3, len(tall))
    with collected_warnings():
        for kind in "float64", "float32":
            few, many = (np.asarray(own, kind) for own in (tall, wide))
            unsorted = csr_array(few * (few > 1))[:, ::-1]
            for X, n_classes in product((few, few * (few > 2), unsorted, few[:200, :5]), (2, 3)):
                y = classes[: X.shape[0]] % n_classes
                fit(X, y).predict_proba(X)
                fit(X, y, solver="sgd", max_iter=1, learning_rate=0.01)
                fit(X, y, solver="sgd", max_iter=1, alpha=0.1)
            for X, n_classes in product((many, csr_array(many * (many > 1))), (2, 3)):
                fit(X, classes[: len(many)] % n_classes, alpha=1.0)
            path(many, classes[: len(many)] % 2, alphas=3, alpha_min_ratio=0.3)
            path(csr_array(many * (many > 1)), classes[: len(many)] % 2, alphas=3, alpha_min_ratio=0.3)
            small_fit(few[:200], target_categories(classes[:200] % 2), ArrayEncoder(45), True, Options())
        path(np.tile(tall[:, :10], (18, 1)), np.tile(classes % 2, 18), alphas=12, alpha_min_ratio=0.5)
        for solver in "gd", "coordinate":
            fit(tall[:50, :2], classes[:50] % 2, solver=solver, learning_rate=0.01, max_iter=200)
        table = {"x": tall[:90, 0], "y": classes[:90] % 2, "n": np.ones(90), "group": classes[:90] // 2}
        for trials in None, "n":
            fit_each(table, "y ~ x", "group", trials=trials)
            fit(table, "y ~ x | group", trials=trials)
        _read_text()


def _read_text() -> None:
    from logitkit.data.files.text import LARGE_BYTES

    with tempfile.TemporaryDirectory() as folder:
        for head, lines in ("y,x,g\n", "0,1.5,a\n1,1.5,b\n0,2.5,b\n1,2.5,a\n"), ("", "0 1:1\n1 1:1\n0 1:2\n1 1:2\n"):
            (file := Path(folder, "rows.txt")).write_text(head + lines * (LARGE_BYTES // len(lines) + 1))
            fit(file, "y" if head else None)
