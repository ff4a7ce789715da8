"""Folds and resamples learn their own bins, and so have columns of their own."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from logitkit.design.encoder import ArrayEncoder, TableEncoder
from logitkit.design.problem import unpenalized_objective
from logitkit.design.subsets import rebinned
from logitkit.engine.objective.objective import Objective
from logitkit.engine.source.block import Block
from logitkit.errors import OptionError
from logitkit.inference.cross_validation import Fold, Scores, cross_validate
from logitkit.inference.estimate import Estimate

from .options import Options
from .penalized import Fits


def scores_with_own_bins(objective: Objective, fits: Fits, alphas: list[float]) -> Scores:
    if not fits.training.rows.is_whole:
        raise OptionError(
            "Each fold learns its own bins, which needs all the rows in memory. Allow more with memory= (--memory), "
            "or give alpha as a number."
        )
    named: dict[str, Any] = {
        "penalty_factors": fits.plan.named_factors() or None,
        "bounds": fits.plan.named_bounds() or None,
    }
    options, folds = by_term(replace(fits.options, **named), fits.training.encoder), fits.folds(objective)
    own_fits: dict[int, Fits] = {}

    def rebuilt(number: int) -> tuple[Objective, Fold]:
        sides = [objective.source.reweighted(side).all_rows() for side in folds[number]]
        if not 0 < sides[0].labels @ sides[0].row_weights < sides[0].row_weights.sum():
            return objective, folds[number]  # It lacks a class, and will have no say.
        own_fits[number] = Fits(training := rebinned(fits.training, sides[0].labels, sides[0].weights), options)
        fold = Fold(*(partial(_as_in, whole=side) for side in sides))
        return unpenalized_objective(training, objective.source.workers.alone()), fold

    def fit_path(number: int, rows: Objective) -> Iterator[Estimate]:
        return own_fits.pop(number).along(rows, alphas)

    return cross_validate(objective, folds, fit_path, rebuilt)[0]


def _as_in(block: Block, whole: Block) -> Block:
    rows = slice(block.first_row, block.first_row + block.labels.size)
    return replace(block, labels=whole.labels[rows], weights=whole.row_weights[rows])


def by_term(options: Options, encoder: ArrayEncoder | TableEncoder) -> Options:
    """From penalty factors and bounds by column to the same by term, wherever a term's columns change with its bins."""
    if not isinstance(encoder, TableEncoder):
        return options
    columns = encoder.column_names()
    learnt = {
        name
        for name in encoder.binned
        if encoder.factors[name].levels and not encoder.factors[name].expression.settings["cuts"]
    }

    def merged(by_column: Mapping[str, Any] | None) -> dict[str, Any] | None:
        result = dict(by_column or {})
        for term, places in encoder.term_columns():
            values = set() if learnt.isdisjoint(term.factors) else {result.pop(columns[at], None) for at in places}
            if len(values) > 1:
                raise OptionError(
                    f"The bins of {term.name!r} change in each fold and resample, so one bin cannot have a bound or a "
                    "penalty factor of its own. Give it to the whole term, or fix the bins with cuts=."
                )
            if values - {None}:
                result[term.name] = values.pop()
        return result or None

    return replace(options, penalty_factors=merged(options.penalty_factors), bounds=merged(options.bounds))
