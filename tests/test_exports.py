"""Each export gives what `predict_proba` gives, in its real runtime."""

import ast
import datetime
import subprocess
import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import sqlglot
from msgspec import structs
from numpy.testing import assert_allclose
from scipy import sparse
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.app import app
from logitkit.design.expression import Expression, parse_expression
from logitkit.design.operations import OPERATIONS

from .runtimes import DATABASES, RUNTIMES, in_sqlite, onnx_session, python_module
from .support import quiet_fit, simulate, simulate_classes, stores

needs_onnx_runtime = pytest.mark.skipif("onnx" not in RUNTIMES, reason="ONNX Runtime is not installed.")


def assert_agrees(model, columns, expected=None, but=(), needs_infinity=False, **options):
    table = pa.table(columns)
    if expected is None:
        with warnings.catch_warnings(), np.errstate(invalid="ignore"):
            warnings.simplefilter("ignore", lk.DataWarning)
            expected = model.predict_proba(table)
    expected = np.reshape(expected, (table.num_rows, -1))
    assert np.isfinite(expected).any()
    for name, run in RUNTIMES.items():
        # MariaDB cannot store an infinity.
        rows = np.flatnonzero([name != "mariadb" or np.inf not in row.values() for row in table.to_pylist()])
        if name not in but:
            found, own = run(model, table.take(rows), **options).reshape(rows.size, -1), expected[rows]
            if name == "mariadb" and needs_infinity:
                assert np.isfinite(found).sum() > np.isfinite(own).sum() / 2
                own = np.where(np.isnan(found), np.nan, own)
            assert_allclose(found, own, rtol=1e-10, atol=1e-290, err_msg=name)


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
#: These compute further with an infinity in some rows, to which a database without one gives NULL.
THROUGH_INFINITY = ["I(log(x + 1) ** -1.5)", "minimum(log(x + 1) ** z, 3)", "I(1 / (1 + exp(-x)))", "I(x % (9 / z))"]
THROUGH_INFINITY += ["exp(log(x) - log(z))", "I(log(x) - log(z) > 0)"]


@pytest.mark.parametrize("terms", TERMS.strip().replace("\n", "; ").split("; "))
def test_every_operation(terms):
    model = quiet_fit(training(), f"y ~ {terms}", alpha=0.01)
    assert_agrees(model, awkward_rows(), needs_infinity=terms in THROUGH_INFINITY)


def test_a_number_that_only_the_database_holds_as_a_boolean():
    assert_agrees(quiet_fit(training().astype({"flag": int}), "y ~ flag * x"), awkward_rows(), booleans=["flag"])


@pytest.mark.parametrize("terms", ["x * g + log(z)", "C(i) + C(flag) + I(g == 'a')", "flag + bs(x, df=4)"])
def test_missing_values_are_filled_and_flagged(terms):
    data = training().convert_dtypes()
    data = data.mask((np.random.default_rng(1).random(data.shape) < 0.1) & (data.columns != "y"))
    model = quiet_fit(data, f"y ~ {terms}", missing="indicator")
    assert_agrees(model, awkward_rows())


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
    assert " * " not in sparse.to_sql("duckdb")


def test_offset():
    data, rows = training(), awkward_rows()
    assert_agrees(lk.fit(data, "y ~ x", offset="z"), rows)
    model = lk.fit(data, "y ~ x", offset=data.z.to_numpy())
    assert_agrees(model, data, model.predict_proba(data, offset=data.i.to_numpy()), offset="i")
    with pytest.raises(lk.DataError, match="Name a column"):
        model.to_sql()


@pytest.mark.long
def test_more_columns_and_levels_than_an_expression_may_be_deep():
    X, y = simulate(40, 1100)
    X = X.astype(np.float32)
    model = lk.fit(X, y, alpha=1.0, intercept=False)
    X[0, 700] = np.nan
    columns = {f"x{place}": column for place, column in enumerate(X[:3].T)}
    assert_agrees(model, columns, but=["mariadb"])  # Its tables have at most 1,017 columns.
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
    X, y = simulate_classes(400, 400, 60)
    with pytest.raises(lk.DataError, match=r"limit is 1,000,000\. Give one class"):
        quiet_fit(X, y, alpha=10).to_sql()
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


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("grade ~ x * kind + rcs(o, 3)", {"ordinal": True}),
        ("grade ~ poly(x, 2):kind + gappy + C(n)", {"missing": "indicator"}),
        ("grade ~ x", {"ordinal": True, "offset": "o"}),
        ("y ~ x + kind + strata(firm)", {}),
        ("y ~ x | firm + store:kind", {}),
        ("y ~ x + I(2 * x) + C(store) * kind", {}),
        ("y ~ bin(x) * woe(kind) + woe(gappy) + bin(n, special=[3]) + woe(x / n)", {}),
    ],
)
def test_every_family(formula, options):
    model, rows = quiet_fit(stores(), formula, **options), stores(200, 13, seed=1)
    rows.loc[:2, "x"], rows.loc[3:5, "kind"] = np.nan, [None, "d", " a"]
    with warnings.catch_warnings(action="ignore", category=lk.DataWarning):
        expected = model.decision_function(rows) if "strata" in formula else None
    assert_agrees(model, pa.Table.from_pandas(rows), expected)


