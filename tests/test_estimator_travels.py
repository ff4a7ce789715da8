"""The estimators go where scikit-learn's do: into files, converters, edits, unfinished fits and unusual data."""

import pickle
import warnings
from decimal import Decimal
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import linear_model
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import logitkit as lk
from logitkit.engine.solvers import cholesky

from .support import simulate, simulate_classes

ESTIMATORS = [
    lk.LogisticRegression(),
    lk.LogisticRegression(alpha=0, inference=True, class_weight="balanced"),
    lk.LogisticRegression(C=0.1, penalty="l1", solver="liblinear"),
    lk.LogisticRegressionCV(alphas=3, cv=2),
    lk.LogisticRegressionCV(Cs=2, cv=2, refit=False, use_legacy_attributes=True),
    lk.OnlineLogisticRegression(),
    lk.OnlineLogisticRegression(alpha=0.01),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=str)
each_count = pytest.mark.parametrize("classes", [2, 3])


def rows(classes):
    X, y = simulate_classes(150, 4, classes)
    return pd.DataFrame(X + 1, columns=[*"pqrs"]), np.array([*"abc"], object)[y]


def own_type(estimator):
    return f"{type(estimator).__module__}.{type(estimator).__name__}"


def assert_model_agrees(estimator, X):
    expected, model = estimator.predict_proba(X), estimator.model_
    assert_allclose(model.predict_proba(X), expected[:, 1] if expected.shape[1] == 2 else expected)
    if expected.shape[1] == 2:
        assert_allclose(model.contributions(X).sum(axis=1), estimator.decision_function(X))
    assert len(model.explain(X)) == len(X)
    assert model.summary()


@pytest.mark.usefixtures("either_tier")
@each_estimator
@each_count
def test_skops_needs_to_trust_only_the_estimator(estimator, classes):
    X, y = rows(classes)
    pipeline = make_pipeline(StandardScaler(), clone(estimator)).fit(X, y)
    loaded = skops.io.loads(skops.io.dumps(pipeline), trusted=[own_type(estimator)])
    assert_array_equal(loaded.predict_proba(X), pipeline.predict_proba(X))
    assert loaded[-1].model_.summary() == pipeline[-1].model_.summary()


def test_a_saved_stream_goes_on_where_it_stopped():
    X, y = rows(3)
    online = lk.OnlineLogisticRegression().partial_fit(X[:70], y[:70])
    loaded = skops.io.loads(skops.io.dumps(online), trusted=[own_type(online)])
    assert_array_equal(loaded.partial_fit(X[70:], y[70:]).coef_, online.partial_fit(X[70:], y[70:]).coef_)


def test_pickle_keeps_labels_that_no_model_file_holds():
    X, y = simulate(50, 2)
    estimator = lk.LogisticRegression().fit(X, np.array([Decimal(1), Decimal(2)])[y])
    assert pickle.loads(pickle.dumps(estimator)).model_.event == Decimal(2)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("is_converted", [False, True])
