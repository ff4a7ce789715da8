"""Files of Stata, SPSS and SAS."""

import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.app import app

from .support import simulate

pytestmark = pytest.mark.filterwarnings("ignore:Left out:logitkit.DataWarning")
X, Y = simulate(900, 2)
GRADES = {1: "low", 2: "mid", 3: "high"}
CODED = pd.DataFrame({"y": Y * 1, "x": X[:, 0], "grade": 1 + np.arange(900) % 3, "age": 20 + np.arange(900) % 50})
LABELS = {"y": {0: "well", 1: "ill"}, "grade": GRADES | {9: "refused"}}
CLEAN = CODED.assign(grade=pd.Categorical(CODED.grade.map(GRADES), GRADES.values()))


def written(folder, ending, rows=CODED, labels=LABELS, **settings):
    write = getattr(pyreadstat, f"write_{ending}")
    write(
        rows,
        path := folder / f"rows.{ending}",
        column_labels={"x": "Dose in mg"},
        variable_value_labels=labels,
        **settings,
    )
    return path


@pytest.mark.parametrize("reading", [{}, {"memory": "5kB"}])
@pytest.mark.parametrize(
    ("ending", "settings"), [("dta", {"version": 10}), ("dta", {}), ("sav", {}), ("sav", {"compress": True})]
)
def test_labels_give_the_levels_their_order_and_the_event(ending, settings, reading, tmp_path):
    path = written(tmp_path, ending, **settings)
    model, expected = lk.fit(path, "y", **reading), lk.fit(CLEAN, "y")
    pd.testing.assert_series_equal(model.coef, expected.coef, rtol=1e-6)
    assert (model.event, bool(model.run.passes)) == ("ill", bool(reading))
    assert model.evaluate(path, **reading)["auc"] == pytest.approx(expected.evaluate(CLEAN)["auc"])
    assert "x is 'Dose in mg'" in model.summary()
    assert "| Dose in mg |" in model.table()


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_a_formula_and_an_event_may_use_the_codes(ending, tmp_path):
    path = written(tmp_path, ending)
    for formula, coded in ("I(grade > 1)",) * 2, ("I(grade == 'mid')", "I(grade == 2)"), ("C(age)",) * 2:
        assert_allclose(lk.fit(path, f"y ~ {formula}").coef, lk.fit(CODED, f"y ~ {coded}").coef, atol=1e-8)
    assert lk.fit(path, "y ~ x", event=0).event == "well"
    assert lk.fit(path, "grade ~ x").classes == ["low", "mid", "high"]
    by_code = lk.fit(CODED, "y ~ C(grade)")
    assert_allclose(by_code.predict_proba(path), by_code.predict_proba(CODED))


def test_an_event_is_not_guessed_from_other_codes(tmp_path):
    with pytest.raises(lk.DataError, match="either could be the event"):
        lk.fit(written(tmp_path, "dta", CODED.assign(y=CODED.y + 1), {"y": {1: "case", 2: "control"}}), "y")


@pytest.mark.parametrize("reading", [{}, {"memory": "5kB"}])
@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_missing_codes_are_missing(ending, reading, tmp_path):
    is_refused = CODED.index % 10 == 0
    if ending == "sav":
        path = written(
            tmp_path, ending, CODED.assign(grade=CODED.grade.mask(is_refused, 9)), missing_ranges={"grade": [9]}
        )
    else:
        rows, labels = (
            CODED.assign(grade=CODED.grade.astype(object).mask(is_refused, "a")),
            {"grade": GRADES | {"a": "refused"}},
        )
        path = written(tmp_path, ending, rows, labels, missing_user_values={"grade": ["a"]})
    pd.testing.assert_series_equal(lk.fit(path, "y", **reading).coef, lk.fit(CLEAN[~is_refused], "y").coef, rtol=1e-6)


