"""Signs that another family suits the data better."""

from logitkit.design.encoder import TableEncoder

from .fitted import Fitted
from .records import Absorbed

_MANY_LEVELS = 20


def describe_inflation(model: Fitted, most_rows: float = 20) -> str:
    """The incidental parameter problem: with T rows a level, the other log odds ratios grow by about T / (T - 1)."""
    encoder = model.encoder
    if "strata" in model.roles or model.method not in ("mle", "shrunk") or not isinstance(encoder, TableEncoder):
        return ""
    if absorbed := model.absorbed:
        return "" if absorbed.is_corrected or not encoder.terms else _describe_absorbed(absorbed, most_rows)
    from logitkit.data.tables.table import in_formula

    for term in encoder.terms if len(encoder.terms) > 1 else ():
        factor = encoder.factors[term.factors[0]]
        if (
            len(term.factors) == 1
            and len(factor.counts) >= _MANY_LEVELS
            and sum(factor.counts) <= most_rows * len(factor.counts)
        ):
            size = sum(factor.counts) / len(factor.counts)
            finding = (
                f"{term.name!r} has only {size:.2g} rows a level, so the other odds ratios are inflated: further "
                "from 1 than they should be."
            )
            if model.outcome.has_classes:
                return f"{finding} Merge its levels, or add a penalty."
            name = in_formula(factor.expression.variables[0])
            return f"{finding} For matched sets or a panel, write strata({name}) in its place: the conditional model."
    return ""


def _describe_absorbed(absorbed: Absorbed, most_rows: float) -> str:
    name, counts = max(((name, own.counts) for name, own in absorbed.factors.items()), key=lambda own: len(own[1]))
    if len(counts) < _MANY_LEVELS or (size := sum(counts) / len(counts)) > most_rows:
        return ""
    limit = ", which takes up to two factors" * (len(absorbed.factors) > 2)
    return (
        f"{name!r} has only {size:.2g} rows a level, so the slopes are inflated, perhaps by "
        f"{1.2 / max(size - 1, 1.2):.0%}. For the exact remedy, write strata() in place of absorbing it. Or pass "
        f"bias_correction=True (--bias-correction){limit}."
    )


def describe_order(model: Fitted) -> str:
    if not (model.outcome.is_multinomial and model.outcome.is_ordered and len(model.classes) > 2):
        return ""
    return "This model ignores the order of the classes. If they are grades, ordinal=True (--ordinal) uses it."
