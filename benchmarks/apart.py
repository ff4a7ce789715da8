"""The peers that run in a Python of their own. Each job times itself, so that passing the data does not count."""

import pickle
import sys
import warnings
from contextlib import redirect_stdout
from functools import partial

from .timing import best_times


def fereg(table, formula, rounds):
    from fereg import feglm

    fit = partial(feglm, formula, data=table, family="logit", vcov="iid")
    return best_times(fit, rounds=rounds)[0], list(fit().coef())


def _card(table):
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    X = table.drop(columns="y")
    X = X.astype(dict.fromkeys(categories := list(X.select_dtypes(exclude="number")), object))
    scaling = {"pdo": 20, "odds": 50, "scorecard_points": 600}
    binning = BinningProcess(list(X), categorical_variables=categories)
    return Scorecard(binning, LogisticRegression(), "pdo_odds", scaling).fit(
        X, table.y, metric_special="empirical", metric_missing="empirical"
    )


def optbinning_time(table):
    return best_times(partial(_card, table), rounds=1)[0]


def optbinning_predictions(splits):
    return [_card(train).predict_proba(test)[:, 1] for train, test in splits]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with redirect_stdout(sys.stderr):
        result = globals()[sys.argv[1]](*pickle.load(sys.stdin.buffer))
    pickle.dump(result, sys.stdout.buffer)
