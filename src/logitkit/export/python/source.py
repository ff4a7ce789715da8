"""Write Python source: literals that fit the line, and the parts of the runtime that some code needs."""

import ast
import inspect
from collections.abc import Iterable
from functools import cache
from typing import Any

from . import runtime

_WIDTH = 116
_BRACKETS: dict[type, str] = {dict: "{}", list: "[]", tuple: "()"}


class Code(str):
    """Source, as opposed to text. All else goes through `repr`, so that users' text stays text."""

    def __repr__(self) -> str:
        return self[:]


class Call:
    """`None` leaves a keyword out."""

    def __init__(self, function: str, *arguments: Any, **keywords: Any) -> None:
        self.function = function
        self.parts = [("", own) for own in arguments] + [(f"{k}=", v) for k, v in keywords.items() if v is not None]
        self._text = f"{function}({', '.join(f'{lead}{own!r}' for lead, own in self.parts)})"

    def __repr__(self) -> str:
        return self._text


def written(value: Any, lead: str = "", indent: str = "") -> str:
    """After `lead`, on one line if that fits, and else with its members on lines of their own."""
    line = f"{indent}{lead}{value!r}"
    if len(line) <= _WIDTH or not (isinstance(value, Call) or type(value) in _BRACKETS):
        return line
    if isinstance(value, Call):
        start, end, parts = f"{value.function}(", ")", value.parts
    else:
        start, end = _BRACKETS[type(value)][0], _BRACKETS[type(value)][1]
        parts = [(f"{k!r}: ", v) for k, v in value.items()] if isinstance(value, dict) else [("", own) for own in value]
    inner = indent + "    "
    members = [f"{written(own, own_lead, inner)}," for own_lead, own in parts]
    if not isinstance(value, Call) and all(type(own) in (str, int, float) for _, own in parts):
        members = _packed(members)
    return "\n".join([f"{indent}{lead}{start}", *members, f"{indent}{end}"])


def _packed(lines: list[str]) -> list[str]:
    packed = lines[:1]
    for line in lines[1:]:
        joined = f"{packed[-1]} {line.lstrip()}"
        packed[-1:] = [joined] if len(joined) <= _WIDTH else [packed[-1], line]
    return packed


@cache
def _functions() -> dict[str, tuple[str, set[str]]]:
    """The runtime's, without annotations, each with the names in it."""
    found = {}
    for function in ast.parse(inspect.getsource(runtime)).body:
        if isinstance(function, ast.FunctionDef):
            function.returns = None
            for argument in function.args.args:
                argument.annotation = None
            names = {node.id for node in ast.walk(function) if isinstance(node, ast.Name)}
            found[function.name] = ast.unparse(function), names
    return found


def support(names: Iterable[str]) -> tuple[str, str]:
    """The imports, and the definitions, that code with these names needs."""
    functions, needed, waiting = _functions(), set[str](), {*names}
    while waiting:
        needed.add(name := waiting.pop())
        waiting |= functions[name][1] - needed if name in functions else set()
    modules = [name for name in ("math", "operator", "re", "unicodedata", "zlib") if name in needed]
    imports = [
        *(f"import {name}" for name in modules),
        *["from bisect import bisect_right"] * ("bisect_right" in needed),
    ]
    constants = [written(own, f"{name} = ") for name, own in vars(runtime).items() if name in needed and name.isupper()]
    definitions = [text for name, (text, _) in functions.items() if name in needed]
    return "\n".join([*imports, "from math import inf, nan"]), "\n\n\n".join(
        ["\n".join(constants), *definitions]
    ).lstrip()
