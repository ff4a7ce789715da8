"""`logitkit table`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from logitkit.errors import OptionError

from . import shared
from .console import check_outputs, print_text, running
from .settings import pairs
from .sources import local_files

if TYPE_CHECKING:
    from logitkit.model.model import Model


@shared.reading_files
def table(
    models: Annotated[list[str], typer.Argument(help="Saved models, each as FILE or HEADING=FILE.")],
    reading: dict[str, Any],
    crude: Annotated[
        str | None, typer.Option(help="The first model's data: begin with each of its terms fitted alone.")
    ] = None,
    to: Annotated[
        Literal["markdown", "latex", "csv", "html", "docx"] | None, typer.Option(help="By default, as the output ends.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default, standard output.")] = None,
    forest: Annotated[Path | None, typer.Option(help="Also draw a forest plot to this file.")] = None,
    scale: Annotated[Literal["odds_ratio", "coef"], typer.Option(help="What to show.")] = "odds_ratio",
    per: Annotated[list[str] | None, typer.Option(help="COLUMN=UNIT, such as income=1000; as often as needed.")] = None,
    label: Annotated[list[str] | None, typer.Option(help="TERM=LABEL; as often as needed.")] = None,
    level: Annotated[float, typer.Option(help="The confidence level.")] = 0.95,
    digits: Annotated[int, typer.Option(min=0, max=15, help="Decimal places. CSV has them all.")] = 2,
) -> None:
    """Set models side by side in a table for a paper.

    `logitkit table Adjusted=model.json --crude loans.csv --output table.docx --forest forest.png`
    """
    from logitkit.model.storage import load_model

    settings: dict[str, Any] = {
        "per": pairs(per, float, "--per", "COLUMN=UNIT"),
        "labels": pairs(label, str, "--label", "TERM=LABEL"),
        "level": level,
    }
    with running():
        from logitkit.export.side_by_side import chosen_form, table

        files = dict(map(_heading_and_file, models))
        if len(files) < len(models) or (crude and "Crude" in files) or (to == "docx" and not output):
            raise OptionError("Give each model a heading of its own, as HEADING=FILE, and a Word table an --output.")
        chosen_form(to, output)
        check_outputs([output, forest], [*map(Path, files.values()), *local_files(crude, reading)])
        results: dict[str, Any] = {name: load_model(file) for name, file in files.items()}
        if crude:
            results = {"Crude": _alone(next(iter(results.values())), crude, reading)} | results
        if forest:  # It refuses more than the table does, so nothing is half done.
            from logitkit.report.charts.papers import plot_forest

            plot_forest(results, forest, **settings)
        text = table(results, to, output, scale=scale, digits=digits, **settings)
    if not output:
        print_text(text.removesuffix("\n"))


def _heading_and_file(text: str) -> tuple[str, str]:
    heading, sign, file = text.rpartition("=")
    return (heading, file) if sign and not Path(text).exists() else (Path(text).stem, text)


def _alone(model: Model, data: str, reading: dict[str, Any]) -> Any:
    """With the model's own target, weights, errors and reference levels."""
    from logitkit.data.tables.table import in_formula
    from logitkit.design.encoder import TableEncoder
    from logitkit.fitting.screening import screen

    encoder, outcome, roles = model.encoder, model.outcome, dict[str, Any](model.roles)
    if not isinstance(encoder, TableEncoder) or not outcome.expression or None in roles.values():
        raise OptionError("--crude needs a model whose target, and any weights or clusters, were columns of a table.")
    roles.pop("groups", None)
    if second := roles.pop("second_cluster", None):
        roles["cluster"] = [roles["cluster"], second]
    if outcome.trials:
        del roles["trials"]
    target = (
        in_formula(outcome.name) if outcome.expression.operation == "column" and not outcome.trials else outcome.name
    )
    base = f"strata({in_formula(strata)})" if (strata := roles.pop("strata", None)) else "1"
    terms = [term.name for term in encoder.terms if len(term.factors) == 1 and not encoder.is_flag(term)]
    factors = {name: own for name, own in encoder.factors.items() if name in terms and own.levels}
    references = {name: own.levels[own.reference] for name, own in factors.items() if own.levels}
    references |= {outcome.name: outcome.values[0]} if outcome.is_multinomial else {}
    options: dict[str, Any] = {
        "event": outcome.event,
        "ordinal": outcome.family_name == "ordinal",
        "multinomial": outcome.is_multinomial or None,
    }
    options |= {"weight_type": model.weight_type, "firth": model.method == "firth", "reference": references}
    options |= {"cov": "model" if isinstance(model.errors, str) or model.design_df else model.errors.kind}
    categorical = [name for name, own in factors.items() if own.expression.operation == "column"]
    categorical += [own.name for own in encoder.variables if own.binned and own.levels]
    missing = "indicator" if any(own.filler is not None and not own.binned for own in encoder.variables) else "drop"
    return screen(
        data, f"{target} ~ {base}", terms, categorical=categorical, missing=missing, **options, **roles, **reading
    )
