"""Stepwise search over whole terms, on one set of rows. By AIC or BIC it makes the moves of R's `step`."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from logitkit import progress
from logitkit.arrays import Array
from logitkit.design.subsets import sub_encoder, with_flags, with_terms
from logitkit.design.training import Training
from logitkit.engine.solvers.many import COLD, minimize_many, near
from logitkit.errors import SeparationError
from logitkit.model.records import Goodness, Search, Step
from logitkit.model.wald import chi_squared_test
from logitkit.threads import Workers

from .findings import is_too_wide, too_wide
from .job import batch_of, least_loss, on_all_rows, suits_batch
from .options import Options

Terms = frozenset[int]


class _Fit(NamedTuple):
    terms: Terms
    loss: float
    rank: int
    #: If the small loop solved it: its columns of the batch, and its intercept and their coefficients.
    solution: tuple[Array, Array] | None = None


class Stepwise:
    def __init__(self, training: Training, search: Search, options: Options, n_observations: float) -> None:
        self.training, self.encoder, self.search, self.options = training, training.table_encoder, search, options
        self.n_observations, self.cost = n_observations, math.log(n_observations) if search.criterion == "bic" else 2
        terms = {at: set(term.factors) for at, term in enumerate(self.encoder.terms) if not self.encoder.is_flag(term)}
        #: Each term's margins: the other terms that it holds.
        self.margins = {at: {other for other in terms if terms[other] < own} for at, own in terms.items()}
        self.has_products = any(len(own) > 1 for own in terms.values())
        self.columns = [own for _, own in self.encoder.term_columns()]
        self.batch = batch_of(training, is_centered=True) if suits_batch(training, options) else None
        self.solved: dict[Terms, _Fit] = {}

    def run(self) -> tuple[Terms, list[Step]]:
        search, terms = self.search, frozenset(self.margins)
        if search.direction == "forward":
            terms = frozenset(search.keep).union(*(self.margins[at] for at in search.keep))
        elif is_too_wide(self.training):
            cause = too_wide(self.training).partition(" Add a")[0]
            raise SeparationError(f"{cause} Start from the smallest model, with direction='forward' (--direction).")
        with Workers(self.options.threads) as self.workers:
            self._solve([terms], None)
            current, visited = self.solved[terms], {terms}
            steps = [self._step("start", "", current, current)]
            while (following := self._best_move(current)) and following.terms not in visited:
                (at,) = following.terms ^ current.terms
                steps.append(
                    self._step(
                        "drop" if at in current.terms else "add", self.encoder.terms[at].name, current, following
                    )
                )
                visited.add((current := following).terms)
                progress.report(f"Selecting, step {len(steps):,}")
        return current.terms, steps

    def _best_move(self, current: _Fit) -> _Fit | None:
        terms, search = current.terms, self.search
        held = set(search.keep).union(*(self.margins[at] for at in terms))
        drops = [terms - {at} for at in sorted(terms - held) if search.direction != "forward"]
        lacking = [at for at, margins in self.margins.items() if at not in terms and margins <= terms]
        adds = [terms | {at} for at in lacking if search.direction != "backward"]
        self._solve([own for own in drops + adds if not self._is_hopeless(own, current)], current)
        smaller, larger = ([self.solved[own] for own in moves if own in self.solved] for moves in (drops, adds))
        if idle := [fit for fit in smaller if fit.rank == current.rank]:  # As in R, these go first, from the last.
            return idle[-1]
        larger = [fit for fit in larger if fit.rank > current.rank]
        if search.criterion != "p":
            best = min(smaller + larger, key=self._criterion, default=current)
            return best if self._criterion(best) < self._criterion(current) - 1e-7 else None
        weakest = max(smaller, key=lambda fit: _test(fit, current)["p"], default=None)
        if weakest and _test(weakest, current)["p"] > search.p_value:
            return weakest
        strongest = min(larger, key=lambda fit: (_test(current, fit)["p"], fit.loss), default=None)
        return strongest if strongest and _test(current, strongest)["p"] <= search.p_value else None

    def _criterion(self, fit: _Fit) -> float:
        return 2 * fit.loss + self.cost * fit.rank

    def _is_hopeless(self, terms: Terms, current: _Fit) -> bool:
        """A model fits no better than one that holds it. If that has independent columns, so has this."""
        if self.search.criterion == "p" or terms in self.solved or (chosen := self._chosen(terms)) is None:
            return False
        most = (self._criterion(current) - self.cost * (chosen.size + 1)) / 2
        return any(fit.loss > most and fit.solution and terms < fit.terms for fit in self.solved.values())

    def _chosen(self, terms: Terms) -> Array | None:
        """Their columns in the batch, unless leaving out the others changes how some are coded."""
        if self.batch is None:
            return None
        kept = with_flags(self.encoder, terms)
        if self.has_products and sub_encoder(self.training, terms).terms != [self.encoder.terms[at] for at in kept]:
            return None
        return np.array([column for at in kept for column in self.columns[at]], np.intp)

    def _solve(self, models: list[Terms], current: _Fit | None) -> None:
        models = [terms for terms in models if terms not in self.solved]
        chosen = {terms: own for terms in models if (own := self._chosen(terms)) is not None}
        if chosen and (batch := self.batch):
            start = COLD
            if current and current.solution:
                slopes = np.zeros(len(batch.columns))
                slopes[current.solution[0]] = current.solution[1][1:]
                eta = current.solution[1][0] + slopes @ batch.columns + (batch.offset if batch.offset.size else 0)
                start = near(batch, eta, slopes.size)
            for width in {own.size for own in chosen.values()}:
                alike = [terms for terms, own in chosen.items() if own.size == width]
                problems = on_all_rows(batch, np.array([chosen[terms] for terms in alike]))
                found = minimize_many(problems, self.options.accuracy, self.workers, start)
                for terms, loss, estimates in zip(alike, found.loss.tolist(), found.estimates):
                    if math.isfinite(loss):
                        self.solved[terms] = _Fit(terms, loss, width + 1, (chosen[terms], estimates))
        for terms in (terms for terms in models if terms not in self.solved):
            training = with_terms(self.training, terms)
            if current is None or not is_too_wide(training):
                with progress.listening(None):
                    self.solved[terms] = _Fit(terms, *least_loss(training, self.options))

    def _step(self, action: Literal["start", "drop", "add"], term: str, before: _Fit, after: _Fit) -> Step:
        test = _test(*sorted((before, after), key=lambda fit: len(fit.terms)))
        fit = Goodness.of(after.loss, 0, after.rank, self.n_observations, *self.training.grouped_constants)
        figures: Any = fit.deviance, fit.aic, fit.bic
        return Step(action, term, int(test["df"]), test["p"] if test["df"] else None, *figures)


def _test(smaller: _Fit, larger: _Fit) -> dict[str, float]:
    return chi_squared_test(2 * (smaller.loss - larger.loss), larger.rank - smaller.rank)
