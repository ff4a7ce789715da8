"""A scorecard, from raw columns to points, SQL and reasons; and any model on other populations."""

import json

import dask.dataframe as dd
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.app import app

from .runtimes import RUNTIMES
from .support import dataset, quiet_fit, simulate, simulate_classes

CREDIT = dataset("modeldata", "credit_data")
IS_BAD = CREDIT.Status == "bad"
pytestmark = pytest.mark.filterwarnings("ignore:.*neutral weight of evidence")


@pytest.fixture(scope="module")
def card():
    return lk.scorecard(CREDIT, "Status", "bad")


def looked_up(card, table):
    """As a person would score from the printed card."""
    total = np.zeros(len(table), int)
    for name, lines in card.bins.groupby("variable"):
        values, points = table[name], lines.set_index("bin").points
        if lines.levels.notna().any():
            by_level = {
                own: line.points
                for line in lines.dropna(subset="levels").itertuples()
                for own in line.levels.split(" | ")
            }
            found = values.map(by_level).fillna(points["never seen"])
        else:
            found = points.to_numpy()[np.searchsorted(lines["from"].dropna(), values, "right")]
        total += np.where(values.isna(), points["missing"], found).astype(int)
    return total


def test_points_are_whole_and_add_up_to_the_scaled_log_odds():
    card = lk.scorecard(CREDIT, "Status", event="bad", pdo=40, base=500, odds=10)
    scores, exact = card.score(CREDIT), 500 + 40 * np.log2(np.exp(-card.decision_function(CREDIT)) / 10)
    assert (scores.dtype.kind, card.points.points.dtype.kind) == ("i", "i")
    assert_array_equal(scores, looked_up(card, CREDIT))
    assert np.abs(scores - exact).max() <= card.points.variable.nunique() / 2
    assert abs(np.mean(scores - exact)) < 2


def test_held_out_ranking_reaches_optbinnings():
    folds = [np.arange(len(CREDIT)) % 5 == fold for fold in range(5)]
    areas = [
        roc_auc_score(IS_BAD[own], -lk.scorecard(CREDIT[~own], "Status", "bad").score(CREDIT[own])) for own in folds
    ]
    assert np.mean(areas) >= 0.832


def test_columns_are_left_out_with_their_reasons(tmp_path):
    random, n = np.random.default_rng(0), 4000
    a, b = random.normal(size=(2, n))
    table = pd.DataFrame({"id": range(n), "name": [f"secret {at}" for at in range(n)], "a": a, "twin": 2 * a + 1})
    table = table.assign(
        rival=a + 0.6 * b, noise=random.normal(size=n), same=1, empty=np.nan, zip=random.choice([*"abcdefgh"], n)
    )
    card = lk.scorecard(table.assign(y=random.random(n) < expit(1.6 * a - 0.9 * table.rival - 1)), "y")
    reasons = {"id": "row number", "name": "an ID", "twin": "repeats", "rival": "wrong sign"}
    reasons |= dict.fromkeys(["noise", "same", "empty", "zip"], "no information")
    assert card.left_out.keys() == reasons.keys()
    assert all(reasons[name] in text and repr(name) in card.summary() for name, text in card.left_out.items())
    assert card.score(table[["a"]]).size == n
    card.save(tmp_path / "card.json")
    assert "secret" not in (tmp_path / "card.json").read_text()


def test_safer_bins_always_get_more_points(card):
    for _, lines in card.bins.groupby("variable"):
        assert lines.sort_values("woe").points.is_monotonic_increasing


@pytest.mark.parametrize("share", [0.1, 0.9])
@pytest.mark.filterwarnings("ignore::logitkit.SeparationWarning")
def test_a_leak_is_called_out(share):
    recovered = np.where(IS_BAD & (np.random.default_rng(0).random(len(CREDIT)) < share), CREDIT.Amount, np.nan)
    with pytest.warns(lk.DataWarning, match="'recovered' predicts the target suspiciously well"):
        card = lk.scorecard(CREDIT.assign(recovered=recovered), "Status", "bad")
    assert "suspiciously" in card.summary()
    assert "give the outcome away" in card.report()


