"""Profile intervals and likelihood-ratio tests."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit import progress
from logitkit.arrays import Array
from logitkit.engine.families.base import position
from logitkit.engine.objective.firth import FirthObjective
from logitkit.engine.objective.objective import Objective
from logitkit.engine.objective.statistics import root_mean_squares
from logitkit.engine.solvers.cholesky import exact_inverse
from logitkit.engine.solvers.driver import Accuracy
from logitkit.errors import ConvergenceError, DataError
from logitkit.inference.estimate import Estimate, estimate
from logitkit.inference.profile import Profile, ProfileLikelihood
from logitkit.model.fitted import Fitted
from logitkit.model.prediction import linear_scores
from logitkit.model.wald import chi_squared_test, critical_value

from .training_rows import Refit, RefitWithRows, refitting, require_likelihood, training_rows

if TYPE_CHECKING:
    import pandas as pd

    from .absorbed import PanelRefit

_NO_INTERCEPT_PROFILE = (
    "The intercept's profile was not found, as happens when a column lies very far from zero. Centre such columns, "
    "or name the other coefficients in columns=."
)


def profile_intervals(
    model: Fitted, data: Any, y: Any, level: float, columns: Sequence[str] | None, given: dict[str, Any]
) -> pd.DataFrame:
    import pandas as pd

    require_likelihood(model)
    z = critical_value(level)
    names = model.names if columns is None else [columns] if isinstance(columns, str) else list(columns)
    positions, width = model.coefficient_places(model.positions(names)).tolist(), model.estimates[0].size
    if model.absorbed:
        with _on_panel(model, data, y, given) as panel:
            return pd.DataFrame([panel.limits(own, z) for own in positions], names, ["lower", "upper"], dtype=float)
    with refitting(model, data, y, given) as refit:

        @cache
        def profile(centered: bool) -> Profile:
            return Profile(refit.estimate(refit.objective(centered)), z)

        limits = []
        for done, user_position in enumerate(positions):
            progress.report("Profiling", done / len(positions))
            # Only without centring is the user's intercept one of the engine's coefficients.
            is_intercept = model.intercept and user_position < width
            try:
                limits.append(profile(not is_intercept).limits(user_position))
            except ConvergenceError as error:
                if not is_intercept:
                    raise
                raise ConvergenceError(_NO_INTERCEPT_PROFILE) from error
    return pd.DataFrame(limits, model.index(names), ["lower", "upper"], dtype=float)


@contextmanager
def _on_panel(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Iterator[PanelRefit]:
    from .absorbed import PanelRefit

    with refitting(model, data, y, given) as refit:
        yield PanelRefit(model, refit.rows, refit.workers)


@contextmanager
def _submodels(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Iterator[Submodels | PanelRefit]:
    with (_on_panel if model.absorbed else refitting)(model, data, y, given) as refit:
        yield Submodels(refit) if isinstance(refit, Refit) else refit


#: Up to this many columns are held under the full model's Hessian. Without more, a new fit is quicker.
_FEW_COLUMNS = 50


class Submodels:
    """The least loss, and the rank, of the model without some of its columns."""

    def __init__(self, refit: Refit) -> None:
        self._model, self._objective = refit.model, refit.objective()
        self._full, self._places = refit.estimate(self._objective), np.argsort(self._objective.layout.order)
        self.without = cache(self._without)

    @cached_property
    def _likelihood(self) -> ProfileLikelihood:
        return ProfileLikelihood(self._full)

    def _without(self, user_positions: frozenset[int]) -> tuple[float, int]:
        columns, full = self._places[self._model.coefficient_places(sorted(user_positions))], self._full
        if self._model.method == "firth" and full.dependence:
            likelihood = ProfileLikelihood(_dropping_first(full, columns))
            held = columns[likelihood.objective.free[columns]]
            return likelihood.at_zero(held) - likelihood.best.loss, full.rank - held.size
        if self._model.method == "firth" or (columns.size <= _FEW_COLUMNS and not (full.dependence or full.separation)):
            columns = columns[full.objective.free[columns]]
            return self._likelihood.at_zero(columns), full.rank - columns.size
        # A column that was redundant, or a row that was separated, may not be once these are gone.
        smaller = estimate(self._objective.fixing(columns), Accuracy(1e-13)) if columns.size else full
        return smaller.result.loss, smaller.rank

    def test(self, absent: frozenset[int], tested: frozenset[int]) -> dict[str, float]:
        (larger_loss, larger_rank), (loss, rank) = self.without(absent), self.without(absent | tested)
        return chi_squared_test(2 * (loss - larger_loss), larger_rank - rank)


def _dropping_first(firth: Estimate, columns: Array) -> Estimate:
    """The same fit, with these columns dropped wherever others can stand in. Its penalty moves by a constant."""
    from logitkit.inference.dependence import echelon

    assert firth.dependence is not None
    (dropped, directions), objective = firth.dependence.null_space, firth.objective
    order = np.argsort(np.isin(np.arange(objective.size), columns, invert=True), kind="stable")
    other = echelon(directions.toarray(), root_mean_squares(objective), order)
    free = objective.free | np.isin(np.arange(objective.size), dropped)
    refitted = FirthObjective.of(replace(objective, free=free).fixing(other.dropped))
    return Estimate(refitted, firth.result).moved_to(other.removed_from(firth.result.theta))


def lr_tests(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> pd.DataFrame:
    import pandas as pd

    require_likelihood(model)
    terms, tests = model.terms, {}
    with _submodels(model, data, y, given) as submodels:
        for done, (factors, columns) in enumerate(terms):
            progress.report("Testing terms", done / len(terms))
            containing = frozenset(
                column for others, theirs in terms if set(factors) < set(others) for column in theirs
            )
            tests[":".join(factors)] = submodels.test(containing, frozenset(columns))
    return pd.DataFrame(list(tests.values()), list(tests), ["chisq", "df", "p"])


def lr_test(model: Fitted, other: Fitted, data: Any, y: Any, given: dict[str, Any]) -> pd.Series:
    import pandas as pd

    smaller, larger = sorted((model, other), key=lambda each: each.goodness.rank)
    require_likelihood(larger)
    if smaller.family != larger.family or smaller.roles.get("strata") != larger.roles.get("strata"):
        raise DataError("Both models must be of one kind, with the same classes and strata.")
    if larger.outcome.family_name == "ordinal" and smaller.classes not in (larger.classes, larger.classes[::-1]):
        raise DataError("Both models must have the same grades, in the same order. Fit both to one target.")
    if (smaller.method == "firth") != (larger.method == "firth") or "penalized" in (smaller.method, larger.method):
        raise DataError("Both models must be fitted the same way, and without a penalty.")
    if not (smaller.run.converged and larger.run.converged):
        raise DataError("Both models must have converged. Fit them with solver='auto'.")
    same_rows = np.allclose(sum(smaller.outcome.counts), sum(larger.outcome.counts))
    if not same_rows or (
        not np.isclose(smaller.goodness.null_deviance, larger.goodness.null_deviance)
        and smaller.intercept == larger.intercept
    ):
        raise DataError(
            f"The models differ in their rows ({smaller.n_rows:,} and {larger.n_rows:,}), target or offset. Remove the "
            "rows that are incomplete for either, and fit both again."
        )
    df, by_name = larger.goodness.rank - smaller.goodness.rank, set(smaller.names) <= set(larger.names)
    if smaller.absorbed or larger.absorbed:
        _require_absorbed_nested(smaller, larger, data, y, given)
        return pd.Series(chi_squared_test(2 * (larger.goodness.loglik - smaller.goodness.loglik), df))
    if data is None:
        if not by_name or {smaller.method, larger.method} != {"mle"}:
            raise DataError(
                "These models cannot be compared by their log-likelihoods alone. Pass the training data too."
            )
        return pd.Series(chi_squared_test(2 * (larger.goodness.loglik - smaller.goodness.loglik), df))
    with refitting(larger, data, y, dict(given)) as refit, refitting(smaller, data, y, dict(given)) as small:
        objective = refit.objective()
        if "strata" not in larger.roles:
            _require_nested(objective, small, refit)
        elif not by_name:
            raise DataError("With strata, the smaller model must have some of the larger one's own columns.")
        if larger.method == "firth":
            if not by_name:
                raise DataError("For Firth's test, the smaller model must have some of the larger one's own columns.")
            tested = frozenset(larger.positions([name for name in larger.names if name not in set(smaller.names)]))
            return pd.Series(Submodels(refit).test(frozenset(), tested))
        losses = [each.estimate(each.objective()).result.loss for each in (small, refit)]
    return pd.Series(chi_squared_test(2 * (losses[0] - losses[1]), df))


def _require_absorbed_nested(smaller: Fitted, larger: Fitted, data: Any, y: Any, given: dict[str, Any]) -> None:
    factors = [set(own.absorbed.factors if own.absorbed else ()) for own in (smaller, larger)]
    if not (set(smaller.encoder.column_names()) <= set(larger.names) and factors[0] <= factors[1]):
        raise DataError(
            "With absorbed factors, the smaller model must have some of the larger one's columns and factors."
        )
    if any(own.absorbed and own.absorbed.is_corrected for own in (smaller, larger)):
        raise DataError("A corrected estimate is no maximum. Fit without bias_correction, or use lr_tests.")
    for own in (smaller, larger) if data is not None else ():
        training_rows(own, data, y, dict(given))


def _require_nested(objective: Objective, small: RefitWithRows, large: RefitWithRows) -> None:
    """A random score of the smaller model must be one that the larger can give."""
    coefficients = small.model.estimates * np.random.default_rng(0).uniform(1, 2, small.model.estimates.shape)
    coefficients, objective = coefficients.reshape(len(coefficients), -1).sum(axis=1), objective.on_columns()
    scores = linear_scores(small.rows.columns, coefficients)
    if np.array_equal(small.rows.positions, large.rows.positions):
        rows, unshifted = objective.source.all_rows(), objective.without_offset()
        inverse = exact_inverse(unshifted, position(np.zeros(objective.size)))
        left: Array = scores
        for _ in range(2):
            left = left - rows.times(inverse.solve(rows.transposed_times(rows.row_weights * left / 4)))
        if np.abs(left).max() <= 1e-6 * np.abs(scores).max():
            return
    raise DataError("Neither model is a special case of the other, so a likelihood ratio does not apply. Compare AICs.")
