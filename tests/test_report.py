import json
import os
import re
import shutil
import subprocess
from html import escape, unescape
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import logitkit as lk
from logitkit.report.charts.canvas import _CHINESE_FONTS

from .support import dataset

mpl.use("Agg")

LOANS = pd.read_csv(Path(__file__).parent.parent / "examples/loans.csv").dropna()
HOSTILE = ["<script>document.title='x'</script>", '"><img src=x onerror=alert(1)>', "</svg></style>{{ 7*7 }}$\\x$"]


@pytest.fixture(scope="module")
def model():
    return lk.fit(LOANS, "default ~ balance * student + log(income) + home")


def axes():
    return Figure().add_subplot()


def text_of(html):
    return " ".join(unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", html, flags=re.DOTALL)).split())


def origin_of(html):
    return re.search(r'id="origin"><span class="tag">(.*?)<', html)[1]


def hostile_table():
    rng = np.random.default_rng(0)
    columns = {HOSTILE[0]: rng.normal(size=400), HOSTILE[1]: rng.choice([*HOSTILE, "w" * 300], 400)}
    return pd.DataFrame(columns | {"x" * 300: rng.normal(size=400), HOSTILE[2]: rng.choice(HOSTILE[:2], 400)})


def test_page_agrees_with_the_model(model, tmp_path):
    html = model.report(tmp_path / "report.html", LOANS[::2], held_out=True)
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == html
    text, figures = text_of(html), model.evaluate(LOANS[::2])
    assert "AUC {auc:.3f} ".format(**figures) in text
    assert "KS {ks:.3f} ".format(**figures) in text
    assert "Brier score {brier:#.3g} ".format(**figures) in text
    assert "Log loss {log_loss:#.3g} ".format(**figures) in text
    assert "Calibration slope {calibration_slope:.2f} ".format(**figures) in text
    ratios = model.odds_ratios(per={"balance": 100})
    assert "balance per 100 {:.2f} {:.2f} to {:.2f}".format(*ratios.loc["balance"]) in text
    assert "rent {:.2f} {:.2f} to {:.2f}".format(*ratios.loc["home[T.rent]"]) in text
    assert not re.search(r"https?:|<script|\bnan\b", html)


@pytest.mark.parametrize(
    ("rows", "held_out", "expected"),
    [
        (LOANS[::-1], None, "fitted rows"),
        (LOANS, True, "fitted rows"),
        (LOANS[:200], None, "rows of unstated origin"),
        (LOANS.assign(balance=LOANS.balance + 1), None, "rows of unstated origin"),
        (LOANS[:200], True, "held-out rows"),
        (LOANS[:200], False, "fitted rows"),
        (None, None, "no rows"),
    ],
)
def test_origin_of_the_rows(model, rows, held_out, expected):
    assert origin_of(model.report(data=rows, held_out=held_out)) == expected


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("default", {"weights": "n"}),
        ("default", {"weights": "n", "weight_type": "sampling"}),
        ("default", {"offset": "n", "intercept": False}),
        ("default", {"alpha": 0.1}),
        ("default", {"cluster": "income"}),
        ("default", {"firth": True}),
        ("default", {"solver": "gd", "cov": None}),
        ("k", {"trials": "n"}),
    ],
)
def test_every_kind_of_fit_knows_its_rows(target, options):
    rows = LOANS.assign(n=1 + np.arange(len(LOANS)) % 5, k=np.arange(len(LOANS)) % 2)
    html = lk.fit(rows, f"{target} ~ balance + home", **options).report(data=rows)
    assert origin_of(html) == "fitted rows"
    assert not re.search(r"\bnan\b", html)


def test_what_is_wrong_comes_first():
    rows = LOANS.assign(copy=LOANS.balance, income=LOANS.income.where(np.arange(len(LOANS)) > 4))
    rows.loc[rows.index[rows.default == "no"][-3:], "home"] = "boat"
    with pytest.warns(UserWarning, match="separation|Left out"):
        fitted = lk.fit(rows, "default", reference={"home": "own"})
    top = text_of(fitted.report(data=rows)).partition("Odds ratios")[0]
    assert all(words in top for words in ["0 events in 3 rows", "Left out 5 of", "are identical", "'copy'"])
    assert "nothing wrong" not in top
    others = rows[rows.default == "no"].replace({"home": {"boat": "tent"}})
    top = text_of(fitted.report(data=others)).partition("Odds ratios")[0]
    assert "unseen level 'tent' in 3 rows" in top
    assert "all of one class" in top


def test_a_missed_event_rate_is_a_concern(model):
    assert "probabilities are off" in model.report(data=LOANS.assign(balance=LOANS.balance + 500))
    assert "nothing wrong" in model.report(data=LOANS[::2])


def test_a_data_file_is_not_mistaken_for_the_page(model, tmp_path):
    (path := tmp_path / "loans.csv").write_text("precious")
    with pytest.raises(lk.DataError, match=r"must end with \.html"):
        model.report(path)
    assert path.read_text() == "precious"


