"""`table`: several results side by side, for a paper."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from logitkit.data.files.atomic import replacing
from logitkit.errors import DataError, OptionError, listing, suggestion

from .markup import Grid, GridRow, as_csv, as_docx, as_html, as_latex, as_markdown
from .paper_table import Row, shown_cells, shown_p
from .sections import Entry, Result, Section, Tally, result_of

Form = Literal["markdown", "latex", "csv", "html", "docx"]
_FORMS = {".md": "markdown", ".tex": "latex", ".csv": "csv", ".html": "html", ".docx": "docx"}
_WRITERS = {"markdown": as_markdown, "latex": as_latex, "html": as_html, "docx": as_docx}


class Line(NamedTuple):
    """A term's heading, or one of its levels, with what each result has there."""

    term: str
    level: str
    entries: list[Entry]
    p: list[float]


def table(
    results: Any,
    form: Form | None = None,
    path: str | os.PathLike[str] | None = None,
    *,
    scale: Literal["odds_ratio", "coef"] = "odds_ratio",
    level: float = 0.95,
    per: Mapping[str, float] | None = None,
    labels: Mapping[str, str] | None = None,
    digits: int = 2,
) -> Any:
    """Set models and screens side by side, as text, or for "docx" as bytes.

    Args:
        results: `{heading: model or screen}`, a list of those, or one.
        form: By default that of the path's ending, or Markdown. "docx" needs the extra of that name.
        path: A file to write, atomically.
        scale: Odds ratios with their intervals, or coefficients with their errors.
        level: That of the intervals.
        per: `{column: unit}`, as in `odds_ratios`.
        labels: `{term: label}`, in place of the data's own.
        digits: Decimal places. CSV has them all.
    """
    chosen = chosen_form(form, path)
    if scale not in ("odds_ratio", "coef"):
        raise OptionError(f"scale cannot be {scale!r}. Choose 'odds_ratio' or 'coef'.")
    if not isinstance(digits, int) or not 0 <= digits <= 15:
        raise OptionError(f"digits must be a whole number from 0 to 15, not {digits!r}.")
    found = gathered(results, level, per, with_intercept=scale == "coef")
    lines = lines_of(found, labels)
    content: Any
    if chosen == "csv":
        content = as_csv(_figures(list(found), lines, scale))
    else:
        content = _WRITERS[chosen](_grid(found, lines, scale, level, digits))
    if path:
        with replacing(path) as file:
            file.write(content if isinstance(content, bytes) else content.encode())
    return content


def chosen_form(form: str | None, path: str | os.PathLike[str] | None) -> str:
    if form is not None and form not in _FORMS.values():
        raise OptionError(f"A table cannot be {form!r}. Choose from {listing(_FORMS.values())}.")
    implied = _FORMS.get(Path(path).suffix.lower()) if path else "markdown"
    if path and form and implied and implied != form:
        raise OptionError(f"The name {Path(path).name!r} is for {implied}, and the form is {form}. Change either.")
    if not (chosen := form or implied):
        raise OptionError(f"End the table's name with one of {listing(_FORMS)}, or give its form.")
    return chosen


def gathered(
    results: Any, level: float, per: Mapping[str, float] | None, with_intercept: bool = False
) -> dict[str, Result]:
    if isinstance(results, Sequence) and not isinstance(results, str):
        results = {f"({number})": own for number, own in enumerate(results, 1)}
    results, per = results if isinstance(results, Mapping) else {"": results}, per or {}
    if not results:
        raise OptionError("Give at least one model or screen.")
    if not isinstance(per, Mapping) or not all(
        isinstance(own, int | float) and 0 < own < math.inf for own in per.values()
    ):
        raise OptionError("per must give numbers above 0, such as {'income': 1000}.")
    found = {str(name): result_of(own, level, per, with_intercept) for name, own in results.items()}
    _require_same_events(found)
    numbers = [own.key[1] for each in found.values() for own in each.sections if own.is_number]
    for name in per.keys() - set(numbers):
        raise DataError(f"per names {name!r}, which is no number in these results. {suggestion(str(name), numbers)}")
    return found


def _require_same_events(results: dict[str, Result]) -> None:
    """Side by side, the odds ratios of opposite events would seem to disagree."""
    events: dict[str, str] = {}
    for target, event in (own.event for own in results.values() if own.event):
        if (first := events.setdefault(target, event)) != event:
            raise DataError(f"These results for {target!r} have different events, {first} and {event}. Fit them alike.")


