"""`bin()` and `woe()` in formulas."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, xlogy
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold

import logitkit as lk
from logitkit.inference.partition import best_partition

from .support import dataset, quiet_fit

CREDIT = dataset("modeldata", "credit_data").assign(y=lambda table: (table.Status == "bad") * 1).drop(columns="Status")


def simulated(shape, n=6000, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=n).round(3)
    return pd.DataFrame({"x": x, "y": (random.random(n) < expit(shape(x) - 1)) * 1})


def regular(model):
    return model.bins[model.bins.bin.str.contains("<|>")]


@pytest.mark.parametrize("trend", ["increasing", "decreasing", "peak", "valley", "any"])
@pytest.mark.parametrize("seed", range(6))
def test_the_partition_is_the_best_of_all(trend, seed):
    random = np.random.default_rng(seed)
    rows = random.integers(3, 40, 9) * 1.0
    events = random.binomial(rows.astype(int), random.uniform(0.1, 0.9, 9)) * 1.0

    def value(starts):
        n, e = (np.add.reduceat(own, starts) for own in (rows, events))
        signs = "".join("=+-"[int(np.sign(own))] for own in np.diff(e / n))
        shapes = {
            "increasing": not signs.strip("+"),
            "decreasing": not signs.strip("-"),
            "peak": not signs.lstrip("+").strip("-"),
            "valley": not signs.lstrip("-").strip("+"),
            "any": True,
        }
        is_allowed = shapes[trend] and n.min() >= 20 and len(starts) <= 4
        return (xlogy(e, e / n) + xlogy(n - e, 1 - e / n) - 0.5).sum() if is_allowed else -np.inf

    best = max(value([0, *cuts]) for count in range(4) for cuts in combinations(range(1, 9), count))
    assert value(best_partition(rows, events, [trend], 20, 4, 0.5)) == pytest.approx(best, abs=1e-3)


def test_counts_and_evidence_are_the_textbooks():
    model = lk.fit(CREDIT, "y ~ woe(Income, cuts=[100, 150], special=[42])")
    slot = pd.cut(CREDIT.Income, [-np.inf, 100, 150, np.inf], right=False, labels=False).fillna(4)
    counts = pd.crosstab(slot.mask(CREDIT.Income == 42, 3), CREDIT.y)
    good, bad = (counts / counts.sum()).to_numpy().T
    table = model.bins[:5]
    assert model.bins.bin.tolist() == ["<100", "100 to <150", ">=150", "special 42", "missing", "never seen"]
    assert_allclose(table[["rows", "events"]], np.column_stack([counts.sum(axis=1), counts[1]]))
    assert_allclose(table[["woe", "iv"]].T, [np.log(good / bad), (good - bad) * np.log(good / bad)])
    # One weight of evidence gives back each bin's own rate.
    assert_allclose(model.coef, [np.log(CREDIT.y.mean() / (1 - CREDIT.y.mean())), -1])
    assert model.n_rows == len(CREDIT)


def test_given_cuts_are_a_plain_category():
    table = CREDIT.assign(band=pd.cut(CREDIT.Age, [0, 30, 45, 99], right=False, labels=False))
    ours, plain = lk.fit(table, "y ~ bin(Age, cuts=[45, 30]) + Amount"), lk.fit(table, "y ~ C(band) + Amount")
    assert_allclose([ours.coef, ours.se], [plain.coef, plain.se])
    assert_allclose(ours.margins(table).effect, plain.margins(table).effect)
    assert "optimistic" not in ours.summary()
    assert "optimistic" in lk.fit(table, "y ~ bin(Age)").summary()


def test_a_trend_is_monotone_unless_the_data_clearly_turns():
    for seed in range(5):
        assert regular(lk.fit(simulated(lambda x: 0.4 * x, seed=seed), "y ~ woe(x)")).event_rate.is_monotonic_increasing
    valley = simulated(lambda x: 0.5 * x**2)
    signs = np.sign(np.diff(regular(lk.fit(valley, "y ~ woe(x)")).event_rate))
    assert (signs[0], signs[-1], np.count_nonzero(np.diff(signs))) == (-1, 1, 1)
    assert regular(lk.fit(valley, "y ~ woe(x, monotone='decreasing')")).event_rate.is_monotonic_decreasing


def test_the_least_size_and_the_greatest_count_hold():
    table = simulated(lambda x: 2 * x)
    assert regular(lk.fit(table, "y ~ woe(x, min_size=0.15)")).share.min() >= 0.15
    assert len(regular(lk.fit(table, "y ~ woe(x, max_bins=3)"))) == 3


def test_a_rare_flag_and_a_heap_at_zero_keep_their_bins():
    table = simulated(lambda x: 2.0 * (x > 2.4)).assign(flag=lambda own: (own.x > 2.4) * 1)
    assert lk.fit(table, "y ~ woe(flag)").bins.bin[:2].tolist() == ["<1", ">=1"]
    table = simulated(lambda x: 2.0 * (x > 0.3)).assign(x=lambda own: own.x.where(own.x > 0.3, 0))
    assert lk.fit(table, "y ~ woe(x)").bins.rows[0] == (table.x == 0).sum()


def test_rare_levels_merge_and_a_pure_bin_stays_finite():
    model = lk.fit(CREDIT, "y ~ woe(Home) + woe(Marital)")
    levels = [own.split(" | ") for own in model.bins.query("variable == 'Home'").levels.dropna()]
    assert sorted(level for own in levels for level in own) == sorted(CREDIT.Home.dropna().unique())
    assert ["ignore"] not in levels
    assert np.isfinite(model.bins.woe).all()
    assert (model.bins.event_rate == 0).any()


def test_groups_of_levels():
    model = lk.fit(CREDIT, "y ~ woe(Home, cuts=[['rent', 'other'], 'owner'], special=['ignore'])")
    assert model.bins.bin.tolist()[:4] == ["rent, other", "owner", "parents, priv", "special ignore"]
    with pytest.warns(lk.DataWarning, match="'rnet', which no row has"):
        lk.fit(CREDIT, "y ~ woe(Home, cuts=[['rnet', 'other']])")


def test_values_never_seen():
    new = pd.DataFrame({"Home": ["boat", "rent"], "Age": [30, np.nan]})
    with pytest.warns(lk.DataWarning, match="neutral"):
        scores = (model := lk.fit(CREDIT, "y ~ woe(Home)")).decision_function(new)
    assert scores[0] == model.coef.iloc[0]
    with pytest.raises(lk.DataError, match="no training row had"):
        model.predict_proba(new, unseen="raise")
    with pytest.warns(lk.DataWarning, match="unseen level 'boat'.*unseen level 'missing'"):
        assert np.isnan(lk.fit(CREDIT.dropna(), "y ~ bin(Home) + bin(Age)").predict_proba(new)).all()


def test_infinite_and_undefined_values_are_missing():
    table = CREDIT.assign(ratio=CREDIT.Debt / CREDIT.Assets)
    direct, computed = (lk.fit(table, f"y ~ woe({term})") for term in ("ratio", "Debt / Assets"))
    assert direct.bins.set_index("bin").rows["missing"] == (~np.isfinite(table.ratio)).sum()
    assert_allclose(direct.predict_proba(table), computed.predict_proba(table))


def test_single_precision_is_cut_where_it_reads():
    table = simulated(lambda x: x).assign(x=lambda own: own.x.round(1))
    single = table.astype({"x": "float32"})
    for formula in "y ~ woe(x)", "y ~ woe(x, cuts=[0.7], special=[0.1])":
        expected = lk.fit(table, formula).predict_proba(table)
        for fitted, scored in (single, single), (single, table), (table, single):
            assert_allclose(lk.fit(fitted, formula).predict_proba(scored), expected)


def test_parts_counts_and_trials_give_the_same_bins(tmp_path):
    formula, columns = "y ~ woe(Income) + bin(Seniority) + woe(Job)", ["Income", "Seniority", "Job"]
    expected = quiet_fit(CREDIT, formula)
    CREDIT.to_csv(path := tmp_path / "credit.csv", index=False)
    counted = CREDIT.value_counts([*columns, "y"], dropna=False).reset_index()
    grouped = CREDIT.groupby(columns, dropna=False).y.agg(y="sum", n="size").reset_index()
    in_parts = quiet_fit(path, formula, memory="200kB")
    assert in_parts.run.passes
    for model in (
        in_parts,
        quiet_fit(counted, formula, weights="count", weight_type="frequency"),
        quiet_fit(grouped, formula, trials="n"),
    ):
        pd.testing.assert_frame_equal(model.bins, expected.bins)
        assert_allclose(model.coef, expected.coef, atol=1e-7)


def noise(n=300, width=8):
    random = np.random.default_rng(1)
    table = pd.DataFrame(random.normal(size=(n, width))).add_prefix("x")
    return table.assign(y=random.integers(0, 2, n)), "y ~ " + " + ".join(
        f"woe({name}, monotone=False)" for name in table
    )


def test_resamples_learn_their_own_bins():
    table, formula = noise()
    found = quiet_fit(table, formula).validate(table, resamples=15).loc["auc"]
    assert found.apparent > 0.85
    assert found.optimism > 0.1  # With the bins held fixed, it is about 0.01.


def test_folds_learn_their_own_bins():
    (table, formula), folds = noise(width=3), list(KFold(3).split(range(300)))
    model = lk.fit(table, formula, alpha="cv", alphas=[0.1], cv=folds)
    losses = [
        log_loss(table.y[test], lk.fit(table.iloc[train], formula, alpha=0.1).predict_proba(table.iloc[test]))
        for train, test in folds
    ]
    assert model.cv_results.loss.item() == pytest.approx(np.mean(losses))


def test_a_bound_follows_its_term_into_the_folds():
    options = {"alpha": "cv", "alphas": 3, "cv": 3}
    model = lk.fit(CREDIT, "y ~ bin(Amount) + woe(Age)", bounds={"bin(Amount)": (0, 0.5)}, **options)
    assert model.validate(CREDIT, resamples=2).optimism.notna().all()
    with pytest.raises(lk.DataError, match="one bin cannot have a bound"):
        lk.fit(CREDIT, "y ~ bin(Amount)", bounds={model.names[1]: (0, 0.5)}, **options)


def test_labels_never_clash():
    table = simulated(lambda x: 2 * x).assign(g=lambda own: np.select([own.x < 0, own.x < 1], ["missing", "b"], None))
    model = lk.fit(table, "y ~ bin(g)")
    assert_array_equal(model.bins.bin, ["b", '"missing"', "missing"])


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ woe(Age, cuts=[30], monotone=True)", "leave out monotone"),
        ("y ~ woe(Age, monotone='up')", "monotone cannot be"),
        ("y ~ woe(Age, cuts=3)", "must be a list"),
        ("y ~ woe(Age, cuts=['a'])", "must be numbers"),
        ("y ~ woe(Home, cuts=[1, 2])", "lists of levels"),
        ("y ~ woe(Home, cuts=[['rent'], ['rent']])", "in two bins"),
        ("y ~ woe(Age, min_size=30)", "share of the rows"),
        ("y ~ log(woe(Age))", "cannot stand inside"),
        ("bin(Age) ~ Amount", "learnt from the target"),
        ("Job ~ woe(Age)", "two classes"),
    ],
)
@pytest.mark.filterwarnings("ignore:Left out")
def test_refusals(formula, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit(CREDIT, formula)


@pytest.mark.filterwarnings("ignore:Left out")
def test_bins_in_jobs_of_many_fits():
    alone = lk.fit(CREDIT[CREDIT.Records == "yes"], "y ~ woe(Income) + bin(Age, cuts=[30])")
    assert_allclose(lk.fit_each(CREDIT, "y ~ woe(Income) + bin(Age, cuts=[30])", "Records").coef.loc["yes"], alone.coef)
    with pytest.raises(lk.DataError, match="Each group would learn other bins"):
        lk.fit_each(CREDIT, "y ~ bin(Age)", "Records")
    found = lk.screen(CREDIT, "y ~ Age", ["woe(Income)"]).iloc[0]
    assert found.coef == pytest.approx(lk.fit(CREDIT, "y ~ Age + woe(Income)").coef.iloc[-1])
    assert found.note.startswith("optimistic")
    chosen = lk.select(CREDIT, "y ~ bin(Seniority) + woe(Home) + woe(Debt)")
    assert chosen.validate(CREDIT, resamples=2).optimism.notna().all()
