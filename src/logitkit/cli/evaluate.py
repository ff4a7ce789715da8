"""`logitkit evaluate`."""

from typing import Annotated, Any

import typer

from . import shared
from .console import print_json, print_text, running
from .results import as_data, evaluation_as_text
from .sources import as_file


@shared.reading_files
def evaluate(
    model: shared.ModelFile,
    data: Annotated[str, typer.Argument(help=f"Rows with the target. {shared.FILES}")],
    reading: dict[str, Any],
    threshold: Annotated[float, typer.Option(help="The probability above which the event is predicted.")] = 0.5,
    groups: Annotated[int, typer.Option(help="The number of rows in the gains table.")] = 10,
    weights: Annotated[
        str | None, typer.Option(help="The column of weights. By default the fit's, if it is there.")
    ] = None,
    json: shared.Json = False,
) -> None:
    """Measure a model on rows with a known target: log loss, AUC, calibration, gains and confusion.

    `logitkit evaluate model.json test.csv`
    """
    from logitkit.model.storage import load_model

    with running(), as_file(data) as path:
        results = load_model(model).evaluate(path, threshold=threshold, groups=groups, weights=weights, **reading)
    if json:
        print_json(as_data(results))
    else:
        print_text(evaluation_as_text(results))
