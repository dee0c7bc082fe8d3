"""What a pipeline can do to a column on its way to the model. Each step returns a new column."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from operator import add, mul, sub, truediv
from typing import Any

from treegraft_models import formulas
from treegraft_models.columns import UNSEEN, Column, inputs_of
from treegraft_models.documents import Cell
from treegraft_models.errors import ModelError, show, unreadable
from treegraft_models.floats import before, rounding_edge, to_float32
from treegraft_models.formulas import Formula

# Each is monotonic in any one argument, on each side of 0.
ARITHMETIC: dict[str, Callable[..., Cell]] = {"+": add, "-": sub, "*": mul, "/": truediv, "pow": math.pow}
ARITHMETIC |= {"exp": math.exp, "ln": math.log, "log10": math.log10, "sqrt": math.sqrt, "abs": abs}
_INVERSES = {"+": "-", "-": "+", "*": "/", "/": "*"}


def constant(cell: Cell, kind: str = "double") -> Column:
    return Column(None, lambda _: cell, kind, named=())


def derive(
    inputs: Sequence[Column],
    value: Callable[[Cell], Cell],
    kind: str,
    cuts: Iterable[float] = (),
    **known: Any,
) -> Column:
    """A column that is computed from `inputs`. It has their cuts, and any further `cuts`."""
    sources = inputs_of(inputs)
    if len(sources) > 1:
        raise unreadable(f"a test or choice on {show(sources[0].name)} together with", sources[1].name)
    if not sources:
        return constant(value(None), kind)
    named = [column.named for column in inputs if column.named is not None]
    return Column(
        sources[0],
        value,
        kind,
        sorted({*cuts, *(cut for column in inputs for cut in column.cuts)}),
        named=tuple({key: None for keys in named for key in keys}) if len(named) == len(inputs) else None,
        rounds=all(column.rounds for column in inputs if column.input),
        fill=next((column.fill for column in inputs if column.fill is not None), None),
        **known,
    )


def _mapped(column: Column, function: Callable[[Cell], Cell], **changes: Any) -> Column:
    """Apply a function to the values that are not missing."""
    inner = column.value
    return replace(column, value=lambda c: None if (v := inner(c)) is None else function(v), **changes)


def _cuts_around(column: Column, low: float, high: float) -> list[float]:
    """The column's cuts, with those that set apart its values from `low` to `high`."""
    return sorted({*column.cuts, *column.crossings(before(low), high)})


def calculate(function: str, *inputs: Column | float) -> Column:
    """Apply one of `ARITHMETIC`. The result is missing where an input is, or where it is undefined."""
    columns = [one if isinstance(one, Column) else constant(one) for one in inputs]
    first, run, values = columns[0], ARITHMETIC[function], [column.value for column in columns]

    def value(cell: Cell) -> Cell:
        if None in (cells := [inner(cell) for inner in values]):
            return None
        try:
            return run(*cells)
        except OverflowError:
            return math.copysign(math.inf, cells[0] if function == "pow" and cells[1] % 2 else 1)
        except (ValueError, ZeroDivisionError):
            return None

    def line(point: float) -> Formula:
        lines = [column.near(point) for column in columns]
        if not any(one.parts for one in lines):
            return formulas.constant(value(point))
        if function == "abs":
            return lines[0].scaled(math.copysign(1, first.value(point)))
        return formulas.calculate(function, lines)

    result = derive(columns, value, "double")
    if sloped := [column for column in columns if column.line]:
        result.line, result.non_monotonic = line, len(sloped) > 1 or sloped[0].non_monotonic
        step = None if columns[-1].input else columns[-1].value(None)
        if function in _INVERSES and step:
            result.guess = lambda number: first.guess(ARITHMETIC[_INVERSES[function]](number, step))
        elif function not in ("+", "-", "*", "exp") and not result.non_monotonic:
            result.cuts = sorted({*result.cuts, *_cuts_around(sloped[0], 0, 0)})
    return result


def center(column: Column, typical: float) -> Column:
    """Subtract a mean or a median, which tells what a typical value of the input is."""
    centred, source = calculate("-", column, typical), column.input
    if source and column.line:
        source.facts["typical"] = typical if column.verbatim else column.guess(typical)
        if column.verbatim and not column.cuts:  # This keeps the digits of a number such as a timestamp.
            centred.line = lambda _: formulas.term(feature=source.name, center=typical)
    return centred


def clip(column: Column, low: float, high: float) -> Column:
    clipped = _mapped(column, lambda v: min(max(v, low), high), cuts=_cuts_around(column, low, high))
    if line := column.line:
        clipped.line = lambda point: (
            line(point) if low <= column.value(point) <= high else formulas.constant(clipped.value(point))
        )
    return replace(clipped, verbatim=False)


def as_float32(column: Column) -> Column:
    guess = column.guess
    return _mapped(
        column,
        lambda value: value if value is UNSEEN else to_float32(float(value)),
        type="float",
        guess=lambda number: guess(rounding_edge(number)),
        rounds=column.rounds or (column.verbatim and not column.cuts),
    )


def truncate(column: Column) -> Column:
    def line(_: float) -> Formula:
        raise unreadable("a weight on a number that is cut to a whole one")

    cuts = sorted({*column.cuts, 0.0}) if column.line else ()  # It rounds up below 0, and down above it.
    return _mapped(column, lambda value: math.modf(value)[1], cuts=cuts, line=column.line and line)


