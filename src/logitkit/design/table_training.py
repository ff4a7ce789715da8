"""From a table, whole or in parts, to training rows. All that is learnt comes from all the rows."""

from collections import Counter
from collections.abc import Callable
from functools import partial

from msgspec import structs

from logitkit.arrays import Array
from logitkit.data.dataset import SURVEY_ROLES
from logitkit.data.tables.categories import usable_codes
from logitkit.engine.source.parts import Parts
from logitkit.errors import DataError, listing, warn

from .binning import Labelled, with_bins
from .encoder import Factor, TableEncoder, Term
from .expression import BINNED, Expression, only_binned
from .formula import Formula, code_terms
from .frame import Frame, learnt
from .learning import checked_factor_values, learn_factors, learn_variables
from .missing import Gaps, check_gaps, count_gaps, usable_rows
from .panel import with_absorbed_codes
from .rows import TARGET, Rows
from .survey import Design, in_domain
from .table_reading import ReadTable
from .tally import Tally, labels_of
from .target import Outcome, TargetOptions
from .training import Dropped, Strata, TableOptions, Training, require_size

MAX_COLUMNS = 10_000_000


def table_training(
    read: ReadTable,
    target: TargetOptions,
    options: TableOptions,
    within_memory: Callable[[Parts[Rows], TableEncoder], Parts[Rows]] | None = None,
) -> Training:
    """`within_memory` cuts the rows into parts whose columns, as the encoder makes them, fit in memory.

    Without it they stay whole and keep their variables, for a job of many fits.
    """
    (plan, schema, parts, notations), rule = read, read.missing_rule(options.missing)
    formula, roles = plan.formula, plan.roles.names()
    target, reference = target.with_reference(formula.target_name, options.reference)
    target = target._replace(
        order=formula.target_order or schema.orders.get(TARGET, target.order), codes=schema.codes.get(TARGET, {})
    )
    design = Design.of(parts) if roles.keys() & SURVEY_ROLES else None
    parts = parts.map(in_domain) if "domain" in roles else parts
    gaps = parts.fold(partial(count_gaps, rule=rule))
    check_gaps(gaps, options.missing)
    parts = parts.map(partial(usable_rows, rule=rule, has_gaps=bool(gaps.by_column)))
    if design and not gaps.n_rows:
        raise DataError("No row is in the domain. Check its column.")
    parts, survey = design.applied(parts) if design else (parts, None)
    tally = parts.fold(Tally.of)
    outcome, row_weight = _outcome(tally, target, roles, formula, gaps), tally.row_weight(target.weight_type)
    dropped = _dropped(gaps, outcome, tally)
    variables, parts = learn_variables(parts, schema, options.fold_case, only_binned(formula.factors.values()))
    flagged = [each.name for each in variables if isinstance(each.filler, float) and not (each.hashed or each.binned)]
    flags = {f"{name}[missing]": Expression("missing", value=name) for name in flagged}
    frames = parts.map(partial(_weighted_frame, row_weight=row_weight))
    size = max(tally.total_weight / row_weight, tally.n_rows)
    are_counts = target.weight_type == "frequency"
    observed = None if outcome.has_classes else partial(_observed, outcome=outcome, are_counts=are_counts)
    if observed and "weights" in roles and not are_counts:
        outcome = structs.replace(outcome, tally=parts.fold(lambda rows: _totals(*observed(rows))))
    expressions = {name: learnt(frames, own, name) for name, own in (formula.factors | flags).items()}
    if binned := {name: own for name, own in expressions.items() if own.operation in BINNED}:
        if outcome.has_classes:
            raise DataError(
                f"{next(iter(binned))!r} needs a target of two classes, and {outcome.name!r} has "
                f"{len(outcome.values):,}. Name the event, or write the bins as comparisons, such as I(x > 5)."
            )
        unit = 1.0 if are_counts else tally.mean_weight
        expressions |= with_bins(parts.map(partial(_labelled, outcome=outcome, unit=unit)), binned, options.threads)
    factors = learn_factors(parts, frames, expressions, schema, plan.categorical, reference, size, row_weight, observed)
    terms, intercept = formula.terms + [(name,) for name in flags], bool(options.intercept and formula.intercept)
    outcome.family.require(*["intercept=False"] * (not intercept))
    # Thresholds, strata or absorbed factors stand in for it.
    intercept = intercept or outcome.family.needs_intercept is not None or bool(formula.absorbed)
    encoder = TableEncoder(variables, factors, coded(terms, factors, intercept), *notations, schema.labels)
    whole = None
    if formula.absorbed:
        whole = structs.replace(
            encoder, terms=encoder.terms + [Term([name], [{name: False}]) for name in formula.absorbed]
        )
        encoder = encoder.with_only(encoder.terms)
    require_size(encoder, outcome)
    _check_columns(encoder, intercept)
    is_plain = all(len(term) == 1 for term in terms) and all(
        each.operation == "column" for each in formula.factors.values()
    )
    encode = partial(
        _encoded,
        encoder=encoder,
        outcome=outcome,
        keeps_frame=not within_memory or bool(binned),
        absorbed={name: factors[name] for name in formula.absorbed},
    )
    rows = (within_memory(parts, encoder) if within_memory else parts).map(encode)
    is_cheap = is_plain and not flags and tally.n_rows == gaps.n_rows
    training = Training(
        rows,
        encoder,
        outcome,
        tally,
        gaps.n_complete,
        roles,
        intercept and outcome.family.needs_intercept is not False,
        dropped,
        is_cheap=is_cheap,
        absorbed=whole,
        survey=survey,
    )
    if formula.strata:
        training = training._replace(
            strata=parts.first(
                lambda own: (
                    own.strata and Strata.of(own.strata, labels_of(outcome, own), [own.clusters, own.second_clusters])
                )
            )
        )
    return training.with_frames(frames)


