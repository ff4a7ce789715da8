"""What the data does not determine gets no number."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse

import logitkit as lk

from .support import T, dataset, quiet_fit, simulate

REFERENCES = [{"a": "p", "b": "u"}, {"a": "q", "b": "u"}, {"a": "p", "b": "v"}]


def cells(names, *rows):
    """From (values..., events, total)."""
    return pd.DataFrame(
        [(*own, int(at < events)) for *own, events, total in rows for at in range(total)], columns=[*names, "y"]
    )


CROSSED = cells("ab", ("p", "u", 10, 50), ("p", "v", 25, 50), ("q", "u", 40, 50))


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize("reference", REFERENCES)
def test_an_empty_cell(reference):
    model = lk.fit(CROSSED, "y ~ a * b", reference=reference)
    with pytest.warns(lk.DataWarning, match="1 of 4 rows cannot be scored: column 'a:b' .* do not determine"):
        assert_allclose(model.predict_proba({"a": [*"ppqq"], "b": [*"uvuv"]}), [0.2, 0.5, 0.8, np.nan])
    with pytest.raises(lk.DataError, match="do not determine"):
        model.predict_proba({"a": ["q"], "b": ["v"]}, unseen="raise")
    with pytest.warns(lk.DataWarning, match="1 of 2 rows"):
        averaged = model.decision_function({"a": ["new"] * 2, "b": [*"uv"]}, unseen="average")
    assert_allclose(averaged, [np.log(1 / 4) / 3, np.nan])
    with pytest.warns(lk.DataWarning, match="no margin for .*empty cell"):
        assert model.margins(CROSSED).isna().all(axis=None)
    curve = model.plot_effect(CROSSED, "b", ax=Figure().subplots())
    assert "does not determine" in curve.get_xlabel()


def test_a_test_is_refused_only_if_it_needs_what_is_not_determined():
    X, y = simulate(200, 2)
    model, plain = lk.fit(np.column_stack([X, X.sum(axis=1)]), y), lk.fit(X, y)
    assert_allclose(model.wald_test("x0 + x2 = 0"), plain.wald_test("x0 = 0"))
    assert_allclose(model.wald_test("x0 = x1"), plain.wald_test("x0 = x1"))
    with pytest.raises(lk.DataError, match="does not determine"):
        model.wald_test("x0 = 0")


def test_a_level_that_several_columns_share():
    data = dataset("modeldata", "wa_churn")
    formula = "churn ~ tenure + internet_service + online_security + tech_support"
    model, other = (lk.fit(data, formula, reference={"internet_service": level}) for level in ("DSL", "No"))
    with pytest.warns(lk.DataWarning, match="no margin for 'internet_service"):
        assert model.margins(data).effect.notna().tolist() == [True] + [False] * 6
    assert_allclose(model.contributions(data), other.contributions(data), atol=1e-7)
    assert_allclose(model.contributions(data).sum(axis=1), model.decision_function(data), atol=1e-9)


def test_a_variable_that_a_factor_absorbs():
    data = dataset("wooldridge", "wagepan")
    model = quiet_fit(data, "union ~ hisp + married + C(nr)")
    assert model.redundant == ["hisp"]
    assert np.isnan(model.pvalues.hisp)
    with pytest.warns(lk.DataWarning, match="column 'hisp'"):
        assert np.isnan(model.predict_proba(data[:2].assign(hisp=[0, 1]))).tolist() == [False, True]


@pytest.mark.parametrize("store", [np.array, sparse.csr_array])
def test_arrays_and_estimators_score_with_one_warning(store):
    X, new = store(T[["x"]].assign(never=0.0).to_numpy()), store([[1.0, 0], [1, 5], [0, 1]])
    estimator = lk.LogisticRegression(C=np.inf).fit(X, T.y)
    for predict in lk.fit(X, T.y).predict_proba, lambda rows: estimator.predict_proba(rows)[:, 1]:
        with pytest.warns(lk.DataWarning, match="In 2 of 3 rows, the data does not determine") as caught:
            assert_allclose(predict(new), [2 / 3, 2 / 3, 1 / 4])
        assert len(caught) == 1


def test_folds_score_with_one_warning():
    X, y = simulate(100, 2)
    data = pd.DataFrame({"x": X[:, 0], "g": np.repeat(["a", "b", "c"], [50, 49, 1]), "y": y})
    with pytest.warns((lk.DataWarning, lk.SeparationWarning)) as caught:
        assert np.isfinite(lk.fit(data, "y", alpha="cv", alphas=3, penalty_factors={"g": 0}).cv_results.loss).all()
    assert sum("1 held-out row had values" in str(each.message) for each in caught) == 1


def test_a_special_code_is_never_moved():
    data = cells(["days"], (1, 20, 30), (5, 15, 30), (9, 10, 30), (999, 10, 100))
    model, known = lk.fit(data, "y ~ days + I(days == 999)"), data[data.days < 999]
    with pytest.warns(lk.DataWarning, match=r"no margin for 'I\(days == 999\)': no row could"):
        effects = model.margins(data).effect
    assert_allclose(effects, [lk.fit(known, "y").margins(known).effect.days * 90 / 190, np.nan])


@pytest.mark.parametrize("terms", ["I(age > 30) + I(age > 50)", "floor(age / 10) + I(age > 50)"])
def test_steps_are_compared_as_bands(terms):
    data = cells(["age"], (20, 10, 50), (40, 20, 50), (60, 35, 50))
    effects = lk.fit(data, f"y ~ {terms}").margins(data).effect
    assert effects.to_dict() == pytest.approx({"age[40]": 0.2, "age[60]": 0.5})


def test_a_flag_with_gaps_is_set_to_a_value_that_it_can_have():
    data = cells("x", (0, 10, 50), (1, 30, 50), (np.nan, 45, 50))
    assert lk.fit(data, "y", missing="indicator").margins(data).effect.x == pytest.approx(0.4)


@pytest.mark.parametrize("options", [{}, {"cluster": "firm"}, {"alpha": 0.001}])
def test_margins_of_many_levels_are_those_of_setting_each(options):
    X, y = simulate(6000, 1, spread=2)
    data = pd.DataFrame({"x": X[:, 0], "g": np.arange(6000) % 50, "firm": np.arange(6000) // 60, "y": y})
    model = lk.fit(data, "y ~ x + C(g)", **options)
    margins = model.margins(data).iloc[1:]
    shares = [model.predict_proba(data.assign(g=level)) for level in range(50)]
    assert_allclose(margins.effect, np.mean(shares[1:], axis=1) - shares[0].mean(), atol=1e-12)
    if "alpha" not in options:
        first, last = (own * (1 - own) for own in (shares[0], shares[49]))
        gradient = np.r_[(last - first).mean(), np.eye(49)[48] * last.mean(), ((last - first) * data.x).mean()]
        gradient = pd.Series(gradient, ["Intercept", *margins.index, "x"])
        assert margins.se.iloc[-1] == pytest.approx(np.sqrt(gradient @ model.covariance() @ gradient))


def test_a_natural_spline_has_no_redundant_column():
    X, y = simulate(300, 1)
    data = pd.DataFrame({"x": X[:, 0], "g": np.arange(300) % 2, "y": y})
    model, spanning = lk.fit(data, "y ~ C(g) * cr(x, df=4)"), lk.fit(data, "y ~ 0 + C(g):cr(x, df=4)")
    assert (model.redundant, spanning.redundant, model.coef.size) == ([], [], 8)
    assert_allclose(model.predict_interval(data), spanning.predict_interval(data), rtol=1e-6)
    assert_allclose(model.margins(data).se, spanning.margins(data).se, rtol=1e-5)


def test_a_b_spline_goes_on_straight_for_a_little_way():
    data = pd.DataFrame({"x": np.linspace(0, 10, 300), "y": simulate(300, 1)[1]})
    model = lk.fit(data, "y ~ bs(x, df=4)")
    inside, end = model.decision_function({"x": [10 - 1e-6, 10]})
    with pytest.warns(lk.DataWarning, match="In 1 of 1 row.* just outside its training range, 0 to 10"):
        assert model.decision_function({"x": [10.5]})[0] == pytest.approx(end + (end - inside) * 5e5, rel=1e-4)
    with pytest.warns(lk.DataWarning, match="is undefined at 12"):
        assert np.isnan(model.decision_function({"x": [12]})[0])


@pytest.mark.parametrize("bounds", ["positive", {"a": (0, 1)}, {"a": (0, 1), "a:b": (1, 2)}])
def test_bounds_do_not_settle_an_empty_cell(bounds):
    model = lk.fit(CROSSED, "y ~ a * b", bounds=bounds)
    with pytest.warns(lk.DataWarning, match="1 of 2 rows"):
        assert_allclose(model.predict_proba({"a": [*"pq"], "b": [*"vv"]}), [0.5, np.nan])
    assert model.aic == pytest.approx(model.deviance + 6)


@pytest.mark.parametrize(
    ("bounds", "slope"),
    [
        ({"twice": "positive"}, None),
        ({"x": (-1, 0.1), "twice": (0.05, 9)}, None),
        ({"x": (0, 0.1), "twice": (0, 0.1)}, 0.3),
        ("negative", 0),
    ],
)
def test_bounds_settle_a_dependence_only_where_they_leave_one_point(bounds, slope):
    data = cells("x", (0, 10, 50), (1, 40, 50))
    model = lk.fit(data.assign(twice=2 * data.x), "y", bounds=bounds)
    if slope is None:
        with pytest.warns(lk.DataWarning, match="1 of 2 rows"):
            assert_allclose(model.predict_proba({"x": [1, 1], "twice": [2, 0]}), [0.8, np.nan])
    else:
        scores = model.decision_function({"x": [0, 1, 1], "twice": [0, 2, 0]})
        assert_allclose(scores - scores[0], [0, slope, slope / 3], atol=1e-9)


@pytest.mark.parametrize("step", ["days == 999", "days > 900", "days < 999"])
def test_a_code_adds_no_slope_however_it_is_singled_out(step):
    data = cells(["days"], (0, 30, 40), (1, 20, 40), (2, 10, 40), (999, 5, 40))
    with pytest.warns(lk.DataWarning, match="no row could take that step"):
        margins = lk.fit(data, f"y ~ days + I({step})").margins(data)
    assert margins.effect.days == pytest.approx(-np.log(3) * (3 / 16 + 1 / 4 + 3 / 16) / 4)


def test_margins_say_why_they_lack_a_value_or_an_error():
    data = cells(["dose"], (0, 30, 40), (1, 20, 40), (4, 10, 40))
    with pytest.warns(lk.DataWarning, match="slope is infinite"):
        assert lk.fit(data, "y ~ sqrt(dose)").margins(data).effect.isna().all()
    data = cells("ab", ("p", "u", 10, 50), ("p", "v", 25, 50), ("q", "u", 40, 50), ("q", "v", 5, 5))
    with pytest.warns(lk.DataWarning, match="no standard error for 'a.T.q.' and"):
        assert quiet_fit(data, "y ~ a * b").margins(data).effect.notna().all()
