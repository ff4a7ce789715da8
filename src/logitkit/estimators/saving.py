"""A fitted model inside a saved estimator: the content of a model file, as bytes.

skops stores bytes without asking to trust any further type, and a later release can bring the content up to date.
"""

import msgspec

from logitkit.errors import DataError
from logitkit.model.model import Model


def packed(model: Model) -> tuple[int, bytes] | Model:
    """Labels that no model file can hold, such as decimals, leave the model as it is, for pickle."""
    from logitkit.model.storage import VERSION, encoded

    try:
        return VERSION, encoded(model, msgspec.msgpack)
    except msgspec.ValidationError, OverflowError:
        return model


def unpacked(saved: tuple[int, bytes] | Model) -> Model:
    from logitkit.model.storage import VERSION, decoded

    if isinstance(saved, Model):
        return saved
    if saved[0] > VERSION:
        raise DataError("This estimator was saved by a newer logitkit. Upgrade logitkit to load it.")
    return decoded(saved[1], msgspec.msgpack, saved[0])
