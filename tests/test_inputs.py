"""No row is misread, mispaired or left out."""

import io
import tracemalloc
import zipfile
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.data.files.options import FileOptions
from logitkit.data.holdout import Holdout
from logitkit.data.opening import Request, open_parts

from .support import T, simulate

X, Y = simulate(3000, 2)
ROWS = pd.DataFrame({"y": Y * 1, "x": X[:, 0].round(4), "z": X[:, 1].round(4)})
SLOPE = np.log(6)
GRADES = pd.DataFrame(
    {"g": np.repeat(["low", "mid", "high"], 40), "y": np.arange(120) % 40 < np.repeat([10, 20, 30], 40)}
)
GRADES = GRADES[::-1].reset_index(drop=True)
ORDER = ["low", "mid", "high"]


@pytest.mark.parametrize(
    "call",
    [
        lambda rows, model: lk.fit(rows[["x"]], ROWS.y),
        lambda rows, model: lk.fit(rows, "y ~ x", weights=ROWS.z.abs()),
        lambda rows, model: lk.fit(rows, "y ~ x", cluster=ROWS.z.round()),
        lambda rows, model: lk.fit(X, rows.y, offset=ROWS.z),
        lambda rows, model: lk.fit({"x": rows.x, "y": ROWS.y}, "y"),
        lambda rows, model: model.predict_proba(rows, offset=ROWS.z),
        lambda rows, model: model.evaluate(rows, ROWS.y),
        lambda rows, model: model.margins(rows, ROWS.y),
    ],
)
def test_series_whose_indexes_differ_are_refused(call):
    model = lk.fit(ROWS, "y ~ x", offset="z")
    with pytest.raises(lk.DataError, match=r"indexes of .* differ"):
        call(ROWS.sample(frac=1, random_state=0), model)


def test_a_masked_target_is_missing():
    masked = np.ma.masked_array(ROWS.y, np.arange(3000) < 500)
    with pytest.warns(lk.DataWarning, match="500"):
        assert_allclose(lk.fit(ROWS[["x"]], masked).coef, lk.fit(ROWS[500:], "y ~ x").coef)


def test_dask_columns_of_one_merge_or_one_folder_stay_paired(tmp_path):
    keyed = ROWS.reset_index()
    labels = keyed[["index", "y"]].sample(frac=1, random_state=0).reset_index(drop=True)
    merged = dd.from_pandas(keyed.drop(columns="y"), 6).merge(dd.from_pandas(labels, 5), on="index")
    dd.from_pandas(ROWS, 4).to_parquet(tmp_path)
    for frame in merged, dd.read_parquet(tmp_path):
        assert_allclose(lk.fit(frame[["x", "z"]], frame.y).coef, lk.fit(ROWS, "y").coef)


