"""Model files: versioned JSON that holds data only."""

import hashlib
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from logitkit.data.files.atomic import replacing
from logitkit.design.encoder import TableEncoder, check_encoder
from logitkit.errors import DataError

from . import schema
from .by_group import GroupFits
from .migrations import migrated
from .model import Model
from .schema import VERSION

FORMAT, GROUPS_FORMAT = "logitkit model", "logitkit models by group"


class _File(msgspec.Struct):
    format: str
    version: int
    model: msgspec.Raw
    #: From version 2 on.
    checksum: str | None = None


def save(model: Model | GroupFits, path: str | os.PathLike[str]) -> None:
    form, body = GROUPS_FORMAT if isinstance(model, GroupFits) else FORMAT, msgspec.Raw(encoded(model, msgspec.json))
    text = msgspec.json.encode({"format": form, "version": VERSION, "checksum": _checksum(body), "model": body})
    with replacing(path) as file:
        file.write(msgspec.json.format(text, indent=1) + b"\n")


def encoded(model: Model | GroupFits, protocol: Any) -> bytes:
    """In one of msgspec's protocols. The schema's types have the same fields as the model's."""
    stored = msgspec.convert(
        model, schema.GroupFits if isinstance(model, GroupFits) else schema.Model, from_attributes=True
    )
    return protocol.encode(stored, enc_hook=lambda value: value.tolist())


def decoded(content: bytes | msgspec.Raw, protocol: Any, version: int, form: str = FORMAT) -> Any:
    """The inverse of `encoded`, for any version so far."""
    kinds: Any = (schema.Model, Model) if form == FORMAT else (schema.GroupFits, GroupFits)
    fields = migrated(protocol.decode(content), version)
    stored = msgspec.convert(fields, kinds[0], dec_hook=lambda _, values: np.array(values, float), str_keys=True)
    return msgspec.convert(stored, kinds[1], from_attributes=True)


def load_model(path: str | os.PathLike[str]) -> Model:
    if isinstance(found := load(path), GroupFits):
        raise DataError(f"{os.fspath(path)!r} has a model for each group, and this takes one. Fit without --by.")
    return found


def load(path: str | os.PathLike[str]) -> Any:
    """Read the `Model`, or the `GroupFits`, that `save` wrote. No code is run."""
    name = repr(os.fspath(path))
    try:
        file = msgspec.json.decode(Path(path).expanduser().read_bytes().removeprefix(b"\xef\xbb\xbf"), type=_File)
        if file.format not in (FORMAT, GROUPS_FORMAT):
            raise ValueError(f"its format is {file.format!r}")
        if file.version <= VERSION:
            model = decoded(file.model, msgspec.json, file.version, file.format)
            for own in model.examples() if isinstance(model, GroupFits) else [model]:
                _check(own)
                if own.absorbed:
                    _check(own.expanded)
            if (file.version != 1 or file.checksum) and file.checksum != _checksum(file.model):
                raise ValueError("it was edited, since its checksum does not match")
            return model
    except OSError as error:
        raise DataError(f"{name} cannot be read: {error.strerror}. Check the path.") from None
    except (
        msgspec.DecodeError,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise DataError(f"{name} is not a logitkit model, or is damaged: {error}. Save the model again.") from None
    raise DataError(f"{name} has format version {file.version}, from a newer logitkit. Upgrade logitkit to open it.")


def _checksum(body: msgspec.Raw) -> str:
    return hashlib.sha256(msgspec.json.encode(msgspec.json.decode(body), order="sorted")).hexdigest()


def _check(model: Model) -> None:
    for encoder in model.encoder, model.selection and model.selection.scope:
        if isinstance(encoder, TableEncoder):
            check_encoder(encoder)
        elif (
            encoder
            and encoder.subset
            and np.unique(np.arange(encoder.n_given)[encoder.subset[1]]).size != encoder.n_columns
        ):
            raise ValueError("its chosen columns do not match its coefficients")
    size = (model.encoder.n_columns + 1, len(model.outcome.values))[: 1 + model.outcome.is_multinomial]
    if model.estimates.shape != size or (not isinstance(model.errors, str) and model.errors.se.shape != size):
        raise ValueError("the number of coefficients does not match the number of columns")
    if model.auxiliary.shape != (model.family.n_auxiliary,):
        raise ValueError("the number of thresholds does not match the number of classes")
    if not np.isfinite(model.parameters).all():
        raise ValueError("a coefficient is not a number")
    if model.card and [*map(len, model.card.points)] != [own.n_slots for own in model.encoder.binned.values()]:
        raise ValueError("its points do not match its bins")
    outcome = model.outcome
    if len(outcome.values) != len(outcome.counts) or outcome.event not in [None, *outcome.values]:
        raise ValueError("the target's values, counts and event do not match")
    model.positions(model.findings.separated + model.findings.redundant)
    open_ways = model.estimability
    for directions, count in ((open_ways.aliased, size[0]), (open_ways.separating, model.parameters.size)):
        if directions and not (
            np.diff([0, *directions.starts]).min() >= 0
            and len(directions.starts) == len(directions.pivots) + 1
            and directions.starts[-1] == len(directions.places) == directions.values.size
            and all(0 <= place < count for place in directions.places + directions.pivots)
        ):
            raise ValueError("its undetermined directions do not match its coefficients")
    if open_ways.reference_free is not None and open_ways.reference_free.shape != size:
        raise ValueError("the number of balanced coefficients does not match the number of columns")
