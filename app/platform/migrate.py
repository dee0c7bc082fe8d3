"""Bring a database up to this release's schema."""

import logging
import sqlite3
import sys
import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

import migrations
from app.platform.database import Database
from app.platform.disk import FAULTS, fault_at, fault_in
from app.platform.errors import SetupError
from app.platform.queue import create_queue_tables
from app.platform.settings import Settings

_FOLDER = Path(migrations.__file__).parent

log = logging.getLogger(__name__)


def run_alembic(connection: sa.Connection, name: str, *arguments: str) -> None:
    """Alembic is imported only when needed, since with the migrations it doubles an idle worker's memory."""
    from alembic import command, config

    options = config.Config(stdout=sys.stdout, attributes={"connection": connection})
    options.set_main_option("script_location", str(_FOLDER).replace("%", "%%"))
    getattr(command, name)(options, *arguments)


def open_database(settings: Settings) -> Database:
    """Open and migrate the database. It is safe to do this from several processes at once."""
    db = Database(settings.database_url)
    try:
        if db.file:
            with suppress(OSError):  # it exists, or SQLite is about to say why it cannot
                db.file.touch(0o600, exist_ok=False)
        with db.locked() as connection:
            _migrate(connection)
        if db.is_sqlite:
            _use_write_ahead_log(db)
        create_queue_tables(db)
    except sa.exc.DatabaseError as error:
        fault = (db.file and fault_at(db.file)) or fault_in(error)
        cause = f"{error.orig}. {FAULTS[fault]}." if fault else error.orig
        raise SetupError(f"Cannot use the database {db.address}: {cause}") from error
    return db


def _migrate(connection: sa.Connection) -> None:
    known = sorted(path.name[:4] for path in _FOLDER.glob("versions/0*.py"))
    is_new = not sa.inspect(connection).has_table("alembic_version")
    current = None if is_new else connection.scalar(sa.text("SELECT version_num FROM alembic_version"))
    if current is not None and current not in known:
        raise SetupError(
            f"The database has schema {current}, from a newer Treegraft; this one knows up to {known[-1]}. "
            "Upgrade this program, or restore a backup from before the upgrade."
        )
    if current != known[-1]:
        log.info("Migrating the database to schema %s", known[-1])
        run_alembic(connection, "upgrade", "head")


def _use_write_ahead_log(db: Database) -> None:
    """SQLite does not wait for the lock that this change needs."""
    while True:
        try:
            with db.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA journal_mode=WAL")
            return
        except sa.exc.OperationalError as error:
            if getattr(error.orig, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(0.05)
