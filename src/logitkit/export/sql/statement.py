"""From scores to probabilities, and the options of the export."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from logitkit.arrays import UNMOVED, Array
from logitkit.data.tables.categories import as_level_of
from logitkit.design.encoder import Variable
from logitkit.errors import DataError, OptionError, suggestion
from logitkit.model.card import require_binned
from logitkit.model.fitted import Fitted

from ..scorer import Scorer
from .bins import by_slot
from .columns import Column, Columns
from .dialects import dialect_named, require_distinct, with_name_test
from .score import Score
from .syntax import ZERO, case, double, identifier, number, total

_MOST_COEFFICIENTS = 1_000_000


def to_sql(model: Fitted, dialect_name: str | None, of: Any, offset: str | None, booleans: Collection[str]) -> str:
    """One expression for the probability, or with strata the score. Several classes without `of` give a list."""
    booleans, dialect = {booleans} if isinstance(booleans, str) else set(booleans), dialect_named(dialect_name)
    scorer = Scorer.of(model, offset)
    offsets = [*filter(None, [scorer.offset])]
    known = model.expanded.encoder.variable_names() + offsets
    for name in booleans - set(known):
        raise OptionError(f"booleans names {name!r}, which the model does not use. {suggestion(str(name), known)}")
    columns = Columns(scorer.encoder.variables, dialect, booleans)
    names = [*dict.fromkeys([*columns, *offsets])]
    require_distinct(names, dialect)
    score, classes = Score(scorer, columns), model.classes
    if model.card:
        results = [_card(scorer.model, score, of)]
    elif not model.outcome.has_classes and of is not None:
        raise OptionError(f"of={of!r} chooses a class of a multinomial model, but this model has one probability.")
    else:
        places = (
            [0] if not model.outcome.has_classes else range(len(classes)) if of is None else [_place_of(of, classes)]
        )
        _require_short(scorer, len(places))
        offset_columns = [Column(Variable(name), dialect, name in booleans) for name in offsets]
        results = [_checked(score, offset_columns, place) for place in places]
    results[0] = with_name_test(results[0], names, dialect)
    if len(results) > 1:
        results = [f"{own} AS {identifier(f'probability_{name}')}" for own, name in zip(results, classes)]
    if not dialect.translation:
        return ",\n".join(results)
    from .translation import translated

    return translated(", ".join(results), dialect.translation)


def _require_short(scorer: Scorer, n_results: int) -> None:
    """SQL cannot name a value, so each class's probability repeats every other class's score."""
    if (count := np.count_nonzero(scorer.estimates) * n_results) > _MOST_COEFFICIENTS:
        way_out = "Give one class as of=, or use" if n_results > 1 else "Use"
        raise DataError(
            f"The SQL would hold {count:,} coefficients, and the limit is {_MOST_COEFFICIENTS:,}. "
            f"{way_out} to_onnx or to_python."
        )


def _checked(score: Score, offsets: list[Column], place: int) -> str:
    """The result, for the class at this place if there are several, and NULL for a row that fails a check."""
    scorer, estimates = score.scorer, score.scorer.estimates
    checks = dict.fromkeys([*score.checks, *(check for column in offsets for check in column.checks())])
    if scorer.probe is not None:
        checks[f"ABS({total(score.terms(scorer.probe))}) <= {number(UNMOVED)}"] = None

    def log_odds(coefficients: Array, threshold: float = 0) -> str:
        shifted = np.append(coefficients[0] - threshold, coefficients[1:])
        return total([*score.terms(shifted), *(column.value() for column in offsets)], "\n  ")

    match scorer.link:
        case "identity":
            result = log_odds(estimates)
        case "multinomial":
            result = _probability(map(log_odds, estimates.T[place] - np.delete(estimates.T, place, axis=0)))
        case "ordinal":  # As a product, a small probability keeps its digits.
            below, above = scorer.thresholds[:place][-1:], scorer.thresholds[place:][:1]
            sides = [
                *(log_odds(estimates, own) for own in below),
                *(f"(0 - {log_odds(estimates, own)})" for own in above),
            ]
            between = [number(-np.expm1(low - high)) for low, high in zip(below, above)]
            result = " * ".join([*(f"({_probability([side])})" for side in sides), *between])
        case _:
            result = _probability([log_odds(estimates)])
    unscored = [(f"({check}) IS NOT TRUE", "NULL") for check in checks]
    return case(*unscored, otherwise=result, gap="\n") if unscored else f"({result})"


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


def _place_of(wanted: Any, classes: list[Any]) -> int:
    for candidate in (wanted, as_level_of(wanted, classes[0])):
        if candidate in classes:
            return classes.index(candidate)
    raise OptionError(f"The model has no class {wanted!r}. {suggestion(str(wanted), list(map(str, classes)))}")
