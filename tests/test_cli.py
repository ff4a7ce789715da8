import json
import os
import pty
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.app import app

from .support import T_COEF, T_SE, T, dataset, quiet_fit, stores


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    T.assign(x=T.x.map({0: "a", 1: "b"})).to_csv("t.csv", index=False)
    return tmp_path


def run(*arguments, status=0):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def test_fit_then_predict_on_credit_data():
    credit = dataset("modeldata", "credit_data")
    credit.to_csv("credit.csv", index=False)
    fitted = run("fit", "credit.csv", "Status", "--event", "bad", "--save", "model.json")
    assert "Home[T.owner]" in fitted.stdout
    assert "Left out 415 of 4,454 rows" in fitted.stderr
    assert run("predict", "model.json", "credit.csv", "--output", "scores.csv").stdout == ""
    scores = pd.read_csv("scores.csv")
    with pytest.warns(lk.DataWarning):
        assert_allclose(scores.probability, quiet_fit(credit, "Status", event="bad").predict_proba(credit))
    assert (scores.note.notna() == scores.probability.isna()).all()
    pd.testing.assert_frame_equal(scores[credit.columns], pd.read_csv("credit.csv"))


def test_json_and_options():
    result = json.loads(run("fit", "t.csv", "y ~ x", "--json").stdout)
    assert_allclose([list(result["coef"].values()), list(result["se"].values())], [T_COEF, T_SE], atol=1e-6)
    result = json.loads(
        run("fit", "t.csv", "y", "--json", "--event", "0", "--reference", "x=b", "--cov", "none").stdout
    )
    assert (result["coef"]["x[T.a]"], result["se"]) == (pytest.approx(T_COEF[1]), None)


def test_predict_keeps_text_and_explains_gaps(folder):
    run("fit", "t.csv", "y", "--save", "model.json")
    (folder / "new.csv").write_text('id,x,note\n007,a,"p, ""q"""\n1.50,z,\n,,\n')
    lines = run("predict", "model.json", "new.csv").stdout.splitlines()
    assert lines[0] == "id,x,note,probability,note_2"
    assert lines[1].startswith('007,a,"p, ""q""",0.2')
    assert lines[2:] == ["1.50,z,,,column 'x' has the unseen level 'z'", ",,,,column 'x' is missing"]
    assert json.loads(run("predict", "model.json", "new.csv", "--json").stdout)["probability"][1:] == [None, None]
    for name, read in (("out.parquet", pd.read_parquet), ("out.csv.gz", pd.read_csv)):
        run("predict", "model.json", "new.csv", "-o", name)
        assert_allclose(read(name).probability, [0.25, np.nan, np.nan])


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["fit", "t.csv", "Y"], 1, "Did you mean 'y'"),
        (["fit", "t.cvs", "y"], 1, "Did you mean 't.csv'"),
        (["fit", "t.csv"], 1, "Name the target"),
        (["fit", "t.csv", "y", "--max-iter", "1"], 1, "max_iter"),
        (["fit", "t.csv", "y", "--save", "no/model.json"], 1, "cannot be written"),
        (["predict", "t.csv", "t.csv"], 1, "not a logitkit model"),
        (["fit", "t.csv", "y", "--save", "./t.csv"], 2, "also an input"),
        (["fit", "t.csv", "y", "--alpha", "-1"], 2, "alpha must be"),
        (["fit", "t.csv", "y", "--missing", "skip"], 2, "skip"),
    ],
)
def test_failures(arguments, status, message, folder):
    result = run(*arguments, status=status)
    assert (result.stdout, message in result.stderr, os.listdir(folder)) == ("", True, ["t.csv"])


def test_control_characters_never_reach_the_terminal():
    T.assign(x=T.x.map({0: "a", 1: "b\x1b[2J"})).to_csv("t.csv", index=False)
    assert "x[T.b\\x1b[2J]" in run("fit", "t.csv", "y").stdout


def test_help_loads_no_engine():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "logitkit", "fit", "--help"], capture_output=True)
    assert b"--event" in done.stdout
    assert b"numpy" not in done.stderr


def test_progress_bar_goes_to_a_terminal():
    reader, terminal = pty.openpty()
    code = "from logitkit import progress; from logitkit.cli import app; progress._BAR_DELAY = 0; app.main()"
    command = [sys.executable, "-c", code, "fit", "t.csv", "y", "--json"]
    output = subprocess.check_output(command, stderr=terminal, env=os.environ | {"TERM": "xterm"})
    assert json.loads(output)["converged"]
    assert "━" in os.read(reader, 1 << 16).decode(errors="replace")


