import json
import pickle
from pathlib import Path
from unittest.mock import patch

import msgspec
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import logitkit as lk
from logitkit.model import schema

from .support import T, dataset, quiet_fit, simulate

MODELS = Path(__file__).parent / "models"
CREDIT = dataset("modeldata", "credit_data")
FORMULA = "Status ~ Home + Job * log(Amount) + poly(Age, 2) + bs(Seniority, df=4) + Income + C(Time)"


@pytest.mark.parametrize("options", [{}, {"alpha": 0.01}])
def test_model_comes_back_to_the_last_bit(options, tmp_path):
    model = quiet_fit(CREDIT, FORMULA, event="bad", missing="indicator", **options)
    model.save(tmp_path / "model.json")
    for copy in lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.predict_proba(CREDIT), model.predict_proba(CREDIT))
        assert copy.summary() == model.summary()
        copy.save(tmp_path / "again.json")
        assert (tmp_path / "again.json").read_bytes() == (tmp_path / "model.json").read_bytes()


def test_the_file_has_a_place_for_every_field_of_the_model():
    """Saving copies fields by name, so one that the schema lacked would be lost without a word."""

    def fields(kind, seen):
        if isinstance(kind, msgspec.inspect.StructType):
            if kind.cls in seen:
                return set()
            inner = [(own.name, *path) for own in kind.fields for path in [(), *fields(own.type, {*seen, kind.cls})]]
            return set(inner)
        parts = [*getattr(kind, "types", ()), *(getattr(kind, name, None) for name in ("item_type", "value_type"))]
        return set().union(*(fields(part, seen) for part in parts if part))

    in_memory, in_file = (fields(msgspec.inspect.type_info(kind), set()) for kind in (lk.Model, schema.Model))
    assert ("findings", "separation", "causes", "counts") in in_file
    assert in_memory == in_file


def test_model_holds_no_rows():
    assert len(pickle.dumps(lk.fit(*simulate(50_000, 3)))) < 3000


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: text[:200], "damaged"),
        (lambda text: "[1, 2]", "not a logitkit model"),
        (lambda text: text.replace('"version": 3', '"version": 99'), "newer logitkit"),
        (lambda text: text.replace('"estimates": [', '"estimates": [1.0, '), "number of coefficients"),
        (lambda text: text.replace('"n_rows": 70', '"n_rows": 71'), "was edited"),
        (lambda text: text.replace('"operation": "sqrt"', '"operation": "eval"'), "cannot be evaluated"),
    ],
)
def test_damaged_file_is_refused(edit, message, tmp_path):
    path = tmp_path / "model.json"
    lk.fit(T, "y ~ sqrt(x)").save(path)
    path.write_text(edit(path.read_text()))
    with pytest.raises(lk.DataError, match=message):
        lk.load(path)


def test_failed_save_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("{}")
    with patch("os.fsync", side_effect=OSError(28, "No space left")), pytest.raises(lk.DataError, match="No space"):
        lk.fit(T, "y").save(path)
    assert (json.loads(path.read_text()), list(tmp_path.iterdir())) == ({}, [path])


@pytest.mark.parametrize("path", sorted(MODELS.glob("*/*.json")), ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_released_files_still_open_whole(path):
    """Beside each file lie the probabilities and the table that its release gave."""
    model, loans = lk.load(path), pd.read_csv(MODELS.parent.parent / "examples/loans.csv")[:5]
    rows = loans[["balance", "income"]].to_numpy() if path.stem == "array" else loans.assign(branch=[0, 0, 1, 1, 1])
    probabilities, table = path.with_suffix(".txt").read_text().split("\n", 1)
    assert_allclose(model.predict_proba(rows), json.loads(probabilities), rtol=1e-12)
    # A curve's columns once had odds ratios, and keep only their names and p-values.
    for found, expected in zip(model.table(digits=4).splitlines(), table.splitlines(), strict=True):
        cells = np.s_[1::4] if "part of a curve" in found else np.s_[:]
        assert found.split("|")[cells] == expected.split("|")[cells]
    assert model.outcome.name in model.summary()


def test_a_file_from_before_estimability_asks_for_a_new_fit():
    assert "before logitkit 0.3" in lk.load(MODELS / "version-2/shrunk.json").summary()
    assert "before logitkit 0.3" not in lk.load(MODELS / "version-3/shrunk.json").summary()
