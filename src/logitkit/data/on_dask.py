"""Open Dask collections, and files that a cluster's workers read."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.engine.source.cluster import Boxed, ClusterParts, Session
from logitkit.engine.source.parts import Parts
from logitkit.engine.source.spill import Cache, LocalParts
from logitkit.errors import DataError, OptionError, row_number
from logitkit.threads import Workers

from .dataset import Dataset, Roles
from .files.memory import exceeded_budget
from .opening import PART_BYTES, Request, is_on_dask, is_path, is_table, open_data

if TYPE_CHECKING:
    from .tables.table import Selection


@contextmanager
def open_on_dask(data: Any, request: Request) -> Iterator[tuple[Parts[Dataset], bool]]:
    if not (is_on_dask(data) or is_path(data)):
        raise OptionError("A scheduler's workers take paths and Dask collections, and this data is here already.")
    request.check_for_files() if is_path(data) else request.check()
    with _client(request.options.scheduler) as client:
        if client is None:  # Without a cluster, the partitions are computed here, one after another.
            with (
                Workers(request.threads) as workers,
                Cache(exceeded_budget(1 << 62, request.options.memory) or 0) as cache,
            ):
                loaders: list[Any] = [partial(task.compute, scheduler="synchronous") for task in _tasks(data, request)]
                loaders[0] = functools.cache(loaders[0])  # The first part is looked at several times.
                yield (LocalParts(lambda: loaders, workers, cache), is_table(data))
            return
        with Session(client) as session:
            yield _on_cluster(data, request._replace(options=request.options.for_workers(), check=bool), session)  # type: ignore[arg-type]


@contextmanager
def _client(scheduler: Any) -> Iterator[Any]:
    try:
        from distributed import Client, default_client
    except ImportError:
        if scheduler is not None:
            raise OptionError("A scheduler needs Dask. Install logitkit with its extra, dask.") from None
        yield None
        return
    if isinstance(scheduler, str):
        try:
            client = Client(scheduler, set_as_default=False, timeout=10)
        except (OSError, ValueError) as error:
            raise DataError(f"There is no Dask scheduler at {scheduler!r}: {error}. Check the address.") from None
        with client:
            yield client
        return
    try:
        client = scheduler or default_client()
    except ValueError:
        client = None
    yield client


def _on_cluster(data: Any, request: Request, session: Session) -> tuple[Parts[Dataset], bool]:
    if is_on_dask(data):
        return (ClusterParts(session, session.hold(session.client.compute(_tasks(data, request)))), is_table(data))
    loaders, has_names = session.submit(_list_shares, [Boxed(data)], [Boxed(request)])[0].result()
    return (ClusterParts(session, session.submit(request.loaded, [Boxed(load) for load in loaders])), has_names)


def _list_shares(pattern: Any, request: Request) -> tuple[list[Any], bool]:
    files = request.files(pattern)[0]
    return files.shares(2 * PART_BYTES), files.is_table


def _tasks(data: Any, request: Request) -> list[Any]:
    """For each partition, a task that makes its dataset."""
    from dask import delayed

    arrays = {role: own for role, own in request.roles.given().items() if is_on_dask(own) or np.ndim(own)}
    names = list(map(str, data.columns)) if is_table(data) else []
    maker = _Maker(request.roles._replace(**dict.fromkeys(arrays)), request.by_position, names)
    make = delayed(maker, name="logitkit-dataset", pure=False)
    joined = _joined(data if arrays else selected(data, request.select), arrays)
    return [make(number, rows, **dict(zip(arrays, own))) for number, (rows, *own) in enumerate(joined)]


def selected(data: Any, select: Selection | None) -> Any:
    """Dask reads only the columns that are taken from a frame."""
    if not (select and is_table(data) and data.columns.is_unique):
        return data
    from .tables.table import Table

    return data[list(data.columns[Table.header(list(map(str, data.columns))).selected(select)])]


def _joined(data: Any, arrays: dict[str, Any]) -> list[list[Any]]:
    """For each partition, the tasks of its rows and of each array's stretch.

    Dask optimises each frame's graph apart, and two runs of one merge or shuffle need not give the rows in one order.
    So frames that are cut alike are put into one graph first.
    """
    frames = {name: own for name, own in arrays.items() if _is_frame(data) and _is_frame(own)}
    frames = {name: own for name, own in frames.items() if own.npartitions == data.npartitions}
    columns = {name: _alongside(data, own, name) for name, own in arrays.items() if name not in frames}
    if frames:
        from dask.dataframe import map_partitions

        tuples = partitions(map_partitions(_as_tuple, data, *frames.values(), meta=data._meta, enforce_metadata=False))
        rows, *others = ([own[at] for own in tuples] for at in range(1 + len(frames)))
        columns |= dict(zip(frames, others))
    else:
        rows = partitions(data)
    for name in (name for name in columns if name not in frames and is_on_dask(arrays[name])):
        if (theirs := _shuffles(rows)) and (own := _shuffles(columns[name])) and own != theirs:
            raise DataError(
                f"The data and {name} come from separate runs of a merge or shuffle, whose rows need not be in one "
                "order. Pass both as columns of one Dask frame, or persist() that frame before you take them from it."
            )
    return [list(own) for own in zip(rows, *(columns[name] for name in arrays))]


def _shuffles(tasks: list[Any]) -> set[str]:
    """The names of the steps in the tasks' graph that leave rows in no fixed order."""
    names = {str(key[0] if isinstance(key, tuple) else key) for task in tasks[:1] for key in task.dask}
    return {name for name in names if re.search("shuffle|hash.?join", name)}


