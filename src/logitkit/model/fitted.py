"""The result of a fit: what a model holds, and what follows from that without any data."""

from __future__ import annotations  # For inspect.signature, since some types are imported only for mypy.

from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from msgspec import Struct, structs

from logitkit.arrays import Array
from logitkit.design.encoder import INTERCEPT, ArrayEncoder, TableEncoder
from logitkit.design.target import Outcome
from logitkit.engine.families.base import Family
from logitkit.errors import DataError, OptionError, suggestion

from . import wald
from .estimability import dependences, open_combinations
from .records import (
    NO_ERRORS,
    PROFILED_LEVEL,
    Absorbed,
    Call,
    Card,
    Estimability,
    Findings,
    Goodness,
    Method,
    Penalty,
    Run,
    Selection,
    StandardErrors,
    Validation,
)

if TYPE_CHECKING:
    import pandas as pd


class Fitted(Struct, frozen=True, eq=False, kw_only=True):
    encoder: ArrayEncoder | TableEncoder
    outcome: Outcome
    #: The column that gave each of weights, trials and offset; `None` where an array did.
    roles: dict[str, str | None]
    weight_type: Literal["frequency", "sampling"] | None
    intercept: bool
    #: The intercept (0 if there is none), then one coefficient for each of the encoder's columns. For several
    #: classes, a row of each.
    estimates: Array
    #: The family's further parameters, such as the gaps between thresholds.
    auxiliary: Array
    #: Or the reason that there are none, as a key of `NO_ERRORS`.
    errors: StandardErrors | str
    method: Method
    penalty: Penalty | None
    n_rows: int
    goodness: Goodness
    run: Run
    findings: Findings
    #: By column, where it has any; `None` is unbounded.
    bounds: dict[str, tuple[float | None, float | None]] = {}
    validation: Validation | None = None
    #: The weighted training mean of each of the encoder's columns, where it was measured.
    means: Array | None = None
    estimability: Estimability = Estimability()
    selection: Selection | None = None
    absorbed: Absorbed | None = None
    call: Call | None = None
    card: Card | None = None
    #: After `recalibrate`, the shares that the intercept suits: the non-event's and the event's, or each class's.
    population: list[float] | None = None

    @property
    def expanded(self) -> Self:
        """With any fixed effects as ordinary terms. Whatever reads rows needs this one, and tables show the other."""
        if not (absorbed := self.absorbed):
            return self
        errors = self.errors
        if not isinstance(errors, str):
            se, kept = np.append(errors.se, absorbed.effects * np.nan), [*range(errors.se.size)]
            errors = structs.replace(errors, se=se, kept=kept)
        return structs.replace(
            self,
            encoder=absorbed.encoder,
            estimates=np.append(self.estimates, absorbed.effects),
            errors=errors,
            means=None if self.means is None else np.append(self.means, absorbed.shares),
            estimability=absorbed.estimability,
            absorbed=None,
        )

    def require_unabsorbed(self, feature: str) -> None:
        if self.absorbed:
            raise OptionError(
                f"A model with absorbed factors does not offer {feature}. Write them as C() terms for that."
            )

    @property
    def family(self) -> Family:
        return self.outcome.family

    @property
    def parameters(self) -> Array:
        return np.append(self.estimates, self.auxiliary)

    @property
    def predictor_coefficients(self) -> Array:
        """What gives a row's score, or its several."""
        return self.family.predictor_coefficients(self.parameters) if self.family.needs_intercept else self.estimates

    def without_thresholds(self, scores: Array) -> Array:
        """One linear predictor for each row, from an ordinal model's one at each cut."""
        return scores[:, 0] - self.estimates[0] if self.family.needs_intercept else scores

    @property
    def is_optimistic(self) -> bool:
        """Whether it has errors, which ignore that the target chose its terms or bins."""
        return bool(self.selection or self.encoder.learns_from_target) and not isinstance(self.errors, str)

    @property
    def training_shares(self) -> Array:
        """As `population`."""
        outcome, total = self.outcome, sum(self.outcome.counts) if self.outcome.complete else self.n_rows
        return np.divide(
            outcome.counts if outcome.has_classes else [total - outcome.event_count, outcome.event_count], total
        )

    @property
    def recalibration(self) -> Array:
        """What `recalibrate` added to the intercept, or to each class's."""
        if self.population is None:
            return np.zeros_like(self.estimates[0])
        shifts = np.log(self.population / self.training_shares)
        return np.asarray((shifts if self.outcome.has_classes else shifts[1]) - shifts[0])

    @property
    def design_df(self) -> int | None:
        """A survey's PSUs less its strata."""
        return None if isinstance(self.errors, str) else self.errors.df

    @property
    def is_curve(self) -> Array:
        """By place in the estimates, whether it is a column of a spline or polynomial, which means nothing alone."""
        mask, factors = np.zeros(len(self.estimates), bool), getattr(self.encoder, "factors", {})
        for names, places in self.terms if any(own.width for own in factors.values()) else ():
            mask[places] = any(factors[name].width for name in names)
        return mask

    @property
    def why_no_errors(self) -> str:
        """Model files before version 3 hold the reason in words."""
        return NO_ERRORS.get(self.errors, self.errors) if isinstance(self.errors, str) else ""

    @property
    def separation(self) -> str | None:
        """What separates the classes, in words."""
        found = self.findings
        texts = [found.separation.describe(self.outcome, found.separated, found.opposed)] if found.separation else []
        if self.absorbed and found.separated_rows and (any(self.absorbed.n_separated) or not texts):
            texts.append(self.absorbed.describe_separation(found.separated_rows[0]))
        return " ".join(texts) or None

    @property
    def verdict(self) -> str:
        """Where a descent method that did not converge stands."""
        loss, minimum = f"The loss is {self.run.losses[-1]:.6g}", self.run.minimum
        if self.findings.separation:
            return f"{loss}. No maximum exists, so the weights will grow for ever."
        if minimum is None:
            doubt = "" if self.penalty else ", and there may be no minimum"
            return f"{loss}. Its distance from the minimum is not known{doubt}."
        excess = 100 * max(self.run.losses[-1] / minimum - 1, 0)
        text = f"{loss}, which is {excess:.3g}% above its minimum of {minimum:.6g}."
        rate = self.run.safe_rate
        return text if rate is None else f"{text} It oscillates; at learning_rate={rate:g} it falls at every step."

    @property
    def classes(self) -> list[Any]:
        """The target's values, in the order of the probabilities where it has several classes."""
        return list(self.outcome.values)

    @property
    def reference_class(self) -> Any:
        """The class that the others are set against, in a multinomial model without a penalty."""
        return self.outcome.values[0] if self.outcome.is_multinomial and not self.penalty else None

    @property
    def is_outdated(self) -> bool:
        """Whether it has separated or redundant columns, and comes from a file without their directions."""
        is_separated = self.findings.separated and self.method != "firth" and self.run.solver == "auto"
        has_directions = self.estimability.aliased or self.estimability.separating
        return bool(is_separated or self.findings.redundant) and not has_directions

    def class_views(self) -> dict[Any, Self]:
        """For each class that has coefficients, a model of those alone, for tables."""
        views, errors, width = {}, self.errors, len(self.outcome.values)
        for index in range(not self.penalty, width):
            own, findings = errors, self.findings
            if not isinstance(errors, str):
                root, diagonal = (
                    part[index::width] if part is not None and errors.is_whole else None
                    for part in (errors.root, errors.diagonal)
                )
                prefix = f"{self.outcome.values[index]}:"
                profiled = {key[len(prefix) :]: one for key, one in errors.profiled.items() if key.startswith(prefix)}
                own = structs.replace(
                    errors, se=errors.se[:, index], root=root, diagonal=diagonal, profiled=profiled, kept=None
                )
                lacking = np.isnan(own.se[self.positions(findings.separated)])
                findings = structs.replace(findings, separated=list(compress(findings.separated, lacking)))
            outcome = structs.replace(self.outcome, event=self.outcome.values[index], family_name="binomial")
            views[outcome.event] = structs.replace(
                self, outcome=outcome, estimates=self.estimates[:, index], errors=own, findings=findings
            )
        return views

    def coefficient_places(self, positions: Sequence[int]) -> Array:
        """Where these columns' coefficients lie in `estimates.ravel()`, class by class."""
        if not self.outcome.is_multinomial:
            return np.array(positions, np.intp)
        width = len(self.outcome.values)
        return np.add.outer(np.arange(not self.penalty, width), np.array(positions, np.intp) * width).ravel()

    @property
    def names(self) -> list[str]:
        """The coefficients' names."""
        return [INTERCEPT] * self.intercept + self.encoder.column_names()

    @property
    def terms(self) -> list[tuple[list[str], list[int]]]:
        """Each term's factors, and the places of its coefficients in `estimates`."""
        if isinstance(self.encoder, ArrayEncoder):
            return [([name], [place]) for place, name in enumerate(self.encoder.column_names(), 1)]
        return [(term.factors, [column + 1 for column in columns]) for term, columns in self.encoder.term_columns()]

    def positions(self, names: Sequence[str]) -> list[int]:
        """The places of these coefficients in `estimates`."""
        places = {name: place for place, name in enumerate(self.names, not self.intercept)} if names else {}
        for name in set(names) - places.keys():
            raise DataError(f"The model has no coefficient {name!r}. {suggestion(str(name), self.names)}")
        return [int(places[name]) for name in names]

    def covariance_root(self) -> tuple[Array, Array]:
        """Of all the parameters."""
        return self._root_of(np.arange(self.parameters.size))

    def _root_of(self, places: Array) -> tuple[Array, Array]:
        errors = self.require_errors()
        if errors.root is None or errors.diagonal is None or not np.isin(places, errors.kept or places).all():
            raise DataError(
                "This needs a part of the covariance that the model lacks. Past 1,000 coefficients, it keeps only that "
                "among the terms of up to 100 columns."
            )
        lines = np.searchsorted(errors.kept, places) if errors.kept else places
        return errors.root[lines], errors.diagonal[lines]

    def has_covariance_of(self, combinations: Array) -> bool:
        errors = self.require_errors()
        used = np.flatnonzero(np.atleast_2d(combinations).any(axis=0))
        return errors.root is not None and bool(np.isin(used, errors.kept or used).all())

    def combined_root(self, combinations: Array) -> Array:
        """R such that `R @ R.T` is the covariance of `combinations` times the first so many `parameters`."""
        used = np.flatnonzero(combinations.any(axis=0))
        (root, diagonal), combinations = self._root_of(used), combinations[:, used]
        return np.hstack([combinations @ root, (combinations * np.sqrt(diagonal))[:, diagonal > 0]])

    def named_part(self, values: Array) -> Array:
        """Values by coefficient, without the place of an intercept that the model lacks."""
        return values if self.intercept else values[1:]

    def require_errors(self) -> StandardErrors:
        if isinstance(self.errors, str):
            raise DataError(self.why_no_errors)
        return self.errors

    def require_card(self) -> Card:
        if self.card is None:
            raise DataError("This model is no scorecard, so it has no points. Build one with lk.scorecard.")
        return self.card

    def require_validation(self) -> Validation:
        if self.validation is None:
            raise DataError("This model's penalty was not cross-validated. Fit with alpha='cv', or use lk.path.")
        return self.validation

    # The coefficients, their uncertainty, and the figures of the fit.

    @property
    def coef(self) -> pd.Series:
        """The coefficients, in the units of the user's columns. For several classes, a table with a column for each."""
        return self._column("coef", lambda model: model.estimates)

    @property
    def se(self) -> pd.Series:
        """Standard errors: NaN for redundant and separated columns. Raises, with the reason, if there are none."""
        return self._column("se", lambda model: model.require_errors().se)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided Wald p-values. Separated columns get a likelihood ratio's, where the fit profiled them."""
        return self._column("p", Fitted.all_pvalues)

    @property
    def thresholds(self) -> pd.Series:
        """Of an ordinal model: `logit P(y <= k) = thresholds[k] - x @ coef`."""
        return self.threshold_table()["threshold"]

    def threshold_table(self) -> pd.DataFrame:
        """Each `threshold`, with its `se`, which is NaN where the model or the data gives none."""
        import pandas as pd

        return pd.DataFrame(*self.threshold_columns())

    def threshold_columns(self) -> tuple[dict[str, Array], list[str]]:
        """The values and their errors, and the names."""
        if self.outcome.family_name != "ordinal":
            raise DataError("Only an ordinal model has thresholds. Fit with ordinal=True (--ordinal).")
        values, errors = -self.predictor_coefficients[0], self.errors
        se = np.full(values.size, np.nan)
        if not isinstance(errors, str) and errors.root is not None:
            combinations = np.zeros((values.size, self.parameters.size))
            combinations[:, 0], combinations[:, len(self.estimates) :] = -1, np.tri(values.size, values.size - 1, -1)
            is_known = [not open_combinations(self, row[None])[1] for row in combinations]
            se = np.where(is_known, np.linalg.norm(self.combined_root(combinations), axis=1), np.nan)
        return {"threshold": values, "se": se}, [f"{low}|{high}" for low, high in zip(self.classes, self.classes[1:])]

    def covariance(self) -> pd.DataFrame:
        """The estimates' covariance matrix. Past 1,000 of them, it leaves out the terms with many levels."""
        import pandas as pd

        errors, places = self.require_errors(), self.coefficient_places(range(not self.intercept, len(self.estimates)))
        is_kept = np.isin(places, errors.kept or places)
        (root, diagonal), index = self._root_of(places[is_kept]), self.index()[is_kept]
        known = errors.se.ravel()[places[is_kept]] * 0 + 1
        return pd.DataFrame((root @ root.T + np.diag(diagonal)) * np.outer(known, known), index, index)

    def conf_int(self, level: float = 0.95) -> pd.DataFrame:
        """Wald intervals, as `lower` and `upper`. Separated columns get profile limits at 0.95, and otherwise NaN."""
        return self._table(lambda model: model.limits(level))

    def odds_ratios(self, level: float = 0.95, per: Mapping[str, float] | None = None) -> pd.DataFrame:
        """`odds_ratio`, with `lower` and `upper` if there are errors. `per={"income": 1000}` sets a column's unit.

        The columns of a spline or polynomial have none. See `odds_ratio_curve`.
        """
        has_errors = not isinstance(self.errors, str)
        logs = self._table(lambda model: {"odds_ratio": model.estimates} | (model.limits(level) if has_errors else {}))
        with np.errstate(over="ignore"):
            units = np.where(self.named_part(self.is_curve), np.nan, self.units(per or {}))
            return np.exp(logs.mul(np.resize(units, len(logs)), axis=0))

    @property
    def loglik(self) -> float:
        """The log-likelihood, as in R's `glm`. It leaves out any penalty."""
        return self.goodness.loglik

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood's distance from that of the saturated model."""
        return self.goodness.deviance

    @property
    def null_deviance(self) -> float:
        """The deviance of the model without any predictor."""
        return self.goodness.null_deviance

    @property
    def aic(self) -> float | None:
        """Akaike's criterion. It is `None` under a penalty, and for weights without a `weight_type`."""
        return self.goodness.aic

    @property
    def bic(self) -> float | None:
        """Schwarz's criterion, which counts frequency weights as rows. It is `None` where `aic` is."""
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
    def cv_results(self) -> pd.DataFrame:
        """For each alpha that cross-validation tried: the held-out `loss`, its `se`, and `n_nonzero`."""
        import pandas as pd

        validation = self.require_validation()
        columns = {"loss": validation.losses, "se": validation.se, "n_nonzero": validation.trace.n_nonzero}
        return pd.DataFrame(columns, pd.Index(validation.trace.alphas, name="alpha"))

    @property
    def fixed_effects(self) -> dict[str, pd.Series]:
        """By absorbed factor, its levels' effects. The factor with most levels holds the intercept."""
        import pandas as pd

        if not self.absorbed:
            raise DataError("This model has no absorbed factors. Write them after a bar: 'y ~ x | person + year'.")
        factors = self.absorbed.factors
        parts = np.split(self.absorbed.effects, np.cumsum([len(own.counts) for own in factors.values()]))
        return {
            name: pd.Series(part, own.levels, name=name, copy=True) for (name, own), part in zip(factors.items(), parts)
        }

    @property
    def steps(self) -> pd.DataFrame:
        """For a model from `select`, each move: its `action`, `term`, `df` and `p`, and the fit after it."""
        import pandas as pd

        if not (self.selection and self.selection.search):
            raise DataError("This model's terms were not chosen step by step. Use lk.select (--select).")
        table = pd.DataFrame([*map(structs.asdict, self.selection.steps)])
        return table.astype({"p": float}).rename_axis("step")

    @property
    def converged(self) -> bool:
        """Whether the fit reached the optimum. A descent method may stop short of it at `max_iter`."""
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
    def history(self) -> pd.DataFrame:
        """One row for each iteration. `loss` is the mean log loss plus the penalty, after it."""
        import pandas as pd

        return pd.DataFrame({"loss": self.run.losses}, pd.RangeIndex(1, self.run.losses.size + 1, name="iteration"))

    def limits(self, level: float) -> dict[str, Array]:
        errors = self.require_errors()
        limits = wald.interval(self.estimates, errors.se, level, errors.df)
        for name, position in zip(self.findings.separated, self.positions(self.findings.separated)):
            profiled = errors.profiled.get(name) if level == PROFILED_LEVEL else None
            limits["lower"][position], limits["upper"][position] = profiled.limits if profiled else (np.nan, np.nan)
        return limits

    def all_pvalues(self) -> Array:
        """Wald's, and the likelihood ratio's for separated columns."""
        errors = self.require_errors()
        p = wald.two_sided_p(self.estimates / errors.se, errors.df)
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

    def index(self, names: Sequence[str] | None = None) -> pd.Index:
        """Fitted by name, or for several classes by class and name."""
        import pandas as pd

        names = self.names if names is None else names
        if not self.outcome.is_multinomial:
            return pd.Index(names)
        return pd.MultiIndex.from_product([self.classes[not self.penalty :], names], names=["class", None])

    def _table(self, columns_of: Callable[[Fitted], dict[str, Array]]) -> pd.DataFrame:
        import pandas as pd

        parts = [columns_of(view) for view in (self.class_views().values() if self.outcome.is_multinomial else [self])]
        columns = {name: np.concatenate([self.named_part(part[name]) for part in parts]) for name in parts[0]}
        return pd.DataFrame(columns, self.index())

    def _column(self, name: str, values_of: Callable[[Fitted], Array]) -> Any:
        import pandas as pd

        if not self.outcome.is_multinomial:
            return pd.Series(self.named_part(values_of(self)), self.names, name=name, copy=True)
        return pd.DataFrame(
            {key: self.named_part(values_of(view)) for key, view in self.class_views().items()}, self.names
        )
