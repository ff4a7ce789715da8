"""`logitkit infer`."""

from pathlib import Path
from typing import Annotated, Any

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
    results: dict[str, Any] = {}
    with running(), as_file(data or "") as path:
        from logitkit.data.dataset import Roles
        from logitkit.data.files.options import FileOptions
        from logitkit.data.files.writing import holds_text, write_tables
        from logitkit.data.opening import open_data
        from logitkit.model.reading import request_for
        from logitkit.model.storage import load_model

        if not (profile or lr_tests or against or wald or proportional_odds or margins or vif or influence):
            raise OptionError(
                "Choose from --profile, --lr-tests, --against, --wald, --proportional-odds, --margins, --vif and "
                "--influence."
            )
        if data is None and (profile or lr_tests or proportional_odds or margins or influence):
            raise OptionError("This needs the training rows. Name their file after the model's.")
        check_outputs([influence], [model, *filter(None, [against]), *local_files(path or None, reading)])
        fitted = load_model(model)
        request = request_for(fitted, FileOptions(**reading), Roles(), Roles._fields)
        rows = (
            None
            if data is None
            else open_data(path, request if not (influence or against) else request._replace(select=None))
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
            results["margins"] = fitted.margins(rows, level=level)
        if vif:
            results["vif"] = fitted.vif(rows)
        if influence and rows:
            write_tables(
                iter([with_columns(rows, dict(fitted.influence(rows).items()), holds_text(influence))]), influence
            )
    if json:
        print_json(as_data(results))
    elif results:
        print_text("\n\n".join(f"[{printable(name)}]\n{as_text(result)}" for name, result in results.items()))
