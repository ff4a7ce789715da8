"""`logitkit infer`."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from logitkit.errors import OptionError
from logitkit.text import printable

from . import shared
from .console import check_outputs, print_json, print_text, running
from .results import as_data, as_text, with_columns
from .sources import as_file, local_files


@shared.reading_files
def infer(
    model: shared.ModelFile,
    reading: dict[str, Any],
    data: Annotated[
        str | None, typer.Argument(help="The file that the model was fitted on. Wald tests need none.")
    ] = None,
    profile: Annotated[bool, typer.Option("--profile", help="Profile-likelihood intervals.")] = False,
    lr_tests: Annotated[bool, typer.Option("--lr-tests", help="Likelihood-ratio tests by term (type II).")] = False,
    against: Annotated[Path | None, typer.Option(help="A likelihood-ratio test against this nested model.")] = None,
    wald: Annotated[list[str] | None, typer.Option(help="A Wald test of equations such as `'a = b, c = 0'`.")] = None,
    proportional_odds: Annotated[
        bool, typer.Option("--proportional-odds", help="For an ordinal model, test its assumption term by term.")
    ] = False,
    margins: Annotated[bool, typer.Option("--margins", help="Average marginal effects.")] = False,
    risks: Annotated[bool, typer.Option("--risks", help="Mean probabilities.")] = False,
    variable: Annotated[
        list[str] | None, typer.Option(help="For `--margins`: NAME, or NAME=BASE,OTHER to compare two values.")
    ] = None,
    at: Annotated[
        list[str] | None, typer.Option(help="NAME=VALUE,VALUE: set all rows to each, for margins and risks.")
    ] = None,
    by: Annotated[list[str] | None, typer.Option(help="A column whose groups get their own margins and risks.")] = None,
    scale: Annotated[
        Literal["difference", "ratio", "odds_ratio"], typer.Option(help="For `--margins`.")
    ] = "difference",
    wald_tests: Annotated[bool, typer.Option("--wald-tests", help="Wald tests by term, and of non-linearity.")] = False,
    curve: Annotated[str | None, typer.Option(help="NAME or NAME=REFERENCE: the odds ratio along a number.")] = None,
    plot_curve: Annotated[Path | None, typer.Option(help="Draw that curve to this file.")] = None,
    vif: Annotated[bool, typer.Option("--vif", help="Variance inflation by term.")] = False,
    influence: Annotated[
        Path | None, typer.Option(help="Write the rows with residuals, leverage and Cook's distance to this file.")
    ] = None,
    level: Annotated[float, typer.Option(help="The confidence level.")] = 0.95,
    json: shared.Json = False,
) -> None:
    """Intervals, tests, marginal effects and diagnostics for a saved model.

    `logitkit infer model.json loans.csv --profile --lr-tests --margins`
    """
    from logitkit.data.dataset import Roles
    from logitkit.data.files.options import FileOptions
    from logitkit.data.opening import open_data
    from logitkit.model.reading import request_for
    from logitkit.model.storage import load_model

    results: dict[str, Any] = {}
    with running(), as_file(data or "") as path:
        needs_rows = profile or lr_tests or proportional_odds or margins or risks or curve or influence
        if not (needs_rows or against or wald or wald_tests or vif):
            raise OptionError(
                "Choose from --profile, --lr-tests, --against, --wald, --wald-tests, --proportional-odds, --margins, "
                "--risks, --curve, --vif and --influence."
            )
        if data is None and needs_rows:
            raise OptionError("This needs the training rows. Name their file after the model's.")
        companions = {
            "--variable and --scale go with --margins": (variable or scale != "difference") and not margins,
            "--at and --by go with --margins or --risks": (at or by) and not (margins or risks),
            "--plot-curve goes with --curve": plot_curve and not curve,
        }
        for rule in filter(companions.get, companions):
            raise OptionError(f"{rule}.")
        check_outputs([influence, plot_curve], [model, *filter(None, [against]), *local_files(path or None, reading)])
        fitted = load_model(model)
        request = request_for(fitted, FileOptions(**reading), Roles(), Roles._fields)
        rows = (
            None
            if data is None
            else open_data(
                path, request if not (influence or against or by or fitted.selection) else request._replace(select=None)
            )
        )
        if profile:
            results["profile_intervals"] = fitted.profile_intervals(rows, level=level)
        if lr_tests:
            results["lr_tests"] = fitted.lr_tests(rows)
        if against:
            results["lr_test"] = fitted.lr_test(load_model(against), rows)
        for hypothesis in wald or []:
            results[f"wald: {hypothesis}"] = fitted.wald_test(hypothesis)
        if proportional_odds:
            results["proportional_odds"] = fitted.proportional_odds_test(rows)
        if margins:
            results["margins"] = fitted.margins(rows, _values(variable), _values(at), by or None, scale, level=level)
        if risks:
            results["risks"] = fitted.risks(rows, _values(at), by or None, level=level)
        if wald_tests:
            results["wald_tests"] = fitted.wald_tests()
        for name, reference in (_values([curve]) or {}).items() if curve else ():
            results["curve"] = fitted.odds_ratio_curve(rows, name, reference and reference[0], level=level)
            if plot_curve:
                fitted.plot_odds_ratio_curve(rows, name, reference and reference[0], plot_curve, level=level)
        if vif:
            results["vif"] = fitted.vif(rows)
        if influence and rows:
            from logitkit.data.files.writing import holds_text, write_tables

            write_tables(
                iter([with_columns(rows, dict(fitted.influence(rows).items()), holds_text(influence))]), influence
            )
    if json:
        print_json(as_data(results))
    elif results:
        print_text("\n\n".join(f"[{printable(name)}]\n{as_text(result)}" for name, result in results.items()))


def _values(settings: list[str] | None) -> dict[str, Any] | None:
    """From NAME or NAME=VALUE,VALUE. A category reads a number as the level that is written so."""
    from logitkit.data.tables.categories import as_level_of

    def value(text: str) -> Any:
        number = as_level_of(text, 0)
        return text if re.match(r"0\d", text) else number

    parts = (own.partition("=") for own in settings or ())
    return {name: [*map(value, text.split(","))] if sign else None for name, sign, text in parts} or None
