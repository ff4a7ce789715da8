"""One arrangement for data that comes in parts, so that all its blocks have the same columns."""

from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.threads import Workers

from .arrange import dense_center, readable
from .base import Matrix
from .compression import Plan, Survey, as_matrix, without_repeats
from .dense import DenseMatrix, LargeDenseMatrix
from .side_by_side import SideBySide

#: The centre is the median of so many parts' medians.
_MOST_MEDIANS = 63


class ColumnSummary(NamedTuple):
    """What some parts show of the columns."""

    medians: list[Array]
    survey: Survey | None

    @classmethod
    def of(cls, dense: Array | None, sparse: Any, weights: Array | None) -> ColumnSummary:
        counts = dense is not None and len(dense) and (weights is None or weights.any())
        survey = None if sparse is None else Survey.of(as_matrix(sparse))
        if survey and survey.repeats:
            survey = Survey.of(as_matrix(without_repeats(sparse)))._replace(repeats=True)
        return cls([dense_center(dense, weights)] if dense is not None and counts else [], survey)

    def merged(self, other: ColumnSummary) -> ColumnSummary:
        survey = self.survey and other.survey and self.survey.merged(other.survey)
        return ColumnSummary((self.medians + other.medians)[:_MOST_MEDIANS], survey)


class ColumnLayout(NamedTuple):
    dense_center: Array
    plan: Plan | None
    repeats: bool

    @classmethod
    def of(cls, summary: ColumnSummary, centered: bool) -> ColumnLayout:
        medians, survey = summary
        center = np.sort(medians, axis=0)[len(medians) // 2] * centered if medians else np.empty(0)
        return cls(center, survey and Plan.of(survey, centered), bool(survey and survey.repeats))

    @property
    def order(self) -> Array:
        split = self.dense_center.size
        return np.concatenate([np.arange(split), *([self.plan.order + split] if self.plan else [])])

    @property
    def center(self) -> Array:
        return np.append(self.dense_center, self.plan.center if self.plan else [])

    def matrix(self, dense: Array | None, sparse: Any) -> Matrix:
        left = LargeDenseMatrix(readable(dense), self.dense_center) if dense is not None and dense.shape[1] else None
        if not self.plan:
            assert dense is not None
            return left or DenseMatrix(np.empty(dense.shape))
        right = self.plan.apply(as_matrix(without_repeats(sparse) if self.repeats else sparse), Workers(1))
        return SideBySide(left, right) if left else right
