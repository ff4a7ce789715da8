"""How a fitted model reads new rows: which columns, and which roles."""

from collections.abc import Collection
from functools import partial
from typing import TYPE_CHECKING

from logitkit.data.dataset import Dataset, Roles
from logitkit.data.files.options import FileOptions
from logitkit.data.opening import Request
from logitkit.design.encoder import TableEncoder
from logitkit.design.scoring import require_units
from logitkit.errors import DataError

from .fitted import Fitted

if TYPE_CHECKING:
    from logitkit.data.tables.table import Table


def training_roles(model: Fitted) -> Roles:
    """Those that the training table gave. One that was an array is `None`."""
    roles = Roles(model.outcome.expression, **model.roles)
    return roles._replace(trials=model.outcome.trials or roles.trials)


def columns_read(model: Fitted, given: Roles, used: Collection[str]) -> list[str]:
    """The columns of the model's variables, and of the roles that a job uses. It is empty for a model of a matrix."""
    if not isinstance(model.encoder, TableEncoder):
        return []
    roles = Roles(
        **{role: own for role, own in (training_roles(model).given() | given.given()).items() if role in used}
    )
    return (model.absorbed or model).encoder.variable_names() + roles.columns()


def request_for(model: Fitted, options: FileOptions, given: Roles, used: Collection[str]) -> Request:
    if not (names := columns_read(model, given, used)) or not isinstance(encoder := model.encoder, TableEncoder):
        return Request(options, given)
    encoded_bytes = encoder.row_bytes + 8 * model.predictor_coefficients[0].size
    check = partial(model.family.require, *["data in parts"] * ("strata" in used))
    return Request(options, given, partial(_named, names), max(encoded_bytes / (16 * len(names)), 1), check=check)


def _named(names: list[str], table: Table) -> list[str]:
    """A target may be given by its position."""
    return [table.resolve(name) or name for name in names]


def completed_roles(model: Fitted, dataset: Dataset, needed: Collection[str], optional: Collection[str] = ()) -> Roles:
    """The roles that were given, and else the columns that had them in training."""
    roles, table = dataset.roles.given(), dataset.table
    for role in roles.keys() - {"target", "weights", *model.roles}:
        raise DataError(f"The model was fitted without {_with_article(role)}, so it takes none.")
    trained = training_roles(model)
    for role in (role for role in model.roles if role not in roles and (role in needed or role in optional)):
        names = Roles(source := getattr(trained, role)).columns()
        if table and names and all(name in table.names for name in names):
            roles[role] = source
        elif role in needed:
            if role == "strata":
                raise DataError(f"A probability is one within a stratum, so give the column {names[0]!r} too.")
            column = f"the column {names[-1]!r}, or " if names else ""
            raise DataError(f"The model was fitted with {_with_article(role)}, so give {column}{role}= here too.")
    return Roles(**roles)


def require_role_units(model: Fitted, table: Table | None, roles: Roles) -> None:
    """Once the roles have been read."""
    if table and isinstance(model.encoder, TableEncoder) and (units := model.encoder.units.keys() | table.units):
        require_units(table, model.encoder.units, units.intersection(roles.columns()))


def _with_article(role: str) -> str:
    return "an offset" if role == "offset" else role
