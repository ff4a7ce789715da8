"""Formulas: which terms they hold, and how categories are coded in each so that the columns are independent."""

import math
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import product
from typing import Any, NamedTuple

from logitkit.data.tables.table import Table, in_formula
from logitkit.errors import DataError, warn

from .expression import SETTINGS, Expression, column, parse_expression
from .tokens import Token, plain_punctuation, tokens

MAX_FACTORS_IN_A_TERM, MAX_TERMS = 8, 100_000


class Formula(NamedTuple):
    #: `None` where the target is given apart from the table.
    target: Expression | None
    target_name: str
    #: Each factor by its text in the formula, and each term as a product of factors.
    factors: dict[str, Expression]
    terms: list[tuple[str, ...]]
    intercept: bool
    #: Where the target is successes and failures, their sum.
    trials: Expression | None = None
    #: The order that `C(target, levels=...)` gives, and the column in `strata()`.
    target_order: Sequence[Any] = ()
    strata: str | None = None
    #: The factors after a bar. They are last in `factors`, and in no term.
    absorbed: Sequence[str] = ()


def has_strata(text: str) -> bool:
    """It needs no table, so that what a conditional model refuses can be refused before any data is read."""
    sides = _split(text)
    return sides is not None and bool(
        re.search(r"(?<![\w.])strata\(", re.sub("`[^`]*`", "", plain_punctuation(sides[1])))
    )


def has_absorbed(text: str) -> bool:
    sides = _split(text)
    return sides is not None and Token("|") in tokens(sides[1])


def parse_formula(text: str | None, table: Table, reserved: Collection[str]) -> Formula:
    """Read a formula, or a bare target. "All the others" leaves out the `reserved` columns, such as the weights."""
    target, trials, name, right_side = None, None, "y", "."
    if text is not None:
        name, right_side = sides_of(text, table)
        is_expression = name not in table.names and re.search(r"[<>=(+]", plain_punctuation(name))
        target, trials = _target(plain_punctuation(name)) if is_expression else (column(name), None)
    order: Any = ()
    if target and target.operation == "C" and (inner := target.arguments[0]).operation == "column":
        order = target.settings["levels"] or ()
        if (
            target.settings["reference"] is not None
            or not isinstance(order, list | tuple)
            or len(set(order)) < len(order)
        ):
            raise DataError(f"As the target, {name!r} takes a list of levels, each once, and no reference. Correct it.")
        target, name = inner, str(inner.value)
    in_target = (trials or target).variables if target else []
    for variable in in_target:
        table.require(variable)
    used = {*reserved, *table.row_labels, *in_target}
    others = [other for other in table.names if other not in used and other]
    if right_side.strip() == ".":
        if any(not other and table.column_at(at).null_count < table.n_rows for at, other in enumerate(table.names)):
            warn("A column without a name was left out, as it usually numbers the rows. Name it to use it.")
        return Formula(
            target,
            name,
            {other: column(other) for other in others},
            [(other,) for other in others],
            True,
            trials,
            order,
        )
    found = list(tokens(right_side))
    bar = found.index(Token("|")) if Token("|") in found else len(found)
    absorbed = _absorbed(found[bar + 1 :], right_side, table) if found[bar:] else []
    others = [name for name in others if not any(name in own for own in absorbed)]
    terms = _parse_terms(found[:bar] or [Token("1")] * bool(absorbed), right_side, others, table)
    formula = _with_absorbed(_without_strata(Formula(target, name, *terms, trials, order)), absorbed)
    for variable in (variable for own in absorbed for variable in own if variable in in_target):
        raise DataError(f"The target {variable!r} is among the absorbed factors. Remove it from there.")
    if target and target in formula.factors.values():
        raise DataError(f"The target {name!r} is on both sides of the formula. Remove it from the right.")
    return formula


def _absorbed(found: list[Token], text: str, table: Table) -> list[tuple[str, ...]]:
    """The columns of each factor. As in fixest, ^ crosses them too."""
    plain = [Token(":") if own == Token("^") else own for own in found]
    factors, terms, _ = _parse_terms(plain, text, [], table) if found else ({}, [], True)
    inner = {
        name: own.arguments[0] if own.operation == "C" and not any(own.settings.values()) else own
        for name, own in factors.items()
    }
    if not terms or any(own.operation != "column" for own in inner.values()):
        raise DataError(
            f"After its bar, {text.strip()!r} takes columns and their crossings, such as person + firm:year."
        )
    return list(
        {frozenset(own): own for own in (tuple(str(inner[name].value) for name in term) for term in terms)}.values()
    )


def _with_absorbed(formula: Formula, absorbed: list[tuple[str, ...]]) -> Formula:
    factors, names = dict(formula.factors), []
    for columns in absorbed:
        parts = [Expression("C", [column(name)], settings=dict(SETTINGS["C"])) for name in columns]
        name, expression = ":".join(columns), parts[0] if len(parts) == 1 else Expression("cross", parts)
        while factors.setdefault(name, expression) != expression:
            name = f"C({name})"
        names.append(name)
    return formula._replace(factors=factors, absorbed=names)