def test_settings_for_all_and_by_variable():
    table = CREDIT.assign(Income=CREDIT.Income.fillna(-1), Job=CREDIT.Job.fillna("?"))
    settings = {"special": [-1, "?"], "cuts": {"Age": [30, 50]}, "monotone": {"Amount": "increasing"}, "max_bins": 4}
    bins = lk.scorecard(table, "Status ~ Income + Job + Age + Amount + I(Amount / Price)", "bad", **settings).bins
    rows = bins.set_index(["variable", "bin"]).rows
    assert (rows["Income", "special -1"], rows["Job", "special ?"]) == (381, 2)
    assert bins.groupby("variable")["from"].count().max() == 3


def awkward():
    random, n = np.random.default_rng(0), 3000
    names = ["=cmd()", "it's", "a | b", "back\\slash", "<b>", "-x", "01", "{=1+1}", "男"]
    table = pd.DataFrame(
        {'say "x"': random.choice(names, n), "-x": random.normal(size=n), "flag": random.random(n) < 0.3}
    )
    table = table.assign(code=random.choice([1, 2, 30], n), days=random.choice([-1, 0.5, 3, 7.25], n))
    eta = (
        table['say "x"'].map(dict(zip(names, np.linspace(-1, 1, 9)))) + table["-x"] / 2 + table.flag + (table.code == 2)
    )
    table["y"] = random.random(n) < expit(eta + table.days / 8 - 2)
    return table.assign(**{"-x": table["-x"].mask(random.random(n) < 0.1)}), {"categorical": "code"}


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_the_table_comes_back_as_the_same_card(ending, tmp_path):
    table, options = awkward()
    card = lk.scorecard(table, "y", special={"days": [-1], "code": [30]}, **options)
    card.save_bins(path := tmp_path / f"card.{ending}")
    for cuts in path, card.bins:
        pd.testing.assert_frame_equal(lk.scorecard(table, "y", cuts=cuts, **options).bins, card.bins)
    if ending == "xlsx":
        assert {cell.data_type for line in openpyxl.load_workbook(path).active for cell in line} == {"s", "n"}
    if ending == "csv":
        assert not pd.read_csv(path).bin.str.match("[=+@-]").any()


def test_edited_cuts_come_back(card, tmp_path):
    edited = card.bins.query("variable != 'Seniority'")
    edited = pd.concat([edited, pd.DataFrame({"variable": "Seniority", "from": [10, 2]})])
    edited.to_excel(path := tmp_path / "card.xlsx", index=False)
    lines = lk.scorecard(CREDIT, "Status", "bad", cuts=path).bins.query("variable == 'Seniority'")
    assert lines.bin.tolist()[:3] == ["<2", "2 to <10", ">=10"]
    assert lines.rows.iloc[0] == (CREDIT.Seniority < 2).sum()


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_exports(runtime, card):
    table, options = awkward()
    other = lk.scorecard(table, "y", special=[-1], **options)
    odd = {
        'say "x"': ["new", None],
        "-x": [0 if runtime == "mariadb" else np.inf, np.nan],
        "code": [5, 1],
        "days": [np.nan, -1],
    }
    new = pd.concat([table[:300], table[:2].assign(**odd)])
    formula = lk.fit(table, 'y ~ bin(`say "x"`) + woe(1 / (days - 3)) * flag + woe(`-x`) + bin(code)', **options)
    for model, rows in (card, CREDIT), (other, new), (formula, new[:300]):
        stored = pa.Table.from_pandas(rows, preserve_index=False)
        assert_allclose(np.ravel(RUNTIMES[runtime](model, stored)), model.predict_proba(rows), rtol=1e-10)
        if model.card:
            assert_array_equal(np.ravel(RUNTIMES[runtime](model, stored, of="score")), model.score(rows))
    assert card.to_sql().count("CASE") == card.to_sql(of="score").count("CASE") == card.points.variable.nunique()


def test_reasons_are_adverse_and_name_the_bin(card):
    found, parts = card.explain(CREDIT, 4), card.contributions(CREDIT).drop(columns="(baseline)")
    expected = -np.sort(-parts.to_numpy())[:, :4]
    assert_allclose(found.filter(like="contribution"), np.where(expected > 0, expected, np.nan))
    is_first = (parts.idxmax(axis=1) == "Income") & CREDIT.Income.isna()
    assert set(found.reason_1[is_first]) == {"Income missing"}
    assert (card.explain(CREDIT, adverse=False).contribution_1 < 0).any()
    plain = quiet_fit(CREDIT, "Status ~ Age + Amount + Records", event="bad")
    assert not (plain.explain(CREDIT, adverse=True).filter(like="contribution") <= 0).any(axis=None)