def _is_frame(data: Any) -> bool:
    return is_on_dask(data) and hasattr(type(data), "map_partitions")


def _as_tuple(*parts: Any) -> tuple[Any, ...]:
    return parts


class _Maker:
    def __init__(self, roles: Roles, by_position: bool, names: list[str]) -> None:
        self._roles, self._by_position, self._names = roles, by_position, names

    def __call__(self, number: int, rows: Any, **arrays: Any) -> Dataset:
        dataset = open_data(rows, Request(roles=self._roles._replace(**arrays), by_position=self._by_position))
        table, where = dataset.table and dataset.table.among(self._names), partial(_where, number)
        if table:
            table.where = where
        return dataset._replace(table=table, locate=where)


def _where(partition: int, row: int) -> str:
    return f"{row_number(row)} of partition {partition}"


def partitions(data: Any) -> list[Any]:
    if hasattr(data, "chunks") and data.ndim == 2 and len(data.chunks[1]) > 1:
        data = data.rechunk({1: -1})
    return list(np.ravel(data.to_delayed()) if hasattr(data, "chunks") else data.to_delayed())


def _lengths(data: Any, compute: bool) -> list[Any] | None:
    if hasattr(data, "chunks") and not np.isnan(data.chunks[0]).any():
        return list(data.chunks[0])
    if not compute:
        return None
    import dask
    import dask.array

    return list(dask.compute(*(dask.delayed(lambda rows: rows.shape[0])(rows) for rows in partitions(data))))


def _alongside(data: Any, values: Any, name: str) -> list[Any]:
    """The values, cut as the data's rows are."""
    if is_on_dask(values):
        own, theirs, tasks = _lengths(values, False), _lengths(data, False), partitions(values)
        if len(tasks) == len(partitions(data)) and (own == theirs or not (own or theirs)):
            return tasks
    lengths = _lengths(data, True) or []
    if is_on_dask(values):
        values = (
            values.copy().compute_chunk_sizes() if hasattr(values, "chunks") else values.to_dask_array(lengths=True)
        )
    if len(values) != sum(lengths):
        raise DataError(f"The data has {sum(lengths):,} rows, but {name} has {len(values):,}. Give one for each.")
    stretches = [slice(*ends) for ends in pairwise(np.cumsum([0, *lengths]).tolist())]
    if is_on_dask(values):
        return partitions(values.rechunk({0: tuple(lengths)}))
    values = values.iloc if hasattr(values, "iloc") else np.asanyarray(values)
    return [values[stretch] for stretch in stretches]


def map_rows(data: Any, function: Callable[..., Any], example: Any, *alongside: Any) -> Any:
    """A lazy Dask array of the function's rows for each partition. `example` shows their shape and type."""
    import dask
    import dask.array

    tasks = _joined(data, {f"option {at}": values for at, values in enumerate(alongside, 1)})
    call = dask.delayed(function, pure=False)
    return dask.array.concatenate(
        [
            dask.array.from_delayed(call(*own), (length, *example.shape[1:]), example.dtype)
            for length, own in zip(_lengths(data, False) or [np.nan] * len(tasks), tasks)
        ],
        allow_unknown_chunksizes=True,
    )
