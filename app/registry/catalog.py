"""Show and list the versions of sources and models."""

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
    """`contents` has each version's `summary` and `details`, and `facts` takes more fields from its row."""

    versions: Versions
    contents: sa.Table
    facts: Callable[[Record], dict[str, Any]]

    def show(self, connection: sa.Connection, record: Record) -> Any:
        """Return one version in full."""
        table = self.versions.table
        query = sa.select(table, self.contents.c.summary, self.contents.c.details).join(self.contents)
        full = connection.execute(query.where(table.c.id == record.id)).one()
        details = without_findings(full.details) | {
            "warnings": sentences(load_notices(full.details["warnings"]))
        }
        return self._summaries(connection, [full])[0] | details

    def page(
        self, connection: sa.Connection, caller: Caller, paging: VersionPaging, *conditions: Any
    ) -> Page[Any]:
        """Summarise the visible versions that meet the conditions, in order of name and version."""
        table = self.versions.table
        key = table.c.name, table.c.version
        query = sa.select(table, self.contents.c.summary).join(self.contents).order_by(*key)
        query = query.where(visible(caller, self.versions.kind, table), *conditions)
        if paging.cursor:
            name, _, version = paging.cursor.partition("@")
            query = query.where(sa.tuple_(*key) > (name, int(version)))
        records, cursor = fetch_page(connection, query, paging.limit, "{0.name}@{0.version}".format)
        return Page(items=self._summaries(connection, records), next=cursor)

    def _summaries(self, connection: sa.Connection, records: Sequence[Record]) -> list[dict[str, Any]]:
        aliases = self.versions.aliases(connection, [record.name for record in records])
        return [
            {
                "name": record.name,
                "version": record.version,
                "aliases": [alias for alias, to in aliases[record.name].items() if to == record.version],
                **self.facts(record),
                **record.summary,
                "owner": record.owner,
                "created_at": record.created_at,
            }
            for record in records
        ]
