"""Apply the mapping that a request gives for a source, to its model and its rows. Nothing stored changes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from app.formats.models.options import (
    apply_options,
    apply_to_rows,
    by_position,
    check_options,
    locate,
    mark_missing,
)
from app.formats.options import TableOptions, Unit
from app.registry.source_loader import SelectedSource
from app.resources.sources.schemas import SourceMapping
from core.data.rows import Rows
from core.data.schema import UNMATCHED, Feature, Value, listed, match_names, match_values, value_key
from core.errors import InputError
from core.numerics.arrays import Floats
from core.sources.cox import TIME
from core.sources.ranges import Bins, read_as_number
from core.sources.source import Source

_Ranges = dict[str, tuple[float, float]]
"""For each category, the numbers above the first and up to the second."""


def map_sources(
    loaded: Sequence[Source], chosen: Sequence[SelectedSource], task: Rows, label: str | None
) -> list[Source]:
    """Apply each chosen source's mapping, if it has one. `label` is the name of the task's label column."""
    mappings = {(one.name, one.version): one.mapping for one in chosen if one.mapping}
    mapped = []
    for source in loaded:
        if mapping := mappings.get((source.name, source.version)):
            try:
                source = _map(source, SourceMapping(name=source.name, **mapping), task, label)
            except InputError as error:
                problem = f"The mapping of {source.name}@{source.version} does not fit it."
                raise InputError(f"{problem} {error}") from None
        mapped.append(source)
    return mapped


def _map(source: Source, mapping: SourceMapping, task: Rows, task_label: str | None) -> Source:
    source = _apply(source, by_position(source.model, mapping.columns, mapping.classes), None)
    value_maps = mapping.value_map or {}
    # A category that has a range first keeps its own name, and then becomes a number.
    plain = {
        name: {key: key if isinstance(value, tuple) else value for key, value in values.items()}
        for name, values in value_maps.items()
    }
    given = mapping.model_dump(exclude={"name", "columns", "classes", "value_map"})
    options = TableOptions(**given, value_map=plain)
    names = [*(options.units or ()), *(options.rename or ())]
    names_own_label = source.label and match_names([source.label], names)[0] != UNMATCHED
    label = source.label if names_own_label else task_label
    inputs = {feature.name for feature in source.model.features}
    only_in_rows = [f for f in source.rows.features if f.name not in inputs] if source.rows else []
    check_options(source.model.under((*source.model.features, *only_in_rows)), options, label)
    columns = locate(source.model.features, options, list(value_maps))
    confirmed = [name for name, unit in (options.units or {}).items() if unit == Unit()]
    same_unit = [*columns, *locate(source.model.features, options, confirmed)]

    source = _apply(source, options, label)
    for column, values in zip(columns, value_maps.values(), strict=True):
        if column != UNMATCHED:
            source = _to_number(source, column, values, task)
    names = [source.model.features[column].name for column in same_unit if column != UNMATCHED]
    return replace(source, same_unit=(*names, *{TIME}.intersection(options.units or ())))


def _apply(source: Source, options: TableOptions, label: str | None) -> Source:
    rows = None if source.rows is None else apply_to_rows(source.rows, options, label)
    model = apply_options(mark_missing(source.model, options), options, label)
    return replace(source, model=model, rows=rows or None)


def _to_number(source: Source, column: int, values: Mapping[str, Any], task: Rows) -> Source:
    """Make a mapped feature a number, if its categories are ranges, or the numbers that the task has."""
    feature = source.model.features[column]
    (place,) = match_names([feature.name], [own.name for own in task.features]).tolist()
    is_number = place != UNMATCHED and task.features[place].type == "number"
    numbers = task.x[~np.isnan(task.x[:, place]), place] if is_number else np.empty(0)
    ranges = {
        key: (-math.inf if value[0] is None else value[0], math.inf if value[1] is None else value[1])
        for key, value in values.items()
        if isinstance(value, tuple)
    }
    # An empty column counts as a number whatever it will hold. A model's schema, which has no rows, has none.
    if not ranges and is_number and (len(numbers) or not len(task)):
        ranges = _nearest(list(values.values()))
    if not ranges:
        return source
    if place != UNMATCHED and not is_number:
        raise InputError(f"`value_map` gives ranges for {feature.name!r}, which is not a number in the task.")
    bins = _bins(feature, ranges, numbers)
    rows = None if source.rows is None else _fill_ranges(source.rows, feature.name, ranges, numbers)
    return replace(source, model=read_as_number(source.model, column, bins), rows=rows)


def _nearest(values: Sequence[Value | None]) -> _Ranges:
    """If the values are all numbers, the range that is nearest to each."""
    if any(isinstance(value, str | bool) for value in values):
        return {}
    points = sorted({float(value) for value in values if value is not None})
    edges = [-math.inf, *(low / 2 + high / 2 for low, high in pairwise(points)), math.inf]
    return dict(zip(map(value_key, points), pairwise(edges), strict=False))


def _bins(feature: Feature, ranges: _Ranges, numbers: Floats) -> Bins:
    subject, ordered = f"`value_map` for {feature.name!r}", sorted(ranges.values())
    if any(low >= high for low, high in ordered) or any(a[1] > b[0] for a, b in pairwise(ordered)):
        raise InputError(f"The ranges of {subject} must each be [above, up to], and must not overlap.")
    codes = match_values(list(ranges), feature.categories).tolist()
    if lacking := [category for code, category in enumerate(feature.categories) if code not in codes]:
        raise InputError(f"{subject} gives no range for {listed(lacking)}. Give each one, or null.")
    covered = Bins.of(list(ranges.values()), range(len(ranges)))
    if len(outside := numbers[covered.codes[covered.find(numbers)] == UNMATCHED]):
        raise InputError(
            f"{subject} has no range for {outside[0]:g}, which the task has. A range leaves out its lower "
            "end, and null makes an end open."
        )
    return Bins.of(list(ranges.values()), codes)


def _fill_ranges(rows: Rows, name: str, ranges: _Ranges, numbers: Floats) -> Rows:
    """Give each row the median of the task's `numbers` in its category's range, or else its middle."""
    (column,) = match_names([name], [feature.name for feature in rows.features]).tolist()
    if column == UNMATCHED:
        return rows
    typical = []
    for low, high in ranges.values():
        inside = numbers[(low < numbers) & (numbers <= high)]
        ends = [end for end in (math.nextafter(low, math.inf), high) if abs(end) < 1e300]
        typical.append(np.quantile(inside, 0.5, method="lower") if len(inside) else np.mean(ends or [np.nan]))
    by_code = np.append(typical, np.nan)[match_values(rows.features[column].categories, list(ranges))]
    x = rows.x.copy()
    x[:, column] = np.append(by_code, np.nan)[np.nan_to_num(x[:, column], nan=UNMATCHED).astype(int)]
    features = (Feature(f.name, "number") if i == column else f for i, f in enumerate(rows.features))
    return replace(rows, features=tuple(features), x=x)
