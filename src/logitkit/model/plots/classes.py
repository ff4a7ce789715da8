"""The classes that get a curve: the event, or the commonest of several."""

from typing import NamedTuple

import numpy as np

from ..fitted import Fitted
from .canvas import COLORS
from .chart import shortened


class ShownClass(NamedTuple):
    number: int
    #: Empty for the event of a model of two classes, whose curve needs no name.
    name: str
    color: str


def shown_classes(model: Fitted) -> list[ShownClass]:
    if not model.outcome.has_classes:
        return [ShownClass(0, "", COLORS[0])]
    numbers = commonest_classes(model, len(COLORS))
    return [ShownClass(at, shortened(model.outcome.values[at], 30), color) for at, color in zip(numbers, COLORS)]


def commonest_classes(model: Fitted, most: int) -> list[int]:
    return sorted(np.argsort(np.negative(model.outcome.counts), kind="stable")[:most].tolist())


def event_name(model: Fitted) -> str:
    outcome = model.outcome
    if model.outcome.has_classes:
        return "each class"
    return "success" if outcome.event is None else f"{shortened(outcome.name)} = {shortened(outcome.event)}"
