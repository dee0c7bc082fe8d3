"""The edits that can be made to a task's rows.

Each edit has two steps. First it reads the request, which may be slow and needs no lock, and returns an
`Edit`. Then that is applied to the stored rows, loading only the blocks that it changes.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from app.formats.options import ROLES
from app.formats.tables import Data, EarlierRows, Plan, Table, append_rows, read_training
from app.formats.tables.pipeline import append_labels
from app.platform.database import Record
from app.platform.limits import Limits
from app.registry.row_index import id_key, taken
from app.registry.task_store import Layout, TaskStore
from app.resources.tasks.schemas import RowLabel
from core.data.follow_up import is_in_larger_unit
from core.data.rows import Rows, match_features
from core.data.schema import UNMATCHED, quote
from core.errors import InputError
from core.notice import Notice, notice
from core.numerics.arrays import Flags, Floats, Ints

_ODD = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, the usual multiplier of a hash
_REPEATED_ID = "If they are visits or repeated forms, name that column in `group` rather than `id`."


@dataclass(frozen=True)
class TaskSchema:
    """What decides how a request to a task is read."""

    label: str | None
    options: Plan
    layout: Layout

    @classmethod
    def of(cls, task: Record) -> "TaskSchema":
        return cls(task.summary["label"], Plan(**task.details["options"]), Layout.of(task.layout))

    @property
    def earlier(self) -> EarlierRows:
        layout, label = self.layout, self.layout.label
        ends = (label.min, label.max) if layout.kind == "quantity" else ()
        return EarlierRows(layout.features, layout.target, layout.rows, label.filled, *ends)

    def reads_like(self, other: "TaskSchema") -> bool:
        """Whether both give a table the same meaning. Ranges and counts only serve to check it."""

        def meaning(task: TaskSchema) -> object:
            columns = [(c.name, c.type, c.categories, c.filled > 0) for c in task.layout.columns]
            options = task.options.with_findings(rows=0, gaps={}, distinct={})
            return task.label, options, columns, task.layout.target, task.layout.rows > 0

        return meaning(self) == meaning(other)


class Edit(NamedTuple):
    """The task's new label and options. `apply` takes its store and new revision, and returns warnings."""

    label: str | None
    options: Plan
    apply: Callable[[TaskStore, int], list[Notice]]


def replacing(task: TaskSchema, data: Data, label: str | None, options: Plan, limits: Limits) -> Edit:
    """Replace all rows. One that was there before keeps its history, and its label if it gets no new one."""
    table = _without_repeats(read_training(data, label, options, limits, target=task.layout.kind))
    by_id = task.layout.rows > 0 and options.id is not None and options.id == task.options.id

    def apply(store: TaskStore, revision: int) -> list[Notice]:
        old = store.read(features=not by_id, ids=by_id)
        origins = old.index.places(table.roles["id"]) if by_id else _equal_rows(table.rows, old.rows)
        rows = _with_old_labels(table.rows, old.rows, origins) if by_id else table.rows
        store.replace_all(old.followed_by(rows, table.roles, origins, revision, renumber=not by_id), limits)
        return _warnings(store.layout, table)

    return Edit(label, table.options, apply)


def appending(
    task: TaskSchema, data: Data, label: str | None, options: Plan, limits: Limits, extrapolate: bool
) -> Edit:
    """Add rows, or replace those with known ids. `label` and `options` apply to these rows only."""
    for role in (*ROLES, "site"):
        if getattr(options, role) != (column := getattr(task.options, role)):
            has = f"has no `{role}`" if column is None else f"has {role}={quote(column)}"
            raise InputError(f"The task {has}. To change that, replace the rows.")
    table = _without_repeats(append_rows(task.earlier, data, label, options, limits, extrapolate))
    added, ids = table.rows, table.roles.get("id")

    def apply(store: TaskStore, revision: int) -> list[Notice]:
        _check_time_unit(store, added, extrapolate)
        old = store.read(np.append(store.numbers_of(ids or ()), store.layout.last_number + 1), ids=True)
        count, before = len(old.rows), old.rows.under(added.features, added.target)
        known = old.index.places(ids) if ids else np.full(len(added), UNMATCHED)
        # Which rows the task will have, as positions among the old rows followed by the added ones.
        kept = np.append(np.arange(count), count + np.flatnonzero(known == UNMATCHED))
        kept[known[known != UNMATCHED]] = count + np.flatnonzero(known != UNMATCHED)
        origins = np.append(np.arange(count), np.full(len(kept) - count, UNMATCHED))
        both = replace(added, x=np.vstack([before.x, added.x]), y=np.append(before.y, added.y))
        rows = _with_old_labels(both.take(kept), old.rows, origins)
        roles = {role: [*old.index.roles.get(role, ()), *values] for role, values in table.roles.items()}
        store.update(old, old.followed_by(rows, taken(roles, kept), origins, revision), limits)
        return _warnings(store.layout, table)

    stored_label = label if task.label is None else task.label
    return Edit(stored_label, task.options.with_findings_of(table.options), apply)


