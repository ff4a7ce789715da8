"""Build an ONNX graph, node by node."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import numpy as np

from logitkit.errors import DataError

try:
    from onnx import TensorProto, helper, numpy_helper
except ImportError:
    raise DataError("An ONNX model needs the package onnx. Install logitkit with its extra, onnx.") from None

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
#: The first versions with RegexFullMatch, and with a LabelEncoder of doubles.
_OPSETS = {"": 20, "ai.onnx.ml": 4}
_MOST_BYTES = 2**31 - 1


class Tensor(str):
    """The name of a value in the graph."""


class Graph:
    def __init__(self, taken: set[str]) -> None:
        """`taken` are the names that the inputs may have."""
        self._taken, self._inputs, self._nodes, self._constants = taken, dict[str, Any](), list[Any](), dict[Any, Any]()
        self._known, self._numbers = dict[Any, Tensor](), count()

    def _fresh(self, name: str) -> Tensor:
        while name in self._taken:
            name += "_"
        return Tensor(name)

    def input(self, name: str, kind: int) -> Tensor:
        if not name:
            raise DataError("ONNX needs a name for each column, and one has none. Name it, and fit again.")
        if name not in self._inputs:
            self._inputs[name] = helper.make_tensor_value_info(name, kind, ["rows", 1])
        return Tensor(name)

    def _tensor(self, value: Any) -> Tensor:
        """Anything but a `Tensor` is a constant. Python's integers are indices, and its floats are doubles."""
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value, object if isinstance(value, str) else None)
        key = (array.dtype, array.shape, repr(value) if array.dtype == object else array.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, self._fresh(f"constant{next(self._numbers)}"))
        return Tensor(self._constants[key].name)

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        """The node's output. A node that exists already is used again."""
        key = (operator, names := tuple(map(self._tensor, inputs)), repr(attributes))
        if key not in self._known:
            self._known[key] = self._add(operator, names, attributes)
        return self._known[key]

    def _add(self, operator: str, inputs: tuple[str, ...], attributes: dict[str, Any]) -> Tensor:
        output = self._fresh(f"{operator}{next(self._numbers)}")
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def where_any_negative(self, indices: Tensor, mend: Callable[[], Tensor]) -> Tensor:
        """The indices; or if any is negative, what `mend` builds, which otherwise costs no time."""
        is_faulty, branches = self("Less", self("ReduceMin", indices, keepdims=0), 0), {}
        for name, build in {"then_branch": mend, "else_branch": lambda: self("Identity", indices)}.items():
            outer, self._nodes, self._known = (self._nodes, self._known), [], {}
            output = helper.make_tensor_value_info(build(), INT64, None)
            branches[name] = helper.make_graph(self._nodes, name, [], [output])
            self._nodes, self._known = outer
        return self._add("If", (is_faulty,), branches)

    def position(self, value: Tensor, places: Mapping[Any, int], default: int) -> Tensor:
        """Look up text, or doubles."""
        keys = np.array([*places], object if isinstance(next(iter(places)), str) else float)
        arrays = {
            "keys": keys,
            "values": np.array([*places.values()], np.int64),
            "default": np.array([default], np.int64),
        }
        attributes = {f"{name}_tensor": numpy_helper.from_array(own) for name, own in arrays.items()}
        return self._add("LabelEncoder", (value,), attributes | {"domain": "ai.onnx.ml"})

    def serialized(self, outputs: Mapping[str, tuple[Tensor, int]], notes: dict[str, str]) -> bytes:
        """Each output has its value and its width."""
        declared = []
        for name, (value, width) in outputs.items():
            self._nodes.append(helper.make_node("Identity", [self._tensor(value)], [name := self._fresh(name)]))
            declared.append(helper.make_tensor_value_info(name, DOUBLE, ["rows" if self._inputs else 1, width]))
        if sum(own.ByteSize() for own in (*self._constants.values(), *self._nodes)) > _MOST_BYTES:
            raise DataError("An ONNX file holds at most 2 GB, and this model needs more. Fit fewer columns.")
        domains = {"", *(node.domain for node in self._nodes)}
        model = helper.make_model_gen_version(
            helper.make_graph(self._nodes, "logit", [*self._inputs.values()], declared, [*self._constants.values()]),
            opset_imports=[helper.make_opsetid(domain, _OPSETS[domain]) for domain in sorted(domains)],
            producer_name="logitkit",
        )
        helper.set_model_props(model, notes)
        return model.SerializeToString()
