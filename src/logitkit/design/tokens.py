"""Cut a formula into its factors and the operators between them, so that each factor is parsed once, as written."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from logitkit.errors import DataError

from .expression import Expression, column, parse_expression

_QUOTED = r"""`[^`]*`|'[^']*'|"[^"]*\""""
_TOKEN = re.compile(r"`[^`]*`|%in%|\*\*|[\w.]+\(?|\S")
_INSIDE = re.compile(rf"{_QUOTED}|[(){{}}]")
#: Chinese keyboards type full-width punctuation and curly quotes.
_PLAIN = {code + 0xFEE0: code for code in b"!%&()*+,-./:<=>[]^{|}~"}
_PLAIN |= {0x3000: 0x20, 0x2018: 0x27, 0x2019: 0x27, 0x201C: 0x22, 0x201D: 0x22}
_KEPT = re.compile(f"({_QUOTED}|\u2018[^\u2019]*\u2019|\u201c[^\u201d]*\u201d)")


class Token(NamedTuple):
    """A factor with its name, or else an operator, a bracket or a number."""

    text: str
    factor: Expression | None = None


def plain_punctuation(text: str) -> str:
    """Whatever stands between quotes or backticks stays as it is."""
    return "".join(
        part[0].translate(_PLAIN) + part[1:-1] + part[-1].translate(_PLAIN) if at % 2 else part.translate(_PLAIN)
        for at, part in enumerate(_KEPT.split(text))
    )


def tokens(text: str) -> Iterator[Token]:
    text, at = plain_punctuation(text), 0
    while found := _TOKEN.search(text, at):
        word, at = found[0], found.end()
        if word == "{" or (len(word) > 1 and word[-1] == "("):
            at = _closing(text, at)
            yield _call(text[found.end() : at - 1] if word == "{" else text[found.start() : at])
        elif len(word) > 1 and word[0] == "`":
            yield Token(word[1:-1], column(word[1:-1]))
        else:
            yield Token(word, column(word) if re.search(r"[^\W\d]", word) and word != "%in%" else None)


def _closing(text: str, start: int) -> int:
    """Just past the bracket that closes the one before `start`."""
    depth = 1
    for found in _INSIDE.finditer(text, start):
        if not (depth := depth + (found[0] in ("(", "{")) - (found[0] in (")", "}"))):
            return found.end()
    raise DataError(f"The formula {text.strip()!r} cannot be read: a bracket or a quote is not closed. Close it.")


def _call(text: str) -> Token:
    """Its name is spaced as Python would space it, unless that would drop brackets which matter here."""
    factor, hidden = parse_expression(text), list[str]()

    def hide(found: re.Match[str]) -> str:
        if found[0][0] != "`" and (found[0][0] in "'\"" or found[0].isascii()):
            return found[0]
        hidden.append(found[0])
        return f"_hidden_{len(hidden) - 1}_"

    with suppress(SyntaxError, DataError, IndexError):
        spaced = ast.unparse(ast.parse(re.sub(rf"{_QUOTED}|\w+", hide, text).strip(), mode="eval"))
        spaced = re.sub(r"_hidden_(\d+)_", lambda found: hidden[int(found[1])], spaced)
        if parse_expression(spaced) == factor:
            return Token(spaced, factor)
    return Token(text.strip(), factor)
