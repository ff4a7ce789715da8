"""Random problems, random text, and a rough life for the process."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import warnings
from concurrent.futures import CancelledError

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import logitkit as lk
from logitkit.threads import Workers, stop_if_cancelled

from .parted import customers
from .random_problems import check, draw
from .support import quiet_fit

DATA = customers(400)[:60].fillna(1)
posix_only = pytest.mark.skipif(os.name != "posix", reason="It uses signals and resource limits.")


@pytest.mark.long
@pytest.mark.parametrize("first", range(0, 200, 20))
def test_random_problems(first):
    for seed in range(first, first + 20):
        check(seed)


@pytest.mark.parametrize("seed", [3204, 3322, 3635, 3646])
def test_a_step_that_overshoots_hides_nothing(seed):
    check(seed)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(200323, id="a separating cubic in columns far from zero"),
        pytest.param(211789, id="dummies that add up to the intercept under a faint penalty"),
        pytest.param(213369, id="a row whose odds are subnormal"),
        pytest.param(217759, id="heavy rows of three classes in single precision"),
        pytest.param(218148, id="a maximum that is flat to rounding"),
    ],
)
def test_rounding_changes_no_answer(seed):
    check(seed)


def test_an_intercept_far_out_has_a_profile():
    X, y = draw(700156)[:2]
    model = quiet_fit(X, y)
    assert model.profile_intervals(X, y).drop(model.redundant).notna().all(axis=None)


TOKENS = [
    *"()+-*:/^~|.,`'{}[]%0 2",
    "age",
    "town",
    "y",
    "**",
    "log(",
    "C(",
    "I(",
    "hash(",
    "bs(",
    "poly(",
    "cr(",
    "df=",
    "==",
    "1e999",
    "é",
]


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 300)))
@given(st.lists(st.sampled_from(TOKENS + ["age", "+", ")"] * 4), max_size=9).map("".join))
def test_any_formula_gives_a_model_or_a_message(text):
    with contextlib.suppress(lk.DataError):
        assert quiet_fit(DATA, f"y ~ {text}", alpha=0.1).predict_proba(DATA).shape == (60,)


def places(node, path=()):
    children = node.items() if isinstance(node, dict) else enumerate(node[:3]) if isinstance(node, list) else ()
    return [path] * bool(path) + [place for key, child in children for place in places(child, (*path, key))]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path, texts = tmp_path_factory.mktemp("models") / "model.json", []
    for formula, options in (
        ("y ~ town * log(age) + bs(age, df=4)", {}),
        ("grade ~ age + hash(town, 1)", {"alpha": "cv", "alphas": 2}),
    ):
        quiet_fit(DATA, formula, **options).save(path)
        texts.append(path.read_text())
    return path, texts


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 300)))
@given(st.data(), st.sampled_from([None, [], {}, "x", -1, 0, 7, 0.5, 10**30, True, [[1]], [1, 2]]))
def test_an_edited_model_file_is_refused_or_unchanged(saved, data, value):
    path, texts = saved
    original = data.draw(st.sampled_from(texts))
    node = content = json.loads(original)
    *parents, last = data.draw(st.sampled_from(places(content)))
    for key in parents:
        node = node[key]
    node[last] = value
    path.write_text(json.dumps(content))
    with contextlib.suppress(lk.DataError), warnings.catch_warnings():
        lk.load(path).save(path)
        assert json.loads(path.read_text())["model"] == json.loads(original)["model"]


def python(code, **options):
    return subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


@posix_only
def test_an_interrupt_stops_a_long_fit():
    code = """
import numpy as np, logitkit as lk
X = np.random.default_rng(0).normal(size=(300, 2000))
lk.fit(X, X[:, 0] > 0, alpha="cv", alphas=2, l1_ratio=1, cv=2)
print(flush=True)
lk.fit(X, X[:, 0] > 0, alpha="cv", alphas=100_000, l1_ratio=1)
"""
    with python(code) as process:
        process.stdout.readline()
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]


@pytest.mark.parametrize("method", ["map", "stream"])
def test_long_work_in_other_threads_ends_with_the_call(method):
    started, outcomes = threading.Event(), []

    def work(is_first):
        if is_first:
            assert started.wait(30)
            raise KeyError
        started.set()
        try:
            for _ in range(3000):
                stop_if_cancelled()
                time.sleep(0.01)
        except CancelledError:
            outcomes.append("stopped")

    with pytest.raises(KeyError), Workers(2) as workers:
        list(getattr(workers, method)(work, [True, False]))
    assert outcomes == ["stopped"]


@posix_only
def test_a_kill_during_a_save_leaves_the_old_model(tmp_path):
    quiet_fit(DATA, "y ~ age").save(tmp_path / "model.json")
    code = """
import os, logitkit as lk
os.fsync = lambda _: os.kill(os.getpid(), 9)
lk.fit([1, 2, 3], [0, 1, 0]).save("model.json")
"""
    with python(code, cwd=tmp_path) as process:
        assert process.wait() == -9
    assert lk.load(tmp_path / "model.json").names == ["Intercept", "age"]


@posix_only
def test_input_past_the_limits_is_refused_under_a_memory_cap(tmp_path):
    (tmp_path / "huge.svm").write_text("1 1:1\n0 2000000000:1\n")
    code = """
import resource, numpy as np, pandas as pd, scipy.sparse as sp, logitkit as lk
resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
rows = np.arange(60_000)
data = pd.DataFrame({name: rows % 4000 for name in "abcdefghijklmnopqrstuvwx"}).assign(y=rows % 2)
for arguments, options in [
    (("huge.svm",), {}),
    ((sp.random_array((60_000, 30_000), density=1e-4, rng=0), rows % 2), {}),
    ((sp.csr_array((60_000, 5_000_000)), rows % 900), {"alpha": 1, "multinomial": True}),
    ((rows, rows % 5000), {"multinomial": True}),
    ((data, "y ~ C(a):C(b):C(c)"), {"alpha": 1}),
    ((data, "y ~ " + "*".join(data.columns[:-1])), {}),
    ((data, "y ~ (" + "+".join(data.columns[:-1]) + ")**12"), {}),
    ((data, "y ~ poly(a, 1000000)"), {}),
]:
    try:
        lk.fit(*arguments, **options)
    except lk.DataError:
        print("refused")
"""
    with python(code, cwd=tmp_path) as process:
        output, errors = process.communicate(timeout=120)
    assert output.split() == ["refused"] * 8, errors


@posix_only
def test_a_fit_after_a_fork():
    code = """
import multiprocessing, numpy as np, logitkit as lk
X = np.random.default_rng(0).normal(size=(50_000, 10))
def fit(_=None):
    return lk.fit(X, X[:, 0] > X[::-1, 1], threads=2).estimates.tobytes()
expected = fit()
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(set(pool.map_async(fit, range(4)).get(60)) == {expected})
"""
    with python(code) as process:
        output, errors = process.communicate(timeout=120)
    assert output.strip() == "True", errors
