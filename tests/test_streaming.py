"""Files that are read in parts."""

import os
import subprocess
import sys
import zlib
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from typer.testing import CliRunner

import logitkit as lk
from logitkit import progress
from logitkit.cli.app import app
from logitkit.data.files import memory
from logitkit.design.quantiles import Sample
from logitkit.engine.source.parts import Whole
from logitkit.inference import metrics

from .parted import MODELS, PLAIN, assert_same_model, customers
from .support import quiet_fit, simulate

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.DataWarning")
DATA, SMALL = customers(), {"memory": 200_000, "threads": 2}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    DATA.to_csv(folder / "whole.csv", index=False)
    for number, rows in enumerate([slice(0, 1700), slice(0), slice(1700, None)]):
        DATA[rows].to_parquet(folder / f"part{number}.parquet", index=False)
        DATA[rows].to_csv(folder / f"part{number}.csv.gz", index=False)
    return folder


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("pattern", ["part*.csv.gz", "part*.parquet"])
def test_the_fit_is_the_one_in_memory(name, pattern, folder):
    formula, options = MODELS[name]
    streamed = quiet_fit(folder / pattern, formula, **options, **SMALL)
    assert_same_model(streamed, quiet_fit(DATA, formula, **options))
    assert f"Passes      {streamed.run.passes}" in streamed.summary()


def test_paths_and_sgd(folder):
    streamed, whole = (lk.path(data, PLAIN, alphas=5, **SMALL) for data in (folder / "whole.csv", DATA))
    assert_allclose(streamed.coef, whole.coef, rtol=1e-4, atol=1e-9)
    model = lk.fit(folder / "whole.csv", PLAIN, solver="sgd", max_iter=30, **SMALL)
    assert model.history.loss.iloc[-1] < 1.01 * model.run.minimum
    textbook = {"solver": "sgd", "learning_rate": 1e-4, "shuffle": False, "max_iter": 2}
    assert_allclose(
        lk.fit(folder / "whole.csv", "y ~ age + town", **textbook, **SMALL).coef,
        lk.fit(DATA, "y ~ age + town", **textbook).coef,
    )


def test_libsvm(tmp_path):
    X, y = simulate(3000, 30)
    X[np.abs(X) < 1] = X[:2900, -1] = X[:2000, 0] = 0
    dump_svmlight_file(sparse.csr_matrix(X), y, str(tmp_path / "rows.svm"))
    streamed = lk.fit(tmp_path / "rows.svm", **SMALL)
    assert_same_model(streamed, lk.fit(X, y))
    assert_allclose(streamed.predict_proba(tmp_path / "rows.svm", memory=SMALL["memory"]), streamed.predict_proba(X))


def test_streaming_starts_by_itself_and_shows_its_passes(folder):
    seen = []
    with (
        patch.object(memory, "_SURELY_FREE", 0),
        patch.object(memory, "_free_bytes", lambda: 600_000),
        progress.listening(lambda activity, _: seen.append(activity)),
    ):
        assert lk.fit(folder / "whole.csv", PLAIN).run.passes < 20
    assert "Fitting, pass 3" in seen


@pytest.mark.parametrize("formula", [PLAIN, "grade ~ age + debt"])
@pytest.mark.parametrize("most_groups", [100_000, 500])
def test_evaluation(formula, most_groups, folder):
    model = lk.fit(DATA, formula)
    with patch.object(metrics, "_MOST_GROUPS", most_groups), pytest.warns(lk.DataWarning, match="129 of 3,000 rows"):
        streamed = model.evaluate(folder / "part*.parquet", memory=SMALL["memory"])
    for name, value in model.evaluate(DATA).items():
        assert_allclose(streamed[name], value, rtol=1e-9 if most_groups > 3000 else 0.02, atol=1e-4, err_msg=name)


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_predict_and_report_on_the_command_line(ending, folder, tmp_path):
    data, model, output = str(folder / "part*.csv.gz"), tmp_path / "model.json", tmp_path / f"scores.{ending}"
    for arguments in (
        ["fit", data, PLAIN, "--save", model, "--holdout", "0.3", "--report", tmp_path / "report.html"],
        ["predict", model, data, "--output", output, "--explain"],
    ):
        assert (
            CliRunner().invoke(app, [*map(str, arguments), "--memory", "300kB"], catch_exceptions=False).exit_code == 0
        )
    scores = getattr(pd, f"read_{ending}")(output)
    assert_allclose(scores.probability, lk.load(model).predict_proba(DATA))
    assert_array_equal([scores.town, scores.note.isna()], [DATA.town, DATA.debt.notna()])
    assert "held-out rows" in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(("cell", "message"), [("old", "line 2902 has 'old'"), ("1,2", "Line 2902 .* has 11 fields")])