DAYS = [datetime.datetime(2024, 1, day) for day in (1, 2, 30)]
MOMENTS = [DAYS[0], DAYS[0].replace(hour=9, minute=30), DAYS[0].replace(microsecond=250_000)]


@pytest.mark.parametrize(
    ("trained", "stored"),
    [
        (["yes", "no"], [True, False]),
        (["N", "Y"], [False, True]),
        ([True, False], [True, False]),
        (["01", "02", "10"], [1, 2, 10]),
        (["01", "02", "10"], [1.0, 2.0, 10.0]),
        (DAYS, DAYS),
        (DAYS, [day.date() for day in DAYS]),
        ([day.date() for day in DAYS], DAYS),
        (MOMENTS, MOMENTS),
        (["2024-01-01T09:30", "2024-01-02T00:00"], [MOMENTS[1], DAYS[1]]),
        ([own.replace(tzinfo=datetime.UTC) for own in MOMENTS],) * 2,
    ],
    ids=str,
)
@pytest.mark.parametrize("term", ["C(level)", "woe(level, min_size=0.01)"])
def test_levels_that_are_stored_as_booleans_numbers_or_times(trained, stored, term):
    data = training()
    codes = (data.i + 2 * data.y) // 3 % len(trained)
    data["level"] = pd.Series(trained)[codes].to_numpy()
    model = quiet_fit(data, f"y ~ x + {term}", categorical=["level"])
    assert_agrees(model, {"x": data.x, "level": [stored[code] for code in codes]}, model.predict_proba(data))


def test_a_database_that_ignores_case_and_accents_still_tells_levels_apart():
    data = training().replace({"a": "resume", "b": "Resume", "c": "résumé"})
    assert_agrees(quiet_fit(data, "y ~ g"), {"g": ["resume", "Resume", "résumé", "RESUME", "resume\u3000"]})


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("absent", ["x", "g"])
def test_an_absent_column_is_an_error(runtime, absent):
    data = training().eval("x = x.mask(i == 1)").eval("y = 1 * (x.fillna(0) + (g == 'a') + i / 3 > 4)")
    rows = pa.Table.from_pandas(data.rename(columns={absent: "renamed"}))
    for model in quiet_fit(data, "y ~ x + g", missing="indicator"), quiet_fit(data, "y ~ woe(x) + woe(g)"):
        with pytest.raises(Exception, match=rf"(?is)(column|field).*\b{absent}\b"):
            RUNTIMES[runtime](model, rows)


def test_a_column_name_cannot_end_the_comment_for_sqlite():
    data = training().rename(columns={"x": "*/ 1 /*", "z": "a`b\n--"})[["*/ 1 /*", "a`b\n--", "y"]]
    assert_agrees(lk.fit(data, "y"), data)


@pytest.mark.skipif("mariadb" not in DATABASES, reason="MariaDB is not installed.")
def test_text_in_a_numeric_column_of_mariadb_is_missing_and_not_zero():
    model = lk.fit(training(), "y ~ x")
    found = RUNTIMES["mariadb"](model, pa.table({"x": ["", "NA", "-", " -2.5"]}))
    assert_allclose(found.ravel(), [np.nan, np.nan, np.nan, *model.predict_proba({"x": [-2.5]})])


