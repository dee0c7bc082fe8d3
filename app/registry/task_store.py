"""Find a task, and read and edit its rows a block at a time, so that an edit costs what it changes.

A block has the rows whose numbers lie in one range. Their features, their ids, and their labels with the rest
of the row index are stored apart, so that labelling rewrites no feature and a job is given no id.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, get_args

import numpy as np
import orjson
import safetensors.numpy
import sqlalchemy as sa
from numpy.typing import NDArray

from app.access import policy
from app.access.caller import Caller
from app.platform.database import Record, batches
from app.platform.limits import Limits
from app.platform.tables import task_blocks, tasks
from app.registry.id_lookup import find_numbers, update_lookup
from app.registry.row_index import NO_ROWS, STATE, Roles, RowIndex, id_key
from app.registry.task_blocks import Blocks, Kind
from app.registry.task_columns import ColumnTotals, decode, encode, recount
from core.data.ranges import extremes
from core.data.rows import Rows, as_labels
from core.data.schema import UNMATCHED, Feature, Value
from core.data.target import Classes, Target, TargetKind, empty_target
from core.numerics.arrays import Floats, Ints

BLOCK_ROWS = 1024
"""An edit rewrites this many rows, and a million rows are a thousand records. Stored tasks rely on it."""

_AT_ONCE = 16  # blocks that a scan or a write holds in memory
_BLOCK = task_blocks.c
_NUMBER = re.compile("[0-9]{1,18}")
_NO_LABELS = ColumnTotals("label", "number")


@dataclass(frozen=True)
class IndexedRows:
    """Some or all of a task's rows, under the whole task's schema."""

    rows: Rows
    index: RowIndex

    def take(self, places: Ints) -> "IndexedRows":
        return IndexedRows(self.rows.take(places), self.index.take(places))

    def followed_by(
        self, rows: Rows, roles: Roles, origins: Ints, revision: int, *, renumber: bool = False
    ) -> "IndexedRows":
        """Index `rows`, which were at `origins` among these, or are new and have UNMATCHED there."""
        state = np.append(self.index.state, np.zeros(1, STATE))[origins]
        is_new = (origins == UNMATCHED) | renumber
        state["number"][is_new] = self.index.last_number + 1 + np.arange(is_new.sum())
        # Note each label that was gained, changed or lost.
        before = np.append(self.rows.y, self.rows.target.unlabelled(1))[origins]
        differs = self.rows.target.relabel(before, rows.target) != rows.y
        changed = np.where(rows.target.known(rows.y), differs, self.rows.target.known(before))
        state["changed_in"][changed] = revision
        state["labelled_in"][changed & (state["labelled_in"] == 0)] = revision
        return IndexedRows(rows, RowIndex(state, roles, self.index.last_number + int(is_new.sum())))


@dataclass(frozen=True)
class Layout:
    """What is known about a task's rows without reading them. A job keeps the one that it was given."""

    kind: TargetKind
    label: ColumnTotals = _NO_LABELS
    columns: Sequence[ColumnTotals] = ()
    rows: int = 0
    last_number: int = 0
    has_ids: bool = False
    snapshot: int = 0
    horizon: float | None = None
    events: int = 0  # With target=event, the number of rows in which it happened.

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Layout":
        columns = [ColumnTotals(**column) for column in stored["columns"]]
        return replace(cls(**stored), label=ColumnTotals(**stored["label"]), columns=columns)

    @property
    def features(self) -> tuple[Feature, ...]:
        return tuple(column.feature for column in self.columns)

    @property
    def target(self) -> Target:
        if self.kind == "classes":
            return Classes(tuple(self.label.categories))
        return empty_target(self.kind, self.horizon)

    @property
    def class_counts(self) -> Sequence[int]:
        return [self.label.filled - self.events, self.events] if self.kind == "event" else self.label.counts


