"""Contributions and reason codes."""

import io
import tracemalloc
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from msgspec import structs
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from typer.testing import CliRunner

import logitkit as lk
from logitkit.cli.app import app

from .support import quiet_fit, simulate


@pytest.fixture
def data():
    random = np.random.default_rng(0)
    x = random.uniform(1, 4, 200)
    table = pd.DataFrame({"x": x, "z": x + random.uniform(0, 2, 200), "w": random.integers(1, 4, 200)})
    table["g"] = np.array(["a", "b", "c"])[(x + random.integers(0, 2, 200)).astype(int) % 3]
    return table.assign(h=random.choice(["u", "v"], 200), y=random.integers(0, 2, 200))


def shapley_by_definition(model, data, row, names):
    """Reveal the row's values in every order, and average each step's change over the training rows."""
    orders, steps = list(permutations(names)), dict.fromkeys(names, 0.0)
    for order in orders:
        means = [
            np.average(model.decision_function(data.assign(**row[list(order[:count])])), weights=data.w)
            for count in range(len(names) + 1)
        ]
        for name, step in zip(order, np.diff(means)):
            steps[name] += step / len(orders)
    return [*steps.values(), means[0]]


@pytest.mark.parametrize(
    "terms",
    [
        "x + log(x) + g",
        "x * z",
        "g * h * x",
        "g / x",
        "g:h",
        "0 + g + g:x",
        "bs(x, df=4) * h",
        "poly(x, 2) * poly(z, 2)",
    ],
)
def test_contributions_are_shapley_values_against_the_training_rows(data, terms):
    model = quiet_fit(data, f"y ~ {terms}", weights="w")
    table = model.contributions(data)
    assert table.columns[-1] == "(baseline)"
    assert_allclose(table.iloc[7], shapley_by_definition(model, data, data.iloc[7], table.columns[:-1]), atol=1e-9)
    assert_allclose(np.average(table.iloc[:, :-1], axis=0, weights=data.w), 0, atol=1e-9)


def test_origins_and_reference_levels_do_not_matter(data):
    moved = data.assign(x=data.x + 100, z=3 - data.z)
    first = lk.fit(data, "y ~ x * z + g * x").contributions(data)
    assert_allclose(lk.fit(moved, "y ~ x * z + g * x", reference={"g": "c"}).contributions(moved), first, atol=1e-7)


@pytest.mark.parametrize("terms", ["x:z", "0 + x:z:g + h", "I(x / z) * g", "x * g * h", "C(w) + cr(z, df=3)", "1"])
def test_rows_add_up_to_their_log_odds(data, terms):
    data.loc[::9, "x"], data.loc[::7, "g"] = np.nan, None
    model = quiet_fit(data.assign(o=data.z / 9), f"y ~ {terms}", missing="indicator", offset="o")
    new = data.assign(o=data.z, h=data.h.replace("u", "new"))
    table = model.contributions(new, unseen="average")
    assert_allclose(table.sum(axis=1), model.decision_function(new, unseen="average"), atol=1e-9)
    assert_allclose(table["(offset)"], new.o, atol=1e-9)
    assert set(table.columns[:-2]) <= set(data.columns)


def test_reasons_are_the_largest_contributions_and_unscored_rows_have_none(data):
    model = lk.fit(data, "y ~ x + z + g")
    new = data.set_axis(data.index + 50)
    new.loc[50, "g"], new.loc[51, "x"] = "new", np.inf
    with pytest.warns(lk.DataWarning):
        table, reasons = model.contributions(new), model.explain(new, top=2)
    assert list(reasons) == ["reason_1", "contribution_1", "reason_2", "contribution_2"]
    assert table.loc[:51].isna().all(axis=None)
    assert reasons.loc[:51].isna().all(axis=None)
    for label, row in table.iloc[2:30, :-1].iterrows():
        first, second = row.abs().nlargest(2).index
        assert reasons.loc[label].tolist() == [first, row[first], second, row[second]]


def test_a_variable_without_effect_is_no_reason():
    X, y = simulate(50, 2)
    model = lk.fit(X, y)
    reasons = structs.replace(model, estimates=model.estimates * [1, 0, 1]).explain(X, top=9)
    assert reasons.shape == (50, 4)
    assert set(reasons.reason_1) == {"x1"}
    assert reasons.reason_2.isna().all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_sparse_rows_get_the_same_reasons_as_dense_ones(n_classes):
    random = np.random.default_rng(0)
    X = (random.random((300, 30)) < np.linspace(0.01, 0.95, 30) ** 5) * random.uniform(1, 2, (300, 30))
    X[0] = 0
    model = lk.fit(sparse.csr_array(X), random.integers(0, n_classes, 300), alpha=0.01)
    pd.testing.assert_frame_equal(model.explain(sparse.csr_array(X), top=4), model.explain(X, top=4))
    assert_array_equal(model.contributions(sparse.csr_array(X)), model.contributions(X))


def test_memory_follows_the_entries_of_a_wide_matrix():
    X, y = simulate(50, 2)
    small, width, random = lk.fit(X, y), 50_000, np.random.default_rng(0)
    wide = {"estimates": random.normal(size=width + 1), "means": np.full(width, 1e-4)}
    model = structs.replace(small, encoder=structs.replace(small.encoder, n_columns=width), **wide)
    rows = sparse.eye_array(width, format="csr")
    tracemalloc.start()
    reasons = model.explain(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6
    assert reasons.reason_1[123] == "x123"
    with pytest.raises(lk.DataError, match="Use explain"):
        model.contributions(rows)


def test_multinomial_rows_explain_their_predicted_class(data):
    model = lk.fit(data, "g ~ x * h + z")
    scores = np.log(np.asarray(model.predict_proba(data)))
    assert_allclose(model.contributions(data).sum(axis=1), scores.max(axis=1) - scores.mean(axis=1), atol=1e-9)
    renamed = lk.fit(data.replace("a", "last"), "g ~ x * h + z")
    assert_allclose(renamed.contributions(data), model.contributions(data), atol=1e-6)


def test_refusals(data):
    model = lk.fit(data, "y ~ x")
    with pytest.raises(lk.DataError, match="at least 1"):
        model.explain(data, top=0)
    with pytest.raises(lk.DataError, match="Fit the model again"):
        structs.replace(model, means=None).explain(data)


def test_command_line(data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = lk.fit(data, "y ~ x + z + g")
    model.save("model.json")
    data.to_csv("rows.csv", index=False)
    result = CliRunner().invoke(app, ["predict", "model.json", "rows.csv", "--explain", "--reasons", "2"])
    expected = model.explain(data, top=2)
    pd.testing.assert_frame_equal(pd.read_csv(io.StringIO(result.stdout)).iloc[:, -4:], expected, check_dtype=False)
