"""Each peer as a function of a workload, which returns a function from a tolerance to (intercept, coefficients).

Every peer starts from the same array or CSR matrix as logitkit. Imports happen before the clock starts.
"""

from functools import partial

import numpy as np
from scipy import sparse

from .apart import MANY, fitted
from .processes import apart

TOLERANCES = [10.0**-power for power in range(2, 13)]
#: Beyond this many columns, a peer that forms a dense Hessian is not tried.
_DENSE_HESSIAN_COLUMNS = 10_000


def in_float64(X):
    """In single precision the peers never come near enough to the minimum. The copy is made before the clock starts."""
    return X.astype(float, copy=False)


def scikit_learn(solver, X, y, C):
    from sklearn.linear_model import LogisticRegression

    return lambda tol: fitted(LogisticRegression(alpha=1 / C, solver=solver, tol=tol, max_iter=MANY), X, y)


def statsmodels(X, y, C):
    import statsmodels.api as sm

    def fit(tol):
        design = np.column_stack([np.ones(len(y)), X])
        if np.isinf(C):
            params = sm.Logit(y, design, check_rank=False).fit(tol=tol, maxiter=100, disp=0).params
        else:
            alpha = np.append(0, np.full(X.shape[1], 1 / (C * len(y))))
            model = sm.GLM(y, design, sm.families.Binomial())
            params = model.fit_regularized(alpha=alpha, L1_wt=0, options={"gtol": tol}).params
        return params[0], params[1:]

    return fit


def liblinear(X, y, C):
    from liblinear.liblinearutil import problem, train

    def fit(tol):
        model = train(problem(y, sparse.csr_matrix(X), bias=1), f"-s 0 -B 1 -R -q -c {min(C, 1e8)} -e {tol}")
        coefficients, intercept = model.get_decfun(model.get_labels().index(1))
        return intercept, np.array(coefficients)

    return fit


def peers_for(X, y):
    """The peers that can take this matrix, the likeliest to win first, since a slow one is then cut short."""
    narrow, is_sparse = X.shape[1] <= _DENSE_HESSIAN_COLUMNS, sparse.issparse(X)
    if y.max() > 1:
        solvers = ["newton-cg", "lbfgs", *["newton-cholesky"] * (X.shape[1] * int(y.max()) < 2000)]
        return {f"sklearn {solver}": partial(scikit_learn, solver) for solver in solvers} | {
            "intelex": partial(apart, "intelex")
        }
    peers = {
        "sklearn newton-cholesky": narrow and partial(scikit_learn, "newton-cholesky"),
        "sklearn newton-cg": partial(scikit_learn, "newton-cg"),
        "intelex": partial(apart, "intelex"),
        "sklearn lbfgs": partial(scikit_learn, "lbfgs"),
        "glum": narrow and partial(apart, "glum"),
        "statsmodels": not is_sparse and statsmodels,
        "LIBLINEAR": liblinear,
    }
    return {name: peer for name, peer in peers.items() if peer}
