"""From the factors to the scores and probabilities, and the ONNX file."""

import json
import os
from functools import partial, reduce
from math import inf, nan

import numpy as np

from logitkit.arrays import UNMOVED, Array
from logitkit.data.files.atomic import replacing
from logitkit.model.card import require_binned
from logitkit.model.fitted import Fitted

from ..scorer import Scorer
from ..spellings import is_text
from .factors import Onnx
from .graph import DOUBLE, INT64, STRING, Graph, Tensor


def to_onnx(model: Fitted, path: str | os.PathLike[str], offset: str | None) -> None:
    scorer = Scorer.of(model, offset)
    model, node = scorer.model, Graph({*scorer.encoder.variable_names(), scorer.offset or ""})
    for variable in scorer.encoder.variables:
        node.input(variable.name, STRING if is_text(variable) else DOUBLE)
    onnx = Onnx(scorer.encoder, node)
    width = len(model.classes) if model.outcome.has_classes else 1
    name = "linear_predictor" if scorer.link == "identity" else "probability"
    outputs = {name: (_linked(scorer, node, _scores(scorer, onnx)), width)}
    if model.card:
        points = [onnx.by_slot(own.expression, by) for own, by in zip(require_binned(model), model.card.points)]
        outputs["score"] = reduce(partial(node, "Add"), points), 1
    notes = {"classes": model.classes} if model.outcome.has_classes else {"event": model.event}
    content = node.serialized(outputs, {key: json.dumps(own) for key, own in notes.items()})
    with replacing(path) as file:
        file.write(content)


def _scores(scorer: Scorer, onnx: Onnx) -> Tensor:
    """A column for each linear predictor."""
    node, factors = onnx.node, scorer.encoder.factors
    values = {name: onnx.factor(own) for name, own in factors.items()}
    scores = _total(scorer, node, values, scorer.estimates)
    if scorer.offset is not None:
        scores = node("Add", scores, onnx.column(scorer.offset))
    if scorer.probe is not None:
        is_determined = node("LessOrEqual", node("Abs", _total(scorer, node, values, scorer.probe)), UNMOVED)
        scores = node("Where", is_determined, scores, nan)
    # Zero times a number that is not finite is NaN. An unknown level gives NaN by itself.
    if numbers := [name for name, own in factors.items() if not own.is_coded]:
        zeros = np.zeros((sum(factors[name].width or 1 for name in numbers), 1))
        scores = node("Add", scores, node("MatMul", node("Concat", *map(values.get, numbers), axis=1), zeros))
    return scores


def _total(scorer: Scorer, node: Graph, values: dict[str, Tensor], estimates: Array) -> Tensor:
    """The products without a category share one matrix product. The others fetch each row's coefficients."""
    factors, width = scorer.encoder.factors, estimates[0].size
    products = scorer.products(estimates.reshape(len(estimates), width))
    terms, dense, coefficients = [node("Identity", products.pop(())[None])], [], []
    for names, grid in products.items():
        coded = [name for name in names if factors[name].is_coded]
        others = [(values[name], factors[name].width or 1) for name in names[len(coded) :]]
        columns = reduce(partial(_outer, node), others) if others else None
        if columns and not coded:
            dense.append(columns[0])
            coefficients.append(grid.reshape(-1, width))
            continue
        code, n_cells = values[coded[0]], grid.shape[0]
        for name, size in zip(coded[1:], grid.shape[1:]):
            code, n_cells = node("Add", node("Mul", code, float(size)), values[name]), n_cells * size
        # An unknown level fetches a last entry of NaN.
        table = np.pad(grid.reshape(n_cells, -1, width), [(0, 1), (0, 0), (0, 0)], constant_values=nan)
        cell = node("Cast", node("Where", node("IsNaN", code), float(n_cells), code), to=INT64)
        if columns:
            own = node("Mul", node("Gather", table, node("Reshape", cell, [-1])), node("Unsqueeze", columns[0], [2]))
            terms.append(node("ReduceSum", own, [1], keepdims=0))
        else:
            terms.append(node("GatherND", table[:, 0], cell) if width > 1 else node("Gather", table.ravel(), cell))
    if dense:
        terms.append(node("MatMul", node("Concat", *dense, axis=1), np.concatenate(coefficients)))
    return reduce(partial(node, "Add"), terms)


def _outer(node: Graph, one: tuple[Tensor, int], other: tuple[Tensor, int]) -> tuple[Tensor, int]:
    """Each of one's columns times each of the other's. Both come with their width."""
    product, width = node("Mul", node("Unsqueeze", one[0], [2]), node("Unsqueeze", other[0], [1])), one[1] * other[1]
    return node("Reshape", product, [-1, width]), width


def _linked(scorer: Scorer, node: Graph, scores: Tensor) -> Tensor:
    """ONNX Runtime's own Sigmoid loses the digits of a small probability."""

    def logistic_against(x: Tensor) -> Tensor:
        return node("Reciprocal", node("Add", node("Exp", x), 1.0))

    match scorer.link:
        case "binomial":
            return logistic_against(node("Neg", scores))
        case "multinomial":
            odds = node("Exp", node("Sub", scores, node("ReduceMax", scores, [1])))
            return node("Div", odds, node("ReduceSum", odds, [1]))
        case "ordinal":  # As a product, a small probability keeps its digits.
            low, high = np.append(-inf, scorer.thresholds)[None], np.append(scorer.thresholds, inf)[None]
            sides = logistic_against(node("Sub", low, scores)), logistic_against(node("Sub", scores, high))
            return node("Mul", node("Mul", *sides), -np.expm1(low - high))
    return scores
