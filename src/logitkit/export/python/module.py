"""Put the exported module together: the coefficients, the factors, and the functions that its user calls."""

import re
from typing import Any

from logitkit.arrays import UNMOVED, Array
from logitkit.model.card import require_binned
from logitkit.model.fitted import Fitted

from ..scorer import Scorer
from .factors import Python
from .source import support, written

_HEAD = '''"""A logit model from logitkit, which needs only the standard library.

A row is a dict with a value for each of `COLUMNS`. None is a missing value, and a row that cannot be scored gives NaN.
"""'''
#: By link: what `predict_proba` gives, and from what.
_LINKS = {
    "binomial": ("The probability of `EVENT`.", "_logistic(decision_function(row))"),
    "multinomial": ("The probability of each of `CLASSES`.", "_softmax(decision_function(row))"),
    "ordinal": ("The probability of each of `CLASSES`.", "_between(decision_function(row), THRESHOLDS)"),
    "identity": ("The linear predictor, since a probability needs all the stratum's rows.", "decision_function(row)"),
}


def to_python(model: Fitted, offset: str | None) -> str:
    scorer = Scorer.of(model, offset)
    model, python = scorer.model, Python(scorer.encoder)
    factors = {name: python.factor(factor) for name, factor in scorer.encoder.factors.items()}
    meaning, probability = _LINKS[scorer.link]
    functions = [_function("predict_proba", meaning, f"return {probability}"), _decision_function(scorer, python)]
    if model.card:
        points = {
            own.name: python.by_slot(own.expression, by) for own, by in zip(require_binned(model), model.card.points)
        }
        functions.append(_function("score", "The sum of the points.", "return sum(points(row).values())"))
        functions.append(
            _function("points", "The points for each variable.", written(points, "return ", "    ").lstrip())
        )
    functions.append(_function("_factors", "The parts of the formula.", written(factors, "return ", "    ").lstrip()))
    constants = _constants(scorer, python) | dict(python.tables.values())
    imports, definitions = support({*python.names, "_total", *re.findall(r"^_\w+", probability)})
    data = "\n".join(written(value, f"{name} = ") for name, value in constants.items())
    return "\n\n\n".join([f"{_HEAD}\n\n{imports}\n\n{data}", *functions, definitions]) + "\n"


def _function(name: str, meaning: str, *lines: str) -> str:
    return "\n    ".join([f"def {name}(row):", f'"""{meaning}"""', *lines])


def _decision_function(scorer: Scorer, python: Python) -> str:
    lines, shifts = ["factors = _factors(row)"], ""
    if scorer.offset is not None:
        shifts += f" + {python.column(scorer.offset)!r}"
    if scorer.probe is not None:
        lines.append("# The training rows say nothing of a row that breaks a dependence among their columns.")
        lines.append(f"doubt = 0.0 if abs(_total(DEPENDENCE, factors)) <= {UNMOVED!r} else nan")
        shifts += " + doubt"
    if scorer.link == "multinomial":
        result = f"return [_total(own, factors){shifts} for own in COEFFICIENTS.values()]"
        return _function("decision_function", "The linear predictor of each class.", *lines, result)
    return _function(
        "decision_function", "The linear predictor.", *lines, f"return _total(COEFFICIENTS, factors){shifts}"
    )


def _constants(scorer: Scorer, python: Python) -> dict[str, Any]:
    model, estimates = scorer.model, scorer.estimates
    columns = [*dict.fromkeys([*python.variables, *filter(None, [scorer.offset])])]
    constants: dict[str, Any] = {"COLUMNS": columns, "TARGET": model.outcome.name}
    constants |= {"CLASSES": model.classes} if model.outcome.has_classes else {"EVENT": model.event}
    if scorer.link == "ordinal":
        constants["THRESHOLDS"] = scorer.thresholds.tolist()
    if scorer.link == "multinomial":
        constants["COEFFICIENTS"] = {
            name: _tables(scorer, python, own) for name, own in zip(model.classes, estimates.T)
        }
    else:
        constants["COEFFICIENTS"] = _tables(scorer, python, estimates)
    return constants | ({} if scorer.probe is None else {"DEPENDENCE": _tables(scorer, python, scorer.probe)})


def _tables(scorer: Scorer, python: Python, values: Array) -> dict[tuple[str, ...], Any]:
    """By product: a dict for each category in it, and then a list for each curve."""
    factors = scorer.encoder.factors

    def nested(grid: Any, names: tuple[str, ...]) -> Any:
        if not (names and factors[names[0]].is_coded):
            return grid
        return {key: nested(part, names[1:]) for key, part in zip(python.keys(factors[names[0]]), grid)}

    return {names: nested(grid.tolist(), names) for names, grid in scorer.products(values).items()}
