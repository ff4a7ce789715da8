"""Scoring never drops, reorders or guesses at a row."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit, logit

import logitkit as lk

from .support import D, T, simulate

LEVELS = T.assign(x=T.x.map({0: "a", 1: "b"}))


def test_unseen_and_missing_get_nan_with_reasons():
    model = lk.fit(LEVELS, "y")
    with pytest.warns(lk.DataWarning, match="'x' is missing in 1 row; column 'x' has the unseen level 'z' in 2 rows"):
        assert_allclose(model.predict_proba({"x": ["a", "z", None, " b", "z"]}), [0.25, np.nan, np.nan, 2 / 3, np.nan])
    with pytest.warns(lk.DataWarning):
        assert_allclose(model.predict({"x": ["b", "z", "a"]}), [1, np.nan, 0])
    with pytest.raises(lk.DataError, match=r"unseen level 'z'.*row 1"):
        model.predict_proba({"x": ["a", "z"]}, unseen="raise")


def test_average_over_known_levels():
    expected = expit((40 * logit(1 / 4) + 30 * logit(2 / 3)) / 70)
    assert_allclose(lk.fit(LEVELS, "y").predict_proba({"x": ["z", "a"]}, unseen="average"), [expected, 0.25])


def test_undefined_transform_gets_nan():
    with pytest.warns(lk.DataWarning, match=r"'log\(x\)' is undefined at -1"):
        assert np.isnan(lk.fit(D, "y ~ log(x)").predict_proba({"x": [-1, 2, np.inf]})).tolist() == [True, False, True]


@pytest.mark.parametrize("cells", [[0, 1], [0.0, 1.0], ["0", "1"]])
def test_numeric_levels_match_in_any_type(cells):
    assert_allclose(lk.fit(T, "y ~ C(x)").predict_proba({"x": cells}), [1 / 4, 2 / 3])


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_nan_in_a_matrix(store):
    with pytest.warns(lk.DataWarning, match="'x0' is missing in 1 row"):
        assert_allclose(lk.fit(T[["x"]].to_numpy(), T.y).predict_proba(store([[np.nan], [0]])), [np.nan, 0.25])


def test_wrong_columns_are_refused():
    with pytest.raises(lk.DataError, match="no column 'x'"):
        lk.fit(T, "y").predict_proba({"z": [1]})
    with pytest.raises(lk.DataError, match="3 columns, but the data has 2"):
        lk.fit(*simulate(50, 3)).predict_proba(np.ones((4, 2)))


def test_no_rows_and_many_rows():
    assert lk.fit(LEVELS, "y").predict_proba(LEVELS[:0]).shape == (0,)
    model, many = lk.fit(*simulate(200, 9)), simulate(500_001, 9)[0]
    assert_allclose(model.predict_proba(many), expit(many @ model.coef.to_numpy()[1:] + model.coef.iloc[0]))