@pytest.mark.parametrize("reading", [{}, {"memory": "5kB"}])
def test_a_number_with_a_few_labels_stays_a_number(reading, tmp_path):
    path = written(tmp_path, "dta", CODED.sort_values("age"), {"age": {69: "69 or older"}})
    with pytest.warns(lk.DataWarning, match="only some of its values have labels: '69 = 69 or older'"):
        assert_allclose(lk.fit(path, "y ~ age", **reading).coef, lk.fit(CODED, "y ~ age").coef, rtol=1e-6)


def test_values_that_share_a_label_stay_apart(tmp_path):
    model = lk.fit(written(tmp_path, "dta", labels={"grade": {1: "low", 2: "other", 3: "other"}}), "y ~ grade")
    assert model.names[1:] == ["grade[T.other (2)]", "grade[T.other (3)]"]


@pytest.mark.parametrize("version", [5, 8])
def test_sas_transport_files_on_the_command_line(version, tmp_path):
    pyreadstat.write_xport(CODED, path := tmp_path / "rows.xpt", file_format_version=version)
    model, scores = tmp_path / "model.json", tmp_path / "scores.csv"
    for arguments in ["fit", path, "y ~ x + C(grade)", "--save", model], ["predict", model, path, "-o", scores]:
        assert CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).exit_code == 0
    expected = lk.fit(CODED, "y ~ x + C(grade)")
    assert lk.load(model).names == expected.names
    assert_allclose(pd.read_csv(scores).probability, expected.predict_proba(CODED))


@pytest.mark.parametrize("ending", ["dta", "sav"])
def test_a_file_that_is_cut_short_is_refused(ending, tmp_path):
    path = written(tmp_path, ending)
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(lk.DataError, match="cannot be read as a"):
        lk.fit(path, "y")


def test_only_spss_and_sas_need_the_extra(tmp_path, monkeypatch):
    stata, spss = written(tmp_path, "dta"), written(tmp_path, "sav")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    assert lk.fit(stata, "y").n_rows == 900
    with pytest.raises(lk.DataError, match="extra, readstat"):
        lk.fit(spss, "y")


@pytest.mark.parametrize("reading", [{}, {"memory": "5kB"}])
def test_a_new_code_spoils_only_its_own_row(reading, tmp_path):
    model = lk.fit(written(tmp_path, "dta"), "y ~ grade")
    with pytest.warns(lk.DataWarning, match="1 of 900 rows"):
        scores = model.predict_proba(written(tmp_path, "dta", CODED.assign(grade=[*CODED.grade[:-1], 7])), **reading)
    assert_allclose(scores[:-1], model.predict_proba(CLEAN)[:-1])


def test_codes_stand_in_for_labels(tmp_path):
    lk.fit(written(tmp_path, "dta"), "y ~ grade", reference={"grade": 2}).save(tmp_path / "model.json")
    CODED.to_csv(tmp_path / "codes.csv", index=False)
    model, expected = lk.load(tmp_path / "model.json"), lk.fit(CLEAN, "y ~ grade", reference={"grade": "mid"})
    assert model.names == expected.names
    for rows in CODED, tmp_path / "codes.csv":
        assert model.evaluate(rows)["log_loss"] == pytest.approx(expected.evaluate(CLEAN)["log_loss"])


def test_a_category_never_turns_into_a_slope(tmp_path):
    with pytest.raises(lk.DataError, match="is a category, but the formula also computes"):
        lk.fit(written(tmp_path, "dta"), "y ~ grade + I(grade == 1):x")


def test_an_old_stata_file_in_another_encoding(tmp_path):
    towns = np.where(CODED.index % 2, "北京", "上海")
    CODED.assign(town=[own.encode("gbk").decode("latin-1") for own in towns]).to_stata(tmp_path / "rows.dta")
    assert lk.fit(tmp_path / "rows.dta", "y ~ town", encoding="gbk").names[1] == "town[T.北京]"
