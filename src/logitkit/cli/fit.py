"""`logitkit fit`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from . import shared
from .console import print_json, print_text, running
from .results import as_data, evaluation_as_text, model_as_json
from .settings import fit_keywords
from .sources import as_file


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


@shared.reading_files
def fit(
    data: Annotated[str, typer.Argument(help=shared.FILES)],
    reading: dict[str, Any],
    target: Annotated[
        str | None,
        typer.Argument(help="The column to predict from all the others, or a quoted formula. LIBSVM files need none."),
    ] = None,
    save: Annotated[Path | None, typer.Option(help="Write the model to this JSON file.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write a report to this HTML file.")] = None,
    test: Annotated[str | None, typer.Option(help="Evaluate the model on this other file.")] = None,
    holdout: Annotated[
        float | None,
        typer.Option(help="Leave this share of the rows out of the fit, such as 0.25, and evaluate on them."),
    ] = None,
    json: shared.Json = False,
    plot_loss: Annotated[
        Path | None, _option("Plots", "Draw the loss by iteration to this PNG, SVG or PDF file.")
    ] = None,
    plot_fit: Annotated[
        Path | None, _option("Plots", "Draw the sigmoid over the data for one column, or the boundary for two.")
    ] = None,
    plot_path: Annotated[Path | None, _option("Plots", "Draw the coefficient path of `--alpha cv`.")] = None,
    plot_validation: Annotated[Path | None, _option("Plots", "Draw the validation curve of `--alpha cv`.")] = None,
    event: Annotated[str | None, _option("Data", "The target value to model, unless it is 1, true or yes.")] = None,
    drop: Annotated[
        list[str] | None, _option("Data", "Columns to leave out: repeat it, or list them with commas.")
    ] = None,
    categorical: Annotated[list[str] | None, _option("Data", "Columns that are categories, likewise.")] = None,
    fold_case: Annotated[bool, _option("Data", "Merge levels that differ only by case.", "--fold-case")] = False,
    weights: Annotated[str | None, _option("Data", "The column of weights. Weight 3 is the row three times.")] = None,
    weight_type: Annotated[
        Literal["frequency", "sampling"] | None,
        _option("Data", "Whether weights count rows or come from a survey. Errors need it."),
    ] = None,
    trials: Annotated[
        str | None, _option("Data", "The column of trials, of which the target counts successes.")
    ] = None,
    offset: Annotated[str | None, _option("Data", "The column to add to the log odds.")] = None,
    missing: Annotated[
        Literal["drop", "indicator", "raise"], _option("Data", "What to do with incomplete rows.")
    ] = "drop",
    reference: Annotated[
        list[str] | None, _option("Data", "COLUMN=LEVEL, as often as needed, or most_frequent.")
    ] = None,
    intercept: Annotated[bool, _option("Model", "Whether to fit an intercept.")] = True,
    multinomial: Annotated[
        bool | None, _option("Model", "Whether each value of the target is a class. By default, if it has three.")
    ] = None,
    ordinal: Annotated[bool, _option("Model", "Fit proportional odds to ordered grades.", "--ordinal")] = False,
    alpha: Annotated[
        str | None, _option("Penalty", "The penalty's strength, or `cv` to choose it.", metavar="NUMBER|cv")
    ] = None,
    l1_ratio: Annotated[float, _option("Penalty", "The share that is a lasso: 0 for a ridge, 1 for a lasso.")] = 0.0,
    penalty_factor: Annotated[
        list[str] | None, _option("Penalty", "COLUMN=FACTOR, as often as needed. 0 leaves a column free.")
    ] = None,
    bound: Annotated[
        list[str] | None,
        _option("Penalty", "COLUMN=LOWER:UPPER, with either left empty; or COLUMN=positive or negative."),
    ] = None,
    cv: Annotated[int, _option("Penalty", "The number of folds for `--alpha cv`.")] = 10,
    cv_rule: Annotated[
        Literal["min", "1se"], _option("Penalty", "The least held-out loss, or the simplest within one standard error.")
    ] = "min",
    groups: Annotated[str | None, _option("Penalty", "The column of groups whose rows stay in one fold.")] = None,
    standardize: Annotated[
        bool | None,
        _option(
            "Penalty",
            "Penalise standardised columns. By default, all but mostly zero and two-valued ones.",
            "--standardize/--no-standardize",
        ),
    ] = None,
    separation: Annotated[Literal["shrink", "raise"], _option("Model", "What to do if no maximum exists.")] = "shrink",
    firth: Annotated[bool, _option("Model", "Give Firth's bias-reduced estimate.", "--firth")] = False,
    cov: Annotated[
        Literal["model", "HC0", "HC1", "HC3", "none"], _option("Model", "The kind of standard errors.")
    ] = "model",
    cluster: Annotated[str | None, _option("Model", "The column of clusters, for cluster-robust errors.")] = None,
    solver: Annotated[
        Literal["auto", "gd", "coordinate", "sgd"],
        _option("Solver", "The exact solver, or gradient, coordinate or stochastic gradient descent."),
    ] = "auto",
    learning_rate: Annotated[
        float | None, _option("Solver", "A fixed rate for descent. By default it chooses its steps.")
    ] = None,
    batch_size: Annotated[int | None, _option("Solver", "Rows for each step of sgd; by default 1.")] = None,
    shuffle: Annotated[bool, _option("Solver", "Whether sgd visits the rows in random order.")] = True,
    seed: Annotated[int, _option("Solver", "For that order, and for the folds and the holdout.")] = 0,
    tol: Annotated[float, _option("Solver", "A bound on the loss's relative distance from its minimum.")] = 1e-10,
    max_iter: Annotated[int | None, _option("Solver", "The most iterations to take; for sgd, epochs.")] = None,
    threads: Annotated[int | None, _option("Solver", "By default, all cores.")] = None,
) -> None:
    """Fit a model and print its summary.

    `logitkit fit credit.csv Status --event bad --save model.json`

    `logitkit fit loans.csv 'default ~ balance + student * log(income)'`
    """
    keywords = fit_keywords(locals())
    pictures = {"fit": plot_fit, "loss": plot_loss, "path": plot_path, "validation": plot_validation}
    with running(), as_file(data) as path:
        from .fit_job import FitJob

        job = FitJob(path, target, keywords, reading, {name: file for name, file in pictures.items() if file})
        model, results = job.run(save, report, test, holdout)
    if json:
        print_json(model_as_json(model) | ({"test": as_data(results)} if results else {}))
    else:
        print_text(model.summary() + (f"\n\nOn held-out rows\n\n{evaluation_as_text(results)}" if results else ""))
