"""The tables of a task or a source. A first table is read as rows that are added to an empty one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from app.formats.errors import TooLarge
from app.formats.limits import Limits
from app.formats.options import TableOptions
from app.formats.tables.categories import EMPTY, CodedValues, read_values
from app.formats.tables.cells import Column
from app.formats.tables.columns import holds_dates, with_value_labels
from app.formats.tables.files import Data
from app.formats.tables.labels import as_labels, check_classes, label_roles, unlabelled_warnings
from app.formats.tables.matching import Selection, select_first, select_later
from app.formats.tables.messages import Warnings, quote
from app.formats.tables.pipeline import read_columns
from app.formats.tables.plan import Findings, Plan
from app.formats.tables.rules import Rule, renamed, rules_for, site_column
from core.data.ranges import least_positive
from core.data.rows import Rows
from core.data.schema import UNMATCHED, Feature, Value, match_names, value_key
from core.data.target import Classes, Target, TargetKind, empty_target
from core.errors import InputError
from core.notice import Notice, notice
from core.numerics.arrays import Floats

_CELLS_PER_FEATURE = 50  # About what one feature of one group takes in memory.


@dataclass(frozen=True)
class Table:
    """Rows that have been read, with the plan to store beside them."""

    rows: Rows
    warnings: list[Notice]
    options: Plan
    roles: dict[str, list[Value | None]] = field(default_factory=dict)  # The new rows' ids, groups and so on.


@dataclass(frozen=True)
class EarlierRows:
    """All that needs to be known of the rows that a table is added to."""

    features: tuple[Feature, ...]
    target: Target
    rows: int = 0
    labelled: int = 0
    min: float | None = None  # The range of a quantity's labels.
    max: float | None = None


def read_training(
    data: Data,
    label: str | None,
    options: TableOptions,
    limits: Limits,
    *,
    known: Sequence[Feature] = (),
    target: TargetKind = "classes",
) -> Table:
    """`known` are the features of a model that came with the table, and decide their columns' types."""
    plan = Plan.of(options)
    selection = select_first(data, label_roles(label, plan, target) | plan.roles, known, plan, limits)
    return _with_unlabelled(_read_first(selection, plan, limits, known, target))


def read_groups(
    data: Data,
    label: str | None,
    split_by: str,
    options: TableOptions,
    limits: Limits,
    *,
    target: TargetKind = "classes",
) -> dict[str, Table]:
    """Return a table for each value of `split_by`. They share their columns' types, and nothing else."""
    plan = Plan.of(options)
    roles = label_roles(label, plan, target) | {"split_by": split_by} | plan.roles
    selection = select_first(data, roles, (), plan, limits)
    column = selection.roles.pop("split_by")
    (rule,) = rules_for([Feature(column.name, "category")], plan)
    groups = read_values(with_value_labels(column, rule), rule)
    subject = f"Column {quote(split_by)}, which `split_by` names,"
    if not groups.values:
        raise InputError(f"{subject} is empty.")
    limits.check("classes", len(groups.values), subject)
    cost = (len(groups.values) - 1) * len(selection.features) * _CELLS_PER_FEATURE
    if cost > max(limits.max_cells, 10_000):
        raise TooLarge(f"{subject} has too many values for so many columns (TREEGRAFT_MAX_CELLS).")
    table = _read_first(selection, plan, limits, (), target)
    ends = np.cumsum(np.bincount(groups.codes + 1))[:-1]
    strays, *parts = np.split(np.argsort(groups.codes, kind="stable"), ends)
    if len(strays):
        table.warnings.append(notice("ungrouped_rows", rows=len(strays), column=split_by))
    return {
        value_key(value): _with_unlabelled(replace(table, rows=table.rows.take(part).trimmed(), roles={}))
        for value, part in zip(groups.values, parts, strict=True)
    }


def append_rows(
    earlier: EarlierRows,
    data: Data,
    label: str | None,
    plan: Plan,
    limits: Limits,
    *,
    extrapolate: bool = False,
) -> Table:
    """Return the new rows under the earlier columns. Their categories and classes add to the earlier."""
    roles = label_roles(label, plan, earlier.target.kind) | plan.roles
    selection = select_later(data, roles, earlier.features, plan, limits)
    if selection.others:
        selection.warnings.add("extra_columns", columns=selection.others)
    rules = _rules(earlier, selection, plan)
    return _append(earlier, selection, rules, plan, limits, extrapolate=extrapolate)


def append_labels(
    earlier: EarlierRows, cells: Mapping[str, list[Value | None]], label: str, plan: Plan, limits: Limits
) -> Table:
    """Return the `cells` of "label" and "time" as a table with no features. They are read as in a table."""
    roles = label_roles(label, plan, earlier.target.kind)
    columns = {role: Column(cells[role], name=renamed([name], plan)[0]) for role, name in roles.items()}
    selection = Selection(len(cells["label"]), [], columns, Warnings(), [])
    bare = replace(earlier, features=())
    return _append(bare, selection, _rules(bare, selection, plan), plan, limits, extrapolate=True)


