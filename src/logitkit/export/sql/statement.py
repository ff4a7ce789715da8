"""From scores to probabilities, and the options of the export."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from logitkit.arrays import UNMOVED, Array
from logitkit.data.tables.categories import as_level_of
from logitkit.design.encoder import TableEncoder, Variable
from logitkit.errors import DataError, OptionError, suggestion
from logitkit.model.card import require_binned
from logitkit.model.estimability import aliased_probe
from logitkit.model.fitted import Fitted

from .bins import by_slot
from .columns import Column
from .score import Score
from .syntax import ZERO, case, double, identifier, number, total


def to_sql(model: Fitted, of: Any = None, offset: str | None = None, booleans: Collection[str] = ()) -> str:
    """One expression for the probability, or with strata the score. Several classes without `of` give a list."""
    model = model.expanded
    booleans = {booleans} if isinstance(booleans, str) else set(booleans)
    known = model.encoder.variable_names()
    for name in booleans - set(known):
        raise OptionError(f"booleans names {name!r}, which the model does not use. {suggestion(str(name), known)}")
    score, offsets = Score(model.encoder, booleans), _offset_columns(model, offset)
    if model.card:
        return _card(model, score, of)
    checks = dict.fromkeys([*score.checks, *(check for column in offsets for check in column.checks())])
    if (
        (probe := aliased_probe(model)) is not None
        and isinstance(model.encoder, TableEncoder)
        and "strata" not in model.roles
    ):
        checks[f"ABS({total(score.terms(probe))}) <= {number(UNMOVED)}"] = None

    def log_odds(coefficients: Array) -> str:
        return total([*score.terms(coefficients), *(column.value() for column in offsets)], "\n  ")

    def checked(result: str) -> str:
        unscored = [(f"({check}) IS NOT TRUE", "NULL") for check in checks]
        return case(*unscored, otherwise=result, gap="\n") if unscored else f"({result})"

    if not model.outcome.has_classes:
        if of is not None:
            raise OptionError(f"of={of!r} chooses a class of a multinomial model, but this model has one probability.")
        return checked(
            log_odds(model.estimates) if "strata" in model.roles else _probability([log_odds(model.estimates)])
        )

    def class_probability(place: int) -> str:
        by_score = model.predictor_coefficients.T
        if model.outcome.is_multinomial:
            return checked(_probability(map(log_odds, by_score[place] - np.delete(by_score, place, axis=0))))
        # As a product, a small probability keeps its digits.
        sides = [log_odds(own) for own in by_score[place - 1 : place] if place] + [
            f"(0 - {log_odds(own)})" for own in by_score[place : place + 1]
        ]
        between = [number(-np.expm1(-model.auxiliary[place - 1]))] if len(sides) == 2 else []
        return checked(" * ".join([*(f"({_probability([side])})" for side in sides), *between]))

    if of is not None:
        return class_probability(_place_of(of, model.classes))
    return ",\n".join(
        f"{class_probability(place)} AS {identifier(f'probability_{name}')}" for place, name in enumerate(model.classes)
    )


def _card(model: Fitted, score: Score, of: Any) -> str:
    """Every row has a score, and its log odds are bounded, so it needs no checks."""
    if of not in (None, "score"):
        raise OptionError(f"of cannot be {of!r}. A scorecard gives its probability, or with of='score' its points.")
    cases = []
    for own, points, slope in zip(require_binned(model), model.require_card().points, model.estimates[1:]):
        values = [*map(str, points)] if of else [number(slope * woe) for woe in own.bins.woe]
        cases.append(by_slot(own.expression, score.columns, values, "\n  ").removesuffix("  END") + "END")
    if of:
        return total(cases, "\n")
    return f"1 / (1 + EXP(-{double(total([number(model.estimates[0]), *cases], '\n'))}))"


def _probability(leads: Iterable[str]) -> str:
    """From the log odds of a class against each other one."""
    return f"1 / {total(['1', *map(_odds_against, leads)])}"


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
