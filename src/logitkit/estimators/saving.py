"""A fitted model inside a saved estimator: the content of a model file, as bytes.

skops stores bytes without asking to trust any further type, and a later release can bring the content up to date.
"""

import msgspec
import numpy as np

from logitkit.errors import DataError
from logitkit.model.model import Model


def packed(model: Model) -> bytes | Model:
    """Labels that no model file can hold, such as decimals, leave the model as it is, for pickle."""
    from logitkit.model import schema

    try:
        stored = msgspec.convert(model, schema.Model, from_attributes=True)
        return msgspec.msgpack.encode((schema.VERSION, stored), enc_hook=lambda value: value.tolist())
    except msgspec.ValidationError, OverflowError:
        return model


def unpacked(content: bytes | Model) -> Model:
    from logitkit.model import migrations, schema

    if isinstance(content, Model):
        return content
    version, fields = msgspec.msgpack.decode(content)
    if version > schema.VERSION:
        raise DataError("This estimator was saved by a newer logitkit. Upgrade logitkit to load it.")
    fields = migrations.migrated(fields, version)
    stored = msgspec.convert(fields, schema.Model, dec_hook=lambda _, values: np.array(values, float))
    return msgspec.convert(stored, Model, from_attributes=True)
