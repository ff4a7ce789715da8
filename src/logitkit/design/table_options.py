"""What a user may say about how a table's columns become the model's."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class TableOptions(NamedTuple):
    intercept: bool = True
    reference: Mapping[str, Any] | str | None = None
    missing: str = "drop"
    #: Each is a column's name, or several.
    drop: Any = None
    categorical: Any = None
    fold_case: bool = False

    @property
    def dropped(self) -> list[str]:
        return _as_names(self.drop)

    @property
    def declared(self) -> list[str]:
        return _as_names(self.categorical)


def _as_names(given: Any) -> list[str]:
    return [] if given is None else [str(given)] if isinstance(given, str | int) else [str(name) for name in given]
