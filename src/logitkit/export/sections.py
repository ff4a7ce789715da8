"""A model, or a screen, as the terms and levels that a paper shows."""

import json
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct, structs

from logitkit.design.encoder import INTERCEPT, Factor, TableEncoder
from logitkit.design.target import Outcome
from logitkit.errors import OptionError, counted
from logitkit.model.fitted import Fitted
from logitkit.model.records import OPTIMISTIC
from logitkit.model.summary import describe_errors
from logitkit.postestimation.term_tests import term_tests

from .paper_table import variable_labels

#: The observations and the events.
Tally = tuple[float, float]
_BLANK = (math.nan,) * 4
_SCREEN_COLUMNS = {"term", "coef", "se", "p", "lower", "upper", "n_observations", "n_events", "note"}


class Entry(Struct):
    """A level, a number, or one column of an interaction."""

    level: str = ""
    #: The coefficient, its error and its limits.
    figures: tuple[float, ...] = _BLANK
    note: str = ""
    tally: Tally | None = None


class Section(Struct):
    """A term."""

    #: Its class, if there are several, and its name. Sections of one key share their rows across results.
    key: tuple[str, str]
    #: For each of its factors, the name, and the data's label or else that name.
    names: list[str]
    labels: list[str]
    entries: list[Entry]
    p: float
    unit: float = 1

    @property
    def is_number(self) -> bool:
        return len(self.entries) == 1 and self.entries[0].note != "curve"

    def title(self, labels: Mapping[str, str]) -> str:
        text = " \N{MULTIPLICATION SIGN} ".join(map(str, map(labels.get, self.names, self.labels)))
        return ": ".join(filter(None, [self.key[0], text])) + (f", per {self.unit:,.10g}" if self.unit != 1 else "")

    def per(self, units: Mapping[str, float]) -> Section:
        if (unit := units.get(self.key[1])) is None or not self.is_number:
            return self
        entry = structs.replace(self.entries[0], figures=tuple(unit * own for own in self.entries[0].figures))
        return structs.replace(self, entries=[entry], unit=unit)


class Result(Struct):
    sections: list[Section]
    #: Lines under the terms, and sentences under the table.
    totals: dict[str, str]
    notes: list[str]
    #: The target's name and its event, if it has one.
    event: tuple[str, str] | None


class Screened(Struct):
    """What a screen knows beyond its columns. It travels in their `attrs` as one text, which pandas copies for free."""

    #: Of the candidates that are more than a plain number.
    sections: dict[str, list[Section]]
    labels: dict[str, str]
    notes: list[str]
    event: tuple[str, str] | None

    def attach(self, screen: Any) -> None:
        screen.attrs["for_table"] = json.dumps(msgspec.to_builtins(self))


def result_of(given: Any, level: float, per: Mapping[str, float], with_intercept: bool = False) -> Result:
    if isinstance(given, Fitted):
        result = Result(
            sections_of(given, level, with_intercept), _totals(given), notes_of(given), event_of(given.outcome)
        )
    elif "for_table" in getattr(given, "attrs", ()) and set(getattr(given, "columns", ())) >= _SCREEN_COLUMNS:
        if level != 0.95:
            raise OptionError("A screen has 95% limits. Leave level out.")
        result = _of_screen(given)
    else:
        raise OptionError(
            f"A table takes models, and results of lk.screen with their columns, not {type(given).__name__}."
        )
    return structs.replace(result, sections=[own.per(per) for own in result.sections])


def _of_screen(screen: Any) -> Result:
    """In the order of its rows, which the user may have sorted or cut."""
    known, sections = msgspec.convert(json.loads(screen.attrs["for_table"]), Screened), []
    for line in screen.drop_duplicates("term").itertuples():
        with np.errstate(divide="ignore"):
            figures = line.coef, line.se, *np.log([line.lower, line.upper])
        tally = None if math.isnan(line.n_events) else (line.n_observations, line.n_events)
        entry = Entry("", figures, "not fitted" if line.note else "", tally)
        number = Section(("", line.term), [line.term], [known.labels.get(line.term, line.term)], [entry], line.p)
        sections += known.sections.get(line.term, [number])
    return Result(sections, {}, known.notes, known.event)


def sections_of(model: Fitted, level: float, with_intercept: bool = False) -> list[Section]:
    has_classes, sections = model.outcome.is_multinomial, list[Section]()
    for number, (value, view) in enumerate((model.class_views() if has_classes else {"": model}).items()):
        tests = {} if isinstance(model.errors, str) else dict(term_tests(model, number if has_classes else None))
        sections += _sections(view, str(value), level, tests, with_intercept)
    return sections


