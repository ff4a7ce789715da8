"""Gather what the page shows, and fill in its template."""

import math
import os
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from logitkit import __version__
from logitkit.arrays import Array
from logitkit.data.files.atomic import replacing
from logitkit.errors import OptionError, counted
from logitkit.export.paper_table import shown_cells
from logitkit.model.fitted import Fitted
from logitkit.model.summary import facts
from logitkit.postestimation.evaluation import within_strata
from logitkit.postestimation.evaluation_data import EvaluationData, rows_or_sample
from logitkit.postestimation.training_rows import as_selected
from logitkit.text import number, printable

from . import credit, geometry, words
from .charts import effects, performance
from .charts.canvas import FilePath
from .charts.chart import shortened
from .charts.confusion import confusion, count_text
from .charts.fitting import loss_chart, path_chart, validation_chart
from .charts.odds import forest
from .charts.selection import by_influence, column_spreads, event_name, left_out, sample, shown_classes
from .measures import measures, misses_the_rate, origin, rates, verdict

_MOST_COEFFICIENTS = 60
_MOST_IN_NOTEBOOK = 20
_MOST_EFFECTS = 12


def report(
    model: Fitted,
    path: FilePath | None,
    data: Any,
    y: Any,
    held_out: bool | None,
    per: Mapping[str, float] | None,
    validation: Any,
    samples: Any,
    given: dict[str, Any],
) -> str:
    if path is not None:
        require_page_name(path)
    concerns, figures, spreads = list(words.concerns(model)), None, None
    within = None
    if samples is not None:
        from logitkit.postestimation.samples import Comparison, compare

        samples = samples if isinstance(samples, Comparison) else compare(model, samples, given)
        concerns += credit.shifts(samples)
    if data is not None and "strata" in model.roles:  # A row has no probability of its own to draw.
        rows = as_selected(model, rows_or_sample(model, data, y, given), data, y, given)
        spreads, within = column_spreads(sample(rows)), _within_strata(model, rows, held_out)
    elif data is not None:
        rows = as_selected(model, rows_or_sample(model, data, y, given), data, y, given)
        spreads = column_spreads(few := sample(rows))
        figures = _performance(model, rows, held_out) | _effects(model, few, spreads, few is not rows)
        concerns += _row_concerns(model, rows, figures["curves"], figures["origin"].is_fitted)
    elif y is not None or held_out is not None or (given and samples is None):
        raise OptionError(f"{next(iter(given), 'held_out' if y is None else 'y')} describes rows, so give data too.")
    html = _render(
        "page.html",
        **_model_parts(model, _MOST_COEFFICIENTS, per, spreads),
        concerns=concerns,
        figures=figures,
        within_strata=within,
        samples=samples and credit.samples_section(samples),
        bins=credit.bins_section(model),
        optimism=_optimism(model, validation),
        loss=loss_chart([("loss", model)], most_points=300) if model.run.losses.size else None,
        path=model.validation and path_chart(model.validation.trace, model.alpha),
        validation=model.validation and validation_chart(model.validation),
        facts=[
            (name, words.clipped(text)) for name, text in [*_call_facts(model), *facts(model), *_threshold_facts(model)]
        ],
    )
    if path is not None:
        with replacing(path) as file:
            file.write(html.encode())
    return html


def _optimism(model: Fitted, validation: Any) -> list[tuple[str, list[float]]]:
    names = {"auc": "AUC", "brier": "Brier score", "calibration_slope": "Calibration slope"}
    if validation is None:
        return []
    is_table = hasattr(validation, "loc") and list(validation.index) == list(names)
    if not is_table or validation.attrs.get("loglik", model.loglik) != model.loglik:
        raise OptionError("validation must be the table that this model's validate gives.")
    return [(label, validation.loc[name].tolist()) for name, label in names.items()]


def _within_strata(model: Fitted, rows: EvaluationData, held_out: bool | None) -> str:
    found = within_strata(model, rows)
    return (
        f"In {found['n_strata']:,} strata, a case outranks a control {words.percent(found['auc'])} of the time, and "
        f"the likeliest row is a case in {words.percent(found['accuracy'])}. {origin(model, rows, held_out).meaning}"
    )


def _call_facts(model: Fitted) -> list[tuple[str, str]]:
    call = model.call
    options = [("Options", ", ".join(map("=".join, call.options.items())) or "the defaults")] if call else []
    fitted_by = f", from a fit by {call.version}" if call and call.version != __version__ else ""
    return [("Formula", _formula(model)), *options, ("Software", f"logitkit {__version__}{fitted_by}")]


