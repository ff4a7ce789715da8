"""From training rows to the objective that solvers and statistics work on. Of several classes, all are free."""

from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from .arrays import Array
from .design.rows import Rows
from .design.training import Training
from .families.base import Family
from .matrix.arrange import arrange
from .matrix.base import Matrix
from .objective.layout import ParameterLayout
from .objective.objective import Objective
from .source.base import Source
from .source.block import Block
from .source.memory import MemorySource
from .threads import Workers

if TYPE_CHECKING:
    from .matrix.blueprint import Blueprint

#: As `Training.weight_unit` and `Training.class_factors`.
_Weighting = tuple[float | None, Array | None]


def unpenalized_objective(training: Training, workers: Workers, centered: bool = True) -> Objective:
    outcome, centered = training.outcome, centered and training.intercept
    family, weighting = outcome.family, (training.weight_unit, training.class_factors)
    source: Source
    if training.rows.is_whole:
        rows = training.rows.fold(lambda rows: rows)
        matrix, order, center = arrange(rows.columns.dense, rows.columns.sparse, rows.weights, centered, workers)
        source = MemorySource.cut(family.prepared(_block(rows, matrix, weighting)), workers)
        positions = rows.columns.positions
    else:
        source, order, center, positions = _parted(training, family, weighting, centered, workers)
    order = order if positions is None else positions[order]
    layout = ParameterLayout.of(order, center, family.n_outputs, family.n_auxiliary)
    counts = (
        outcome.counts if family.has_classes else [training.total_weight - outcome.event_count, outcome.event_count]
    )
    return Objective.unpenalized(source, family, layout, np.array(counts), training.intercept)


def _block(rows: Rows, matrix: Matrix, weighting: _Weighting) -> Block:
    values, weights, (weight_unit, class_factors) = rows.values, rows.weights, weighting
    extras: dict[str, Array] = {role: values[role] for role in ("cluster", "strata") if role in values}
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
    from .matrix.blueprint import Blueprint, Sighting
    from .source.parted import PartedSource

    sighting, sizes, positions = training.rows.fold(
        lambda part: (Sighting.of(*part.columns[:2], part.weights), [part.labels.size], part.columns.positions),
        lambda one, other: (one[0].merged(other[0]), one[1] + other[1], one[2]),
    )
    blueprint = Blueprint.of(sighting, centered)
    firsts = [end - size if size else None for size, end in zip(sizes, accumulate(sizes))]
    blocks = training.rows.zipped(partial(_placed_block, blueprint=blueprint, weighting=weighting), firsts).map(
        family.prepared
    )
    source = PartedSource(blocks.kept(training.is_cheap and not blueprint.plan), workers)
    return source, blueprint.order, blueprint.center, positions


def _placed_block(rows: Rows, first_row: int, blueprint: "Blueprint", weighting: _Weighting) -> Block:
    return replace(_block(rows, blueprint.matrix(*rows.columns[:2]), weighting), first_row=first_row)
