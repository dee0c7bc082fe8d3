"""Turn the selected columns into `Rows`. Every route's table goes through `read_table`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from app.formats.tables import checks, labels
from app.formats.tables.categories import EMPTY, CodedValues, extend, join_spellings, read_keys, read_values
from app.formats.tables.cells import Column, merge_warnings
from app.formats.tables.inference import infer_kinds, infer_plan
from app.formats.tables.matching import Selection
from app.formats.tables.plan import Plan, Rule, rules_for
from app.platform.limits import Limits
from core.data.ranges import extremes, least_positive
from core.data.rows import Rows, as_labels
from core.data.schema import Feature, Value
from core.data.target import Classes, Target
from core.notice import Notice, notice
from core.numerics.arrays import Floats


@dataclass(frozen=True)
class Table:
    """Rows that have been read, with the plan to store beside them."""

    rows: Rows
    warnings: list[Notice]
    options: Plan
    roles: dict[str, list[Value | None]] = field(default_factory=dict)  # The rows' ids, groups and so on.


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
    width, target = len(earlier.features), earlier.target
    rules = earlier.rules({role: column.name for role, column in selection.roles.items()}, plan)
    columns = [*selection.features, *(selection.roles[rule.role] for rule in rules[width:])]
    columns = infer_kinds(columns, rules, inputs, learn=learn)
    for column, rule in zip(columns, rules, strict=True) if learn and not earlier.rows else ():
        if rule.mapping and rule.replace(column.distinct.values) == column.distinct.values:
            column.warn("unused_map")
    plan, numbers = infer_plan(columns, rules, plan)
    lines, features = apply_plan(columns, rules, numbers, earlier, limits, learn, extrapolate)

    y = lines[width] if len(rules) > width else np.full(selection.rows, np.nan)
    if "time" in selection.roles:
        y = labels.event_labels(y, lines[-1], columns[-1], rules[-1], extrapolate=extrapolate)
    elif len(rules) > width and target.kind == "classes":
        target = Classes(features[width].categories)
    rows = Rows(tuple(features[:width]), target, lines[:width].T.copy(), as_labels(y, target))
    keys = {role: read_keys(c) for role, c in selection.roles.items() if role not in ("label", "time")}
    plan = _with_least(plan, earlier, rows, lines) if learn else plan
    return Table(rows, merge_warnings(selection.warnings), plan, keys)


def apply_plan(
    columns: Sequence[Column],
    rules: Sequence[Rule],
    numbers: Mapping[int, Floats],
    earlier: EarlierRows,
    limits: Limits,
    learn: bool,
    extrapolate: bool,
) -> tuple[Floats, list[Feature]]:
    """Convert and check each column. Return a line of numbers or category codes for each, and its schema."""
    lines, features = np.empty((len(rules), len(columns[0]))), [rule.feature for rule in rules]
    for index, (column, rule) in enumerate(zip(columns, rules, strict=True)):
        if index in numbers:
            lines[index] = checks.without_codes(_converted(numbers[index], column, rule), column, rule)
            if not extrapolate:
                checks.check_epoch(lines[index], column, rule)
            if learn:
                lines[index] += 0.0  # This turns -0.0 into 0.0.
                ends = [end for end in extremes(lines[index]).tolist() if not np.isnan(end)]
                features[index] = Feature(rule.name, "number", (), *ends)
        elif rule.kind == "event":
            lines[index] = labels.read_events(column, rule)
        elif learn or rule.role == "label":
            coded = _all_categories(column, rule, earlier, limits, learn, extrapolate)
            lines[index] = np.where(coded.codes == EMPTY, np.nan, coded.codes)
            features[index] = Feature(rule.name, "category", coded.values)
        else:
            lines[index] = checks.match_categories(column, rule, extrapolate=extrapolate)
    checks.check_ranges(lines, columns.__getitem__, rules, checks.size_bounds(rules), extrapolate)
    return lines, features


def _converted(numbers: Floats, column: Column, rule: Rule) -> Floats:
    if not rule.mapping:  # A cell such as -999,0 has only now become -999.
        numbers = rule.missing.cleared(numbers)
    if rule.unit:
        with np.errstate(over="ignore"):
            numbers = rule.converted(numbers)
        column.refuse(np.isinf(numbers), "is too large for `units`.")
    return numbers


def _all_categories(
    column: Column, rule: Rule, earlier: EarlierRows, limits: Limits, learn: bool, extrapolate: bool
) -> CodedValues:
    """Code a column by the known categories and its new ones. A model's classes keep their order."""
    known, is_label = rule.feature.categories, rule.role == "label"
    if is_label:
        coded = labels.read_classes(column, rule, limits)
    else:
        coded = join_spellings(read_values(column, rule), column, rule)
    if learn and not extrapolate:
        checks.check_vocabulary(coded, column, rule)
    coded = extend(known, coded, learn and rule.plan.findings.exact_codes)
    if is_label and (new := coded.values[len(known) :]) and (len(known) > 1 or not learn):
        column.warnings.append(notice("new_classes" if learn else "unknown_labels", labels=list(new)))
    if not learn:
        limits.check("classes", len(coded.values))
        return coded
    if is_label:
        labels.check_classes(coded, earlier.labelled, rule, limits)
    elif rule.role != "site" and len(coded.values) > max(20, (earlier.rows + len(column)) / 2):
        column.warn("many_categories")
    return CodedValues.of(*coded)


def _with_least(plan: Plan, earlier: EarlierRows, rows: Rows, lines: Floats) -> Plan:
    """Record the least positive value of each range that starts at zero, since a zero has no unit."""
    least = dict(plan.findings.least)
    for old, new, line in zip(earlier.features, rows.features, lines, strict=False):
        if 0 in (old.min, new.min):
            before = old.min or least.get(old.name, 0) if old.max else np.nan
            if not np.isnan(found := float(np.fmin(before, least_positive(line)))):
                least[old.name] = found
    return plan.with_findings(least=least)


def unlabelled_warnings(rows: Rows) -> list[Notice]:
    count = len(rows) - int(rows.target.known(rows.y).sum())
    return [notice("unlabelled_left_out", rows=count)] if count else []