def test_descent_with_plots(folder):
    T.to_csv("t.csv", index=False)
    options = ["--solver", "gd", "--learning-rate", "0.1", "--max-iter", "7", "--json"]
    result = json.loads(run("fit", "t.csv", "y", *options, "--plot-loss", "loss.png", "--plot-fit", "fit.svg").stdout)
    assert result["coef"] == lk.fit(T, "y", solver="gd", learning_rate=0.1, max_iter=7).coef.to_dict()
    assert (result["converged"], result["iterations"]) == (False, 7)
    assert sorted(os.listdir(folder)) == ["fit.svg", "loss.png", "t.csv"]


def test_inference_from_the_command_line():
    births = dataset("MASS", "birthwt")
    births.to_csv("births.csv", index=False)
    run("fit", "births.csv", "low ~ smoke + lwt", "--firth", "--save", "model.json")
    run("fit", "births.csv", "low ~ lwt", "--firth", "--save", "small.json")
    model = lk.fit(births, "low ~ smoke + lwt", firth=True)
    asked = ["--profile", "--lr-tests", "--margins", "--vif", "--against", "small.json", "--wald", "smoke = 1"]
    results = json.loads(run("infer", "model.json", "births.csv", *asked, "--influence", "rows.csv", "--json").stdout)
    for name in ("profile_intervals", "lr_tests", "margins", "vif"):
        assert_allclose(pd.DataFrame(results[name]).T, getattr(model, name)(births), rtol=1e-6)
    assert results["lr_test"] == pytest.approx(results["lr_tests"]["smoke"])
    assert results["wald: smoke = 1"]["estimate"] == pytest.approx(model.coef["smoke"] - 1)
    assert pd.read_csv("rows.csv").leverage.sum() == pytest.approx(3)
    assert "[margins]" in run("infer", "model.json", "births.csv", *asked).stdout

    assert (
        json.loads(run("evaluate", "model.json", "births.csv", "--json").stdout)["auc"] == model.evaluate(births)["auc"]
    )
    assert "cumulative_gain" in run("evaluate", "model.json", "births.csv").stdout
    assert run("export", "model.json", "--to", "latex", "--per", "lwt=10").stdout == model.table(
        "latex", per={"lwt": 10}
    )
    limits = json.loads(run("predict", "model.json", "births.csv", "--interval", "0.9", "--json").stdout)
    assert_allclose(limits["lower"], model.predict_interval(births, 0.9).lower)
    clustered = json.loads(run("fit", "births.csv", "low ~ lwt", "--cluster", "age", "--json").stdout)
    assert clustered["se"] == pytest.approx(lk.fit(births, "low ~ lwt", cluster="age").se.to_dict())


def test_fit_by_group_then_predict():
    data = stores().assign(store=lambda own: own.store.map("=s{}".format))
    data.loc[data.store == "=s9", "y"] = 1
    data.to_csv("s.csv", index=False)
    arguments = "fit", "s.csv", "y ~ x", "--by", "store"
    fitted = run(*arguments, "--save", "fits.json", "--table", "c.csv", "--plot-coefficient", "x=x.png")
    assert fitted.stderr.count("Warning") == 1
    assert "=s9: The target has only one class" in fitted.stdout
    table, alone = pd.read_csv("c.csv").set_index("store"), lk.fit(rows := data[data.store == "=s3"], "y ~ x")
    assert_allclose(table.loc["'=s3", ["coef x", "se x"]].tolist(), [alone.coef.x, alone.se.x], rtol=1e-6)
    assert json.loads(run(*arguments, "--json").stdout)["groups"][1]["coef"] == pytest.approx(alone.coef.to_dict())
    run("predict", "fits.json", "s.csv", "-o", "scores.csv")
    scores = pd.read_csv("scores.csv")
    assert_allclose(scores.probability[rows.index], alone.predict_proba(rows))
    assert (scores.note.notna() == (data.store == "=s9")).all()
    assert "a model for each group" in run("evaluate", "fits.json", "s.csv", status=1).stderr
    run(*arguments, "--holdout", "0.2", status=2)
    run(*arguments[:3], "--table", "c.csv", status=2)