def test_a_card_saves_and_is_the_same_in_parts(card, tmp_path):
    card.save(tmp_path / "card.json")
    CREDIT.to_csv(path := tmp_path / "credit.csv", index=False)
    for other in lk.load(tmp_path / "card.json"), lk.scorecard(path, "Status", "bad", memory="500kB"):
        pd.testing.assert_frame_equal(other.bins, card.bins)
        assert other.left_out == card.left_out
    assert_array_equal(card.score(path, memory="200kB"), card.score(CREDIT))
    assert_array_equal(card.score(dd.from_pandas(CREDIT, 3)).compute(), card.score(CREDIT))
    for found, expected in zip(
        *(card.compare({"a": own, "b": own}, **more) for own, more in [(path, {"memory": "300kB"}), (CREDIT, {})])
    ):
        pd.testing.assert_frame_equal(found, expected)


def test_validation_repeats_the_whole_card(card):
    assert 0.004 < card.validate(CREDIT, resamples=5).optimism["auc"] < 0.03


def test_the_plot_shows_each_bin(card):
    lines = card.bins.query("variable == 'Income' and rows > 0")
    assert_allclose([bar.get_width() for bar in card.plot_bins("Income", ax=Figure().subplots()).patches], lines.woe)
    effect = card.plot_effect(CREDIT, "Income", ax=Figure().subplots())
    assert [own.get_text() for own in effect.get_yticklabels()] == lines.bin.tolist()


def psi(one, other):
    p, q = (own.value_counts(normalize=True, dropna=False) for own in (one, other))
    return ((p - q) * np.log(p / q)).sum()


def test_stability_of_any_model():
    old, new = CREDIT.dropna()[:2000], CREDIT.dropna()[2000:].assign(Price=lambda own: own.Price * 1.3)
    model = lk.fit(old, "Status ~ log(Price) + Records + bin(Age, cuts=[30, 40])", event="bad")
    found = model.stability(new.drop(columns="Status"), old).psi

    def in_deciles(one, other):
        cuts = np.sort(other)[np.arange(200, 2000, 200)]
        return psi(*(pd.Series(cuts.searchsorted(own, "right")) for own in (one, other)))

    assert found.to_dict() == pytest.approx(
        {
            "Price": in_deciles(new.Price, old.Price),
            "Records": psi(new.Records, old.Records),
            "Age": psi(*((own.Age >= 30) * 1 + (own.Age >= 40) for own in (new, old))),
            "score": in_deciles(*(model.decision_function(own).round(10) for own in (new, old))),
        }
    )
    assert model.stability(new.assign(Records="other"), old).psi[["Records", "score"]].min() > 5
    X, y = simulate_classes(400, 2, 3)
    for options, scores in ({}, ["score[0]", "score[1]", "score[2]"]), ({"ordinal": True}, ["score"]):
        moved = lk.fit(X, y, **options).stability(X + np.array([0, 1]), X).psi
        assert moved.index.tolist() == ["x0", "x1", *scores]
        assert moved["x0"] == 0 < moved["x1"] - 0.5


def test_samples_side_by_side(card):
    samples = {"development": CREDIT[:3000], "holdout": CREDIT[3000:], "open": CREDIT[3000:].drop(columns="Status")}
    found, scores, bad = card.compare(samples), card.score(CREDIT[3000:]), IS_BAD[3000:].to_numpy()
    shares, own = card.predict_proba(CREDIT[3000:]), found.measures.loc["holdout"]
    assert own.gini_lower < own.gini == pytest.approx(2 * roc_auc_score(bad, shares) - 1)
    assert own.ks == pytest.approx(ks_2samp(shares[bad], shares[~bad]).statistic)
    for cutoff, line in found.cutoffs.loc["holdout"].iterrows():
        assert (line.approved, line.events) == ((scores >= cutoff).sum(), bad[scores >= cutoff].sum())
    bands = found.calibration.loc["holdout"]
    assert bands.rows @ bands.predicted == pytest.approx(shares.sum())
    assert bands.predicted.is_monotonic_increasing
    assert_allclose(found.stability.holdout, card.stability(CREDIT[3000:], CREDIT[:3000]).psi)
    assert_array_equal(found.cutoffs.approved["open"], found.cutoffs.approved["holdout"])
    assert found.measures.loc["open", ["gini", "event_rate"]].isna().all()
    page = card.report(samples=samples | {"<i>later": CREDIT.assign(Income=1)})
    assert f"{own.gini:.3f}" in page
    assert "differs from the first" in page
    assert "<i>" not in page


