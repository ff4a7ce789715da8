"""Fits of public data sets, against R's."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from .support import R_FITS, fit_r_case

pytestmark = pytest.mark.usefixtures("either_engine")


def best(expected, name):
    return pd.Series(expected.get(f"{name}_refined", expected[name]))


@pytest.mark.parametrize("name", [name for name, case in R_FITS.items() if "p" in case["expected"]])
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


def test_multinomial():
    case, expected = R_FITS["multinomial_hsb2"], R_FITS["multinomial_hsb2"]["expected"]
    _, model = fit_r_case(case)
    assert (model.classes, model.reference_class) == (expected["classes"], expected["reference_class"])
    for name in ("coef", "se"):
        pd.testing.assert_frame_equal(getattr(model, name), pd.DataFrame(expected[f"{name}_refined"]), rtol=1e-7)
    for figure in ("loglik", "deviance", "null_deviance", "aic"):
        assert getattr(model, figure) == pytest.approx(expected[figure], rel=1e-8)


@pytest.mark.parametrize("name", ["ridge_spam7", "lasso_ad_data", "elastic_net_biopsy"])
def test_penalized(name):
    case = R_FITS[name]
    penalty = dict(case["options"]["penalty"])
    _, model = fit_r_case(case, alpha=penalty.pop("lambda"), **penalty)
    assert_allclose(model.coef, best(case["expected"], "coef"), rtol=2e-6)
    assert (model.coef[1:] != 0).sum() == case["expected"]["n_nonzero"]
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
