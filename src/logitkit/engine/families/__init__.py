"""The likelihoods. Each is one `Family`, in a file of its own."""

from functools import cache
from importlib import import_module
from typing import Literal

from .base import Family

FamilyName = Literal["binomial", "multinomial", "ordinal", "conditional"]


@cache
def family_of(name: FamilyName, n_classes: int = 2) -> Family:
    """The class is named as its module is, and is imported on first use."""
    return getattr(import_module(f".{name}", __name__), name.capitalize())(n_classes)
