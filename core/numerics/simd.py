"""Vectors for compiled loops: of float32, with +, − and *, and of uint16, with +, − and &.

Without them, the compiler keeps running sums in memory and is half as fast. LLVM maps these vectors
onto whatever registers the processor has. Nothing here checks bounds, and arrays must be contiguous.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

LANES = 16  # It sets the order of sums, and so the last digits of stored models' predictions.
# A wide vector fills two registers, to keep two vector units busy. numba's cache is keyed by these features.
_FEATURES = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
WIDE_LANES = 32 if "+avx512f" in _FEATURES else 16
SHORT_LANES = 256  # of uint16: several registers, so that one scalar is spread over many lanes at once
ROUNDER = 1.5 * 2**23
"""Adding this to a small float32 rounds it to a whole number, which is left in the sum's lowest bits."""

_SINGLES = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)

Emitter = Callable[..., Any]

_intrinsic: Callable[[Emitter], Emitter] = intrinsic  # numba has no annotations


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, lanes: ir.VectorType) -> None:
        super().__init__(name)
        self.lanes = lanes


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, front_type: Any) -> None:
        super().__init__(manager, front_type, front_type.lanes)


_VECTOR = _VectorType("Vector", _SINGLES)
_WIDE = _VectorType("Wide", ir.VectorType(ir.FloatType(), WIDE_LANES))
_SHORTS = _VectorType("Shorts", ir.VectorType(ir.IntType(16), SHORT_LANES))
_VECTOR_OF = {types.float32: _VECTOR, types.uint16: _SHORTS}


def _address(context: Any, builder: Any, kind: Any, vector: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.lanes.as_pointer())


def _load(array: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, vector, *arguments), align=2)

    return vector(array, types.intp), emit


def _splat(scalar: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(vector.lanes(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.lanes.count)(None))

    return vector(scalar), emit


# Load one vector from array.flat, starting at `index`.
load = _intrinsic(lambda _, array, index: _load(array, _VECTOR_OF[array.dtype]))
load_wide = _intrinsic(lambda _, array, index: _load(array, _WIDE))
# Copy a value to every lane. Anything but a uint16 is converted to float32.
splat = _intrinsic(lambda _, x: _splat(x, _SHORTS) if x == types.uint16 else _splat(types.float32, _VECTOR))
splat_wide = _intrinsic(lambda _, x: _splat(types.float32, _WIDE))


@_intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, vector, *arguments[:2]), align=2)

    return types.void(array, types.intp, vector), emit


@_intrinsic
def sum_lanes(_: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = arguments[0]
        for width in (8, 4, 2, 1):
            turn = _INTEGERS([(i + width) % LANES for i in range(LANES)])
            total = builder.fadd(total, builder.shuffle_vector(total, total, turn))
        return builder.extract_element(total, ir.IntType(32)(0))

    return types.float32(_VECTOR), emit


def _binary(emit: Emitter) -> Any:
    def typed(_: Any, first: Any, second: Any) -> Any:
        return first(first, first), lambda context, builder, signature, arguments: emit(builder, *arguments)

    return intrinsic(typed)


def _define(symbol: Any, vector: _VectorType, instruction: str, **options: Any) -> None:
    apply = _binary(lambda builder, first, second: getattr(builder, instruction)(first, second, **options))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == vector else None)


def _comparison(symbol: str) -> Any:
    """Compare vectors of uint16. A lane of the result has every bit set if true, and none if false."""
    return _binary(lambda builder, a, b: builder.sext(builder.icmp_unsigned(symbol, a, b), a.type))


def _shift_exponent(builder: Any, vector: Any, rounded: Any) -> Any:
    exponent = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS([23] * LANES))
    return builder.bitcast(builder.add(builder.bitcast(vector, _INTEGERS), exponent), _SINGLES)


# `contract` lets a product and a sum become one fused instruction, and changes no order.
for _floats in (_VECTOR, _WIDE):
    _define(operator.add, _floats, "fadd", flags=["contract"])
    _define(operator.sub, _floats, "fsub", flags=["contract"])
    _define(operator.mul, _floats, "fmul", flags=["contract"])
_define(operator.add, _SHORTS, "add")
_define(operator.sub, _SHORTS, "sub")
_define(operator.and_, _SHORTS, "and_")
equal, at_most = _comparison("=="), _comparison("<=")
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
times_power_of_two = _binary(_shift_exponent)  # v · 2^n, given v and n + ROUNDER; it must stay normal
