"""Give the categories of all parts of the data one list of levels."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from logitkit.data.tables.categories import Categories
from logitkit.engine.source.parts import Parts

from .rows import Rows

_FEW_LEVELS = 1000


def with_common_levels(
    parts: Parts[Rows], keys: Collection[Any], name_levels: Callable[[Any, list[Any]], Categories]
) -> Parts[Rows]:
    """Recode these categories of every part. `name_levels` turns one's distinct cells into codes and levels."""
    seen: dict[Any, dict[Any, None]] = {}
    for found in parts.few_at_a_time(
        lambda rows: {key: own.levels for key, own in rows.categories.items() if key in keys}
    ):
        for key, cells in found.items():
            seen.setdefault(key, {}).update(dict.fromkeys(cells))
    named = {key: name_levels(key, list(cells)) for key, cells in seen.items()}
    codes = {key: dict(zip(cells, named[key].codes.tolist())) for key, cells in seen.items()}
    # A part must not carry all the levels, nor look many up at each visit.
    coded = parts.map(partial(_coded, codes=codes)).kept(is_cheap=sum(map(len, codes.values())) <= _FEW_LEVELS)
    return coded.map(partial(_with_levels, levels={key: own.levels for key, own in named.items()}))


def _coded(rows: Rows, codes: dict[Any, dict[Any, int]]) -> Rows:
    own = rows.categories
    lookups = {key: np.array([*map(codes[key].get, own[key].levels), -1], np.int32) for key in codes}
    return rows.with_categories({key: Categories(lookup[own[key].codes], []) for key, lookup in lookups.items()})


def _with_levels(rows: Rows, levels: dict[Any, list[Any]]) -> Rows:
    own = rows.categories
    return rows.with_categories({key: own[key]._replace(levels=levels[key]) for key in levels})
