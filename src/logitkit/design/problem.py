"""From training rows to the objective that solvers and statistics work on. Of several classes, all are free."""

from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.families.base import Family
from logitkit.engine.matrix.arrange import arrange
from logitkit.engine.objective.layout import ParameterLayout
from logitkit.engine.objective.objective import Objective
from logitkit.engine.source.base import Source
from logitkit.engine.source.block import Block
from logitkit.engine.source.memory import MemorySource
from logitkit.threads import Workers

from .rows import Rows
from .training import Training

if TYPE_CHECKING:
    from logitkit.engine.matrix.column_layout import ColumnLayout

_EXTRAS = "cluster", "second_cluster", "strata", "psu_scale", "stratum_scale"
#: As `Training.weight_unit` and `Training.class_factors`.
_Weighting = tuple[float | None, Array | None]


def unpenalized_objective(training: Training, workers: Workers, centered: bool = True) -> Objective:
    outcome, centered = training.outcome, centered and training.intercept
    family, weighting = outcome.family, (training.weight_unit, training.class_factors)
    source: Source
    if training.rows.is_whole:
        rows = training.rows.whole
        matrix, order, center = arrange(rows.columns.dense, rows.columns.sparse, rows.weights, centered, workers)
        source = MemorySource.cut(family.prepared(block_of(rows, matrix, weighting)), workers)
        positions = rows.columns.positions
    else:
        source, order, center, positions = _parted(training, family, weighting, centered, workers)
    order = order if positions is None else positions[order]
    layout = ParameterLayout.of(order, center, family.n_outputs, family.n_auxiliary)
    counts = (
        outcome.counts if family.has_classes else [training.total_weight - outcome.event_count, outcome.event_count]
    )
    return Objective.unpenalized(source, family, layout, np.array(counts), training.intercept)


def block_of(rows: Rows, matrix: Any, weighting: _Weighting) -> Block:
    values, weights, (weight_unit, class_factors) = rows.values, rows.weights, weighting
    extras: dict[str, Array] = {role: values[role] for role in _EXTRAS if role in values}
    if class_factors is not None:
        extras["copies"] = values["weights"] / class_factors[rows.labels]
    elif weight_unit is None and "weights" in values:
        extras["copies"] = values["weights"]
    if weight_unit and weights is not None:
        weights = weights * weight_unit
    return Block(matrix, rows.labels, weights, values.get("offset"), extras=extras)


def _parted(
    training: Training, family: Family, weighting: _Weighting, centered: bool, workers: Workers
) -> tuple[Source, Array, Array, Array | None]:
    from logitkit.engine.matrix.column_layout import ColumnLayout, ColumnSummary
    from logitkit.engine.source.parted import PartedSource

    summary, sizes, positions = training.rows.fold(
        lambda part: (ColumnSummary.of(*part.columns[:2], part.weights), [part.labels.size], part.columns.positions),
        lambda one, other: (one[0].merged(other[0]), one[1] + other[1], one[2]),
    )
    column_layout = ColumnLayout.of(summary, centered)
    firsts = [end - size if size else None for size, end in zip(sizes, accumulate(sizes))]
    blocks = training.rows.zipped(partial(_placed_block, column_layout=column_layout, weighting=weighting), firsts).map(
        family.prepared
    )
    source = PartedSource(blocks.kept(training.is_cheap and not column_layout.plan), workers)
    return source, column_layout.order, column_layout.center, positions


def _placed_block(rows: Rows, first_row: int, column_layout: ColumnLayout, weighting: _Weighting) -> Block:
    return replace(block_of(rows, column_layout.matrix(*rows.columns[:2]), weighting), first_row=first_row)
