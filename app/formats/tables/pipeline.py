"""Convert the selected columns by their rules. Every route's table goes through `read_columns`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from app.formats.limits import Limits
from app.formats.tables.categories import EMPTY, category_codes, extend, read_categories, read_values
from app.formats.tables.cells import Column
from app.formats.tables.columns import infer_kind, read_numbers, with_value_labels
from app.formats.tables.events import event_labels
from app.formats.tables.labels import read_classes
from app.formats.tables.matching import Selection
from app.formats.tables.messages import Warnings
from app.formats.tables.plan import Plan
from app.formats.tables.ranges import RangeCheck, check_epoch, check_vocabulary, without_codes
from app.formats.tables.rules import Rule
from core.data.schema import UNMATCHED, Value, is_numeric
from core.numerics.arrays import Floats


class Converted(NamedTuple):
    lines: Floats  # One for each rule: the column's numbers or category codes, and NaN where missing.
    categories: dict[int, tuple[Value, ...]]  # By line: the known values followed by any that are new.
    plan: Plan  # With what these columns have shown.


def read_columns(
    selection: Selection, rules: Sequence[Rule], plan: Plan, limits: Limits, *, learn: bool, extrapolate: bool
) -> Converted:
    """Read the features and then the label. With `learn`, infer what is unknown, and keep new categories."""
    columns, warnings = [], selection.warnings
    if "time" in selection.roles:
        rules[-2].kind = "number"
    for column, rule in zip(selection.columns, rules, strict=True):
        if column is None:
            column = Column([None] * selection.rows)
        elif rule.kind is None and not learn:
            # The column was empty in the task, so only numbers mean anything.
            cells = [
                c if c is not None and is_numeric(c) else None for c in map(column.cell, range(len(column)))
            ]
            column = replace(column, cells=cells, separator=None)
        columns.append(with_value_labels(column, rule))
        rule.kind = rule.kind or (infer_kind(columns[-1], rule, warnings) if learn else "number")
    numbers, plan = read_numbers(columns, rules, plan, warnings)
    exact_codes = plan.findings.exact_codes
    lines, categories = np.empty((len(rules), selection.rows)), {}
    for index, (column, rule) in enumerate(zip(columns, rules, strict=True)):
        if rule.kind != "category":
            lines[index] = without_codes(numbers[index], rule, plan, warnings)
            if not extrapolate:
                check_epoch(lines[index], column, rule)
        elif learn or rule.label:
            if rule.label:
                coded = read_classes(column, rule, limits)
            else:
                coded = read_categories(column, rule, warnings)
            if learn and not extrapolate:
                check_vocabulary(coded, column, rule)
            categories[index], codes = extend(rule.feature.categories, coded, learn and exact_codes)
            lines[index] = np.where(codes == EMPTY, np.nan, codes)
        else:
            lines[index] = match_categories(column, rule, plan, warnings, extrapolate=extrapolate)
    RangeCheck(rules, plan).check(lines, columns.__getitem__, warnings, extrapolate)
    if "time" in selection.roles:
        values = categories.pop(len(rules) - 1)
        lines[-2] = event_labels(
            columns[-1], lines[-1], values, columns[-2], lines[-2], plan, extrapolate=extrapolate
        )
        lines = lines[:-1]
    return Converted(lines, categories, plan)


def match_categories(
    column: Column, rule: Rule, plan: Plan, warnings: Warnings, *, extrapolate: bool
) -> Floats:
    """Code a column by a model's categories, with UNMATCHED for a value that it has never seen."""
    coded = read_values(column, rule)
    codes = category_codes(coded.values, rule.feature.categories, plan.findings.exact_codes)
    line: Floats = np.append(codes, np.nan)[coded.codes]
    if unseen := [coded.values[index] for index in np.flatnonzero(codes == UNMATCHED)]:
        if not extrapolate:
            check_vocabulary(coded, column, rule)
        rows = int((line == UNMATCHED).sum())
        code = "unseen_sites" if rule.site else "unseen_categories"
        warnings.add(code, column=rule.name, rows=rows, values=unseen)
    return line
