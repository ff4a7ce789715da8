"""As glmnet.R, for adelie, which needs an environment of its own with NumPy 1."""

import sys
import time
from pathlib import Path

import adelie
import numpy as np

folder, (rows, columns), tolerance = Path(sys.argv[1]), map(int, sys.argv[2:4]), float(sys.argv[4])
X, y, alphas = (np.fromfile(folder / name) for name in ("X", "y", "alphas"))
X = X.reshape((rows, columns), order="F")
settings = {"lmda_path": alphas, "tol": tolerance, "irls_tol": tolerance, "early_exit": False, "progress_bar": False}
times = []
for threads in (1, 2) if rows < columns else (2,):
    start = time.perf_counter()
    fit = adelie.grpnet(X, adelie.glm.binomial(y), n_threads=threads, max_iters=10**8, **settings)
    times.append(time.perf_counter() - start)
np.column_stack([fit.intercepts, fit.betas.toarray()]).tofile(folder / "coef")
print(min(times))