def test_a_late_fault_is_located(cell, message, tmp_path):
    lines = DATA.to_csv(index=False).splitlines()
    lines[2901] = cell + lines[2901][lines[2901].index(",") :]
    (tmp_path / "late.csv").write_text("\n".join(lines), "utf-8")
    with pytest.raises(lk.DataError, match=message):
        lk.fit(tmp_path / "late.csv", PLAIN, **SMALL)


def test_a_category_takes_its_type_from_all_parts(tmp_path):
    data = DATA.assign(rooms=DATA.rooms.astype(str).mask(DATA.index > 2700, "5+").mask(DATA.index == 5, "NA"))
    data.to_csv(tmp_path / "rooms.csv", index=False)
    streamed, whole = (quiet_fit(tmp_path / "rooms.csv", "y ~ C(rooms)", **options) for options in (SMALL, {}))
    assert_same_model(streamed, whole)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.drop(columns="w"), "differ in their columns: 'w'"),
        (lambda data: data.astype({"age": str}), "changes its type"),
    ],
)
def test_unlike_parts(change, message, tmp_path):
    DATA.to_parquet(tmp_path / "a.parquet")
    change(DATA).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(lk.DataError, match=message):
        lk.fit(tmp_path / "*.parquet", PLAIN, **SMALL)


@pytest.mark.parametrize("moment", ["Reading", "Fitting"])
def test_a_file_that_changes(moment, tmp_path):
    DATA.to_csv(path := tmp_path / "rows.csv", index=False)
    with (
        progress.listening(lambda activity, _: activity == moment and os.truncate(path, 70_000)),
        pytest.raises(lk.DataError, match="changed while it was in use"),
    ):
        lk.fit(path, PLAIN, **SMALL)


