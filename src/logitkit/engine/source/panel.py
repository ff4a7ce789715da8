"""Rows with absorbed factors, sorted by the largest of them.

Coefficients are the columns' slopes, then the levels of the smaller factors from the second largest down, and last
those of the largest. All but the last kind are called shared, since each level of the largest has its rows to itself.
"""

import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from logitkit.arrays import EMPTY, Array, sorted_rows
from logitkit.engine.kernels import absorbed
from logitkit.engine.kernels.absorbed import Run
from logitkit.engine.kernels.link import plain_terms
from logitkit.threads import Workers

Value = TypeVar("Value")
RUN_ROWS = 1 << 17


def on_disk(shape: Any, dtype: Any = float) -> Array:
    """An array in a file without a name, which the system keeps in memory only while it has room."""
    if not np.prod(shape):
        return np.empty(shape, dtype)
    with tempfile.TemporaryFile(prefix="logitkit-") as file:
        if hasattr(os, "posix_fallocate"):  # A full disk is then an error here, and no crash later.
            os.posix_fallocate(file.fileno(), 0, int(np.prod(shape)) * np.dtype(dtype).itemsize)
        return np.memmap(file, dtype, "w+", shape=shape).view(np.ndarray)


@dataclass(frozen=True, eq=False)
class Panel:
    #: Shape (columns, rows), less the `origins`: the first row of each level of the largest factor.
    columns: Array
    origins: Array
    #: The greatest size of each of those columns.
    spreads: Array
    #: Shape (factors, rows): the place of each row's coefficient.
    codes: Array
    starts: Array
    #: Where each factor's coefficients begin, and their end; and each factor's number for the user.
    edges: list[int]
    factors: list[int]
    #: The `labels` and `weights`, any `offset`, and what `Block.extras` holds.
    values: dict[str, Array]
    workers: Workers
    empty: Callable[..., Array]

    @classmethod
    def of(
        cls,
        parts: Iterable[tuple[Array, list[Array], dict[str, Array]]],
        counts: list[Array],
        n_columns: int,
        workers: Workers,
        empty: Callable[..., Array],
    ) -> Panel:
        """Each part has its columns, its codes by factor and its values. `counts` are the rows of each level."""
        largest, *others = sorted(range(len(counts)), key=lambda at: -counts[at].size)
        factors, starts = [*others, largest], np.append(0, np.cumsum(counts[largest]))
        edges, n_rows = np.cumsum([n_columns, *(counts[at].size for at in factors)]).tolist(), int(starts[-1])
        columns, codes = empty((n_columns, n_rows)), empty((len(factors), n_rows), np.uint32)
        values, filled = dict[str, Array](), starts[:-1].copy()
        for own_columns, own_codes, own_values in parts:
            order, spans = sorted_rows(own_codes[largest], filled.size)
            sizes, order = np.diff(spans).ravel(), order.astype(np.intp)
            places = None if order.size == n_rows else np.arange(order.size) + np.repeat(filled - spans[:, 0], sizes)
            values = values or {name: empty(n_rows, own.dtype) for name, own in own_values.items()}
            sources = [*own_columns, *(own_codes[at].view(np.uint32) for at in others), *own_values.values()]
            pairs = list(zip(sources, [*columns, *codes[:-1], *values.values()]))
            workers.map(partial(_copy, order=order, places=places), pairs)
            filled += sizes
        codes[:-1] += np.array(edges[:-2], np.uint32)[:, None]
        codes[-1] = np.arange(*edges[-2:], dtype=np.uint32).repeat(counts[largest])
        if "weights" not in values:
            values["weights"] = empty(n_rows)
            values["weights"][:] = 1
        panel = cls(
            columns, columns[:, starts[:-1]], np.empty(n_columns), codes, starts, edges, factors, values, workers, empty
        )
        panel.spreads[:] = np.max(panel.map(panel._center), axis=0)
        columns[panel.spreads <= 1e-13 * np.abs(panel.origins).max(axis=1)] = 0  # Only their own rounding varies.
        return panel

    def _center(self, run: Run, rows: slice) -> Array:
        own = self.columns[:, rows]
        own -= self.origins[:, run.first : run.last].repeat(self._sizes(run), axis=1)
        return np.maximum(own.max(axis=1), -own.min(axis=1))

    @property
    def n_rows(self) -> int:
        return self.codes.shape[1]

    @property
    def n_columns(self) -> int:
        return self.edges[0]

    @property
    def n_shared(self) -> int:
        return self.edges[-2]

    @property
    def size(self) -> int:
        return self.edges[-1]

    @cached_property
    def order(self) -> Array:
        """The engine's coefficient j is the user's `order[j]`, where the factors follow the columns as written."""
        sizes = np.diff(self.edges)
        firsts = self.n_columns + np.append(0, np.cumsum(sizes[np.argsort(self.factors)]))
        return np.concatenate(
            [np.arange(self.n_columns), *(firsts[at] + np.arange(n) for at, n in zip(self.factors, sizes))]
        )

    def at_origin(self, theta: Array, sign: int = 1) -> Array:
        """The coefficients of the user's own columns, or with the sign -1 the reverse. They may be several columns."""
        result = theta.copy()
        result[self.n_shared :] -= sign * (self.origins.T @ theta[: self.n_columns])
        return result

    @cached_property
    def _runs(self) -> list[Run]:
        count = -(-self.n_rows // max(RUN_ROWS, 4 * self.n_shared))
        count += -count % self.workers.count if count > 1 else 0
        cuts = np.unique(self.starts.searchsorted(np.linspace(0, self.n_rows, count + 1))).tolist()
        return [Run(self.columns, self.codes[:-1], self.starts, *span) for span in pairwise(cuts)]

    def map(self, function: Callable[[Run, slice], Value]) -> list[Value]:
        """A function of each run and of its rows."""
        return self.workers.map(lambda run: function(run, slice(*self.starts[[run.first, run.last]])), self._runs)

    def evaluate(self, theta: Array, weights: Array, curvature: Array) -> tuple[float, Array, Array]:
        """The loss, its gradient, and each level's summed `curvature`, which it fills."""
        own, labels, offset = (
            np.empty((2, self.size - self.n_shared)),
            self.values["labels"],
            self.values.get("offset", EMPTY),
        )

        def of_run(run: Run, rows: slice) -> tuple[float, Array]:
            shared = np.zeros((2, self.n_shared))
            if call := absorbed.evaluate.ready(run, (labels, weights, offset), theta, curvature, shared, own):
                return call(), shared
            eta = self._times(theta, rows, self.codes) + (offset[rows] if offset.size else 0)
            losses, residuals, bends = plain_terms(eta, labels[rows])
            for line, values in enumerate(
                (residuals * weights[rows], np.multiply(bends, weights[rows], out=curvature[rows]))
            ):
                shared[line], own[line, run.first : run.last] = (
                    self._shared_sums(values, rows),
                    self._own_sums(values, run),
                )
            return float(losses @ weights[rows]), shared

        losses, sums = zip(*self.map(of_run))
        gradient, totals = np.hstack([sum(sums), own])
        return sum(losses), gradient, totals

    def reduced_product(self, curvature: Array, reciprocals: Array, vector: Array, shift: Array) -> tuple[Array, Array]:
        """Z'W (Z v - m) for the shared columns Z, and m: the mean of Z v in each level of the largest factor.

        `reciprocals` are those of the levels' summed weights, and `shift` is added to their weighted sums.
        """
        means = np.empty(reciprocals.size)

        def of_run(run: Run, rows: slice) -> Array:
            out, levels = np.zeros(self.n_shared), slice(run.first, run.last)
            if call := absorbed.reduced_product.ready(run, curvature, reciprocals, vector, shift, out, means):
                call()
                return out
            moves = self._times(vector, rows, run.codes)
            means[levels] = (
                self._own_sums(moves * curvature[rows], run) + (shift[levels] if shift.size else 0)
            ) * reciprocals[levels]
            moves -= means[levels].repeat(self._sizes(run))
            return self._shared_sums(moves * curvature[rows], rows)

        return np.sum(self.map(of_run), axis=0), means

    def times(self, theta: Array, out: Array | None = None) -> Array:
        """Each row's linear predictor, without the offset."""
        result = self.empty(self.n_rows) if out is None else out
        self.map(lambda _, rows: np.copyto(result[rows], self._times(theta, rows, self.codes)))
        return result

    def totals(self, values: Array) -> Array:
        """The sums of the rows' values times each column, and in each level."""
        shared, own = zip(
            *self.map(lambda run, rows: (self._shared_sums(values[rows], rows), self._own_sums(values[rows], run)))
        )
        return np.concatenate([sum(shared), *own])

    def gram(self, weights: Array) -> Array:
        return np.sum(
            self.map(lambda _, rows: (self.columns[:, rows] * weights[rows]) @ self.columns[:, rows].T), axis=0
        )

    def _times(self, vector: Array, rows: slice, codes: Array) -> Array:
        result = vector[: self.n_columns] @ self.columns[:, rows]
        for own in codes:
            result += vector.take(own[rows])
        return np.asarray(result)

    def _shared_sums(self, values: Array, rows: slice) -> Array:
        sums = np.zeros(self.n_shared)
        sums[: self.n_columns] = self.columns[:, rows] @ values
        for own in self.codes[:-1]:
            sums += np.bincount(own[rows], values, sums.size)
        return sums

    def _own_sums(self, values: Array, run: Run) -> Array:
        return np.add.reduceat(values, self.starts[run.first : run.last] - self.starts[run.first])

    def _sizes(self, run: Run) -> Array:
        return np.diff(self.starts[run.first : run.last + 1])


def _copy(pair: tuple[Array, Array], order: Array, places: Array | None) -> None:
    if places is None:
        np.take(pair[0], order, out=pair[1], mode="wrap")  # This mode writes without a buffer.
    else:
        pair[1][places] = pair[0][order]
