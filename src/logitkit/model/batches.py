"""Score data of any size: at once if it is in memory, part by part if not, and lazily on Dask."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit import progress
from logitkit.arrays import Array
from logitkit.data.columns import Columns
from logitkit.data.dataset import NO_ROLES, Dataset, Roles, surveyed
from logitkit.data.files.options import NO_OPTIONS, FileOptions
from logitkit.data.opening import Request, is_on_dask, is_path, open_data, open_parts
from logitkit.data.tables.column_type import UnsettledTypeError
from logitkit.design.scoring import UnscoredRows

from .fitted import Fitted
from .prediction import Scores, score
from .pruning import pruned
from .reading import columns_read, request_for

if TYPE_CHECKING:
    import pandas as pd

UNSCORED = "{} cannot be scored: {}. They get NaN."


def scored_parts[Result](
    model: Fitted,
    data: Any,
    offset: Any,
    unseen: str,
    options: FileOptions,
    finish: Callable[[Dataset, Scores, bool], Result],
    reads_all: bool = False,
    in_strata: bool = False,
) -> Iterator[Result]:
    """`finish` of each part's rows and scores, and of whether they are all the data. One warning covers all parts."""
    request = _request(model, options, offset, in_strata)._replace(verbatim=True)
    request, total, n_done = request._replace(select=None) if reads_all else request, UnscoredRows(0, []), 0
    with open_parts(data, request) as (datasets, _):
        work = partial(_finished, model=model, unseen=unseen, finish=finish, is_whole=datasets.is_whole)
        progress.report("Scoring")
        for attempt in surveyed(datasets, columns_read(model, request.roles, ["offset"])):
            # The parts that are out already were beyond doubt, but reading them again shows any clash with the rest.
            with suppress(UnsettledTypeError):
                for result, unscored in islice(attempt.few_at_a_time(work), n_done, None):
                    total, n_done = total + unscored, n_done + 1
                    yield result
                break
        if not total.n_rows and not datasets.is_whole:
            yield work(open_data(data, request._replace(options=options.unlimited())))[0]
    total.warn(UNSCORED)


def _request(model: Fitted, options: FileOptions, offset: Any, in_strata: bool) -> Request:
    """With `in_strata`, the strata of a model that has any are read too."""
    roles = Roles(offset=offset, strata=model.roles.get("strata") if in_strata else None)
    return request_for(model, options, roles, ["offset", *roles.given()])


def _finished[Result](
    dataset: Dataset, model: Fitted, unseen: str, finish: Callable[[Dataset, Scores, bool], Result], is_whole: bool
) -> tuple[Result, UnscoredRows]:
    scores = score(model, dataset, unseen)
    return finish(dataset, scores, is_whole), scores.unscored


def by_row(
    model: Fitted,
    data: Any,
    offset: Any,
    unseen: str,
    reading: dict[str, Any],
    convert: Callable[[Scores], Array],
    in_strata: bool = True,
) -> Any:
    """An array of what `convert` makes of the scores."""
    model = pruned(model)
    options, in_strata = FileOptions(**reading) if reading else NO_OPTIONS, in_strata and "strata" in model.roles
    if is_on_dask(data):
        from logitkit.data.on_dask import map_rows, selected

        (request := _request(model, options, offset, in_strata)).check()
        arrays, shape = [offset] if np.ndim(offset) else [], model.predictor_coefficients.shape[1:]
        example = convert(Scores(np.zeros((1, *shape)), [], Columns(None, None)))
        data = data if arrays else selected(data, request.select)
        return map_rows(
            data, lambda rows, own=offset: by_row(model, rows, own, unseen, {}, convert, False), example, *arrays
        )
    if in_strata or is_path(data) or hasattr(type(data), "collect"):  # A Polars LazyFrame reads files too.
        parts = scored_parts(
            model, data, offset, unseen, options, lambda _, scores, __: convert(scores), False, in_strata
        )
        return np.concatenate(list(parts))
    scores = score(
        model, open_data(data, Request(options, NO_ROLES if offset is None else Roles(offset=offset))), unseen
    )
    if scores.problems or scores.cautions:
        scores.unscored.warn(UNSCORED)
    return convert(scores)


def as_table(
    model: Fitted,
    data: Any,
    offset: Any,
    unseen: str,
    reading: dict[str, Any],
    columns_of: Callable[[Fitted, Scores], Any],
) -> pd.DataFrame:
    import pandas as pd

    model, options = pruned(model), FileOptions(**reading)
    parts = scored_parts(
        model,
        data,
        offset,
        unseen,
        options,
        lambda _, scores, __: pd.DataFrame(columns_of(model, scores._replace(columns=scores.columns.on_host()))),
    )
    table = pd.concat(list(parts), ignore_index=True)
    return table.set_axis(data.index) if isinstance(data, pd.DataFrame) else table