@pytest.mark.skipif(sys.platform == "win32", reason="It limits the size of files.")
def test_a_full_disk_leaves_nothing_behind(folder, tmp_path):
    code = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)); import logitkit.__main__"
    command = [sys.executable, "-B", "-c", code, "fit", folder / "part*.parquet", PLAIN, "--memory", "300kB"]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert (result.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "block cache cannot be written" in result.stderr


@pytest.mark.parametrize(
    "use",
    [
        lambda path: lk.fit(path, PLAIN, solver="coordinate", **SMALL),
        lambda path: lk.fit(path, PLAIN, weights=np.ones(3000), **SMALL),
        lambda path: lk.fit(path, PLAIN, alpha="cv", cv=[([0], [1])], **SMALL),
        lambda path: lk.fit(DATA, PLAIN).margins(path, memory=SMALL["memory"]),
    ],
)
def test_what_cannot_stream_says_so_before_reading(use, folder):
    seen = []
    with (
        progress.listening(lambda activity, _: seen.append(activity)),
        pytest.raises(lk.DataError, match=r"memory|in parts"),
    ):
        use(folder / "whole.csv")
    assert "Reading" not in seen


def test_hashing_is_crc32_of_the_text(tmp_path):
    model = lk.fit(DATA, "y ~ hash(town, 12) + hash(firm, 10)", alpha=0.01)
    model.save(tmp_path / "model.json")
    assert list(model.coef[model.coef != 0].index[1:6]) == [
        f"hash(town, 12)[{bucket}]" for bucket in sorted(zlib.crc32(town.encode()) % 4096 for town in set(DATA.town))
    ]
    expected = model.coef[["Intercept", f"hash(firm, 10)[{zlib.crc32(b'7') % 1024}]"]].sum()
    for firm in (7, 7.0, "7", " 7.0"):
        assert lk.load(tmp_path / "model.json").decision_function({"town": "unseen", "firm": firm}) == pytest.approx(
            expected
        )
    assert_allclose(model.contributions(DATA).sum(axis=1), model.decision_function(DATA))
    assert "hash(firm, 10)" in model.report(data=DATA)
    with pytest.raises(lk.DataError, match="hash"):
        model.to_sql()


@given(st.lists(st.tuples(st.floats(-1e300, 1e300), st.integers(1, 3)), min_size=1, max_size=12))
def test_order_statistics(rows):
    x, weights = np.transpose(rows)
    expected = np.sort(x.repeat(weights.astype(int)))
    assert_array_equal(Sample(Whole((x.copy(), weights))).at_ranks(np.arange(expected.size)), expected)


def with_column(tmp_path, *stretches):
    rows = np.arange(600)
    for number, cells in enumerate(stretches):
        part = pd.DataFrame({"x": rows % 7 / 4, "v": np.resize(cells, rows.size), "y": rows % 11 % 2})
        part.to_csv(tmp_path / f"{number}.tsv", sep="\t", index=False)
    return tmp_path / "*.tsv"


CELLS = {
    "empty": ["", "NA"],
    "whole": ["1", "5", "580"],
    "points": ["1.5", "2"],
    "commas": ["1,5", "2"],
    "unclear points": ["1.100", "3.257"],
    "unclear commas": ["1,811", "3,250"],
    "codes": ["01", "02"],
    "booleans": ["True", "False"],
    "words": ["north", "3+"],
    "percentages": ["5%", "7.5%"],
}


@pytest.mark.parametrize("late", CELLS)
@pytest.mark.parametrize("early", CELLS)
@pytest.mark.long
def test_a_column_reads_the_same_whole_and_in_parts(early, late, tmp_path):
    path = with_column(tmp_path, CELLS[early], CELLS[late])
    numeric = lk.fit({"y": [0, 1, 0, 1], "v": [1, 2, 3, 4]}, "y")
    jobs = [
        lambda **reading: lk.fit(path, "y ~ v", alpha=0.01, missing="indicator", **reading).coef.to_dict(),
        lambda **reading: lk.fit(path, "y ~ 1", weights="v", **reading).goodness.loglik,
        lambda **reading: numeric.decision_function(path, **reading),
        lambda **reading: numeric.evaluate(path, **reading)["log_loss"],
    ]
    for job in jobs:
        try:
            whole = job()
        except lk.DataError:
            with pytest.raises(lk.DataError):
                job(memory=20_000)
        else:
            assert job(memory=20_000) == pytest.approx(whole, rel=1e-6, abs=1e-6, nan_ok=True)


def test_a_text_column_that_starts_empty(tmp_path):
    path = with_column(tmp_path, ["", "NA"], ["north", "south", "west"])
    assert_same_model(*(lk.fit(path, "y", missing="indicator", **options) for options in (SMALL, {})))


def test_a_hash_costs_only_the_buckets_in_use(tmp_path):
    formula = "y ~ hash(town, 23) + hash(town, firm, bits=22)"
    model, crossed = (
        lk.fit(DATA, formula, alpha=0.01, standardize=False),
        DATA.assign(both=DATA.town + "/" + DATA.firm.astype(str)),
    )
    dummies = pd.get_dummies(crossed[["town", "both"]], dtype=float).to_numpy()
    assert len(model.coef) == 1 + dummies.shape[1] + 2
    expected = lk.fit(dummies, DATA.y.to_numpy(), alpha=0.01, standardize=False).predict_proba(dummies)
    model.save(tmp_path / "model.json")
    assert_allclose(lk.load(tmp_path / "model.json").predict_proba(DATA), expected, atol=1e-6)
    assert (tmp_path / "model.json").stat().st_size < 100 * len(model.coef) + 5000
    assert model.decision_function({"town": ["new"], "firm": [1]}) == pytest.approx(model.coef["Intercept"])


def test_without_a_penalty_an_unused_bucket_has_no_score():
    model = lk.fit(DATA, "y ~ 0 + hash(town)")
    with pytest.warns(lk.DataWarning, match="cannot be scored"):
        assert np.isnan(model.predict_proba({"town": [DATA.town[0], "new"]})).tolist() == [False, True]
