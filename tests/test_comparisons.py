"""Risks and margins at given values, by group and on any rows, beside R's marginaleffects."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse, stats

import logitkit as lk

from .support import REFERENCE, T, dataset, quiet_fit, simulate, stores

R = json.loads((REFERENCE / "r_studies.json").read_text())
FORMULA = "low ~ smoke * C(race) + age * smoke + log(lwt)"


@pytest.fixture(scope="module")
def births():
    return dataset("MASS", "birthwt").assign(g=np.arange(1, 190) % 25)


@pytest.fixture(scope="module")
def model(births):
    return lk.fit(births, FORMULA)


def assert_as_in_r(table, expected, scale=np.asarray):
    assert_allclose(scale(table.iloc[:, 0]), expected["value"], rtol=1e-5)
    assert_allclose(table.se, expected["se"], rtol=1e-3)  # R differentiates numerically.


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("risks", {"at": {"smoke": [0, 1]}}),
        ("risks_by", {"at": {"smoke": [0, 1]}, "by": "race"}),
        ("risks_observed", {"by": "race"}),
    ],
)
def test_risks(model, births, name, asked):
    assert_as_in_r(model.risks(births, **asked), R["comparisons"][name])


@pytest.mark.parametrize(
    ("name", "asked"),
    [
        ("difference_by", {"variables": ["smoke"], "by": "race"}),
        ("ratio", {"variables": ["race", "smoke"], "scale": "ratio"}),
        ("odds_ratio_by", {"variables": "smoke", "by": "race", "scale": "odds_ratio"}),
        ("two_ages", {"variables": {"age": (20, 30)}}),
        ("slope_at", {"variables": ["lwt"], "at": {"age": [20, 30]}}),
    ],
)
def test_margins(model, births, name, asked):
    assert_as_in_r(model.margins(births, **asked), R["comparisons"][name], np.log if "scale" in asked else np.asarray)


def test_other_rows_need_no_target(model, births):
    older = births[births.age > 25].drop(columns="low")
    assert_as_in_r(model.margins(older, ["smoke"]), R["comparisons"]["other_rows"])


def test_errors_follow_the_models_covariance(births):
    found = lk.fit(births, FORMULA, cluster="g").risks(births, {"smoke": [0, 1]})
    assert_as_in_r(found, R["comparisons"]["risks_clustered"])


def test_interaction(model, births):
    found = model.margins(births, ["smoke"], by="race")
    assert_allclose(found.p_interaction, R["comparisons"]["interaction"], rtol=1e-3)
    plain = lk.fit(births, "low ~ smoke * C(race) + age")
    found = plain.margins(births, ["smoke"], by="race", scale="odds_ratio")
    assert_allclose(found.p_interaction, plain.wald_tests().p["smoke:C(race)"])
    assert found.columns.name == "conditional odds ratio"


@pytest.mark.parametrize("family", ["ordinal", "multinomial"])
def test_risks_by_class(family):
    housing = dataset("MASS", "housing")
    housing = housing.assign(Sat=pd.Categorical(housing.Sat, ["Low", "Medium", "High"], ordered=True))
    options = {"weights": "Freq", "weight_type": "frequency", family: True}
    found = quiet_fit(housing, "Sat ~ Infl + Type + Cont", **options).risks(housing, {"Cont": ["Low", "High"]})
    assert_as_in_r(found, R["classes"][family])


def test_two_by_two_table():
    model = lk.fit(T, "y ~ x")
    risks = model.risks(T, {"x": [1, 0]})
    assert_allclose(risks[["risk", "se"]], [[2 / 3, np.sqrt(2 / 9 / 30)], [1 / 4, np.sqrt(3 / 16 / 40)]])
    ratio = model.margins(T, scale="ratio").iloc[0]
    assert_allclose([ratio.effect, ratio.se], [8 / 3, np.sqrt(1 / 20 - 1 / 30 + 1 / 10 - 1 / 40)])
    assert_allclose(ratio.upper, ratio.effect * np.exp(stats.norm.ppf(0.975) * ratio.se))
    assert_allclose(model.margins(T, scale="odds_ratio").effect, 6)


def test_margins_risks_and_plots_agree(model, births):
    line = model.plot_effect(births, "lwt", ax=Figure().subplots()).lines[0]
    risks = model.risks(births, {"lwt": line.get_xdata()}).risk
    assert_allclose(line.get_ydata(), risks)
    assert_allclose(model.margins(births, {"lwt": risks.index[[0, -1]]}).effect, risks.iloc[-1] - risks.iloc[0])


def test_fractions_are_not_rounded_to_a_column_of_whole_numbers(model, births):
    expected = model.predict_proba(births.assign(age=20.5)).mean()
    assert_allclose(model.risks(births, {"age": 20.5}).risk, expected)


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
def test_arrays(store):
    X, y = simulate(300, 3)
    model, groups = lk.fit(store(X), y), np.arange(300) % 2
    table = pd.DataFrame(X).add_prefix("x").assign(y=y, group=groups)
    expected = lk.fit(table, "y ~ x0 + x1 + x2").margins(table, ["x1"], {"x0": [0, 2]}, "group")
    for second in y, None:
        found = model.margins(store(X), second, {"x0": [0, 2]}, groups, variables=["x1"])
        pd.testing.assert_frame_equal(found, expected, rtol=1e-6)


def test_groups_keep_their_declared_order_and_may_lie_outside_the_model():
    data = stores()
    data["kind"] = pd.Categorical(data.kind, ["c", "a", "b"])
    model = lk.fit(data, "y ~ x", weights="w", weight_type="frequency")
    scored = data.assign(p=model.predict_proba(data) * data.w).groupby("kind", observed=True)
    found = model.risks(data, by="kind")
    assert list(found.index) == ["c", "a", "b"]
    assert_allclose(found.risk, scored.p.sum() / scored.w.sum())


def test_strata_identify_only_odds_ratios():
    infert = dataset("datasets", "infert")
    model = lk.fit(infert, "case ~ spontaneous + induced + strata(stratum)")
    found = model.margins(infert, {"spontaneous": (0, 2)}, scale="odds_ratio")
    assert_allclose(found[["effect", "se"]].iloc[0], [np.exp(2 * model.coef.iloc[0]), 2 * model.se.iloc[0]])
    for refused in model.risks, model.margins:
        with pytest.raises(lk.DataError, match="onditional"):
            refused(infert)


def test_fixed_effects_agree_with_dummies():
    data = stores()
    found, expected = (lk.fit(data, f"y ~ x + kind {sign} C(firm)") for sign in "|+")
    assert_allclose(found.risks(data, {"x": [0, 1]}), expected.risks(data, {"x": [0, 1]}), rtol=1e-5)


def test_an_empty_cell_has_no_risk():
    data = stores().assign(is_small=lambda own: own.store < 7)
    with pytest.warns(lk.DataWarning, match="no risk in 1 of 3"):
        found = quiet_fit(data, "y ~ kind * is_small").risks(data, {"kind": list("abc")})
    assert list(found.risk.isna()) == [False, False, True]


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"variables": ["agee"]}, "no variable 'agee'"),
        ({"variables": ["age"], "scale": "ratio"}, "two values"),
        ({"variables": {"age": (1, 2, 3)}}, "two values"),
        ({"at": {"race": 7}}, "no level 7"),
        ({"at": {"lwt": -1}}, "no value at lwt = -1"),
        ({"at": {"age": "old"}}, "is a number"),
        ({"at": {"age": []}}, "without any value"),
        ({"at": {"age": [20, 20]}}, "twice"),
        ({"by": "rcae"}, "rcae"),
        ({"scale": "risk"}, "scale cannot"),
    ],
)
def test_refusals(model, births, asked, message):
    with pytest.raises(lk.DataError, match=message):
        model.margins(births, **asked)
