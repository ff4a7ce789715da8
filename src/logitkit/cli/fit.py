"""`logitkit fit`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from . import shared
from .by_group import fit_by_group
from .console import print_json, print_text, running
from .results import as_data, as_text, evaluation_as_text, model_as_json, steps_as_text
from .settings import fit_keywords, pairs
from .shared import option
from .sources import as_file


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
    validate: Annotated[
        int | None, typer.Option(min=1, help="Correct the performance for optimism, with so many resamples.")
    ] = None,
    json: shared.Json = False,
    by: Annotated[
        list[str] | None, option("By group", "Fit a model for each value of this column, or of these.")
    ] = None,
    table: Annotated[
        Path | None, option("By group", "Write each group's coefficients and note to a .csv or .parquet file.")
    ] = None,
    plot_coefficient: Annotated[
        list[str] | None, option("By group", "NAME=FILE: draw a coefficient across the groups.")
    ] = None,
    select: Annotated[
        Literal["aic", "bic", "p"] | None, option("Selection", "Choose among the terms step by step, by this.")
    ] = None,
    direction: Annotated[
        Literal["both", "backward", "forward"] | None, option("Selection", "By default both, from the largest model.")
    ] = None,
    keep: Annotated[list[str] | None, option("Selection", "A term that stays in; as often as needed.")] = None,
    p_value: Annotated[float | None, option("Selection", "The level for `--select p`; by default 0.05.")] = None,
    refit: Annotated[bool, option("Selection", "Fit a lasso's terms again without the penalty.", "--refit")] = False,
    plot_loss: Annotated[
        Path | None, option("Plots", "Draw the loss by iteration to this PNG, SVG or PDF file.")
    ] = None,
    plot_fit: Annotated[
        Path | None, option("Plots", "Draw the sigmoid over the data for one column, or the boundary for two.")
    ] = None,
    plot_descent: Annotated[Path | None, option("Plots", "Draw the path of two coefficients beside Newton's.")] = None,
    plot_path: Annotated[Path | None, option("Plots", "Draw the coefficient path of `--alpha cv`.")] = None,
    plot_validation: Annotated[Path | None, option("Plots", "Draw the validation curve of `--alpha cv`.")] = None,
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
    intercept: Annotated[bool, option("Model", "Whether to fit an intercept.")] = True,
    multinomial: shared.Multinomial = None,
    ordinal: shared.Ordinal = False,
    alpha: Annotated[
        str | None, option("Penalty", "The penalty's strength, or `cv` to choose it.", metavar="NUMBER|cv")
    ] = None,
    l1_ratio: Annotated[float, option("Penalty", "The share that is a lasso: 0 for a ridge, 1 for a lasso.")] = 0.0,
    penalty_factor: Annotated[
        list[str] | None, option("Penalty", "COLUMN=FACTOR, as often as needed. 0 leaves a column free.")
    ] = None,
    bound: Annotated[
        list[str] | None,
        option("Penalty", "COLUMN=LOWER:UPPER, with either left empty; or COLUMN=positive or negative."),
    ] = None,
    cv: Annotated[int, option("Penalty", "The number of folds for `--alpha cv`.")] = 10,
    cv_rule: Annotated[
        Literal["min", "1se"], option("Penalty", "The least held-out loss, or the simplest within one standard error.")
    ] = "min",
    groups: Annotated[str | None, option("Penalty", "The column of groups whose rows stay in one fold.")] = None,
    standardize: Annotated[
        bool | None,
        option(
            "Penalty",
            "Penalise standardised columns. By default, all but mostly zero and two-valued ones.",
            "--standardize/--no-standardize",
        ),
    ] = None,
    separation: Annotated[Literal["shrink", "raise"], option("Model", "What to do if no maximum exists.")] = "shrink",
    firth: shared.Firth = False,
    bias_correction: Annotated[
        bool, option("Model", "Correct the slopes beside absorbed factors.", "--bias-correction")
    ] = False,
    cov: Annotated[
        Literal["model", "HC0", "HC1", "HC3", "none"], option("Model", "The kind of standard errors.")
    ] = "model",
    cluster: shared.Cluster = None,
    survey_strata: shared.SurveyStrata = None,
    domain: shared.Domain = None,
    solver: Annotated[
        Literal["auto", "gd", "coordinate", "sgd"],
        option("Solver", "The exact solver, or gradient, coordinate or stochastic gradient descent."),
    ] = "auto",
    learning_rate: Annotated[
        float | None, option("Solver", "A fixed rate for descent. By default it chooses its steps.")
    ] = None,
    decay: Annotated[float, option("Solver", "After t iterations, the rate is divided by 1 + decay * t.")] = 0.0,
    start: Annotated[
        list[str] | None, option("Solver", "NAME=VALUE: a descent's first coefficient, and else 0.")
    ] = None,
    batch_size: Annotated[int | None, option("Solver", "Rows for each step of sgd; by default 1.")] = None,
    shuffle: Annotated[bool, option("Solver", "Whether sgd visits the rows in random order.")] = True,
    seed: Annotated[int, option("Solver", "For that order, the folds, the holdout and the resamples.")] = 0,
    tol: Annotated[float, option("Solver", "A bound on the loss's relative distance from its minimum.")] = 1e-10,
    max_iter: Annotated[int | None, option("Solver", "The most iterations to take; for sgd, epochs.")] = None,
    threads: shared.Threads = None,
) -> None:
    """Fit a model and print its summary.

    `logitkit fit credit.csv Status --event bad --save model.json`

    `logitkit fit loans.csv 'default ~ balance + student * log(income)'`
    """
    given = dict(locals())
    keywords = fit_keywords(given)
    pictures = {
        "fit": plot_fit,
        "descent": plot_descent,
        "loss": plot_loss,
        "path": plot_path,
        "validation": plot_validation,
    }
    search = {"criterion": select, "direction": direction, "keep": keep, "p_value": p_value}
    owners = {"table": "by", "plot_coefficient": "by", "direction": "select", "keep": "select", "p_value": "select"}
    for name in (name for name, owner in owners.items() if given[name] and not given[owner]):
        raise typer.BadParameter(f"give --{owners[name]} too", param_hint=f"--{name.replace('_', '-')}")
    if by:
        others = "report", "test", "holdout", "validate", "select", "refit", *map("plot_{}".format, pictures)
        for name in filter(given.get, others):
            raise typer.BadParameter(
                "it takes one model, so leave it out, or --by", param_hint=f"--{name.replace('_', '-')}"
            )
        plots = pairs(plot_coefficient, Path, "--plot-coefficient", "NAME=FILE, such as age=age.png")
        return fit_by_group(data, target, by, keywords | reading, save, table, plots, json)
    from .fit_job import FitJob

    with running(), as_file(data) as path:
        chosen = {name: file for name, file in pictures.items() if file}
        job = FitJob(
            path,
            target,
            keywords,
            reading,
            chosen,
            {name: own for name, own in search.items() if own is not None},
            refit,
            validate,
        )
        model, results, optimism = job.run(save, report, test, holdout)
    steps = model.selection.steps if model.selection else []
    if json:
        extras = {"steps": steps, "validation": optimism is not None and as_data(optimism), "test": as_data(results)}
        return print_json(model_as_json(model) | {name: own for name, own in extras.items() if own})
    sections = {
        "Steps": steps and steps_as_text(steps),
        "Corrected for optimism": optimism is not None and as_text(optimism),
        "On held-out rows": results and evaluation_as_text(results),
    }
    return print_text("\n\n".join([model.summary(), *(f"{name}\n\n{own}" for name, own in sections.items() if own)]))