def labelling(task: TaskSchema, labels: Sequence[RowLabel], limits: Limits, extrapolate: bool) -> Edit:
    """Set labels by id. They and their times are read as they would be in a table."""
    ids = [item.id for item in labels]
    cells = {role: [getattr(item, role) for item in labels] for role in ("label", "time")}
    if task.layout.kind != "event" and any(time is not None for time in cells["time"]):
        raise InputError(f"`time` goes with `target=event`, and the task has target={task.layout.kind}.")
    table = append_labels(task.earlier, cells, task.label or "label", task.options, limits, extrapolate)
    given = table.rows

    def apply(store: TaskStore, revision: int) -> list[Notice]:
        _check_time_unit(store, given, extrapolate)
        old = store.read(store.numbers_of(ids), features=False, ids=True)
        places = old.index.places(ids)
        if unknown := [row_id for row_id, place in zip(ids, places, strict=True) if place == UNMATCHED]:
            raise InputError(f"The task has no row with the id {quote(unknown)}. No label was changed.")
        y = old.rows.target.relabel(old.rows.y, given.target).copy()
        y[places] = given.y
        if (differs := ~_same(y[places], given.y)).any():
            row_id = quote(ids[differs.argmax()])
            raise InputError(f"The id {row_id} is given two labels. No label was changed.")
        rows = replace(old.rows, target=given.target, y=y)
        store.update(old, old.followed_by(rows, old.index.roles, np.arange(len(rows)), revision), limits)
        return table.warnings

    return Edit(task.label, task.options.with_findings_of(table.options), apply)


def _check_time_unit(store: TaskStore, added: Rows, extrapolate: bool) -> None:
    """Compare new times to an event with those in one block of the task's labels."""
    if extrapolate or not store.layout.events:
        return
    earlier = next(store.scan(0, labelled=True)).rows.labelled().y
    if is_in_larger_unit(added.labelled().y, earlier):
        raise InputError(
            "The events come far sooner than the task's, so their times seem to be in another unit. "
            "Convert them with `units`. If they are correct, send `extrapolate=true`."
        )


def _warnings(layout: Layout, table: Table) -> list[Notice]:
    """A task keeps its unlabelled rows, whereas a source leaves them out."""
    unlabelled = layout.rows - layout.label.filled
    others = [warning for warning in table.warnings if warning.code != "unlabelled_left_out"]
    return [notice("unlabelled_kept", rows=unlabelled), *others] if unlabelled else others


def _without_repeats(table: Table) -> Table:
    """Keep each id's first row. Rows that share an id must be equal."""
    if (ids := table.roles.get("id")) is None:
        return table
    column, places = quote(table.options.id or ""), np.arange(len(ids))
    if None in ids:
        raise InputError(f"Column {column}, row {ids.index(None) + 1}: every row needs an id.")
    seen: dict[str, int] = {}
    first = np.array([seen.setdefault(id_key(value), place) for place, value in enumerate(ids)])
    if not len(again := np.flatnonzero(first != places)):
        return table
    a, b = (np.c_[table.rows.x[which], table.rows.y[which]] for which in (first[again], again))
    same = _same(a, b).all(axis=1)
    for values in table.roles.values():
        same &= np.array([id_key(values[row]) == id_key(values[first[row]]) for row in again])
    if not same.all():
        row = again[same.argmin()]
        problem = (
            f"rows {first[row] + 1} and {row + 1}: the id {quote(id_key(ids[row]))} names different rows."
        )
        raise InputError(f"Column {column}, {problem} {_REPEATED_ID}")
    repeated, kept = list(dict.fromkeys(ids[row] for row in again)), np.flatnonzero(first == places)
    warnings = [notice("repeated_rows", count=len(repeated), ids=repeated[:20]), *table.warnings]
    return Table(table.rows.take(kept), warnings, table.options, taken(table.roles, kept))


def _same(a: Floats, b: Floats) -> Flags:
    return np.asarray((a == b) | (np.isnan(a) & np.isnan(b)))


def _with_old_labels(rows: Rows, old: Rows, origins: Ints) -> Rows:
    """Give each row that has no label the one that it had at `origins`. Only PATCH takes a label away."""
    lacking = np.flatnonzero(~rows.target.known(rows.y) & (origins != UNMATCHED))
    earlier = old.y[origins[lacking]]
    if not old.target.known(earlier).any():
        return rows
    target = rows.target.unite([old.target])
    y = rows.target.relabel(rows.y, target).copy()
    y[lacking] = old.target.relabel(earlier, target)
    return replace(rows, target=target, y=y)


def _equal_rows(rows: Rows, old: Rows) -> Ints:
    """For each row, find an old one with the same label and values in the shared columns, or UNMATCHED."""
    found = match_features(rows.features, old.features)
    shared = tuple(compress(rows.features, found != UNMATCHED))
    origins = np.full(len(rows), UNMATCHED)
    if not (shared and len(old)):
        return origins
    ours, theirs = (_hashes(some.under(shared, rows.target)) for some in (rows, old))
    order, old_order = ours.argsort(kind="stable"), theirs.argsort(kind="stable")
    ours, theirs = ours[order], theirs[old_order]
    # The nth copy of a row pairs with the nth old copy.
    places = theirs.searchsorted(ours) + np.arange(len(ours)) - ours.searchsorted(ours)
    paired = places < theirs.searchsorted(ours, side="right")
    origins[order[paired]] = old_order[places[paired]]
    return origins


def _hashes(rows: Rows) -> NDArray[np.uint64]:
    """Hash each row a column at a time, since a loop over the rows would keep the task locked for long."""
    hashes = np.zeros(len(rows), np.uint64)
    for line in (*rows.x.T, rows.y.astype(float)):
        hashes ^= np.where(np.isnan(line), np.inf, line).view(np.uint64)
        for _ in range(2):
            hashes = (hashes ^ (hashes >> np.uint64(32))) * _ODD
    return hashes
