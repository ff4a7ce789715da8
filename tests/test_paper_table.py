import csv
import io

import docx
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import logitkit as lk

from .support import T, dataset, quiet_fit


def model(level):
    return lk.fit(T.assign(x=T.x.map({0: "!", 1: level})), "y")


def test_markdown():
    assert model("<b>|*").table().splitlines()[2:] == [
        r"| x | \! | 1.00 (reference) |  |  |",
        r"|  | \<b\>\|\* | 6.00 | 2.11 to 17.03 | \<0.001 |",
    ]


def test_latex():
    assert r" & 5\% \& \textbackslash{}x\_1 & 6.00 & 2.11 to 17.03 & \textless{}0.001 \\" in model(r"5% & \x_1").table(
        "latex"
    )


def test_csv_keeps_formulas_as_text():
    _, reference, row = csv.reader(io.StringIO(model("=1+1").table("csv")))
    assert (reference[-1], row[1], float(row[2])) == ("reference", "'=1+1", pytest.approx(6))


def test_units():
    assert "| x | per 2 | 36.0 | 4.5 to 290.1 |" in lk.fit(T, "y").table(per={"x": 2}, digits=1)


@pytest.fixture(scope="module")
def births():
    data = dataset("MASS", "birthwt")
    race = pd.Categorical.from_codes(data.race - 1, ["white", "black", "other"])
    return data.assign(race=race, gappy=data.age.mask(data.index % 10 == 0))


def side_by_side(results, **options):
    return (
        pd.read_csv(io.StringIO(lk.table(results, "csv", **options))).fillna({"level": ""}).set_index(["term", "level"])
    )


def test_crude_beside_adjusted(births):
    adjusted = lk.fit(births, "low ~ race + lwt")
    results = {"Crude": lk.screen(births, "low ~ 1", ["race", "lwt"]), "Adjusted": adjusted}
    found = side_by_side(results, per={"lwt": 10}, labels={"lwt": "Weight"})
    assert list(found.index) == [*(("race", own) for own in ("", "white", "black", "other")), ("Weight, per 10", "")]
    rows, events = births.groupby("race", observed=True).low.agg(["size", "sum"]).to_numpy().T
    levels, odds = found.loc["race"][1:], events / (rows - events)
    assert_allclose(levels[["Crude rows", "Crude events"]].T, [rows, events])
    assert_allclose(levels["Crude odds_ratio"][1:], odds[1:] / odds[0])
    assert_allclose(found["Adjusted odds_ratio"].dropna(), adjusted.odds_ratios(per={"lwt": 10}).odds_ratio[1:])
    assert_allclose(found["Adjusted p"].dropna(), adjusted.wald_tests().p)
    assert_allclose(
        found["Crude p"].dropna(), [lk.fit(births, f"low ~ {own}").wald_tests().p.iloc[0] for own in ("race", "lwt")]
    )
    axes = lk.plot_forest(results, ax=Figure().subplots())
    assert [own.get_text() for own in axes.get_yticklabels()][:2] == ["race: white (reference)", "race: black"]


def test_footnotes_and_counts_of_each_result(births):
    models = [lk.fit(births, "low ~ race"), quiet_fit(births, "low ~ race + gappy", cluster="age")]
    text = lk.table(models)
    assert "(2): Errors are robust (HC0), in 24 clusters. Of 189 rows, 19 were left out" in text
    assert "| Rows |  |  | 189 |  |  |  | 170 |  |" in text
    coef, se = models[0].coef["Intercept"], models[0].se["Intercept"]
    assert f"| **Intercept** | {coef:.3f} ({se:.3f}) |" in lk.table(models, scale="coef")


def test_sampling_weights_leave_the_counts_alone(births):
    found = side_by_side(lk.fit(births, "low ~ race", weights="age", weight_type="sampling"))
    assert list(found.rows.dropna()) == [96, 26, 67]


def test_a_separated_level_shows_no_estimate(births):
    found = side_by_side(quiet_fit(births.assign(low=births.low * (births.race != "black")), "low ~ race"))
    line = found.loc["race", "black"]
    assert (np.isnan(line.odds_ratio), line.lower, line.note) == (True, 0, "separated")
    assert 0 < line.upper < 1


def test_names_stay_text_in_each_form(tmp_path):
    fitted, heading = model("<b>&_"), "=<i>"
    assert "&lt;b&gt;&amp;_" in (page := lk.table({heading: fitted}, "html"))
    assert "<i>" not in page
    assert r"\quad \textless{}b\textgreater{}\&\_" in lk.table(fitted, "latex")
    assert "'=<i> rows" in lk.table({heading: fitted}, "csv")
    lk.table({heading: fitted}, path=tmp_path / "table.docx")
    cells = [cell.text for row in docx.Document(tmp_path / "table.docx").tables[0].rows for cell in row.cells]
    assert {heading, "<b>&_", "6.00 (2.11 to 17.03)"} <= set(cells)


def test_refusals(births, tmp_path):
    fitted = lk.fit(births, "low ~ race + lwt")
    for results, options, message in [
        ([fitted, lk.screen(births, "low ~ 1", ["lwt"], event=0)], {}, "different events"),
        (fitted, {"per": {"race": 2}}, "no number"),
        (fitted, {"labels": {"rice": "Race"}}, "no term"),
        (fitted, {"form": "html", "path": tmp_path / "table.csv"}, "is for csv"),
        (births, {}, "takes models"),
    ]:
        with pytest.raises(lk.DataError, match=message):
            lk.table(results, **options)
    assert not list(tmp_path.iterdir())
