"""Splines as papers report them, beside R's rms, and Wald tests by term."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import logitkit as lk

from .support import REFERENCE, dataset, quiet_fit, stores

R = json.loads((REFERENCE / "r_studies.json").read_text())
BIRTHS = dataset("MASS", "birthwt")


@pytest.fixture(scope="module")
def model():
    return lk.fit(BIRTHS, "low ~ rcs(lwt, 4) + smoke")


def test_rcs_is_harrells(model):
    assert_allclose(model.coef, R["splines"]["coef"], rtol=1e-6)
    knots = np.quantile(BIRTHS.lwt, [0.05, 0.35, 0.65, 0.95]).tolist()
    assert_allclose(lk.fit(BIRTHS, f"low ~ rcs(lwt, {knots}) + smoke").coef, model.coef)


def test_ns_is_rs():
    found = lk.fit(BIRTHS, "low ~ ns(lwt, df=3) + smoke").decision_function(
        {"lwt": [60, 100, 150, 300], "smoke": [1] * 4}
    )
    assert_allclose(found, R["splines"]["ns"], rtol=1e-7)


def test_tests_by_term_and_of_non_linearity(model):
    tests = model.wald_tests()
    assert list(tests.df.items()) == [("rcs(lwt, 4)", 3), ("rcs(lwt, 4) (non-linear)", 2), ("smoke", 1)]
    assert_allclose(tests.chisq, R["splines"]["chisq"], rtol=1e-5)


def test_tests_are_of_type_two():
    tests = lk.fit(BIRTHS, "low ~ smoke * C(race) + age * smoke + log(lwt)").wald_tests()
    assert_allclose(np.sort(tests.chisq), np.sort(R["comparisons"]["anova"]), rtol=1e-6)


@pytest.mark.parametrize(
    "curves",
    [
        ["poly(x, 3)", "poly(x, 3, raw=True)", "bs(x, df=3)"],
        ["cr(x, knots=[0])", "ns(x, knots=[0])"],
        ["poly(x, 3) * kind", "bs(x, df=3) * kind"],
    ],
)
def test_bases_of_the_same_curves_have_the_same_tests(curves):
    first, *others = (lk.fit(stores(), f"y ~ {own}").wald_tests() for own in curves)
    for other in others:
        assert_allclose(other, first, rtol=1e-6, atol=1e-12)


def test_a_separated_term_has_no_wald_test():
    data = stores()
    tests = quiet_fit(data.assign(y=data.y * (data.kind != "c")), "y ~ kind + x").wald_tests()
    assert list(tests.p.isna()) == [True, False]


def test_odds_ratio_curve(model):
    curve = model.odds_ratio_curve(BIRTHS, "lwt", 120, [90, 140, 240])
    assert_allclose(np.log(curve.odds_ratio), R["splines"]["curve"]["value"], rtol=1e-6)
    assert_allclose(curve.se, R["splines"]["curve"]["se"], rtol=1e-5)
    assert list(model.odds_ratio_curve(BIRTHS, "lwt").loc[BIRTHS.lwt.median()]) == [1, 0, 1, 1]
    axes = model.plot_odds_ratio_curve(BIRTHS, "lwt", 120, ax=Figure().subplots())
    assert_allclose(axes.lines[0].get_ydata(), model.odds_ratio_curve(BIRTHS, "lwt", 120).odds_ratio)


def test_no_table_shows_a_basis_column_as_an_odds_ratio(model):
    assert list(model.odds_ratios().odds_ratio.notna()) == [True, False, False, False, True]
    figure = f"{np.exp(model.coef.iloc[1]):.2f}"
    assert not any(figure in own for own in (model.table(), lk.table(model), model.summary()))
    assert pd.isna(lk.screen(BIRTHS, "low ~ 1", ["rcs(lwt, 4)"]).odds_ratio).all()


@pytest.mark.parametrize("curve", ["rcs(ptl, 4)", "rcs(lwt, 2)", "rcs(lwt, [1, 2])", "ns(lwt, df=3, knots=[120])"])
def test_impossible_knots_are_refused(curve):
    with pytest.raises(lk.DataError, match="knots"):
        lk.fit(BIRTHS, f"low ~ {curve}")
