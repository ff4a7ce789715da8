"""`logitkit scorecard`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from . import shared
from .console import check_outputs, print_json, print_text, running
from .monitor import comparison_as_text, named_samples
from .results import as_data, model_as_json
from .settings import pairs
from .shared import option
from .sources import as_file, local_files


@shared.reading_files
def scorecard(
    data: Annotated[str, typer.Argument(help=shared.FILES)],
    target: Annotated[str, typer.Argument(help="The column to predict from all the others, or a quoted formula.")],
    reading: dict[str, Any],
    save: Annotated[Path | None, typer.Option(help="Write the model to this JSON file.")] = None,
    bins: Annotated[Path | None, typer.Option(help="Write the bins and points to a .csv or .xlsx file.")] = None,
    plot_bins: Annotated[Path | None, typer.Option(help="Draw the bins to this PNG, SVG or PDF file.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write a report to this HTML file.")] = None,
    test: Annotated[
        list[str] | None, typer.Option(help="FILE or NAME=FILE: a sample to set beside the data; as often as needed.")
    ] = None,
    json: shared.Json = False,
    pdo: Annotated[float, option("Scale", "The points that double the odds.")] = 20,
    base: Annotated[float, option("Scale", "The score at `--odds`.")] = 600,
    odds: Annotated[float, option("Scale", "Those against the event, to 1.")] = 50,
    cuts: Annotated[
        list[str] | None, option("Bins", "A file that `--bins` wrote, with any edits; or COLUMN=CUT,CUT for each.")
    ] = None,
    special: Annotated[
        list[str] | None, option("Bins", "Codes that get a bin each: CODE,CODE for all, or COLUMN=CODE,CODE for each.")
    ] = None,
    monotone: Annotated[
        list[str] | None,
        option("Bins", "TREND for all, or COLUMN=TREND: auto, increasing, decreasing, peak, valley, true or false."),
    ] = None,
    min_size: Annotated[float | None, option("Bins", "A bin's least share of the rows; by default 0.05.")] = None,
    max_bins: Annotated[int | None, option("Bins", "The most bins of a variable; by default 10.")] = None,
    event: shared.Event = None,
    drop: shared.Drop = None,
    categorical: shared.Categorical = None,
    fold_case: shared.FoldCase = False,
    weights: shared.Weights = None,
    weight_type: shared.WeightType = None,
    trials: shared.Trials = None,
    cluster: shared.Cluster = None,
    threads: shared.Threads = None,
) -> None:
    """Bin every column, keep those that help, and print the points.

    `logitkit scorecard credit.csv Status --event bad --save card.json --bins card.xlsx`

    `logitkit scorecard credit.csv Status --event bad --cuts card.xlsx --test later.csv --report card.html`
    """
    from logitkit.fitting.scorecard import scorecard as build

    edited = Path(cuts[0]) if cuts and len(cuts) == 1 and ("=" not in cuts[0] or Path(cuts[0]).exists()) else None
    keywords: dict[str, Any] = {
        "cuts": edited or pairs(cuts, lambda text: [*map(float, text.split(","))], "--cuts", "COLUMN=CUT,CUT") or None,
        "special": _for_all_or_each(special, lambda text: [*map(_value, text.split(","))], "--special"),
        "monotone": _for_all_or_each(monotone, _value, "--monotone"),
        **{"min_size": min_size, "max_bins": max_bins, "drop": drop, "categorical": categorical},
        **{"fold_case": fold_case, "weights": weights, "weight_type": weight_type, "trials": trials},
        **{"cluster": cluster or None, "threads": threads},
    }
    with running(), as_file(data) as path:
        samples = named_samples([f"development={path}", *(test or [])])
        inputs = [file for own in samples.values() for file in local_files(own, reading)]
        check_outputs([save, bins, plot_bins, report], [*inputs, *filter(None, [edited])])
        if plot_bins:
            from logitkit.report.charts.canvas import picture_format

            picture_format(plot_bins)
        if report:
            from logitkit.report.page import require_page_name

            require_page_name(report)
        card = build(path, target, event, pdo, base, odds, **keywords, **reading)
        for file, write in (save, card.save), (bins, card.save_bins):
            if file:
                write(file)
        if plot_bins:
            card.plot_bins(path=plot_bins)
        comparison = card.compare(samples, **reading) if test or report else None
        if report:
            card.report(report, samples=comparison)
    if json:
        return print_json(model_as_json(card) | ({"samples": as_data(comparison._asdict())} if comparison else {}))
    return print_text(card.summary(None) + (f"\n\n{comparison_as_text(comparison)}" if test and comparison else ""))


def _value(text: str) -> Any:
    from logitkit.data.tables.categories import as_level_of

    return as_level_of(text.strip(), 0)


def _for_all_or_each(given: list[str] | None, convert: Any, name: str) -> Any:
    if given and len(given) == 1 and "=" not in given[0]:
        return convert(given[0])
    return pairs(given, convert, name, "one value for all columns, or COLUMN=VALUE for each") or None
