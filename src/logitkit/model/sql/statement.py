"""From scores to probabilities, and the options of the export."""

from collections.abc import Collection
from typing import Any

import numpy as np

from ...arrays import UNMOVED, Array
from ...design.encoder import TableEncoder, Variable
from ...errors import DataError, OptionError, suggestion
from ...tables.categories import as_level_of
from ..estimability import aliased_probe
from ..fitted import Fitted
from .columns import Column
from .score import Score
from .syntax import ZERO, case, double, identifier, number, total


def to_sql(model: Fitted, of: Any = None, offset: str | None = None, booleans: Collection[str] = ()) -> str:
    """One expression for the probability; for a multinomial model without `of`, a select list with one per class."""
    booleans = {booleans} if isinstance(booleans, str) else set(booleans)
    known = model.encoder.variable_names()
    for name in booleans - set(known):
        raise OptionError(f"booleans names {name!r}, which the model does not use. {suggestion(str(name), known)}")
    score, offsets = Score(model.encoder, booleans), _offset_columns(model, offset)
    checks = dict.fromkeys([*score.checks, *(check for column in offsets for check in column.checks())])
    if (probe := aliased_probe(model)) is not None and isinstance(model.encoder, TableEncoder):
        checks[f"ABS({total(score.terms(probe))}) <= {number(UNMOVED)}"] = None

    def probability(leads: Array) -> str:
        """`leads` holds, for each other class, the coefficients of the log odds of this class against that one."""
        log_odds = [total([*score.terms(lead), *(column.value() for column in offsets)], "\n  ") for lead in leads]
        result = f"1 / {total(['1', *map(_odds_against, log_odds)])}"
        unscored = [(f"({check}) IS NOT TRUE", "NULL") for check in checks]
        return case(*unscored, otherwise=result, gap="\n") if unscored else f"({result})"

    if not model.outcome.multinomial:
        if of is not None:
            raise OptionError(f"of={of!r} chooses a class of a multinomial model, but this model has one probability.")
        return probability(model.estimates[None])

    def class_probability(place: int) -> str:
        return probability(model.estimates[:, place] - np.delete(model.estimates.T, place, axis=0))

    if of is not None:
        return class_probability(_place_of(of, model.classes))
    return ",\n".join(
        f"{class_probability(place)} AS {identifier(f'probability_{name}')}" for place, name in enumerate(model.classes)
    )


def _odds_against(log_odds: str) -> str:
    """PostgreSQL raises where EXP leaves a double's range. One test finds both ends, so the score appears twice."""
    side = f"SIGN(FLOOR(({log_odds} + 690) / 1380e0))"
    return case(("1", ZERO), ("-1", "1e300"), otherwise=f"EXP(-{double(log_odds)})", of=side)


def _offset_columns(model: Fitted, given: str | None) -> list[Column]:
    if "offset" not in model.roles:
        if given is not None:
            raise DataError("This model was fitted without an offset, so it takes none.")
        return []
    name = model.roles["offset"] if given is None else given
    if not isinstance(name, str):
        raise DataError("This model was fitted with an offset, so its SQL needs one too. Name a column as offset=.")
    return [Column(Variable(name), ())]


def _place_of(wanted: Any, classes: list[Any]) -> int:
    for candidate in (wanted, as_level_of(wanted, classes[0])):
        if candidate in classes:
            return classes.index(candidate)
    raise OptionError(f"The model has no class {wanted!r}. {suggestion(str(wanted), list(map(str, classes)))}")
