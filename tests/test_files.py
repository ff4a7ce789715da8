"""A file as people save it gives the clean file's result, or a message that names the cause."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import dump_svmlight_file

import logitkit as lk

from .support import quiet_fit, simulate

X, y = simulate(60, 2)
TABLE = pd.DataFrame({"size": X[:, 0].round(2), "count": (X[:, 1] * 9).astype(int), "kind": ["é", "b", "c"] * 20})
TABLE["y"] = np.where(y, "yes", "no")
CLEAN, EXPECTED = TABLE.to_csv(index=False), lk.fit(TABLE, "y").coef


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def with_line(number, line):
    lines = CLEAN.splitlines()
    return "\n".join([*lines[: number - 1], line, *lines[number - 1 :]])


FORMS = {
    "clean": CLEAN,
    "tabs": TABLE.to_csv(index=False, sep="\t"),
    "bars": TABLE.to_csv(index=False, sep="|"),
    "spaces": TABLE.to_csv(index=False, sep=" "),
    "aligned": "".join(f"  {line.replace(',', ' ' * (1 + at % 3))} \r\n" for at, line in enumerate(CLEAN.splitlines())),
    "single-quoted names": "'size','count','kind','y'\n" + CLEAN.partition("\n")[2],
    "decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TABLE.to_csv(index=False, decimal=","),
    "all quoted": TABLE.to_csv(index=False, quoting=1),
    "row numbers": TABLE.to_csv(),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "padding": CLEAN.replace(",", " , "),
    "title": "Loans\n\n" + CLEAN,
    "padded title": "Loans,,,\n,,,\n" + CLEAN,
    "empty rows": with_line(9, "\n,,,\n  ") + "\n\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "target spellings": CLEAN.replace("yes", "YES ", 5).replace("no", "No", 7),
    "decomposed accent": CLEAN.replace("é", "e\u0301", 9),
    "missing number": with_line(9, "N/A,1,b,no"),
    "missing target": with_line(9, "0.5,1,b,N/A"),
    "one padded number": CLEAN.replace(",1,", ",001,", 1),
    "missing level from R": with_line(9, "0.5,1,NA,no"),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_result_as_the_table(form, write):
    pd.testing.assert_series_equal(quiet_fit(write(FORMS[form]), "y").coef, EXPECTED)


def test_other_containers(write, tmp_path):
    TABLE.set_index(TABLE.index[::-1].astype(str)).to_parquet(tmp_path / "data.parquet")
    write(TABLE[:25].to_csv(index=False), "part1.csv")
    write(TABLE[25:].iloc[:, ::-1].to_csv(index=False), "part2.csv")
    for path in tmp_path / "data.parquet", write(gzip.compress(CLEAN.encode()), "data.csv.gz"), tmp_path / "part*.csv":
        pd.testing.assert_series_equal(lk.fit(path, "y").coef, EXPECTED)


@pytest.mark.parametrize("encoding", ["cp1252", "gbk"])
def test_other_encodings_must_be_named(encoding, write):
    path = write(CLEAN.encode(encoding))
    with pytest.raises(lk.DataError, match="--encoding"):
        lk.fit(path, "y")
    pd.testing.assert_series_equal(lk.fit(path, "y", encoding=encoding).coef, EXPECTED)


@pytest.mark.parametrize("target", ["c4", "4", "last"])
def test_no_header(target, write):
    assert_allclose(lk.fit(write(TABLE.to_csv(index=False, header=False)), target).coef, EXPECTED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_line(9, "0.5,b,no"), "Line 9 .* 3 fields, but the first row has 4"),
        (with_line(9, "0.5,1,b,no,7"), "Line 9 .* 5 fields"),
        (with_line(9, '0.5,1,b,"no'), "Line 9 .* opens a quote"),
        ("\n" + with_line(9, "\n0.5,twelve,b,no"), "'count' should hold numbers, but line 11 has 'twelve'"),
        (with_line(9, "inf,1,b,no"), "'size' is infinity in line 9"),
        (TABLE.assign(size=[f"{n} kg" for n in range(20)] * 3).to_csv(index=False), "'size' should hold numbers"),
        (TABLE.assign(size=[f"2020-01-{n + 1:02}" for n in range(20)] * 3).to_csv(index=False), "'size' holds dates"),
        (TABLE.assign(size=["1,250", "2,500"] * 30).to_csv(index=False), "line 2 has '1,250'.*--decimal"),
        (TABLE.assign(size=["1.250", "2.500"] * 30).to_csv(index=False, sep=";"), "line 2 has '1.250'.*--decimal"),
        (TABLE.assign(size=["580", "1.100"] * 30).to_csv(index=False), "line 3 has '1.100'.*--decimal"),
        (TABLE.assign(size=[*range(20), *["<1"] * 40]).to_csv(index=False), "line 22 has '<1'"),
        (TABLE.to_csv(index_label=False), "one field fewer"),
        (TABLE.to_csv(index=False, sep=":"), "--delimiter"),
        ("<stata_dta><header>", "cannot be read as a Stata file"),
        ("SQLite format 3", "is an SQLite database"),
        ("", "is empty"),
        ("size,y", "no rows"),
        ("1 1:2\n0 1:x\n1 2:1\n", "Line 2 .* not in LIBSVM form"),
    ],
)
def test_message_names_the_place(content, message, write):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(write(content), "y")


def test_codes_stay_codes(write):
    codes = TABLE[["y"]].assign(zip=["01234", "10001", "02134"] * 20, region=["EU", "NA"] * 30)
    with pytest.warns(lk.DataWarning, match="'NA' is read as a value"):
        model = lk.fit(write(codes.to_csv(index=False)), "y")
    assert_allclose(model.predict_proba(codes.assign(zip=codes.zip.astype(int))), model.predict_proba(codes))
    assert list(model.coef.index[1:]) == ["zip[T.02134]", "zip[T.10001]", "region[T.NA]"]
    assert_allclose(model.predict_proba(write("region,zip\nNA,10001\n")), model.predict_proba(codes[1:2]))


def test_another_column_does_not_change_the_decimal_mark(write):
    table = TABLE.assign(size=1.001 + np.arange(60) % 9 / 500, answers=["1,2", "3"] * 30)
    assert_allclose(
        lk.fit(write(table.to_csv(index=False, float_format="%.3f")), "y ~ size").coef, lk.fit(table, "y ~ size").coef
    )


def test_codes_that_are_equal_as_numbers(write):
    assert (
        lk.fit(write(TABLE.assign(kind=["1.1", "1.10", "1.2"] * 20).to_csv(index=False)), "y ~ C(kind)").coef.size == 3
    )


def test_header_of_years_and_no_header_above_words(write):
    assert lk.fit(write(CLEAN.replace("size,count", "2019,2020")), "y").n_rows == 60
    assert lk.fit(write(TABLE[["kind", "y"]].to_csv(index=False, header=False)), "last").n_rows == 60


def test_parquet_keeps_what_pandas_knew(tmp_path):
    table = TABLE.assign(kind=pd.Categorical([1, 2, 3] * 20)).set_index("count")
    table.to_parquet(tmp_path / "data.parquet")
    pd.testing.assert_series_equal(lk.fit(tmp_path / "data.parquet", "y").coef, lk.fit(table, "y").coef)


@pytest.mark.parametrize(
    "column",
    [
        pd.cut(TABLE["size"], [-9, 0, 0.5, 9]),
        pd.Series(pd.period_range("2020-01", periods=3, freq="M").repeat(20)),
        pd.Series(pd.date_range("2020-01-01", periods=3).repeat(20)),
        np.float32([0.1, 0.2, 0.3] * 20),
    ],
)
def test_levels_are_the_same_in_a_tables_own_csv(column, write):
    table = TABLE.assign(kind=column)
    model = lk.fit(table, "y ~ C(kind)")
    assert_allclose(model.predict_proba(write(table.to_csv(index=False))), model.predict_proba(table))


def test_late_decimals_and_grouped_thousands(write):
    table = pd.DataFrame({"x": np.arange(40_000.0) % 900, "y": np.arange(40_000) % 7 == 0})
    table.loc[39_999, "x"] = 1033.5
    text = re.sub(r"\.0,", ",", table.to_csv(index=False)).replace("1033.5", '"1,033.5"')
    assert_allclose(lk.fit(write(text), "y").coef, lk.fit(table, "y").coef, rtol=1e-12)


@pytest.mark.parametrize("zero_based", [True, False])
def test_libsvm(zero_based, tmp_path):
    dump_svmlight_file(X * (X > 0), 2 * y - 1, str(tmp_path / "data"), zero_based=zero_based, comment="simulated")
    assert_allclose(lk.fit(tmp_path / "data").coef, lk.fit(X * (X > 0), y).coef)


def test_libsvm_model_remembers_its_index_base_and_width(write):
    model = lk.fit(write("1 0:1 2:5\n0 1:1\n"), alpha=0.1)
    assert_allclose(model.predict_proba(write("1 2:5\n")), model.predict_proba([[0, 0, 5]]))
    assert_allclose(model.predict_proba(write("1 1:2\n0\n")), model.predict_proba([[0, 2, 0], [0, 0, 0]]))
    with pytest.warns(lk.DataWarning, match="above the model's last"):
        assert_allclose(model.predict_proba(write("1 1:2 9:1\n")), model.predict_proba([[0, 2, 0]]))
