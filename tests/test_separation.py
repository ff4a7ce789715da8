import os

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import logitkit as lk

from .support import newton_fit, quiet_fit, simulate, unbounded_columns, with_ones

pytestmark = pytest.mark.usefixtures("either_engine")
QUASI = pd.DataFrame({"x": np.repeat([0, 0, 1], [4, 6, 5]), "y": np.repeat([1, 0, 1], [4, 6, 5])})


def test_separating_column_is_named_and_shrunk():
    with pytest.warns(lk.SeparationWarning, match="'x' has 5 events in 5 rows"):
        model = lk.fit(QUASI, "y")
    assert (model.separated, model.method) == (["x"], "shrunk")
    assert_allclose(model.coef, [-0.233170, 2.623142], atol=1e-6)
    assert model.se.isna().tolist() == model.pvalues.isna().tolist() == [False, True]
    assert "5 events in 5 rows" in model.summary().split("Event")[0]


def test_raise():
    with pytest.raises(lk.SeparationError, match="5 events in 5 rows") as raised:
        lk.fit(QUASI, "y", separation="raise")
    assert raised.value.columns == ["x"]


def test_separated_reference_level_is_named():
    data = {
        "g": np.repeat(["a", "b", "b", "c", "c"], [2, 5, 5, 3, 7]),
        "y": np.repeat([0, 1, 0, 1, 0], [2, 5, 5, 3, 7]),
    }
    with pytest.warns(lk.SeparationWarning, match="reference level 'a' of 'g' has 0 events in 2 rows"):
        assert lk.fit(data, "y").separated == ["g[T.b]", "g[T.c]"]


@pytest.mark.parametrize("leak", [lambda y: y, lambda y: 7.5 - 2 * y, lambda y: np.where(y, "paid", "open")])
def test_leak_is_called_out(leak):
    X, y = simulate(200, 1)
    with pytest.warns(lk.SeparationWarning, match="'outcome' alone predicts every row.*leaked"):
        lk.fit({"x": X[:, 0], "outcome": leak(y), "y": y}, "y")


@pytest.mark.parametrize(("rows", "columns"), [(20, 20), (20, 60), (50, 5000)])
def test_as_many_columns_as_rows_proposes_a_penalty(rows, columns):
    with pytest.raises(lk.SeparationError, match="Add a penalty"):
        lk.fit(*simulate(rows, columns))


def test_barely_overlapping_classes_have_a_maximum():
    x = np.append(np.arange(-20.0, 21), [1e-4])
    y = np.append(x[:-1] >= 0, 0)
    model = lk.fit(x, y)
    assert model.separated == []
    assert_allclose(model.coef, newton_fit(with_ones(x), y)[0], rtol=1e-5)


def test_level_whose_rows_are_already_far_in_the_tail():
    X, y = simulate(400, 1, spread=60, seed=3)
    far = X[:, 0] * np.sign(np.corrcoef(X[:, 0], y)[0, 1]) > 2
    for flag in far, ~far:
        assert quiet_fit(np.column_stack([X, flag]), y).separated == ["x1"]


@pytest.mark.parametrize("seed", range(25))
def test_large_offsets_do_not_mislead(seed):
    """They make Newton's first steps overshoot, so that rare levels land far on the wrong side."""
    random = np.random.default_rng(seed)
    level = random.choice(12, 600, p=random.dirichlet(np.full(12, 0.3)))
    X, y, offset = np.eye(12)[level], random.random(600) < 0.3, random.normal(0, 8, 600)
    X = X[:, X.any(axis=0)]
    model = quiet_fit(X, y, offset=offset, intercept=False, cov=None)
    pure = np.isin(y @ X / X.sum(axis=0), [0, 1])
    assert model.separated == [f"x{column}" for column in np.flatnonzero(pure)]
    residuals = expit(X @ model.coef + offset) - y
    assert_allclose(residuals @ X + pure * model.coef / 2.5**2, 0, atol=1e-6)


def small_table(seed):
    random = np.random.default_rng(seed)
    rows, columns = random.integers(6, 40), random.integers(1, 6)
    kinds = [
        lambda: random.random(rows) < random.uniform(0.05, 0.6),
        lambda: random.integers(-2, 3, rows),
        lambda: random.normal(size=rows).round(2),
    ]
    X = np.column_stack([kinds[random.integers(3)]() for _ in range(columns)]).astype(float)
    scores = X @ random.normal(size=columns) * random.choice([0.5, 2, 6]) + random.normal()
    return X, (scores + random.logistic(size=rows) > 0).astype(int), random


def test_verdict_and_shrunk_fit_match_a_linear_programme():
    verdicts = []
    for seed in range(int(os.environ.get("SEPARATION_TABLES", "300"))):
        X, y, random = small_table(seed)
        if y.min() == y.max() or np.linalg.matrix_rank(with_ones(X)) <= X.shape[1]:
            continue
        unbounded, binary = unbounded_columns(with_ones(X), y)[1:], np.isin(X, [0, 1]).all(axis=0)
        scale = np.where(binary, 1, 10 ** random.uniform(-4, 4, X.shape[1]))
        model = quiet_fit(sparse.csr_array(X * scale) if seed % 2 else X * scale, y)
        assert model.separated == [f"x{column}" for column in np.flatnonzero(unbounded)], seed
        prior = np.append(0, unbounded * (np.where(binary, 1, X.std(axis=0)) / 2.5) ** 2)
        expected, _ = newton_fit(with_ones(X), y, ridge=prior)
        assert_allclose(model.coef * np.append(1, scale), expected, rtol=1e-5, atol=1e-7, err_msg=str(seed))
        verdicts.append(unbounded.any())
    assert 0.2 < np.mean(verdicts) < 0.8
