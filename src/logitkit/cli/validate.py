"""`logitkit validate`."""

from typing import Annotated, Any

import typer

from . import shared
from .console import print_json, print_text, running
from .results import as_data, as_text
from .sources import as_file


@shared.reading_files
def validate(
    model: shared.ModelFile,
    data: Annotated[str, typer.Argument(help="The file that the model was fitted on.")],
    reading: dict[str, Any],
    resamples: Annotated[int, typer.Option(min=1, help="How often to repeat the fit.")] = 200,
    seed: Annotated[int, typer.Option(min=0, help="For the resamples.")] = 0,
    json: shared.Json = False,
) -> None:
    """Correct the AUC, Brier score and calibration slope for optimism, by the bootstrap.

    `logitkit validate model.json loans.csv`
    """
    from logitkit.model.storage import load_model

    with running(), as_file(data) as path:
        result = load_model(model).validate(path, resamples=resamples, seed=seed, **reading)
    if json:
        print_json(as_data(result))
    else:
        print_text(as_text(result))
