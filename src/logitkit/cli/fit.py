"""`logitkit fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from . import shared
from .console import check_outputs, print_json, print_text, running

if TYPE_CHECKING:
    from ..model.model import Model


def _option(panel: str, text: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=text, rich_help_panel=panel, **settings)


def fit(
    data: Annotated[str, typer.Argument(help="A CSV, Parquet or LIBSVM file, or a quoted pattern for several.")],
    target: Annotated[
        str | None,
        typer.Argument(help="The column to predict from all the others, or a quoted formula. LIBSVM files need none."),
    ] = None,
    save: Annotated[Path | None, typer.Option(help="Write the model to this JSON file.")] = None,
    json: shared.Json = False,
    plot_loss: Annotated[
        Path | None, _option("Plots", "Draw the loss by iteration to this PNG, SVG or PDF file.")
    ] = None,
    plot_fit: Annotated[
        Path | None, _option("Plots", "Draw the sigmoid over the data for one column, or the boundary for two.")
    ] = None,
    event: Annotated[str | None, _option("Data", "The target value to model, unless it is 1, true or yes.")] = None,
    weights: Annotated[str | None, _option("Data", "The column of weights. Weight 3 is the row three times.")] = None,
    weight_type: Annotated[
        Literal["frequency", "sampling"] | None, _option("Data", "Whether weights count rows or come from a survey.")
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
    alpha: Annotated[float, _option("Model", "The strength of a ridge penalty.")] = 0.0,
    l1_ratio: Annotated[float, _option("Model", "The share of the penalty that is a lasso. It must be 0.")] = 0.0,
    standardize: Annotated[
        bool | None,
        _option(
            "Model",
            "Penalise standardised columns. By default, all but 0/1 and sparse ones.",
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
    seed: Annotated[int, _option("Solver", "For that order.")] = 0,
    tol: Annotated[float, _option("Solver", "A bound on the loss's relative distance from its minimum.")] = 1e-10,
    max_iter: Annotated[int | None, _option("Solver", "The most iterations to take; for sgd, epochs.")] = None,
    threads: Annotated[int | None, _option("Solver", "By default, all cores.")] = None,
    encoding: shared.Encoding = None,
    delimiter: shared.Delimiter = None,
    decimal: shared.Decimal = None,
    header: shared.Header = None,
) -> None:
    """Fit a model and print its summary.

    `logitkit fit credit.csv Status --event bad --save model.json`

    `logitkit fit loans.csv 'default ~ balance + student * log(income)'`
    """
    with running():
        from ..files.options import FileOptions
        from ..files.reading import find_files
        from ..fitting.fit import fit as fit_model
        from ..inputs import open_data
        from ..model.plots.canvas import picture_format

        check_outputs([save, plot_loss, plot_fit], find_files(data))
        for picture in filter(None, [plot_loss, plot_fit]):
            picture_format(picture)
        opened = open_data(data, FileOptions(encoding, delimiter, decimal, header), threads)
        model = fit_model(
            opened,
            target,
            event=event,
            weights=weights,
            weight_type=weight_type,
            trials=trials,
            offset=offset,
            intercept=intercept,
            alpha=alpha,
            l1_ratio=l1_ratio,
            standardize="auto" if standardize is None else standardize,
            separation=separation,
            firth=firth,
            cluster=cluster,
            cov=None if cov == "none" else cov,
            reference=_reference_levels(reference or []),
            missing=missing,
            solver=solver,
            learning_rate=learning_rate,
            batch_size=batch_size,
            shuffle=shuffle,
            seed=seed,
            tol=tol,
            max_iter=max_iter,
            threads=threads,
        )
        if plot_fit:  # First, since it refuses most models, and then nothing should have been written.
            (model.plot_sigmoid if len(model.encoder.variable_names()) == 1 else model.plot_boundary)(
                opened, path=plot_fit
            )
        if plot_loss:
            model.plot_loss(plot_loss)
        if save:
            model.save(save)
    if json:
        print_json(_as_json(model))
    else:
        print_text(model.summary())


def _reference_levels(settings: list[str]) -> dict[str, str] | Literal["most_frequent"]:
    if settings == ["most_frequent"]:
        return "most_frequent"
    if not all("=" in setting for setting in settings):
        raise typer.BadParameter("write COLUMN=LEVEL, or most_frequent alone", param_hint="--reference")
    return dict(setting.split("=", 1) for setting in settings)


def _as_json(model: "Model") -> dict[str, Any]:
    from msgspec.structs import asdict

    names = model.names
    columns: dict[str, Any] = {"coef": model.estimates, "se": None, "pvalues": None}
    if not isinstance(model.errors, str):
        columns |= {"se": model.errors.se, "pvalues": model.reported_pvalues(), **model.limits(0.95)}
    return {
        "target": model.outcome.name,
        "event": model.event,
        "method": model.method,
        "converged": model.converged,
        "iterations": model.run.losses.size,
        "loss": model.run.losses[-1],
        "minimum_loss": model.run.least_loss,
        "n_rows": model.n_rows,
        **{
            key: None if values is None else dict(zip(names, model.named_part(values).tolist()))
            for key, values in columns.items()
        },
        **asdict(model.goodness),
        "pseudo_r2": model.pseudo_r2,
        **asdict(model.findings),
    }
