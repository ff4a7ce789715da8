"""A model as one SQL expression over the user's raw columns."""

from .statement import to_sql

__all__ = ["to_sql"]
