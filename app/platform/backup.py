"""Copy a SQLite database while it is in use."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from app.platform.database import Database
from app.platform.errors import SetupError


def back_up(db: Database, target: Path) -> None:
    """Write a consistent copy to a file that only its owner may read. The database is not migrated."""
    if not db.is_sqlite:
        raise SetupError("This command backs up only SQLite. For PostgreSQL, use pg_dump --format=custom.")
    source = Path(str(db.engine.url.database))
    if not source.is_file():
        raise SetupError(f"There is no database at {source}.")
    if target.exists():
        raise SetupError(f"{target} already exists. Give the backup a new name.")
    partial = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        partial.touch(0o600, exist_ok=False)
        try:
            with closing(sqlite3.connect(source, 60)) as live, closing(sqlite3.connect(partial)) as copy:
                live.backup(copy)
            partial.rename(target)
        finally:
            partial.unlink(missing_ok=True)
    except (OSError, sqlite3.Error) as error:
        raise SetupError(f"Cannot back up to {target}: {error}") from None
