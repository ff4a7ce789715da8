"""The exported SQL gives what `predict_proba` gives, in real databases."""

import sqlite3
import warnings
from contextlib import closing
from functools import cache
from itertools import product

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from msgspec import structs
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.app import app
from logitkit.design.expression import Expression, parse_expression
from logitkit.design.operations import OPERATIONS

from .support import quiet_fit, simulate


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def in_sqlite(select, table):
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE t ({', '.join(map(quoted, table.column_names))})")
        rows = zip(*table.to_pydict().values())
        database.executemany(f"INSERT INTO t VALUES ({', '.join('?' * table.num_columns)})", rows)
        return database.execute(f"SELECT {select} FROM t").fetchall()


@cache
def _duckdb():
    return duckdb.connect(config={"threads": 1})


def in_duckdb(select, table):
    return _duckdb().register("t", table).execute(f"SELECT {select} FROM t").fetchall()


ENGINES = {"sqlite": in_sqlite, "duckdb": in_duckdb}


def assert_agrees(model, columns, expected=None, **options):
    table = pa.table(columns)
    if expected is None:
        with warnings.catch_warnings(), np.errstate(invalid="ignore"):
            warnings.simplefilter("ignore", lk.DataWarning)
            expected = model.predict_proba(table)
    sql, expected = model.to_sql(**options), np.reshape(expected, (table.num_rows, -1))
    assert np.isfinite(expected).any()
    for name, run in ENGINES.items():
        rows = run(sql, table)
        assert [[value is None for value in row] for row in rows] == np.isnan(expected).tolist(), name
        assert_allclose(np.array(rows, float), expected, rtol=1e-10, atol=1e-290, err_msg=name)


def training(n=300):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "x": random.uniform(0.5, 4, n),
            "z": random.uniform(0.5, 3, n),
            "i": random.integers(1, 9, n),
            "j": random.integers(1, 4, n),
            "g": random.choice(["a", "b", "c"], n),
            "h": random.choice(["u", "v"], n),
            "flag": random.random(n) < 0.5,
            "y": random.integers(0, 2, n),
        }
    )


def awkward_rows():
    """Every pair of some awkward numbers, beside the other columns' awkward values."""
    numbers = [None, np.nan, np.inf, -1000, -745, -710, -2.5, -1, 0, 1e-9, 0.1, 0.5, 1, 2, 3.3, 709.5, 1000]
    x, z = zip(*product(numbers, repeat=2))
    others = {
        "i": [-7, -1, 0, 1, 2, 3, 4, 8, 2_000_000_000, None, 5],
        "j": [-2, 0, 1, 2, 3, None, 2_000_000_000],
        "g": ["a", "b", "c", " b ", "\tc\r\n", "a\u00a0", "", "  ", None, "new", "A", "(missing)", "b"],
        "h": ["u", "v"],
        "flag": [True, False, None],
    }
    cycled = {name: [values[row % len(values)] for row in range(len(x))] for name, values in others.items()}
    return {"x": pa.array(x, pa.float64()), "z": pa.array(z, pa.float64()), **cycled}


TERMS = """
x + g + i; 0 + g + x; 1; g * h * x; g / x; g:h; flag * x; C(i) + C(flag); C(g, 'b') * C(j); C(x > 2); C(i // 3)
C(j / 2); j + C(j > 1); I(i / j); I(i // j); I(i % j); I(i * j); I(i ** j); I(i % -3) + I(i // 2); I(x // z); I(x % z)
I(x // 0.1) + I(x % 0.1); I(x - -z) + I(-x * -2); I(x ** z); I(x ** 2) + I(z ** -1); I(x ** 0.5); I(2 ** x)
I(x ** 0 + z); I(log(x + 1) ** -1.5); I(log(x + 1) ** 0.5); minimum(log(x + 1) ** z, 3)
I(x < z) + I(x <= 1) + I(i == 2) + I(j != 2) + I(z >= 2); I(1 < x < 3); I(x > 1 & z > 1); I(x > 3 | z > 2); I(~(i > 1))
I(g == 'b') + I('u' != h); I(g != 'new' & x > 2); I(i == '2'); I((x > 2) / (1 + (z > 2)))
log(x); log2(x) + log10(z); floor(log10(x)) + floor(log2(i)); log1p(x); sqrt(x); abs(x - 2); sin(x) + cos(z)
exp(x); exp(-x):exp(z); I(0.1 * exp(x) + 3 * exp(z)); I(exp(x) + exp(z)); I(1 / (1 + exp(-x))); log(exp(x))
minimum(x, z) + maximum(i, 3); maximum(log(x), 0); minimum(x / z, 2); I(x / z > 1); exp(log(x) - log(z))
I(log(x) - log(z) > 0); minimum(sin(1 / x), 0.5); I(x % (9 / z)); minimum(x // z, 2); I(x + 1 / 3 + exp(-1 / 0))
center(x) * scale(z); scale(log(x)); poly(x, 3); poly(x, 3, raw=True); poly(log(x), 2) * h; poly(x, 2):poly(z, 2)
bs(x, df=6); bs(x, knots=[1, 2, 2], degree=1, lower_bound=0.5) * h; bs(x, df=3):z; cr(x, df=4); 0 + cr(x, df=3):g
"""


