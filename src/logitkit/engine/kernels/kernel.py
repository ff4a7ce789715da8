"""The decorators that mark a function for Numba, without importing it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, ParamSpec, TypeVar

import numpy as np

from . import tiers

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

#: Calling NumPy several times in place of a kernel takes as long as so many entries do.
_OVERHEAD = 10_000


class Helper[**Arguments, Result]:
    """A function that kernels call. Called from Python, it runs as it stands."""

    def __init__(self, function: Callable[Arguments, Result], reorders_sums: bool = False, **options: bool) -> None:
        self.function, self.reorders_sums, self.options = function, reorders_sums, options

    def __call__(self, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        return self.function(*arguments, **named)

    @cached_property
    def dispatcher(self) -> Any:
        from .compiler import dispatcher

        return dispatcher(self.function, self.reorders_sums, self.options)

    @property
    def _numba_type_(self) -> Any:
        """By this, Numba knows what it is when it compiles a caller."""
        from .compiler import type_of_function

        return type_of_function(self.dispatcher)


class Intrinsic(Helper[..., Any]):
    """A function that gives Numba a signature, and a way to write its instructions."""

    @cached_property
    def dispatcher(self) -> Any:
        from numba.extending import intrinsic

        return intrinsic(self.function)


class Kernel(Helper[Arguments, Result]):
    """A function that Python calls, as machine code for its arguments' types."""

    def __init__(self, function: Callable[Arguments, Result], reorders_sums: bool = False, gain: float = 1.0) -> None:
        """`gain` is about how many nanoseconds less than NumPy it takes for each entry of its largest argument."""
        super().__init__(function, reorders_sums)
        self.name, self._gain = f"{function.__module__}.{function.__name__}", gain * 1e-9

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        """Run it, after waiting for the compiler if need be. This is for work that NumPy cannot do."""
        key = self.name, _types(arguments)
        return (tiers.loaded.get(key) or tiers.require(key))(*arguments)

    def ready(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Callable[[], Result] | None:
        """The call, if it can be made without waiting for the compiler, and loading it is worth the time."""
        if tiers.mode == "never":
            return None
        key = self.name, _types(arguments)
        if not (entry := tiers.loaded.get(key)):
            size = max(getattr(argument, "size", 0) for argument in arguments)
            entry = tiers.offer(key, self._gain * (size + _OVERHEAD))
        return entry and partial(entry, *arguments)


def _types(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """As `compiler` reads them. Machine code does not care whether an array is writable."""
    types: list[Any] = []
    for value in arguments:
        if isinstance(value, np.ndarray):
            types.append((value.dtype.char, value.ndim, value.flags.c_contiguous))
        elif isinstance(value, tuple):
            types.append((type(value), _types(value)))
        else:
            types.append(type(value.item() if isinstance(value, np.generic) else value))
    return tuple(types)


def kernel(
    gain: float = 1.0, reorders_sums: bool = False
) -> Callable[[Callable[Arguments, Result]], Kernel[Arguments, Result]]:
    return lambda function: Kernel(function, reorders_sums, gain)


def helper[**Arguments, Result](function: Callable[Arguments, Result]) -> Helper[Arguments, Result]:
    """It is inlined, since a loop with a call does not vectorise."""
    return Helper(function, no_cpython_wrapper=True, forceinline=True)


def summing_helper[**Arguments, Result](function: Callable[Arguments, Result]) -> Helper[Arguments, Result]:
    """Its sums may be reordered, so that they vectorise."""
    return Helper(function, reorders_sums=True, no_cpython_wrapper=True)
