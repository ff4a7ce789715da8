"""What was fitted and what is wrong with it, for readers who do not write Python."""

import re
from collections.abc import Iterator

from logitkit.design.encoder import TableEncoder
from logitkit.errors import counted, listing
from logitkit.model.cautions import describe_inflation
from logitkit.model.fitted import Fitted
from logitkit.model.records import OPTIMISTIC, REPAIRED
from logitkit.model.summary import METHODS, describe_dependence

from .charts.chart import shortened

_FEWEST_EVENTS_EACH = 10
_FEW_CLUSTERS = 20


def percent(share: float) -> str:
    return f"{share:.1%}" if share == 0 or share >= 0.01 else f"{100 * share:.2g}%"


def opening(model: Fitted) -> str:
    outcome, names, total = model.outcome, (model.absorbed or model).encoder.variable_names(), sum(model.outcome.counts)
    inputs = listing(map(shortened, names)) if len(names) <= 8 else f"{len(names):,} variables"
    target, weighted = shortened(outcome.name), ", by weight" * ("weights" in model.roles)
    if model.outcome.has_classes:
        subject = f"each of the {len(outcome.values):,} classes of {target!r} ({listing(outcome.values)})"
        rate = f"The commonest class has {percent(max(outcome.counts) / total)} of them{weighted}."
    else:
        event, share = outcome.event, percent(_event_count(model) / total)
        if outcome.event is None:
            subject, rate = f"a success in {target!r}", f"Of their trials, {share} are successes{weighted}."
        else:
            subject, rate = f"the event that {target!r} is {event!r}", f"{share} of them have the event{weighted}."
    if strata := model.findings.strata:
        subject = f"{subject}, relative to the other rows of its stratum"
        rate = f"{rate} Only the {strata.n_used:,} strata that have both classes count."
    return (
        f"This model estimates the probability of {subject}, from {inputs or 'no variables'}. It was fitted to "
        f"{counted(model.n_rows, 'row')} by {METHODS[model.method]}. {rate}"
    )


def concerns(model: Fitted) -> Iterator[tuple[str, str]]:
    """A heading and an explanation for each, the gravest first."""
    findings = model.findings
    if model.card and model.card.leaks:
        yield "A variable may give the outcome away", model.card.describe_leaks()
    if not model.run.converged:
        yield "The fit did not finish", f"Its estimates may be far from the best ones. {model.verdict}"
    if findings.separation:
        yield (
            "Some rows are predicted perfectly",
            "The data cannot say how large the effects marked as separated are, so do not quote their odds ratios "
            f"as measured. {model.separation}",
        )
    elif model.separation:
        yield "Some rows are predicted perfectly", model.separation
    if not isinstance(model.errors, str) and model.errors.is_repaired:
        yield "The covariance was repaired", REPAIRED
    if inflation := describe_inflation(model):
        yield "The odds ratios are inflated", inflation
    if model.is_optimistic:
        yield "The terms were chosen by the data", OPTIMISTIC
    rarest, n_slopes = _rarest_count(model), model.goodness.rank - model.intercept
    if model.outcome.is_multinomial or model.absorbed:
        n_slopes = model.encoder.n_columns - len(findings.redundant)
    if model.penalty is None and rarest < _FEWEST_EVENTS_EACH * n_slopes:
        yield (
            "There is little data for a model of this size",
            f"The rarest outcome occurs {counted(rarest, 'time')}, for {counted(n_slopes, 'coefficient')}. With "
            f"fewer than about {_FEWEST_EVENTS_EACH} for each, odds ratios tend to be exaggerated.",
        )
    if not isinstance(model.errors, str) and 0 < model.errors.n_clusters < _FEW_CLUSTERS:
        yield "There are few clusters", f"With only {model.errors.n_clusters}, the intervals are probably too narrow."
    if findings.dropped:
        rate = 0 if model.outcome.has_classes else _event_count(model) / sum(model.outcome.counts)
        yield "Incomplete rows were left out of the fit", findings.dropped.describe(model.n_rows, rate)
    if findings.at_bound:
        yield (
            "Some coefficients are held at a bound",
            f"The data would take them further: {listing(findings.at_bound)}.",
        )
    if (validation := model.validation) and validation.alpha == validation.trace.alphas.min():
        yield "The weakest penalty tried was chosen", "A still weaker one may predict better."
    if findings.redundant:
        yield "Some columns have no effect of their own", describe_dependence(model)
    if findings.repeated:
        groups = "; ".join(map(listing, findings.repeated[:8])) + "; ..." * (len(findings.repeated) > 8)
        yield (
            "Some columns are identical",
            f"They share one effect equally, so multiply their odds ratios to get it: {groups}.",
        )


def reading_notes(model: Fitted) -> Iterator[str]:
    """Where an odds ratio does not mean what it seems to."""
    if isinstance(model.errors, str):
        yield (
            "A penalty pulls these odds ratios towards 1 on purpose, so they have no intervals or p-values."
            if model.penalty
            else f"There are no intervals or p-values. {model.why_no_errors}"
        )
    if model.outcome.family_name == "ordinal":
        yield "Each odds ratio is for being above a grade rather than at or below it, and is the same at every grade."
    if isinstance(encoder := model.encoder, TableEncoder):
        if any(len(term.factors) > 1 for term in encoder.terms):
            yield (
                "Names joined by a colon are interactions. The odds ratio of a variable that is in one holds only "
                "where its partner is 0 or at its reference level."
            )
        if any(factor.width for factor in encoder.factors.values()):
            yield "The numbered parts of a curve, such as [1] and [2], mean nothing one by one, so have no odds ratio."


def clipped(text: str, length: int = 1500) -> str:
    """A list, such as that of the reference levels, may run to thousands of items."""
    return text if len(text) <= length else re.sub(r",[^,]{0,100}$", ",", text[:length]) + " …"


def _event_count(model: Fitted) -> float:
    outcome = model.outcome
    return outcome.counts[outcome.values.index("success" if outcome.event is None else outcome.event)]


def _rarest_count(model: Fitted) -> float:
    counts = model.outcome.counts
    return min(counts) if model.outcome.has_classes else min(_event_count(model), sum(counts) - _event_count(model))
