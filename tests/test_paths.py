"""Paths and cross-validation."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import logitkit as lk
from logitkit.design.problem import unpenalized_objective
from logitkit.fitting.request import read_request
from logitkit.inference.cross_validation import grouped_folds, stratified_folds
from logitkit.threads import Workers

from .support import T, kernels, optimality_violation, simulate, simulate_classes


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize(("shape", "l1_ratio"), [((300, 10), 1), ((50, 600), 1), ((50, 600), 0.5), ((300, 10), 0)])
def test_every_step_is_optimal(shape, l1_ratio):
    X, y = simulate(*shape, spread=3)
    path = lk.path(X, y, alphas=40, l1_ratio=l1_ratio, standardize=False)
    assert (path.coef.shape, path.coef.columns[0]) == ((40, shape[1] + 1), "Intercept")
    for alpha, coef in path.coef.iterrows():
        assert optimality_violation(X, y, coef, alpha * l1_ratio, alpha * (1 - l1_ratio)) < 2e-6
    if l1_ratio:
        assert path.alphas[0] == pytest.approx(np.abs(X.T @ (y - y.mean())).max() / len(y) / l1_ratio)
        assert path.n_nonzero[0] == 0 < path.n_nonzero[1]


def test_given_alphas_keep_their_order_and_may_reach_zero():
    X, y = simulate(200, 4)
    path = lk.path(X, y, alphas=[0.01, 0, 0.1])
    for alpha, coef in zip([0.01, 0, 0.1], path.coef.to_numpy()):
        assert_allclose(coef, lk.fit(X, y, alpha=alpha, l1_ratio=1).coef, atol=1e-7)


def test_path_of_several_classes():
    X, y = simulate_classes(80, 150, 3)
    path = lk.path(X, y, alphas=12, standardize=False)
    for alpha, coef in path.coef.iterrows():
        assert optimality_violation(X, y, np.column_stack([coef[k] for k in range(3)]), alpha) < 2e-6


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("classes", [2, 3])
def test_validation_equals_separate_fits_to_each_fold(classes):
    """So each fold is standardised by its own rows."""
    (X, y), alphas, splitter = simulate_classes(240, 6, classes), [0.1, 0.03, 0.003], TimeSeriesSplit(3)
    X[200:] *= 3
    model = lk.fit(X, y, alpha="cv", alphas=alphas, l1_ratio=1, cv=splitter, cv_rule="1se")
    losses = [
        [
            log_loss(y[test], lk.fit(X[train], y[train], alpha=alpha, l1_ratio=1).predict_proba(X[test]))
            for alpha in alphas
        ]
        for train, test in splitter.split(X)
    ]
    mean, se = np.mean(losses, axis=0), np.std(losses, axis=0, ddof=1) / np.sqrt(3)
    assert_allclose(model.cv_results[["loss", "se"]].T, [mean, se], rtol=1e-5)
    assert model.alpha == alphas[np.argmax(mean <= mean.min() + se[mean.argmin()])]
    assert_allclose(model.coef, lk.fit(X, y, alpha=model.alpha, l1_ratio=1).coef, atol=1e-6)


def held_out(make_folds, y, **roles):
    with Workers() as workers, read_request(np.arange(len(y)), y, roles) as (training, _):
        objective = unpenalized_objective(training, workers)
        sides = [[objective.source.collect(side) for side in fold] for fold in make_folds(objective)]
    weights = np.array([[np.concatenate([block.weights for block in blocks]) for blocks in fold] for fold in sides])
    assert_allclose(weights.sum(axis=1), 1)
    return weights[:, 1]


def test_folds_are_stratified_seeded_and_the_same_for_any_blocks():
    y = np.repeat([0, 1], [90, 10])
    folds = held_out(lambda objective: stratified_folds(objective, 5, 0, False), y)
    assert_array_equal([folds @ y, folds @ (1 - y)], [[2] * 5, [18] * 5])
    assert_array_equal(folds.sum(axis=0), 1)
    with kernels(16):
        assert_array_equal(held_out(lambda objective: stratified_folds(objective, 5, 0, False), y), folds)
    assert (held_out(lambda objective: stratified_folds(objective, 5, 1, False), y) != folds).any()


def test_groups_stay_together():
    (X, y), groups = simulate(120, 3), np.arange(120) // 10
    folds = held_out(lambda _: grouped_folds(range(12), np.ones(12), 4, 0), y, cluster=groups).reshape(4, 12, 10)
    assert (folds == folds[..., :1]).all()
    assert lk.fit(X, y, alpha="cv", alphas=3, groups=groups, cv=GroupKFold(3)).validation.n_folds == 3
    assert lk.fit(X, y, alpha="cv", alphas=3, groups=groups % 4).validation.n_folds == 4


def test_weights_and_trials_are_dealt_out_as_repeated_rows():
    weighted = pd.DataFrame({"x": [0, 0, 1, 1], "y": [1, 0, 1, 0], "w": [10, 30, 20, 10]})
    counted = pd.DataFrame({"x": [0, 1], "y": [10, 20], "n": [40, 30]})
    expected = lk.fit(T, "y", alpha="cv", alphas=5).cv_results
    assert_allclose(
        lk.fit(weighted, "y", weights="w", weight_type="frequency", alpha="cv", alphas=5).cv_results,
        expected,
        atol=1e-7,
    )
    assert_allclose(lk.fit(counted, "y", trials="n", alpha="cv", alphas=5).cv_results, expected, atol=1e-7)


def test_a_fold_without_a_class_has_no_say():
    X, y = np.arange(40.0), np.arange(40) == 20
    with pytest.warns(lk.DataWarning, match="1 of 10 folds"):
        assert lk.fit(X, y, alpha="cv", alphas=3).validation.n_folds == 9


def test_a_validated_model_is_saved_and_drawn(tmp_path):
    X, y = simulate(200, 12)
    lk.fit(X, y, alpha="cv", l1_ratio=1, alphas=20, cv=3).save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    assert "cross-validation in 3 folds" in model.summary()
    assert_array_equal(model.plot_validation(tmp_path / "curve.png").lines[0].get_ydata(), model.cv_results.loss)
    largest = model.plot_path(tmp_path / "path.png").lines[0].get_ydata()[-1]
    assert abs(largest) == pytest.approx(np.abs(lk.fit(X, y).coef[1:] * X.std(axis=0)).max(), rel=0.01)
