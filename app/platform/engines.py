"""Open connections to SQLite or PostgreSQL, set up so that commits are durable and an outage is noticed."""

import sqlite3
import threading
import time
from pathlib import Path
from typing import Any, TypeVar

import orjson
import psycopg
import sqlalchemy as sa
from psycopg.abc import PQGen

from app.platform.disk import fault_in
from app.platform.errors import SetupError
from app.platform.json import dump_json

Result = TypeVar("Result")

LOG_BYTES = 4 << 20  # of SQLite's write-ahead log, before it is copied into the database
_OLDEST_SQLITE = (3, 35)  # for RETURNING
_PATIENCE_SECONDS = 1
_SILENT = "the server does not answer"
_SQLITE_PRAGMAS = (
    "busy_timeout=60000",
    "synchronous=FULL",
    "fullfsync=ON",  # On macOS, a plain fsync leaves the data in the drive's cache.
    "foreign_keys=ON",
    "secure_delete=ON",
    "temp_store=MEMORY",
    "wal_autocheckpoint=0",  # see `Database._checkpoint`
    f"journal_size_limit={LOG_BYTES}",
)
# The URL can override these. The last three detect a connection whose other end has vanished.
_POSTGRES_DEFAULTS = {
    "application_name": "treegraft",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "tcp_user_timeout": "30000",
}


def create_engine(address: str) -> sa.Engine:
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
    watchdog = _Watchdog(dict(engine.dialect.create_connect_args(url)[1]))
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


class _Watchdog:
    """
    Opens PostgreSQL connections, and detects a server that has frozen while its machine accepts packets.

    A deadline on each query would also end those that are merely slow, or waiting for a lock. So when a query
    has heard nothing for a while, a thread tries a new connection. If that times out, the server is silent:
    queries end, and connecting fails at once, until it answers again.
    """

    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters
        self._probing = threading.Lock()
        self.is_silent = False

    def connect(self) -> psycopg.Connection[Any]:
        if not self.is_silent:
            try:
                connection = _Connection.connect(**self._parameters)
            except psycopg.errors.ConnectionTimeout:
                self.is_silent = True
            else:
                connection.watchdog = self
                return connection
        self.start_probe()
        raise psycopg.OperationalError(_SILENT)

    def start_probe(self) -> None:
        if self._probing.acquire(blocking=False):
            threading.Thread(target=self._probe, name="database", daemon=True).start()

    def _probe(self) -> None:
        while self._times_out():
            self.is_silent = True
        self.is_silent = False
        time.sleep(_PATIENCE_SECONDS)
        self._probing.release()

    def _times_out(self) -> bool:
        """A refused connection counts as an answer, since every caller then fails quickly by itself."""
        try:
            psycopg.connect(**self._parameters).close()
        except psycopg.Error as error:
            return isinstance(error, psycopg.errors.ConnectionTimeout)
        return False


class _Connection(psycopg.Connection[Any]):
    """A connection whose waits end when the watchdog finds the server silent."""

    watchdog: _Watchdog | None = None  # until it has connected

    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        return super().wait(self._watching(gen), *arguments, **options)

    def _watching(self, exchange: PQGen[Result]) -> PQGen[Result]:
        """psycopg resumes an exchange when its socket is ready, and ten times a second when it is not."""
        try:
            wanted, heard_at = next(exchange), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif self.watchdog and time.monotonic() - heard_at > _PATIENCE_SECONDS:
                    self.watchdog.start_probe()
                    if self.watchdog.is_silent:
                        self.pgconn.finish()
                        raise psycopg.OperationalError(_SILENT)
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result
