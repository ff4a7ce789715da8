"""From a table, whole or in parts, to training rows. All that is learnt comes from all the rows."""

from collections import Counter
from functools import partial

from msgspec import structs

from ..arrays import Array
from ..errors import DataError, listing, warn
from ..source.parts import Parts
from .encoder import TableEncoder, Term
from .expression import Expression
from .formula import Formula, code_terms, parse_formula
from .frame import Frame
from .gaps import Gaps, check_gaps, count_gaps, usable_rows
from .learning import checked_factor_values, learn_factors, learn_variables, settled
from .piece import Piece
from .row_values import Roles, Tally, labels_of
from .schema import Schema, with_late_kinds
from .table_options import TableOptions
from .table_rows import Rows, read_rows
from .target import Outcome
from .training import Dropped, Training, TrainingRows, require_size

MAX_COLUMNS = 10_000_000


def table_training(pieces: Parts[Piece], roles: Roles, options: TableOptions) -> Training:
    schema = pieces.first(partial(_schema, options=options, is_part=not pieces.is_whole))
    if schema is None:
        raise DataError("The data has no rows.")
    formula, schema = schema.formula, with_late_kinds(pieces, schema)
    roles, reference = roles.with_reference_class(formula.target_name, options.reference)
    names = {role: name or role for role, name in roles.names().items()} | {"successes": formula.target_name}
    parts = read_rows(pieces, schema, roles.names().get("cluster"))
    gaps = parts.fold(partial(count_gaps, names=names, missing=options.missing))
    check_gaps(gaps, options.missing)
    parts = parts.map(partial(usable_rows, names=names, missing=options.missing if gaps.by_column else None))
    tally = parts.fold(
        lambda rows: Tally.of(rows.classes, rows.all_values, len(rows.clusters.levels) if rows.clusters else 0)
    )
    outcome = _outcome(tally, roles, formula, gaps)
    dropped = _dropped(gaps, outcome, tally)
    variables = learn_variables(parts, schema, options.fold_case)
    parts = parts.map(partial(settled, variables=variables))
    flagged = [each.name for each in variables if isinstance(each.filler, float) and not each.hashed]
    flags = {f"{name}[missing]": Expression("missing", value=name) for name in flagged}
    frames = parts.map(partial(_weighted_frame, row_weight=tally.row_weight(roles)))
    size = max(tally.total_weight / tally.row_weight(roles), tally.n_rows)
    factors = learn_factors(parts, frames, formula.factors | flags, schema, reference, size)
    terms, intercept = formula.terms + [(name,) for name in flags], bool(options.intercept and formula.intercept)
    codings = code_terms(terms, {name for name, factor in factors.items() if factor.spans_constant}, intercept)
    encoder = TableEncoder(variables, factors, [Term(list(term), coding) for term, coding in zip(terms, codings)])
    require_size(encoder, outcome)
    _check_columns(encoder, intercept)
    is_plain = all(len(term) == 1 for term in terms) and all(
        each.operation == "column" for each in formula.factors.values()
    )
    rows = Training.rows_of(
        parts.map(partial(_encoded, encoder=encoder, outcome=outcome)),
        is_cheap=is_plain and not flags and tally.n_rows == gaps.n_rows,
    )
    training = Training(rows, encoder, outcome, tally, gaps.n_complete, roles.names(), intercept, dropped)
    crossed = {name for term in terms if len(term) > 1 for name in term if not factors[name].is_coded}
    return training._replace(crossed=(frames, sorted(crossed))) if crossed else training


def _weighted_frame(rows: Rows, row_weight: float) -> tuple[Frame, Array | None]:
    weights = rows.weights
    return rows.frame, weights if weights is None or row_weight == 1 else weights / row_weight


def _schema(piece: Piece, options: TableOptions, is_part: bool) -> Schema | None:
    table, target = piece.opened.table, str(piece.target) if isinstance(piece.target, int) else piece.target
    assert table is not None
    if target is None:
        raise DataError(f"Name the target column, or give a formula. The columns are {listing(table.names, 12)}.")
    reserved = [given for given in piece.roles.given().values() if isinstance(given, str)]
    dropped, declared = (table.columns_named(names) for names in (options.dropped, options.declared))
    formula = parse_formula(target if isinstance(target, str) else None, table, reserved + dropped)
    for name in (name for factor in formula.factors.values() for name in factor.variables if name in dropped):
        raise DataError(f"Column {name!r} is both dropped and in the formula. Remove it from one of them.")
    used = [name for own in (formula.target, *formula.factors.values()) if own for name in own.variables] + reserved
    for name in set(declared) - set(used):
        raise DataError(f"Column {name!r} is named as categorical, but the model does not use it. Leave it out there.")
    return Schema.of(table, formula, declared, is_part) if table.n_rows else None


def _outcome(tally: Tally, roles: Roles, formula: Formula, gaps: Gaps) -> Outcome:
    try:
        return structs.replace(tally.outcome(roles, formula.target_name), expression=formula.target)
    except DataError as error:
        cause = f" Rows with missing values in {listing(gaps.by_column)} were left out first." * bool(gaps.by_column)
        raise type(error)(f"{error}{cause}") from None


def _dropped(gaps: Gaps, outcome: Outcome, tally: Tally) -> Dropped | None:
    if not gaps.by_column:
        return None
    known, events = sum(gaps.counts.values()), gaps.counts.get("success" if outcome.event is None else outcome.event, 0)
    rate = events / known if known > 0 and not outcome.multinomial else None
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


def _encoded(rows: Rows, encoder: TableEncoder, outcome: Outcome) -> TrainingRows:
    columns = encoder.encode(checked_factor_values(encoder, rows.frame, rows.where), rows.frame.n_rows)
    return TrainingRows(columns, labels_of(outcome, rows.classes, rows.values), rows.all_values)