def test_large_models_give_small_pages():
    rng = np.random.default_rng(0)
    X = sparse.random_array((30_000, 20_000), density=5e-4, format="csr", rng=rng)
    y = rng.random(30_000) < expit(X @ rng.normal(size=20_000))
    html = lk.fit(X, y, alpha=1e-3).report(data=X, y=y)
    assert len(html) < 150_000
    assert "only the 60 that move the score most" in text_of(html)
    assert "a sample of 10,000 rows" in text_of(html)


@pytest.mark.parametrize("alpha", [0, 0.01])
def test_several_classes(alpha):
    fitted = lk.fit(LOANS, "home ~ balance + default", alpha=alpha)
    html, figures = fitted.report(data=LOANS, per={"balance": 100}), fitted.evaluate(LOANS)
    text, ratios = text_of(html), fitted.odds_ratios()
    assert origin_of(html) == "fitted rows"
    assert "Mean AUC {auc:.3f} ".format(**figures) in text
    assert ("rent against other" in text) == (not alpha)
    assert f"yes {ratios.odds_ratio['rent', 'default[T.yes]']:.2f}" in text
    assert " ".join(f"{name} {a:.0f} {b:.0f} {c:.0f}" for name, (a, b, c) in figures["confusion"].iterrows()) in text
    curves = fitted.plot_effect(LOANS, "balance", ax=axes()).lines
    lowest = np.asarray(fitted.predict_proba(LOANS.assign(balance=curves[0].get_xdata()[0])))
    assert_allclose([curve.get_ydata()[0] for curve in curves], lowest.mean(axis=0))
    assert len(fitted.plot_odds_ratios(ax=axes()).get_legend().texts) == 2 + bool(alpha)


def test_more_classes_than_colours():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1500, 2)), rng.integers(15, size=1500)
    fitted = lk.fit(X, y)
    assert "only the 7 commonest of the 15 classes" in text_of(fitted.report(data=X, y=y))
    assert fitted.plot_confusion(X, y, ax=axes()).images[0].get_array().shape == (13, 13)


def test_lasso_leaves_out_its_zeros_and_shows_its_path():
    fitted = lk.fit(LOANS, "default", alpha=0.05, l1_ratio=1)
    assert f"{(fitted.coef == 0).sum()} of 5 coefficients are exactly 0" in text_of(fitted.report())
    assert "Validation curve" not in fitted.report()
    fitted = lk.fit(LOANS, "default", alpha="cv", l1_ratio=1)
    assert text_of(fitted.report()).count(f"chosen, {fitted.penalty.alpha:.3g}") == 2


def test_effect_is_the_average_prediction(model):
    x, means = model.plot_effect(LOANS, "balance", ax=axes()).lines[0].get_data()
    assert_allclose(means, [model.predict_proba(LOANS.assign(balance=value)).mean() for value in x])
    ax = model.plot_effect(LOANS, "home", ax=axes())
    levels = [text.get_text() for text in ax.get_yticklabels()]
    assert levels == sorted(set(LOANS.home))
    assert_allclose(ax.lines[0].get_xdata(), [model.predict_proba(LOANS.assign(home=one)).mean() for one in levels])
    with pytest.raises(lk.DataError, match="Did you mean 'home'"):
        model.plot_effect(LOANS, "hom")


def test_effect_of_a_lone_category_has_the_interval_of_its_proportion():
    fitted = lk.fit(LOANS, "default ~ home")
    bars = np.array(fitted.plot_effect(LOANS, "home", ax=axes()).collections[0].get_segments())
    rate, n = (LOANS.default == "yes").groupby(LOANS.home).agg(["mean", "size"]).to_numpy().T
    assert_allclose(bars[:, :, 0].T, rate + np.outer([-1.959964, 1.959964], np.sqrt(rate * (1 - rate) / n)), rtol=1e-6)


def test_thinned_curves_keep_their_measures():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(20_000, 2))
    y = rng.random(20_000) < expit(X[:, 0] - 2)
    fitted = lk.fit(X, y)
    figures = fitted.evaluate(X, y)
    across, up = fitted.plot_roc(X, y, ax=axes()).lines[0].get_data()
    assert across.size < 300
    assert_allclose(np.trapezoid(up, across), figures["auc"], atol=1e-3)
    assert_allclose(np.ptp(fitted.plot_ks(X, y, ax=axes()).lines[2].get_ydata()), figures["ks"])
    recall, precision = fitted.plot_precision_recall(X, y, ax=axes()).lines[0].get_data()
    assert_allclose(np.trapezoid(precision, recall), figures["average_precision"], atol=5e-3)
    gains = np.interp(np.arange(1, 11) / 10, *fitted.plot_gains(X, y, ax=axes()).lines[0].get_data())
    assert_allclose(gains, figures["gains"].cumulative_gain, atol=3e-3)
    dots = fitted.plot_calibration(X, y, ax=axes()).lines[0].get_xydata()
    assert_allclose(dots[::-1], figures["gains"][["mean_probability", "event_rate"]], atol=1e-3)
    counts = [int(text.get_text().replace(",", "")) for text in fitted.plot_confusion(X, y, ax=axes()).texts]
    assert counts == figures["confusion"].to_numpy().ravel().tolist()


