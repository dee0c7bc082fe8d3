"""The columns that a model sees, each a function of one raw input.

A column is evaluated on each category of its input, or on one number from each interval in which it is
monotonic. That turns a weight on the column into terms on the input, and a split on the column into splits
on the input.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from statistics import fmean
from typing import Any, NamedTuple

from treegraft_models import formulas
from treegraft_models.documents import Cell, Input, Json, Tree, unshare
from treegraft_models.errors import ModelError, show, unreadable
from treegraft_models.floats import LARGEST, last_float, to_float32
from treegraft_models.formulas import Formula, term, weighted_sum

UNSEEN = math.nan
"""Stands for every category that the model does not name: it passes any cast, and equals nothing."""

_FAR = 1e30  # Past this, terms ignore where arithmetic overflows.


class Invalid(Exception):
    """The model allows no prediction for this value."""


@dataclass(eq=False)
class Column:
    """The `value` of a raw cell, where None is a missing value. A constant has no `input`."""

    input: Input | None
    value: Callable[[Cell], Cell]
    type: str = "double"
    cuts: Sequence[float] = ()
    """The upper ends of the intervals of raw numbers within which the value is monotonic."""
    line: Callable[[float], Formula] | None = None
    """Gives the column as terms, in a point's interval. None if it is constant within each interval."""
    guess: Callable[[float], float] = float
    """Roughly the inverse of `value`. It only starts an exact search."""
    named: tuple[Cell, ...] | None = None
    """The only categories whose value may differ from that of an unseen one, if they are known."""
    verbatim: bool = False
    """Whether raw values come through unchanged, apart from rounding."""
    rounds: bool = False
    """Whether the raw value is rounded to float32 before anything else."""
    non_monotonic: bool = False
    """Whether it may both rise and fall between two cuts, as x − x² does."""
    fill: Cell = None
    """The raw number that replaces a missing value."""

    def at(self, cell: Cell) -> Cell:
        try:
            return self.value(cell)
        except Invalid:
            return None

    def near(self, point: Cell) -> Formula:
        """The column as terms that hold throughout this point's interval."""
        return self.line(point) if self.line else formulas.constant(float(self.value(point)))

    def crossings(self, *bounds: float) -> list[float]:
        """The raw numbers after which the value passes one of the bounds."""
        if self.line is None or self.input is None:
            return []
        intervals = pairwise([-math.inf, *self.cuts, LARGEST])
        found = (
            self._crossing(b, math.nextafter(low, high), high) for low, high in intervals for b in bounds
        )
        return [cut for cut in found if cut is not None]

    def boundaries(self, test: object, is_left: Callable[[Cell], bool | None]) -> tuple[list[Any], bool]:
        """The raw numbers after which rows change sides at a split, and whether the lowest go left."""
        if isinstance(test, float | int) and self.verbatim and not self.cuts:
            return [test], True
        points = sorted(
            {*self.cuts, *(self.crossings(test) if isinstance(test, float | int) else ()), LARGEST}
        )
        sides = [bool(is_left(self.at(point))) for point in points]
        ends = [point for point, side, after in zip(points, sides, sides[1:], strict=False) if side != after]
        return (list(map(to_float32, ends)) if self.rounds else ends) or [math.inf], sides[0]

    def _crossing(self, bound: float, first: float, last: float) -> float | None:
        def is_below(number: float) -> bool:
            return (value := self.value(number)) is not None and value <= bound

        assert self.input
        curved = self.non_monotonic and self.at(last) is not None
        if curved and not self.near(last).parts.keys() <= term(feature=self.input.name).parts.keys():
            raise unreadable("a test on a value that may both rise and fall with", self.input.name)
        if (start := is_below(first)) == is_below(last):
            return None
        return last_float(lambda x: x <= first or (x < last and is_below(x) == start), self.guess(bound))

    @cached_property
    def categories(self) -> dict[Cell, Cell] | None:
        """The value for each category that may differ from an unseen one. None for an input of numbers."""
        assert self.input
        name, known = show(self.input.name), self.input.categories
        if known is None and self.named:
            raise unreadable(
                f"an imputer that takes {show(self.named[0])} for missing in the numbers of {name}",
                remedy="Replace that with NaN before fitting.",
            )
        if known is None:
            return None
        if self.line:
            raise ModelError(f"The model uses {name} both as a number and as a category.")
        known |= dict.fromkeys(self.named or ())
        return {key: self.at(key) for key in (known if self.named is None else self.named)}

    @cached_property
    def formula(self) -> Formula:
        """The column as terms. They give a value for a missing input only if the column has one."""
        if self.input is None:
            return self.near(None)
        name, if_missing = self.input.name, self.at(None)
        present = self._of_numbers(name) if self.categories is None else self._of_categories(name)
        if if_missing is None or not all(isinstance(part, tuple) for part in present.parts):
            return present
        filled = self.categories is None and self.fill is not None and self.at(self.fill) == if_missing
        if self.categories is None:
            extra = ("missing", self.fill) if filled else ("if_missing", 0)
            terms = ((part, weight) for part, weight in present.weights.items() if isinstance(part, tuple))
            present = Formula({tuple((*factor, extra) for factor in part): weight for part, weight in terms})
        rest = 0.0 if filled else if_missing - present.constant
        return present + term(feature=name, is_missing=True).scaled(rest)

    def _of_categories(self, name: str) -> Formula:
        """A constant for unseen categories, and how far each category is from it."""
        values = {key: float(value) for key, value in (self.categories or {}).items() if value is not None}
        level = self.at(UNSEEN)
        if level is None or math.isnan(level):  # The original gives no answer.
            level = fmean(values.values()) if self.named and values else 0.0
        terms = ((value - level, term(feature=name, category=key)) for key, value in values.items())
        return weighted_sum([(level, formulas.constant(1)), *terms])

    def _of_numbers(self, name: str) -> Formula:
        points = [*(cut for cut in self.cuts if abs(cut) < _FAR), _FAR]
        lines = ((point, self.near(point)) for point in points if self.at(point) is not None)
        intervals = [list(same)[-1] for _, same in groupby(lines, key=lambda pair: pair[1])]
        if len(intervals) == 1:
            return intervals[0][1]
        ends = pairwise([None, *(math.nextafter(last, math.inf) for last, _ in intervals[:-1]), None])
        inside = (term(feature=name, between=pair) for pair in ends)
        return formulas.total(line * test for test, (_, line) in zip(inside, intervals, strict=True))