def _without_strata(formula: Formula) -> Formula:
    if not (found := [name for name, factor in formula.factors.items() if factor.operation == "strata"]):
        return formula
    holding, (inner,) = [term for term in formula.terms if found[0] in term], formula.factors[found[0]].arguments
    if len(found) > 1 or holding != [(found[0],)] or inner.operation != "column" or formula.trials:
        raise DataError(
            "strata() takes one column, and stands once, as a term by itself, beside a target of two classes. To cross "
            "several columns, join them into one first."
        )
    factors = {name: factor for name, factor in formula.factors.items() if name != found[0]}
    return formula._replace(
        factors=factors, terms=[own for own in formula.terms if own != holding[0]], strata=str(inner.value)
    )


def target_of(text: str, table: Table) -> str:
    return sides_of(text, table)[0]


def sides_of(text: str, table: Table) -> tuple[str, str]:
    """The target, by its column's name if it is one, and the right side."""
    left, right = (table.resolve(text) is None and _split(text)) or (text, ".")
    return table.resolve(left) or table.resolve(left.strip().strip("`")) or left.strip(), right


def _target(text: str) -> tuple[Expression, Expression | None]:
    if re.fullmatch(r"[^<>=(]*\+[^<>=(]*", text):
        raise DataError(
            f"There is no column {text!r}. For successes and failures, write cbind(successes, failures), or give the "
            "successes as the target and their sum as trials= (--trials)."
        )
    target = parse_expression(text, is_target=True)
    return (target.arguments[0], Expression("+", target.arguments)) if target.operation == "cbind" else (target, None)


def _split(text: str) -> tuple[str, str] | None:
    """The two sides of the first tilde outside backticks."""
    matches = re.finditer("`[^`]*`|[~\N{FULLWIDTH TILDE}]", text)
    for match in sorted(matches, key=lambda own: own[0] != "~"):
        if len(match[0]) == 1:
            if not text[: match.start()].strip():
                raise DataError(f"The formula {text!r} has no target. Write it as 'target ~ a + b'.")
            return text[: match.start()], text[match.end() :]
    return None


def _check_tokens(found: list[Token], table: Table) -> None:
    """Catch the slips that would parse to another model without a word."""
    padded = [Token("+"), *found, *[Token("+")] * 3]
    for before, token, operator, following, after in zip(*(padded[at:] for at in range(5))):
        if token.factor is None:
            continue
        is_name = token.factor == column(token.text)
        if is_name:  # Even one that is only removed, as in `. - id`.
            table.require(token.text)
        is_own_product = following == token and Token(":") not in (before, after) and operator.text == "*"
        if not operator.factor and (operator.text in ("^", "**") or is_own_product):
            name = in_formula(token.text) if is_name else token.text
            raise DataError(f"In a formula, {operator.text} crosses terms and is no power. Write I({name}**2).")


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


@lru_cache(maxsize=16)  # A file's header is parsed to choose the columns, and then its rows.
def _expanded(algebra: str, others: tuple[str, ...]) -> list[tuple[str, ...]] | None:
    """The terms of a formula in symbols, or `None` if it has several parts."""
    import formulaic

    if re.search(r"[*:^]", algebra) and _expanded_size(algebra, len(others)) > max(MAX_TERMS, 2 * len(others)):
        raise ValueError(f"it expands to over {MAX_TERMS:,} terms, so cross fewer columns")
    parsed = formulaic.Formula.from_spec(algebra, context={"__formulaic_variables_available__": list(others)})
    if not isinstance(parsed, formulaic.SimpleFormula):
        return None
    return [tuple(factor.expr for factor in term.factors) for term in parsed]


def _parse_terms(
    found: list[Token], text: str, others: list[str], table: Table
) -> tuple[dict[str, Expression], list[tuple[str, ...]], bool]:
    """Formulaic does the algebra of terms alone, on a symbol for each factor."""
    strata = {name for own in found if own.factor and own.factor.operation == "strata" for name in own.factor.variables}
    others = [name for name in others if name not in strata]
    known = {name: column(name) for name in others} | {own.text: own.factor for own in found if own.factor}
    named = {own.text for own in found if own.factor == column(own.text)}.union(others if Token(".") in found else ())
    for own in (own for own in found if own.factor and own.text in named and own.factor != column(own.text)):
        raise DataError(f"The formula has {own.text!r} both as a column and as a call. Rename the column, or use one.")
    symbols = {name: f"f{at}_" for at, name in enumerate(known)}
    names = {symbol: name for name, symbol in symbols.items()}
    algebra = " ".join(symbols[own.text] if own.factor else own.text for own in found)
    try:
        parsed = _expanded(algebra, tuple(symbols[name] for name in others) if Token(".") in found else ())
    except Exception as error:  # Its parser raises many types, and it runs none of the user's text.
        reason = re.sub(r"f\d+_", lambda own: names.get(own[0], own[0]), str(error).partition("\n")[0].rstrip("."))
        raise DataError(
            f"The formula {text.strip()!r} cannot be read: {reason}. Put unusual names in `backticks`."
        ) from None
    if parsed is None:
        raise DataError(
            f"The formula {text.strip()!r} has several parts. Write one sum of terms, with at most one bar and one ~."
        )
    _check_tokens(found, table)
    terms = [tuple(names.get(factor, "") for factor in term) for term in parsed if term != ("1",)]
    for term in terms:
        if not all(term):
            raise DataError(f"The formula {text.strip()!r} has a number or text as a term. Put arithmetic inside I().")
        if len(term) > MAX_FACTORS_IN_A_TERM:
            raise DataError(f"The term {':'.join(term)!r} has more than {MAX_FACTORS_IN_A_TERM} factors. Use fewer.")
    return {name: known[name] for term in terms for name in term}, terms, len(terms) < len(parsed)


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
