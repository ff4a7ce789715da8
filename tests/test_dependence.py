"""Repeated and redundant columns."""

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import logitkit as lk

from .support import T_COEF, T_SE, T, newton_fit, quiet_fit, simulate, with_ones
from .test_separation import QUASI_COEF

pytestmark = pytest.mark.usefixtures("either_engine")


@pytest.mark.parametrize("copies", [2, 3, 100])
def test_identical_columns_share_equally(copies):
    X = np.tile(T[["x"]], copies)
    model = lk.fit(X, T.y)
    assert_allclose(model.coef.iloc[1:] * copies, T_COEF[1], atol=1e-6)
    assert_allclose(model.se.iloc[1:] * copies, T_SE[1], atol=1e-6)
    assert_allclose(model.predict_proba(X), np.where(T.x, 2 / 3, 1 / 4))
    assert (model.redundant, model.aic) == ([], pytest.approx(lk.fit(T, "y").aic))
    assert model.summary().count("0.00076") == 1  # One test for the group.


@pytest.mark.parametrize("other", [1 - T.x, 0.1 * T.x, T.x + 5, T.x * 0, T.x * 0 + 0.3])
def test_later_dependent_column_is_dropped(other):
    model = lk.fit(T.assign(z=other), "y")
    assert model.redundant == ["z"]
    assert_allclose(model.coef, [*T_COEF, 0], atol=1e-6)
    assert_allclose(model.se, [*T_SE, np.nan], atol=1e-6)


def test_repeated_separating_column():
    x, y = np.repeat([0, 0, 1], [4, 6, 5]), np.repeat([1, 0, 1], [4, 6, 5])
    model = quiet_fit(np.column_stack([x, x]), y)
    assert model.separated == ["x0", "x1"]
    assert_allclose(model.coef, [QUASI_COEF[0], QUASI_COEF[1] / 2, QUASI_COEF[1] / 2], atol=1e-6)


def later_dependent_columns(design):
    kept = []
    for column in range(design.shape[1]):
        kept += [column] * int(np.linalg.matrix_rank(design[:, [*kept, column]]) > len(kept))
    return kept, sorted(set(range(design.shape[1])) - set(kept))


@given(seed=st.integers(0, 10**6))
def test_any_exact_dependence_at_any_scale(seed):
    random = np.random.default_rng(seed)
    base, y = simulate(120, 4, seed)
    mixes = with_ones(base) @ (random.normal(size=(5, 3)) * (random.random((5, 3)) < 0.6))
    X = random.permutation(np.hstack([base, mixes]), axis=1)
    kept, dropped = later_dependent_columns(with_ones(X))
    scale = 10 ** random.uniform(-6, 6, 7)
    model = lk.fit(X * scale, y)
    assert model.redundant == [f"x{column - 1}" for column in dropped]
    assert_allclose((model.coef * np.append(1, scale)).iloc[kept], newton_fit(with_ones(X)[:, kept], y)[0], rtol=1e-6)


@pytest.mark.parametrize("seed", [0, 1, 6, 9])
def test_many_dependences_at_once_lose_no_rank(seed):
    random, sizes = np.random.default_rng(seed), (5, 8, 5, 16, 7, 14, 6, 5, 2, 2, 2, 5, 41)
    codes = [random.choice(size, 1500, p=random.dirichlet(np.full(size, 0.3))) for size in sizes]
    codes.insert(4, np.clip(codes[3], 6, 10) - 6)
    known = [random.random((1500, 1)) > 0.05 * (place in (1, 6, 13)) for place in range(len(codes))]
    X = np.hstack([np.eye(code.max() + 1)[code] * rows for code, rows in zip(codes, known)])
    assert quiet_fit(X, random.integers(0, 2, 1500), cov=None).goodness.rank == np.linalg.matrix_rank(with_ones(X))


@pytest.mark.parametrize("terms", ["town + region + size", "size + region + town", "region + town + size"])
def test_what_a_factor_absorbs_is_dropped_in_any_order(terms):
    random = np.random.default_rng(1)
    town = random.integers(0, 24, 3000)
    data = pd.DataFrame({"town": [f"t{code:02}" for code in town], "region": [f"r{code % 4}" for code in town]})
    data = data.assign(size=np.sqrt(town), y=random.integers(0, 2, 3000))
    design = formulaic.model_matrix("town", data)
    coef, covariance = newton_fit(design.to_numpy(float), data.y.to_numpy())
    model = lk.fit(data, f"y ~ {terms}")
    assert sorted(model.redundant) == ["region[T.r1]", "region[T.r2]", "region[T.r3]", "size"]
    assert_allclose(model.coef[design.columns], coef, rtol=1e-6)
    assert_allclose(model.se[design.columns], np.sqrt(np.diag(covariance)), rtol=1e-6)
    assert model.aliased == list(design.columns[1:])
    assert "'region[T.r1]' is determined by 'town[T.t01]', 'town[T.t05]'" in " ".join(model.summary().split())


def test_a_number_and_a_dummy_that_are_identical_share():
    random = np.random.default_rng(0)
    data = pd.DataFrame({"flag": random.random(3000) < 0.7, "g": random.integers(0, 20, 3000)})
    data = data.assign(flag=data.flag * 1, s=np.where(data.flag, "yes", "no"), y=random.integers(0, 2, 3000))
    model, single = lk.fit(data, "y ~ flag + s + C(g)"), lk.fit(data, "y ~ flag + C(g)")
    assert model.redundant == []
    assert_allclose(model.coef[["flag", "s[T.yes]"]], single.coef.flag / 2, rtol=1e-6)
    assert_allclose(model.predict_proba(data), single.predict_proba(data), rtol=1e-7)