def test_forest_plot():
    fitted = lk.fit(LOANS, "default ~ balance + student")
    ax, ratios = fitted.plot_odds_ratios(ax=axes(), per={"balance": 500}), fitted.odds_ratios(per={"balance": 500})
    names = [text.get_text() for text in ax.get_yticklabels()]
    assert names == ["balance: per 500", "student: no (reference)", "student: yes"]
    assert_allclose(ax.lines[1].get_xdata(), [ratios.odds_ratio.iloc[1], 1, ratios.odds_ratio.iloc[2]])


def test_names_stay_text_in_plots_and_notebooks(tmp_path):
    rows = hostile_table()
    fitted = lk.fit(rows, HOSTILE[2], event=HOSTILE[0])
    with mpl.rc_context({"svg.fonttype": "none"}):
        fitted.plot_effect(rows, HOSTILE[1], path=tmp_path / "effect.svg")
    assert HOSTILE[2] in unescape((tmp_path / "effect.svg").read_text(encoding="utf-8"))
    card = fitted._repr_html_()
    assert not re.search("<script|<img|<html", card)
    assert all(name in text_of(card) for name in HOSTILE)


@pytest.mark.skipif(set(_CHINESE_FONTS).isdisjoint(font_manager.get_font_names()), reason="no Chinese font")
def test_chinese_labels_have_glyphs_on_the_users_own_axes(tmp_path):
    rows = pd.DataFrame({"住房": LOANS.home.map({"own": "自有"}).fillna("租房"), "违约": LOANS.default})
    ax = lk.fit(rows, "违约").plot_effect(rows, "住房", ax=axes())
    ax.figure.savefig(tmp_path / "effect.png")  # A missing glyph warns, and warnings are errors.
    assert {text.get_text() for text in ax.get_yticklabels()} == {"自有", "租房"}


def chromium(page, *arguments):
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync" + " --no-sandbox" * (os.geteuid() == 0)
    profile = page.with_suffix(".profile")
    command = ["chromium", *flags.split(), f"--user-data-dir={profile}", *arguments, page.as_uri()]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout


needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="no Chromium")
# A window cannot be as narrow as a phone, but a frame can.
MEASURE = """<meta charset="utf-8"><script>onload = () => { document.body.textContent = JSON.stringify(
  [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    foreign: page.querySelectorAll("script, img, [onerror], a").length,
    narrowest: Math.min(...[...page.querySelectorAll(".chart, td.plot > svg")]
      .map(svg => svg.getBoundingClientRect().width).filter(Boolean)),
    text: page.body.innerText,
  }))) }</script>"""


@needs_chromium
def test_on_a_phone_in_chromium(model, tmp_path):
    rows = hostile_table()
    pages = [model.report(data=LOANS), lk.fit(rows, HOSTILE[2], event=HOSTILE[0]).report(data=rows)]
    pages.append(lk.fit(rows, HOSTILE[1], alpha="cv").report(data=rows))
    frames = "".join(f'<iframe width="360" srcdoc="{escape(page)}"></iframe>' for page in pages)
    (tmp_path / "phone.html").write_text(MEASURE + frames, encoding="utf-8")
    dom = chromium(tmp_path / "phone.html", "--dump-dom")
    found = json.loads(unescape(re.search("<body>(.*)</body>", dom)[1]))
    assert [(page["overflow"], page["foreign"]) for page in found] == [(0, 0)] * len(pages)
    assert min(page["narrowest"] for page in found) > 100
    assert all(name in page["text"] for name in HOSTILE for page in found[1:])


@needs_chromium
def test_prints_in_chromium(model, tmp_path):
    model.report(tmp_path / "report.html", LOANS)
    chromium(tmp_path / "report.html", f"--print-to-pdf={tmp_path / 'report.pdf'}")
    assert 2 <= len(re.findall(rb"/Type /Page\b", (tmp_path / "report.pdf").read_bytes())) <= 5


def test_the_page_states_how_the_model_was_made(tmp_path):
    data = dataset("MASS", "birthwt")
    lk.fit(data, "low ~ log(lwt) + smoke", cov="HC1", offset=np.zeros(189), threads=1).save(tmp_path / "m.json")
    page = lk.load(tmp_path / "m.json").report()
    assert all(
        own in page for own in ("low ~ log(lwt) + smoke", "HC1", "offset=an array", f"logitkit {lk.__version__}")
    )
    assert "threads" not in page
    assert "low ~ age + ht" in lk.fit(data[["low", "age", "ht"]], "low").report()
