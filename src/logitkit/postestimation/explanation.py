"""Why a row scores as it does: each variable's contribution to its log odds, against the average training row."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array
from logitkit.design.encoder import TableEncoder
from logitkit.errors import DataError, OptionError
from logitkit.model.card import require_binned
from logitkit.model.fitted import Fitted
from logitkit.model.prediction import Scores

from .shapley import Shares

if TYPE_CHECKING:
    import pandas as pd

BASELINE, OFFSET = "(baseline)", "(offset)"
_BLOCK_CELLS = 1 << 20
_MAX_TABLE_CELLS = 1 << 28


class _Explainer:
    """A binary model is treated as one class, whose score is the log odds."""

    def __init__(self, model: Fitted, scored: Scores) -> None:
        if (model := model.expanded).means is None:
            raise DataError(
                "Contributions are measured against the average training row, which this model does not hold: the "
                "first release saved it, or it is an array fit with cov=None. Fit the model again, without cov=None."
            )
        self.encoder, self.means, self.scored = model.encoder, model.means, scored
        self.names = model.encoder.variable_names()
        reference_free = (
            model.estimates if model.estimability.reference_free is None else model.estimability.reference_free
        )
        estimates, self.scores = (
            x[:, None] if x.ndim == 1 else x for x in (reference_free, model.without_thresholds(scored.values))
        )
        if model.outcome.is_multinomial:
            estimates = estimates - estimates.mean(axis=1, keepdims=True)
        self.coefficients, self.baselines = estimates[1:], estimates[0] * model.intercept + self.means @ estimates[1:]
        self.rows = np.flatnonzero(~np.isnan(self.scores).any(axis=1))
        self.classes = self.scores.argmax(axis=1)

    def whole_rows(self) -> Iterator[tuple[Array, Array]]:
        """Blocks of scored rows, with every variable's contribution."""
        encoder, columns, frame = self.encoder, self.scored.columns, self.scored.frame
        shares = Shares(encoder, self.coefficients, self.means) if isinstance(encoder, TableEncoder) else None
        for rows in _blocks(self.rows, len(self.names) + 16):
            if shares and frame:
                yield rows, shares.of(frame.take(rows), self.classes[rows])
            else:
                values = columns.sparse[rows].toarray() if columns.dense is None else columns.dense[rows]
                yield rows, (values - self.means) * self.coefficients.T[self.classes[rows]]

    def candidates(self, top: int, adverse: bool) -> Iterator[tuple[Array, Array, Array]]:
        """Blocks of scored rows, some variables in order that include each row's `top`, and their contributions."""
        if self.scored.frame is None and self.scored.columns.dense is None:
            for place in range(self.coefficients.shape[1]):
                rows = self.rows[self.classes[self.rows] == place]
                yield from _sparse_candidates(
                    self.scored.columns.sparse, rows, self.coefficients[:, place], self.means, top, adverse
                )
        else:
            for rows, values in self.whole_rows():
                yield rows, np.broadcast_to(np.arange(len(self.names)), values.shape), values


def contributions(model: Fitted, scored: Scores, names: list[str]) -> pd.DataFrame:
    """Rows by variables, then the offset if there is one, and the baseline. Each row adds up to its log odds.

    `names` are the model's variables, with any that pruning took from it.
    """
    import pandas as pd

    explainer = _Explainer(model, scored)
    n_rows, count, has_offset = len(scored.values), len(names), "offset" in model.roles
    if scored.frame is None and scored.columns.dense is None and n_rows * count > _MAX_TABLE_CELLS:
        raise DataError(
            f"A zero contributes too, so the table for {n_rows:,} sparse rows and {count:,} variables would be dense, "
            "and too large. Use explain() for each row's largest contributions, or pass fewer rows."
        )
    table = np.full((n_rows, count + has_offset + 1), np.nan)
    is_scored = np.isin(names, explainer.names) if count > len(explainer.names) else None
    for rows, values in explainer.whole_rows():
        if is_scored is not None:
            values, own = np.zeros((rows.size, count)), values
            values[:, is_scored] = own
        table[rows, :count], table[rows, -1] = values, explainer.baselines[explainer.classes[rows]]
        if has_offset:
            table[rows, count] = explainer.scores[rows, 0] - values.sum(axis=1) - table[rows, -1]
    return pd.DataFrame(table, columns=[*names, *[OFFSET] * has_offset, BASELINE], copy=False)


