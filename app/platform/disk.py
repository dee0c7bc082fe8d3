"""Faults of the database's disk: full, read-only or failing."""

import os
import shutil
import sqlite3
from pathlib import Path
from typing import Literal

Fault = Literal["full", "read_only", "failing"]

FAULTS: dict[Fault, str] = {
    "full": "The database's disk is full",
    "read_only": "The database, or its disk, is read-only",
    "failing": "The database's disk reports an I/O error, as it does when a quota is reached",
}

# By SQLite's primary result code, and by PostgreSQL's SQLSTATE.
_CODES: dict[int | str, Fault] = {
    sqlite3.SQLITE_FULL: "full",
    sqlite3.SQLITE_READONLY: "read_only",
    sqlite3.SQLITE_IOERR: "failing",
    "53100": "full",
    "25006": "read_only",
    "58030": "failing",
}
_MIN_FREE_BYTES = 1 << 20


def fault_in(error: BaseException) -> Fault | None:
    """Classify an error from the driver, or SQLAlchemy's wrapper of it."""
    error = getattr(error, "orig", error)
    return _CODES.get(getattr(error, "sqlstate", None) or getattr(error, "sqlite_errorcode", 0) & 0xFF)


def fault_at(file: Path) -> Fault | None:
    """Check a SQLite file's disk without writing to it."""
    if any(path.exists() and not os.access(path, os.W_OK) for path in (file, file.parent)):
        return "read_only"
    return "full" if free_bytes(file) < _MIN_FREE_BYTES else None


def free_bytes(file: Path) -> int:
    return shutil.disk_usage(file.parent).free
