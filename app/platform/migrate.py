"""Bring a database up to this release's schema."""

import logging
import sqlite3
import time
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

import migrations
from app.platform.database import Database
from app.platform.disk import FAULTS, fault_at, fault_in
from app.platform.errors import SetupError
from app.platform.queue import create_queue_tables
from app.platform.settings import Settings

log = logging.getLogger(__name__)


def alembic_config(connection: sa.Connection) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(migrations.__file__).parent).replace("%", "%%"))
    return config


def open_database(settings: Settings) -> Database:
    """Open and migrate the database. It is safe to do this from several processes at once."""
    db = Database(settings.database_url)
    try:
        if db.file:
            with suppress(OSError):  # it exists, or SQLite is about to say why it cannot
                db.file.touch(0o600, exist_ok=False)
        with db.locked() as connection:
            _upgrade(connection)
        if db.is_sqlite:
            _use_write_ahead_log(db)
        create_queue_tables(db)
    except sa.exc.DatabaseError as error:
        fault = (db.file and fault_at(db.file)) or fault_in(error)
        cause = f"{error.orig}. {FAULTS[fault]}." if fault else error.orig
        raise SetupError(f"Cannot use the database {db.address}: {cause}") from error
    return db


def _upgrade(connection: sa.Connection) -> None:
    config = alembic_config(connection)
    known = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
    current = MigrationContext.configure(connection).get_current_revision()
    if current is not None and current not in known:
        raise SetupError(
            f"The database has schema {current}, from a newer Treegraft; this one knows up to {known[0]}. "
            "Upgrade this program, or restore a backup from before the upgrade."
        )
    if current != known[0]:
        log.info("Migrating the database to schema %s", known[0])
        command.upgrade(config, "head")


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
