"""Showing and listing the versions of sources and models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic import Field

from app.access.caller import Caller
from app.access.policy import visible
from app.formats.tables.plan import without_findings
from app.formats.warnings import load_notices, sentences
from app.platform.database import Record
from app.registry.names import NAME
from app.registry.paging import CURSOR, Page, Paging, fetch_page
from app.registry.versions import Versions


class VersionPaging(Paging):
    cursor: str | None = Field(None, pattern=f"^{NAME}@[0-9]{{1,9}}$", description=CURSOR)


@dataclass(frozen=True)
class Catalog:
    """A listing of versions. `contents` has their `summary` and `details`; `facts` reads their own row."""

    versions: Versions
    contents: sa.Table
    facts: Callable[[Record], dict[str, Any]]

    def show(self, connection: sa.Connection, record: Record) -> Any:
        """One version in full."""
        table = self.versions.table
        query = sa.select(table, self.contents.c.summary, self.contents.c.details).join(self.contents)
        full = connection.execute(query.where(table.c.id == record.id)).one()
        warnings = sentences(load_notices(full.details["warnings"]))
        return (
            self._summaries(connection, [full])[0] | without_findings(full.details) | {"warnings": warnings}
        )

    def page(
        self,
        connection: sa.Connection,
        caller: Caller,
        paging: VersionPaging,
        *conditions: sa.ColumnElement[bool],
    ) -> Page[Any]:
        """Summaries of what the caller sees and the conditions admit, in order of name and version."""
        table = self.versions.table
        key = table.c.name, table.c.version
        query = sa.select(table, self.contents.c.summary).join(self.contents).order_by(*key)
        query = query.where(visible(caller, self.versions.kind, table), *conditions)
        if paging.cursor:
            name, _, version = paging.cursor.partition("@")
            query = query.where(sa.tuple_(*key) > (name, int(version)))
        records, cursor = fetch_page(
            connection, query, paging.limit, lambda last: f"{last.name}@{last.version}"
        )
        return Page(items=self._summaries(connection, records), next=cursor)

    def _summaries(self, connection: sa.Connection, records: Sequence[Record]) -> list[dict[str, Any]]:
        aliases = self.versions.aliases(connection, [record.name for record in records])
        return [
            {
                "name": record.name,
                "version": record.version,
                "aliases": [
                    alias for alias, version in aliases[record.name].items() if version == record.version
                ],
                **self.facts(record),
                **record.summary,
                "owner": record.owner,
                "created_at": record.created_at,
            }
            for record in records
        ]
