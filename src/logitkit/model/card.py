"""A model's bins as lines of a table, and a scorecard's points for rows."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.design.bins import Bins
from logitkit.design.cuts import joined_levels
from logitkit.design.encoder import TableEncoder
from logitkit.design.expression import Expression
from logitkit.errors import DataError

from .fitted import Fitted
from .prediction import Scores

if TYPE_CHECKING:
    import pandas as pd


class Binned(NamedTuple):
    """One use of `bin` or `woe`."""

    #: The variable's name, or else the factor's.
    name: str
    key: str
    expression: Expression
    bins: Bins


class BinLine(NamedTuple):
    variable: str
    bin: str
    #: What defines the bin: a number's least value, a category's levels, or a special code.
    start: float
    levels: str | None
    special: str | None
    rows: float
    share: float
    events: float
    event_rate: float
    woe: float
    iv: float
    points: int | None


def binned_in(encoder: TableEncoder) -> list[Binned]:
    expressions = {key: encoder.factors[key].expression for key in encoder.binned}
    bare = [own.arguments[0].value for own in expressions.values()]
    return [
        Binned(name if isinstance(name, str) and bare.count(name) == 1 else key, key, expressions[key], bins)
        for name, (key, bins) in zip(bare, encoder.binned.items())
    ]


def require_binned(model: Fitted) -> list[Binned]:
    if not (isinstance(model.encoder, TableEncoder) and model.encoder.binned):
        raise DataError("This model has no bins. Use lk.scorecard, or write bin(x) or woe(x) in the formula.")
    return binned_in(model.encoder)


def bin_lines(model: Fitted) -> Iterator[BinLine]:
    for number, (name, _, expression, bins) in enumerate(require_binned(model)):
        information, total = bins.information.tolist(), sum(bins.rows)
        for slot, (label, rows, events) in enumerate(zip(bins.labels, bins.rows, bins.events)):
            is_regular, code = slot < bins.n_regular, bins.special[max(slot - bins.n_regular, 0) :][:1]
            if rows or is_regular or code or expression.operation == "woe":
                yield BinLine(
                    name,
                    label,
                    bins.cuts[slot - 1] if 0 < slot <= len(bins.cuts) else np.nan,
                    joined_levels(bins.groups[slot]) if is_regular and bins.groups else None,
                    joined_levels(code) if code and not is_regular else None,
                    rows,
                    rows / total,
                    events,
                    events / rows if rows else np.nan,
                    bins.woe[slot],
                    information[slot] + 0.0,
                    model.card.points[number][slot] if model.card else None,
                )


def by_information(model: Fitted) -> list[tuple[str, float, list[BinLine]]]:
    """Each variable with its information value and its lines, the most informative first."""
    groups = [(name, [*own]) for name, own in groupby(bin_lines(model), lambda line: line.variable)]
    found = [(name, sum(line.iv for line in lines), lines) for name, lines in groups]
    return sorted(found, key=lambda own: -own[1])


def bin_columns(model: Fitted) -> dict[str, list[object]]:
    columns = zip(BinLine._fields, zip(*bin_lines(model)))
    return {{"start": "from"}.get(name, name): [*own] for name, own in columns if name != "points" or model.card}


def bin_table(model: Fitted) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(bin_columns(model))


def points_of(model: Fitted, scores: Scores) -> Array:
    """Each row's score on the card."""
    total = np.zeros(len(scores.values), np.int64)
    for points, binned in zip(model.require_card().points, require_binned(model)) if scores.frame else ():
        total += np.take(points, scores.frame.slots(binned.expression))  # type: ignore[union-attr]
    return total