def test_a_holdout_ignores_the_parts_and_threads(tmp_path):
    ROWS.rename_axis("row").to_csv(path := tmp_path / "rows.csv")

    def side(is_test, memory=None, threads=None):
        request = Request(FileOptions(memory=memory), threads=threads)
        with open_parts(Holdout(path, 0.3, 1, is_test, lambda _: "y"), request) as (datasets, _):
            return np.concatenate(list(datasets.each(lambda part: part.table.numbers("row")))).tolist()

    held_out = side(True)
    assert held_out == side(True, "100kB", 1) == side(True, "300kB", 2)
    assert (len(held_out), sorted(held_out + side(False, "200kB", 4))) == (900, list(range(3000)))
    assert ROWS.y[held_out].sum() == pytest.approx(0.3 * ROWS.y.sum(), abs=1.5)
    assert len(set(np.diff(ROWS.y[ROWS.y == 1].index.get_indexer(held_out)))) > 5


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I((a | b) == 0)", lambda d: (d.a | d.b) == 0),
        ("I((a & b) + a)", lambda d: (d.a & d.b) + d.a),
        ("{(a > 0) & (b == 0)}", lambda d: (d.a > 0) & (d.b == 0)),
        ("exp(`class`)", lambda d: np.exp(d.x)),
        ("exp(`m²`)", lambda d: np.exp(d.x)),
        ("exp(\u00b5g)", lambda d: np.exp(d.x)),
        ("`1`", lambda d: d.x),
        ("abs(`f(0_`)", lambda d: abs(d.x)),
        ("I\uff08x\uff0a\uff0a2\uff09", lambda d: d.x**2),
        ("`\uff08x\uff09`", lambda d: d.x),
    ],
)
def test_a_term_means_what_it_says(term, expected):
    names = ["class", "m²", "\u00b5g", "1", "f(0_", "\uff08x\uff09"]
    data = ROWS.assign(a=(ROWS.x > 0) * 1, b=(ROWS.z > 0) * 1, **dict.fromkeys(names, ROWS.x))
    assert_allclose(lk.fit(data, f"y \uff5e {term}").coef, lk.fit(data.assign(t=expected(data)), "y ~ t").coef)


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("y ~ poly(x, z, degree=2)", "takes one column"),
        ("y ~ hash(x, 3, bits=4)", "takes one column"),
        ("y ~ z + x * x", r"Write I\(x\*\*2\)"),
        ("y ~ I(x & 4)", "not bits"),
        ("y ~ log(x", "not closed"),
        ("y + z ~ x", "cbind"),
        ("cbind(y, z) ~ x", "whole number"),
        ("y ~ cbind(x, z)", "whole target"),
        ("y ~ I(floor(x) & floor(z))", "do not work on bits"),
        ("y + z ~ x", "trials"),
        ("y ~ C(x > 0, levels=[True])", "does not list False"),
    ],
)
def test_a_formula_that_would_surprise_is_explained(formula, cause):
    with pytest.raises(lk.DataError, match=cause):
        lk.fit(ROWS, formula)


def test_weighted_proportions_point_to_trials():
    with pytest.raises(lk.DataError, match="trials"):
        lk.fit({"x": [0, 1], "p": [0.25, 0.6], "n": [40, 30]}, "p ~ x", weights="n")


@pytest.mark.parametrize("form", ["pandas", "unordered", "polars", "arrow", "parquet", "parts", "dask", "formula"])
def test_declared_order_gives_the_reference_and_the_order(form, tmp_path):
    data = GRADES.assign(g=pd.Categorical(GRADES.g, ["unused", *ORDER], ordered=form != "unordered"))
    data.to_parquet(path := tmp_path / "rows.parquet", row_group_size=30)
    given = {
        "polars": pl.from_pandas(GRADES).cast({"g": pl.Enum(ORDER)}),
        "arrow": pa.table(data),
        "parquet": path,
        "parts": path,
        "dask": dd.from_pandas(data, 3),
        "formula": GRADES,
    }.get(form, data)
    options = {"memory": "1kB"} if form == "parts" else {}
    model = lk.fit(given, f"y ~ C(g, levels={ORDER})" if form == "formula" else "y ~ g", **options)
    assert_allclose(model.coef, np.log([1 / 3, 3, 9]))
    model.save(tmp_path / "model.json")
    assert_allclose(lk.load(tmp_path / "model.json").predict_proba({"g": ORDER}), [0.25, 0.5, 0.75])
    assert_allclose(model.margins(GRADES).effect, [0.25, 0.5])


def test_an_order_of_appearance_declares_nothing():
    rows = GRADES[::-1]
    for data in (
        pl.from_pandas(rows).cast({"g": pl.Categorical}),
        {"g": pa.array(rows.g).dictionary_encode(), "y": rows.y},
    ):
        assert list(lk.fit(data, "y").coef.index[1:]) == ["g[T.low]", "g[T.mid]"]


def test_arrow_keeps_what_pandas_meant(tmp_path):
    data = T.assign(q=pd.period_range("2020Q1", periods=2, freq="Q")[T.x.astype(int)]).drop(columns="x")
    data.index = [f"customer{at}" for at in range(len(data))]
    data.to_parquet(tmp_path / "rows.parquet")
    for given in pa.table(data), tmp_path / "rows.parquet":
        assert lk.fit(given, "y").coef[1:].to_dict() == {"q[T.2020Q2]": pytest.approx(SLOPE)}


