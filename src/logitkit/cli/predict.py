"""`logitkit predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .. import progress
from ..errors import warn
from . import shared
from .console import check_outputs, print_json, running

if TYPE_CHECKING:
    from ..inputs import Opened
    from ..model.prediction import Scores


def predict(
    model: Annotated[Path, typer.Argument(help="A model that `logitkit fit --save` wrote.")],
    data: Annotated[str, typer.Argument(help="The rows to score: a CSV, Parquet or LIBSVM file.")],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file. By default, standard output.")
    ] = None,
    unseen: Annotated[
        Literal["nan", "raise", "average"],
        typer.Option(
            help="For a row with an unseen level: no score and a note, an error, or the known levels' average."
        ),
    ] = "nan",
    offset: Annotated[
        str | None, typer.Option(help="The offset's column, if it differs from the training data's.")
    ] = None,
    json: shared.Json = False,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    header: shared.Header = None,
) -> None:
    """Score rows: write them again with a column `probability`, and a `note` on any that cannot be scored.

    `logitkit predict model.json new.csv --output scores.csv`
    """
    with running():
        from ..files.options import FileOptions
        from ..files.reading import find_files
        from ..files.writing import write_delimited, write_table
        from ..inputs import open_data
        from ..likelihood import probability
        from ..model.prediction import score
        from ..model.storage import load

        check_outputs([output], [model, *find_files(data)])
        fitted = load(model)
        opened = open_data(data, FileOptions(encoding, delimiter, decimal, header), keep_empty_rows=True)
        progress.report("Scoring")
        scores = score(fitted, opened, offset, unseen)
        added = {"probability": probability(scores.values)} | ({"note": _notes(scores)} if scores.problems else {})
        table = _with_columns(opened, added) if output or not json else None
        if output:
            progress.report("Writing")
            write_table(table, output)
        elif not json:
            write_delimited(table, sys.stdout.buffer)
    if json:
        counts = {"n_rows": scores.values.size, "n_unscored": int((scores.values != scores.values).sum())}
        print_json(counts | ({"output": str(output)} if output else added))


def _notes(scores: "Scores") -> list[str | None]:
    notes: list[str | None] = [None] * scores.values.size
    for problem in scores.problems:
        for row, note in zip(problem.rows.tolist(), problem.notes()):
            notes[row] = f"{notes[row]}; {note}" if notes[row] else note
    return notes


def _with_columns(opened: "Opened", added: dict[str, Any]) -> Any:
    import pyarrow as pa

    if opened.table is None:
        names, columns = ["label"], [pa.array(opened.labels)]
    else:
        names = list(opened.table.names)
        columns = [opened.table.column_at(position) for position in range(len(names))]
    for wanted, values in added.items():
        name = next(
            name for name in (wanted, *(f"{wanted}_{n}" for n in range(2, len(names) + 3))) if name not in names
        )
        if name != wanted:
            warn(f"The data already has a column {wanted!r}, so the new one is {name!r}.")
        names.append(name)
        columns.append(pa.array(values, from_pandas=True))
    return pa.table(columns, names)
