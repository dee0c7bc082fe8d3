"""Helpers for the errors and warnings about a table."""

from collections.abc import Iterable, Sequence

from core.data.schema import Value
from core.notice import Notice, notice

_MOST_WARNINGS = 20


class Warnings:
    """Collects a table's warnings. Columns that get the same warning share one."""

    def __init__(self, notices: Iterable[Notice] = ()) -> None:
        self._notices = list(notices)
        self._columns: dict[str, list[str]] = {}

    def add(self, code: str, /, **values: object) -> None:
        self._notices.append(notice(code, **values))

    def about(self, column: str, code: str) -> None:
        self._columns.setdefault(code, []).append(column)

    def notices(self) -> list[Notice]:
        found = self._notices + [notice(code, columns=names) for code, names in self._columns.items()]
        if len(found) > _MOST_WARNINGS:
            found[_MOST_WARNINGS:] = [notice("more_table_warnings", count=len(found) - _MOST_WARNINGS)]
        return found


def quote(value: Value, most: int = 60) -> str:
    """Shorten a value, and escape its control characters."""
    if isinstance(value, str):
        return repr(value if len(value) <= most else value[:most] + "…")
    return str(value).lower()


def listed(values: Sequence[Value], most: int = 5) -> str:
    shown = ", ".join(map(quote, values[:most]))
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"
