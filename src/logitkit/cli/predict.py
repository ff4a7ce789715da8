"""`logitkit predict`."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from . import shared
from .console import check_outputs, print_json, running
from .results import with_columns
from .sources import as_file, local_files

if TYPE_CHECKING:
    from logitkit.data.dataset import Dataset
    from logitkit.design.scoring import Problem
    from logitkit.design.target import Outcome
    from logitkit.model.by_group import GroupFits
    from logitkit.model.model import Model
    from logitkit.model.prediction import Scores


@shared.reading_files
def predict(
    model: shared.ModelFile,
    data: Annotated[str, typer.Argument(help=f"The rows to score. {shared.FILES}")],
    reading: dict[str, Any],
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
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each row's largest contributions, by variable.")
    ] = False,
    reasons: Annotated[
        int | None, typer.Option(min=1, help="How many contributions `--explain` gives; by default 3.")
    ] = None,
    adverse: Annotated[
        bool | None, typer.Option(help="Only reasons that make the event likelier. By default, if the model has bins.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Score rows: write them again with a column `probability`, and a `note` on any that cannot be scored.

    `logitkit predict model.json new.csv --output scores.csv`
    """
    from logitkit.data.files.options import FileOptions
    from logitkit.data.files.writing import holds_text, write_delimited, write_tables
    from logitkit.errors import OptionError
    from logitkit.model.batches import scored_parts
    from logitkit.model.model import Model
    from logitkit.model.pruning import pruned
    from logitkit.model.storage import load

    if (reasons or adverse is not None) and not explain:
        raise typer.BadParameter("give --explain too", param_hint="--reasons" if reasons else "--adverse")
    counts = {"n_rows": 0, "n_unscored": 0}

    def counted(part: tuple[Any, dict[str, int]]) -> Any:
        counts.update({name: counts[name] + count for name, count in part[1].items()})
        return part[0]

    with running(), as_file(data) as path:
        check_outputs([output], [model, *local_files(path, reading)])
        fitted, with_input = load(model), bool(output) or not json
        settings: dict[str, Any] = {
            "interval": interval,
            "n_reasons": (reasons or 3) * explain,
            "adverse": adverse,
            "as_text": with_input and holds_text(output),
        }
        options = FileOptions(**reading)
        if isinstance(fitted, Model):
            fitted = pruned(fitted)
            finish = partial(_output, model=fitted, with_input=with_input, **settings)
            parts = scored_parts(fitted, path, offset, unseen, options, finish, reads_all=with_input, in_strata=True)
        elif interval is None and not explain:
            parts = iter([_output_by_group(fitted, path, offset, unseen, options, with_input, settings["as_text"])])
        else:
            raise OptionError("--interval and --explain take one model, and this file has one for each group.")
        tables = map(counted, parts)
        result: dict[str, Any] = {"output": str(output)}
        if output:
            write_tables(tables, output)
        elif json:
            import pyarrow as pa

            result = pa.concat_tables(tables).to_pydict()
        else:
            write_delimited(tables, sys.stdout.buffer)
    if json:
        print_json(counts | result)


def _output(
    dataset: Dataset,
    scores: Scores,
    is_whole: bool,
    model: Model,
    with_input: bool,
    interval: Any,
    n_reasons: Any,
    adverse: Any,
    as_text: Any,
) -> tuple[Any, dict[str, int]]:
    from logitkit.model.card import points_of
    from logitkit.model.prediction import probabilities
    from logitkit.postestimation.explanation import reasons
    from logitkit.postestimation.intervals import with_limits

    added = _probability_columns(model.outcome, shares := probabilities(model, scores))
    added |= {"score": points_of(model, scores)} if model.card else {}
    added |= {} if interval is None else with_limits(model, scores, interval)
    added |= reasons(model, scores, n_reasons, adverse) if n_reasons else {}
    # A later part may need the column, and the header is written first.
    added |= {"note": _notes(len(shares), scores.problems)} if scores.problems or not is_whole else {}
    table = with_columns(dataset if with_input else None, added, as_text)
    return table, {"n_rows": len(shares), "n_unscored": scores.unscored.n_affected}


def _output_by_group(
    fits: GroupFits, path: str, offset: str | None, unseen: str, options: Any, with_input: bool, as_text: bool
) -> tuple[Any, dict[str, int]]:
    from logitkit.data.dataset import Roles
    from logitkit.data.opening import Request, open_data
    from logitkit.model.group_scoring import group_probabilities

    dataset = open_data(path, Request(options, Roles(offset=offset), verbatim=True))
    shares, problems = group_probabilities(fits, dataset, unseen)
    notes = _notes(len(shares), problems)
    added = _probability_columns(fits.outcome, shares) | ({"note": notes} if problems else {})
    counts = {"n_rows": len(shares), "n_unscored": len(notes) - notes.count(None)}
    return with_columns(dataset if with_input else None, added, as_text), counts


def _probability_columns(outcome: Outcome, shares: Any) -> dict[str, Any]:
    if not outcome.has_classes:
        return {"probability": shares}
    import numpy as np
    import pyarrow as pa

    likeliest = pa.array(outcome.values).take(pa.array(shares.argmax(axis=1), mask=np.isnan(shares[:, 0])))
    by_class = {f"probability_{value}": own for value, own in zip(outcome.values, shares.T)}
    return {"prediction": likeliest, "probability": shares.max(axis=1)} | by_class


def _notes(n_rows: int, problems: list[Problem]) -> list[str | None]:
    notes: list[str | None] = [None] * n_rows
    for problem in problems:
        for row, note in zip(problem.rows.tolist(), problem.notes()):
            notes[row] = f"{notes[row]}; {note}" if notes[row] else note
    return notes
