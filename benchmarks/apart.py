"""The peers that run in another Python. Each takes the data, off the clock, and gives a function to time."""

import pickle
import sys
import warnings
from contextlib import redirect_stdout, suppress

import numpy as np

MANY = 10_000


def fitted(estimator, X, y):
    estimator.fit(X, y)
    return np.squeeze(estimator.intercept_), np.squeeze(estimator.coef_).T


def intelex(X, y, C):
    from sklearnex.linear_model import LogisticRegression

    return lambda tol: fitted(LogisticRegression(C=min(C, 1e300), tol=tol, max_iter=MANY), X, y)


def glum(X, y, C):
    from glum import GeneralizedLinearRegressor

    settings = {"family": "binomial", "alpha": 1 / (C * len(y)), "l1_ratio": 0, "max_iter": MANY}
    return lambda tol: fitted(GeneralizedLinearRegressor(gradient_tol=tol, **settings), X, y)


def glum_formula(table, formula, alpha=0, offset=None, with_errors=False):
    from glum import GeneralizedLinearRegressor

    def fit():
        settings = {"family": "binomial", "formula": formula, "alpha": alpha, "drop_first": True, "gradient_tol": 1e-6}
        model = GeneralizedLinearRegressor(**settings).fit(table, offset=offset)
        return with_errors and model.std_errors(table, table[formula.split()[0]], robust=False, dispersion=1)

    return fit


def fereg(table, formula):
    from fereg import feglm

    return lambda: list(feglm(formula, data=table, family="logit", vcov="iid").coef())


def optbinning(table):
    """Its function fits to the given rows, or to all, and scores the others."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    X, scaling = table.drop(columns="y"), {"pdo": 20, "odds": 50, "scorecard_points": 600}
    X = X.astype(dict.fromkeys(categories := list(X.select_dtypes(exclude="number")), object))

    def fit(rows=None):
        binning = BinningProcess(list(X), categorical_variables=categories, n_jobs=-1 if rows is None else None)
        card = Scorecard(binning, LogisticRegression(), "pdo_odds", scaling)
        used = (X, table.y) if rows is None else (X[rows], table.y[rows])
        card.fit(*used, metric_special="empirical", metric_missing="empirical")
        return None if rows is None else card.predict_proba(X[~rows])[:, 1]

    return fit


def serve():
    """The first message names a peer and its data, and each later one is a call."""
    warnings.simplefilter("ignore")
    results, function = sys.stdout.buffer, None
    with redirect_stdout(sys.stderr), suppress(EOFError):
        while True:
            message, result = pickle.load(sys.stdin.buffer), None
            if function:
                result = function(*message)
            else:
                function = globals()[message[0]](*message[1:])
            pickle.dump(result, results)
            results.flush()


if __name__ == "__main__":
    serve()
