"""Changes that must not matter. Each gives the changed case, or `None` where the promises allow it to matter."""

from dataclasses import replace

import numpy as np

from .cases import CATEGORIES
from .forms import FILES, TABLES

#: Every threshold of size or cost, and a value that puts small data on its other side.
THRESHOLDS = {
    "engine.kernels.tiers.mode": "always",
    "engine.solvers.small.MOST_CELLS": 0,
    "engine.solvers.many.CHUNK_CELLS": 1,
    "fitting.job.MOST_CELLS": -1,
    "engine.source.panel.RUN_ROWS": 10,
    "engine.solvers.absorbing.PATIENCE": 0,
    "engine.solvers.absorbing._MANY_LEVELS": 0,
    "engine.matrix.arrange.SMALL_CELLS": 0,
    "engine.matrix.arrange._FEW_LEVELS": 0,
    "engine.matrix.arrange._SPARSE_BELOW": 0.9,
    "engine.matrix.arrange._DENSE_ABOVE": 1.0,
    "engine.matrix.dense._FEW_COLUMNS": 0,
    "engine.source.memory.BLOCK_ENTRIES": 1 << 9,
    "engine.source.memory.THREAD_ENTRIES": 1,
    "engine.source.memory.PLAIN_ROWS": 37,
    "engine.source.base.Source.pass_is_cheap": False,
    "engine.solvers.cholesky.SAMPLING_COST": 0,
    "engine.solvers.cholesky._TRIVIAL_COST": 0,
    "engine.solvers.path._FEW": 0,
    "engine.solvers.path._BATCH": 2,
    "engine.matrix.arrange._COPIED_CELLS": 0,
    "engine.matrix.dense._TILE_ROWS": 23,
    "postestimation.likelihood_tests._FEW_COLUMNS": 0,
    "postestimation.effects._FEW_LEVELS": 1,
    "model.prediction._LARGE_CELLS": 0,
}


def _used(case):
    return [name for name in CATEGORIES if any(name in term.replace(":", " ").split() for term in case.terms)]


def reference_levels(case, random):
    if "alpha" in case.options:
        return None
    rows = case.data.dropna()
    reference = {name: random.choice(rows[name].to_numpy()) for name in _used(case)}
    reference |= (
        {"y": int(random.integers(3))} if "multinomial" in case.options and "bounds" not in case.options else {}
    )
    return replace(case, options=case.options | {"reference": reference})


def level_names(case, random):
    """The new names sort in another order. Outputs are compared without the added letters."""
    if "alpha" in case.options:
        return None
    levels = np.unique(case.data[CATEGORIES].to_numpy(str))
    names = {level: f"{random.choice(list('ABCDEFG'))}#{level}" for level in levels}
    return replace(case, data=case.data.replace(names), new=case.new.replace(names))


def term_order(case, random):
    return replace(case, terms=case.terms[::-1], absorbed=case.absorbed[::-1])


def row_order(case, random):
    """Without groups, folds are dealt out along the rows."""
    if "cv" in case.options and "groups" not in case.options:
        return None
    rows = random.permutation(len(case.data))
    return replace(case, data=case.data.iloc[rows].reset_index(drop=True), origins=rows)


def units_and_origins(case, random):
    """Only where the formula spans the same curves afterwards. A penalty sees the origin of what is multiplied."""
    units = {name: 10.0 ** random.integers(-4, 5) for name in ("u", "gappy", "time", "size")}
    units["x"] = units["copy"] = 10.0 ** random.integers(-4, 5)
    shift = 0 if "alpha" in case.options or "x + I(x**2)" in case.formula else 50
    if "alpha" in case.options and any(sign in case.formula for sign in "*/"):
        return None

    def changed(rows):
        return rows.assign(**{name: (rows[name] + shift) * unit for name, unit in units.items()})

    return replace(case, data=changed(case.data), new=changed(case.new), units=units)


def storage(case, random):
    return replace(case, storage=random.choice([*TABLES, *FILES]))


def parts(case, random):
    if case.has_strata:
        return None
    return replace(case, storage=random.choice([name for name in ["pandas", *FILES] if name != "xlsx"]) + " in parts")


def threads(case, random):
    small_blocks = {name: value for name, value in THRESHOLDS.items() if "ENTRIES" in name or "SMALL" in name}
    return replace(case, options=case.options | {"threads": int(random.integers(1, 5))}, thresholds=small_blocks)


def weights(case, random):
    """Counts become repeated rows. Other weights change their scale, which without a type only moves the knots."""
    kind, data = case.options.get("weight_type", "absent"), case.data
    if kind == "frequency":
        rows = np.repeat(np.arange(len(data)), data.w)
        options = {name: value for name, value in case.options.items() if not name.startswith("weight")}
        return replace(case, data=data.iloc[rows].reset_index(drop=True), options=options, origins=rows)
    if kind == "absent" or (kind is None and any(name in case.formula for name in ("bs(", "scale(", "poly("))):
        return None
    return replace(case, data=data.assign(w=data.w * 1000), new=case.new.assign(w=case.new.w * 1000))


def thresholds(case, random):
    return replace(case, thresholds={name: value for name, value in THRESHOLDS.items() if random.random() < 0.6})


CHANGES = [
    reference_levels,
    level_names,
    term_order,
    row_order,
    units_and_origins,
    storage,
    parts,
    threads,
    weights,
    thresholds,
]