def raw(name: str, original: str | None = None) -> Column:
    """A new input, as a column."""
    line = term(feature=name)
    return Column(
        Input(name, original=original), lambda cell: cell, line=lambda _: line, named=(), verbatim=True
    )


def raw_columns(names: Sequence[str], originals: Sequence[str] | None) -> list[Column]:
    return list(map(raw, names, originals) if originals else map(raw, names))


def inputs_of(columns: Iterable[Column]) -> list[Input]:
    return list({column.input: None for column in columns if column.input})


def name_inputs(own: Sequence[str] | None, given: Sequence[str] | None, width: int) -> list[str]:
    """The inputs' names: the model's `own`, unless the caller gives others."""
    if own is not None and (not given or set(own) <= set(given)):
        return list(own)
    if not given:
        raise ModelError(f"The model's {width} inputs have no names. Give them, in order, as `columns`.")
    if len(given) != width or len(set(given)) != width:
        raise ModelError(
            f"The model has {width} inputs, but `columns` has {len(given)} names, "
            f"{len(set(given))} of them distinct."
        )
    return list(given)


class ColumnSplit(NamedTuple):
    """A row goes left if its value in `column` is at most `test`, or is in it where it is a set."""

    column: int
    test: float | Container[float]
    missing_left: bool | None  # None if the model does not say
    left: int
    right: int


Node = ColumnSplit | Json
"""A split on a column, or a leaf as a document writes it."""


def splits_by_column(trees: Iterable[Iterable[object]]) -> defaultdict[int, list[ColumnSplit]]:
    splits = defaultdict(list)
    for split in (node for tree in trees for node in tree if isinstance(node, ColumnSplit)):
        splits[split.column].append(split)
    return splits


class Columns:
    """The columns that one estimator sees. Making this marks their inputs as used."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self._columns = columns
        self._tests: dict[tuple[object, ...], tuple[list[Json], bool]] = {}
        for source in inputs_of(columns):
            source.used = True

    def weighted(self, weights: Sequence[float], intercept: float) -> Formula:
        terms = ((by, column.formula) for by, column in zip(weights, self._columns, strict=True) if by)
        return weighted_sum(terms).scaled(1, intercept)

    def tree(self, nodes: Sequence[Node], output: int | None = None) -> Tree:
        """The same tree, on the raw inputs."""
        converted: list[Json] = []
        added: list[Json] = []
        for node in nodes:
            if isinstance(node, dict):
                converted.append(node)
                continue
            if (key := node[:3]) not in self._tests:
                self._tests[key] = self._raw_tests(*key)
            tests, passes_left = self._tests[key]
            passed, failed = (node.left, node.right) if passes_left else (node.right, node.left)
            # Successive intervals alternate between the children, so several tests form a chain.
            last = len(tests) - 1
            for place in range(last, -1, -1):
                own, other = (failed, passed) if place % 2 else (passed, failed)
                rest = other if place == last else len(nodes) + len(added) - 1
                (added if place else converted).append({**tests[place], "left": own, "right": rest})
        return Tree(unshare([*converted, *added]) if added else converted, output)

    def _raw_tests(
        self, index: int, test: float | Container[float], missing_left: bool | None
    ) -> tuple[list[Json], bool]:
        """The same test as tests on the raw input, and whether the rows that pass the first go left."""
        if not 0 <= index < len(self._columns):
            raise ModelError(f"A tree splits on column {index}, but there are {len(self._columns)}.")

        column, is_threshold = self._columns[index], isinstance(test, float | int)
        assert column.input

        def is_left(value: Cell) -> bool | None:
            if value is None:
                return missing_left
            return bool(value <= test) if isinstance(test, float | int) else value in test

        tests: list[Json]
        if column.categories is not None:
            # An unseen category fails every test, so list those that go the other way.
            passes_left = not is_left(column.at(UNSEEN))
            listed = [key for key, value in column.categories.items() if bool(is_left(value)) == passes_left]
            tests = [{"feature": column.input.name, "categories": listed}]
        elif column.line and not is_threshold:
            raise unreadable("a split by category on the numbers of", column.input.name)
        else:
            ends, passes_left = column.boundaries(test, is_left)
            ends = [None if end == math.inf else max(end, -LARGEST) for end in ends]
            tests = [{"feature": column.input.name, "threshold": end} for end in ends]
        missing = is_left(column.at(None))
        for place, one in enumerate(tests):
            if missing is not None:
                one["missing"] = "left" if (missing == passes_left) != place % 2 else "right"
            if column.rounds and one.get("threshold") is not None:
                one["float32"] = True
        return tests, passes_left
