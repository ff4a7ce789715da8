"""Robust errors, tests, margins and diagnostics, against R (reference/r_inference.R) and closed forms."""

import json
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import logitkit as lk
from logitkit.inference import covariance

from .support import R_FITS, REFERENCE, D, T, dataset, fit_r_case, quiet_fit, simulate

pytestmark = pytest.mark.usefixtures("either_engine")
R = json.loads((REFERENCE / "r_inference.json").read_text())
i = np.arange(1, 190)
BIRTHS = dataset("MASS", "birthwt").assign(w=1 + i % 3, s=0.5 + i % 7 / 4, o=i % 5 / 10, g=i % 23, n=2 + i % 4)
BIRTHS["k"] = BIRTHS.low + (i % 3 == 0)
TERMS = "smoke * lwt + C(race) + log(age)"
ROWS = {
    "plain": {},
    "weights": {"weights": "w", "weight_type": "frequency"},
    "sampling": {"weights": "s", "weight_type": "sampling"},
    "trials": {"trials": "n"},
    "offset": {"offset": "o"},
}


def fit(data=BIRTHS, **options):
    return lk.fit(data, f"{'k' if 'trials' in options else 'low'} ~ {TERMS}", **options)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC3", "cluster"])
@pytest.mark.parametrize("rows", R["robust"])
def test_robust_errors(rows, kind):
    options = ROWS[rows] | ({"cluster": "g"} if kind == "cluster" else {"cov": kind})
    assert_allclose(fit(**options).se, R["robust"][rows][kind], rtol=1e-7)
    with patch.object(covariance, "MAX_CELLS", 0):  # As for a factor with thousands of levels.
        assert_allclose(fit(**options).se, R["robust"][rows][kind], rtol=1e-7)


@pytest.mark.parametrize(
    ("name", "options", "key"),
    [
        ("hc0_SwissLabor", {"cov": "HC0"}, "se_robust"),
        ("cluster_bacteria", {"cluster": "ID"}, "se_robust"),
        ("cluster_bacteria", {"cluster": "ID", "cov": "HC1"}, "se_robust_hc1"),
    ],
)
def test_robust_errors_on_other_data(name, options, key):
    assert_allclose(fit_r_case(R_FITS[name], **options)[1].se, pd.Series(R_FITS[name]["expected"][key]), rtol=1e-7)


@pytest.mark.parametrize(
    ("options", "se"),
    [
        ({"cov": "HC0"}, 0.266747),
        ({"cov": "HC1"}, 0.298233),
        ({"cov": "HC3"}, 0.337288),
        ({"weights": np.full(10, 1000), "weight_type": "sampling"}, 0.266747),
    ],
)
def test_small_robust_errors(options, se):
    assert lk.fit(sparse.csr_array(D[["x"]]), D.y, **options).se["x0"] == pytest.approx(se, abs=1e-6)


def test_clusters_as_an_array_and_too_few_of_them():
    names = np.array([f"ward {number}" for number in BIRTHS.g])
    assert_allclose(
        lk.fit(BIRTHS[["lwt"]].to_numpy(), BIRTHS.low, cluster=names).se, lk.fit(BIRTHS, "low ~ lwt", cluster="g").se
    )
    with pytest.warns(lk.DataWarning, match="only 3 clusters"):
        fit(cluster="race")
    with pytest.raises(lk.DataError, match="at least two clusters"):
        fit(cluster=np.ones(189))


@pytest.mark.parametrize("rows", R["firth"])
def test_firth_with_weights_trials_and_offsets(rows):
    model = fit(firth=True, **ROWS[rows])
    assert_allclose([model.coef, model.se], [R["firth"][rows]["coef"], R["firth"][rows]["se"]], rtol=1e-7)


def test_type_two_tests():
    case = R_FITS["lr_tests_Aids2"]
    data, model = fit_r_case(case)
    expected = pd.DataFrame(case["expected"]["lr_type2"]).T
    pd.testing.assert_frame_equal(model.lr_tests(data), expected, check_dtype=False, rtol=1e-6)


def test_a_redundant_column_takes_over_when_its_term_is_tested():
    data = T.assign(z=1 - T.x)
    assert lk.fit(data, "y").lr_tests(data).df.tolist() == [0, 0]


