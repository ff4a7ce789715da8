"""A table of odds ratios for a paper, with a row for each reference level."""

from collections.abc import Iterator, Mapping
from itertools import compress
from typing import NamedTuple

import numpy as np

from logitkit.design.encoder import TableEncoder
from logitkit.errors import OptionError
from logitkit.model.fitted import Fitted

from .markup import Grid, GridRow, as_csv, as_latex, as_markdown

CURVE = "part of a curve"


class Row(NamedTuple):
    variable: str
    level: str
    #: The odds ratio, its limits and its p-value.
    numbers: tuple[float, float, float, float]
    note: str


def paper_table(model: Fitted, form: str, level: float, per: Mapping[str, float] | None, digits: int) -> str:
    if form not in ("markdown", "latex", "csv"):
        raise OptionError(f"A table cannot be {form!r}. Choose from 'markdown', 'latex' and 'csv'.")
    views = (
        {f"{key}: ": view for key, view in model.class_views().items()} if model.outcome.is_multinomial else {"": model}
    )
    rows = [
        row._replace(variable=prefix + row.variable)
        for prefix, view in views.items()
        for row in table_rows(view, level, per or {})
    ]
    is_marked = model.is_optimistic
    if form == "csv":
        lines = ([*row[:2], *row.numbers, row.note or ("optimistic" if is_marked else "")] for row in rows)
        return as_csv([["variable", "level", "odds_ratio", "lower", "upper", "p", "note"], *lines])
    header = ["Variable", "Level", "Odds ratio", f"{100 * level:g}% CI", "p (optimistic)" if is_marked else "p"]
    cells = [
        [row.variable * (not index or row.variable != rows[index - 1].variable), row.level, *shown_cells(row, digits)]
        for index, row in enumerate(rows)
    ]
    return (as_markdown if form == "markdown" else as_latex)(Grid(header, [*map(GridRow, cells)], n_labels=2))


def variable_labels(model: Fitted) -> dict[str, str]:
    if not isinstance(encoder := model.encoder, TableEncoder):
        return {}
    return encoder.labels | {name: f"{encoder.labels.get(name, name)} ({own})" for name, own in encoder.units.items()}


def table_rows(model: Fitted, level: float, per: Mapping[str, float]) -> Iterator[Row]:
    table = model.odds_ratios(level, per).reindex(columns=["odds_ratio", "lower", "upper"])
    table["p"] = np.nan if isinstance(model.errors, str) else model.named_part(model.all_pvalues())
    names, numbers, units, labels = model.names, table.to_numpy(), model.units(per), variable_labels(model)
    notes = dict.fromkeys(compress(names, model.named_part(model.is_curve)), CURVE) | model.notes()
    for factors, columns in model.terms:
        own = [column - (not model.intercept) for column in columns]
        factor = (
            model.encoder.factors[factors[0]] if isinstance(model.encoder, TableEncoder) and len(factors) == 1 else None
        )
        rows = [
            Row(
                names[at],
                "" if units[at] == 1 else f"per {units[at]:,.10g}",
                tuple(numbers[at]),
                notes.get(names[at], ""),
            )
            for at in own
        ]
        if factor and factor.levels:
            if len(own) < len(factor.levels):
                rows.insert(factor.reference, Row("", "", (1, np.nan, np.nan, np.nan), "reference"))
            rows = [row._replace(variable=factors[0], level=str(each)) for row, each in zip(rows, factor.levels)]
        for row in rows:
            yield row._replace(
                variable=labels.get(row.variable, row.variable),
                numbers=(np.nan,) * 4 if row.note == "redundant" else row.numbers,
            )


def shown_cells(row: Row, digits: int) -> list[str]:
    ratio, lower, upper, p = row.numbers
    # A column in small units would read "1.00, 1.00 to 1.00", so it gets more places.
    if 0 < (distance := np.nanmax([0, *np.abs(np.subtract([ratio, lower, upper], 1))])) < 10.0**-digits:
        digits = min(1 - int(np.floor(np.log10(distance))), 12)

    def number(value: float) -> str:
        plain = value == 0 or 10.0**-digits <= value < 1e6
        return (
            "\N{INFINITY}" if value == np.inf else f"{value:.{digits}f}" if plain else f"{value:.{max(digits - 1, 1)}e}"
        )

    note = f"({row.note})" if row.note else ""
    return [
        f"{'' if np.isnan(ratio) else number(ratio)} {note}".strip(),
        "" if np.isnan(lower) else f"{number(lower)} to {number(upper)}",
        shown_p(p),
    ]


def shown_p(p: float) -> str:
    return "" if np.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