def test_cutoffs_of_a_plain_model_are_probabilities():
    X, y = simulate(500, 3)
    shares = (model := lk.fit(X, y)).predict_proba(X)
    for cutoff, line in model.compare({"all": (X, y)}).cutoffs.loc["all"].iterrows():
        assert (line.approved, line.events) == ((is_in := shares < cutoff - 1e-9).sum(), y[is_in].sum())


def test_recalibration(card, tmp_path):
    moved, shift = card.recalibrate(0.5).recalibrate(event_rate=0.03), logit(0.03) - logit(IS_BAD.mean())
    assert_allclose(moved.decision_function(CREDIT), card.decision_function(CREDIT) + shift)
    assert np.mean(moved.score(CREDIT) - card.score(CREDIT)) == pytest.approx(-20 * shift / np.log(2), abs=2)
    moved.save(tmp_path / "moved.json")
    assert "0.03" in lk.load(tmp_path / "moved.json").summary()
    assert "fitted rows" in moved.report(None, CREDIT)
    with pytest.raises(lk.DataError, match="recalibrated"):
        moved.validate(CREDIT)
    panel = lk.fit(CREDIT.dropna(), "Status ~ Age | Job + Home", event="bad")
    parts = panel.recalibrate(0.1).contributions(CREDIT.dropna())
    assert_allclose(
        parts.sum(axis=1) - panel.decision_function(CREDIT.dropna()),
        logit(0.1) - logit(IS_BAD[CREDIT.dropna().index].mean()),
    )


def test_recalibrating_a_saturated_model_is_weighting_its_classes():
    table, rates = CREDIT.dropna(), {"fixed": 0.4, "freelance": 0.3, "others": 0.2, "partime": 0.1}
    weights = table.Job.map(pd.Series(rates) / table.Job.value_counts())
    moved, weighted = lk.fit(table, "Job ~ Records").recalibrate(rates), lk.fit(table, "Job ~ Records", weights=weights)
    assert_allclose(moved.coef, weighted.coef, atol=1e-6)


def test_the_commands(card, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    CREDIT.to_csv("credit.csv", index=False)

    def run(line):
        return json.loads(CliRunner().invoke(app, [*line.split(), "--json"], catch_exceptions=False).stdout)

    built = run("scorecard credit.csv Status --event bad --save card.json --bins card.xlsx --test credit.csv")
    assert [line["points"] for line in built["bins"]] == card.points.points.tolist()
    assert built["left_out"] == card.left_out
    assert run("scorecard credit.csv Status --event bad --cuts card.xlsx")["bins"] == built["bins"]
    own = run("scorecard credit.csv Status~Age+Income --event bad --cuts Age=30,40 --special 42 --monotone true")
    assert {"30 to <40", "special 42"} <= {line["bin"] for line in own["bins"]}
    scored = run("predict card.json credit.csv --explain")
    assert scored["score"] == card.score(CREDIT).tolist()
    assert scored["reason_1"][:50] == card.explain(CREDIT[:50]).reason_1.tolist()
    assert run("export card.json --to sql --of score")["sql"] == card.to_sql(of="score")
    assert run("compare card.json development=credit.csv credit.csv") == built["samples"]
    assert run("stability card.json credit.csv credit.csv")["score"] == {"psi": 0}
    assert run("recalibrate card.json --event-rate 0.1 --save new.json")["coef"] == card.recalibrate(0.1).coef.to_dict()


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("Status", {"event": None}, "event"),
        ("Status", {"pdo": 0}, "pdo must be"),
        ("Status", {"alpha": 1}, "no option 'alpha'"),
        ("Status", {"weights": "Age"}, "weight_type"),
        ("Status", {"cuts": {"age": [30]}}, "Did you mean 'Age'"),
        ("Status", {"cuts": CREDIT}, "needs the column 'variable'"),
        ("Status", {"monotone": "up"}, "monotone cannot be"),
        ("Status ~ Age * Job", {}, "plain sum"),
        ("Status ~ bs(Age, 4)", {}, "bins each variable itself"),
        ("Status ~ I(0 * Age)", {}, "No column is left"),
    ],
)
def test_refusals(target, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.scorecard(CREDIT, target, **{"event": "bad"} | options)
