"""Formulas, against formulaic's own model matrices."""

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import logitkit as lk

from .support import newton_fit, quiet_fit

random = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "a": random.choice([*"pqr"], 900),
        "b": random.choice([*"uv"], 900),
        "c": random.integers(8, 12, 900),
        "flag": random.random(900) < 0.4,
        "x": random.uniform(1, 9, 900),
        "z": random.normal(size=900),
        "net income": random.uniform(1, 2, 900),
        "年龄": random.uniform(20, 60, 900),
        "y": random.integers(0, 2, 900),
    }
)


@pytest.mark.usefixtures("either_engine")
@pytest.mark.parametrize(
    "terms",
    [
        *("a * b * C(c)", "a:b", "a:b:C(c)", "0 + a + b", "0 + a:b", "x:a", "a / x", "a:x + a:b:x", "0 + x:a + b"),
        *(
            "(a + b + x)**2",
            "flag + z",
            "C(flag):x",
            "log(`net income`) + np.sqrt(年龄) + np.log1p(x)",
            "I(x > 4) + {x * z}",
        ),
        *("center(x) * scale(z)", "poly(x, 3)", "poly(x, 2):a", "a:poly(x, 2):b", "poly(x, 2):poly(z, 2)"),
        *("bs(x, df=6)", "bs(x, knots=[3, 5], degree=2)", "0 + cr(x, df=5)", "C(x > 4) + I(a == 'q')"),
    ],
)
def test_columns_are_formulaics(terms):
    design = formulaic.model_matrix(terms, DATA)
    model = lk.fit(DATA, f"y ~ {terms}")
    assert list(model.coef.index) == list(design.columns)
    assert_allclose(model.coef, newton_fit(design.to_numpy(float), DATA.y.to_numpy())[0], rtol=1e-6)
    assert_allclose(model.decision_function(DATA[:3]), design.to_numpy(float)[:3] @ model.coef)


@pytest.mark.parametrize("terms", ["scale(x)", "poly(x, 2)", "bs(x, df=5)"])
def test_learnt_constants_treat_weights_as_repeated_rows(terms):
    weights = DATA.c - 8
    repeated = DATA.loc[DATA.index.repeat(weights)]
    assert_allclose(
        lk.fit(DATA, f"y ~ {terms}", weights=weights).coef, lk.fit(repeated, f"y ~ {terms}").coef, rtol=1e-7
    )


def test_dot_leaves_out_the_target_and_the_weights():
    assert list(lk.fit(DATA[["x", "z", "c", "y"]], "y ~ . - z", weights="c").coef.index) == ["Intercept", "x"]


def test_conditions_bind_as_in_r():
    assert_allclose(
        lk.fit(DATA, "y ~ I(c == 8 & x > 3 | z > 1)").coef,
        lk.fit((DATA.c == 8) & (DATA.x > 3) | (DATA.z > 1), DATA.y).coef,
    )


def test_float32_is_compared_in_its_own_precision():
    data = DATA.assign(x=DATA.c / 10)
    assert_allclose(lk.fit(data.astype({"x": np.float32}), "y ~ I(x > 0.8)").coef, lk.fit(data, "y ~ I(x > 0.8)").coef)


def test_target_may_be_an_expression():
    assert_allclose(lk.fit(DATA, "z > 0.5 ~ x").coef, lk.fit(DATA[["x"]], DATA.z > 0.5).coef)


@pytest.mark.parametrize(
    "store",
    [
        lambda data: data.assign(a=pd.Categorical(data.a, [*"pqrz"]), c=data.c.astype("Int64")),
        lambda data: data.convert_dtypes(dtype_backend="pyarrow"),
        lambda data: pl.from_pandas(data).with_columns(pl.col("a").cast(pl.Categorical)),
        lambda data: pl.from_pandas(data).lazy(),
    ],
)
def test_levels_are_the_same_in_every_kind_of_table(store):
    pd.testing.assert_series_equal(lk.fit(store(DATA), "y ~ a + b + C(c)").coef, lk.fit(DATA, "y ~ a + b + C(c)").coef)


def test_reference_levels():
    model = lk.fit(DATA, "y ~ a + C(c)", reference={"a": "q", "c": "10"})
    assert list(model.coef.index[1:]) == ["a[T.p]", "a[T.r]", "C(c)[T.8]", "C(c)[T.9]", "C(c)[T.11]"]
    assert "a = 'q', C(c) = 10" in model.summary()
    assert_allclose(model.predict_proba(DATA), lk.fit(DATA, "y ~ a + C(c)").predict_proba(DATA))
    assert f"a[T.{DATA.a.mode()[0]}]" not in lk.fit(DATA, "y ~ a", reference="most_frequent").coef


def test_incomplete_rows_are_dropped_and_counted():
    data = DATA.assign(x=DATA.x.where(DATA.index >= 10), a=DATA.a.where(DATA.index != 20), z=np.nan)
    rate = DATA.y[[*range(10), 20]].mean()
    with pytest.warns(lk.DataWarning, match=f"11 of 900 rows.*'x' in 10, 'a' in 1.*{rate:.1%}"):
        model = lk.fit(data, "y ~ x + a")
    assert model.n_rows == 889
    assert_allclose(model.coef, lk.fit(data.dropna(subset=["x", "a"]), "y ~ x + a").coef)
    with pytest.raises(lk.DataError, match="'x' is missing in 10 rows, first in row 0"):
        lk.fit(data, "y ~ x", missing="raise")
    with pytest.raises(lk.DataError, match=r"over half.*'z' in 900"):
        lk.fit(data, "y ~ x + z")


def test_missing_indicators():
    data = DATA.assign(x=DATA.x.where(DATA.index >= 100), a=DATA.a.where(DATA.index % 7 > 0))
    filled = data.assign(x=data.x.fillna(data.x.mean()), a=data.a.fillna("unknown"), gap=data.x.isna())
    model, by_hand = lk.fit(data, "y ~ log(x) + a", missing="indicator"), lk.fit(filled, "y ~ log(x) + a + gap")
    assert list(model.coef.index[-2:]) == ["a[T.(missing)]", "x[missing]"]
    assert_allclose(model.coef, by_hand.coef)
    assert_allclose(model.predict_proba(data), by_hand.predict_proba(filled))


@pytest.mark.parametrize("terms", ["open('{}', 'w')", "I(__import__('os').mkdir('{}'))", "I([x for x in '{}'])"])
def test_a_formula_is_never_run_as_python(terms, tmp_path):
    with pytest.raises(lk.DataError, match="formula"):
        quiet_fit(DATA, "y ~ " + terms.format(tmp_path / "made"))
    assert not list(tmp_path.iterdir())
