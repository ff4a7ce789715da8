"""Fits on a real cluster of worker processes."""

import json
import os
import signal
import time
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from typer.testing import CliRunner

import logitkit as lk
from logitkit import progress
from logitkit.cli.app import app

from .parted import MODELS, PLAIN, assert_same_model, customers
from .support import T, quiet_fit, simulate, simulate_classes

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("ignore::logitkit.DataWarning")]
DATA = customers()


def test_without_a_cluster_partitions_are_computed_here():
    assert_same_model(quiet_fit(dd.from_pandas(DATA, 3), PLAIN), quiet_fit(DATA, PLAIN))


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster) as client:
        yield client


def partitioned(*cuts):
    ends = [0, *cuts, len(DATA)]
    return dd.from_delayed([dask.delayed(DATA[start:stop]) for start, stop in pairwise(ends)], DATA[:0])


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("name", MODELS)
def test_the_fit_is_the_local_one(name):
    """The first partition is empty, one alone has a level, and the last has one class."""
    formula, options = MODELS[name]
    assert_same_model(quiet_fit(partitioned(0, 2500, 2800), formula, **options), quiet_fit(DATA, formula, **options))


@pytest.mark.usefixtures("client")
@pytest.mark.parametrize("n_chunks", [1, 2, 7, 14])
def test_the_estimator(n_chunks):
    X, y = da.from_array(T[["x"]].to_numpy(), (70 // n_chunks, 1)), da.from_array(T.y.to_numpy(), 10)
    model = lk.LogisticRegression().fit(X, y)
    assert_allclose([*model.intercept_, *model.coef_[0]], [-0.918887, 1.407390], atol=1e-6)
    assert_allclose(model.predict_proba(X).compute(), model.predict_proba(X.compute()))


@pytest.mark.usefixtures("client")
def test_the_estimator_on_frames_with_several_classes():
    frame, columns = dd.from_pandas(DATA, 3), ["age", "rooms"]
    ours = lk.LogisticRegression(class_weight="balanced").fit(frame[columns], frame.town, DATA.w)
    local = lk.LogisticRegression(class_weight="balanced").fit(DATA[columns], DATA.town, DATA.w)
    assert_allclose(ours.coef_, local.coef_, atol=1e-7)
    assert ours.score(frame[columns], frame.town) == local.score(DATA[columns], DATA.town)
    assert_array_equal(ours.predict(frame[columns]).compute(), local.predict(DATA[columns]))


@pytest.mark.usefixtures("client")
def test_paths_sgd_prediction_and_evaluation():
    X, y = simulate_classes(2000, 4, 3)
    spread = da.from_array(X, (700, 2))
    assert_allclose(lk.path(spread, y, alphas=3).coef, lk.path(X, y, alphas=3).coef, atol=1e-6)
    model = lk.fit(spread, y, solver="sgd", max_iter=10)
    assert model.history.loss.iloc[-1] < 1.003 * model.run.minimum
    model, frame = lk.fit(DATA, PLAIN), partitioned(0, 1000)
    assert_allclose(model.predict_proba(frame).compute(), model.predict_proba(DATA))
    assert model.evaluate(frame)["auc"] == pytest.approx(model.evaluate(DATA)["auc"])
    with pytest.raises(lk.DataError, match="on Dask"):
        model.margins(frame)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_workers_read_the_files(ending, client, tmp_path):
    for number, rows in enumerate([DATA[:2000], DATA[2000:]]):
        getattr(rows, f"to_{ending}")(tmp_path / f"{number}.{ending}", index=False)
    pattern, model = str(tmp_path / f"*.{ending}"), str(tmp_path / "model.json")

    def run(*arguments):
        result = CliRunner().invoke(
            app, [*arguments, "--json", "--scheduler", client.scheduler.address], catch_exceptions=False
        )
        return json.loads(result.stdout)

    assert_allclose(
        list(run("fit", pattern, PLAIN, "--save", model)["coef"].values()), lk.fit(DATA, PLAIN).coef, rtol=1e-6
    )
    assert_allclose(np.array(run("predict", model, pattern)["probability"], float), lk.load(model).predict_proba(DATA))


def test_rows_stay_on_the_workers_and_are_released(client):
    def settled(count):
        deadline = time.monotonic() + 20
        while sum(map(len, client.has_what().values())) != count and time.monotonic() < deadline:
            time.sleep(0.05)
        return sum(map(len, client.has_what().values()))

    def sent():
        return sum(client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values())

    X = da.random.default_rng(0).normal(size=(400_000, 20), chunks=(100_000, 20)).persist()
    y, settings = (X[:, 0] + X[:, 1] > X[:, 2] ** 3) ^ (X[:, 3] > 1), dict(dask.config.config)
    assert settled(4) == 4
    before = sent()
    lk.fit(X, y)
    assert sent() - before < X.nbytes / 3
    with pytest.raises(lk.DataError, match=r"'x0' is NaN.* of partition 0") as kept:
        lk.fit(da.where(X > 4, np.nan, X)[:, :1], y)
    assert (settled(4), dask.config.config) == (4, settings), kept


def test_a_killed_worker_changes_nothing(client):
    X, y = simulate(40_000, 5)
    expected, killed = lk.fit(da.from_array(X, 5000), y), []

    def kill(activity, _):
        if activity.endswith("pass 4") and not killed:
            killed.append(next(iter(client.run(os.getpid).values())))
            os.kill(killed[0], signal.SIGKILL)

    with progress.listening(kill):
        found = lk.fit(da.from_array(X, 5000), y)
    assert killed
    assert_array_equal([found.coef, found.se], [expected.coef, expected.se])
