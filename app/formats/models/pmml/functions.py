"""PMML's types and built-in functions, on columns."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace

from treegraft_models import steps
from treegraft_models.columns import UNSEEN, Column
from treegraft_models.documents import Cell
from treegraft_models.errors import unreadable
from treegraft_models.floats import before, to_float32
from treegraft_models.steps import choose, constant, derive, lookup

NUMERIC = ("integer", "float", "double")

ORDERS = {
    "lessThan": operator.lt,
    "lessOrEqual": operator.le,
    "greaterThan": operator.gt,
    "greaterOrEqual": operator.ge,
}
_TESTS: dict[str, Callable[..., Cell]] = {
    **ORDERS,
    "equal": operator.eq,
    "notEqual": operator.ne,
    "not": operator.not_,
    "and": lambda *cells: all(cells),
    "or": lambda *cells: any(cells),
}
_TEXT: dict[str, Callable[..., Cell]] = {
    "uppercase": str.upper,
    "lowercase": str.lower,
    "trimBlanks": str.strip,
    "substring": lambda text, start, length: text[int(start) - 1 :][: int(length)],
}


def parse_cell(text: str, kind: str) -> Cell:
    if kind == "boolean":
        return {"true": True, "1": True, "false": False, "0": False}[text.lower().removesuffix(".0")]
    if kind not in NUMERIC:
        return text
    number = to_float32(float(text)) if kind == "float" else float(text)
    return int(number) if kind == "integer" and number.is_integer() else number


def read_cell(column: Column, text: str) -> Cell:
    """A value that the column is compared with."""
    return _note_category(column, parse_cell(text, column.type))


def _note_category(column: Column, cell: Cell) -> Cell:
    """A value that is compared with a raw categorical input becomes one of its categories."""
    if column.verbatim and column.input and column.input.categories is not None and cell not in (None, ""):
        column.input.categories[cell] = None
    return cell


def cast(column: Column, kind: str) -> Column:
    if kind == column.type or (kind == "string" and column.type in NUMERIC):  # "1" and 1 are one value
        return column
    if kind == "float":
        return steps.as_float32(column)
    if column.line and kind not in NUMERIC:
        raise unreadable("a number that is cast to", kind)
    inner = column.value

    def value(cell: Cell) -> Cell:
        if (found := inner(cell)) is None or found is UNSEEN:
            return found
        return float(found) if kind in NUMERIC else parse_cell(str(found).lower(), kind)

    return replace(column, value=value, type=kind)


def compare(column: Column, function: str, text: str) -> Column:
    # R's rpart splits a logical column at 0.5.
    is_number = column.type == "boolean" and function in ORDERS and text[-1:].isdigit()
    kind = "double" if is_number else column.type
    return apply(function, [column, constant(parse_cell(text, kind), kind)])


def apply(function: str, inputs: Sequence[Column]) -> Column:
    first, last = inputs[0], inputs[-1]
    match function:
        case "isMissing" | "isNotMissing":
            return lookup(first, {}, function != "isMissing", function == "isMissing", "boolean")
        case "isIn" | "isNotIn" if not any(column.input for column in inputs[1:]):
            keys = [read_cell(first, str(column.value(None))) for column in inputs[1:]]
            return lookup(first, dict.fromkeys(keys, function == "isIn"), function != "isIn", None, "boolean")
        case "if":
            return choose(first, inputs[1], inputs[2] if len(inputs) > 2 else constant(None))
        case "min" | "max" if len(inputs) == 2:
            first, last = (first, last) if first.input else (last, first)
            beyond = apply("greaterThan" if function == "min" else "lessThan", [first, last])
            if first.at(None) is None:  # These two skip a missing value.
                beyond = steps.fill(beyond, True)
            return choose(beyond, last, first)
    if function in steps.ARITHMETIC:
        result, kinds = steps.calculate(function, *inputs), {column.type for column in inputs}
        return cast(result, "float") if "float" in kinds and "double" not in kinds else result
    run = _TESTS.get(function) or _TEXT.get(function)
    if run is None:
        raise unreadable("the function", function)
    if function in ORDERS and "string" in (first.type, last.type):
        raise unreadable("text that is compared by", function)
    values = [column.value for column in inputs]

    def value(cell: Cell) -> Cell:
        if None in (cells := [inner(cell) for inner in values]):
            return None
        return UNSEEN if function in _TEXT and cells[0] is UNSEEN else run(*cells)

    if function in _TEXT:
        return derive(inputs, value, "string", verbatim=first.verbatim)
    return derive(inputs, value, "boolean", _test_cuts(function, inputs))


def _test_cuts(function: str, inputs: Sequence[Column]) -> list[float]:
    first, last = inputs[0], inputs[-1]
    column, other = (first, last) if first.input else (last, first)
    if function in ("equal", "notEqual") and not other.input:
        _note_category(column, other.value(None))
    if not any(column.line for column in inputs):
        return []
    if other.input or len(inputs) != 2:
        raise unreadable("two numbers that are compared by", function)
    bound = other.value(None)
    if function not in ORDERS:
        return column.crossings(before(bound), bound)
    strict = (function in ("lessThan", "greaterOrEqual")) == (column is first)
    return column.crossings(before(bound) if strict else bound)
