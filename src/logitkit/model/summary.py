"""A model as readable text: first anything wrong, then what was fitted, then the coefficients."""

from collections.abc import Iterator

import numpy as np

from logitkit.design.encoder import INTERCEPT, TableEncoder
from logitkit.errors import counted, listing
from logitkit.text import aligned, number, paragraph

from .cautions import describe_inflation, describe_order
from .estimability import dependences
from .fitted import Fitted
from .records import OPTIMISTIC, OUTDATED, REPAIRED, SOLVER_NAMES, Selection

METHODS = {
    "mle": "maximum likelihood",
    "shrunk": "maximum likelihood, with values from a weak prior for the separated columns",
    "firth": "Firth's bias-reduced method",
    "penalized": "penalised maximum likelihood",
}
_PENALTY_SCALES = {
    True: "on standardised columns",
    False: "on the columns as given",
    "auto": "on each column in a unit that suits its values",
}


def summarize(model: Fitted, max_rows: int | None) -> str:
    parts = [paragraph(f"{model.family.title} of {model.outcome.name} by {METHODS[model.method]}")]
    warnings = (
        model.card and model.card.describe_leaks(),
        model.separation,
        describe_inflation(model),
        OUTDATED * model.is_outdated,
    )
    parts += [paragraph(text, "Warning", 12) for text in warnings if text]
    parts.append("\n".join(paragraph(text, label, 12) for label, text in facts(model)))
    if model.outcome.is_multinomial:
        views, against = model.class_views(), "" if model.penalty else f" against {model.reference_class!r}"
        share = max_rows and max(max_rows // len(views), 10)
        parts += [
            f"{paragraph(f'Class {key!r}{against}')}\n{_coefficients(view, share)}" for key, view in views.items()
        ]
    else:
        parts.append(_coefficients(model, max_rows))
    if model.outcome.family_name == "ordinal":
        parts.append(_thresholds(model))
    if model.encoder.binned:
        parts.append(_bins(model, max_rows))
    if model.is_optimistic:
        parts.append(paragraph(OPTIMISTIC))
    if isinstance(model.errors, str):
        parts.append(paragraph(model.why_no_errors))
    elif model.errors.profiled:
        parts.append(paragraph("Separated columns have profile-likelihood limits and likelihood-ratio p-values."))
    elif model.findings.separated and model.weight_type != "sampling":
        parts.append(paragraph("For the separated columns' limits and tests, use profile_intervals and lr_tests."))
    return "\n\n".join(parts)


def facts(model: Fitted) -> Iterator[tuple[str, str]]:
    outcome, findings, goodness = model.outcome, model.findings, model.goodness
    event, unit = ("success", "trial") if "trials" in model.roles else (outcome.event, "row")
    counts: dict[object, float] = dict(zip(outcome.values, outcome.counts))
    event_count = 0 if outcome.has_classes else counts.pop(event)
    others = [f"{value!r} ({counted(count, unit)})" for value, count in counts.items()]
    if outcome.has_classes:
        label, gap = ("Classes", ", ") if outcome.is_multinomial else ("Grades", " < ")
        yield label, gap.join(others[:30] + ["..."] * (len(others) > 30))
        if note := describe_order(model):
            yield "Order", note
    else:
        yield "Event", f"{event!r} ({counted(event_count, unit)})"
        yield "Non-event", ", ".join(others[:8]) + ", ..." * (len(others) > 8)
    rate = event_count / sum(outcome.counts)
    yield "Rows", f"{model.n_rows:,} used. {findings.dropped.describe(model.n_rows, rate) if findings.dropped else ''}"
    for role, column in model.roles.items():
        kind = f" ({model.weight_type})" if role == "weights" and model.weight_type else ""
        other = "successes plus failures" if role == "trials" and outcome.trials else "given as an array"
        kind = f": {findings.strata.describe()}" if role == "strata" and findings.strata else kind
        yield (
            role.removeprefix("second_").removeprefix("survey_").capitalize(),
            (other if column is None else f"column {column!r}") + kind,
        )
    if absorbed := model.absorbed:
        sizes = ", ".join(f"{name} ({counted(len(own.counts), 'level')})" for name, own in absorbed.factors.items())
        apart = (
            f". They fall into {absorbed.n_groups:,} groups that no row connects, and a row across those has no score"
        )
        yield "Absorbed", sizes + apart * (absorbed.n_groups > 1)
        if absorbed.is_corrected:
            yield "Corrected", "for the bias from few rows a level, by Fernández-Val and Weidner's formula"
    if isinstance(model.encoder, TableEncoder) and (references := _references(model.encoder)):
        yield "Reference", references
    variables = model.encoder.variables if isinstance(model.encoder, TableEncoder) else []
    if merged := [f"{raw!r} as {level!r}" for own in variables for raw, level in own.spellings.items()]:
        yield "Merged", ", ".join(merged[:8]) + ", ..." * (len(merged) > 8)
    if isinstance(model.encoder, TableEncoder):
        yield from _column_facts(model.encoder)
    yield from _penalty_facts(model)
    if card := model.card:
        yield "Score", f"{card.base:g} points at odds of {card.odds:g} to 1, and {card.pdo:g} more at twice the odds"
        yield from (("Left out", f"{name!r}: {reason}") for name, reason in card.left_out.items())
    if model.population:
        shares = ", ".join(f"{own:.4g}" for own in model.population[not outcome.has_classes :])
        yield "Population", f"the intercept was moved to suit a rate of {shares}. The figures of fit are from before"
    if model.selection and not model.card:
        yield "Selected", _describe_selection(model, model.selection)
    if findings.separated_rows:
        perfect, rest, partly = (counted(count, "row") for count in findings.separated_rows)
        ruled_out = f", of which {partly} rule out some class" * (partly != "0 rows")
        others_give = f"The estimates come from the other {rest}{ruled_out}."
        yield (
            "Separated",
            f"{perfect} predicted perfectly. {'No others are left.' if rest == '0 rows' else others_give}",
        )
    for group in (group for group in findings.repeated if len(group) > 3):  # The table has no room to name them.
        yield "Identical", listing(group, 100)
    if findings.redundant:
        yield "Redundant", describe_dependence(model)
    if text := describe_errors(model):
        yield "Errors", text
    run = model.run
    if run.solver != "auto":
        steps = "its own steps" if run.learning_rate is None else f"learning rate {run.learning_rate:g}"
        yield "Solver", f"{SOLVER_NAMES[run.solver]} with {steps}"
    spent = counted(run.losses.size, "epoch" if run.solver == "sgd" else "iteration")
    yield "Converged", f"yes, in {spent}" if run.converged else f"no, stopped after {spent}. {model.verdict}"
    if run.passes:
        yield "Passes", f"{run.passes:,} over the blocks, which were not all in memory at once"
    figures = {
        "log-likelihood": goodness.loglik,
        "deviance": goodness.deviance,
        "null deviance": goodness.null_deviance,
    }
    figures |= {name: value for name, value in (("AIC", goodness.aic), ("BIC", goodness.bic)) if value is not None}
    yield "Fit", ", ".join(f"{name} {value:.2f}" for name, value in figures.items())
    r2 = goodness.pseudo_r2(sum(outcome.counts))
    yield (
        "Pseudo-R2",
        f"McFadden {r2['mcfadden']:z.3f}, Cox-Snell {r2['cox_snell']:z.3f}, Nagelkerke {r2['nagelkerke']:z.3f}",
    )


def describe_errors(model: Fitted) -> str:
    """Empty for the model's own."""
    if isinstance(errors := model.errors, str) or not (errors.n_clusters or errors.kind != "model"):
        return ""
    if errors.df:
        strata = errors.n_clusters - errors.df
        design = f"{counted(errors.n_clusters, 'PSU')} in {strata:,} strat{'um' if strata == 1 else 'a'}"
        return f"linearised, from {design}, with {errors.df:,} degrees of freedom"
    clusters = f", in {errors.n_clusters:,} clusters" + " (the fewer of the two kinds)" * (
        "second_cluster" in model.roles
    )
    kind = "HC0" if errors.kind == "model" else errors.kind
    return f"robust ({kind})" + clusters * bool(errors.n_clusters) + f". {REPAIRED}" * errors.is_repaired


def describe_dependence(model: Fitted) -> str:
    names, found = [INTERCEPT, *model.encoder.column_names()], dependences(model)
    within = " within a stratum" * ("strata" in model.roles) + " beside the absorbed factors" * bool(model.absorbed)
    parts = [
        f"{names[place]!r} is determined{within} by {listing((names[other] for other in others), 12)}"
        for place, others in found.items()
        if others
    ]
    parts = parts[:8] + [f"so are {len(parts) - 8:,} more"] * (len(parts) > 8)
    if constant := [names[place] for place, others in found.items() if not others]:
        finding = f"{listing(constant)} never var{'ies' if len(constant) == 1 else 'y'}{within}"
        parts.append(
            f"{'t' if parts else 'T'}he fixed effects absorb {listing(constant)}" if model.absorbed else finding
        )
    effect = " The coefficients of the columns that determine one, marked as aliased, include its effect."
    is_held = model.bounds and model.estimates[model.positions(model.redundant)].any()
    value = "Other values within the bounds fit as well." if is_held else "Each is set to 0."
    return f"{'; '.join(parts) or listing(model.redundant)}. {value}{effect * bool(model.aliased)}"


def _penalty_facts(model: Fitted) -> Iterator[tuple[str, str]]:
    penalty, validation = model.penalty, model.validation
    if not penalty:
        yield "Penalty", "none"
    else:
        factors = [f"{name!r} {factor:g}" for name, factor in penalty.factors.items()]
        scaled = f"; factors {', '.join(factors[:8])}{', ...' * (len(factors) > 8)}" * bool(factors)
        yield "Penalty", f"{penalty.kind}, alpha = {penalty.alpha:g}, {_PENALTY_SCALES[penalty.standardize]}{scaled}"
    if validation:
        rule = "the least" if validation.rule == "min" else "the largest within one standard error of the least"
        at = validation.best if validation.rule == "min" else validation.simplest
        edge = " It is the smallest alpha tried, so a weaker penalty may do better." * (
            at == validation.losses.size - 1
        )
        yield (
            "Chosen",
            (
                f"by cross-validation in {counted(validation.n_folds, 'fold')}, as {rule} held-out log loss: "
                f"{validation.losses[at]:.5g}, with standard error {validation.se[at]:.2g}.{edge}"
            ),
        )
    if penalty and penalty.l1_ratio:
        kept = np.count_nonzero(
            model.estimates[1:].reshape(len(model.estimates) - 1, model.estimates[0].size).any(axis=1)
        )
        yield "Selected", f"{kept:,} of {counted(model.encoder.n_columns, 'column')}"
    if model.bounds:
        yield "Bounds", f"on {listing(model.bounds)}; reached by {listing(model.findings.at_bound) or 'none'}"


def _describe_selection(model: Fitted, selection: Selection) -> str:
    scope, kept = selection.scope, {":".join(factors) for factors, _ in model.terms}
    names = [term.name for term in scope.terms] if isinstance(scope, TableEncoder) else scope.column_names()
    if search := selection.search:
        rule = f"p <= {search.p_value:g}" if search.criterion == "p" else search.criterion.upper()
        means = f"{rule}, in {counted(len(selection.steps) - 1, 'step')}"
    else:
        assert selection.penalty is not None
        means = f"a {selection.penalty.kind} at alpha = {selection.penalty.alpha:g}, and refitted without it"
    left_out = listing(name for name in names if name not in kept)
    return f"{len(kept):,} of {counted(len(names), 'term')}, by {means}" + f". Left out: {left_out}" * bool(left_out)


def _column_facts(encoder: TableEncoder) -> Iterator[tuple[str, str]]:
    if encoder.units:
        example = ". 12.5% counts as 12.5" * ("%" in encoder.units.values())
        yield "Units", ", ".join(f"{name} in {unit}" for name, unit in encoder.units.items()) + example
    if labels := [f"{name} is {label!r}" for name, label in encoder.labels.items()]:
        yield "Labels", ", ".join(labels[:30]) + ", ..." * (len(labels) > 30)


def _references(encoder: TableEncoder) -> str:
    reduced = {name for term in encoder.terms for coding in term.products for name, flag in coding.items() if flag}
    factors = {name: factor for name, factor in encoder.factors.items() if name in reduced}
    return ", ".join(
        f"{name} = {factor.levels[factor.reference]!r}" for name, factor in factors.items() if factor.levels
    )


def _bins(model: Fitted, max_rows: int | None) -> str:
    from .card import bin_lines

    lines, has_points = list(bin_lines(model)), model.card is not None
    table = [["", "bin", "rows", "event rate", "WoE", "IV", *["points"] * has_points]] + [
        [
            own.variable * (not at or own.variable != lines[at - 1].variable),
            own.bin,
            f"{own.rows:,.0f}",
            f"{own.event_rate:.1%}" * bool(own.rows),
            f"{own.woe:z.3f}",
            f"{own.iv:z.3f}",
            *[str(own.points)] * has_points,
        ]
        for at, own in enumerate(lines[:max_rows])
    ]
    hidden = len(lines) - len(table) + 1
    return aligned(table, left=(0, 1)) + f"\n... and {hidden:,} more: see model.bins, or --json" * bool(hidden)


def _thresholds(model: Fitted) -> str:
    columns, names = model.threshold_columns()
    columns = {name: values for name, values in columns.items() if not np.isnan(values).all()}
    table = [
        ["", *columns],
        *([name, *(number(own[at], 5) for own in columns.values())] for at, name in enumerate(names)),
    ]
    reading = "logit P(y <= k) = threshold - score, so an odds ratio above 1 goes with higher grades."
    return f"{aligned(table, left=(0,))}\n{reading}"


def _coefficients(model: Fitted, max_rows: int | None) -> str:
    names, blank = model.names, np.full(model.estimates.size, np.nan)
    se, p, limits = blank, blank, {"lower": blank, "upper": blank}
    if not isinstance(model.errors, str):
        se, p, limits = model.errors.se, model.all_pvalues(), model.limits(0.95)
    scaled = np.column_stack([model.named_part(values) for values in (model.estimates, se, *limits.values())])
    notes = model.notes()
    notes |= dict.fromkeys(model.findings.opposed, "separated, sign opposes the data")
    notes |= dict.fromkeys(model.findings.at_bound, "at its bound") if not model.outcome.is_multinomial else {}
    shown = np.ones(len(names), bool)
    if model.penalty and model.penalty.l1_ratio:
        shown[model.intercept :] = model.estimates[1:] != 0
    n_zeros = int(np.count_nonzero(~shown))
    for group in model.findings.repeated:
        first, *copies = map(names.index, group)
        scaled[first], shown[copies] = scaled[first] * len(group), False
        names[first] = " = ".join(group) if len(group) <= 3 else f"{group[0]} = ... = {group[-1]}"
        notes[names[first]] = f"{notes.get(group[0], '')} (shared by {len(group)} identical columns)".strip()
    rows = np.flatnonzero(shown)[:max_rows]
    coef, se, lower, upper = scaled[rows].T
    z = np.where([notes.get(names[row], "").startswith("separated") for row in rows], np.nan, coef / se)
    with np.errstate(over="ignore"):
        columns = {
            "coef": (coef, 5),
            "se": (se, 5),
            "t" if model.design_df else "z": (z, 3),
            "p": (model.named_part(p)[rows], 2),
        }
        ratios = np.where(model.named_part(model.is_curve)[rows], np.nan, np.exp([coef, lower, upper]))
        columns |= {name: (own, 5) for name, own in zip(("odds ratio", "lower 95%", "upper 95%"), ratios)}
    columns = {name: column for name, column in columns.items() if not np.isnan(column[0]).all()}
    table = [["", *columns, ""]] + [
        [names[row], *(number(values[index], digits) for values, digits in columns.values()), notes.get(names[row], "")]
        for index, row in enumerate(rows)
    ]
    hidden = int(shown.sum()) - rows.size
    return aligned(table, left=(0, len(columns) + 1)) + (
        f"\n... and {hidden:,} more: see model.coef, or --json" * bool(hidden)
        + f"\n{counted(n_zeros, 'other column')} at exactly 0" * bool(n_zeros)
    )