def lines_of(results: dict[str, Result], labels: Mapping[str, str] | None) -> list[Line]:
    by_key: dict[tuple[str, str], list[Section | None]] = {}
    for number, result in enumerate(results.values()):
        for section in result.sections:
            by_key.setdefault(section.key, [None] * len(results))[number] = section
    known = [name for own in results.values() for section in own.sections for name in section.names]
    for name in (labels or {}).keys() - set(known):
        raise DataError(f"labels names {name!r}, which is no term in these results. {suggestion(str(name), known)}")
    lines = []
    for sections in by_key.values():
        title = next(filter(None, sections)).title(labels or {})
        entries = [{entry.level: entry for entry in own.entries} if own else {} for own in sections]
        for level in dict.fromkeys(["", *(level for own in entries for level in own)]):
            p = [own.p if own and not level else math.nan for own in sections]
            lines.append(Line(title, level, [own.get(level, Entry()) for own in entries], p))
    return lines


def _grid(results: dict[str, Result], lines: list[Line], scale: str, level: float, digits: int) -> Grid:
    # Results on the same rows share one pair of columns for their counts.
    tallies = [{entry.tally for entry in line.entries if entry.tally} for line in lines]
    has_counts = scale != "coef" and any(tallies)
    is_shared = has_counts and all(len(own) < 2 for own in tallies)
    counted = [
        has_counts and not is_shared and any(own.entries[at].tally for own in lines) for at in range(len(results))
    ]

    def row(first: str, shared: list[str], parts: Iterator[list[str]]) -> list[str]:
        """Each part is a result's rows, events, estimate and p-value."""
        cells = (cell for part, has_own in zip(parts, counted) for cell in part[0 if has_own else 2 :])
        return [first, *(shared if is_shared else ()), *cells]

    title = "Coefficient (SE)" if scale == "coef" else f"OR ({100 * level:g}% CI)"
    header = row("", ["Rows", "Events"], (["Rows", "Events", title, "p"] for _ in results))
    rows = []
    for line, shared in zip(lines, tallies):
        parts = ([*_counts(own.tally), _estimate(own, scale, digits), shown_p(p)] for own, p in zip(*line[2:]))
        cells = row(line.level or line.term, _counts(next(iter(shared), None)), parts)
        rows.append(GridRow(cells, "level" if line.level else "term"))
    totals = [
        GridRow(row(name, ["", ""], (["", "", own.totals.get(name, ""), ""] for own in results.values())))
        for name in dict.fromkeys(name for own in results.values() for name in own.totals)
    ]
    spans = [("", 3 if is_shared else 1), *((name, 4 if own else 2) for name, own in zip(results, counted))]
    key = "SE is the standard error." if scale == "coef" else "OR is the odds ratio, and CI its confidence interval."
    notes = [f"{key} Each p is from a Wald test of the whole term."]
    notes += [(f"{name}: " if name else "") + " ".join(own.notes) for name, own in results.items() if own.notes]
    return Grid(header, rows, spans if any(results) else (), totals, notes)


def _counts(tally: Tally | None) -> list[str]:
    return [f"{own:,.0f}" for own in tally] if tally else ["", ""]


def _estimate(entry: Entry, scale: str, digits: int) -> str:
    coef, se, *limits = entry.figures
    if scale == "coef":
        places = max(digits + 1, 1 - math.floor(math.log10(se))) if se > 0 else digits + 1
        value, spread = ("" if math.isnan(own) else f"{own:.{places}f}" for own in (coef, se))
    else:
        with np.errstate(over="ignore"):
            ratio, lower, upper = np.exp([coef, *limits])
        value, spread, _ = shown_cells(Row("", "", (ratio, lower, upper, np.nan), ""), digits)
    return ", ".join(filter(None, [value, entry.note])) + (f" ({spread})" if spread else "")


def _figures(names: list[str], lines: list[Line], scale: str) -> Iterator[list[Any]]:
    """The table as numbers, under a header."""
    kinds = ["rows", "events", *(["coef", "se"] if scale == "coef" else ["odds_ratio"]), "lower", "upper", "p", "note"]
    yield ["term", "level", *(f"{name} {kind}".strip() for name in names for kind in kinds)]
    for line in lines:
        cells: list[Any] = [line.term, line.level]
        for entry, p in zip(line.entries, line.p):
            with np.errstate(over="ignore"):
                figures = entry.figures if scale == "coef" else np.exp(np.delete(entry.figures, 1))
            cells += [*(entry.tally or (math.nan, math.nan)), *figures, p, entry.note]
        yield cells
