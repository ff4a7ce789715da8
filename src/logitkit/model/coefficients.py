"""The part of `Model` that needs no data: coefficients, their uncertainty, and the figures of the fit."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..arrays import Array
from ..errors import OptionError
from . import wald
from .estimability import dependences
from .fitted import Fitted
from .records import PROFILED_LEVEL
from .thresholds import threshold_columns

if TYPE_CHECKING:
    import pandas as pd


class Coefficients(Fitted, frozen=True, eq=False, kw_only=True):
    @property
    def coef(self) -> "pd.Series":
        """The coefficients, in the units of the user's columns. For several classes, a table with a column for each."""
        return self._column("coef", lambda model: model.estimates)

    @property
    def se(self) -> "pd.Series":
        """Standard errors: NaN for redundant and separated columns. Raises, with the reason, if there are none."""
        return self._column("se", lambda model: model.require_errors().se)

    @property
    def pvalues(self) -> "pd.Series":
        """Two-sided Wald p-values. Separated columns get a likelihood ratio's, where the fit profiled them."""
        return self._column("p", Coefficients.all_pvalues)

    @property
    def thresholds(self) -> "pd.Series":
        """Of an ordinal model: logit P(y <= k) = thresholds[k] - x @ coef."""
        return self.threshold_table()["threshold"]

    def threshold_table(self) -> "pd.DataFrame":
        """Each `threshold`, with its `se`, which is NaN where the model or the data gives none."""
        import pandas as pd

        return pd.DataFrame(*threshold_columns(self))

    def covariance(self) -> "pd.DataFrame":
        """The estimates' covariance matrix."""
        import pandas as pd

        root, diagonal = self.covariance_root()
        places = self.coefficient_places(range(not self.intercept, len(self.estimates)))
        root, known, index = root[places], self.require_errors().se.ravel()[places] * 0 + 1, self.index()
        return pd.DataFrame((root @ root.T + np.diag(diagonal[places])) * np.outer(known, known), index, index)

    def conf_int(self, level: float = 0.95) -> "pd.DataFrame":
        """Wald intervals, as `lower` and `upper`. Separated columns get profile limits at 0.95, and otherwise NaN."""
        return self._table(lambda model: model.limits(level))

    def odds_ratios(self, level: float = 0.95, per: Mapping[str, float] | None = None) -> "pd.DataFrame":
        """`odds_ratio`, with `lower` and `upper` if there are errors. `per={"income": 1000}` sets a column's unit."""
        has_errors = not isinstance(self.errors, str)
        logs = self._table(lambda model: {"odds_ratio": model.estimates} | (model.limits(level) if has_errors else {}))
        with np.errstate(over="ignore"):
            return np.exp(logs.mul(np.resize(self.units(per or {}), len(logs)), axis=0))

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
    def alpha(self) -> float:
        """The penalty's strength, as given or as chosen by cross-validation."""
        return self.penalty.alpha if self.penalty else 0.0

    @property
    def cv_results(self) -> "pd.DataFrame":
        """For each alpha that cross-validation tried: the held-out `loss`, its `se`, and `n_nonzero`."""
        import pandas as pd

        validation = self.require_validation()
        columns = {"loss": validation.losses, "se": validation.se, "n_nonzero": validation.trace.n_nonzero}
        return pd.DataFrame(columns, pd.Index(validation.trace.alphas, name="alpha"))

    @property
    def converged(self) -> bool:
        return self.run.converged

    @property
    def separated(self) -> list[str]:
        """The columns whose maximum-likelihood estimate can run to infinity."""
        return list(self.findings.separated)

    @property
    def redundant(self) -> list[str]:
        """The columns that were dropped because others determine them."""
        return list(self.findings.redundant)

    @property
    def aliased(self) -> list[str]:
        """The columns that determine a redundant one, and whose coefficients therefore include its effect."""
        places = sorted(set().union(*dependences(self).values()))
        names = self.names if places else []
        return [names[place - (not self.intercept)] for place in places]

    def notes(self) -> dict[str, str]:
        """By name, why a coefficient is no plain estimate."""
        kinds = {"aliased": self.aliased, "separated": self.findings.separated, "redundant": self.findings.redundant}
        return {name: kind for kind, names in kinds.items() for name in names}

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

    def units(self, per: Mapping[str, float]) -> Array:
        """By name, the change in each column that its odds ratio is for."""
        units = np.ones(len(self.estimates))
        if not isinstance(per, Mapping) or not all(0 < unit < np.inf for unit in per.values()):
            raise OptionError(f"per must map columns to numbers above 0, such as {{'income': 1000}}, not {per!r}.")
        units[self.positions(list(per))] = list(per.values())
        return self.named_part(units)

    def index(self, names: Sequence[str] | None = None) -> "pd.Index":
        """Coefficients by name, or for several classes by class and name."""
        import pandas as pd

        names = self.names if names is None else names
        if not self.outcome.is_multinomial:
            return pd.Index(names)
        return pd.MultiIndex.from_product([self.classes[not self.penalty :], names], names=["class", None])

    def _table(self, columns_of: Callable[["Coefficients"], dict[str, Array]]) -> "pd.DataFrame":
        import pandas as pd

        parts = [columns_of(view) for view in (self.class_views().values() if self.outcome.is_multinomial else [self])]
        columns = {name: np.concatenate([self.named_part(part[name]) for part in parts]) for name in parts[0]}
        return pd.DataFrame(columns, self.index())

    def _column(self, name: str, values_of: Callable[["Coefficients"], Array]) -> Any:
        import pandas as pd

        if not self.outcome.is_multinomial:
            return pd.Series(self.named_part(values_of(self)), self.names, name=name, copy=True)
        return pd.DataFrame(
            {key: self.named_part(values_of(view)) for key, view in self.class_views().items()}, self.names
        )
