"""The compiled parsers give what the general readers give, or leave the text to them."""

import os
import tempfile
import warnings
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import logitkit as lk
from logitkit.data.files import delimited, libsvm, plain_rows
from logitkit.data.files.dialect import Dialect
from logitkit.data.files.options import FileOptions
from logitkit.data.files.reading import Files
from logitkit.engine.kernels import tiers


@pytest.fixture(autouse=True, scope="module")
def _with_kernels():
    with patch.object(tiers, "mode", "always"):
        yield


def test_numbers_are_rounded_as_python_rounds_them():
    random = np.random.default_rng(0)
    values = random.normal(size=20_000) * 10.0 ** random.integers(-200, 200, 20_000).clip(-200, [5, 200] * 10_000)
    cells = [form % value for value in values for form in ("%r", "%.3e", "%.18e", "%.8g") for value in [float(value)]]
    cells += ["9007199254740993", "0.000000000000000000000001", "-0.0", "1.", ".5", "+2E+2", "9999999999999999999"]
    text = np.frombuffer("\n".join([*cells, ""]).encode(), np.uint8).copy()
    dialect = Dialect(",", ["x"], True, 0, ".", [True], [1])
    rows = plain_rows.parse(text, dialect, np.array([True]), plain_rows.Slab(1, text.size).room_for(text))
    assert_array_equal(rows.numbers[0], list(map(float, cells)))


def outcome(text, module, large_bytes, describe):
    with (
        tempfile.TemporaryDirectory() as folder,
        patch.object(module, "LARGE_BYTES", large_bytes),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", lk.DataWarning)
        Path(folder, "rows").write_bytes(text.encode())
        try:
            return describe(Files(Path(folder, "rows"), FileOptions()).read(1))
        except lk.DataError as error:
            return str(error).replace(folder, "")


ODD = [
    "",
    "NA",
    "nan",
    "007",
    "-0",
    "+1",
    "1.50",
    "1e400",
    "1e",
    "-",
    " 2",
    "1 2",
    '"3"',
    '"a,b"',
    '"a""b"',
    'x"',
    '"',
    "é",
    "\r",
    "12345678901234567890",
]
CELLS = st.sampled_from(["1", "-20", "0", "3.25", "1e-3"] * 6 + ODD)


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 300)))
@given(st.lists(st.lists(CELLS, min_size=3, max_size=3) | st.lists(CELLS), max_size=3), st.sampled_from(["\n", "\r\n"]))
def test_delimited_text(rows, end):
    def describe(table):
        kinds = {name: table.is_numeric(name) for name in table.names}
        numbers = [repr(table.numbers(name).tolist()) for name in kinds if kinds[name]]
        return kinds, numbers, [table.column(name).to_pylist() for name in kinds], table.where(table.n_rows - 1)

    text = end.join(["a,b,c", *(f"{count},{count}.5,w{count % 2}" for count in range(25)), *map(",".join, rows)])
    assert outcome(text, delimited, 0, describe) == outcome(text, delimited, 1 << 30, describe)


@settings(max_examples=int(os.environ.get("FUZZ_EXAMPLES", 300)))
@given(
    st.lists(
        st.sampled_from(
            [
                "1",
                "-1",
                " 2:1",
                " 3:-.5",
                " 10:1e2",
                "\n",
                "\n1",
                " ",
                "\t",
                ":",
                "0",
                " 0:0",
                "#",
                "x",
                "\r\n",
                " 99999999999:1",
                " qid:1",
            ]
        ),
        max_size=8,
    )
)
def test_libsvm(tokens):
    def describe(found):
        return (
            found.labels.tolist(),
            found.matrix.shape,
            *(getattr(found.matrix, name).tolist() for name in ("indptr", "indices", "data")),
        )

    text = "+1 1:1\n" * 20 + "1" + "".join(tokens)
    assert outcome(text, libsvm, 0, describe) == outcome(text, libsvm, 1 << 30, describe)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_segments_are_cut_outside_quotes(end, tmp_path):
    rows = [f'{count},"one{end}two",{count % 2}' for count in range(20_000)]
    (tmp_path / "rows.csv").write_bytes(end.join(["a,b,c", *rows]).encode())
    tables = [load() for load in Files(tmp_path / "rows.csv", FileOptions()).loaders(9973, 1)]
    assert_array_equal(np.concatenate([table.numbers("a") for table in tables]), np.arange(20_000))
    assert tables[-1].where(tables[-1].n_rows - 1) == "line 40000"
