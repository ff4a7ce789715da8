"""`logitkit export`."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from . import shared
from .console import check_outputs, print_json, print_text, running
from .settings import pairs


def export(
    model: shared.ModelFile,
    to: Annotated[Literal["markdown", "latex", "csv", "sql"], typer.Option(help="The format.")] = "markdown",
    per: Annotated[list[str] | None, typer.Option(help="COLUMN=UNIT, such as income=1000; as often as needed.")] = None,
    level: Annotated[float, typer.Option(help="The confidence level.")] = 0.95,
    digits: Annotated[int, typer.Option(min=0, max=15, help="Decimal places. CSV has them all.")] = 2,
    of: Annotated[
        str | None, typer.Option(help="For SQL: one of several classes, or `score` for a card's points.")
    ] = None,
    offset: Annotated[str | None, typer.Option(help="For SQL: the offset's column.")] = None,
    boolean: Annotated[list[str] | None, typer.Option(help="For SQL: a boolean column; as often as needed.")] = None,
    bins: Annotated[Path | None, typer.Option(help="Also write any bins and points to a .csv or .xlsx file.")] = None,
    json: shared.Json = False,
) -> None:
    """Print a model's odds ratios as a table for a paper, or the model as one SQL expression.

    `logitkit export model.json --to sql`

    `logitkit export model.json --to latex --per income=1000`
    """
    from logitkit.model.storage import load_model

    units = pairs(per, float, "--per", "COLUMN=UNIT, such as income=1000")
    with running():
        check_outputs([bins], [model])
        fitted = load_model(model)
        if to == "sql":
            text = fitted.to_sql(of=of, offset=offset, booleans=boolean or ())
        else:
            text = fitted.table(to, level=level, per=units, digits=digits)
        if bins:
            fitted.save_bins(bins)
    if json:
        print_json({to: text})
    elif to == "sql":  # Escapes for another encoding would change what the literals match.
        sys.stdout.buffer.write(f"{text}\n".encode())
    else:
        print_text(text.removesuffix("\n"))