def _sections(
    model: Fitted, heading: str, level: float, tests: dict[str, dict[str, float]], with_intercept: bool
) -> Iterator[Section]:
    figures = np.full((len(model.estimates), 5), np.nan)
    figures[:, 0] = model.estimates
    if not isinstance(model.errors, str):
        figures[:, 1:] = np.column_stack([model.errors.se, *model.limits(level).values(), model.all_pvalues()])
    columns, notes, labels = [INTERCEPT, *model.encoder.column_names()], model.notes(), variable_labels(model)
    factors = model.encoder.factors if isinstance(model.encoder, TableEncoder) else {}
    is_curve, total = model.is_curve, tally_of(model)

    def entry(at: int) -> Entry:
        note = notes.get(columns[at], "")
        levels = ", ".join(re.findall(r"\[(?:T\.)?(.*?)\](?=:|$)", columns[at])) or columns[at]
        coef, *rest = _BLANK if note == "redundant" else figures[at, :4].tolist()
        is_from_prior = columns[at] in model.separated and model.method != "firth"
        return Entry(levels, (math.nan if is_from_prior else coef, *rest), note)

    for keys, places in [*([([INTERCEPT], [0])] if with_intercept and model.intercept else ()), *model.terms]:
        entries, factor = [*map(entry, places)], factors.get(keys[0]) if len(keys) == 1 else None
        if is_curve[places].any():
            entries = [Entry(note="curve", tally=total if factor else None)]
        elif factor and factor.levels:
            if len(places) < len(factor.levels):
                entries.insert(factor.reference, Entry(note="reference"))
            for at, own in enumerate(entries):
                own.level, own.tally = str(factor.levels[at]), factor.tallies[at] if factor.tallies else None
        elif len(places) == 1 and not any(own in factors and factors[own].levels for own in keys):
            entries[0].level, entries[0].tally = "", total if len(keys) == 1 and places != [0] else None
        p = tests.get(":".join(keys), {"p": math.nan})["p"]
        p = figures[places[0], 4] if math.isnan(p) and len(places) == 1 else p
        names = [_variable(own, factors.get(own)) for own in keys]
        # A curve does not share a row with its variable as a plain number.
        key = ":".join(sorted(own if own in factors and factors[own].width else name for own, name in zip(keys, names)))
        yield Section((heading, key), names, [labels.get(own, own) for own in names], entries, float(p))


def _variable(key: str, factor: Factor | None) -> str:
    """The variable behind C(x) or a curve. Any other factor stands for itself."""
    is_wrapper = factor and (factor.expression.operation in ("C", "bin") or factor.width)
    is_wrapped = factor and is_wrapper and factor.expression.arguments[0].operation == "column"
    return factor.expression.variables[0] if factor and is_wrapped else key


def tally_of(model: Fitted) -> Tally | None:
    outcome = model.outcome
    if outcome.has_classes or not outcome.complete:
        return None
    return outcome.tally or (float(sum(outcome.counts)), float(outcome.event_count))


def event_of(outcome: Outcome) -> tuple[str, str] | None:
    return None if outcome.event is None else (outcome.name, str(outcome.event))


def _totals(model: Fitted) -> dict[str, str]:
    counts = zip(("Rows", "Events"), tally_of(model) or [model.n_rows])
    absorbed = {"Fixed effects": ", ".join(model.absorbed.factors)} if model.absorbed else {}
    return {name: f"{count:,.0f}" for name, count in counts} | absorbed


def notes_of(model: Fitted) -> list[str]:
    errors, dropped, separated = describe_errors(model), model.findings.dropped, model.findings.separated_rows
    notes = {
        f"Errors are {errors.removesuffix('.')}.": errors,
        "It is penalised, and has no errors.": model.penalty,
        "Estimates are by Firth's method.": model.method == "firth",
        OPTIMISTIC: model.is_optimistic,
        "Counts are unweighted.": model.outcome.tally,
        f"Odds ratios are within strata of {model.roles.get('strata')}.": "strata" in model.roles,
        "Odds ratios are for a higher grade.": model.outcome.family_name == "ordinal",
        f"Each class is set against {model.reference_class}.": model.reference_class is not None,
    }
    found = [note for note, holds in notes.items() if holds]
    if dropped:
        found.append(f"Of {dropped.n_rows + model.n_rows:,} rows, {dropped.n_rows:,} were left out for missing values.")
    if separated and model.method != "firth":
        found.append(
            f"The fit predicts {counted(round(separated[0]), 'row')} perfectly. A separated column has no estimate, "
            "and its limits and p are from the likelihood."
        )
    return found
