"""Work begins on NumPy, kernels take over when they repay it, and no state of their cache stops a fit."""

import os
import pkgutil
import subprocess
import sys
import time
from importlib import import_module

import numpy as np
import psutil
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import logitkit as lk
from logitkit.engine import kernels as kernel_package
from logitkit.engine.kernels.kernel import Kernel
from logitkit.engine.kernels.sampling import choose_rows

from .support import in_mode, newton_fit, simulate, with_ones

START = """
import sys, time, numpy as np, psutil, scipy.sparse, logitkit as lk
from logitkit.engine.kernels import link, tiers
X = np.random.default_rng(0).normal(size=(30_000, 30))
y = X[:, 0] > X[::-1, 1]
def at_hand():
    return link.link.ready(np.zeros(1), np.zeros(1, np.uint8), np.empty(0), np.zeros(1))
def wait_for_kernel():
    tiers.forgo(100)
    deadline = time.time() + 100
    while not (call := at_hand()) and time.time() < deadline:
        time.sleep(0.02)
    print(np.isclose(call(), np.log(2)))
"""


def output(code, cache, **environment):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)} | environment
    done = subprocess.run([sys.executable, "-c", START + code], capture_output=True, text=True, env=environment)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_a_first_call_neither_imports_numba_nor_starts_anything(tmp_path):
    code = """
tiers.PATIENCE_SECONDS = 1e9
for data in X, X * (X > 2), scipy.sparse.csr_array(X * (X > 1)), X[:3000].repeat(8, axis=1) + X[:3000, :1] ** 2:
    for target in y, y + 1 * (X[:, 2] > 0):
        lk.LogisticRegression().fit(data, target[: data.shape[0]]).predict(data)
    lk.fit(data, y[: data.shape[0]], alpha=0.01, l1_ratio=1)
assert lk.fit("examples/loans.csv", "default").report()
print("numba" in sys.modules, psutil.Process().children())
"""
    assert output(code, tmp_path) == ["False", "[]"]
    assert not list(tmp_path.iterdir())


@pytest.mark.long
def test_a_kernel_is_compiled_in_the_background_kept_and_mended(tmp_path):
    assert output("wait_for_kernel()", tmp_path) == ["True"]
    (file,) = tmp_path.glob("*/*")
    at_once = "tiers.forgo(100); print(bool(at_hand()), psutil.Process().children())"
    assert output(at_once, tmp_path) == ["True", "[]"]
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    assert output("tiers.forgo(100); print(at_hand()); wait_for_kernel()", tmp_path) == ["None", "True"]
    assert output(at_once, tmp_path) == ["True", "[]"]


def test_kernels_arrive_where_nothing_can_be_cached(tmp_path):
    """A file in the place of the folder stops even root from writing."""
    (blocked := tmp_path / "file").touch()
    assert output("wait_for_kernel()", blocked, NUMBA_DISABLE_JIT="1") == ["True"]


@pytest.mark.long
def test_a_needed_kernel_is_compiled_without_jit_and_spares_the_users_numba(tmp_path):
    """The later processes only load, which readies less of Numba than compiling does."""
    needed = "tiers.mode = 'always'; print(np.isclose(at_hand()(), np.log(2)))"
    assert output(needed + "; import numba; print(numba.config.DISABLE_JIT)", tmp_path, NUMBA_DISABLE_JIT="1") == [
        "True",
        "1",
    ]
    users = """
from numba.experimental import jitclass
@jitclass
class Box:
    value: float
    def __init__(self, value):
        self.value = value
print(Box(2.0).value)
"""
    assert output(needed + users, tmp_path) == ["True", "2.0"]
    unloadable = "from logitkit.engine.kernels import cache; cache.read = lambda key: b'no code'; "
    assert output(unloadable + needed, tmp_path) == ["True"]


@pytest.mark.skipif(os.name != "posix", reason="It limits the size of files.")
def test_a_full_disk_leaves_no_half_file(tmp_path):
    code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)); wait_for_kernel()"
    assert output(code, tmp_path, PYTHONDONTWRITEBYTECODE="1") == ["True"]
    assert not list(tmp_path.glob("*/*"))


@pytest.mark.parametrize("ending", ["", "import os; sys.stdout.flush(); os._exit(0)"])
def test_the_compiler_ends_with_the_process(ending, tmp_path):
    (number,) = output(f"tiers.forgo(100); at_hand(); print(psutil.Process().children()[0].pid); {ending}", tmp_path)

    def is_running():
        try:
            return psutil.Process(int(number)).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    for _ in range(2000 if ending else 0):  # Without an orderly exit, it finishes the kernel in hand.
        time.sleep(0.05 * is_running())
    assert not is_running()
    assert not list(tmp_path.glob("*/*"))