def _formula(model: Fitted) -> str:
    """As it was written, unless the terms were selected or stood for "all the others"."""
    written = (model.call and model.call.formula) or ""
    if "~" in written and not model.selection and not re.search(r"[~+(\s]\.($|[^\w])", written):
        return written
    terms = [":".join(factors) for factors, _ in model.terms]
    if not (model.intercept or model.absorbed or model.family.needs_intercept is not None):
        terms.insert(0, "0")
    if "strata" in model.roles:
        terms.append(f"strata({model.roles['strata']})")
    absorbed = f" | {' + '.join(model.absorbed.factors)}" if model.absorbed else ""
    return f"{model.outcome.name} ~ {' + '.join(terms) or 1}{absorbed}"


def _threshold_facts(model: Fitted) -> list[tuple[str, str]]:
    if model.outcome.family_name != "ordinal":
        return []
    columns, names = model.threshold_columns()
    texts = (
        f"{name} at {number(value, 5)}" + f" (error {number(se, 3)})" * math.isfinite(se)
        for name, value, se in zip(names, *columns.values())
    )
    return [("Thresholds", ", ".join(texts))]


def notebook_card(model: Fitted) -> str:
    return _render("notebook.html", **_model_parts(model, _MOST_IN_NOTEBOOK), concerns=list(words.concerns(model)))


def require_page_name(path: Any) -> None:
    """`report("loans.csv")` is an easy slip, and would overwrite the data."""
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (".html", ".htm"):
        raise OptionError("The report's path must end with .html, as in report('report.html', data).")


def _model_parts(
    model: Fitted, most: int, per: Mapping[str, float] | None = None, spreads: Array | None = None
) -> dict[str, Any]:
    n_classes, spreads = len(shown_classes(model)), None if spreads is None else spreads[: model.encoder.n_columns]
    found = forest(
        model, max(most // max(n_classes - 1, 1), 12) if model.outcome.is_multinomial else most, per, spreads
    )
    several = model.outcome.is_multinomial
    return {
        "title": f"{model.family.title} of {shortened(model.outcome.name)}",
        "event": "a higher grade" if model.outcome.family_name == "ordinal" else event_name(model),
        "opening": words.opening(model),
        "several": several,
        "has_classes": model.outcome.has_classes,
        "classes_shown": (n_classes, len(model.outcome.values) if model.outcome.has_classes else 1),
        "reference": model.reference_class,
        "forest": found,
        "ratio_scale": found.scale,
        "intercepts": np.atleast_1d(model.estimates[0]) if model.intercept else None,
        "has_errors": not isinstance(model.errors, str),
        "reading_notes": list(words.reading_notes(model)),
    }


def _performance(model: Fitted, rows: EvaluationData, held_out: bool | None) -> dict[str, Any]:
    curves, matrix = performance.curves(model, rows), confusion(model, rows)
    kinds = performance.roc, performance.precision_recall, performance.calibration, performance.ks, performance.gains
    source = origin(model, rows, held_out)
    return {
        "origin": source,
        "n_rows": rows.labels.size,
        "measures": list(measures(model, rows, curves, matrix, source.is_fitted)),
        "verdict": verdict(curves, source.is_fitted) if curves and rows.scores.ndim == 1 else "",
        "curves": curves,
        "charts": {kind.__name__: kind(curves) for kind in kinds if curves},
        "confusion": matrix,
    }


def _effects(model: Fitted, rows: EvaluationData, spreads: Array, sampled: bool) -> dict[str, Any]:
    shown, model = set(model.encoder.variable_names()), model.expanded
    names = [name for name in by_influence(model, rows, spreads) if name in shown]
    return {
        "effects": [effects.effect(model, rows, name) for name in names[:_MOST_EFFECTS]],
        "n_variables": len(shown),
        "n_sampled": rows.labels.size if sampled else 0,
    }


def _row_concerns(
    model: Fitted, rows: EvaluationData, curves: list[performance.Curve], is_fitted: bool
) -> list[tuple[str, str]]:
    found = []
    if not curves:
        found.append(("The rows cannot test the model", performance.ONE_CLASS))
    elif rows.scores.ndim == 1 and misses_the_rate(curves[0]):
        found.append(("The probabilities are off on these rows", rates(curves[0])))
    dropped = model.findings.dropped is not None and rows.labels.size == model.n_rows
    if (message := left_out(rows)) and not (dropped and is_fitted):  # The fit's own loss of rows is already there.
        found.append(("Some rows could not be scored", message))
    if "weights" in model.roles and "weights" not in rows.row_values:
        found.append(("The figures are unweighted", "The model was fitted with weights, but these rows have none."))
    return found


def _render(template: str, **parts: Any) -> str:
    return _environment().get_template(template).render(parts)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    tools = [geometry.across, geometry.down, geometry.line, geometry.band, geometry.x_scale, geometry.y_scale]
    tools += [words.percent, words.clipped, count_text, counted, number, printable, shortened]
    environment.filters |= {tool.__name__: tool for tool in tools} | {"cells": shown_cells}
    environment.tests["known"] = lambda value: not np.isnan(value)
    return environment