def test_screen_select_refit_and_validate(folder):
    (data := stores()[["y", "x", "o", "kind", "year"]]).to_csv("s.csv", index=False)
    np.save("m.npy", data[["o", "year"]].to_numpy())
    assert "kind[T.b]" in run("screen", "s.csv", "y", "-o", "crude.csv").stdout
    assert_allclose(pd.read_csv("crude.csv").odds_ratio, lk.screen(data, "y").odds_ratio)
    found = json.loads(run("screen", "s.csv", "y ~ x", "--matrix", "m.npy", "--json").stdout)["candidates"]
    assert_allclose([own["p"] for own in found], lk.screen(data, "y ~ x", ["o", "year"]).p)
    assert "numpy.save" in run("screen", "s.csv", "y", "--matrix", "s.csv", status=1).stderr
    model = lk.select(data, "y", "bic", keep="o")
    arguments = "fit", "s.csv", "y", "--select", "bic", "--keep", "o", "--validate", "3", "--seed", "2"
    result = json.loads(run(*arguments, "--save", "model.json", "--json").stdout)
    assert [own["term"] for own in result["steps"]] == model.steps.term.tolist()
    assert_allclose(pd.DataFrame(result["validation"]).T, model.validate(data, resamples=3, seed=2), atol=1e-9)
    again = run("validate", "model.json", "s.csv", "--resamples", "3", "--seed", "2", "--json")
    assert json.loads(again.stdout) == result["validation"]
    assert "drop year" in run(*arguments, "--holdout", "0.3", "--report", "page.html").stdout
    assert "What to expect on new rows" in (folder / "page.html").read_text()
    refitted = json.loads(run("fit", "s.csv", "y", "--alpha", "0.1", "--l1-ratio", "1", "--refit", "--json").stdout)
    assert refitted["se"] == pytest.approx(lk.fit(data, "y ~ x").se.to_dict(), rel=1e-6)


def test_a_study_from_the_command_line(folder):
    (births := dataset("MASS", "birthwt")).to_csv("births.csv", index=False)
    model = lk.fit(births, formula := "low ~ rcs(lwt, 3) + smoke * C(race)")
    run("fit", "births.csv", formula, "--save", "model.json")

    def inferred(*arguments):
        return json.loads(run("infer", "model.json", "births.csv", *arguments, "--json").stdout)

    risks = inferred("--risks", "--at", "smoke=0,1")["risks"]
    assert_allclose([row["risk"] for row in risks.values()], model.risks(births, {"smoke": [0, 1]}).risk)
    text = run(
        "infer",
        "model.json",
        "births.csv",
        "--margins",
        "--variable",
        "lwt=100,150",
        "--by",
        "race",
        "--scale",
        "ratio",
    ).stdout
    assert "p_interaction" in text
    found = inferred("--wald-tests", "--curve", "lwt=120", "--plot-curve", "curve.png")
    assert_allclose([row["p"] for row in found["wald_tests"].values()], model.wald_tests().p)
    assert found["curve"]["120.0"]["odds_ratio"] == 1
    text = run(
        "table", "Adjusted=model.json", "--crude", "births.csv", "--label", "smoke=Smoker", "--forest", "f.png"
    ).stdout
    crude = lk.screen(births, "low ~ 1", ["rcs(lwt, 3)", "smoke", "C(race)"])
    assert text.strip() == lk.table({"Crude": crude, "Adjusted": model}, labels={"smoke": "Smoker"}).strip()
    assert {"curve.png", "f.png"} <= {path.name for path in folder.iterdir()}
    assert "go with" in run("infer", "model.json", "births.csv", "--vif", "--by", "race", status=2).stderr


def test_survey_and_descent_options(folder):
    data = stores().assign(adult=lambda rows: rows.x > -1, band=lambda rows: rows.firm // 5)
    data.to_csv("s.csv", index=False)
    design = {"weights": "n", "weight_type": "sampling", "cluster": "firm", "survey_strata": "band", "domain": "adult"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in design.items()]
    found = json.loads(run("fit", "s.csv", "y ~ x", *flags, "--json").stdout)
    assert_allclose(list(found["se"].values()), quiet_fit(data, "y ~ x", **design).se)
    flags = ["--solver=gd", "--learning-rate=1", "--decay=0.1", "--start=x=2", "--max-iter=5", "--plot-descent=d.png"]
    found = json.loads(run("fit", "s.csv", "y ~ x", *flags, "--json").stdout)
    expected = lk.fit(data, "y ~ x", solver="gd", learning_rate=1, decay=0.1, start={"x": 2}, max_iter=5)
    assert_allclose(list(found["coef"].values()), expected.coef)
    assert (folder / "d.png").exists()
