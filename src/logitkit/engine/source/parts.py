"""Data in parts, wherever they live, and how their summaries add up."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import numpy as np

Item = TypeVar("Item")
Other = TypeVar("Other")


class Extent(NamedTuple):
    """A summary that adds up by widening."""

    low: Any
    high: Any


def added(one: Any, other: Any) -> Any:
    """Two summaries as one. Dictionaries and tuples add up by their members, `None` is nothing, and text stays."""
    if one is None or other is None or isinstance(one, str):
        return other if one is None else one
    if isinstance(one, Extent):
        return Extent(np.minimum(one.low, other.low), np.maximum(one.high, other.high))
    if isinstance(one, dict):
        return one | {key: added(one.get(key), value) for key, value in other.items()}
    if isinstance(one, tuple):
        return getattr(one, "_make", tuple)(map(added, one, other))
    return one + other


class Parts[Item](ABC):
    #: Whether the one part is all the data.
    is_whole = False
    #: Whether a visit costs no reading, as on a cluster.
    is_resident = False
    #: The bytes that a sample may take in this process.
    sample_bytes = 1 << 26

    @abstractmethod
    def map(self, function: Callable[[Item], Other]) -> Parts[Other]:
        """The changed parts, which may be computed again at each visit."""

    @abstractmethod
    def each(self, function: Callable[[Item], Other]) -> Iterator[Other]:
        """A value from each part, in order."""

    def fold(self, function: Callable[[Item], Other], combine: Callable[[Other, Other], Other] = added) -> Other:
        """The values combined in a fixed order."""
        return reduce(combine, self.each(function))

    def first(self, function: Callable[[Item], Other | None]) -> Other | None:
        """The first value that is not `None`."""
        return next((value for value in self.each(function) if value is not None), None)

    @property
    def whole(self) -> Item:
        """The one part of data that `is_whole`."""
        (item,) = self.each(lambda own: own)
        return item

    def kept(self, is_cheap: bool = False) -> Parts[Item]:
        """The same parts, computed once. Those that are cheap to compute again are not worth a place on disk."""
        return self

    def release(self) -> None:  # noqa: B027  Most parts hold nothing.
        """Let go of the parts, which will not be visited again."""

    def few_at_a_time(self, function: Callable[[Item], Other]) -> Iterator[Other]:
        """As `each`, for values that are as large as the parts."""
        return self.each(function)

    @abstractmethod
    def zipped(self, function: Callable[[Item, Any], Other], values: Sequence[Any]) -> Parts[Other]:
        """As `map`, with a value for each part. Parts whose value is `None` are left out."""


class Whole(Parts[Item]):
    is_whole = True

    def __init__(self, item: Item) -> None:
        self.item = item

    def map(self, function: Callable[[Item], Other]) -> Whole[Other]:
        return Whole(function(self.item))

    def each(self, function: Callable[[Item], Other]) -> Iterator[Other]:
        yield function(self.item)

    def zipped(self, function: Callable[[Item, Any], Other], values: Sequence[Any]) -> Whole[Other]:
        return Whole(function(self.item, *values))

    def release(self) -> None:
        del self.item
