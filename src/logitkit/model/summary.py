"""A model as readable text: first anything wrong, then what was fitted, then the coefficients."""

from collections.abc import Iterator

import numpy as np

from ..design.encoder import TableEncoder
from ..errors import counted, listing
from ..text import aligned, number, paragraph
from . import wald
from .fitted import Fitted
from .records import SOLVER_NAMES

_METHODS = {
    "mle": "maximum likelihood",
    "shrunk": "maximum likelihood, with a weak prior on the separated columns",
    "penalized": "penalised maximum likelihood",
}
_PENALTY_SCALES = {
    True: "on standardised columns",
    False: "on the columns as given",
    "auto": "on standardised columns, except 0/1 columns and sparse matrices",
}


def summarize(model: Fitted, max_rows: int | None) -> str:
    parts = [paragraph(f"Logistic regression of {model.outcome.name} by {_METHODS[model.method]}")]
    if model.findings.separation:
        parts.append(paragraph(model.findings.separation, "Warning", 12))
    parts.append("\n".join(paragraph(text, label, 12) for label, text in _facts(model)))
    parts.append(_coefficients(model, max_rows))
    if isinstance(model.errors, str):
        parts.append(paragraph(model.errors))
    return "\n\n".join(parts)


def _facts(model: Fitted) -> Iterator[tuple[str, str]]:
    outcome, findings, goodness = model.outcome, model.findings, model.goodness
    event, unit = ("success", "trial") if outcome.event is None else (outcome.event, "row")
    counts = dict(zip(outcome.values, outcome.counts))
    event_count = counts.pop(event)
    others = [f"{value!r} ({counted(count, unit)})" for value, count in counts.items()]
    yield "Event", f"{event!r} ({counted(event_count, unit)})"
    yield "Non-event", ", ".join(others[:8]) + ", ..." * (len(others) > 8)
    rate = event_count / sum(outcome.counts)
    yield "Rows", f"{model.n_rows:,} used. {findings.dropped.describe(model.n_rows, rate) if findings.dropped else ''}"
    for role, column in model.roles.items():
        kind = f" ({model.weight_type})" if role == "weights" and model.weight_type else ""
        yield role.capitalize(), ("given as an array" if column is None else f"column {column!r}") + kind
    if isinstance(model.encoder, TableEncoder) and (references := _references(model.encoder)):
        yield "Reference", references
    penalty = model.penalty
    yield "Penalty", f"ridge, alpha = {penalty.alpha:g}, {_PENALTY_SCALES[penalty.standardize]}" if penalty else "none"
    if findings.redundant:
        yield "Redundant", f"{listing(findings.redundant)}: constant or determined by earlier columns, so set to 0"
    run = model.run
    if run.solver != "auto":
        steps = "its own steps" if run.learning_rate is None else f"learning rate {run.learning_rate:g}"
        yield "Solver", f"{SOLVER_NAMES[run.solver]} with {steps}"
    spent = counted(run.losses.size, "epoch" if run.solver == "sgd" else "iteration")
    yield "Converged", f"yes, in {spent}" if run.converged else f"no, stopped after {spent}. {run.verdict}"
    figures = {
        "log-likelihood": goodness.loglik,
        "deviance": goodness.deviance,
        "null deviance": goodness.null_deviance,
    }
    figures |= {name: value for name, value in (("AIC", goodness.aic), ("BIC", goodness.bic)) if value is not None}
    yield "Fit", ", ".join(f"{name} {value:.2f}" for name, value in figures.items())


def _references(encoder: TableEncoder) -> str:
    reduced = {name for term in encoder.terms for coding in term.products for name, flag in coding.items() if flag}
    factors = {name: factor for name, factor in encoder.factors.items() if name in reduced}
    return ", ".join(
        f"{name} = {factor.levels[factor.reference]!r}" for name, factor in factors.items() if factor.levels
    )


def _coefficients(model: Fitted, max_rows: int | None) -> str:
    names, coef = model.names, model.named_part(model.estimates).copy()
    se = np.full(coef.size, np.nan) if isinstance(model.errors, str) else model.named_part(model.errors.se).copy()
    notes = dict.fromkeys(model.findings.separated, "separated") | dict.fromkeys(model.findings.redundant, "redundant")
    shown = np.ones(coef.size, bool)
    for group in model.findings.repeated:
        first, *copies = map(names.index, group)
        coef[first], se[first], shown[copies] = coef[first] * len(group), se[first] * len(group), False
        names[first] = " = ".join(group) if len(group) <= 3 else f"{group[0]} = ... = {group[-1]}"
        notes[names[first]] = f"{notes.get(group[0], '')} (shared by {len(group)} identical columns)".strip()
    rows = np.flatnonzero(shown)[:max_rows]
    coef, se = coef[rows], se[rows]
    with np.errstate(over="ignore"):
        columns = {"coef": (coef, 5), "se": (se, 5), "z": (coef / se, 3), "p": (wald.two_sided_p(coef / se), 2)}
        columns["odds ratio"] = np.exp(coef), 5
        columns |= {f"{side} 95%": (np.exp(limit), 5) for side, limit in wald.interval(coef, se, 0.95).items()}
    columns = {name: column for name, column in columns.items() if not np.isnan(column[0]).all()}
    table = [["", *columns, ""]] + [
        [names[row], *(number(values[index], digits) for values, digits in columns.values()), notes.get(names[row], "")]
        for index, row in enumerate(rows)
    ]
    hidden = int(shown.sum()) - rows.size
    return aligned(table, left=(0, len(columns) + 1)) + (
        f"\n... and {hidden:,} more: see model.coef, or --json" * bool(hidden)
    )
