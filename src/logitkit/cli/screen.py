"""`logitkit screen`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from logitkit.errors import DataError
from logitkit.text import aligned, number

from . import shared
from .console import check_outputs, print_json, print_text, running
from .settings import references
from .sources import as_file, local_files

_MOST_SHOWN = 50
_DIGITS = {"odds_ratio": 5, "lower": 5, "upper": 5, "p": 2, "lr_p": 2, "fdr": 2}


@shared.reading_files
def screen(
    data: Annotated[str, typer.Argument(help=shared.FILES)],
    base: Annotated[str, typer.Argument(help="The target, for crude odds ratios, or the base model's quoted formula.")],
    reading: dict[str, Any],
    candidates: Annotated[
        list[str] | None, typer.Argument(help="Columns or quoted terms. By default, all the other columns.")
    ] = None,
    matrix: Annotated[
        Path | None, typer.Option(help="A .npy file whose columns are the candidates, with the data's rows.")
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="A .csv, .tsv or .parquet file.")] = None,
    json: shared.Json = False,
    event: shared.Event = None,
    drop: shared.Drop = None,
    categorical: shared.Categorical = None,
    fold_case: shared.FoldCase = False,
    weights: shared.Weights = None,
    weight_type: shared.WeightType = None,
    trials: shared.Trials = None,
    offset: shared.Offset = None,
    missing: shared.Missing = "drop",
    reference: shared.Reference = None,
    multinomial: shared.Multinomial = None,
    ordinal: shared.Ordinal = False,
    firth: shared.Firth = False,
    cov: Annotated[
        Literal["model", "HC0", "HC1", "HC3"], shared.option("Model", "The kind of standard errors.")
    ] = "model",
    cluster: shared.Cluster = None,
    survey_strata: shared.SurveyStrata = None,
    domain: shared.Domain = None,
    threads: shared.Threads = None,
) -> None:
    """Add each candidate alone to a base model: odds ratios, tests and false-discovery rates.

    `logitkit screen loans.csv default`

    `logitkit screen people.csv 'case ~ age + sex' --matrix markers.npy --output scan.csv`
    """
    own = "data", "base", "reading", "candidates", "matrix", "output", "json"
    keywords = {name: value for name, value in locals().items() if name not in (*own, "own")}
    if matrix and candidates:
        raise typer.BadParameter("give either it or candidates by name", param_hint="--matrix")
    with running(), as_file(data) as path:
        from logitkit.fitting.screening import screen

        check_outputs([output], [*local_files(path, reading), *filter(None, [matrix])])
        keywords |= {"reference": references(reference), "cluster": cluster or None, **reading}
        found = screen(path, base, _mapped(matrix) if matrix else candidates or None, **keywords)
        columns = {"name": found.index.tolist()} | {name: own.tolist() for name, own in found.items()}
        if output:
            from logitkit.data.files.writing import write_columns

            write_columns(columns, output)
    if json:
        return print_json({"candidates": [dict(zip(columns, line)) for line in zip(*columns.values())]})
    shown = found if len(found) <= _MOST_SHOWN else found.sort_values(["fdr", "p"], kind="stable")[:_MOST_SHOWN]
    lines = [
        [
            line.Index,
            f"{line.n_rows:,}",
            *(number(getattr(line, name), digits) for name, digits in _DIGITS.items()),
            line.note,
        ]
        for line in shown.itertuples()
    ]
    header = ["", "rows", "odds ratio", "lower 95%", "upper 95%", "p", "LR p", "FDR", ""]
    hidden = f"\n... and {len(found) - len(shown):,} weaker ones: see --output, or --json" * (shown is not found)
    return print_text(aligned([header, *lines], left=(0, len(header) - 1)) + hidden)


def _mapped(path: Path) -> Any:
    from numpy.lib.format import open_memmap

    try:
        return open_memmap(path.expanduser(), "r")
    except (OSError, ValueError) as error:
        raise DataError(f"{str(path)!r} cannot be read as a matrix: {error}. Write it with numpy.save.") from None