def test_nested_models():
    smaller, larger = lk.fit(BIRTHS, "low ~ smoke + lwt"), fit()
    for test in larger.lr_test(smaller), smaller.lr_test(larger, BIRTHS):
        assert (test.chisq, test.df) == (pytest.approx(R["nested"]), 4)
    curved = lk.fit(BIRTHS, "low ~ smoke + poly(lwt, 2)")
    assert curved.lr_test(smaller, BIRTHS).chisq == pytest.approx(smaller.deviance - curved.deviance)
    with pytest.raises(lk.DataError, match="special case"):
        larger.lr_test(curved, BIRTHS)
    with pytest.raises(lk.DataError, match="differ in their rows"):
        larger.lr_test(lk.fit(BIRTHS[1:], "low ~ smoke"))


def test_wald_tests():
    model = fit()
    test = model.wald_test("C(race)[T.2] = C(race)[T.3], 2 * smoke + lwt = 1")
    assert (test.chisq, test.df) == (pytest.approx(R["wald"]), 2)
    for single in "smoke:lwt = 0", {"smoke:lwt": 1}, np.eye(7)[6], "smoke:lwt, 2 * smoke:lwt":
        assert model.wald_test(single).p == pytest.approx(model.pvalues["smoke:lwt"])
    with pytest.raises(lk.DataError, match="Did you mean 'smoke'"):
        model.wald_test("smok = 0")


def test_wald_tests_follow_labels_and_refuse_what_is_ambiguous():
    model = lk.fit(BIRTHS.assign(**{"0": BIRTHS.age}), "low ~ lwt + I(lwt**2) + `0`")
    for hypothesis in pd.Series({"0": 1, "lwt": 0}), pd.DataFrame({"0": [1], "lwt": [0]}), "`0` = 0e0":
        assert model.wald_test(hypothesis).p == pytest.approx(model.pvalues["0"])
    assert model.wald_test("I(lwt**2)").p == pytest.approx(model.pvalues["I(lwt ** 2)"])
    for hypothesis, value, cause in ("lwt = 0", 0, "a number and a"), ("_1", 0, "'_1'"), ("lwt", [1, 2], "value"):
        with pytest.raises(lk.DataError, match=cause):
            model.wald_test(hypothesis, value)


def test_margins():
    margins = fit().margins(BIRTHS)
    assert list(margins.index) == list(R["margins"])
    assert_allclose(margins[["effect", "se"]], list(R["margins"].values()), rtol=1e-5)
    assert lk.fit(BIRTHS, "low ~ smoke * lwt").margins(BIRTHS).effect["smoke"] == pytest.approx(0.14, abs=0.005)


@pytest.mark.parametrize(
    "terms",
    ["poly(lwt, 3) * C(race)", "cr(lwt, df=3):smoke", "I(sqrt(lwt) / age) + scale(lwt):log(lwt)", "I(2**(lwt / 99))"],
)
def test_margins_follow_every_transform(terms):
    model = lk.fit(BIRTHS, f"low ~ {terms}", weights="w", offset="o")
    above, below = (model.predict_proba(BIRTHS.assign(lwt=BIRTHS.lwt + step)) for step in (1e-3, -1e-3))
    assert model.margins(BIRTHS).effect["lwt"] == pytest.approx(
        np.average(above - below, weights=BIRTHS.w) / 2e-3, rel=1e-5
    )


def test_margins_of_steps_and_of_arrays():
    expected = [2 / 3 - 1 / 4, np.sqrt(2 / 9 / 30 + 3 / 16 / 40)]
    wide = T.assign(x=T.x * 10 + np.arange(70) % 3)
    assert_allclose(lk.fit(wide, "y ~ I(x > 5)").margins(wide)[["effect", "se"]], [expected])
    X = BIRTHS[["smoke", "lwt"]].to_numpy()
    assert_allclose(lk.fit(X, BIRTHS.low).margins(X, BIRTHS.low), lk.fit(BIRTHS, "low ~ smoke + lwt").margins(BIRTHS))


@pytest.mark.parametrize("method", ["profile_intervals", "lr_tests", "influence"])
def test_only_the_training_rows_are_accepted(method):
    data = BIRTHS.assign(lwt=BIRTHS.lwt.where(i > 3))
    ask = getattr(quiet_fit(data, "low ~ lwt"), method)
    pd.testing.assert_frame_equal(ask(data[::-1]).sort_index(), ask(data).sort_index())
    for other in data[:100], data.assign(lwt=data.lwt + (i == 50)):
        with pytest.raises(lk.DataError, match="not the rows"):
            ask(other)


def test_variance_inflation():
    assert_allclose(fit().vif().vif, R["vif"], rtol=1e-7)
    assert_allclose(fit(cov="HC0").vif(BIRTHS).vif, R["vif"], rtol=1e-7)