@pytest.mark.parametrize("terms", TERMS.strip().replace("\n", "; ").split("; "))
def test_every_operation(terms):
    model = quiet_fit(training(), f"y ~ {terms}", alpha=0.01)
    assert_agrees(model, awkward_rows(), booleans=["flag"] * ("flag" in terms))


def test_boolean_columns_need_no_option_in_sqlite_and_duckdb():
    assert_agrees(quiet_fit(training(), "y ~ flag * x"), awkward_rows())


@pytest.mark.parametrize("terms", ["x * g + log(z)", "C(i) + C(flag) + I(g == 'a')", "flag + bs(x, df=4)"])
def test_missing_values_are_filled_and_flagged(terms):
    data = training().convert_dtypes()
    data = data.mask((np.random.default_rng(1).random(data.shape) < 0.1) & (data.columns != "y"))
    model = quiet_fit(data, f"y ~ {terms}", missing="indicator")
    assert_agrees(model, awkward_rows(), booleans=["flag"] * ("flag" in terms))


def test_text_in_a_numeric_column_of_sqlite_is_missing_and_not_zero():
    sql = lk.fit(training(), "y ~ x").to_sql()
    empty, word, digits = in_sqlite(sql, pa.table({"x": ["", "NA", "2.5"]}))
    assert (empty, word, [digits]) == ((None,), (None,), in_sqlite(sql, pa.table({"x": [2.5]})))


def test_users_text_stays_text():
    levels = ["O'Brien", 'say "hi"', "'); DROP TABLE t; --", "back\\", "50%_?", "两\n行", "caf\u00e9", "$1 :a {b}"]
    data = pd.DataFrame({'it\'s "a" --name': np.resize(levels, 300), "select": training().x, "y": training().y})
    model = quiet_fit(data, "y")
    data.iloc[0, 0] = "cafe\u0301"
    assert_agrees(model, data)
    with pytest.raises(lk.DataError, match="NUL"):
        quiet_fit(training().replace("a", "a\0b"), "y ~ g").to_sql()


@pytest.mark.parametrize("levels", [2**60 + np.arange(3), np.float32([0.1, 0.2, 0.5]), np.array(["01", "1", "1.0"])])
def test_codes_keep_their_identity(levels):
    data = training().assign(code=np.resize(levels, 300))
    assert_agrees(quiet_fit(data, "y ~ C(code)"), data)


def test_numbers_keep_their_digits():
    data = training().eval("x = x * 1e-25").eval("z = z * 1e25").eval("t = 1.7e9 + i + j / 7")
    assert_agrees(quiet_fit(data, "y ~ x + z + log1p(x * j) + poly(t, 12)"), data)


def test_zero_coefficients_are_left_out_but_their_inputs_are_checked():
    model = quiet_fit(training(), "y ~ x + g + log(z) + bs(j, df=1, degree=1)")
    sparse = structs.replace(model, estimates=np.append(0.3, np.zeros(model.estimates.size - 1)))
    assert_agrees(sparse, awkward_rows())
    assert " * " not in sparse.to_sql()


def test_offset():
    data, rows = training(), awkward_rows()
    assert_agrees(lk.fit(data, "y ~ x", offset="z"), rows)
    model = lk.fit(data, "y ~ x", offset=data.z.to_numpy())
    assert_agrees(model, data, model.predict_proba(data, offset=data.i.to_numpy()), offset="i")
    with pytest.raises(lk.DataError, match="Name a column"):
        model.to_sql()


