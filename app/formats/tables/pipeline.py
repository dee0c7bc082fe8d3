"""Turn a table into `Rows`. A first table is read as rows that are added to an empty one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from app.formats.options import TableOptions
from app.formats.tables import checks, labels
from app.formats.tables.categories import learn_categories, match_categories, read_keys, read_values
from app.formats.tables.cells import Column, merge_warnings
from app.formats.tables.files import Data
from app.formats.tables.inference import infer_kinds, infer_plan, with_value_labels
from app.formats.tables.matching import Selection, select_first, select_later
from app.formats.tables.plan import Findings, Plan, Rule, renamed, rules_for, site_column
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from core.data.ranges import extremes, least_positive
from core.data.rows import Rows, as_labels
from core.data.schema import Feature, Value, quote, value_key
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
    roles: dict[str, list[Value | None]] = field(default_factory=dict)  # The rows' ids, groups and so on.

    def noting_unlabelled(self) -> "Table":
        """Warn that the rows with no label are left out, as they are by all but a task."""
        count = len(self.rows) - int(self.rows.target.known(self.rows.y).sum())
        warnings = [notice("unlabelled_left_out", rows=count)] if count else []
        return replace(self, warnings=warnings + self.warnings)


@dataclass(frozen=True)
class EarlierRows:
    """What is known about the rows that a table is added to, or that a model was trained on."""

    features: tuple[Feature, ...]
    target: Target
    rows: int = 0
    labelled: int = 0
    min: float | None = None  # The range of a regression's labels.
    max: float | None = None

    def rules(self, names: Mapping[str, str], plan: Plan) -> list[Rule]:
        """Return the features' rules, and then those of the "label" and "time" if `names` has them."""
        roles, classes = {}, self.target.classes if self.target.kind == "classes" else ()
        if "label" in names and self.target.kind == "quantity":
            roles["label"] = Feature(names["label"], "number", (), self.min, self.max)
        elif "label" in names:
            roles["label"] = Feature(names["label"], "category", classes)
        if "time" in names:
            ends = (0, max(plan.findings.follow_up, plan.horizon or 0)) if plan.findings.follow_up else ()
            roles["time"] = Feature(names["time"], "number", (), *ends)
        return rules_for(self.features, plan, roles)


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
    plan, names = Plan.of(options), [feature.name for feature in known]
    selection = select_first(data, labels.label_roles(label, plan, target) | plan.roles, names, plan, limits)
    return _read_first(selection, plan, limits, target, known).noting_unlabelled()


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
    roles = labels.label_roles(label, plan, target) | {"split_by": split_by} | plan.roles
    selection = select_first(data, roles, (), plan, limits)
    column = selection.roles.pop("split_by")
    (rule,) = rules_for([Feature(column.name, "category")], plan)
    groups = read_values(with_value_labels(column, rule), rule)
    subject = f"Column {quote(split_by)}, which `split_by` names,"
    if not groups.values:
        raise InputError(f"{subject} is empty.")
    limits.check("classes", len(groups.values), subject)
    added_cells = (len(groups.values) - 1) * len(selection.features) * _CELLS_PER_FEATURE
    if added_cells > max(limits.max_cells, 10_000):
        raise TooLarge(f"{subject} has too many values for so many columns (TREEGRAFT_MAX_CELLS).")
    table = _read_first(selection, plan, limits, target)
    ends = np.cumsum(np.bincount(groups.codes + 1))[:-1]
    strays, *parts = np.split(np.argsort(groups.codes, kind="stable"), ends)
    if len(strays):
        table.warnings.append(notice("ungrouped_rows", rows=len(strays), column=split_by))
    return {
        value_key(value): replace(table, rows=table.rows.take(part).trimmed(), roles={}).noting_unlabelled()
        for value, part in zip(groups.values, parts, strict=True)
    }


def append_rows(
    earlier: EarlierRows, data: Data, label: str | None, plan: Plan, limits: Limits, extrapolate: bool = False
) -> Table:
    """Return the new rows under the earlier columns. Their categories and classes include the earlier."""
    roles = labels.label_roles(label, plan, earlier.target.kind) | plan.roles
    selection = select_later(data, roles, earlier.features, plan, limits)
    return read_table(selection, earlier, plan, limits, learn=True, extrapolate=extrapolate)


def append_labels(
    earlier: EarlierRows,
    cells: Mapping[str, list[Value | None]],
    label: str,
    plan: Plan,
    limits: Limits,
    extrapolate: bool,
) -> Table:
    """Read the `cells` of "label" and "time" as a table with no features."""
    roles, warnings = labels.label_roles(label, plan, earlier.target.kind), list[Notice]()
    columns = {
        role: Column(cells[role], name=renamed([roles[role]], plan)[0], warnings=warnings) for role in roles
    }
    selection, earlier = Selection(len(cells["label"]), [], columns, warnings), replace(earlier, features=())
    return read_table(selection, earlier, plan, limits, learn=True, extrapolate=extrapolate)


