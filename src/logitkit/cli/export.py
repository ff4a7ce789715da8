"""`logitkit export`."""

from typing import Annotated, Literal

import typer

from . import shared
from .console import print_json, print_text, running
from .settings import pairs


def export(
    model: shared.ModelFile,
    to: Annotated[Literal["markdown", "latex", "csv"], typer.Option(help="The table's format.")] = "markdown",
    per: Annotated[list[str] | None, typer.Option(help="COLUMN=UNIT, such as income=1000; as often as needed.")] = None,
    level: Annotated[float, typer.Option(help="The confidence level.")] = 0.95,
    digits: Annotated[int, typer.Option(min=0, max=15, help="Decimal places. CSV has them all.")] = 2,
    json: shared.Json = False,
) -> None:
    """Print a model's odds ratios as a table for a paper.

    `logitkit export model.json --to latex --per income=1000`
    """
    units = pairs(per, float, "--per", "COLUMN=UNIT, such as income=1000")
    with running():
        from ..model.storage import load

        text = load(model).table(to, level=level, per=units, digits=digits)
    if json:
        print_json({to: text})
    else:
        print_text(text.removesuffix("\n"))
