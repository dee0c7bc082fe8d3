"""Connections and transactions, which behave alike on SQLite and PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import orjson
import psycopg
import sqlalchemy as sa

from app.platform.disk import Fault, fault_at, fault_in
from app.platform.errors import SetupError
from app.platform.json import dump_json
from app.platform.locks import Scope, WriteLocks
from app.platform.tables import changes
from app.platform.watchdog import ConnectionWatchdog

Item = TypeVar("Item")
Record = sa.Row[*tuple[Any, ...]]
Query = sa.Select[*tuple[Any, ...]]

# The errors that are raised while the database cannot be reached, or its disk cannot be written.
UNAVAILABLE = (sa.exc.OperationalError, sa.exc.TimeoutError)

_CHANGED = "changed"
_SCRUB_SECONDS = 60
_FAULT_SECONDS = 30
_OLDEST_SQLITE = (3, 35)  # for RETURNING
_LOG_BYTES = 4 << 20
_GENERATION = sa.select(changes.c.generation)
_SQLITE_PRAGMAS = (
    "busy_timeout=60000",
    "synchronous=FULL",
    "fullfsync=ON",  # On macOS, a plain fsync leaves the data in the drive's cache.
    "foreign_keys=ON",
    "secure_delete=ON",
    "temp_store=MEMORY",
    "wal_autocheckpoint=0",  # see `Database._checkpoint`
    f"journal_size_limit={_LOG_BYTES}",
)
# The URL can override these. The last three detect a connection whose other end has vanished.
_POSTGRES_DEFAULTS = {
    "application_name": "treegraft",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}


class Database:
    """
    The database, and its read and write transactions.

    A read sees one snapshot. Writes that share a scope run one at a time across all processes, so whatever a
    write has checked within its scopes is still true when it commits. Do slow work, like fitting, before it.

    `generation` counts the changes that make a cache stale. Every transaction brings it up to date, so a
    process's caches are never older than a response that the process has already sent.
    """

    def __init__(self, url: str) -> None:
        self.engine = _create_engine(url)
        self.is_sqlite = self.engine.dialect.name == "sqlite"
        self.file = Path(str(self.engine.url.database)).resolve() if self.is_sqlite else None
        # Safe to show: it leaves out the password, and the query, which may hold one.
        self.address = self.engine.url.set(drivername=self.engine.dialect.name, query={}).render_as_string()
        self.generation = 0
        self._generation_lock = threading.Lock()
        self._locks = WriteLocks(self.engine)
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
            with self._locks.transaction(scopes) as connection:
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

    def locked(self) -> AbstractContextManager[sa.Connection]:
        """Begin a write that runs alone and needs no table to exist, for migrations."""
        return self._locks.transaction(())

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
            if self.file and Path(f"{self.file}-wal").stat().st_size > _LOG_BYTES:
                with self.engine.connect() as other, self.locked():
                    other.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").one()

    def _advance(self, generation: int) -> None:
        with self._generation_lock:
            self.generation = max(self.generation, generation)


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


def _create_engine(address: str) -> sa.Engine:
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        raise SetupError("TREEGRAFT_DATABASE_URL is not a URL such as sqlite:///registry.db.") from None
    options: dict[str, Any] = {
        "hide_parameters": True,
        "pool_size": 10,
        "json_serializer": lambda value: dump_json(value).decode(),
        "json_deserializer": orjson.loads,
    }
    backend = url.get_backend_name()
    if backend == "sqlite":
        return _sqlite_engine(url, options)
    if backend in ("postgresql", "postgres"):
        return _postgres_engine(url, options)
    raise SetupError(f"TREEGRAFT_DATABASE_URL names {backend}; use sqlite or postgresql.")


def _sqlite_engine(url: sa.URL, options: dict[str, Any]) -> sa.Engine:
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise SetupError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and Treegraft needs 3.35 or later. "
            "Use another build of Python, or PostgreSQL."
        )
    if not url.database or url.database == ":memory:":
        raise SetupError("TREEGRAFT_DATABASE_URL must name a file, which the worker opens too.")
    try:
        Path(url.database).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot create the folder of the database: {error}") from None
    engine = sa.create_engine(url, **options)

    @sa.event.listens_for(engine, "connect")
    def prepare(connection: Any, _record: Any) -> None:
        # For the queue, which shares the engine and leaves it to the driver to begin its transactions.
        connection.isolation_level = "IMMEDIATE"
        for pragma in _SQLITE_PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")

    return engine


def _postgres_engine(url: sa.URL, options: dict[str, Any]) -> sa.Engine:
    url = url.set(drivername="postgresql+psycopg", query=_POSTGRES_DEFAULTS | dict(url.query))
    # A write must see what was committed while it waited for the lock, whatever the server's default.
    engine = sa.create_engine(url, pool_pre_ping=True, isolation_level="READ COMMITTED", **options)
    watchdog = ConnectionWatchdog(dict(engine.dialect.create_connect_args(url)[1]))
    sa.event.listen(engine, "do_connect", lambda *_: watchdog.connect())

    @sa.event.listens_for(engine, "handle_error")
    def classify_outage(context: sa.engine.ExceptionContext) -> None:
        """The server reports a read-only database, and some lost sessions, under another class of error."""
        error, lost = context.original_exception, context.is_disconnect and not context.is_pre_ping
        if isinstance(context.sqlalchemy_exception, sa.exc.InternalError) and (lost or fault_in(error)):
            raise sa.exc.OperationalError(None, None, error, connection_invalidated=lost)

    return engine


@sa.event.listens_for(sa.Pool, "connect")
def _prepare_no_statements(connection: Any, _record: Any) -> None:
    """
    Behind a pooler, the next transaction may run on another session. This is for every pool, since the
    queue makes one of its own to migrate.
    """
    if isinstance(connection, psycopg.Connection):
        connection.prepare_threshold = None