@pytest.mark.parametrize("formula", ["y ~ . - flag + z:g + log(z)", "h ~ x + i + g * z", "C(j) ~ x + g + z + y"])
def test_a_variable_that_a_lasso_removed_is_not_needed(formula, tmp_path):
    data = training().eval("y = 1 * (x + i / 4 > 3)").assign(h=lambda own: own.y, j=lambda own: own.x // 1.5)
    data = data.drop(columns=["h", "j"]) if "." in formula else data
    model = quiet_fit(data, formula, alpha=0.12, l1_ratio=1)
    expected, needed = model.predict_proba(data), data.drop(columns=["g", "z"])
    assert np.ptp(expected, axis=0).min() > 0.1
    needed.to_csv(tmp_path / "rows.csv", index=False)
    for rows in needed, data.assign(g="unseen", z=np.nan), tmp_path / "rows.csv":
        assert_allclose(model.predict_proba(rows), expected)
    assert model.evaluate(needed)["log_loss"] == pytest.approx(model.goodness.deviance / 2 / len(data))
    assert model.stability(needed, needed).psi.max() == 0
    assert model.explain(needed).equals(model.explain(data))
    shares = model.contributions(needed)
    assert (shares[["g", "z"]] == 0).all(axis=None)
    if expected.ndim == 1:
        assert model.compare({"a": needed}).measures.equals(model.compare({"a": data}).measures)
        assert_allclose(shares.sum(axis=1), model.decision_function(data))
    assert_agrees(model, needed, expected)
    model.save(tmp_path / "model.json")
    result = CliRunner().invoke(app, ["predict", str(tmp_path / "model.json"), str(tmp_path / "rows.csv"), "--explain"])
    assert (result.exit_code, result.stdout.count("\n")) == (0, 301)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_a_column_of_a_matrix_that_a_lasso_removed_is_not_needed(form):
    X, y = simulate(300, 6, spread=3)
    model = lk.fit(X, y, alpha=0.08, l1_ratio=1)
    is_used = model.coef.to_numpy()[1:] != 0
    assert 0 < is_used.sum() < 6
    assert_allclose(model.predict_proba(form(np.where(is_used, X, np.nan))), model.predict_proba(X))
    assert_agrees(model, {f"x{at}": X[:, at] for at in np.flatnonzero(is_used)})


def test_a_lasso_that_removed_everything():
    model = quiet_fit(training(), "y ~ x + g", alpha=10, l1_ratio=1)
    assert_allclose(model.predict_proba(training()[["z"]]), training().y.mean())
    assert_agrees(model, training()[["z"]])


def everything():
    levels = {"a": "it's", "b": 'a "b" `c` \\', "c": "${env:HOME} 是]"}
    data = training().replace(levels).rename(columns={"h": "h ]`\"\\'"}).eval("x = x.mask(i == 1)")
    formula = "y ~ . + maximum(log(z), 0):g + I(x > 1 & ~flag) + bs(z, df=4) + I(x % 0.5) + log10(z) + woe(i)"
    return quiet_fit(data, formula, missing="indicator", alpha=0.01), levels.values()


@pytest.mark.parametrize("dialect", ["mysql", "bigquery", "snowflake", "spark", "tsql"])
def test_other_dialects_parse_with_the_same_names_and_text(dialect):
    model, levels = everything()
    tree = sqlglot.parse_one(f"SELECT {model.to_sql(dialect)}", read=dialect)
    assert {own.name for own in tree.find_all(sqlglot.exp.Column)} == set(model.encoder.variable_names())
    for own in [*tree.find_all(sqlglot.exp.Concat)]:
        own.replace(sqlglot.exp.Literal.string("".join(part.name for part in own.expressions)))
    assert {own.name for own in tree.find_all(sqlglot.exp.Literal, sqlglot.exp.National)} >= set(levels)


def test_sql_server_gets_no_condition_as_a_value():
    tree = sqlglot.parse_one(f"SELECT {everything()[0].to_sql('SQL Server')}", read="tsql")
    parents = {type(own.parent).__name__ for own in tree.find_all(sqlglot.exp.Predicate, sqlglot.exp.Connector)}
    assert parents <= {"If", "And", "Or", "Not", "Paren"}
    assert not tree.find(sqlglot.exp.Boolean)
    assert "Infinity" not in tree.sql("tsql")


def test_the_python_module_stands_alone_and_reads_text(tmp_path):
    model, data = quiet_fit(training(), "y ~ x * g + flag + C(i) + rcs(z, 3)"), training()
    (tmp_path / "scorer.py").write_text(model.to_python())
    ast.parse(model.to_python(), feature_version=(3, 8))
    data.to_csv(tmp_path / "rows.csv", index=False)
    code = "import csv, scorer; print([*map(scorer.predict_proba, csv.DictReader(open('rows.csv')))])"
    printed = subprocess.check_output([sys.executable, "-S", "-E", "-c", code], cwd=tmp_path, text=True)
    assert_allclose(ast.literal_eval(printed), model.predict_proba(data))
    with pytest.raises(ValueError, match="'x' should hold a plain number, but has 'many'"):
        python_module(model)["predict_proba"](data.iloc[0].to_dict() | {"x": "many"})


def test_the_python_module_keeps_a_decimal_comma(tmp_path):
    training().to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    model = lk.fit(tmp_path / "rows.csv", "y ~ x")
    predict_proba = python_module(model)["predict_proba"]
    assert (
        predict_proba({"x": "1,5"}) == predict_proba({"x": 1.5}) == pytest.approx(model.predict_proba({"x": [1.5]})[0])
    )
    with pytest.raises(ValueError, match="plain number"):
        predict_proba({"x": "1.500"})


def test_hashes_are_for_python_alone(tmp_path):
    model = quiet_fit(
        training().eval("g = g.mask(i == 1)"), "y ~ hash(g, i, bits=4):x + hash(j)", alpha=0.01, missing="indicator"
    )
    assert_agrees(model, awkward_rows(), but=RUNTIMES.keys() - {"python"})
    for export in model.to_sql, lambda: model.to_onnx(tmp_path / "model.onnx"):
        with pytest.raises(lk.DataError, match=r"cannot express hash\(\).*to_python"):
            export()
    assert not [*tmp_path.iterdir()]


@needs_onnx_runtime
def test_onnx_inputs_and_outputs():
    data = training().rename(columns={"x": "probability", "z": "Add1"})
    session = onnx_session(quiet_fit(data, "y ~ probability + g + Add1 + C(i) + flag"))
    kinds = {"probability": "double", "g": "string", "Add1": "double", "i": "double", "flag": "double"}
    assert {own.name: (own.type, own.shape) for own in session.get_inputs()} == {
        name: (f"tensor({kind})", ["rows", 1]) for name, kind in kinds.items()
    }
    for count in 0, 1:
        feed = {
            name: data[[name]][:count].to_numpy(float if kind == "double" else object) for name, kind in kinds.items()
        }
        assert session.run(None, feed)[0].shape == (count, 1)


@needs_onnx_runtime
def test_onnx_does_not_take_a_padded_cell_for_unseen_among_very_many_levels():
    data = training(9000).assign(g=[f"level {code}" for code in range(4500)] * 2)
    model = quiet_fit(data, "y ~ I(g == 'level 7')", alpha=0.01)
    found = RUNTIMES["onnx"](model, pa.table({"g": ["level 7", "new", " level 7", " "]})).ravel()
    assert_allclose(found, [*model.predict_proba({"g": ["level 7", "new"]}), np.nan, np.nan])


def test_command_line_exports(tmp_path):
    (model := lk.fit(training(), "y ~ g + x")).save(path := tmp_path / "model.json")
    model.to_onnx(tmp_path / "expected.onnx")

    def run(*words):
        return CliRunner().invoke(app, ["export", str(path), *map(str, words)])

    assert run("--to", "python").stdout == model.to_python()
    assert run("--to", "sql", "--dialect", "spark", "-o", tmp_path / "a.sql").stdout == ""
    assert (tmp_path / "a.sql").read_bytes().decode() == model.to_sql("spark") + "\n"
    assert run("--to", "onnx", "-o", tmp_path / "a.onnx").exit_code == 0
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "expected.onnx").read_bytes()
    for words in ["--to", "onnx"], ["--dialect", "mysql"], ["--to", "sql", "--dialect", "oracle"], ["-o", path]:
        assert run(*words).exit_code == 2, words


