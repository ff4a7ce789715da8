"""Each option does what it says, or is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

from .support import T, dataset, simulate

CREDIT = dataset("modeldata", "credit_data")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"l1_ratio": 1}, "l1_ratio"),
        ({"standardize": True}, "standardize"),
        ({"cv": 5}, "cv"),
        ({"alpha": 0.1, "cv": 5}, "cv"),
        ({"alpha": "cv", "alphas": [1, 2], "alpha_min_ratio": 0.1}, "alpha_min_ratio"),
        ({"seed": 3}, "seed"),
        ({"shuffle": False}, "shuffle"),
        ({"weight_type": "sampling"}, "weight_type"),
        ({"alpha": 0.1, "cov": "HC3"}, "cov"),
        ({"alpha": 0.1, "cluster": np.arange(70)}, "cluster"),
        ({"cov": None, "cluster": np.arange(70)}, "cluster"),
        ({"delimiter": ";"}, "delimiter"),
    ],
)
def test_an_option_without_effect_is_refused(options, named):
    with pytest.raises(lk.DataError, match=named):
        lk.fit(T, "y", **options)


@pytest.mark.parametrize("options", [{"fold_case": True}, {"missing": "indicator"}, {"reference": "most_frequent"}])
def test_a_matrix_takes_no_options_for_tables(options):
    with pytest.raises(lk.DataError, match="Pass a table"):
        lk.fit(T[["x"]].to_numpy(), T.y, **options)


@pytest.mark.parametrize(
    "options",
    [{"bounds": {"Income": "negative"}}, {"bounds": "negative"}, {"bounds": {"Income": (-0.1, 0.1)}}],
)
def test_a_bound_leaves_the_missing_flag_free(options):
    model = lk.fit(CREDIT, "Status ~ log(Income)", event="bad", missing="indicator", **options)
    unknown = CREDIT[CREDIT.Income.isna()]
    assert_allclose(model.predict_proba(unknown), (unknown.Status == "bad").mean(), rtol=1e-6)


def test_a_factor_leaves_the_missing_flags_alone():
    factors = {"Income": 5, "Home": 0}
    model = lk.fit(
        CREDIT, "Status ~ log(Income) + Home", event="bad", missing="indicator", alpha=0.1, penalty_factors=factors
    )
    assert model.penalty.factors.keys() == {name for name in model.names[1:] if "missing" not in name}


@pytest.mark.parametrize("terms", ["x + log(x)", "I(-x) + I(x > 3)", "I(2 - sqrt(x) / 4) + I(x < 1)", "x + I(x**3)"])
@pytest.mark.parametrize(("sign", "way"), [("positive", 1), ("negative", -1)])
def test_a_sign_makes_the_whole_effect_monotone(terms, sign, way):
    x = np.linspace(0.1, 6, 400)
    data = pd.DataFrame({"x": x, "y": np.sin(x) * 2 + np.random.default_rng(0).logistic(size=400) > 0})
    scores = lk.fit(data, f"y ~ {terms}", bounds={"x": sign}).decision_function(data)
    assert (way * np.diff(scores) >= -1e-12).all()


@pytest.mark.parametrize(
    "terms", ["Age + I(Age**2)", "poly(Age, 2)", "Age * Records", "cr(Age, df=3)", "C(Age)", "Age + I(Age / Time)"]
)
def test_a_sign_that_cannot_is_refused(terms):
    with pytest.raises(lk.DataError, match="whole effect of 'Age'"):
        lk.fit(CREDIT, f"Status ~ {terms}", event="bad", bounds={"Age": "positive"})


def test_a_third_value_is_a_class_if_it_has_many_rows():
    X, y = simulate(10_000, 1)
    assert lk.fit(X, np.where(np.arange(10_000) < 200, 2, y)).classes == [0, 1, 2]
    with pytest.raises(lk.DataError, match="probably mistakes"):
        lk.fit(X, np.where(np.arange(10_000) < 20, 2, y))


def test_an_entry_or_a_declaration_without_effect_is_refused():
    with pytest.raises(lk.DataError, match="later entries replace all of 'x'"):
        lk.fit(T, "y ~ x", bounds={"x": "positive", 0: "negative"})
    with pytest.raises(lk.DataError, match="'other' is named as categorical"):
        lk.fit(T.assign(other=1), "y ~ x", categorical="other")


def test_a_lasso_refuses_a_value_whose_square_overflows():
    X, y = simulate(200, 2)
    X[0, 0] = 1e160
    with pytest.raises(lk.DataError, match="overflow"):
        lk.fit(X, y, alpha=1e-3, l1_ratio=1, standardize=False)
