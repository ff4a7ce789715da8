"""Score data of any size: at once if it is in memory, part by part if not, and lazily on Dask."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from .. import progress
from ..arrays import Array
from ..design.piece import Opened, Piece
from ..design.row_values import Roles
from ..design.trouble import Trouble
from ..files.options import NO_OPTIONS, FileOptions
from ..inputs.parts import Request, open_parts
from ..inputs.whole import is_on_dask, is_path, open_data, require_paired
from .fitted import Fitted
from .prediction import Scores, score

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")
_UNSCORED = "{} cannot be scored: {}. They get NaN."


def scored_parts(
    model: Fitted,
    data: Any,
    offset: Any,
    unseen: str,
    options: FileOptions,
    finish: Callable[[Opened, Scores, bool], Result],
) -> Iterator[Result]:
    """`finish` of each part's rows and scores, and of whether they are all the data. One warning covers all parts."""
    total = Trouble(0, [])
    with open_parts(data, Request(options, roles=Roles(offset=offset), verbatim=True)) as (pieces, _):
        work = partial(_finished, model=model, unseen=unseen, finish=finish, is_whole=pieces.is_whole)
        progress.report("Scoring")
        for result, trouble in pieces.few_at_a_time(work):
            total += trouble
            yield result
        if not total.n_rows and not pieces.is_whole:
            yield work(Piece(open_data(data, options.unlimited()), None, Roles(offset=offset)))[0]
    total.warn(_UNSCORED)


def _finished(
    piece: Piece, model: Fitted, unseen: str, finish: Callable[[Opened, Scores, bool], Result], is_whole: bool
) -> tuple[Result, Trouble]:
    scores = score(model, piece.opened, piece.roles.offset, unseen)
    return finish(piece.opened, scores, is_whole), scores.trouble


def by_row(
    model: Fitted, data: Any, offset: Any, unseen: str, reading: dict[str, Any], convert: Callable[[Array], Array]
) -> Any:
    """An array of what `convert` makes of the log odds."""
    if is_on_dask(data):
        from ..inputs.on_dask import map_rows

        arrays = [offset] if np.ndim(offset) else []
        example = convert(np.zeros((1, *model.estimates.shape[1:])))
        return map_rows(data, lambda rows, own=offset: by_row(model, rows, own, unseen, {}, convert), example, *arrays)
    options = FileOptions(**reading) if reading else NO_OPTIONS
    if is_path(data):
        parts = scored_parts(model, data, offset, unseen, options, lambda _, scores, __: scores.values)
        return convert(np.concatenate(list(parts)))
    if offset is not None or isinstance(data, Mapping):
        require_paired(data, {"offset": offset})
    scores = score(model, open_data(data, options), offset, unseen)
    if scores.problems or scores.cautions:
        scores.trouble.warn(_UNSCORED)
    return convert(scores.values)


def as_table(
    model: Fitted, data: Any, offset: Any, unseen: str, reading: dict[str, Any], columns_of: Callable[[Scores], Any]
) -> "pd.DataFrame":
    import pandas as pd

    options = FileOptions(**reading)
    parts = scored_parts(
        model,
        data,
        offset,
        unseen,
        options,
        lambda _, scores, __: pd.DataFrame(columns_of(scores._replace(columns=scores.columns.on_host()))),
    )
    table = pd.concat(list(parts), ignore_index=True)
    return table.set_axis(data.index) if isinstance(data, pd.DataFrame) else table
