"""Wald tests by term, and of each curve against a straight line.

They are of type II, as `lr_tests` are: a term is tested as if the interactions that hold it were 0. The statistic is
then that of the term with those interactions, less that of the interactions alone.
"""

import math
from collections.abc import Iterator
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from logitkit.arrays import Array
from logitkit.design.bases import BASES
from logitkit.design.encoder import ArrayEncoder, Factor, TableEncoder
from logitkit.model.estimability import dependences
from logitkit.model.fitted import Fitted
from logitkit.model.wald import chi_squared_test, quadratic_form

if TYPE_CHECKING:
    import pandas as pd

_MOST = 1000


def wald_tests(model: Fitted) -> pd.DataFrame:
    import pandas as pd

    tests = dict(term_tests(model))
    return pd.DataFrame(list(tests.values()), list(tests), ["chisq", "df", "p", *["F"] * bool(model.design_df)])


def term_tests(model: Fitted, of: int | None = None) -> Iterator[tuple[str, dict[str, float]]]:
    """A test is NaN where the data does not determine it, or the model lacks the covariance. `of` picks one class."""
    tests, terms, encoder = _Tests(model, of), model.terms, model.encoder
    products = [own for own in terms if len(own[0]) > 1]
    for at, (factors, places) in enumerate(terms):
        higher = [place for others, own in products if set(factors) < set(others) for place in own]
        lower = (
            {place for others, own in terms if set(others) < set(factors) for place in own} if factors[1:] else set()
        )
        yield (name := ":".join(factors)), tests.of(places, higher, lower)
        if len(places) <= _MOST and (bends := _bends(encoder, at)).size:
            yield f"{name} (non-linear)", tests.of(places, higher, lower, bends)


class _Tests:
    def __init__(self, model: Fitted, of: int | None) -> None:
        self._model, self._errors, self._aliases = model, model.require_errors(), dependences(model)
        # Identical columns share one effect, and are as confounded as any other dependence.
        for first, *copies in map(model.positions, model.findings.repeated):
            self._aliases = self._aliases | {copy: [first] for copy in copies}
        self._classes = np.s_[:] if of is None else np.s_[of : of + 1]
        self._redundant = set(model.positions(model.redundant))
        self._separated = set(model.positions(model.separated if model.method != "firth" else []))

    def of(
        self, own: list[int], higher: list[int], lower: set[int], combinations: Array | None = None
    ) -> dict[str, float]:
        """That the term at the places `own` is 0, or that some `combinations` of it are."""
        higher, design_df = [place for place in higher if place not in self._redundant], self._model.design_df
        if not own:
            return chi_squared_test(0, 0, design_df)
        if not self._is_possible(own, higher, lower):
            df = len(own if combinations is None else combinations) * len(self._parameters(own))
            return chi_squared_test(math.nan, df, design_df)
        from scipy.linalg import block_diag

        combinations = np.eye(len(own)) if combinations is None else combinations
        chisq, df = self._statistic(own + higher, block_diag(combinations, *[1.0] * len(higher)))
        less, fewer = self._statistic(higher, np.eye(len(higher))) if higher else (0, 0)
        return chi_squared_test(chisq - less, df - fewer, design_df)

    def _is_possible(self, own: list[int], higher: list[int], lower: set[int]) -> bool:
        places, errors = set(own + higher), self._errors
        # A dependence that joins the term to an unrelated one leaves open which of them has the effect.
        is_confounded = any(
            (pivot in places) != (other in places) and (other in own or (pivot in own and other not in lower))
            for pivot, others in self._aliases.items()
            for other in others
        )
        is_kept = not errors.kept or np.isin(self._parameters(list(places)), errors.kept).all()
        has_covariance = errors.root is not None and len(places) <= _MOST and is_kept
        return bool(has_covariance and not is_confounded and self._separated.isdisjoint(places))

    def _parameters(self, places: list[int]) -> Array:
        """With a row for each class that is tested."""
        return self._model.coefficient_places(places).reshape(-1, len(places))[self._classes]

    def _statistic(self, places: list[int], combinations: Array) -> tuple[float, int]:
        columns, model = self._parameters(places), self._model
        rows = np.zeros((len(columns) * len(combinations), model.parameters.size))
        rows[:, columns.ravel()] = np.kron(np.eye(len(columns)), combinations)
        return quadratic_form(rows @ model.parameters, model.combined_root(rows))


def _bends(encoder: ArrayEncoder | TableEncoder, at: int) -> Array:
    """The combinations of the term's coefficients that are 0 where each of its curves is a straight line."""
    if isinstance(encoder, ArrayEncoder) or all(
        (encoder.factors[own].width or 0) < 2 for own in encoder.terms[at].factors
    ):
        return np.empty((0, 0))
    from scipy.linalg import block_diag, null_space

    straight = [
        reduce(np.kron, [_straight(encoder.factors[name], reduced) for name, reduced in reversed(coding.items())])
        for coding in encoder.terms[at].products
    ]
    return np.asarray(null_space(block_diag(*straight).T).T)


def _straight(factor: Factor, reduced: bool) -> Array:
    """As columns, the coefficients that make it a straight line; for any but a curve, all."""
    size, expression = factor.size(reduced), factor.expression
    if not factor.width or expression.operation in ("poly", "rcs", "ns"):
        return np.eye(size, 1 if factor.width else size)
    x = np.interp(np.linspace(0, 1, 20 * size), np.linspace(0, 1, len(expression.learnt)), expression.learnt)
    basis = BASES[expression.operation].apply(x, expression.learnt, expression.settings)[:, :size]
    line = np.linalg.lstsq(np.column_stack([np.ones(x.size), basis]), (x - x.mean()) / x.std())[0][1:]
    # A basis that spans the constant may also be flat.
    return np.column_stack([line, np.ones(size)]) if factor.spans_constant and not reduced else line[:, None]
