"""The optimism bootstrap, DeLong's interval and the calibration curve, against plain loops and known truths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.metrics import brier_score_loss, roc_auc_score
from statsmodels.nonparametric.smoothers_lowess import lowess

import logitkit as lk
from logitkit.fitting import optimism

from .support import newton_fit, simulate, stores, with_ones

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataWarning", "ignore::logitkit.SeparationWarning")


def measures(scores, y):
    return np.array(
        [roc_auc_score(y, scores), brier_score_loss(y, expit(scores)), newton_fit(with_ones(scores), y)[0][1]]
    )


def noise(rows, columns, seed=0):
    X, y = simulate(rows, columns, seed, spread=0)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def test_matches_a_plain_loop_to_within_its_sampling_error():
    X, y = simulate(200, 10)
    X, random, differences = (X > 0) * 1.0, np.random.default_rng(1), []
    for _ in range(300):
        rows = random.integers(0, 200, 200)
        scores = with_ones(X) @ newton_fit(with_ones(X[rows]), y[rows])[0]
        differences.append(measures(scores[rows], y[rows]) - measures(scores, y))
    model = lk.fit(X, y)
    found = model.validate(X, y, resamples=2000)
    assert_allclose(found.apparent, measures(model.decision_function(X), y), rtol=1e-7)
    assert (abs(found.optimism - np.mean(differences, axis=0)) < 3.5 * np.std(differences, axis=0) / np.sqrt(260)).all()
    assert_allclose(found.corrected, found.apparent - found.optimism)


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize(
    "options", [{}, {"offset": "o", "cluster": "firm"}, {"weights": "n", "weight_type": "sampling"}]
)
def test_side_by_side_equals_the_general_route(options, monkeypatch):
    data = stores(300)
    model = lk.fit(data, "y ~ kind + C(n) + gappy", **options)
    quick = model.validate(data, resamples=12)
    monkeypatch.setattr(optimism, "suits_batch", lambda *_: False)
    assert_allclose(model.validate(data, resamples=12), quick, atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"alpha": "cv", "alphas": 3, "cv": 3}])
def test_order_counts_and_trials_change_nothing(options):
    data = stores(60)
    single = data.loc[data.index.repeat(data.n)]
    single = single.assign(y=(single.groupby(level=0).cumcount() < single.k).astype(int)).sample(frac=1, random_state=0)
    counted = single.groupby(["x", "kind", "y"]).size().reset_index(name="w")
    found = [
        lk.fit(rows, f"{target} ~ x + kind", **options, **own).validate(rows, resamples=5, seed=3).optimism
        for rows, target, own in [
            (single, "y", {}),
            (counted, "y", {"weights": "w", "weight_type": "frequency"}),
            (data, "k", {"trials": "n"}),
        ]
    ]
    assert_allclose(found, [found[0]] * 3, atol=0.03 if options else 1e-8)


def test_clusters_are_drawn_whole():
    data = noise(60, 8).reset_index().loc[np.arange(60).repeat(6)]
    by_row, by_cluster = (
        lk.fit(data, "y", drop=drop, cluster=cluster).validate(data).optimism["auc"]
        for drop, cluster in [("index", None), (None, "index")]
    )
    once = lk.fit(data[::6], "y", drop="index").validate(data[::6]).optimism["auc"]
    assert by_cluster == pytest.approx(once)
    assert by_row < once / 3


def test_selection_is_repeated_in_each_resample(tmp_path):
    data = noise(200, 20)
    lasso = lk.fit(data, "y", alpha=0.04, l1_ratio=1)
    for chosen in lk.select(data, "y"), lasso.refit(data):
        chosen.save(tmp_path / "model.json")
        fixed = lk.fit(data, "y ~ " + " + ".join(chosen.names[1:]))
        honest, naive = (
            own.validate(data, resamples=30).loc["auc"] for own in (lk.load(tmp_path / "model.json"), fixed)
        )
        assert honest.apparent == pytest.approx(naive.apparent)
        assert honest.optimism > 2 * naive.optimism > 0


def test_tuning_is_repeated_with_the_copies_of_a_row_in_one_fold(monkeypatch):
    data, chosen, fit = noise(80, 60), [], optimism.fit_training
    model = lk.fit(data, "y", alpha="cv", alphas=[3, 1, 0.1, 0.01, 0.001], cv=5)
    monkeypatch.setattr(optimism, "fit_training", lambda *own: chosen.append(fit(*own)) or chosen[-1])
    model.validate(data, resamples=8)
    # Were a copy held out from its own fit, remembering the rows would pay, and a weak penalty would win.
    assert all(own.validation for own in chosen)
    assert np.median([own.alpha for own in chosen]) >= 1


@pytest.mark.parametrize(
    ("formula", "options", "slope"),
    [
        ("grade ~ x + kind + o + year", {}, None),
        ("grade ~ x + kind + o + year", {"ordinal": True, "offset": "o"}, None),
        ("grade ~ x + kind + o + year", {"ordinal": True}, 1),
        ("y ~ x + kind + o + year + strata(firm)", {}, 1),
        ("y ~ x * kind + year", {"firth": True}, None),
        ("y ~ x + kind + o", {"bounds": {"o": "positive"}}, 1),
    ],
)
def test_every_family_and_method(formula, options, slope):
    data = stores(200)
    model = lk.fit(data, formula, **options)
    found, evaluated = model.validate(data, resamples=25), model.evaluate(data)
    assert found.apparent["auc"] == pytest.approx(evaluated["auc"])
    assert "strata" in formula or found.apparent["brier"] == pytest.approx(evaluated["brier"])
    assert found.apparent["calibration_slope"] == pytest.approx(slope or 1, abs=1e-6 if slope else 0.2)
    assert (found.optimism * [1, -1, 1] > 0).all()


def test_troubled_resamples_are_counted_once():
    data = stores(120)
    data.loc[:1, ["kind", "y"]] = [["rare", 0], ["rare", 1]]
    with pytest.warns(lk.DataWarning, match=r"Of 40 resamples, .*were separated") as caught:
        found = lk.fit(data, "y ~ x + kind").validate(data, resamples=40)
    assert len(caught) == 1
    assert "rare level" in str(caught[0].message)
    assert np.isfinite(found).all(axis=None)


def test_refusals():
    data = stores(200)
    for options, arguments, message in [
        ({"weights": "n"}, {"data": data}, "weight_type"),
        ({}, {"data": data[:150]}, "not the rows"),
        ({}, {"data": data, "resamples": 0}, "1 or more"),
        ({"cluster": "firm"}, {"data": data[["x", "y"]]}, "Give cluster="),
        ({}, {"data": data, "weight": "n"}, "Did you mean 'weights'"),
        ({"solver": "gd", "max_iter": 1}, {"data": data}, "optimum"),
    ]:
        with pytest.raises(lk.DataError, match=message):
            lk.fit(data, "y ~ x", **options).validate(**arguments)
    X, y = simulate(100, 3)
    with pytest.raises(lk.DataError, match="cannot repeat"):
        lk.LogisticRegressionCV(Cs=3, cv=3, scoring="accuracy").fit(X, y).model_.validate(X, y)


def test_delong_interval_from_all_pairs():
    data = stores(300).assign(x=lambda own: own.x.round())
    model = lk.fit(data, "y ~ x + kind", weights="n", weight_type="frequency")
    rows = data.loc[data.index.repeat(data.n)]
    scores = model.decision_function(rows)
    wins = (np.sign(scores[rows.y == 1, None] - scores[rows.y == 0]) + 1) / 2
    se = np.sqrt(sum(own.var(ddof=1) / own.size for own in (wins.mean(axis=0), wins.mean(axis=1))))
    found = model.evaluate(data)
    expected = [wins.mean() - 1.959964 * se, wins.mean() + 1.959964 * se, 2 * wins.mean() - 1]
    assert_allclose([found[key] for key in ("auc_lower", "auc_upper", "gini")], expected, rtol=1e-6)
    page = model.report(data=data, validation=(table := model.validate(data, resamples=5)))
    assert all(f"{own:.3f}" in page for own in [*expected, *table.corrected])
    assert "smoothed" in page
    for options in {"weights": "n"}, {"weights": "n", "weight_type": "sampling"}, {"cluster": "firm"}:
        assert np.isnan(lk.fit(data, "y ~ x", **options).evaluate(data)["auc_lower"])


def test_calibration_curve_is_lowess_and_finds_a_known_bend():
    X, y = simulate(40_000, 2)
    model = lk.fit(X, y)
    shares = model.predict_proba(X)
    other = np.random.default_rng(1).binomial(1, expit(0.5 * logit(shares) - 0.4))
    curve = model.evaluate(X, other)["calibration_curve"]
    assert_allclose(curve.observed, lowess(other, shares, 0.75, 0, xvals=curve.predicted), atol=0.002)
    assert_allclose(curve.observed, expit(0.5 * logit(curve.predicted) - 0.4), atol=0.03)
    flat = lk.fit({"y": y}, "y ~ 1").evaluate({"y": other})["calibration_curve"]
    assert_allclose(flat, [[y.mean(), other.mean()]])