class TaskStore:
    """A task's rows within one transaction. After a write, store the new `layout` with the task."""

    def __init__(self, connection: sa.Connection, task_id: int, layout: dict[str, Any]) -> None:
        self._connection, self._task_id = connection, task_id
        self.layout = Layout.of(layout)

    @property
    def _blocks(self) -> Blocks:
        return Blocks(self._connection, self._task_id, self.layout.snapshot)

    def read(self, near: Ints | None = None, *, features: bool = True, ids: bool = False) -> IndexedRows:
        """Read every row, or the blocks that would have the row numbers in `near`, in order of number."""
        layout = self.layout
        blocks = self._block_numbers() if near is None else np.unique(near // BLOCK_ROWS).tolist()
        state, labels, roles = _read_labels(self._blocks.read("labels", blocks))
        if ids and layout.has_ids:
            roles["id"] = list(chain.from_iterable(map(orjson.loads, self._blocks.read("ids", blocks))))
        columns = layout.columns if features else ()
        x, start = np.empty((len(state), len(columns))), 0
        for cells in map(np.frombuffer, self._blocks.read("features", blocks if features else ())):
            x.reshape(-1)[start : start + len(cells)] = cells
            start += len(cells)
        y = as_labels(decode([layout.label], labels[:, None])[:, 0], layout.target)
        rows = Rows(layout.features if features else (), layout.target, decode(columns, x), y)
        return IndexedRows(rows, RowIndex(state, roles, layout.last_number))

    def numbers_of(self, ids: Sequence[Value | None]) -> Ints:
        """Return the numbers of the rows that have these ids, perhaps among a few others."""
        if self.layout.has_ids:
            return find_numbers(self._blocks, ids)
        return np.array([int(key) for key in map(id_key, ids) if _NUMBER.fullmatch(key)], np.int64)

    def scan(self, after: int, labelled: bool | None) -> Iterator[IndexedRows]:
        """Yield the blocks that may have matching rows numbered above `after`, in growing batches."""
        wanted = sa.true() if labelled is None else _BLOCK.labelled if labelled else _BLOCK.unlabelled
        first, count = (after + 1) // BLOCK_ROWS, 1
        while blocks := self._block_numbers(wanted, _BLOCK.number >= first, limit=count):
            yield self.read(np.array(blocks) * BLOCK_ROWS, ids=True)
            first, count = blocks[-1] + 1, min(2 * count, _AT_ONCE)

    def labels_changed_since(self, revision: int) -> int:
        """Count the rows that have gained, lost or changed their label after that revision of the task."""
        blocks = self._blocks.read("labels", self._block_numbers(_BLOCK.changed_in > revision))
        return sum(int((safetensors.numpy.load(block)["changed_in"] > revision).sum()) for block in blocks)

    def update(self, old: IndexedRows, new: IndexedRows, limits: Limits) -> None:
        """Replace what `read` returned. If it had no features, only the labels and row index change."""
        self.layout = replace(self.layout, snapshot=self.layout.snapshot + 1)
        kinds: list[Kind] = ["labels", "features", "ids"] if old.rows.features else ["labels"]
        self._blocks.remove(kinds, np.unique(old.index.state["number"] // BLOCK_ROWS).tolist())
        self._add(old, new, limits)

    def replace_all(self, new: IndexedRows, limits: Limits) -> None:
        """Replace every row. The new ones may have other columns, and be in any order."""
        columns = [ColumnTotals(feature.name, feature.type) for feature in new.rows.features]
        has_ids, snapshot = "id" in new.index.roles, self.layout.snapshot + 1
        kind, horizon = self.layout.kind, self.layout.horizon
        self.layout = Layout(kind, columns=columns, has_ids=has_ids, snapshot=snapshot, horizon=horizon)
        self._blocks.remove(get_args(Kind))
        if (np.diff(new.index.state["number"]) < 0).any():
            new = new.take(new.index.state["number"].argsort())
        self._add(IndexedRows(new.rows.take(slice(0)), NO_ROWS), new, limits)

    def _add(self, old: IndexedRows, new: IndexedRows, limits: Limits) -> None:
        """Store `new`, once the blocks of `old` have been removed."""
        layout, rows, index = self.layout, new.rows, new.index
        total = layout.rows - len(old.rows) + len(rows)
        if total > layout.rows:
            limits.check("rows", total, "The task")
            limits.check("cells", total * len(layout.columns), "The task")
        label = Feature("label", "category", rows.classes) if layout.kind == "classes" else _NO_LABELS.feature
        (totals,), labels = self._recount("labels", [layout.label], _labels(old.rows), [label], _labels(rows))
        events = layout.events + int((rows.y > 0).sum() - (old.rows.y > 0).sum()) * (layout.kind == "event")
        self.layout = replace(layout, label=totals, rows=total, last_number=index.last_number, events=events)
        writers: dict[Kind, Callable[[slice], dict[str, Any]]] = {
            "labels": lambda part: _labels_block(labels[part], index, part)
        }
        if rows.features:
            columns, x = self._recount("features", layout.columns, old.rows.x, rows.features, rows.x)
            self.layout = replace(self.layout, columns=columns)
            writers["features"] = lambda part: {"content": x[part].tobytes(), "extremes": _extremes(x[part])}
            if layout.has_ids:
                writers["ids"] = lambda part: {"content": orjson.dumps(index.roles["id"][part])}
                update_lookup(self._blocks, old.index, index)
        size, ranges = 0, _ranges(index)
        for kind, write in writers.items():
            for batch in batches(list(ranges), _AT_ONCE):
                records = [{"number": number, **write(ranges[number])} for number in batch]
                size += sum(len(record["content"]) for record in records)
                limits.check("stored_bytes", size, "The task")
                self._blocks.add(kind, records)

    def _recount(
        self,
        kind: Kind,
        columns: Sequence[ColumnTotals],
        removed: Floats,
        features: Sequence[Feature],
        added: Floats,
    ) -> tuple[list[ColumnTotals], Floats]:
        """Return the new totals, and the added cells as they are stored."""

        def other_extremes() -> Floats:
            stored = b"".join(self._connection.scalars(self._blocks.select(kind, _BLOCK.extremes)))
            return np.frombuffer(stored).reshape(-1, len(columns))

        totals = recount(columns, removed, features, added, other_extremes)
        return totals, encode(totals, features, added)

    def _block_numbers(self, *conditions: sa.ColumnElement[bool], limit: int | None = None) -> Sequence[int]:
        query = self._blocks.select("labels", _BLOCK.number).where(*conditions)
        return self._connection.scalars(query.order_by(_BLOCK.number).limit(limit)).all()


def _ranges(index: RowIndex) -> dict[int, slice]:
    """Return the places of each block's rows, by the block's number."""
    blocks = index.state["number"] // BLOCK_ROWS
    numbers, starts, counts = np.unique(blocks, return_index=True, return_counts=True)
    return dict(zip(numbers.tolist(), map(slice, starts, starts + counts), strict=True))


def _labels(rows: Rows) -> Floats:
    """Return the labels as a column of cells, with NaN for none."""
    return np.where(rows.target.known(rows.y), rows.y, np.nan)[:, None]


def _extremes(cells: Floats) -> bytes:
    return extremes(cells).tobytes()


def _labels_block(labels: Floats, index: RowIndex, part: slice) -> dict[str, Any]:
    state, unlabelled = index.state[part], np.isnan(labels)
    roles = orjson.dumps({role: values[part] for role, values in index.roles.items() if role != "id"})
    arrays = {name: state[name].copy() for name in STATE.names or ()}
    arrays |= {"label": labels[:, 0], "roles": np.frombuffer(roles, np.uint8)}
    return {
        "content": safetensors.numpy.save(arrays),
        "extremes": _extremes(labels),
        "labelled": not unlabelled.all(),
        "unlabelled": bool(unlabelled.any()),
        "changed_in": int(state["changed_in"].max()),
    }


def _read_labels(contents: Iterable[bytes]) -> tuple[NDArray[np.void], Floats, dict[str, list[Any]]]:
    """Return the rows' state, their stored labels, and the values of each role but the id."""
    states, labels, roles = [NO_ROWS.state], [np.empty(0)], defaultdict[str, list[Any]](list)
    for arrays in map(safetensors.numpy.load, contents):
        labels.append(arrays.pop("label"))
        for role, values in orjson.loads(arrays.pop("roles").tobytes()).items():
            roles[role] += values
        states.append(state := np.zeros(len(labels[-1]), STATE))
        for name, values in arrays.items():
            state[name] = values
    return np.concatenate(states), np.concatenate(labels), dict(roles)


def find_task(connection: sa.Connection, caller: Caller, name: str) -> Record:
    """Return a task that the caller may see, and therefore also change."""
    query = tasks.select().where(tasks.c.name == name, policy.visible(caller, "task", tasks))
    record = connection.execute(query).first()
    if record is None:
        raise policy.unknown(caller, "task", name)
    return record


def find_own_task(connection: sa.Connection, caller: Caller, name: str) -> Record:
    """Find a task whose individual rows the caller may see."""
    policy.require_own_rows(caller, name, caller.name)  # Check the role first, to reveal no names.
    task = find_task(connection, caller, name)
    policy.require_own_rows(caller, task.name, task.owner)
    return task
