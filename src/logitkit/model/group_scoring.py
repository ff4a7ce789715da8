"""Score each row by its own group's model."""

from collections import Counter
from typing import Any

import numpy as np
from msgspec import structs

from logitkit.arrays import Array
from logitkit.data.dataset import Dataset, Roles
from logitkit.data.files.options import FileOptions
from logitkit.data.opening import Request, open_data
from logitkit.data.tables.categories import Categories, crossed
from logitkit.data.tables.subset import Subset
from logitkit.design.encoder import TableEncoder
from logitkit.design.rows import read_numbers
from logitkit.design.scoring import Problem, UnscoredRows, read_frame
from logitkit.errors import DataError

from .batches import UNSCORED
from .by_group import FAILED, GroupFits
from .prediction import probabilities, require_scored, score
from .pruning import pruned


def predict_proba(fits: GroupFits, data: Any, offset: Any, unseen: str, reading: dict[str, Any]) -> Array:
    names = [own.name for own in fits.by] + fits.encoder.variable_names() + Roles(offset, **fits.roles).columns()
    names += [name for own in fits.models.values() if own.absorbed for name in own.absorbed.encoder.variable_names()]
    request = Request(FileOptions(**reading), Roles(offset=offset), lambda _: names, verbatim=True)
    return group_probabilities(fits, open_data(data, request), unseen)[0]


def group_probabilities(fits: GroupFits, dataset: Dataset, unseen: str) -> tuple[Array, list[Problem]]:
    """With the reason for each NaN. A class that a group never had gets 0."""
    if (table := dataset.table) is None:
        raise DataError(f"These models need a table, with the group of each row in {fits.by_name!r}.")
    frame = read_frame(TableEncoder(fits.by, {}, []), table)
    found = crossed([own for own in frame.values.values() if isinstance(own, Categories)])
    groups = found.looked_up(found.levels, [], fits.numbers).codes
    stacks, models = fits.stacks, fits.models
    if unseen == "average":  # Each group has its own average.
        stacks, models = [], {fits.numbers[key]: model for key, model in fits.items()}
    # Each stack is scored at once, and so is each other model. The last entry is for unknown groups.
    scorers, lines = np.zeros((2, len(fits) + 1), np.intp)
    for number, stack in enumerate(stacks, 1):
        scorers[stack.groups], lines[stack.groups] = number, np.arange(len(stack.groups))
    scorers[list(models)] = len(stacks) + 1 + np.arange(len(models))
    order, spans = Categories(scorers[groups], [*range(scorers.max() + 1)]).sorted_rows()
    blanks = [structs.replace(stack.model(0, fits), estimates=0 * stack.estimates[0]) for stack in stacks]
    classes, every = fits.outcome.values, [*blanks, *map(pruned, models.values())]
    result = np.full((table.n_rows, len(classes))[: 1 + fits.outcome.has_classes], np.nan)
    problems, cautions, converted = _without_model(fits, found, groups), Counter[str](), dict[Any, Any]()
    offset = None if dataset.roles.offset is None else read_numbers(dataset, "offset", dataset.roles.offset)
    for number in np.flatnonzero(np.diff(spans[1:])).tolist():
        rows, model = order[slice(*spans[number + 1])], every[number]
        roles = Roles(offset=None if offset is None else offset[rows], strata=fits.roles.get("strata"))
        scores = score(
            model, Dataset(Subset(table, rows, converted), roles=roles), "nan" if unseen == "raise" else unseen
        )
        if number < len(stacks):
            estimates = stacks[number].estimates.T[:, lines[groups[rows]]]
            with np.errstate(invalid="ignore"):
                scores.values[:] += estimates[0] + np.einsum("ji,ji->i", scores.columns.by_column(), estimates[1:])
        if fits.outcome.has_classes:
            shares = probabilities(model, scores)
            result[rows] = 0 * shares[:, :1]
            result[rows[:, None], [*map(classes.index, model.classes)]] = shares
        else:
            result[rows] = probabilities(model, scores)
        problems += [own._replace(rows=rows[own.rows]) for own in scores.problems]
        cautions.update(scores.cautions)
    problems = [own for own in problems if own.rows.size]
    if unseen == "raise":
        require_scored(table.n_rows, problems, table.where)
    UnscoredRows(table.n_rows, problems, cautions).warn(UNSCORED)
    return result, problems


def _without_model(fits: GroupFits, found: Categories, groups: Array) -> list[Problem]:
    failed = [group for group, own in fits.troubles.items() if FAILED in own]
    kinds = {"has the unseen group": (groups < 0) & (found.codes >= 0), "has no model for": np.isin(groups, failed)}
    return [Problem(fits.by_name, "is missing", np.flatnonzero(found.codes < 0))] + [
        Problem(fits.by_name, cause, np.flatnonzero(mask), [found.levels[code] for code in found.codes[mask].tolist()])
        for cause, mask in kinds.items()
    ]
