"""`Model`: the public face of a fit. Each method hands its work to the module that does it."""

import os
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ..arrays import Array
from ..likelihood import probability
from . import prediction, wald
from .fitted import Fitted

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Path = str | os.PathLike[str]
Unseen = Literal["nan", "raise", "average"]


class Model(Fitted, frozen=True, eq=False, kw_only=True):
    """A fitted logistic regression. It holds no training rows."""

    @property
    def coef(self) -> "pd.Series":
        """The coefficients, in the units of the user's columns."""
        return self._table({"coef": self.estimates})["coef"]

    @property
    def se(self) -> "pd.Series":
        """Standard errors: NaN for redundant and separated columns. Raises, with the reason, if there are none."""
        return self._table({"se": self.require_errors().se})["se"]

    @property
    def pvalues(self) -> "pd.Series":
        """Two-sided Wald p-values."""
        return self._table({"p": wald.two_sided_p(self.estimates / self.require_errors().se)})["p"]

    def conf_int(self, level: float = 0.95) -> "pd.DataFrame":
        """Wald intervals, as columns `lower` and `upper`."""
        return self._table(wald.interval(self.estimates, self.require_errors().se, level))

    def odds_ratios(self, level: float = 0.95) -> "pd.DataFrame":
        """The column `odds_ratio`, with `lower` and `upper` if the model has standard errors."""
        limits = {} if isinstance(self.errors, str) else wald.interval(self.estimates, self.errors.se, level)
        with np.errstate(over="ignore"):
            return self._table({name: np.exp(logs) for name, logs in ({"odds_ratio": self.estimates} | limits).items()})

    @property
    def loglik(self) -> float:
        return self.goodness.loglik

    @property
    def deviance(self) -> float:
        return self.goodness.deviance

    @property
    def null_deviance(self) -> float:
        return self.goodness.null_deviance

    @property
    def aic(self) -> float | None:
        return self.goodness.aic

    @property
    def bic(self) -> float | None:
        return self.goodness.bic

    @property
    def event(self) -> Any:
        """The target value whose probability the model gives."""
        return self.outcome.event

    @property
    def converged(self) -> bool:
        return self.run.converged

    @property
    def separated(self) -> list[str]:
        """The columns whose maximum-likelihood estimate can run to infinity."""
        return list(self.findings.separated)

    @property
    def redundant(self) -> list[str]:
        """The columns that were dropped because earlier ones determine them."""
        return list(self.findings.redundant)

    @property
    def history(self) -> "pd.DataFrame":
        """One row for each iteration. `loss` is the mean log loss plus the penalty, after it."""
        import pandas as pd

        return pd.DataFrame({"loss": self.run.losses}, pd.RangeIndex(1, self.run.losses.size + 1, name="iteration"))

    def decision_function(self, data: Any, *, offset: Any = None, unseen: Unseen = "nan", **file_options: Any) -> Array:
        """The log odds of the event for each row, in order. See `predict_proba`."""
        return prediction.log_odds(self, data, offset, unseen, file_options)

    def predict_proba(self, data: Any, *, offset: Any = None, unseen: Unseen = "nan", **file_options: Any) -> Array:
        """The probability of the event for each row, in order.

        A row that cannot be scored gets NaN, and a warning says why. With `unseen="raise"` it raises instead; with
        `unseen="average"` an unseen level gets the training rows' average log odds over the known levels.
        `offset` is needed if the model was fitted with one that `data` does not hold. `file_options` are
        `encoding`, `delimiter`, `decimal` and `header`, as in `fit`.
        """
        return probability(prediction.log_odds(self, data, offset, unseen, file_options))

    def predict(self, data: Any, *, threshold: float = 0.5, **options: Any) -> Array:
        """The event where its probability is above the threshold, and the target's other value elsewhere."""
        return prediction.classes(self.outcome, self.predict_proba(data, **options), threshold)

    def summary(self, max_rows: int | None = 200) -> str:
        """What was fitted, anything wrong with it, and the table of coefficients."""
        from .summary import summarize

        return summarize(self, max_rows)

    def plot_loss(self, path: Path | None = None, ax: "Axes | None" = None) -> "Axes":
        """Draw the loss by iteration on a log scale, with its minimum marked. With `path`, save the picture."""
        from .plots.loss import plot_loss

        return plot_loss([self], path, ax)

    def plot_sigmoid(self, data: Any, y: Any = None, path: Path | None = None, ax: "Axes | None" = None) -> "Axes":
        """For a model of one numeric column, draw its probability over the rows. Arrays need their target `y`."""
        from .plots.fit import plot_sigmoid

        return plot_sigmoid(self, data, y, path, ax)

    def plot_boundary(self, data: Any, y: Any = None, path: Path | None = None, ax: "Axes | None" = None) -> "Axes":
        """For a model of two numeric columns, draw the rows, and the line on which the probability is a half."""
        from .plots.fit import plot_boundary

        return plot_boundary(self, data, y, path, ax)

    def save(self, path: Path) -> None:
        """Write the model as JSON, atomically. `logitkit.load` reads it back to the last bit."""
        from .storage import save

        save(self, path)

    def __repr__(self) -> str:
        return (
            f"<Model of {self.outcome.name!r}: {self.method}, {self.encoder.n_columns:,} columns, {self.n_rows:,} rows>"
        )

    def __str__(self) -> str:
        return self.summary()

    def _table(self, columns: dict[str, Array]) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({name: self.named_part(values) for name, values in columns.items()}, self.names)
