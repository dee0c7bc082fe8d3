"""Writing an ONNX graph as arithmetic: `(x * 2).op("Exp")` adds two nodes and a constant."""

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

_LISTS = {
    "i": (AttributeProto.INTS, "ints"),
    "f": (AttributeProto.FLOATS, "floats"),
    "S": (AttributeProto.STRINGS, "strings"),
}


def _operator(name: str, *, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda self, other: self.graph.op(name, *((other, self) if reflected else (self, other)))


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. ONNX converts nothing: beside doubles write 1.0, and beside integers 1."""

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
    equals = _operator("Equal")

    def op(self, name: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.op(name, self, *others, **attributes)

    def cast(self, to: int) -> "Tensor":
        return self.op("Cast", to=to)

    def clip(self, low: float, high: float) -> "Tensor":
        return self.op("Max", float(low)).op("Min", float(high))

    def columns(self, which: Any) -> "Tensor":
        return self.op("Gather", which, axis=1)

    def pick(self, table: Any) -> "Tensor":
        """table[self]"""
        return self.graph.op("Gather", table, self)

    def where(self, if_true: Any, if_false: Any) -> "Tensor":
        return self.graph.op("Where", self, if_true, if_false)

    def is_nan(self) -> "Tensor":
        return self.equals(self).op("Not")

    def count(self) -> "Tensor":
        """How many cells of each row are true, as a column of doubles."""
        return self.cast(DOUBLE).op("ReduceSum", [1])

    def rows(self) -> "Tensor":
        """Their number, in a vector of one."""
        return self.op("Shape", end=1)

    def repeat(self, row: Any) -> "Tensor":
        """`row`, once for each row of this matrix."""
        return self.graph.op("Expand", row, self.rows().op("Concat", [1], axis=0))

    def is_among(self, members: Iterable[int]) -> "Tensor":
        """1.0 or 0.0, for each integer."""
        keys = sorted(set(members))
        if not keys:
            return self.cast(DOUBLE) * 0.0
        table = {"keys_int64s": keys, "values_int64s": [1] * len(keys), "default_int64": 0}
        return self.op("LabelEncoder", domain=ML, **table).cast(DOUBLE)


class Graph:
    """Nodes and constants, whose names meet none of the `reserved` ones."""

    def __init__(self, reserved: Sequence[str]) -> None:
        prefixes = (f"t{number or ''}_" for number in itertools.count())
        prefix = next(p for p in prefixes if not any(name.startswith(p) for name in reserved))
        self._names = (f"{prefix}{number}" for number in itertools.count())
        self._constants: dict[tuple[Any, ...], TensorProto] = {}
        self.nodes: list[onnx.NodeProto] = []

    @property
    def constants(self) -> list[TensorProto]:
        return list(self._constants.values())

    def op(self, name: str, *inputs: Any, **attributes: Any) -> Tensor:
        return self.outputs(name, inputs, 1, **attributes)[0]

    def constant(self, value: Any) -> Tensor:
        """Equal arrays are stored once."""
        array = np.asarray(value)
        if array.dtype.kind == "i":
            array = array.astype(np.int64)
        content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
        key = array.dtype.str, array.shape, hashlib.sha256(content).digest()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, next(self._names))
        return Tensor(self, self._constants[key].name)

    def loop(
        self,
        going: Tensor,
        state: Sequence[tuple[int, Any]],
        step: Callable[..., tuple[Tensor, Sequence[Tensor]]],
    ) -> list[Tensor]:
        """`while going: going, state = step(*state)`. Each of `state` is a type and a first value."""

        def turn(_count: Tensor, _going: Tensor, *before: Tensor) -> list[Tensor]:
            goes_on, after = step(*before)
            return [goes_on, *after]

        types: list[tuple[int, Any]] = [(INT, []), (BOOL, []), *((kind, None) for kind, _ in state)]
        inputs = [Tensor(self, ""), going, *(first for _, first in state)]
        return self.outputs("Loop", inputs, len(state), body=self._subgraph(turn, types, types[1:]))

    def scan(self, stack: Tensor, function: Callable[[Tensor], Tensor]) -> Tensor:
        """Apply a function to each matrix in a stack of them."""
        matrix: list[tuple[int, Any]] = [(DOUBLE, [None, None])]
        body = self._subgraph(lambda x: [function(x)], matrix, matrix)
        return self.op("Scan", stack, body=body, num_scan_inputs=1)

    def _subgraph(
        self,
        function: Callable[..., list[Tensor]],
        takes: list[tuple[int, Any]],
        gives: list[tuple[int, Any]],
    ) -> onnx.GraphProto:
        """`takes` and `gives` have a type and a shape for each argument and each result."""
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
        node = helper.make_node(
            name, given, outputs, **{k: v for k, v in attributes.items() if k not in arrays}
        )
        for key, array in arrays.items():  # one at a time, since a forest's lists take much memory
            kind, field = _LISTS[array.dtype.kind]
            getattr(node.attribute.add(name=key, type=kind), field).extend(array.tolist())
        self.nodes.append(node)
        return [Tensor(self, output) for output in outputs]


def code_keys(owners: Any, codes: Any) -> Any:
    """One integer for each pair of a node or a factor, and a category's code."""
    return owners * 2**32 + codes


def listed_keys(set_start: Any, set_codes: Any) -> list[int]:
    """The `code_keys` of the sets in `Nodes` or `Factors`."""
    owners = np.repeat(np.arange(len(set_start) - 1, dtype=np.int64), np.diff(set_start))
    return list(code_keys(owners, set_codes).tolist())
