"""One side of a random split of the rows, which depends on the rows and the seed alone.

The rows are lined up class by class, and the line is cut into as many equal runs as rows are to be held out. Each run
gives one random row. A row's place in the line does not depend on how the data is cut into parts.
"""

from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from logitkit.arrays import random_by_key
from logitkit.engine.source.parts import Parts

from .dataset import Dataset
from .tables.categories import Categories

if TYPE_CHECKING:
    from .tables.table import Table


class Holdout(NamedTuple):
    """The target and roles must be columns of the data."""

    data: Any
    share: float
    seed: int
    is_test: bool
    #: Names a table's target. If that is a column, each of its values is split in the same proportion.
    target: Callable[[Table], str]

    def side(self, datasets: Parts[Dataset]) -> Parts[Dataset]:
        by_part, totals = list(datasets.each(self._class_sizes)), Counter[str]()
        for sizes in by_part:
            totals.update(sizes)
        names = sorted(totals)
        next_places, firsts = Counter(dict(zip(names, accumulate(map(totals.__getitem__, names), initial=0)))), []
        for sizes in by_part:
            firsts.append([next_places[name] for name in sizes])
            next_places.update(sizes)
        return datasets.zipped(partial(self._side_of, n_rows=totals.total()), firsts)

    def _class_sizes(self, dataset: Dataset) -> dict[str, int]:
        classes = self._classes(dataset)
        return dict(zip(map(repr, classes.levels), classes.totals().tolist()))

    def _side_of(self, dataset: Dataset, firsts: list[int], n_rows: int) -> Dataset:
        """`firsts` are the places in the line of the part's first row of each class."""
        classes = self._classes(dataset)
        order, sizes = np.argsort(classes.codes, kind="stable"), classes.totals()
        places = np.arange(order.size) + np.repeat(firsts - (sizes.cumsum() - sizes), sizes)
        n_runs = max(round(n_rows * self.share), 1)
        runs = places * n_runs // max(n_rows, 1)
        starts, ends = (-(-own * n_rows // n_runs) for own in (runs, runs + 1))
        is_held_out = places == starts + random_by_key(runs, self.seed) % (ends - starts)
        return dataset.take(np.sort(order[is_held_out == self.is_test]))

    def _classes(self, dataset: Dataset) -> Categories:
        """A missing target is a class too."""
        table = dataset.table
        if dataset.labels is not None:
            levels, codes = np.unique(dataset.labels, return_inverse=True)
            return Categories(codes, levels.tolist())
        if table and table.has(name := self.target(table)):
            cells = table.cells(name)
            return Categories(cells.codes + 1, [None, *cells.levels])
        return Categories(np.zeros(dataset.n_rows, np.int8), [None])
