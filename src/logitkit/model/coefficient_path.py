"""The coefficients under a run of penalties."""

from __future__ import annotations  # For inspect.signature, since some types are imported only for mypy.

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array
from logitkit.design.encoder import INTERCEPT, ArrayEncoder, TableEncoder
from logitkit.design.target import Outcome

from .records import Trace

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from logitkit.report.charts.canvas import FilePath

_TRACED = 40


@dataclass(frozen=True, repr=False, eq=False)
class Path:
    """The result of `path`: one fit for each of `alphas`.

    Attributes:
        alphas: The penalties.
        losses: For each alpha, the mean log loss of the training rows, without the penalty.
        sparse_coef: A SciPy CSR array with a row for each alpha: the intercept, then the columns, each with all its
            classes. Use it on very wide data, since `coef` is dense.
    """

    alphas: Array
    sparse_coef: Any
    losses: Array
    encoder: ArrayEncoder | TableEncoder
    outcome: Outcome
    intercept: bool
    #: The unit that `standardize="auto"` gives each coefficient's column.
    units: Array

    @property
    def coef(self) -> pd.DataFrame:
        """One row for each alpha, `Intercept` first. For several classes the columns are (class, name)."""
        import pandas as pd

        values, first = self.sparse_coef.toarray().reshape(self.alphas.size, -1, self._width), int(not self.intercept)
        index, names = pd.Index(self.alphas, name="alpha"), pd.Index(self._names[first:])
        tables = [pd.DataFrame(own[:, first:], index, names, copy=False) for own in values.transpose(2, 0, 1)]
        return pd.concat(tables, axis=1, keys=self.outcome.values) if self.outcome.is_multinomial else tables[0]

    @property
    def n_nonzero(self) -> Array:
        """For each alpha, the number of coefficients that are not zero, apart from intercepts."""
        return np.diff(self.sparse_coef[:, self._width :].indptr)

    def plot(self, path: FilePath | None = None, ax: Axes | None = None) -> Axes:
        """Draw the largest coefficients against alpha. With `path`, save the picture."""
        from logitkit.report.charts.fitting import path_chart, plot_by_alpha

        return plot_by_alpha(path_chart(trace := self.trace()), trace, path, ax)

    def in_order_of(self, alphas: Any) -> Path:
        rows = np.searchsorted(-self.alphas, -np.ravel(alphas).astype(float))
        return replace(self, alphas=self.alphas[rows], sparse_coef=self.sparse_coef[rows], losses=self.losses[rows])

    def trace(self) -> Trace:
        width, names = self._width, self._names
        sizes = (abs(self.sparse_coef).sum(axis=0) * self.units)[width:]
        largest = width + np.argsort(-sizes, kind="stable")[: min(_TRACED, np.count_nonzero(sizes))]
        prefixes = [f"{value}: " for value in self.outcome.values] if self.outcome.is_multinomial else [""]
        labels = [prefixes[place % width] + names[place // width] for place in largest]
        curves = self.sparse_coef[:, largest].toarray().T * self.units[largest, None]
        return Trace(self.alphas, dict(zip(labels, curves)), self.n_nonzero.tolist())

    @property
    def _width(self) -> int:
        return len(self.outcome.values) if self.outcome.is_multinomial else 1

    @property
    def _names(self) -> list[str]:
        return [INTERCEPT, *self.encoder.column_names()]

    def __repr__(self) -> str:
        span = f"{self.alphas.size} alphas from {self.alphas[0]:.3g} to {self.alphas[-1]:.3g}"
        return f"<Path of {self.outcome.name!r}: {span}, {self.encoder.n_columns:,} columns>"
