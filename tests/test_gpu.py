"""Arrays on a device give the fit that NumPy arrays give.

array-api-strict stands in for a GPU: its arrays allow only the standard's functions, and refuse to mix with NumPy's.
CuPy is tested too where it is installed.
"""

from functools import partial
from unittest.mock import patch

import array_api_strict
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import logitkit as lk

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.SeparationWarning")


@pytest.fixture(params=["stand-in", "cupy"])
def to_device(request, monkeypatch):
    if request.param == "cupy":
        return pytest.importorskip("cupy").asarray
    monkeypatch.setattr("logitkit.arrays.DEVICE_LIBRARIES", ("array_api_strict",))
    return partial(array_api_strict.asarray, device=array_api_strict.Device("device1"))


RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((60_000, 12))
Y = (RANDOM.random(len(X)) < expit(X[:, :4].sum(axis=1))).astype(int)
GRADES = Y + (X[:, 6] + X[:, 7] ** 3 > X[::-1, 8])
AWKWARD = np.column_stack([X, 1.7e9 + 1e4 * X[:, 0] ** 2, X[:, 1], np.full(len(X), 0.1), (X[:, 2] > 3.5) & (Y == 1)])


@pytest.mark.parametrize(
    ("columns", "y", "options"),
    [
        (X[:100], Y[:100], {}),
        (X, Y, {"weights": np.arange(len(X)) % 3, "offset": X[:, 5] ** 2}),
        (X.astype(np.float32), Y, {"cov": "HC3"}),
        (np.asfortranarray(X), Y, {"cluster": np.arange(len(X)) % 100}),
        (AWKWARD, Y, {}),
        (X, Y, {"alpha": 0.005, "l1_ratio": 1}),
        (X, Y, {"alpha": "cv", "alphas": 4, "cv": 2}),
        (X.reshape(600, -1), Y[::100], {"alpha": 0.03, "l1_ratio": 1}),
        (X.reshape(600, -1), Y[::100], {"alpha": 0.1}),
        (X, GRADES, {}),
        (X, GRADES, {"ordinal": True, "offset": X[:, 5], "cov": "HC0"}),
        (X.reshape(600, -1), GRADES[::100], {"alpha": 0.1}),
        (X.reshape(600, -1), GRADES[::100], {"alpha": 0.1, "ordinal": True}),
        (X, Y, {"solver": "sgd", "learning_rate": 0.001, "max_iter": 2}),
    ],
)
def test_same_fit(columns, y, options, to_device):
    on_gpu = {name: to_device(value) if isinstance(value, np.ndarray) else value for name, value in options.items()}
    found, expected = lk.fit(to_device(columns), to_device(y), **on_gpu), lk.fit(columns, y, **options)
    assert (found.separated, found.redundant) == (expected.separated, expected.redundant)
    assert_allclose(found.coef, expected.coef, rtol=1e-6, atol=2e-6 * ("alpha" in options))
    if not isinstance(expected.errors, str):
        assert_allclose(found.se, expected.se, rtol=1e-6)


def test_scoring_and_the_estimator(to_device):
    rows, model = to_device(X.copy()), lk.fit(X, Y)
    assert_allclose(model.predict_proba(rows), model.predict_proba(X))
    assert model.evaluate(rows, Y)["auc"] == pytest.approx(model.evaluate(X, Y)["auc"])
    assert_allclose(model.margins(rows, Y), model.margins(X, Y))
    assert_allclose(model.contributions(rows), model.contributions(X))
    assert_array_equal(
        lk.LogisticRegression().fit(rows, to_device(Y)).predict(rows), lk.LogisticRegression().fit(X, Y).predict(X)
    )
    rows[7, 3] = np.nan
    with pytest.raises(lk.DataError, match=r"'x3' is NaN .* row 7"):
        lk.fit(rows, Y)
    with pytest.warns(lk.DataWarning, match="'x3' is missing in 1 row"):
        assert np.isnan(model.predict_proba(rows)[7])


@pytest.mark.parametrize("to_device", ["stand-in"], indirect=True)
@pytest.mark.parametrize(("y", "options"), [(Y, {}), (GRADES, {}), (GRADES, {"ordinal": True})])
def test_the_scores_stay_on_the_device(y, options, to_device):
    with patch("numpy.from_dlpack", wraps=np.from_dlpack) as fetch:
        model = lk.fit(to_device(X), y, cov=None, **options)
    assert len(model.history) > 3
    assert 0 < max(call.args[0].size for call in fetch.call_args_list) < len(X) / 10