def test_more_columns_and_levels_than_an_expression_may_be_deep():
    X, y = simulate(40, 1100)
    X = X.astype(np.float32)
    model = lk.fit(X, y, alpha=1.0, intercept=False)
    X[0, 700] = np.nan
    columns = {f"x{place}": column for place, column in enumerate(X[:3].T)}
    assert_agrees(model, columns)
    assert model.to_sql().count('"x700"') == 5
    data = training(3300).assign(g=np.resize([f"level {code}" for code in range(1100)], 3300))
    assert_agrees(quiet_fit(data, "y ~ C(g)", alpha=0.01), data[1090:1110])


def with_factor(model, name, expression):
    factors = {name: structs.replace(model.encoder.factors[name], expression=expression)}
    return structs.replace(model, encoder=structs.replace(model.encoder, factors=factors))


def test_refusals():
    model = lk.fit(training(), "y ~ x")
    with pytest.raises(lk.DataError, match=r"cannot express erf\(\).*'x'"):
        with_factor(model, "x", Expression("erf", [parse_expression("x")])).to_sql()
    with pytest.raises(lk.DataError, match="nests too many"):
        with_factor(model, "x", parse_expression("log10(" * 30 + "x" + ")" * 30)).to_sql()
    for options, message in [({"of": 1}, "multinomial"), ({"offset": "z"}, "without an"), ({"booleans": "w"}, "'w'")]:
        with pytest.raises(lk.DataError, match=message):
            model.to_sql(**options)


def test_command_line_writes_utf8_whatever_the_terminal(tmp_path):
    model = lk.fit(training().replace("a", "是"), "y ~ g + x")
    model.save(tmp_path / "model.json")
    result = CliRunner(charset="latin-1").invoke(app, ["export", str(tmp_path / "model.json"), "--to", "sql"])
    assert result.stdout_bytes.decode() == model.to_sql() + "\n"


def test_multinomial():
    data, rows = training(), pa.table(awkward_rows())
    model = lk.fit(data.replace("c", 'say "c"'), "g ~ x * h + log(z)")
    assert_agrees(model, rows)
    assert model.to_sql().endswith(' AS "probability_say ""c"""')
    assert_agrees(model, data, np.asarray(model.predict_proba(data))[:, list(model.classes).index("b")], of="b")
    with pytest.raises(lk.DataError, match="no class 'd'"):
        model.to_sql(of="d")


def test_merged_spellings_and_folded_case():
    model = lk.fit(training().replace({"a": "Oslo", "b": "Évry"}), "y ~ g + x:I(g == 'Oslo')")
    merged = [
        structs.replace(variable, spellings={"Christiania": "Oslo"}, fold_case=True) if variable.levels else variable
        for variable in model.encoder.variables
    ]
    lenient = structs.replace(model, encoder=structs.replace(model.encoder, variables=merged))
    cells = ["Oslo", "OSLO", " oSLo", "Christiania", "Évry", "ÉVRY", "évry", "C", "Paris", None]
    with pytest.warns(lk.DataWarning):
        expected = model.predict_proba({"g": ["Oslo"] * 4 + ["Évry"] * 3 + ["c", "Paris", None], "x": [1.5] * 10})
    assert_agrees(lenient, {"g": cells, "x": [1.5] * 10}, expected)


def test_the_terms_above_cover_the_table_of_operations():
    def operations(expression):
        return {expression.operation}.union(*map(operations, expression.arguments))

    formulas = [f"y ~ {terms}" for terms in TERMS.strip().replace("\n", "; ").split("; ")]
    factors = [own for formula in formulas for own in quiet_fit(training(), formula, alpha=1).encoder.factors.values()]
    assert set().union(*(operations(factor.expression) for factor in factors)) >= OPERATIONS.keys()


@pytest.mark.parametrize("term", ["rcs(x, 4)", "rcs(x, [1, 2, 3]) * z", "ns(x, df=3)"])
def test_reported_splines_within_and_past_their_knots(term):
    assert_agrees(quiet_fit(training(), f"y ~ {term}"), {"x": np.linspace(-2, 7, 40), "z": np.linspace(0, 2, 40)})