def for_training(rows: Rows, plan: Plan) -> Rows:
    """Return a task's stored rows, with what its options say of them."""
    site = site_column(rows.features, plan)
    return replace(rows, positive=plan.positive, site=None if site is None else rows.features[site].name)


def _read_first(
    selection: Selection, plan: Plan, limits: Limits, known: Sequence[Feature], kind: TargetKind
) -> Table:
    columns = [column for column in selection.columns if column is not None]
    target = empty_target(kind, plan.horizon)
    features = tuple(Feature(column.name, "number") for column in columns[: len(selection.features)])
    empty = EarlierRows(features, target)
    findings = Findings(
        separator=columns[0].separator, inferred=plan.findings.inferred, symbols={}, left_out=selection.others
    )
    plan = plan.model_copy(update={"findings": findings})
    rules = _rules(empty, selection, plan)
    places = match_names([feature.name for feature in features], [feature.name for feature in known]).tolist()
    for column, rule, place in zip(columns, rules, [*places, UNMATCHED, UNMATCHED], strict=False):
        if rule.mapping and rule.replace(column.distinct.values) == column.distinct.values:
            selection.warnings.about(rule.name, "unused_map")
        if place != UNMATCHED:
            is_date = rule.date or (column.plain_numbers is None and holds_dates(column.distinct.values))
            rule.kind = "date" if is_date and known[place].type == "number" else known[place].type
    return _append(empty, selection, rules, plan, limits, extrapolate=False)


def _rules(earlier: EarlierRows, selection: Selection, plan: Plan) -> list[Rule]:
    """Return the rules of the features, and then that of the label if the table has one."""
    label = selection.label_feature(earlier.target) if "label" in selection.roles else None
    rules = rules_for(
        [*earlier.features, *selection.time_features],
        plan,
        label and replace(label, min=earlier.min, max=earlier.max),
    )
    if label and label.type == "number" and rules[-1].categorical:
        raise InputError(
            f"`categorical` names the label {quote(label.name)}, which `target=quantity` rules out."
        )
    return rules


def _append(
    earlier: EarlierRows,
    selection: Selection,
    rules: list[Rule],
    plan: Plan,
    limits: Limits,
    *,
    extrapolate: bool,
) -> Table:
    new, categories, plan = read_columns(selection, rules, plan, limits, learn=True, extrapolate=extrapolate)
    if dates := [rule.name for rule in rules if rule.kind == "date" and not rule.date]:
        plan = plan.model_copy(update={"dates": [*(plan.dates or ()), *dates]})
    # Each line holds a column. The label is the last, and stays empty if the table has none.
    width, target = len(earlier.features), earlier.target
    lines = np.full((width + 1, selection.rows), np.nan)
    lines[: len(new)] = new + 0.0  # No negative zero.
    features = []
    for index, (rule, line) in enumerate(zip(rules, lines, strict=False)):
        if index not in categories:
            features.append(_number_feature(rule.name, line))
            continue
        coded = CodedValues.of(categories[index], np.nan_to_num(line, nan=EMPTY).astype(np.int32))
        line[:] = np.where(coded.codes == EMPTY, np.nan, coded.codes)
        features.append(Feature(rule.name, "category", coded.values))
        if rule.label:
            check_classes(coded, earlier.labelled, rule, limits)
            if len(known := target.classes) > 1 and (added := categories[index][len(known) :]):
                selection.warnings.add("new_classes", labels=list(added))
            target = Classes(coded.values)
        elif not rule.site and len(coded.values) > max(20, (earlier.rows + len(line)) / 2):
            selection.warnings.about(rule.name, "many_categories")
    rows = Rows(tuple(features[:width]), target, lines[:width].T.copy(), as_labels(lines[width], target))
    return Table(
        rows, selection.warnings.notices(), _with_least(plan, earlier, rows, lines), selection.keys()
    )


def _with_least(plan: Plan, earlier: EarlierRows, rows: Rows, lines: Floats) -> Plan:
    """Record where each range that starts at zero goes on, since a zero says nothing of the unit."""
    least = dict(plan.findings.least)
    for old, new, line in zip(earlier.features, rows.features, lines, strict=False):
        if 0 in (old.min, new.min):
            before = old.min or least.get(old.name, 0) if old.max else np.nan
            if not np.isnan(found := float(np.fmin(before, least_positive(line)))):
                least[old.name] = found
    return plan.with_findings(least=least)


def _number_feature(name: str, numbers: Floats) -> Feature:
    low, high = (float(extreme.reduce(numbers, initial=np.nan)) for extreme in (np.fmin, np.fmax))
    return Feature(name, "number") if np.isnan(low) else Feature(name, "number", (), low, high)


def _with_unlabelled(table: Table) -> Table:
    return replace(table, warnings=unlabelled_warnings(table.rows) + table.warnings)