def reasons(model: Fitted, scored: Scores, top: int, adverse: bool | None = None) -> dict[str, Array]:
    """Each row's `top` variables by the size of their contribution. One that contributes nothing is no reason."""
    if isinstance(top, bool) or not isinstance(top, int | np.integer) or top < 1:
        raise OptionError(f"The number of reasons must be a whole number of at least 1, not {top!r}.")
    explainer, adverse = _Explainer(model, scored), bool(model.encoder.binned) if adverse is None else adverse
    shape = min(top, len(explainer.names)), len(scored.values)
    chosen, amounts = np.full(shape, -1), np.full(shape, np.nan)
    for rows, variables, values in explainer.candidates(shape[0], adverse):
        sizes, each = np.maximum(values, 0, order="C") if adverse else np.abs(values, order="C"), np.arange(rows.size)
        for rank in range(shape[0]):
            best = sizes.argmax(axis=1)
            counts = sizes[each, best] > 0
            chosen[rank, rows] = np.where(counts, variables[each, best], -1)
            amounts[rank, rows] = np.where(counts, values[each, best], np.nan)
            sizes[each, best] = 0
    names = np.array([*explainer.names, None], object)[chosen]
    for name, _, expression, bins in require_binned(model) if model.encoder.binned else ():
        if scored.frame and name in explainer.names:
            ranks, rows = np.nonzero(chosen == explainer.names.index(name))
            labels = np.array([f"{name} {label}" for label in bins.labels], object)
            names[ranks, rows] = labels[scored.frame.slots(expression)[rows]]
    result: dict[str, Array] = {}
    for rank in range(shape[0]):
        result |= {f"reason_{rank + 1}": names[rank], f"contribution_{rank + 1}": amounts[rank]}
    return result


def _blocks(rows: Array, width: int) -> Iterator[Array]:
    step = max(_BLOCK_CELLS // max(width, 1), 1)
    return (rows[start : start + step] for start in range(0, rows.size, step))


def _sparse_candidates(
    matrix: Any, rows: Array, coefficients: Array, means: Array, top: int, adverse: bool
) -> Iterator[tuple[Array, Array, Array]]:
    """A zero contributes alike in every row, so a row of n entries needs only those and the n + `top` largest zeros."""
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    of_zero = -coefficients * means
    largest_zeros = np.argsort(-of_zero if adverse else -np.abs(of_zero), kind="stable")
    lengths = np.diff(matrix.indptr)[rows]
    order = np.argsort(lengths, kind="stable")
    distinct, starts = np.unique(lengths[order], return_index=True)
    for length, group in zip(distinct.tolist(), np.split(rows[order], starts[1:])):
        zeros = largest_zeros[: length + top]
        for block in _blocks(group, length + zeros.size):
            entries = matrix.indptr[block, None] + np.arange(length)
            own, shape = matrix.indices[entries], (block.size, zeros.size)
            variables = np.hstack([own, np.broadcast_to(zeros, shape)])
            values = np.hstack(
                [(matrix.data[entries] - means[own]) * coefficients[own], np.broadcast_to(of_zero[zeros], shape)]
            )
            by_variable = np.argsort(variables, axis=1, kind="stable")
            variables, values = (np.take_along_axis(x, by_variable, axis=1) for x in (variables, values))
            values[:, 1:][variables[:, 1:] == variables[:, :-1]] = 0  # The row has an entry there, and not a zero.
            yield block, variables, values
