"""A formula's coefficients as effects that depend on no reference level, origin or unit.

The score is a sum of components, one for each set of factors that occurs in a product or within one. A component has
an effect for every level of its categories, per natural unit of its centred numbers. That is more effects than there
are coefficients: a component may hand what all levels of a category share down to the one without that category.
"""

from collections import defaultdict
from collections.abc import Mapping
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse

from logitkit.arrays import Array

from .encoder import Factor, TableEncoder

Names = tuple[str, ...]
#: A matrix by its entries' rows, columns and values, and its shape. SciPy's own take longer to make than to use.
_Entries = tuple[Array, Array, Array, int, int]


def effect_matrices(encoder: TableEncoder, units: Array, crossed: Mapping[str, tuple[Array, Array]]) -> tuple[Any, Any]:
    """T and U, where `T @ coef + U @ z` are the effects that give the same score as `coef`, for any z.

    `units` are the columns' own, and `crossed` has the means and units of the numbers that are in a product.
    """
    factors, starts, size = encoder.factors, dict[Names, int](), 0
    blocks: dict[str, list[tuple[int, int, _Entries]]] = defaultdict(list)
    for coding, columns in encoder.product_columns():
        own = slice(columns.start + 1, columns.stop + 1)
        scales = {name: crossed.get(name, (0.0, units[own] if len(coding) == 1 else 1.0)) for name in coding}
        for kept in product(*([True, False] if len(coding) > 1 else [True] for _ in coding)):
            if names := tuple(sorted(name for name, is_kept in zip(coding, kept) if is_kept)):
                if names not in starts:
                    starts[names], size = size, size + int(np.prod([factors[name].size(False) for name in names]))
                blocks["T"].append((starts[names], own.start, _share(factors, coding, names, scales)))
    n_shifts = 0
    for names, start in starts.items():
        for category in (name for name in names if factors[name].spans_constant):
            lower = tuple(name for name in names if name != category)
            handed = _handed_down(factors, names, category, True)
            blocks["U"].append((start, n_shifts, handed))
            if lower:
                blocks["U"].append((starts[lower], n_shifts, _handed_down(factors, names, category, False)))
            n_shifts += handed[4]
    return _assembled(blocks["T"], (size, units.size)), _assembled(blocks["U"], (size, n_shifts))


def _share(factors: Mapping[str, Factor], coding: dict[str, bool], names: Names, scales: dict[str, Any]) -> _Entries:
    """What a product's coefficients give the component with these of its factors."""
    axes = {}
    for name, reduced in coding.items():
        factor, (mean, unit) = factors[name], scales[name]
        count, width = factor.size(False), factor.size(reduced)
        own = np.arange(width)
        if not factor.spans_constant:
            values = np.broadcast_to(unit if name in names else mean, width)
            axes[name] = (own, own, values, count, width) if name in names else (0 * own, own, values, 1, width)
        elif name in names:  # So that the difference of any two levels has the prior of a 0/1 column.
            axes[name] = own + reduced * (own >= factor.reference), own, np.full(width, np.sqrt(2)), count, width
        else:
            axes[name] = own[:0], own[:0], np.empty(0), 1, width
    # The rows run through the factors in sorted order, and the columns in the product's own.
    rows, _, values, n_rows, n_columns = _kron([axes[name] for name in sorted(coding)])
    strides = dict(zip(coding, np.cumprod([1, *(axes[name][4] for name in coding)])))
    columns = reduce(np.add.outer, [axes[name][1] * strides[name] for name in sorted(coding)]).ravel()
    return rows, columns, values, n_rows, n_columns


def _handed_down(factors: Mapping[str, Factor], names: Names, category: str, is_giver: bool) -> _Entries:
    """Leaving out the first level of each earlier category keeps the shifts independent."""
    axes = []
    for name in names:
        factor, count = factors[name], factors[name].size(False)
        scale = np.sqrt(2) if factor.spans_constant else 1.0
        if name != category:
            skipped = int(factor.spans_constant and name < category)
            own = np.arange(count - skipped)
            axes.append((own + skipped, own, np.full(own.size, scale), count, own.size))
        elif is_giver:
            axes.append((np.arange(count), np.zeros(count, int), np.full(count, -scale), count, 1))
    return _kron(axes)


def _kron(axes: list[Any]) -> _Entries:
    def pair(one: _Entries, other: _Entries) -> _Entries:
        rows, columns = (np.add.outer(one[side] * other[side + 3], other[side]).ravel() for side in (0, 1))
        return rows, columns, np.outer(one[2], other[2]).ravel(), one[3] * other[3], one[4] * other[4]

    return reduce(pair, axes)


def _assembled(blocks: list[tuple[int, int, _Entries]], shape: tuple[int, int]) -> Any:
    if not blocks:
        return sparse.csr_array(shape)
    parts = ((own[0] + top, own[1] + left, own[2]) for top, left, own in blocks)
    rows, columns, values = map(np.concatenate, zip(*parts))
    return sparse.csr_array((values, (rows, columns)), shape)
