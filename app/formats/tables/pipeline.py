"""Turn the selected columns into `Rows`. Every route's table goes through `read_table`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from app.formats.tables import checks, labels
from app.formats.tables.ambiguity import Readings, settle
from app.formats.tables.categories import EMPTY, CodedValues, extend, join_spellings, read_keys, read_values
from app.formats.tables.cells import Column, merge_warnings
from app.formats.tables.dates import holds_dates, parse_dates
from app.formats.tables.kinds import infer_kind, with_value_labels
from app.formats.tables.matching import Selection
from app.formats.tables.numbers import parse_numbers
from app.formats.tables.plan import Plan
from app.formats.tables.rules import Rule, rules_for
from app.platform.limits import Limits
from core.data.ranges import extremes, least_positive
from core.data.rows import Rows, as_labels
from core.data.schema import UNMATCHED, Feature, Value, is_numeric, match_names, quote
from core.data.target import Classes, Target
from core.errors import InputError
from core.notice import Notice, notice
from core.numerics.arrays import Floats
from core.numerics.threads import spread

_LONG = 5000  # Below so many cells, parsing a column is quicker than handing it to a thread.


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
        roles, kind = {}, self.target.kind
        if "label" in names and kind == "quantity":
            roles["label"] = Feature(names["label"], "number", (), self.min, self.max)
        elif "label" in names:
            roles["label"] = Feature(
                names["label"], "category", self.target.classes if kind == "classes" else ()
            )
        if "time" in names:
            ends = (0, max(plan.findings.follow_up, plan.horizon or 0)) if plan.findings.follow_up else ()
            roles["time"] = Feature(names["time"], "number", (), *ends)
        rules = rules_for(self.features, plan, roles)
        if "time" in names:
            rules[-2].kind = "event"
        return rules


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
    places = match_names([rule.name for rule in rules[:width]], [feature.name for feature in inputs])
    for index in np.flatnonzero(places != UNMATCHED).tolist() if inputs else ():
        column, rule, kind = columns[index], rules[index], inputs[places[index]].type
        is_date = rule.date or (column.plain_numbers is None and holds_dates(column.distinct.values))
        rule.kind = "date" if is_date and kind == "number" else kind
    columns = [_with_kind(column, rule, learn) for column, rule in zip(columns, rules, strict=True)]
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


def _with_kind(column: Column, rule: Rule, learn: bool) -> Column:
    """Give the rule a kind if it has none yet, and return the cells to read."""
    if rule.kind is None and not learn:  # The column was empty in the task, so only numbers mean anything.
        cells = [c if c is not None and is_numeric(c) else None for c in map(column.cell, range(len(column)))]
        column, rule.kind = column.with_cells(cells), "number"
        column.separator = None
    column = with_value_labels(column, rule)
    rule.kind = rule.kind or infer_kind(column, rule)
    if rule.unit and rule.kind not in ("number", "date"):
        advice = " For regression, send `target=quantity`." if rule.role == "label" else ""
        raise InputError(f"`units` names {quote(rule.name)}, which holds no numbers.{advice}")
    if learn and rule.categorical and rule.role == "label" and rule.kind == "number":
        raise InputError(f"`categorical` names the label {quote(rule.name)}, but `target` is quantity.")
    return column


def infer_plan(
    columns: Sequence[Column], rules: Sequence[Rule], plan: Plan
) -> tuple[Plan, dict[int, Floats]]:
    """Find each column's unit, decimal mark and date order. Also return the numbers that this has parsed."""
    numeric = [column for column, rule in zip(columns, rules, strict=True) if rule.kind == "number"]
    # `plain_numbers` itself cannot run in parallel, since a cached property holds a lock in Python 3.11.
    waiting = [c for c in numeric if c.separator and len(c) >= _LONG and "plain_numbers" not in vars(c)]
    for column, found in zip(waiting, spread(Column.find_numbers, waiting), strict=True):
        column.plain_numbers = found
    # Without a quoted cell, a comma-separated file cannot have a decimal comma.
    points_only = plan.requested.get("decimal") != "," and all(
        c.separator == "," and not c.holds(",") for c in numeric
    )
    parsed, symbols = {}, dict(plan.findings.symbols or {})
    for index, (column, rule) in enumerate(zip(columns, rules, strict=True)):
        if rule.kind == "date":
            day_first, month_first = parse_dates(column, rule)
            parsed[index] = Readings(column, rule, "date_order", {"dmy": day_first, "mdy": month_first})
        elif rule.kind == "number":
            point, comma, symbol = parse_numbers(column, rule, points_only=points_only)
            parsed[index] = Readings(column, rule, "decimal", {".": point, ",": comma})
            if symbol and rule.is_new:
                symbols[rule.name] = symbol
                column.warn("percentages" if symbol == "%" else "units_dropped")
    plan = settle(list(parsed.values()), plan)
    if plan.findings.symbols is not None:
        plan = plan.with_findings(symbols=symbols)
    if dates := [rule.name for rule in rules if rule.kind == "date" and not rule.date]:
        plan = plan.model_copy(update={"dates": [*(plan.dates or ()), *dates]})
    return plan, {index: readings.numbers for index, readings in parsed.items()}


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
    coded = (
        labels.read_classes(column, rule, limits)
        if is_label
        else join_spellings(read_values(column, rule), column, rule)
    )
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
