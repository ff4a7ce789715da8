"""`logitkit predict`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from .. import progress
from . import shared
from .console import check_outputs, print_json, running
from .results import with_columns

if TYPE_CHECKING:
    from ..model.model import Model
    from ..model.prediction import Scores


def predict(
    model: shared.ModelFile,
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
    interval: Annotated[float | None, typer.Option(help="Add confidence limits at this level, such as 0.95.")] = None,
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
        from ..model.prediction import score, with_limits
        from ..model.storage import load

        check_outputs([output], [model, *find_files(data)])
        fitted = load(model)
        opened = open_data(data, FileOptions(encoding, delimiter, decimal, header), keep_empty_rows=True)
        progress.report("Scoring")
        scores = score(fitted, opened, offset, unseen)
        added = _probabilities(fitted, scores)
        added |= {} if interval is None else with_limits(fitted, scores, interval)
        added |= {"note": _notes(scores)} if scores.problems else {}
        table = with_columns(opened, added) if output or not json else None
        if output:
            progress.report("Writing")
            write_table(table, output)
        elif not json:
            write_delimited(table, sys.stdout.buffer)
    if json:
        counts = {"n_rows": len(scores.values), "n_unscored": scores.n_unscored}
        print_json(counts | ({"output": str(output)} if output else added))


def _probabilities(model: "Model", scores: "Scores") -> dict[str, Any]:
    from ..likelihood import fitted
    from ..model.prediction import classes

    values = fitted(scores.values)
    if not model.outcome.multinomial:
        return {"probability": values}
    by_class = {f"probability_{value}": own for value, own in zip(model.classes, values.T)}
    return {"prediction": classes(model.outcome, values, 0.5), "probability": values.max(axis=1), **by_class}


def _notes(scores: "Scores") -> list[str | None]:
    notes: list[str | None] = [None] * len(scores.values)
    for problem in scores.problems:
        for row, note in zip(problem.rows.tolist(), problem.notes()):
            notes[row] = f"{notes[row]}; {note}" if notes[row] else note
    return notes
