"""Strata, PSUs and domains, beside R's svyglm on real rows with a made-up design."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import logitkit as lk

from .support import REFERENCE, dataset, quiet_fit

R = json.loads((REFERENCE / "r_studies.json").read_text())["surveys"]
FORMULA = "rel ~ C(stage) + x"
DESIGN = {"weights": "w", "weight_type": "sampling", "cluster": "psu", "survey_strata": "stratum"}


@pytest.fixture(scope="module")
def survey():
    data = dataset("survival", "nwtco")
    i = np.arange(1, len(data) + 1)
    data = data.assign(
        stratum=i // 270, psu=i % 2 + (i < 270) * (i % 3 == 0), w=1 + i % 7, x=data.age.where(i % 11 > 0)
    )
    is_part = (data.stratum > 3) & ~((data.stratum == 8) & (data.psu == 1))
    return data.assign(is_older=data.age > 24, is_part=is_part, is_late=(data.age > 24) & (data.stratum > 1))


@pytest.mark.parametrize(
    ("name", "options", "df"),
    [
        ("all", {}, 16),
        ("domain", {"domain": "is_older"}, 16),
        ("part", {"domain": "is_part"}, 11),
        ("unclustered", {"cluster": None}, 4028 - 15),
        ("unstratified", {"cluster": "stratum", "survey_strata": None, "domain": "is_late"}, 14),
    ],
)
@pytest.mark.usefixtures("either_engine")
def test_as_svyglm(survey, name, options, df):
    model = quiet_fit(survey, FORMULA, **DESIGN | options)
    assert_allclose(model.coef, R[name]["value"], rtol=1e-7)
    assert_allclose(model.se, R[name]["se"], rtol=1e-6)
    assert_allclose(model.pvalues, 2 * stats.t.sf(np.abs(model.coef / model.se), df))
    assert_allclose(model.conf_int().upper, model.coef + stats.t.ppf(0.975, df) * model.se)
    test, ratio = model.wald_tests().iloc[0], (df - 2) * R[name]["chisq"] / (3 * df)
    assert_allclose([test.F, test.p], [ratio, stats.f.sf(ratio, 3, df - 2)], rtol=1e-5)


def test_in_parts_saved_and_compared(survey, tmp_path):
    survey.to_csv(path := tmp_path / "survey.csv", index=False)
    quiet_fit(path, FORMULA, **DESIGN, domain="is_older", memory="100kB").save(tmp_path / "model.json")
    model = lk.load(tmp_path / "model.json")
    assert_allclose(model.se, R["domain"]["se"], rtol=1e-6)
    assert "31 PSUs in 15 strata, with 16 degrees of freedom" in model.summary()
    used, risk = survey[survey.is_older].dropna(), model.risks(survey).iloc[0]
    assert_allclose(risk.risk, np.average(used.rel, weights=used.w))
    assert_allclose(risk.upper - risk.risk, stats.t.ppf(0.975, 16) * risk.se)


def test_a_screen_keeps_the_design(survey):
    found = lk.screen(survey, "rel ~ C(stage)", ["x"], **DESIGN, domain="is_older")
    assert_allclose(found.se, R["domain"]["se"][-1], rtol=1e-6)
    assert_allclose(found.p, 2 * stats.t.sf(np.abs(found.coef / found.se), 16))


def test_a_lonely_psu_is_refused_by_name(survey):
    with pytest.raises(lk.DataError, match=r"these have one: 8\..*domain"):
        quiet_fit(survey[survey.is_part], FORMULA, **DESIGN)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weight_type": "frequency"}, "sampling"),
        ({"cov": "HC1"}, "cov"),
        ({"alpha": 0.1, "cluster": None}, "penalty"),
        ({"domain": "stage"}, "true"),
    ],
)
def test_refusals(survey, options, message):
    with pytest.raises(lk.DataError, match=message):
        quiet_fit(survey, FORMULA, **DESIGN | options)
