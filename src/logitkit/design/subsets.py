"""Training rows with only some of their terms. The rows, and what was learnt from them, stay the same."""

from collections.abc import Collection

from msgspec import structs

from logitkit.engine.source.parts import Whole

from .encoder import ArrayEncoder, TableEncoder
from .frame import Frame
from .table_training import coded
from .training import Training


def with_flags(encoder: TableEncoder, terms: Collection[int]) -> list[int]:
    """The terms by number, in order, and the missing flags of their variables."""
    used = {
        name for at in terms for own in encoder.terms[at].factors for name in encoder.factors[own].expression.variables
    }
    return [
        at
        for at, term in enumerate(encoder.terms)
        if at in terms or (encoder.is_flag(term) and encoder.factors[term.factors[0]].expression.value in used)
    ]


def sub_encoder(training: Training, terms: Collection[int]) -> TableEncoder:
    encoder = training.table_encoder
    kept = [tuple(encoder.terms[at].factors) for at in with_flags(encoder, terms)]
    has_constant = training.intercept or training.outcome.family.needs_intercept is not None
    return encoder.with_only(coded(kept, encoder.factors, has_constant))


def with_terms(training: Training, terms: Collection[int]) -> Training:
    """The rows are whole and have kept their variables. Each column of a matrix is a term."""
    rows, whole = training.rows.whole, training.encoder
    if isinstance(whole, ArrayEncoder):
        chosen = sorted(terms)
        names, subset = whole.names and [whole.names[at] for at in chosen], (whole.n_columns, chosen)
        return training._replace(
            rows=Whole(rows._replace(columns=rows.columns.subset(chosen))),
            encoder=structs.replace(whole, n_columns=len(chosen), names=names, subset=subset),
        )
    encoder = sub_encoder(training, terms)
    frame = Frame(rows.n_rows, {name: rows.frame.values[name] for name in encoder.variable_names()}, rows.frame.filled)
    rows = rows._replace(frame=frame, columns=encoder.encode(encoder.factor_values(frame), rows.n_rows))
    weights = None if rows.weights is None else rows.weights * (training.weight_unit or 1) / training.row_weight
    return training._replace(rows=Whole(rows), encoder=encoder).with_frames(Whole((frame, weights)))
