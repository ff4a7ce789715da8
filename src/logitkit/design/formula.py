"""Formulas: which terms they hold, and how categories are coded in each so that the columns are independent."""

import math
import re
from collections.abc import Collection, Sequence
from itertools import pairwise, product
from typing import NamedTuple

from ..errors import DataError, warn
from ..tables.table import Table, in_formula
from .expression import Expression, column, parse_expression

MAX_FACTORS_IN_A_TERM, MAX_TERMS = 8, 100_000


class Formula(NamedTuple):
    #: `None` where the target is given apart from the table.
    target: Expression | None
    target_name: str
    #: Each factor by its text in the formula, and each term as a product of factors.
    factors: dict[str, Expression]
    terms: list[tuple[str, ...]]
    intercept: bool


def parse_formula(text: str | None, table: Table, reserved: Collection[str]) -> Formula:
    """Read a formula, or a bare target. "All the others" leaves out the `reserved` columns, such as the weights."""
    target, name, right_side = None, "y", "."
    if text is not None:
        if table.resolve(text) is None and (sides := _split(text)):
            text, right_side = sides
        name = table.resolve(text) or table.resolve(text.strip().strip("`")) or text.strip()
        is_expression = name not in table.names and re.search(r"[<>=(]", name)
        target = parse_expression(name) if is_expression else column(name)
        for variable in target.variables:
            table.require(variable)
    used = {*reserved, *table.row_labels, *(target.variables if target else ())}
    others = [other for other in table.names if other not in used and other]
    if right_side.strip() == ".":
        if any(not other and table.column_at(at).null_count < table.n_rows for at, other in enumerate(table.names)):
            warn("A column without a name was left out, as it usually numbers the rows. Name it to use it.")
        return Formula(target, name, {other: column(other) for other in others}, [(other,) for other in others], True)
    formula = Formula(target, name, *_parse_terms(right_side, others))
    _check_tokens(right_side, table)
    if target and target in formula.factors.values():
        raise DataError(f"The target {name!r} is on both sides of the formula. Remove it from the right.")
    return formula


def _split(text: str) -> tuple[str, str] | None:
    """The two sides of the first tilde outside backticks."""
    for match in re.finditer(r"`[^`]*`|~", text):
        if match[0] == "~":
            if not text[: match.start()].strip():
                raise DataError(f"The formula {text!r} has no target. Write it as 'target ~ a + b'.")
            return text[: match.start()], text[match.end() :]
    return None


def _check_tokens(text: str, table: Table) -> None:
    """Catch the slips that would parse to another model without a word."""
    from formulaic.parser.algos.tokenize import tokenize

    for token, following in pairwise(tokenize(f"{text} + 1")):
        kind = token.kind.value
        if kind == "name" and token.token != ".":  # Even one that is only removed, as in `. - id`.
            table.require(token.token)
        if kind in ("name", "python") and following.token in ("^", "**"):
            name = in_formula(token.token) if kind == "name" else token.token
            raise DataError(f"In a formula, {following.token} crosses terms and is no power. Write I({name}**2).")


def _expanded_size(text: str, n_others: int) -> float:
    """A bound on the terms that the parser goes through, found without making them."""
    from formulaic.parser import DefaultFormulaParser

    nodes, sizes = [DefaultFormulaParser().get_ast(text)], dict[int, float]()
    for node in nodes:  # A long sum is too deep for recursion.
        nodes += getattr(node, "args", ())
    for node in reversed(nodes):
        symbol = getattr(getattr(node, "operator", None), "symbol", "")
        parts = [sizes[id(part)] for part in getattr(node, "args", ())]
        if symbol in ("**", "^"):
            size = max(parts[0], 2) ** min(int(re.sub(r"\D", "", str(node.args[1])) or 1), 20)
        else:
            size = (
                n_others if symbol == "." else math.prod(parts) * (symbol in ("*", ":")) + sum(parts) * (symbol != ":")
            )
        sizes[id(node)] = min(max(size, 1), 1e9)
    return sizes[id(nodes[0])]


def _parse_terms(text: str, others: list[str]) -> tuple[dict[str, Expression], list[tuple[str, ...]], bool]:
    import formulaic

    try:
        if re.search(r"[*:^]", text) and _expanded_size(text, len(others)) > max(MAX_TERMS, 2 * len(others)):
            raise ValueError(f"it expands to over {MAX_TERMS:,} terms, so cross fewer columns")
        parsed = formulaic.Formula.from_spec(text, context={"__formulaic_variables_available__": others})
    except Exception as error:  # Its parser raises many types, and it runs none of the user's text.
        reason = str(error).partition("\n")[0].rstrip(".")
        raise DataError(
            f"The formula {text.strip()!r} cannot be read: {reason}. Put unusual names in `backticks`."
        ) from None
    if not isinstance(parsed, formulaic.SimpleFormula):
        raise DataError(
            f"The formula {text.strip()!r} has several parts. Write one sum of terms, without | or a second ~."
        )
    factors, terms, intercept = {}, [], False
    for term in parsed:
        if str(term) == "1":
            intercept = True
            continue
        if len(term.factors) > MAX_FACTORS_IN_A_TERM:
            raise DataError(f"The term {str(term)!r} has more than {MAX_FACTORS_IN_A_TERM} factors. Use fewer.")
        for factor in term.factors:
            is_name = factor.eval_method.value == "lookup"
            factors[factor.expr] = column(factor.expr) if is_name else parse_expression(factor.expr)
        terms.append(tuple(factor.expr for factor in term.factors))
    return factors, terms, intercept


#: A product of factors, each with whether it is a category that leaves out its reference level.
Coding = dict[str, bool]


def code_terms(terms: Sequence[tuple[str, ...]], categories: Collection[str], intercept: bool) -> list[list[Coding]]:
    """For each term, the products that add to the earlier terms exactly what it spans. These match formulaic's.

    A category with all its levels spans the constant and its contrasts, so a term spans one piece for each subset
    of its categories. The pieces that are new are kept, and merged again wherever two make a whole category.
    """
    spanned: set[frozenset[str]] = {frozenset()} if intercept else set()
    result = []
    for term in terms:
        choices = product(*([True, False] if name in categories else [True] for name in term))
        pieces = [[name for name, present in zip(term, choice) if present] for choice in choices]
        new = [{name: name in categories for name in piece} for piece in pieces if frozenset(piece) not in spanned]
        spanned.update(map(frozenset, pieces))
        result.append(_merged(new))
    return result


def _merged(pieces: list[Coding]) -> list[Coding]:
    kept: list[Coding] = []
    for piece in sorted(pieces, key=len):
        for smaller in kept:
            extra = piece.items() - smaller.items()
            if len(piece) == len(smaller) + 1 and len(extra) == 1 and all(reduced for _, reduced in extra):
                whole = piece | {name: False for name, _ in extra}
                kept = _merged([*(other for other in kept if other is not smaller), whole])
                break
        else:
            kept.append(piece)
    return kept
