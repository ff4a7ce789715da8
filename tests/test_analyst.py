"""From a spreadsheet to held-out figures, on the command line."""

import datetime
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.app import app

from .parted import customers

DATA = customers(600)[["age", "town", "rooms", "y"]][:400]
EXPECTED = lk.fit(DATA, "y").coef


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    DATA.to_csv("rows.csv", index=False)


def run(*arguments, **options):
    return CliRunner().invoke(app, arguments, catch_exceptions=False, **options)


def fitted(*arguments, **options):
    return json.loads(run("fit", *arguments, "--json", **options).stdout)


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save("book.xlsx")
    return "book.xlsx"


ROWS = [list(DATA), *DATA.to_numpy().tolist()]


def test_a_sheet_with_a_title_a_margin_and_empty_rows():
    rows = [
        [],
        [None, "Customers, 2026"],
        [],
        *([None, *row] for row in ROWS[:50]),
        [],
        *([None, *row] for row in ROWS[50:]),
    ]
    assert_allclose(lk.fit(workbook(data=rows), "y").coef, EXPECTED)
    book = workbook(notes=[["Simulated"]], data=rows)
    for sheet in ("data", "2"):
        assert_allclose(list(fitted(book, "y", "--sheet", sheet)["coef"].values()), EXPECTED)


@pytest.mark.parametrize(
    ("sheets", "options", "message"),
    [
        ({"north": ROWS, "south": ROWS}, {}, "like tables in the sheets 'north' and 'south'"),
        ({"north": ROWS}, {"sheet": "nort"}, "Did you mean 'north'"),
        ({"data": [*ROWS[:9], ["old", "Bø", 1, "no"], *ROWS[9:]]}, {}, "row 10 of the sheet has 'old'"),
        (
            {"data": [["day", "y"], *([datetime.date(2026, 1, 1 + i % 28), i % 2] for i in range(99))]},
            {},
            "holds dates",
        ),
    ],
)
def test_faults_in_a_sheet(sheets, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(workbook(**sheets), "y", **options)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_standard_input(encoding):
    text = "\ufeff" * encoding.endswith("be") + DATA.to_csv(sep=";", decimal=",", index=False)
    assert_allclose(list(fitted("-", "y", input=text.encode(encoding))["coef"].values()), EXPECTED)


def test_a_fault_in_standard_input_names_it():
    assert "Line 3 of the input has 1 field" in run("fit", "-", "y", input="x,y\n1,0\n2\n3,1\n").stderr


def test_fold_case():
    typed = DATA.assign(town=DATA.town.where(DATA.index % 5 > 0, DATA.town.str.upper()))
    with pytest.warns(lk.DataWarning, match="--fold-case"):
        lk.fit(typed, "y ~ age + town", alpha=0.1)
    lk.fit(typed, "y", fold_case=True).save("model.json")
    model = lk.load("model.json")
    pd.testing.assert_series_equal(model.coef, EXPECTED)
    assert model.encoder.variables[1].spellings["BØ"] == "Bø"
    assert "'BØ' as 'Bø'" in " ".join(model.summary().split())
    assert_allclose(model.predict_proba(DATA.assign(town=DATA.town.str.lower())), model.predict_proba(DATA))


def test_drop_and_categorical():
    assert list(fitted("rows.csv", "y", "--drop", "age, town", "--categorical", "rooms")["coef"]) == [
        "Intercept",
        *(f"rooms[T.{count}]" for count in (2, 3, 4)),
    ]
    assert "Did you mean 'town'" in run("fit", "rows.csv", "y", "--drop", "twon").stderr
    assert "both dropped and in the formula" in run("fit", "rows.csv", "y ~ age", "--drop", "age").stderr


def test_a_test_file():
    DATA[:300].to_csv("train.csv", index=False)
    DATA[300:].to_csv("test.csv", index=False)
    found = fitted("train.csv", "y", "--test", "test.csv", "--report", "report.html")["test"]
    assert found["auc"] == pytest.approx(lk.fit(DATA[:300], "y").evaluate(DATA[300:])["auc"])
    assert run("fit", "train.csv", "y", "--test", "test.csv", "--save", "test.csv").exit_code == 2


def test_a_holdout_is_stratified_seeded_and_not_fitted():
    found = fitted("rows.csv", "y ~ 1", "--holdout", "0.25")
    fitted_events = 300 / (1 + np.exp(-found["coef"]["Intercept"]))
    assert (found["n_rows"], found["test"]["n_rows"]) == (300, 100)
    assert fitted_events + 100 * found["test"]["event_rate"] == pytest.approx((DATA.y == "yes").sum())
    assert found["test"]["event_rate"] == pytest.approx((DATA.y == "yes").mean(), abs=0.01)
    first, again, other = (fitted("rows.csv", "y", "--holdout", "0.25", "--seed", seed)["coef"] for seed in "001")
    assert first == again != other


def test_lasso_and_several_classes():
    found = fitted("rows.csv", "y", "--alpha", "cv", "--l1-ratio", "1", "--bound", "age=0:", "--plot-path", "path.png")
    assert found["alpha"] == lk.fit(DATA, "y", alpha="cv", l1_ratio=1, bounds={"age": "positive"}).alpha
    DATA.assign(town=DATA.town.replace("Ås", "=Ås")).to_csv("rows.csv", index=False)
    assert "age" in fitted("rows.csv", "town ~ age", "--save", "model.json")["coef"]["Bø"]
    run("predict", "model.json", "rows.csv", "-o", "scores.csv")
    scores = pd.read_csv("scores.csv")
    assert_allclose(scores.filter(like="probability_").sum(axis=1), 1)
    assert "=Ås" in set(scores.town) - set(scores.prediction)
    assert "precision" in run("evaluate", "model.json", "rows.csv").stdout


def test_full_width_letters_and_digits():
    wide = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
    typed = DATA.astype(str)
    typed.iloc[::7] = typed.iloc[::7].map(lambda cell: cell.translate(wide))
    typed.to_csv("typed.csv", index=False)
    model = lk.fit("typed.csv", "y")
    pd.testing.assert_series_equal(model.coef, EXPECTED)
    assert_allclose(model.predict_proba("typed.csv"), model.predict_proba(DATA))
    assert model.evaluate("typed.csv")["n_rows"] == len(DATA)


def test_a_stray_full_stop_is_named():
    with pytest.warns(lk.DataWarning, match="'Bø' and 'Bø.'".replace(".", r"\.")):
        lk.fit(DATA.assign(town=["Bø.", *DATA.town[1:]]), "y", alpha=0.1)