def choose(test: Column, then: Column, otherwise: Column) -> Column:
    def value(cell: Cell) -> Cell:
        return None if (passed := test.value(cell)) is None else (then if passed else otherwise).value(cell)

    if test.line:
        raise unreadable("a number in place of a condition")
    kind = then.type if then.input or not otherwise.input else otherwise.type
    chosen = derive(
        [test, then, otherwise], value, kind, non_monotonic=then.non_monotonic or otherwise.non_monotonic
    )
    chosen.verbatim = not (then.line or otherwise.line) and (then.verbatim or otherwise.verbatim)
    if then.line or otherwise.line:
        chosen.line = lambda point: (then if test.value(point) else otherwise).near(point)
    return chosen


def lookup(column: Column, table: Mapping[Cell, Cell], other: Cell, missing: Cell, kind: str) -> Column:
    """Give `other` for a value that the table lacks, and `missing` for a missing value."""
    inner, source = column.value, column.input
    cuts = [cut for key in (table if column.line else ()) for cut in column.crossings(before(key), key)]
    found = derive(
        [column], lambda c: missing if (v := inner(c)) is None else table.get(v, other), kind, cuts
    )
    if column.verbatim and found.named is not None and source and source.categories:
        found.named = tuple(dict.fromkeys([*found.named, *filter(source.categories.__contains__, table)]))
    return found


def is_missing(column: Column) -> Column:
    return lookup(column, {}, False, True, "boolean")


def marked_missing(column: Column, marker: Cell) -> Column:
    """Take a category such as "?" for a missing value, as an imputer can."""
    if marker is None or marker == "":
        return column
    named = (*(column.named or ()), marker) if column.verbatim or column.line else column.named
    return _mapped(column, lambda value: None if value == marker else value, named=named)


def number_missing(column: Column, number: float) -> Column:
    """Take a number for a missing value, as a booster can."""
    if column.input and column.line and column.verbatim and column.fill is None:
        column.input.facts["missing_value"] = number
        return column
    cuts = _cuts_around(column, number, number)
    return _mapped(column, lambda value: None if value == number else value, cuts=cuts)


def if_missing(column: Column, cell: Cell) -> Column:
    """Give `cell` where the raw value is missing, whatever earlier steps made of that."""
    inner = column.value
    return replace(column, value=lambda c: cell if c is None else inner(c))


def fill(column: Column, cell: Cell) -> Column:
    """Replace a missing value with `cell`."""
    if column.cuts:  # Some numbers may count as missing.
        return choose(is_missing(column), constant(cell, column.type), column)
    inner = column.value
    filled = replace(column, value=lambda c: cell if (v := inner(c)) is None else v)
    if column.input and column.line and column.verbatim and column.fill is None:
        column.input.facts.setdefault("typical", cell)
        filled.fill = cell
    return filled


def as_category(column: Column, categories: Iterable[Cell]) -> Column:
    """Declare that the column holds these categories. If it is still raw, its input gains them."""
    assert column.input
    if not column.verbatim:
        if column.line:
            raise ModelError(f"The model scales {show(column.input.name)} before its encoder.")
        return column
    named = [*categories, *(column.named or ())]
    # An empty cell is a missing value, and cannot be a category.
    listed = {key: None for key in named if key is not None and key != ""}
    column.input.categories = (column.input.categories or {}) | listed
    return replace(column, line=None, cuts=())


def pandas_category(column: Column, categories: Iterable[Cell]) -> Column:
    """Note that the original model takes this column as a pandas category."""
    if column.input and column.verbatim:
        column.input.pandas_categories = list(categories)
    return column


def _missing_key(column: Column, keys: Sequence[Cell], spellings: Sequence[str] = ("",)) -> int | None:
    """The position of the key that stands for a missing value: None, or else the first of `spellings`."""
    for key in (None, *spellings):
        if key in keys:
            if key is not None and column.input and column.verbatim and column.at(None) is None:
                column.input.blank = key
            return keys.index(key)
    return None


def encode(
    column: Column, table: Mapping[Cell, Cell], other: Cell, missing: Cell, spellings: Sequence[str] = ("",)
) -> Column:
    """An ordinal encoder. It gives `missing` unless one of the table's keys stands for a missing value."""
    place = _missing_key(column, list(table), spellings)
    missing = missing if place is None else list(table.values())[place]
    return lookup(as_category(column, table), table, other, missing, "double")


def one_hot(
    column: Column,
    keys: Sequence[Cell],
    codes: Sequence[int],
    unknown: int | None = None,
    spellings: Sequence[str] = ("",),
) -> list[Column]:
    """A column for each code, which is 1 for the keys that have it. `unknown` is any other value's code."""
    place = _missing_key(column, keys, spellings)
    column, missing = as_category(column, keys), unknown if place is None else codes[place]
    tables: list[dict[Cell, Cell]] = [{} for _ in range(max(codes, default=-1) + 1)]
    for key, code in zip(keys, codes, strict=True):
        tables[code][key] = 1.0
    if unknown is not None:
        tables[unknown] = dict.fromkeys(keys, 0.0) | tables[unknown]
    return [
        lookup(column, table, float(code == unknown), float(code == missing), "double")
        for code, table in enumerate(tables)
    ]
