"""The blocks in which tasks' rows are stored, and how long each is kept.

Every write gives a task's rows a new snapshot number, and a block is valid for a range of them. So a job pins
the rows by noting one number, and a replaced block stays only while some job's number is in its range.
"""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, Literal

import sqlalchemy as sa

from app.platform.database import Database, Query, batches
from app.platform.tables import job_inputs, task_blocks, tasks
from core.errors import InputError

Kind = Literal["features", "labels", "ids", "lookup"]

_BLOCK = task_blocks.c
_REPLACED = _BLOCK.until.is_not(None)
# No job is given the ids, so an erased row's id goes at once.
_PINNED = sa.exists().where(
    _BLOCK.kind.in_(["features", "labels"]),
    job_inputs.c.task_id == _BLOCK.task_id,
    job_inputs.c.snapshot >= _BLOCK.since,
    sa.or_(~_REPLACED, job_inputs.c.snapshot < _BLOCK.until),
)
_AT_ONCE = 64  # blocks in one answer of the database


class Blocks:
    """One snapshot of a task's blocks, within a transaction. Only the latest may be changed."""

    def __init__(self, connection: sa.Connection, task_id: int, snapshot: int) -> None:
        self._connection, self._task_id, self._snapshot = connection, task_id, snapshot

    def select(self, kind: Kind, *columns: sa.ColumnElement[Any]) -> Query:
        """A query for the blocks of one kind."""
        is_valid = _BLOCK.since <= self._snapshot, sa.or_(~_REPLACED, _BLOCK.until > self._snapshot)
        return sa.select(*columns).where(_BLOCK.task_id == self._task_id, _BLOCK.kind == kind, *is_valid)

    def read(self, kind: Kind, numbers: Sequence[int]) -> Iterator[bytes]:
        """Yield the contents of those of these blocks that exist. `numbers` are in order."""
        query = self.select(kind, _BLOCK.content, _BLOCK.checksum).order_by(_BLOCK.number)
        for batch in batches(numbers, _AT_ONCE):
            for content, checksum in self._connection.execute(query.where(_BLOCK.number.in_(batch))).all():
                if zlib.crc32(content) != checksum:
                    raise InputError("The task's stored rows are damaged.")
                yield content

    def remove(self, kinds: Sequence[Kind], numbers: Sequence[int] | None = None) -> None:
        """Leave these blocks, or all of these kinds, out of this snapshot and the later ones."""
        current = _BLOCK.task_id == self._task_id, _BLOCK.kind.in_(kinds), ~_REPLACED
        for which in [sa.true()] if numbers is None else map(_BLOCK.number.in_, batches(numbers)):
            self._connection.execute(task_blocks.delete().where(*current, which, ~_PINNED))
            self._connection.execute(task_blocks.update().where(*current, which), {"until": self._snapshot})

    def add(self, kind: Kind, blocks: Sequence[dict[str, Any]]) -> None:
        """Each block has its `number`, its `content` and any columns that describe it."""
        shared = {"task_id": self._task_id, "kind": kind, "since": self._snapshot}
        if records := [block | shared | {"checksum": zlib.crc32(block["content"])} for block in blocks]:
            self._connection.execute(task_blocks.insert(), records)


def delete_unpinned(connection: sa.Connection, task_id: int) -> None:
    """Delete the replaced blocks of a task that were kept for jobs which have since ended."""
    connection.execute(task_blocks.delete().where(_BLOCK.task_id == task_id, _REPLACED, ~_PINNED))


def sweep_blocks(db: Database) -> None:
    """`delete_unpinned` wherever it is due. A job's end does not do it, since it does not lock the task."""
    due = sa.select(_BLOCK.task_id).where(_REPLACED, ~_PINNED)
    with db.read() as connection:
        found = connection.execute(sa.select(tasks.c.id, tasks.c.name).where(tasks.c.id.in_(due))).all()
    for task_id, name in found:
        with db.write(("task", name)) as connection:
            delete_unpinned(connection, task_id)
