"""
Transactions and their locks, which behave alike on SQLite and PostgreSQL.

A read sees one snapshot. A write names its scopes, which are the things that it changes. Writes that share a
scope run one at a time across all processes, so whatever a write has checked within its scopes is still true
when it commits. A write with no scopes runs alone, as does every write on SQLite. Do slow work before it.

To avoid deadlocks, locks are always taken in this order: the scopes, rows of `sources`, rows of `jobs`, an
owner's chunks, the receipt, and the change counter.
"""

import hashlib
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, TypeVar
from weakref import WeakValueDictionary

import sqlalchemy as sa

from app.platform.disk import Fault, fault_at, fault_in
from app.platform.engines import LOG_BYTES, create_engine
from app.platform.tables import changes

Item = TypeVar("Item")
Record = sa.Row[*tuple[Any, ...]]
Query = sa.Select[*tuple[Any, ...]]
Scope = tuple[
    Literal["source", "task", "model", "job", "queue", "webhook", "workers", "chunks", "receipt"], str
]
"""A kind and a name, or a reference. A name stands for all its versions, and for their aliases, sharing,
policy and new jobs."""

# The errors that are raised while the database cannot be reached, or its disk cannot be written.
UNAVAILABLE = (sa.exc.OperationalError, sa.exc.TimeoutError)

_CHANGED = "changed"
_SCRUB_SECONDS = 60
_FAULT_SECONDS = 30
_GENERATION = sa.select(changes.c.generation)
_EVERYTHING = int.from_bytes(b"treegrft")
_MAX_SCOPES = 200  # PostgreSQL has room for some thousands of locks in all
_MAX_WRITERS = 8  # of a process's 20 connections
# A process that freezes or is cut off during a write must not block the others for good.
_TIMEOUT = "set_config('idle_in_transaction_session_timeout', '30s', true)"


class Database:
    """
    The database, and its read and write transactions.

    `generation` counts the changes that make a cache stale. Every transaction brings it up to date, so a
    process's caches are never older than a response that the process has already sent.
    """

    def __init__(self, url: str) -> None:
        self.engine = create_engine(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self.file = Path(str(self.engine.url.database)).resolve() if self.is_sqlite else None
        # Safe to show: it leaves out the password, and the query, which may hold one.
        self.address = self.engine.url.set(drivername=self.engine.dialect.name, query={}).render_as_string()
        self.generation = 0
        self._queues: WeakValueDictionary[int, threading.Lock] = WeakValueDictionary()  # by lock key
        self._mutex = threading.Lock()  # for those two
        self._writers = threading.Semaphore(_MAX_WRITERS)
        self._failed_write: tuple[Fault | None, float] = None, 0.0

    @contextmanager
    def read(self) -> Iterator[sa.Connection]:
        with self.engine.connect() as connection:
            connection.exec_driver_sql(
                "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            )
            self._advance(generation_of(connection))
            yield connection

    @contextmanager
    def write(self, *scopes: Scope) -> Iterator[sa.Connection]:
        try:
            with self.locked(*scopes) as connection:
                connection.info[_CHANGED] = False
                yield connection
                if connection.info[_CHANGED]:  # last, since other writes then wait for this one's commit
                    connection.execute(changes.update().values(generation=changes.c.generation + 1))
                generation = generation_of(connection)
        except sa.exc.OperationalError as error:
            self._failed_write = fault_in(error), time.monotonic()
            raise
        self._failed_write = None, 0.0
        self._advance(generation)
        self._checkpoint()

    @contextmanager
    def locked(self, *scopes: Scope) -> Iterator[sa.Connection]:
        """Begin a write that needs no table to exist. Threads queue here, where they hold no connection."""
        alone = self.is_sqlite or not 0 < len(scopes) <= _MAX_SCOPES
        keys = [_EVERYTHING] if alone else sorted(set(map(_lock_key, scopes)))
        with self._mutex:
            queues = [self._queues.setdefault(key, threading.Lock()) for key in keys]
        with ExitStack() as stack:
            for queue in queues:
                stack.enter_context(queue)
            stack.enter_context(self._writers)
            connection = stack.enter_context(self.engine.begin())
            locks = [_TIMEOUT] if alone else [_TIMEOUT, f"pg_advisory_xact_lock_shared({_EVERYTHING})"]
            locks += [f"pg_advisory_xact_lock({key})" for key in keys]
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else f"SELECT {', '.join(locks)}")
            yield connection

    def refresh(self) -> None:
        """Bring `generation` up to date. Raises if the database cannot be reached."""
        with self.read():
            pass

    def disk_fault(self) -> Fault | None:
        """Return what is wrong with the disk, now or at a recent write. Raises like `refresh`."""
        with self.read() as connection:
            if self.file:
                fault = fault_at(self.file)
            else:
                read_only = connection.exec_driver_sql("SHOW transaction_read_only").scalar() == "on"
                fault = "read_only" if read_only else None
        recent, when = self._failed_write
        return fault or (recent if time.monotonic() - when < _FAULT_SECONDS else None)

    def scrub(self) -> None:
        """
        Empty SQLite's write-ahead log, which still holds deleted bytes. Call it after an erasure has
        committed, outside any transaction. PostgreSQL offers no equivalent, and reuses the space later.
        """
        if not self.is_sqlite:
            return
        deadline = time.monotonic() + _SCRUB_SECONDS
        with self.engine.connect() as connection:
            # It waits for readers and writers by itself, but not for another process's checkpoint.
            while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                if time.monotonic() > deadline:
                    raise sa.exc.TimeoutError("A long read keeps the write-ahead log from being emptied.")
                time.sleep(0.02)

    def _checkpoint(self) -> None:
        """
        Copy a long write-ahead log into the database, while holding the write lock. SQLite's automatic
        checkpoints do not hold it, and up to 3.51.2 one that overlaps a commit can corrupt the database
        (the "WAL-reset bug"). `scrub`'s kind of checkpoint takes the lock by itself.
        """
        with suppress(OSError, *UNAVAILABLE):  # the write has committed, and the next will try again
            if self.file and Path(f"{self.file}-wal").stat().st_size > LOG_BYTES:
                with self.engine.connect() as other, self.locked():
                    other.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()

    def _advance(self, generation: int) -> None:
        with self._mutex:
            self.generation = max(self.generation, generation)


def lock_too(connection: sa.Connection, scope: Scope) -> None:
    """Lock one more scope, inside a write."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_lock_key(scope)})")


def _lock_key(scope: Scope) -> int:
    kind, name = scope
    return int.from_bytes(hashlib.sha256(f"{kind} {name.partition('@')[0]}".encode()).digest()[:7])


def generation_of(connection: sa.Connection) -> int:
    """Return the generation that this transaction sees."""
    return int(connection.execute(_GENERATION).scalar_one())


def announce_change(connection: sa.Connection) -> None:
    """Invalidate every process's caches, because a name resolves differently or something was deleted."""
    connection.info[_CHANGED] = True


def batches(items: Sequence[Item], size: int = 500) -> Iterator[Sequence[Item]]:
    """Split the items into slices that are short enough to be the parameters of one statement."""
    return (items[start : start + size] for start in range(0, len(items), size))


def now() -> datetime:
    return datetime.now(UTC)
