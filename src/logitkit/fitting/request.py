"""Sort the keywords of `fit` and `path`, and turn any kind of data into training rows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from typing import Any

from ..design.matrix_rows import matrix_training
from ..design.row_values import Roles
from ..design.table_options import TableOptions
from ..design.training import Training
from ..errors import DataError, OptionError, suggestion
from ..files.options import FileOptions
from ..inputs.parts import Data, Request, open_parts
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
    choose("fold_case", shaping.fold_case, True, False)
    choose("multinomial", roles.multinomial, None, True, False)
    if not isinstance(shaping.reference, Mapping) and shaping.reference not in (None, "most_frequent"):
        raise OptionError(f"reference must be {{column: level}} or 'most_frequent', not {shaping.reference!r}.")
    with open_parts(data, Request(reading, target, roles, options.threads, check=options.check_for_parts)) as opened:
        yield options.settled_for(training_of(opened, roles, shaping))


def training_of(data: Data, roles: Roles, shaping: TableOptions) -> Training:
    if data.is_table:
        from ..design.table_training import table_training

        return table_training(data.pieces, roles, shaping)
    roles, reference = roles.with_reference_class("y", shaping.reference)
    if (isinstance(reference, Mapping) and reference) or shaping.dropped or shaping.declared:
        raise DataError("reference, drop and categorical name a table's columns, and this is a matrix. Pass a table.")
    return matrix_training(data.pieces, roles)._replace(intercept=bool(shaping.intercept))