def test_decimals_and_long_codes_keep_their_value(tmp_path):
    model = lk.fit(T.assign(x=0.35 + T.x), "y ~ I(x > 0.35)")
    assert model.predict_proba(pa.table({"x": [Decimal("0.35")]})) == pytest.approx(0.25)
    T.assign(x=T.x.astype(int) - 9 * 10**18).to_csv(tmp_path / "rows.csv", index=False)
    assert lk.fit(tmp_path / "rows.csv", "y ~ C(x)").coef.iloc[1] == pytest.approx(SLOPE)


@pytest.mark.parametrize("pattern", ["", "**/*.parquet", "*/*/*.parquet"])
@pytest.mark.parametrize("memory", [None, "20kB"])
def test_folders_and_their_partitions(pattern, memory, tmp_path):
    data = ROWS.assign(town=np.resize(["Ås", "a/b", "c d"], 3000), year=np.arange(3000) // 1000)
    pq.write_to_dataset(pa.table(data), root := tmp_path / "run=1", partition_cols=["town", "year"])
    (root / "_SUCCESS").touch()
    expected = lk.fit(data, "y").coef
    assert lk.fit(root / pattern, "y", memory=memory).coef.to_dict() == pytest.approx(expected.to_dict())


@pytest.mark.parametrize("closing", ['a 5" disk', 'size 5"'])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("columns", [["y", "note", "x"], ["note", "y", "x"], ["y", "x", "note"]])
def test_a_stray_quote_swallows_no_rows(closing, end, columns, tmp_path):
    data = ROWS.assign(note="ok").astype(str)[columns]
    data.loc[[500, 510], "note"] = '"Best ever', closing
    (path := tmp_path / "rows.tsv").write_bytes(end.join(map("\t".join, [columns, *data.to_numpy()])).encode())
    with pytest.raises(lk.DataError, match=r"Line 502 .* opens a quote"):
        lk.fit(path, "y ~ x")


@pytest.mark.parametrize(
    "cell", ["12 Main St\nTown, IL, 62701, US", 'a "b"\r\n\r\nc', "one\ntwo ", "w" * 140_000], ids=len
)
@pytest.mark.parametrize("row", [2, 2999])
def test_valid_cells_of_any_length_are_read(cell, row, tmp_path):
    ROWS.assign(note=np.where(ROWS.index == row, np.array(cell, object), "ok")).to_csv(tmp_path / "a.csv", index=False)
    assert lk.fit(tmp_path / "a.csv", "y ~ x").n_rows == 3000


def test_no_size_or_part_guesses_a_decimal_mark(tmp_path, monkeypatch):
    path, amounts = tmp_path / "rows.txt", [f"{1 + at % 9}.{at % 1000:03}" for at in range(11999)]
    pd.concat([ROWS] * 4).assign(x=np.arange(12000) % 7, z=[*amounts, "1.234,5"]).to_csv(path, sep="\t", index=False)
    model = lk.fit(ROWS, "y ~ z")
    clean = np.array([*(amount.replace(".", "") for amount in amounts), 1234.5], float)
    assert_allclose(model.decision_function(path, memory="100kB"), model.decision_function({"z": clean}))
    assert sum(lk.fit(path, "y ~ x", weights="z", memory="100kB").outcome.counts) == pytest.approx(clean.sum())
    ROWS.assign(x=ROWS.index % 7, z=["580", "1.100"] * 1500).to_csv(path, index=False)
    monkeypatch.setattr("logitkit.data.files.delimited.LARGE_BYTES", 0)
    with pytest.raises(lk.DataError, match="--decimal"):
        lk.fit(path, "y")


def workbook(path, rows, merged=(), cover=False):
    book = openpyxl.Workbook()
    if cover:
        for line in "About", "Exported in May":
            book.active.append([line])
    sheet = book.create_sheet("rows")
    for row in rows:
        sheet.append(row)
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(path / "book.xlsx")
    return path / "book.xlsx"


@pytest.mark.parametrize("label", ["Total", "合计", None])
def test_a_sheets_totals_are_no_row(label, tmp_path):
    rows = [("site", "dose", "k", "n"), ("a", 1, 3, 20), ("b", 2, 7, 20), ("c", 3, 12, 20), ("d", 4, 17, 20)]
    with pytest.warns(lk.DataWarning, match="Row 6 of the sheet holds the totals"):
        model = lk.fit(workbook(tmp_path, [*rows, (label, 10, 39, 80)]), "k ~ dose", trials="n")
    assert model.coef.dose == pytest.approx(1.135045, abs=1e-5)  # From statsmodels.


def test_merged_cells_hold_for_each_row_behind_a_cover_sheet(tmp_path):
    data = T.sort_values("x")
    rows = [(None, None, None), (None, "ward", "y"), *[(None, "ab"[int(x)], int(y)) for x, y in zip(data.x, data.y)]]
    with pytest.warns(lk.DataWarning, match="Sheet 'rows' was read"):
        model = lk.fit(workbook(tmp_path, rows, ["B3:B42", "B43:B72"], cover=True), "y")
    assert model.coef.iloc[1] == pytest.approx(SLOPE)


def test_numbers_typed_as_text_show_their_own_decimal_mark(tmp_path):
    data = ROWS[:300].assign(amount=np.resize([800, 2000, 310.125, 1645], 300))
    typed = data.assign(x=data.x.astype(str).str.replace(".", ","), amount=data.amount.replace({2000: "2.000"}))
    path = workbook(tmp_path, [list(typed), *typed.to_numpy().tolist()])
    with pytest.raises(lk.DataError, match=r"'2.000'.*--decimal"):
        lk.fit(path, "y")
    assert_allclose(lk.fit(path, "y", decimal=",").coef, lk.fit(data, "y").coef)


@pytest.mark.parametrize("last", [[True, 0, 0], [1, "Summer", 2], [1, "Total knee", 2], [0, "Total", 2]])
def test_a_row_that_adds_up_by_chance_is_kept(last, tmp_path):
    rows = [
        [at % 3 == 0, last[1] if last[1] else (-1) ** at, int(at < 2) if last[2] else (-1) ** (at // 2)]
        for at in range(20)
    ]
    assert lk.fit(workbook(tmp_path, [["y", "a", "b"], *rows, [bool(last[0]), *last[1:]]]), "y ~ 1").n_rows == 21


@pytest.mark.parametrize("memory", [None, "100kB"])
def test_a_zip_of_one_table(memory, tmp_path):
    with zipfile.ZipFile(path := tmp_path / "rows.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/rows.csv", ROWS.to_csv(index=False))
        archive.writestr("__MACOSX/export/._rows.csv", "")
    assert_allclose(lk.fit(path, "y", memory=memory).coef, lk.fit(ROWS, "y").coef)
    (damaged := tmp_path / "damaged.zip").write_bytes(path.read_bytes()[:900] + bytes(99) + path.read_bytes()[999:])
    with pytest.raises(lk.DataError, match="damaged"):
        lk.fit(damaged, "y", memory=memory)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other.csv", "y")
    with pytest.raises(lk.DataError, match="Unpack it"):
        lk.fit(path, "y")


@pytest.mark.parametrize("ending", ["parquet", "csv"])
def test_only_the_columns_in_use_count_toward_memory(ending, tmp_path):
    rows = ROWS.assign(agent=np.where(ROWS.index % 2, "Mozilla " * 200, "Safari " * 200))
    getattr(rows, f"to_{ending}")(path := tmp_path / f"rows.{ending}", index=False)
    models = [lk.fit(path, formula, memory="3MB") for formula in ("y ~ x", "y ~ . - agent", "y ~ x + agent")]
    assert [bool(model.run.passes) for model in models] == [False, False, True]
    assert len(models[0].margins(path, memory="3MB")) == 1


def test_columns_that_are_not_used_are_not_read(tmp_path):
    ROWS.assign(other=np.arange(3000) * 1.5).to_parquet(path := tmp_path / "rows.parquet")
    chunk = pq.read_metadata(path).row_group(0).column(3)
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    with pytest.raises(lk.DataError, match="cannot be read"):
        lk.fit(path, "y")
    expected = lk.fit(ROWS, "y")
    for data, reading in (
        (path, {}),
        (path, {"memory": "50kB"}),
        (dd.read_parquet(path), {}),
        (pl.scan_parquet(path), {}),
    ):
        model = lk.fit(data, "y ~ . - other", **reading)
        assert_allclose(model.predict_proba(data, **reading), expected.predict_proba(ROWS))
        assert model.evaluate(data, **reading)["auc"] == pytest.approx(expected.evaluate(ROWS)["auc"])


@pytest.mark.parametrize("form", ["table", "file", "file in parts"])
@pytest.mark.long
def test_memory_holds_whatever_the_formula_expands_to(form, tmp_path):
    rows, formula = pd.concat([ROWS] * 20, ignore_index=True), "y ~ poly(x, 9) * poly(z, 9)"
    rows.to_parquet(path := tmp_path / "rows.parquet")
    data, memory = rows if form == "table" else path, "4MB" if form == "file in parts" else "8MB"
    expected = lk.fit(rows, formula, alpha=1e-3)
    lk.fit(data, formula, alpha=1e-3, memory=memory)  # What is loaded once does not count.
    tracemalloc.start()
    try:
        model = lk.fit(data, formula, alpha=1e-3, memory=memory)
        scores = model.decision_function(path, memory=memory)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * len(rows) * model.encoder.n_columns / 4
    assert_allclose(scores, model.decision_function(rows), atol=1e-9)
    assert_allclose(scores, expected.decision_function(rows), rtol=1e-3, atol=1e-5)


def test_dask_arrays_from_separate_runs_of_a_merge_are_refused():
    keyed = ROWS.reset_index()
    merged = dd.from_pandas(keyed.drop(columns="y"), 6).merge(dd.from_pandas(keyed[["index", "y"]], 5), on="index")
    for rows in merged[["x", "z"]], merged[["x", "z"]].values:
        with pytest.raises(lk.DataError, match="separate runs"):
            lk.fit(rows, merged.y.values)
    merged = merged.persist()
    assert_allclose(lk.fit(merged[["x", "z"]].values, merged.y.values).coef, lk.fit(ROWS, "y").coef)


def test_ditto_marks_swallow_no_row(tmp_path):
    lines = ROWS.assign(note="ok").to_csv(index=False).splitlines()
    lines[7:9] = (line.replace("ok", '"') for line in lines[7:9])
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    with pytest.raises(lk.DataError, match="Line 8"):
        lk.fit(tmp_path / "rows.csv", "y ~ x")


def test_partitions_keep_codes_and_fractions_and_skip_temporary_folders(tmp_path):
    data = ROWS.assign(month=np.resize(["01", "02", "10"], 3000), dose=np.resize([0.5, 1], 3000))
    for folder in tmp_path, tmp_path / "_temporary":
        pq.write_to_dataset(pa.table(data), folder, partition_cols=["month", "dose"])
    model = lk.fit(tmp_path / "**/*.parquet", "y")
    assert (model.n_rows, model.coef.to_dict()) == (3000, pytest.approx(lk.fit(data, "y").coef.to_dict()))


def test_an_arrow_columns_own_type_outweighs_what_pandas_noted():
    table = pa.table(T.assign(x=pd.cut(T.x, [-1, 0.5, 2])))
    assert list(lk.fit(table, "y").coef.index) == ["Intercept", "x[T.(0.5, 2.0]]"]
    replaced = table.set_column(table.column_names.index("x"), "x", pa.array(2 * T.x))
    assert lk.fit(replaced, "y").coef.x == pytest.approx(SLOPE / 2)


def test_beside_dask_only_the_estimators_pair_by_position():
    frame, relabelled = dd.from_pandas(ROWS[["x", "z"]], 3), ROWS.y.set_axis(ROWS.index[::-1])
    with pytest.raises(lk.DataError, match="indexes of"):
        lk.fit(frame, relabelled)
    assert_allclose(lk.fit(frame, ROWS.y).coef, lk.fit(ROWS, "y").coef)
    assert_allclose(
        lk.LogisticRegression().fit(frame, relabelled).coef_, lk.LogisticRegression().fit(X.round(4), Y).coef_
    )


@pytest.mark.parametrize("formula", ["cbind(k, f) ~ x", "cbind(k, n - k) ~ x", "cbind(`k`, f) ~ . - n"])
def test_successes_and_failures(formula, tmp_path):
    rows = pd.DataFrame({"x": [0, 1], "k": [10, 20], "f": [30, 10], "n": [40, 30]})
    lk.fit(rows, formula).save(tmp_path / "model.json")
    model, expected = lk.load(tmp_path / "model.json"), lk.fit(rows, "k ~ x", trials="n")
    assert model.coef["x"] == pytest.approx(SLOPE)
    assert model.se["x"] == pytest.approx(np.sqrt(1 / 10 + 1 / 30 + 1 / 20 + 1 / 10))
    assert model.evaluate(rows)["log_loss"] == pytest.approx(expected.evaluate(rows)["log_loss"])
    assert_allclose(model.lr_tests(rows).chisq, expected.lr_tests(rows).chisq)
    assert "successes plus failures" in model.summary()
    with pytest.raises(lk.DataError, match="Leave trials out"):
        lk.fit(rows, formula, trials="n")


@pytest.mark.parametrize(
    "levels",
    [
        ["<5", "5-39", "40-79", "120+"],
        ["$500", "$1,000 to $4,999", "$10,000 or more"],
        ["week 2", "week 10", "week 11"],
        ["(-10, -2]", "(-2, 5]", "(5, 20]", "(20, 100]"],
        ["0.25 mg", "0.5 mg", "2 mg", "10 mg"],
    ],
)
def test_text_is_shown_in_natural_order_and_keeps_its_sorted_reference(levels):
    rows = ROWS.assign(g=np.resize(levels, 3000))
    model, others = lk.fit(rows, "y ~ g"), [level for level in levels if level != min(levels)]
    assert list(model.coef.index[1:]) == list(model.margins(rows).index) == [f"g[T.{level}]" for level in others]
    assert list(pd.read_csv(io.StringIO(model.table("csv"))).level) == levels
    assert_allclose(model.predict_proba(rows), rows.groupby("g").y.transform("mean"))
    assert lk.fit(rows, "g ~ x").classes == [min(levels), *others]


def test_a_target_keeps_its_declared_order():
    rows = ROWS.assign(grade=pd.Categorical(np.resize(ORDER, 3000), ORDER))
    assert (
        lk.fit(rows, "grade ~ x").classes
        == lk.fit(X, rows.grade).classes
        == lk.fit(X, rows.grade.array).classes
        == ORDER
    )
    assert lk.fit(rows, "grade ~ x", reference={"grade": "mid"}).classes == ["mid", "low", "high"]
    assert list(lk.LogisticRegression().fit(rows[["x"]], rows.grade).classes_) == sorted(ORDER)


def test_groups_are_called_by_their_name():
    with pytest.raises(lk.DataError, match="the data and groups"):
        lk.fit(ROWS, "y", alpha="cv", groups=ROWS.z.round()[::-1])
    assert lk.fit(ROWS.assign(firm=ROWS.index % 9), "y", alpha="cv", alphas=3, groups="firm").roles == {
        "groups": "firm"
    }


@pytest.mark.parametrize(
    ("write", "unit", "delimiter"),
    [
        ("{:.2f}%".format, "%", ","),
        (lambda value: f"{value:.2f} %".replace(".", ","), "%", ";"),
        (lambda value: f"{'-' * (value < 0)}${abs(value):,.2f}", "$", ","),
        (lambda value: f"(${-value:,.2f})" if value < 0 else f" ${value:,.2f} ", "$", ","),
        (lambda value: f"$ ({-value:,.2f})" if value < 0 else f"$ {value or '-'}", "$", ","),
        (lambda value: f"{value:_.2f}\N{NO-BREAK SPACE}€".replace(".", ",").replace("_", "."), "€", ";"),
    ],
)
def test_percentages_and_amounts_are_numbers(write, unit, delimiter, tmp_path):
    clean = ROWS.assign(z=(900 * ROWS.z).round(2))
    clean.assign(x=0, z=clean.z.map(write)).to_csv(path := tmp_path / "rows.csv", sep=delimiter, index=False)
    expected = lk.fit(clean, "y ~ z")
    for reading in {}, {"memory": "20kB"}:
        lk.fit(path, "y ~ z", **reading).save(tmp_path / "model.json")
        model = lk.load(tmp_path / "model.json")
        assert_allclose(model.predict_proba(path, **reading), expected.predict_proba(clean))
        assert_allclose(model.coef, expected.coef, rtol=1e-6)
        assert f"Units       z in {unit}" in model.summary()
    assert f"z ({unit})" in model.table("csv")
    assert_allclose(lk.fit(pd.read_csv(path, sep=delimiter), "y ~ z").coef, expected.coef, rtol=1e-6)


def test_a_model_keeps_the_decimal_mark_for_cells_that_prove_none(tmp_path):
    clean = ROWS.assign(x=ROWS.x.round(2), z=5000 + (900 * ROWS.z).round(-1).astype(int))
    written = clean.assign(x=clean.x.map("{}%".format).str.replace(".", ","), z=clean.z.map("{:,} €".format))
    written.assign(z=written.z.str.replace(",", ".")).to_csv(tmp_path / "rows.csv", sep=";", index=False)
    model = lk.fit(tmp_path / "rows.csv", "y ~ z")
    assert_allclose(model.predict_proba({"z": ["6.500 €"]}), lk.fit(clean, "y ~ z").predict_proba({"z": [6500]}))
    (tmp_path / "new.csv").write_text("z\n6.500\n")
    with pytest.raises(lk.DataError, match="decimals or thousands"):
        model.predict_proba(tmp_path / "new.csv")
    assert model.evaluate(tmp_path / "rows.csv", 1)["n_rows"] == 3000


def test_a_unit_is_never_guessed(tmp_path):
    def fitted(form):
        ROWS.assign(z=ROWS.z.map(form.format)).to_csv(tmp_path / "rows.csv", index=False)
        return lk.fit(tmp_path / "rows.csv", "y ~ z")

    plain, percent, dollars = map(fitted, ["{}", "{}%", "${}"])
    expected = plain.predict_proba({"z": [1.5]})
    for model, cell in (percent, "1.5%"), (dollars, "$1.50"), (dollars, 1.5), (plain, "$1.5"):
        assert_allclose(model.predict_proba({"z": [cell]}), expected)
    for model, cell in (percent, 0.015), (plain, "1.5%"), (dollars, "€1.5"), (dollars, "1.5%"):
        with pytest.raises(lk.DataError, match="in the fit, and has"):
            model.predict_proba({"z": [cell]})
    ROWS.assign(z=ROWS.z.map("{}%".format).mask(ROWS.index == 7, "0.05")).to_csv(tmp_path / "rows.csv", index=False)
    with pytest.raises(lk.DataError, match=r"numbers in %, but line 9 has '0\.05'"):
        lk.fit(tmp_path / "rows.csv", "y ~ z")


def test_hidden_rows_are_named(tmp_path):
    book = openpyxl.Workbook()
    book.active.row_dimensions[2].hidden = True
    sheet = book.create_sheet("rows")
    for row in [["y", "x", "z"], *ROWS[:60].to_numpy().tolist()]:
        sheet.append(row)
    sheet.row_dimensions[5].hidden = sheet.row_dimensions[9].hidden = True
    book.save(tmp_path / "rows.xlsx")
    with pytest.warns(lk.DataWarning, match="2 hidden rows, from row 5"):
        assert lk.fit(tmp_path / "rows.xlsx", "y").n_rows == 60


@pytest.mark.parametrize("reading", [{}, {"memory": "20kB"}])
def test_hive_folders_give_text_files_their_columns(reading, tmp_path):
    rows = ROWS.assign(year=2020 + ROWS.index % 3, site=np.where(ROWS.index % 2, "01", "02"))
    for (year, site), own in rows.groupby(["year", "site"]):
        (folder := tmp_path / f"year={year}" / f"site={site}").mkdir(parents=True)
        own[["y", "x", "z"]].to_csv(folder / "part.csv", index=False)
    pd.testing.assert_series_equal(lk.fit(tmp_path, "y", **reading).coef, lk.fit(rows, "y").coef, rtol=1e-6)
