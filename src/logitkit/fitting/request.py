"""Sort the keywords of `fit` and `path`, and turn any kind of data into training rows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from ..design.encoder import ArrayEncoder
from ..design.training import Roles, TableOptions, Training, array_training, libsvm_columns
from ..errors import DataError, OptionError, suggestion
from ..files.options import FileOptions
from ..inputs import Opened, open_data
from .options import Options, choose

_GROUPS: list[tuple[Any, list[str]]] = [
    (Options, [part.name for part in fields(Options)]),
    (Roles, list(Roles._fields[:6])),
    (TableOptions, list(TableOptions._fields)),
    (FileOptions, [part.name for part in fields(FileOptions)]),
]
_KNOWN = [name for _, names in _GROUPS for name in names]


@contextmanager
def read_request(data: Any, target: Any, keywords: dict[str, Any]) -> Iterator[tuple[Training, Options]]:
    """The options are checked before any data is read."""
    if (groups := keywords.pop("groups", None)) is not None:
        if keywords.get("alpha") != "cv" or keywords.get("cluster") is not None:
            raise OptionError(
                "groups keeps rows together in the folds of alpha='cv'. Give it with that, without cluster."
            )
        keywords["cluster"] = groups
    for name in keywords.keys() - _KNOWN:
        raise OptionError(f"There is no option {name!r}. {suggestion(name, _KNOWN)}")
    options, roles, shaping, reading = (
        kind(**{name: keywords[name] for name in names if name in keywords}) for kind, names in _GROUPS
    )
    choose("intercept", shaping.intercept, True, False)
    choose("missing", shaping.missing, "drop", "indicator", "raise")
    choose("multinomial", roles.multinomial, None, True, False)
    if not isinstance(shaping.reference, Mapping) and shaping.reference not in (None, "most_frequent"):
        raise OptionError(f"reference must be {{column: level}} or 'most_frequent', not {shaping.reference!r}.")
    yield options.settled_for(_training(open_data(data, reading, options.threads), target, roles, shaping))


def _training(opened: Opened, target: Any, roles: Roles, shaping: TableOptions) -> Training:
    if opened.table is not None:
        from ..design.learning import table_training

        return table_training(opened.table, target, roles, shaping)
    roles, reference = roles.with_reference_class("y", shaping.reference)
    if isinstance(reference, Mapping) and reference:
        raise DataError("reference names levels of categories, and a matrix has none. Pass a table.")
    columns, encoder = opened.columns, None
    if opened.labels is not None:
        if target is not None:
            raise DataError("A LIBSVM file has its target at the start of each line, so give no target or formula.")
        first_index = int(columns.sparse.indices.min(initial=1))
        encoder = ArrayEncoder(columns.sparse.shape[1] - first_index, first_index=first_index)
        columns, target = libsvm_columns(columns.sparse, first_index, encoder.n_columns), opened.labels
    return array_training(columns, target, roles, encoder)._replace(intercept=bool(shaping.intercept))