@pytest.mark.parametrize(("rows", "options"), [("plain", {}), ("trials", {"trials": "n", "weights": "w"})])
def test_influence(rows, options):
    table = fit(**options).influence(BIRTHS).iloc[[0, 1, 2, -3, -2, -1]]
    for name, expected in R["influence"][rows].items():
        assert_allclose(table[name], expected, rtol=1e-6)


def test_pseudo_r2_does_not_depend_on_grouping():
    null, fitted = 30 * np.log(3 / 7) + 40 * np.log(4 / 7), lk.fit(T, "y").loglik
    cox_snell = 1 - np.exp(2 * (null - fitted) / 70)
    expected = {
        "mcfadden": 1 - fitted / null,
        "cox_snell": cox_snell,
        "nagelkerke": cox_snell / (1 - np.exp(null / 35)),
    }
    assert lk.fit([[0], [1]], [10, 20], trials=[40, 30]).pseudo_r2 == pytest.approx(expected)


def test_intervals_for_probabilities():
    assert_allclose(fit().predict_interval(BIRTHS[:3], 0.9).upper, R["predicted_upper"], rtol=1e-7)


def test_odds_ratios_per_unit():
    per_ten = lk.fit(BIRTHS, "low ~ lwt").odds_ratios(per={"lwt": 10})
    assert_allclose(per_ten, lk.fit(BIRTHS, "low ~ I(lwt / 10)").odds_ratios())


def test_held_out_evaluation():
    results = fit(BIRTHS[i % 2 == 1]).evaluate(BIRTHS[i % 2 == 0])
    assert {name: results[name] for name in R["evaluation"]} == pytest.approx(R["evaluation"])


def test_evaluation_with_weights_and_ties():
    from sklearn import metrics

    X, y = simulate(500, 2)
    X, weights = X.round(), np.arange(500) % 4
    model = lk.fit(X, y)
    p, results = model.predict_proba(X), model.evaluate(X, y, weights=weights, threshold=0.4)
    peers = {
        "log_loss": "log_loss",
        "auc": "roc_auc_score",
        "average_precision": "average_precision_score",
        "brier": "brier_score_loss",
    }
    for name, peer in peers.items():
        assert results[name] == pytest.approx(getattr(metrics, peer)(y, p, sample_weight=weights))
    assert_allclose(results["confusion"], metrics.confusion_matrix(y, p > 0.4, sample_weight=weights))
    assert_allclose(results["gains"], model.evaluate(X.repeat(weights, 0)[::-1], y.repeat(weights)[::-1])["gains"])


def test_gains_and_odd_targets():
    model = lk.fit(T, "y")
    assert_allclose(model.evaluate(T, groups=7)["gains"].event_rate, [2 / 3] * 3 + [1 / 4] * 4)
    with pytest.warns(lk.DataWarning, match="Every row has the event"):
        assert np.isnan(model.evaluate(T[T.y == 1])["auc"])
    with pytest.warns(lk.DataWarning, match="1 of 70 rows could not be evaluated"):
        assert model.evaluate(T.assign(x=T.x.where(T.index > 0)))["n_rows"] == 69
    with pytest.raises(lk.DataError, match="knows only 0 and 1"):
        model.evaluate(T.assign(y=T.y + 1))


@pytest.mark.parametrize(
    ("text", "matrix", "value"),
    [
        ("x0 = x1 = 0", [[1, 0], [0, 1]], 0),
        ("x0 = -1", [[1, 0]], -1),
        ("x0 = -x1", [[1, 1]], 0),
        ("(x0 - 2 * x1) / 4 == 1e-3", [[1, -2]], 4e-3),
    ],
)
def test_equations_mean_what_they_say(text, matrix, value):
    model = lk.fit(*simulate(200, 2))
    distances = np.dot(matrix, model.coef[1:]) - value
    chisq = distances @ np.linalg.solve(
        matrix @ model.covariance().to_numpy()[1:, 1:] @ np.transpose(matrix), distances
    )
    assert_allclose(model.wald_test(text)[["chisq", "df"]], [chisq, len(matrix)])


@pytest.mark.parametrize("text", ["x0 * x1 = 0", "x0 =", "x0 > 0", "x0 / 0 = 1", "", [[1, 2]]])
def test_other_hypotheses_are_refused(text):
    with pytest.raises(lk.DataError, match="cannot be read"):
        lk.fit(*simulate(200, 2)).wald_test(text)
