"""Move the intercept to another population's rates.

If rows were drawn by their class alone, the slopes are the population's, and each class's intercept moves by
ln(population share / training share): King and Zeng, Logistic Regression in Rare Events Data, 2001.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.errors import DataError, OptionError, listing
from logitkit.model.fitted import Fitted
from logitkit.model.records import Estimability


def recalibrated[Kind: Fitted](model: Kind, event_rate: Any) -> Kind:
    if not (model.intercept or model.absorbed):
        raise DataError(
            "recalibrate moves the intercept, and this model has none: it has grades or strata, or was fitted without "
            "one. Fit with weights that give each class its share of the population."
        )
    if not model.outcome.complete and "weights" in model.roles:
        raise DataError("The model lacks its own event rate, since its target had too many values. Recode the target.")
    result = structs.replace(model, population=_shares(model, event_rate))
    shift = result.recalibration - model.recalibration
    if absorbed := model.absorbed:  # The factor with most levels holds the intercept.
        sizes = [len(own.counts) for own in absorbed.factors.values()]
        holding = np.flatnonzero(np.repeat(np.arange(len(sizes)), sizes) == np.argmax(sizes))
        estimability = _moved(absorbed.estimability, len(model.estimates) + holding, shift)
        absorbed = structs.replace(
            absorbed, effects=_added(absorbed.effects, holding, shift), estimability=estimability
        )
        return structs.replace(result, absorbed=absorbed)
    estimates = _added(model.estimates, 0, shift)
    card = model.card and model.card.with_points(estimates, model.encoder.binned.values())
    return structs.replace(result, estimates=estimates, estimability=_moved(model.estimability, 0, shift), card=card)


def _shares(model: Fitted, given: Any) -> list[float]:
    if not model.outcome.has_classes:
        if not _is_share(given):
            raise OptionError(f"event_rate must lie between 0 and 1, such as 0.03, not {given!r}.")
        return [1 - float(given), float(given)]
    by_name = {str(name): own for name, own in given.items()} if isinstance(given, Mapping) else {}
    shares = [by_name.get(str(name), 0) for name in model.classes]
    if len(by_name) != len(shares) or not all(map(_is_share, shares)) or not math.isclose(sum(shares), 1, abs_tol=1e-3):
        raise OptionError(f"event_rate must map each of {listing(model.classes)} to its share, and add up to 1.")
    return [*map(float, shares)]


def _is_share(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < 1


def _added(values: Array, places: Any, shift: Array) -> Array:
    result = values.copy()
    result[places] += shift
    return result


def _moved(estimability: Estimability, places: Any, shift: Array) -> Estimability:
    own = estimability.reference_free
    return estimability if own is None else structs.replace(estimability, reference_free=_added(own, places, shift))
