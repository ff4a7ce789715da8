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
    to: Annotated[
        Literal["markdown", "latex", "csv", "sql", "python", "onnx"], typer.Option(help="The format.")
    ] = "markdown",
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write to this file. ONNX needs one.")] = None,
    per: Annotated[list[str] | None, typer.Option(help="COLUMN=UNIT, such as income=1000; as often as needed.")] = None,
    level: Annotated[float, typer.Option(help="The confidence level.")] = 0.95,
    digits: Annotated[int, typer.Option(min=0, max=15, help="Decimal places. CSV has them all.")] = 2,
    dialect: Annotated[
        str | None,
        typer.Option(help="For SQL: sqlite, duckdb, postgres, mysql, bigquery, snowflake, spark or sqlserver."),
    ] = None,
    of: Annotated[
        str | None, typer.Option(help="For SQL: one of several classes, or `score` for a card's points.")
    ] = None,
    offset: Annotated[str | None, typer.Option(help="For SQL, Python and ONNX: the offset's column.")] = None,
    boolean: Annotated[list[str] | None, typer.Option(help="For SQL: a boolean column; as often as needed.")] = None,
    bins: Annotated[Path | None, typer.Option(help="Also write any bins and points to a .csv or .xlsx file.")] = None,
    json: shared.Json = False,
) -> None:
    """Give a model's odds ratios as a table for a paper, or the model itself as SQL, Python or ONNX.

    `logitkit export model.json --to sql --dialect mysql`

    `logitkit export model.json --to onnx --output model.onnx`

    `logitkit export model.json --to latex --per income=1000`
    """
    from logitkit.model.storage import load_model

    units = pairs(per, float, "--per", "COLUMN=UNIT, such as income=1000")
    for name, value in {"--dialect": dialect, "--of": of, "--boolean": boolean}.items():
        if value and to != "sql":
            raise typer.BadParameter("give --to sql too", param_hint=name)
    if to == "onnx" and not output:
        raise typer.BadParameter("ONNX is no text, so name a file for it", param_hint="--output")
    with running():
        check_outputs([output, bins], [model])
        fitted, text = load_model(model), ""
        if to == "sql":
            text = fitted.to_sql(dialect, of=of, offset=offset, booleans=boolean or ())
        elif to == "python":
            text = fitted.to_python(offset=offset)
        elif to != "onnx":
            text = fitted.table(to, level=level, per=units, digits=digits)
        if bins:
            fitted.save_bins(bins)
        content = f"{text.removesuffix('\n')}\n".encode()
        if output and to == "onnx":
            fitted.to_onnx(output, offset=offset)
        elif output:
            from logitkit.data.files.atomic import replacing

            with replacing(output) as file:
                file.write(content)
    if json:
        print_json({"output": str(output)} if output else {to: text})
    elif not output and to in ("sql", "python"):  # Escapes for another encoding would change what the literals match.
        sys.stdout.buffer.write(content)
    elif not output:
        print_text(text.removesuffix("\n"))
