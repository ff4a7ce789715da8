"""Training rows that have kept their variables, with only some of their terms, or with bins learnt anew."""

from collections.abc import Collection
from functools import partial
from itertools import compress

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.engine.source.parts import Whole
from logitkit.errors import collected_warnings

from .binning import Labelled, with_bins
from .encoder import ArrayEncoder, Factor, TableEncoder
from .expression import Expression
from .rows import Rows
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
    """Each column of a matrix, which is whole, is a term."""
    if isinstance(whole := training.encoder, ArrayEncoder):
        chosen, rows = sorted(terms), training.rows.whole
        names, subset = whole.names and [whole.names[at] for at in chosen], (whole.n_columns, chosen)
        return training._replace(
            rows=Whole(rows._replace(columns=rows.columns.subset(chosen))),
            encoder=structs.replace(whole, n_columns=len(chosen), names=names, subset=subset),
        )
    encoder, spans = sub_encoder(training, terms), {term.name: (term, own) for term, own in whole.term_columns()}
    if any(spans[term.name][0] != term for term in encoder.terms):  # A term that loses its margins has other columns.
        return _with_encoder(training, encoder)
    return _with_encoder(training, encoder, [at for term in encoder.terms for at in spans[term.name][1]])


def rebinned(training: Training, labels: Array, weights: Array | None) -> Training:
    """Whole rows, with the bins that they give under these labels and weights, which are the engine's."""
    encoder, frame = training.table_encoder, training.rows.whole.frame
    if weights is not None:
        used = np.flatnonzero(weights)
        frame, labels, weights = frame.take(used), labels[used], weights[used] / training.row_weight
    binned = {name: encoder.factors[name].expression for name in encoder.binned}
    with collected_warnings():  # The fit to all the rows has said them.
        learnt = with_bins(Whole(Labelled(frame, labels, weights)), binned, threads=1)
    factors = encoder.factors | {name: _with_levels(encoder.factors[name], own) for name, own in learnt.items()}
    return _with_encoder(training, structs.replace(encoder, factors=factors))


def _with_levels(earlier: Factor, expression: Expression) -> Factor:
    assert expression.bins is not None
    if earlier.levels is None:
        return Factor(expression)
    levels, reference = list(compress(expression.bins.labels, expression.bins.rows)), earlier.levels[earlier.reference]
    counts = [count for count in expression.bins.rows if count]
    return Factor(expression, [*levels], levels.index(reference) if reference in levels else 0, counts)


def _with_encoder(training: Training, encoder: TableEncoder, places: list[int] | None = None) -> Training:
    """`places` are those of its columns among the present ones, if they are all there."""
    rows = training.rows.map(partial(_encoded, encoder=encoder, places=places))
    unit = (training.weight_unit or 1) / training.row_weight
    frames = rows.map(lambda own: (own.frame, None if own.weights is None else own.weights * unit))
    return training._replace(rows=rows, encoder=encoder).with_frames(frames)


def _encoded(rows: Rows, encoder: TableEncoder, places: list[int] | None) -> Rows:
    frame = rows.frame.with_only(encoder.variable_names())
    if places and rows.columns.sparse is None:
        return rows._replace(
            frame=frame, columns=rows.columns.subset(places)._replace(positions=np.arange(len(places)))
        )
    return rows._replace(frame=frame, columns=encoder.encode(encoder.factor_values(frame), rows.n_rows))