@pytest.mark.parametrize(
    "term", ["woe(x)", "bin(x, cuts=[0.7, 1.1])", "I(x > 1.1) + I(0.7 <= x) + I(x == 2.3)", "C(x) + log(x)"]
)
def test_single_precision_values_meet_cuts_and_constants_as_in_scoring(term):
    data = training().eval("y = 1 * (x + i / 4 > 3)").round({"x": 1})
    assert_agrees(quiet_fit(data, f"y ~ {term}", alpha=0.01), data[["x"]].astype(np.float32))


def test_bins_of_numbers_that_are_stored_as_text():
    model = quiet_fit(training().eval("x = x * 10").eval("y = 1 * (x + 3 * i > 35)"), "y ~ woe(x)")
    with pytest.warns(lk.DataWarning, match="no training row"):
        expected = model.predict_proba({"x": [5, 22.5, 100, None]})
    for name in RUNTIMES.keys() & {"sqlite", "shared SQL in sqlite", "mariadb", "python"}:
        assert_allclose(RUNTIMES[name](model, pa.table({"x": ["5", "22.5", "100", "?"]})).ravel(), expected)


@pytest.mark.parametrize("term", ["g", "woe(g)"])
def test_na_is_missing_as_in_a_file(term):
    model = quiet_fit(training().eval("g = g.mask(i < 3)"), f"y ~ {term}", missing="indicator")
    assert_agrees(model, {"g": ["NA", "a"]}, model.predict_proba({"g": [None, "a"]}))


def test_names_that_differ_only_in_case():
    model = lk.fit(training().rename(columns={"z": "X"}), "y ~ x + X")
    assert '"X"' in model.to_sql("postgres")
    with pytest.raises(lk.DataError, match="for one column"):
        model.to_sql()
