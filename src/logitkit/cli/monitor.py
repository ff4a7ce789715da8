"""`logitkit compare`, `stability` and `recalibrate`: a saved model on other populations."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from logitkit.errors import OptionError

from . import shared
from .console import check_outputs, print_json, print_text, running
from .results import as_data, as_text, model_as_json
from .settings import pairs
from .sources import as_file, local_files

if TYPE_CHECKING:
    from logitkit.postestimation.samples import Comparison


@shared.reading_files
def compare(
    model: shared.ModelFile,
    samples: Annotated[list[str], typer.Argument(help="Each is FILE or NAME=FILE. The first is the reference.")],
    reading: dict[str, Any],
    report: Annotated[Path | None, typer.Option(help="Write a report to this HTML file.")] = None,
    json: shared.Json = False,
) -> None:
    """Set samples side by side: Gini, KS, calibration by band, stability and cut-offs.

    `logitkit compare card.json development=train.csv holdout=test.csv later.csv --report card.html`
    """
    from logitkit.model.storage import load_model

    with running():
        files = named_samples(samples)
        check_outputs([report], [model, *(file for own in files.values() for file in local_files(own, reading))])
        if report:
            from logitkit.report.page import require_page_name

            require_page_name(report)
        comparison = (fitted := load_model(model)).compare(files, **reading)
        if report:
            fitted.report(report, samples=comparison)
    if json:
        print_json(as_data(comparison._asdict()))
    else:
        print_text(comparison_as_text(comparison))


def named_samples(given: list[str]) -> dict[str, str]:
    """A file without a name is called as it is written."""
    named = [own.split("=", 1) if "=" in own and not Path(own).exists() else [own, own] for own in given]
    if len(found := dict(named)) < len(named):
        raise OptionError("Two samples have the same name. Write each as NAME=FILE, with a name of its own.")
    return found


def comparison_as_text(comparison: Comparison) -> str:
    return "\n\n".join(as_text(table) for table in comparison if table.size)


@shared.reading_files
def stability(
    model: shared.ModelFile,
    data: Annotated[str, typer.Argument(help=f"The new rows, which need no target. {shared.FILES}")],
    reference: Annotated[str, typer.Argument(help="The rows to measure them against, such as the training file.")],
    reading: dict[str, Any],
    json: shared.Json = False,
) -> None:
    """Print the population stability index of each variable, and of the score.

    `logitkit stability model.json june.csv train.csv`
    """
    from logitkit.model.storage import load_model

    with running(), as_file(data) as new, as_file(reference) as earlier:
        result = load_model(model).stability(new, earlier, **reading)
    if json:
        print_json(as_data(result))
    else:
        print_text(as_text(result))


def recalibrate(
    model: shared.ModelFile,
    event_rate: Annotated[list[str], typer.Option(help="The population's, such as 0.03; or CLASS=RATE for each.")],
    save: Annotated[Path, typer.Option(help="Write the new model to this JSON file.")],
    json: shared.Json = False,
) -> None:
    """Move a model's intercept, and a scorecard's points, to suit a population's event rate.

    `logitkit recalibrate card.json --event-rate 0.03 --save live.json`
    """
    from logitkit.model.storage import load_model

    is_single = len(event_rate) == 1 and "=" not in event_rate[0]
    rates = pairs([f"={event_rate[0]}"] if is_single else event_rate, float, "--event-rate", "a number, or CLASS=RATE")
    with running():
        check_outputs([save], [model])
        (moved := load_model(model).recalibrate(rates[""] if is_single else rates)).save(save)
    if json:
        print_json(model_as_json(moved))
    else:
        print_text(moved.summary())