def test_mlflow(is_converted, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    import mlflow.sklearn

    X, y = rows(2)
    estimator = lk.LogisticRegression().fit(X, y)
    saved, trusted = (estimator.to_sklearn(), None) if is_converted else (estimator, [own_type(estimator)])
    mlflow.sklearn.save_model(saved, "model", pip_requirements=[], skops_trusted_types=trusted)
    loaded = mlflow.sklearn.load_model("model")
    assert type(loaded) is type(saved)
    assert_allclose(loaded.predict_proba(X), estimator.predict_proba(X))


@pytest.mark.filterwarnings("ignore:.*(deprecated|enable_iterative_imputer)")
@each_estimator
@each_count
def test_to_sklearn_runs_in_onnx_runtime(estimator, classes):
    runtime = pytest.importorskip("onnxruntime")
    from skl2onnx import to_onnx

    X, y = rows(classes)
    ours = clone(estimator).fit(X, y).sparsify()
    peer = ours.to_sklearn()
    assert type(peer) is getattr(linear_model, type(ours).__name__.removeprefix("Online"))
    assert skops.io.get_untrusted_types(data=skops.io.dumps(peer)) == []
    assert_allclose(peer.predict_proba(X), ours.predict_proba(X))
    single = X.to_numpy("float32")
    session = runtime.InferenceSession(to_onnx(peer, single[:1], options={"zipmap": False}).SerializeToString())
    labels, probabilities = session.run(None, {"X": single})
    assert_array_equal(labels, ours.predict(X))
    assert_allclose(probabilities, ours.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("estimator", [*ESTIMATORS[:3], ESTIMATORS[-1]], ids=str)
def test_to_sklearn_states_the_same_objective(estimator):
    X, y = rows(2)
    ours = clone(estimator).fit(X, y)
    again = clone(ours.to_sklearn()).set_params(tol=1e-10, max_iter=10_000).fit(X, y)
    assert_allclose(again.coef_, ours.coef_, atol=0.05 if hasattr(ours, "partial_fit") else 1e-4)
    with pytest.raises(NotFittedError):
        estimator.to_sklearn()


@each_estimator
@each_count
def test_the_model_follows_edits_and_explains(estimator, classes):
    X, y = rows(classes)
    estimator = clone(estimator).fit(X, y)
    fitted = estimator.model_
    assert estimator.model_ is fitted
    assert_model_agrees(estimator, X)
    estimator.intercept_[-1] -= 2
    assert_model_agrees(estimator, X)
    estimator.coef_[0, 1] = 3
    assert_model_agrees(estimator, X)
    assert_model_agrees(pickle.loads(pickle.dumps(estimator)), X)
    estimator.model_ = fitted
    assert_allclose(estimator.model_.estimates, fitted.estimates)


def test_errors_outlive_only_an_edit_of_the_intercept():
    X, y = rows(2)
    estimator = lk.LogisticRegression(alpha=0, inference=True).fit(X, y)
    before, odds = estimator.model_, np.mean(y == "b") / np.mean(y == "a") / 10
    estimator.intercept_ -= np.log(10)
    assert_allclose(estimator.model_.se[1:], before.se[1:])
    assert_allclose(estimator.model_.population[1], odds / (1 + odds))
    estimator.coef_ *= 2
    with pytest.raises(lk.DataError, match="edited"):
        _ = estimator.model_.se


def test_an_intercept_can_be_added_and_an_estimator_built_by_hand():
    X, y = simulate(50, 2)
    estimator = lk.LogisticRegression(fit_intercept=False).fit(X, y)
    estimator.intercept_ = 1.5
    assert_model_agrees(estimator, X)
    by_hand = lk.LogisticRegression()
    by_hand.coef_, by_hand.intercept_, by_hand.classes_ = [[1, 2]], [3], np.array([0, 1])
    assert_allclose(by_hand.predict_proba(X)[:, 1], expit(X @ [1, 2] + 3))
    with pytest.raises(lk.DataError, match="coef_ has 2"):
        by_hand.predict(X[:, :1])


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize(("width", "order"), [(3, "C"), (3, "F"), (70, "C")])
def test_contributions_are_against_the_average_row(width, order):
    X, y = simulate(200, width)
    estimator = lk.LogisticRegression().fit(X := np.array(X + 3, order=order), y)
    assert_allclose(estimator.model_.contributions(X).iloc[:, :-1], (X - X.mean(axis=0)) * estimator.coef_)


@each_count
def test_the_model_of_a_stream_covers_all_its_batches(classes, tmp_path):
    (X, y), weights = rows(classes), np.linspace(1, 3, 150)
    online, loss = lk.OnlineLogisticRegression(), 0
    for part in np.split(np.arange(150), [1, 60]):
        online.partial_fit(X.iloc[part], y[part], np.unique(y), weights[part])
        shares = online.predict_proba(X.iloc[part])
        loss += log_loss(y[part], shares, labels=np.unique(y), sample_weight=weights[part], normalize=False)
        assert_model_agrees(online, X)
    online.model_.save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    assert_allclose([model.n_rows, -model.loglik, *model.means], [150, loss, *np.average(X, 0, weights)])


def test_a_stream_goes_on_from_edited_coefficients():
    online = lk.OnlineLogisticRegression(learning_rate=0.1).partial_fit([[1.0], [2.0]], [0, 1])
    online.coef_[:], online.intercept_[:] = 0, 0
    assert_allclose(online.partial_fit([[3.0]], [1]).coef_, [[0.1 * 0.5 * 3]])


@each_count
@pytest.mark.parametrize(
    ("settings", "width"),
    [({}, 4), ({"alpha": 0, "inference": True}, 4), ({"l1_ratio": 1}, 4), ({"l1_ratio": 0.5}, 400)],
)
def test_max_iter_gives_the_unfinished_fit(settings, width, classes):
    X, y = simulate_classes(150, width, classes)
    losses = []
    for count in range(3):
        with pytest.warns(ConvergenceWarning, match=f"max_iter={count}"):
            estimator = lk.LogisticRegression(max_iter=count, **settings).fit(X, y)
        assert (estimator.n_iter_.tolist(), estimator.model_.converged) == ([count], False)
        with pytest.raises(lk.DataError, match="errors"):
            _ = estimator.model_.se
        losses.append(log_loss(y, estimator.predict_proba(X)))
    assert_allclose(losses[0], np.log(classes))
    assert losses[0] > losses[1] > losses[2]
    estimator.set_params(warm_start=True, max_iter=100).fit(X, y)
    assert_allclose(estimator.coef_, lk.LogisticRegression(**settings).fit(X, y).coef_, atol=1e-4)


@pytest.mark.parametrize("estimator", ESTIMATORS[3:], ids=str)
def test_the_other_estimators_warn_once_and_only_if_unfinished(estimator):
    X, y = rows(2)
    with pytest.warns(ConvergenceWarning) as caught:
        clone(estimator).set_params(max_iter=1).fit(X, y)
    assert [own.filename for own in caught] == [__file__]
    clone(estimator).set_params(max_iter=300).fit(X, y)


@pytest.mark.parametrize("settings", [{}, {"alpha": 0}, {"l1_ratio": 0.5}])
@each_count
def test_no_tolerance(settings, classes):
    X, y = rows(classes)
    peer = linear_model.LogisticRegression(solver="newton-cd-gram", tol=1e-12, **settings).fit(X, y)
    assert_allclose(lk.LogisticRegression(tol=0, **settings).fit(X, y).predict_proba(X), peer.predict_proba(X), 1e-6)


@pytest.mark.parametrize("estimator", [ESTIMATORS[0], ESTIMATORS[3]], ids=str)
@pytest.mark.parametrize("dtype", [bool, int, float, pd.SparseDtype(float, 1.0), pd.SparseDtype(float)], ids=str)
@pytest.mark.parametrize("has_dense", [False, True])
def test_sparse_frames(estimator, dtype, has_dense):
    X, y = rows(2)
    dense = pd.get_dummies((X.p * 2).round().astype(str), dtype=float)
    frame = dense.astype(dtype if isinstance(dtype, pd.SparseDtype) else pd.SparseDtype(dtype, dtype(0)))
    frame, dense = (own.assign(q=X.q) if has_dense else own for own in (frame, dense))
    found, expected = (clone(estimator).fit(own, y) for own in (frame, dense))
    assert_allclose(found.predict_proba(frame), expected.predict_proba(dense), atol=1e-6)
    assert list(found.feature_names_in_) == list(frame)


@each_count
@pytest.mark.parametrize(("width", "store"), [(60, np.array), (1200, np.array), (12_000, sparse.csr_array)])
def test_wide_data_without_a_penalty(width, store, classes):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(40, width)) * (random.random((40, width)) < 50 / width), np.arange(40) % classes
    with pytest.warns(lk.SeparationWarning, match="weak prior"):
        found, rescaled = [
            lk.LogisticRegression(alpha=0).fit(own, y).predict_proba(own)
            for own in (store(X), store(X * np.geomspace(1e-3, 1e3, width)))
        ]
    assert_array_equal(found.argmax(axis=1), y)
    assert_allclose(found, rescaled, atol=1e-4)
    with warnings.catch_warnings(action="ignore", category=lk.SeparationWarning):
        assert np.isfinite(lk.LogisticRegressionCV(alphas=[1, 0], cv=2).fit(store(X), y).scores_).all()


def test_more_columns_than_can_be_factorised():
    X, y = simulate(3000, 120)
    with patch.object(cholesky, "MAX_CELLS", 100), pytest.warns(lk.DataWarning, match="weak prior"):
        found = lk.LogisticRegression(alpha=0).fit(X, y)
    assert_allclose(found.coef_, lk.LogisticRegression(alpha=0).fit(X, y).coef_, atol=0.01)


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV"])
def test_scikit_learns_defaults_and_solvers_can_be_copied(name):
    X, y = rows(3)
    peer, kind = getattr(linear_model, name), getattr(lk, name)
    for solver in peer._parameter_constraints["solver"][0].options:
        ours = kind(**peer(solver=solver).get_params()).fit(X, y)
    assert np.ndim(getattr(ours, "alpha_", 1.0)) == 0
    assert ours.score(X, y) == np.mean(ours.predict(X) == y)
