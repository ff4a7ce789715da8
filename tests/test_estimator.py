import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression as Peer
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import logitkit as lk

from .support import T_SE, T, simulate, simulate_classes

DEPRECATED = pytest.mark.filterwarnings("ignore:.* was deprecated:FutureWarning")


def stochastic_failures(estimator):
    """Weighted and repeated rows have the same optimum, but SGD stops just short of it."""
    names = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
    return dict.fromkeys(names, "stochastic") if isinstance(estimator, lk.OnlineLogisticRegression) else {}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(
    [
        lk.LogisticRegression(),
        lk.LogisticRegression(l1_ratio=0.5),
        lk.LogisticRegressionCV(alphas=3),
        lk.OnlineLogisticRegression(),
    ],
    expected_failed_checks=stochastic_failures,
)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha": 100},
        {"alpha": 0},
        pytest.param({"C": 0.01}, marks=DEPRECATED),
        pytest.param({"C": np.inf}, marks=DEPRECATED),
        {"fit_intercept": False},
        {"class_weight": "balanced"},
        {"class_weight": {"a": 3}},
    ],
)
def test_matches_scikit_learn(settings):
    X, y = simulate(300, 4)
    X, y, weights = pd.DataFrame(X, columns=[*"pqrs"]), np.where(y, "a", "b"), np.linspace(0, 2, 300)
    ours = lk.LogisticRegression(solver="saga", **settings).fit(X, y, weights)
    peer = Peer(solver="newton-cholesky", tol=1e-12, **settings).fit(X, y, weights)
    for name in ("coef_", "intercept_"):
        assert_allclose(getattr(ours, name), getattr(peer, name), rtol=1e-7)
    for name in ("decision_function", "predict_proba", "predict_log_proba"):
        assert_allclose(getattr(ours, name)(X), getattr(peer, name)(X), rtol=1e-6)
    assert_array_equal(ours.predict(X), peer.predict(X))
    assert list(ours.model_.coef.index[-4:]) == [*"pqrs"]


def test_inference_and_warm_start():
    model = lk.LogisticRegression(C=np.inf, inference=True, warm_start=True).fit(T[["x"]], T.y)
    assert_allclose(model.model_.se, T_SE, atol=1e-6)
    assert model.n_iter_[0] > model.fit(T[["x"]], T.y).n_iter_[0] == 1


def test_separation_is_handled_as_in_fit():
    with pytest.warns(lk.SeparationWarning):
        assert lk.LogisticRegression(penalty=None).fit([[1], [2], [3], [4]], [0, 0, 1, 1]).model_.separated == ["x0"]


def test_a_small_fit_loads_neither_scikit_learn_nor_numba():
    code = (
        "import sys, logitkit; logitkit.fit([1, 2, 3, 4], [0, 1, 0, 1]); print({'sklearn', 'numba'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alphas": 4, "class_weight": {1: 10}},
        {"alphas": [100, 3, 0.1], "scoring": "accuracy", "refit": False},  # Of equal scores, it takes the first.
        {"alphas": 10, "Cs": [0.01, 0.3, 10], "scoring": "accuracy", "refit": False},
        {"class_weight": {1: 3}, "scoring": "neg_brier_score"},
        {"use_legacy_attributes": True},
    ],
)
@DEPRECATED
def test_cross_validation_matches_scikit_learn(settings, classes):
    X, y = simulate_classes(150, 4, classes)
    settings = {"alphas": [0.1, 100, 3], "l1_ratios": (0,), "scoring": "neg_log_loss"} | settings
    ours = lk.LogisticRegressionCV(cv=StratifiedKFold(3), **settings).fit(X, y)
    peer = LogisticRegressionCV(cv=StratifiedKFold(3), solver="newton-cg", tol=1e-12, **settings).fit(X, y)
    for name in ("scores_", "coefs_paths_", "alphas_", "alpha_", "C_", "coef_"):
        found, expected = (getattr(model, name) for model in (ours, peer))
        assert_allclose(*([*own.values()] if isinstance(own, dict) else own for own in (found, expected)), atol=1e-5)


def test_among_scikit_learns_tools():
    X, y = simulate_classes(150, 6, 3)
    lasso = lk.LogisticRegression(C=0.05, l1_ratio=1)
    kept = SelectFromModel(lasso).fit(X, y).get_support()
    assert_array_equal(kept, lasso.fit(X, y).coef_.any(axis=0))
    assert 0 < kept.sum() < 6
    searches = [
        GridSearchCV(make_pipeline(StandardScaler(), model), {"logisticregression__alpha": [100, 1]}, n_jobs=jobs).fit(
            X, y
        )
        for model, jobs in ((lk.LogisticRegression(), 2), (Peer(tol=1e-10), 1))
    ]
    assert_allclose(*(search.cv_results_["mean_test_score"] for search in searches))
    calibrated = [CalibratedClassifierCV(model).fit(X, y) for model in (lk.LogisticRegression(), Peer(tol=1e-10))]
    assert_allclose(*(model.predict_proba(X) for model in calibrated), atol=1e-4)


@pytest.mark.parametrize("model", [lk.LogisticRegression(alpha=2, C=2), lk.LogisticRegressionCV(alphas=[2], Cs=[2])])
def test_a_penalty_is_given_once(model):
    with pytest.raises(lk.DataError, match="Give one of them"):
        model.fit(T[["x"]], T.y)