def test_a_compiler_that_cannot_start_leaves_the_work_to_numpy(tmp_path):
    code = "sys.executable += '.gone'; tiers.forgo(100); print(lk.fit(X, y).converged)"
    assert output(code, tmp_path) == ["True"]


@pytest.mark.long
def test_warming_up_loads_every_kernel_and_fixes_the_bits():
    """The second process loads what the first compiled, which takes a shorter way into Numba."""
    subprocess.run([sys.executable, "-m", "logitkit", "warm-up"], check=True)
    code = """
from logitkit.engine.kernels import compiler
del compiler.compiled
lk.warm_up()
before = set(tiers.loaded)
fits = {lk.fit(X, y, alpha=0.1).estimates.tobytes() for _ in range(20)}
print(len(fits), before == set(tiers.loaded), *{name for name, _ in before})
"""
    found = subprocess.check_output([sys.executable, "-c", START + code], text=True).split()
    names = (own.name for own in pkgutil.iter_modules(kernel_package.__path__, f"{kernel_package.__name__}."))
    every = {own.name for name in names for own in vars(import_module(name)).values() if isinstance(own, Kernel)}
    assert (found[:2], set(found[2:])) == (["1", "True"], every)


def test_both_tiers_draw_the_same_rows():
    random = np.random.default_rng(0)
    given = random.random(40_000), random.random(40_000), 0.1, 0.3, 0.05, 1 << 40
    plain = choose_rows(*given)
    with in_mode("always"):
        assert_allclose(choose_rows(*given), plain, rtol=1e-14)


@pytest.mark.parametrize("shape", [(200, 5), (3000, 70), (150, 300), (20_000, 20)])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_small_loop_reaches_the_optimum(shape, order, intercept):
    X, y = simulate(*shape)
    X = np.array(
        (X + X[:, :1]) * np.geomspace(0.1, 30, shape[1]) + 1e4 * intercept * (np.arange(shape[1]) == 1), order=order
    )
    design = with_ones(X - X.mean(axis=0)) if intercept else X
    expected = newton_fit(design, y, ridge=np.append([0] * intercept, np.ones(shape[1])))[0]
    with in_mode("always"):
        found = lk.LogisticRegression(fit_intercept=intercept).fit(X, y)
    assert_allclose(found.decision_function(X), design @ expected, atol=1e-4)


@pytest.mark.parametrize("settings", [{}, {"C": np.inf}, {"fit_intercept": False, "C": np.inf}])
def test_the_short_way_gives_the_same_model(settings):
    X, y = simulate(300, 4)
    labels = np.array(["no", "yes"])[y]
    general = lk.LogisticRegression(**settings).fit(X, labels)
    with in_mode("always"):
        short = lk.LogisticRegression(**settings).fit(X, labels)
    assert_allclose(short.coef_, general.coef_, rtol=1e-8)
    assert (short.classes_.tolist(), short.model_.outcome) == (["no", "yes"], general.model_.outcome)
    summaries = (
        [line for line in own.model_.summary().splitlines() if "iteration" not in line] for own in (short, general)
    )
    assert next(summaries) == next(summaries)


def test_the_small_loop_leaves_trouble_to_the_general_route():
    X, y = simulate(200, 3)
    with in_mode("always"):
        with pytest.warns(lk.SeparationWarning):
            assert lk.LogisticRegression(C=np.inf).fit(np.c_[X, y * (X[:, 0] > 1)], y).model_.separated == ["x3"]
        assert lk.LogisticRegression(C=np.inf).fit(np.c_[X, X @ [1, 2, 3]], y).model_.redundant == ["x3"]
        with pytest.raises(lk.DataError, match="'x1' is NaN"):
            lk.LogisticRegression().fit(np.where(X[7, 1] == X, np.nan, X), y)


@pytest.mark.usefixtures("either_tier")
def test_repeated_entries_of_a_large_sparse_matrix_are_summed():
    tidy = sparse.random_array((3000, 400), density=0.02, format="csr", rng=0)
    halves = sparse.csr_array((np.repeat(tidy.data / 2, 2), np.repeat(tidy.indices, 2), 2 * tidy.indptr), tidy.shape)
    y = simulate(3000, 1)[1]
    assert_allclose(lk.fit(halves, y, alpha=0.01).coef, lk.fit(tidy, y, alpha=0.01).coef, atol=1e-7)


@pytest.mark.parametrize(
    ("name", "call"), [("fit", "fit(X, y)"), ("LogisticRegression", "LogisticRegression().fit(X, y)")]
)
def test_a_first_fit_of_an_array_imports_nothing(name, call):
    """One import can take longer than the fit."""
    code = f"""
import sys, numpy as np
from logitkit import {name}
X, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 2
before = set(sys.modules)
{call}.predict_proba(X)
print(sorted(set(sys.modules) - before))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
