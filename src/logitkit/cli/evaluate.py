"""`logitkit evaluate`."""

from typing import Annotated

import typer

from . import shared
from .console import print_json, print_text, running
from .results import as_data, as_text


def evaluate(
    model: shared.ModelFile,
    data: Annotated[str, typer.Argument(help="Rows with the target: a CSV, Parquet or LIBSVM file.")],
    threshold: Annotated[float, typer.Option(help="The probability above which the event is predicted.")] = 0.5,
    groups: Annotated[int, typer.Option(help="The number of rows in the gains table.")] = 10,
    weights: Annotated[
        str | None, typer.Option(help="The column of weights. By default the fit's, if it is there.")
    ] = None,
    json: shared.Json = False,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    header: shared.Header = None,
) -> None:
    """Measure a model on rows with a known target: log loss, AUC, calibration, gains and confusion.

    `logitkit evaluate model.json test.csv`
    """
    with running():
        from ..model.storage import load

        reading = {"encoding": encoding, "delimiter": delimiter, "decimal": decimal, "header": header}
        results = load(model).evaluate(data, threshold=threshold, groups=groups, weights=weights, **reading)
    if json:
        print_json({name: as_data(value) for name, value in results.items()})
    else:
        tables = [results.pop(name) for name in ("confusion", "gains", "by_class") if name in results]
        print_text("\n\n".join(map(as_text, [results, *tables])))