def for_training(rows: Rows, plan: Plan) -> Rows:
    """Return a task's stored rows, with its positive class and its site column."""
    labels.check_time_copies(rows)  # The times may have come without the features.
    site = site_column(rows.features, plan)
    return replace(rows, positive=plan.positive, site=None if site is None else rows.features[site].name)


def _read_first(
    selection: Selection, plan: Plan, limits: Limits, kind: TargetKind, known: Sequence[Feature] = ()
) -> Table:
    features = tuple(Feature(column.name, "number") for column in selection.features)
    empty = EarlierRows(features, empty_target(kind, plan.horizon))
    separator, inferred = selection.features[0].separator, plan.findings.inferred
    findings = Findings(separator=separator, inferred=inferred, symbols={}, left_out=selection.ids)
    plan = plan.model_copy(update={"findings": findings})
    return read_table(selection, empty, plan, limits, learn=True, inputs=known)


def read_table(
    selection: Selection,
    earlier: EarlierRows,
    plan: Plan,
    limits: Limits,
    *,
    learn: bool,
    extrapolate: bool = False,
    inputs: Sequence[Feature] = (),
) -> Table:
    """With `learn`, the rows are to be stored: empty columns get a type, and new categories are kept.

    `inputs` are the features of a model that came with a first table, and decide their columns' types.
    """
    width, target, is_first = len(earlier.features), earlier.target, learn and not earlier.rows
    rules = earlier.rules({role: column.name for role, column in selection.roles.items()}, plan)
    columns = [*selection.features, *(selection.roles[rule.role] for rule in rules[width:])]
    columns = infer_kinds(columns, rules, inputs, learn=learn)
    for column, rule in zip(columns, rules, strict=True):
        column.extrapolate = extrapolate
        if is_first and rule.mapping and rule.replace(column.distinct.values) == column.distinct.values:
            column.warn("unused_map")
    plan, numbers = infer_plan(columns, rules, plan)

    lines, features = np.empty((len(rules), selection.rows)), list(earlier.features)
    for index, (column, rule) in enumerate(zip(columns, rules, strict=True)):
        if index in numbers:
            lines[index] = _converted(numbers[index], column, rule)
        elif rule.kind == "event":
            lines[index] = labels.read_events(column, rule)
        elif rule.role == "label":
            coded = labels.read_classes(column, rule, limits, earlier.labelled if learn else None)
            lines[index], target = coded.line, Classes(coded.values)
        elif learn:
            coded = learn_categories(column, rule, earlier.rows)
            lines[index], features[index] = coded.line, Feature(rule.name, "category", coded.values)
        else:
            lines[index] = match_categories(column, rule)
    codes = checks.check_numbers(lines, columns.__getitem__, rules, checks.size_bounds(rules))
    if learn:
        lines += 0.0  # This turns -0.0 into 0.0.
        for index in numbers.keys() & range(width):
            ends = [end for end in extremes(lines[index]).tolist() if not np.isnan(end)]
            features[index] = Feature(rules[index].name, "number", (), *ends)
        plan = _with_least(plan, earlier.features, features, lines)
        plan = plan.with_findings(codes=plan.findings.codes | codes)

    y = lines[width] if len(rules) > width else np.full(selection.rows, np.nan)
    if "time" in selection.roles:
        y = labels.event_labels(y, lines[-1], columns[-1], rules[-1])
    rows = Rows(tuple(features), target, lines[:width].T.copy(), as_labels(y, target))
    if learn:
        labels.check_time_copies(rows)
    keys = {role: read_keys(c) for role, c in selection.roles.items() if role not in ("label", "time")}
    return Table(rows, merge_warnings(selection.warnings), plan, keys)


def _converted(numbers: Floats, column: Column, rule: Rule) -> Floats:
    if not rule.mapping:  # A cell such as -999,0 has only now become -999.
        numbers = rule.missing.cleared(numbers)
    if rule.unit:
        with np.errstate(over="ignore"):
            numbers = rule.converted(numbers)
        column.refuse(np.isinf(numbers), "is too large for `units`.")
    checks.check_epoch(numbers, column, rule)
    return numbers


def _with_least(plan: Plan, earlier: Sequence[Feature], features: Sequence[Feature], lines: Floats) -> Plan:
    """Record the least positive value of each range that starts at zero, since a zero has no unit."""
    least = dict(plan.findings.least)
    for old, new, line in zip(earlier, features, lines, strict=False):
        if 0 in (old.min, new.min):
            before = old.min or least.get(old.name, 0) if old.max else np.nan
            if not np.isnan(found := float(np.fmin(before, least_positive(line)))):
                least[old.name] = found
    return plan.with_findings(least=least)
