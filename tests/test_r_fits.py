"""Fits of public data sets, against R's."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from .support import R_FITS, fit_r_case

pytestmark = pytest.mark.usefixtures("either_engine")


def best(expected, name):
    return pd.Series(expected.get(f"{name}_refined", expected[name]))


@pytest.mark.parametrize("name", [name for name, case in R_FITS.items() if "se" in case["expected"]])
def test_maximum_likelihood(name):
    case, expected = R_FITS[name], R_FITS[name]["expected"]
    _, model = fit_r_case(case)
    assert list(model.coef.index) == list(expected["coef"])
    assert_allclose(model.coef, best(expected, "coef"), rtol=1e-7)
    assert_allclose(model.se, best(expected, "se"), rtol=1e-6)
    assert_allclose(model.pvalues, best(expected, "p"), rtol=1e-4)
    for figure in ("loglik", "deviance", "null_deviance", "aic"):
        assert getattr(model, figure) == pytest.approx(expected[figure], rel=1e-8)
    assert (model.n_rows, model.method, model.separated, model.redundant) == (case["rows"], "mle", [], [])


def test_ridge():
    case = R_FITS["ridge_spam7"]
    _, model = fit_r_case(case, alpha=0.01, l1_ratio=0, standardize=True)
    assert_allclose(model.coef, best(case["expected"], "coef"), rtol=1e-7)
    assert model.history.loss.iloc[-1] == pytest.approx(case["expected"]["objective"], rel=1e-11)
    assert model.method == "penalized"


@pytest.mark.parametrize("name", ["complete_separation_iris", "quasi_separation_email"])
def test_separation(name):
    expected = R_FITS[name]["expected"]
    _, model = fit_r_case(R_FITS[name])
    unbounded = [column for column, signs in expected["possible_signs"].items() if signs]
    assert model.separated == [column for column in unbounded if column != "Intercept"]
    assert list(model.se.index[model.se.isna()]) == unbounded
    assert f"in {expected['rows_separated']:,} rows" in " ".join(model.summary().split())
