"""Write an ONNX graph as arithmetic: `(x * 2).op("Exp")` adds two nodes and a constant."""

import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

DOUBLE, INT, BOOL = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.BOOL
ML = "ai.onnx.ml"

Types = Sequence[tuple[int, Any]]
"""An element type and a shape for each of some tensors."""

_LISTS = {
    "i": (AttributeProto.INTS, "ints"),
    "f": (AttributeProto.FLOATS, "floats"),
    "S": (AttributeProto.STRINGS, "strings"),
}


def _operator(name: str, *, reflected: bool = False) -> Callable[..., "Tensor"]:
    return lambda self, *others: self.graph.op(name, *((*others, self) if reflected else (self, *others)))


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. ONNX never converts types, so write 1.0 beside doubles and 1 beside integers."""

    graph: "Graph"
    name: str

    __array_ufunc__ = None  # so that numpy leaves `array * tensor` to us

    __add__, __radd__ = _operator("Add"), _operator("Add", reflected=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", reflected=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("Div"), _operator("Div", reflected=True)
    __lt__, __le__ = _operator("Less"), _operator("LessOrEqual")
    __gt__, __ge__ = _operator("Greater"), _operator("GreaterOrEqual")
    __matmul__, __and__, __or__ = _operator("MatMul"), _operator("And"), _operator("Or")
    __invert__, equals, where = _operator("Not"), _operator("Equal"), _operator("Where")

    def op(self, name: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(name, self, *others, **attributes)

    def cast(self, to: int) -> "Tensor":
        return self.op("Cast", to=to)

    def clip(self, low: Any, high: Any) -> "Tensor":
        return self.op("Max", np.float64(low)).op("Min", np.float64(high))

    def columns(self, which: Any) -> "Tensor":
        return self.op("Gather", which, axis=1)

    def pick(self, table: Any) -> "Tensor":
        """Return table[self]."""
        return self.graph.op("Gather", table, self)

    def is_nan(self) -> "Tensor":
        return ~self.equals(self)

    def count(self) -> "Tensor":
        """Count the true cells of each row, as a column of doubles."""
        return self.cast(DOUBLE).op("ReduceSum", [1])

    def rows(self) -> "Tensor":
        """Return the number of rows, as a vector of length 1."""
        return self.op("Shape", end=1)

    def repeat(self, row: Any) -> "Tensor":
        """Repeat `row` once for each row of this matrix."""
        return self.graph.op("Expand", row, self.rows().op("Concat", [1], axis=0))

    def is_among(self, members: Iterable[int]) -> "Tensor":
        """Return 1.0 for each integer that is a member, and 0.0 for any other."""
        keys = sorted(set(members))
        if not keys:
            return self.cast(DOUBLE) * 0.0
        table = {"keys_int64s": keys, "values_int64s": [1] * len(keys), "default_int64": 0}
        return self.op("LabelEncoder", domain=ML, **table).cast(DOUBLE)


class Graph:
    """A graph's nodes and constants, with names that differ from all the `reserved` ones."""

    def __init__(self, reserved: Sequence[str]) -> None:
        prefixes = (f"t{number or ''}_" for number in itertools.count())
        prefix = next(p for p in prefixes if not any(name.startswith(p) for name in reserved))
        self._names = (f"{prefix}{number}" for number in itertools.count())
        self.constants: dict[tuple[Any, ...], TensorProto] = {}
        self.nodes: list[onnx.NodeProto] = []

    def op(self, name: str, *inputs: Any, **attributes: Any) -> Tensor:
        return self.outputs(name, inputs, 1, **attributes)[0]

    def constant(self, value: Any) -> Tensor:
        """Equal arrays are stored once."""
        array = np.asarray(value)
        if array.dtype.kind == "i":
            array = array.astype(np.int64)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = array.dtype.str, array.shape, hashlib.sha256(content).digest()
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, next(self._names))
        return Tensor(self, self.constants[key].name)

    def subgraph(self, function: Callable[..., list[Tensor]], takes: Types, gives: Types) -> onnx.GraphProto:
        """Return the body of a Loop or a Scan, given the types of its arguments and of its results."""
        outer, self.nodes = self.nodes, []
        arguments = [Tensor(self, next(self._names)) for _ in takes]
        results = [tensor.op("Identity") for tensor in function(*arguments)]
        inputs, outputs = (
            [helper.make_tensor_value_info(t.name, *kind) for t, kind in zip(tensors, kinds, strict=True)]
            for tensors, kinds in ((arguments, takes), (results, gives))
        )
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, next(self._names), inputs, outputs)

    def outputs(self, name: str, inputs: Sequence[Any], count: int, **attributes: Any) -> list[Tensor]:
        """Add a node that has `count` outputs."""
        given = [(item if isinstance(item, Tensor) else self.constant(item)).name for item in inputs]
        outputs = [next(self._names) for _ in range(count)]
        arrays = {key: value for key, value in attributes.items() if isinstance(value, np.ndarray)}
        others = {key: value for key, value in attributes.items() if key not in arrays}
        node = helper.make_node(name, given, outputs, **others)
        for key, array in arrays.items():  # one at a time, since a forest's lists take much memory
            kind, field = _LISTS[array.dtype.kind]
            getattr(node.attribute.add(name=key, type=kind), field).extend(array.tolist())
        self.nodes.append(node)
        return [Tensor(self, output) for output in outputs]


def code_keys(owners: Any, codes: Any) -> Any:
    """Return one integer for each pair of a node or a factor, and a category's code."""
    return owners * 2**32 + codes


def listed_keys(set_start: Any, set_codes: Any) -> list[int]:
    """Return the `code_keys` of the sets in `Nodes` or `Factors`."""
    owners = np.repeat(np.arange(len(set_start) - 1, dtype=np.int64), np.diff(set_start))
    return list(code_keys(owners, set_codes).tolist())