def coded(terms: list[tuple[str, ...]], factors: dict[str, Factor], intercept: bool) -> list[Term]:
    codings = code_terms(terms, {name for name, factor in factors.items() if factor.spans_constant}, intercept)
    return [Term(list(term), coding) for term, coding in zip(terms, codings)]


def _weighted_frame(rows: Rows, row_weight: float) -> tuple[Frame, Array | None]:
    weights = rows.weights
    return rows.frame, weights if weights is None or row_weight == 1 else weights / row_weight


def _labelled(rows: Rows, outcome: Outcome, unit: float) -> Labelled:
    frame, weights = _weighted_frame(rows, unit)
    return Labelled(frame, labels_of(outcome, rows), weights)


def _observed(rows: Rows, outcome: Outcome, are_counts: bool) -> tuple[Array | None, Array]:
    counts, labels = rows.weights if are_counts else rows.values.get("trials"), labels_of(outcome, rows)
    return counts, labels * (1.0 if counts is None else counts)


def _totals(counts: Array | None, events: Array) -> tuple[float, float]:
    return float(events.size if counts is None else counts.sum()), float(events.sum())


def _outcome(
    tally: Tally, options: TargetOptions, roles: dict[str, str | None], formula: Formula, gaps: Gaps
) -> Outcome:
    try:
        outcome = tally.outcome(formula.target_name, options, roles)
        return structs.replace(
            outcome, expression=formula.target, trials=formula.trials, codes=usable_codes(options.codes, outcome.values)
        )
    except DataError as error:
        cause = f" Rows with missing values in {listing(gaps.by_column)} were left out first." * bool(gaps.by_column)
        raise type(error)(f"{error}{cause}") from None


def _dropped(gaps: Gaps, outcome: Outcome, tally: Tally) -> Dropped | None:
    if not gaps.by_column:
        return None
    known, events = sum(gaps.counts.values()), gaps.counts.get("success" if outcome.event is None else outcome.event, 0)
    rate = events / known if known > 0 and not outcome.has_classes else None
    dropped = Dropped(gaps.n_rows - gaps.n_complete, gaps.by_column, rate)
    warn(dropped.describe(gaps.n_complete, outcome.event_count / tally.total_weight))
    return dropped


def _check_columns(encoder: TableEncoder, intercept: bool) -> None:
    if encoder.n_columns > MAX_COLUMNS:
        raise DataError(
            f"The formula makes {encoder.n_columns:,} columns, past the limit of {MAX_COLUMNS:,}. Use fewer."
        )
    # Buckets are too many to name here, and their names are their own.
    terms = [term for term in encoder.terms if not any(encoder.factors[name].n_buckets for name in term.factors)]
    names = ["Intercept"] * intercept + structs.replace(encoder, terms=terms).column_names()
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise DataError(f"Two of the model's columns would be named {name!r}. Rename the table's column.")


def _encoded(
    rows: Rows, encoder: TableEncoder, outcome: Outcome, keeps_frame: bool, absorbed: dict[str, Factor]
) -> Rows:
    columns = encoder.encode(checked_factor_values(encoder, rows.frame, rows.where), rows.frame.n_rows)
    return with_absorbed_codes(rows.encoded(columns, labels_of(outcome, rows), keeps_frame), rows.frame, absorbed)
