"""`fit_each` gives each group what `fit` gives it alone, and no group stops the rest."""

import json
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import logitkit as lk
from logitkit import progress

from .support import newton_fit, quiet_fit, stores, with_ones

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataWarning")


@pytest.mark.usefixtures("either_tier")
@pytest.mark.parametrize(
    ("formula", "options", "is_stacked"),
    [
        ("y ~ x + year", {}, True),
        ("y ~ 1", {}, True),
        ("y ~ x * kind + gappy", {}, True),
        ("y ~ x + kind", {"weights": "w", "weight_type": "frequency", "offset": "o"}, True),
        ("y ~ x + gappy", {"weights": "w"}, True),
        ("k ~ x + gappy", {"trials": "n"}, True),
        ("grade ~ x + kind", {"event": 1, "reference": {"kind": "b"}}, True),
        ("y ~ x", {"event": 0, "cov": None}, True),
        ("y ~ bs(x, df=4)", {}, False),
        ("y ~ 0 + x + gappy", {"missing": "indicator"}, False),
        ("y ~ x", {"cluster": "firm"}, False),
        ("y ~ x", {"weights": "w", "weight_type": "sampling"}, False),
        ("y ~ x + kind", {"firth": True}, False),
        ("y ~ x + kind", {"alpha": "cv", "alphas": 3, "cv": 3, "l1_ratio": 1}, False),
        ("grade ~ x + kind", {}, False),
        ("grade ~ x", {"ordinal": True}, False),
        ("y ~ x + strata(firm)", {}, False),
    ],
)
def test_each_group_is_as_if_alone(formula, options, is_stacked, tmp_path):
    data = stores()
    lk.fit_each(data, formula, "store", **options).save(tmp_path / "fits.json")
    fits = lk.load(tmp_path / "fits.json")
    assert fits.keys() == sorted(set(data.store))
    assert bool(fits.stacks) == is_stacked != bool(fits.models)
    shares = fits.predict_proba(data)
    for key, rows in data.groupby("store"):
        ours, alone = fits[key], quiet_fit(rows, formula, **options)
        assert_allclose(ours.coef, alone.coef, rtol=1e-7, atol=1e-8)
        assert_allclose(fits.coef.loc[key].dropna(), np.ravel(alone.coef, "F"), rtol=1e-7, atol=1e-8)
        if not alone.why_no_errors:
            assert_allclose(ours.covariance(), alone.covariance(), rtol=2e-5, atol=1e-6)
            assert_allclose(fits.se.loc[key].dropna(), np.ravel(alone.se, "F"), rtol=1e-5)
            assert_allclose(fits.pvalues.loc[key].dropna(), np.ravel(alone.pvalues, "F"), rtol=1e-3)
        assert_allclose(shares[rows.index], alone.predict_proba(rows), atol=1e-8)
        said = [own.summary().partition("\n\n")[2].partition("\n\n")[0].splitlines() for own in (ours, alone)]
        assert [line for line in set(said[0]) ^ set(said[1]) if not line.startswith("Converged")] == []
    if "strata" not in formula:
        assert_allclose(ours.contributions(rows), alone.contributions(rows), atol=1e-7)


@pytest.mark.usefixtures("either_tier")
def test_uneven_groups_match_textbook_newton_in_any_order():
    random = np.random.default_rng(1)
    group = np.repeat(np.arange(60), np.geomspace(40, 3000, 60).astype(int))
    X = random.normal(size=(group.size, 3)) * (10.0 ** (group % 5 - 2))[:, None]
    y = random.binomial(1, expit(X[:, 0] / 10.0 ** (group % 5 - 2) * (-1) ** group))
    data = pd.DataFrame(X).add_prefix("x").assign(y=y, group=group).sample(frac=1, random_state=0)
    fits = lk.fit_each(pl.from_pandas(data), "y", by="group")
    assert not fits.models
    for key in fits:
        coef, covariance = newton_fit(with_ones(X[group == key]), y[group == key])
        assert_allclose(fits.coef.loc[key], coef, rtol=1e-8)
        assert_allclose(fits.se.loc[key], np.sqrt(covariance.diagonal()), rtol=1e-5)


def troubled():
    data = stores().query("store > 7").assign(store=lambda own: own.store.map("s{}".format))
    data.loc[data.store == "s9", "y"] = 0
    data.loc[data.store == "s12", "y"] = (data.x > 0).astype(int)
    data.loc[(data.store == "s15") & (data.kind == "a"), "kind"] = "b"
    data.loc[data.store == "s18", "x"] = 2.0
    data.loc[data.store == "s21", "x"] = np.nan
    return pd.concat([data, data[:2].assign(store="tiny", y=[0, 1], kind=["a", "b"])], ignore_index=True)


