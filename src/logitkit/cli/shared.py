"""Options that several commands take."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

ModelFile = Annotated[Path, typer.Argument(help="A model that `logitkit fit --save` wrote.")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
FILES = "A CSV, xlsx, Parquet, Stata, SPSS, SAS or LIBSVM file; a quoted pattern for several; or - for standard input."


def option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


Event = Annotated[str | None, option("Data", "The target value to model, unless it is 1, true or yes.")]
Drop = Annotated[list[str] | None, option("Data", "Columns to leave out: repeat it, or list them with commas.")]
Categorical = Annotated[list[str] | None, option("Data", "Columns that are categories, likewise.")]
FoldCase = Annotated[bool, option("Data", "Merge levels that differ only by case.", "--fold-case")]
Weights = Annotated[str | None, option("Data", "The column of weights. Weight 3 is the row three times.")]
WeightType = Annotated[
    Literal["frequency", "sampling"] | None,
    option("Data", "Whether weights count rows or come from a survey. Errors need it."),
]
Trials = Annotated[str | None, option("Data", "The column of trials, of which the target counts successes.")]
Offset = Annotated[str | None, option("Data", "The column to add to the log odds.")]
Missing = Annotated[Literal["drop", "indicator", "raise"], option("Data", "What to do with incomplete rows.")]
Reference = Annotated[list[str] | None, option("Data", "COLUMN=LEVEL, as often as needed, or most_frequent.")]
Multinomial = Annotated[
    bool | None, option("Model", "Whether each value of the target is a class. By default, if it has three.")
]
Ordinal = Annotated[bool, option("Model", "Fit proportional odds to ordered grades.", "--ordinal")]
Firth = Annotated[bool, option("Model", "Give Firth's bias-reduced estimate.", "--firth")]
Cluster = Annotated[list[str] | None, option("Model", "The column of clusters, for robust errors; twice for two ways.")]
SurveyStrata = Annotated[str | None, option("Model", "The column of a survey's strata. `--cluster` gives the PSUs.")]
Domain = Annotated[str | None, option("Model", "A true/false column of the survey's rows to fit.")]
Threads = Annotated[int | None, option("Solver", "By default, all cores.")]


def _option(kind: Any, text: str, *names: str) -> Any:
    return Annotated[kind | None, option("Reading files", text, *names)]


_READING = {
    "encoding": _option(str, "Such as gbk or cp1252, if not UTF-8."),
    "delimiter": _option(str, "One character or `tab`, if the first lines do not show it."),
    "decimal": _option(Literal[".", ","], "The decimal mark, if the numbers do not show it."),
    "header": _option(bool, "Whether the first row names the columns.", "--header/--no-header"),
    "sheet": _option(str, "A spreadsheet's sheet, by name or by position from 1."),
    "memory": _option(str, "Such as 500MB. Files that need more are read in parts. By default half of what is free."),
    "scheduler": _option(str, "The address of a Dask scheduler, whose workers read the files."),
}


def reading_files(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options for reading files, which it receives together as `reading`."""

    @wraps(command)
    def with_options(**given: Any) -> None:
        command(reading={name: given.pop(name) for name in _READING}, **given)

    parameters = [own for own in inspect.signature(command).parameters.values() if own.name != "reading"]
    parameters += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
        for name, kind in _READING.items()
    ]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {own.name: own.annotation for own in parameters}
    return with_options
