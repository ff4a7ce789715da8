"""The part of `Model` that needs no data: coefficients, their uncertainty, and the figures of the fit."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..errors import OptionError
from . import wald
from .fitted import Fitted
from .records import PROFILED_LEVEL

if TYPE_CHECKING:
    import pandas as pd


class Coefficients(Fitted, frozen=True, eq=False, kw_only=True):
    @property
    def coef(self) -> "pd.Series":
        """The coefficients, in the units of the user's columns."""
        return self._table({"coef": self.estimates})["coef"]

    @property
    def se(self) -> "pd.Series":
        """Standard errors: NaN for redundant and shrunk columns. Raises, with the reason, if there are none."""
        return self._table({"se": self.require_errors().se})["se"]

    @property
    def pvalues(self) -> "pd.Series":
        """Two-sided Wald p-values. Separated columns get a likelihood ratio's under Firth, and otherwise NaN."""
        return self._table({"p": self.reported_pvalues()})["p"]

    def covariance(self) -> "pd.DataFrame":
        """The estimates' covariance matrix."""
        root, diagonal = self.covariance_root()
        known = self.require_errors().se * 0 + 1
        matrix = (root @ root.T + np.diag(diagonal)) * np.outer(known, known)
        return self._table(dict(zip(self.names, self.named_part(matrix))))

    def conf_int(self, level: float = 0.95) -> "pd.DataFrame":
        """Wald intervals, as `lower` and `upper`. Separated columns get profile limits at 0.95, and otherwise NaN."""
        return self._table(self.limits(level))

    def odds_ratios(self, level: float = 0.95, per: Mapping[str, float] | None = None) -> "pd.DataFrame":
        """`odds_ratio`, with `lower` and `upper` if there are errors. `per={"income": 1000}` sets a column's unit."""
        logs = {"odds_ratio": self.estimates} | ({} if isinstance(self.errors, str) else self.limits(level))
        with np.errstate(over="ignore"):
            return np.exp(self._table(logs).mul(self.units(per or {}), axis=0))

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

    def limits(self, level: float) -> dict[str, Array]:
        errors = self.require_errors()
        limits = wald.interval(self.estimates, errors.se, level)
        for name, position in zip(self.findings.separated, self.positions(self.findings.separated)):
            profiled = errors.profiled.get(name) if level == PROFILED_LEVEL else None
            limits["lower"][position], limits["upper"][position] = profiled.limits if profiled else (np.nan, np.nan)
        return limits

    def all_pvalues(self) -> Array:
        """Wald's, and the likelihood ratio's for separated columns."""
        errors = self.require_errors()
        p = wald.two_sided_p(self.estimates / errors.se)
        for name, position in zip(self.findings.separated, self.positions(self.findings.separated)):
            p[position] = errors.profiled[name].p if name in errors.profiled else np.nan
        return p

    def reported_pvalues(self) -> Array:
        return np.where(np.isnan(self.require_errors().se), np.nan, self.all_pvalues())

    def units(self, per: Mapping[str, float]) -> Array:
        """By name, the change in each column that its odds ratio is for."""
        units = np.ones(self.estimates.size)
        if not isinstance(per, Mapping) or not all(0 < unit < np.inf for unit in per.values()):
            raise OptionError(f"per must map columns to numbers above 0, such as {{'income': 1000}}, not {per!r}.")
        units[self.positions(list(per))] = list(per.values())
        return self.named_part(units)

    def _table(self, columns: dict[str, Array]) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame({name: self.named_part(values) for name, values in columns.items()}, self.names)