@pytest.mark.usefixtures("either_tier")
def test_troubles_get_notes_and_one_warning():
    data = troubled()
    with warnings.catch_warnings(record=True, action="always") as caught:
        fits = lk.fit_each(data, "y ~ x + kind", "store")
    assert [str(own.message).split(":")[0] for own in caught][1:] == ["6 of 10 groups had trouble"]
    assert {own.filename for own in caught} == {__file__}
    causes = {"s9": "one class", "s12": "separation", "s15": "lacks 'a'", "s18": "never varies", "s21": "missing"}
    assert list(fits.notes.index) == [*causes, "tiny"]
    assert all(cause in fits.notes[key] for key, cause in causes.items())
    assert fits.coef.loc[["s9", "s21", "tiny"]].isna().all(axis=None)
    assert fits["s12"].separated == quiet_fit(data[data.store == "s12"], "y ~ x + kind").separated
    assert fits.se.loc["s12"].isna().all()
    # Against another reference level, a coefficient would mean something else under the same name.
    assert fits.coef.loc["s15"].dropna().index.tolist() == ["x"]
    assert "kind[T.c]" in fits["s15"].names
    with pytest.raises(lk.DataError, match=r"'s9' has no model\. The target has only one class"):
        fits["s9"]
    with pytest.raises(KeyError, match="no group 's1'"):
        fits["s1"]
    assert dict(fits.items()).keys() == set(fits) - {"s9", "s21", "tiny"}
    assert "6 of 10 groups" in fits.summary()


def test_rows_without_a_model_get_nan_and_a_reason():
    fits = lk.fit_each(troubled(), "y ~ x + kind", "store")
    new = pd.DataFrame({"store": ["s24", "s9", "new", None, "s15", "s24"], "x": [0.5] * 5 + [np.nan], "kind": "a"})
    reasons = "is missing in 1 row.*unseen group 'new'.*no model for 's9'.*unseen level 'a'"
    with pytest.warns(lk.DataWarning, match=f"5 of 6 rows cannot be scored.*{reasons}"):
        shares = fits.predict_proba(new)
    assert_allclose(shares, [*fits["s24"].predict_proba(new[:1]), *[np.nan] * 5])
    assert fits.predict_proba(new, unseen="average")[4] == fits["s15"].predict_proba(new[4:5], unseen="average")[0]
    with pytest.raises(lk.DataError, match="The first is row 1"):
        fits.predict_proba(new, unseen="raise")


def test_several_columns_declared_order_and_missing_groups():
    data = stores(3000, 2).assign(size=lambda own: pd.Categorical(own.n.map({1: "S", 2: "M", 3: "L"}), [*"SMXL"]))
    with pytest.warns(lk.DataWarning, match=f"Left out {(data.n > 3).sum():,} rows with no group"):
        fits = lk.fit_each(data, "y ~ x", ["size", "store"])
    assert fits.coef.index.tolist() == [(size, store) for size in "SML" for store in (0, 3)]
    rows = data[(data.n == 3) & (data.store == 3)]
    assert_allclose(fits["L", 3].coef, lk.fit(rows, "y ~ x").coef)
    assert_allclose(fits.predict_proba(data)[rows.index], fits["L", 3].predict_proba(rows))
    assert fits.n_rows["L", 3] == len(rows)


def test_a_group_without_a_class_keeps_the_columns_of_all():
    data = stores().query("not (store == 9 and grade == 1) and not (store == 12 and grade == 0)")
    fits = lk.fit_each(data, "grade ~ x", "store")
    assert fits.coef.loc[9].isna().tolist() == [True, True, False, False]
    assert fits.coef.loc[12].isna().all()
    shares = fits.predict_proba(data)
    assert_allclose(shares.sum(axis=1), 1)
    assert not shares[data.store == 9, 1].any()
    assert fits.notes[9] == "No row has the class 1."


@pytest.mark.parametrize(
    ("formula", "by", "options", "message"),
    [
        ("y ~ x + store", "store", {}, "makes the groups"),
        ("y ~ x", "stor", {}, "Did you mean 'store'"),
        ("y ~ x", np.arange(1500), {}, "must name a column"),
        ("y ~ x", "o", {}, "No group can be fitted"),
        ("y ~ x", "store", {"alpa": 1}, "Did you mean 'alpha'"),
        ("y ~ x", "store", {"bounds": {"z": "positive"}}, "not a column"),
        ("y ~ gappy", "store", {"missing": "raise"}, "is missing"),
    ],
)
def test_refusals(formula, by, options, message):
    with pytest.raises(lk.DataError, match=message):
        lk.fit_each(stores(), formula, by, **options)


def test_file_is_read_back_to_the_last_bit_and_checked(tmp_path):
    fits, path = lk.fit_each(troubled(), "y ~ x + kind", "store"), tmp_path / "fits.json"
    fits.save(path)
    assert_array_equal(lk.load(path).se, fits.se)
    assert lk.load(path).notes.equals(fits.notes)
    content = json.loads(path.read_text())
    content["model"]["stacks"][0]["estimates"][0][0] += 1
    path.write_text(json.dumps(content))
    with pytest.raises(lk.DataError, match="edited"):
        lk.load(path)


@pytest.mark.parametrize("n_groups", [5, 50])
def test_plot_shows_each_estimate(n_groups):
    fits = lk.fit_each(stores(5000, n_groups), "y ~ x", "store")
    axes = fits.plot_coefficient("x", ax=Figure().subplots())
    assert_allclose(sorted(axes.lines[-1].get_xdata()), sorted(fits.coef.x))


def test_progress_is_reported_and_an_interrupt_ends_the_work():
    shares = []

    def listen(_, done):
        shares.append(done)
        if done:
            raise KeyboardInterrupt

    with progress.listening(listen), pytest.raises(KeyboardInterrupt):
        lk.fit_each(stores(600_000, 3000), "y ~ x + o + year", "store")
    assert 0 < shares[-1] < 1
