"""Read the tables of a task or a source. A first table is read as rows that are added to an empty one."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from app.formats.options import TableOptions
from app.formats.tables.categories import read_values
from app.formats.tables.cells import Column
from app.formats.tables.files import Data
from app.formats.tables.inference import with_value_labels
from app.formats.tables.labels import label_roles
from app.formats.tables.matching import Selection, select_first, select_later
from app.formats.tables.pipeline import EarlierRows, Table, read_table, unlabelled_warnings
from app.formats.tables.plan import Findings, Plan, renamed, rules_for, site_column
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from core.data.rows import Rows
from core.data.schema import Feature, Value, quote, value_key
from core.data.target import TargetKind, empty_target
from core.errors import InputError
from core.notice import Notice, notice

_CELLS_PER_FEATURE = 50  # About what one feature of one group takes in memory.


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
    selection = select_first(data, label_roles(label, plan, target) | plan.roles, names, plan, limits)
    return _with_unlabelled(_read_first(selection, plan, limits, target, known))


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
    added_cells = (len(groups.values) - 1) * len(selection.features) * _CELLS_PER_FEATURE
    if added_cells > max(limits.max_cells, 10_000):
        raise TooLarge(f"{subject} has too many values for so many columns (TREEGRAFT_MAX_CELLS).")
    table = _read_first(selection, plan, limits, target)
    ends = np.cumsum(np.bincount(groups.codes + 1))[:-1]
    strays, *parts = np.split(np.argsort(groups.codes, kind="stable"), ends)
    if len(strays):
        table.warnings.append(notice("ungrouped_rows", rows=len(strays), column=split_by))
    return {
        value_key(value): _with_unlabelled(replace(table, rows=table.rows.take(part).trimmed(), roles={}))
        for value, part in zip(groups.values, parts, strict=True)
    }


def append_rows(
    earlier: EarlierRows, data: Data, label: str | None, plan: Plan, limits: Limits, extrapolate: bool = False
) -> Table:
    """Return the new rows under the earlier columns. Their categories and classes include the earlier."""
    roles = label_roles(label, plan, earlier.target.kind) | plan.roles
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
    roles, warnings = label_roles(label, plan, earlier.target.kind), list[Notice]()
    columns = {
        role: Column(cells[role], name=renamed([roles[role]], plan)[0], warnings=warnings) for role in roles
    }
    selection = Selection(len(cells["label"]), [], columns, warnings)
    earlier, extrapolate = replace(earlier, features=()), extrapolate or "time" not in roles
    return read_table(selection, earlier, plan, limits, learn=True, extrapolate=extrapolate)


def for_training(rows: Rows, plan: Plan) -> Rows:
    """Return a task's stored rows, with its positive class and its site column."""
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


def _with_unlabelled(table: Table) -> Table:
    return replace(table, warnings=unlabelled_warnings(table.rows) + table.warnings)
