"""Show and load stored sources, as far as they are shared with the caller."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from app.access import policy
from app.access.caller import Caller
from app.platform.database import Record
from app.platform.tables import sources
from app.registry.paging import Page
from app.registry.service import Service
from app.registry.source_loader import SelectedSource
from app.registry.versions import SOURCES, VersionPaging
from app.resources.sources.schemas import SourceInfo, SourceSummary
from core.sources.source import Source, require_some


def show_source(connection: sa.Connection, caller: Caller, record: Record) -> SourceInfo:
    source: SourceInfo = SOURCES.show(connection, record)
    _withhold(connection, caller, [source])
    if not policy.may_change(caller, record.owner):
        # They describe the owner's file, and may name columns and values that the schema leaves out.
        source["options"], source["warnings"] = {}, []
    return source


def list_page(
    connection: sa.Connection, caller: Caller, paging: VersionPaging, *conditions: sa.ColumnElement[bool]
) -> Page[SourceSummary]:
    page = SOURCES.page(connection, caller, paging, *conditions)
    _withhold(connection, caller, page["items"])
    return page


def _withhold(connection: sa.Connection, caller: Caller, shown: Sequence[Any]) -> None:
    """Show rows that the caller may not use as withheld, and remove each source's internal `id`."""
    ids = [source.pop("id") for source in shown]
    query = sa.select(sources.c.id).where(sources.c.id.in_(ids), policy.has_rows_for(caller))
    available = set(connection.scalars(query))
    for source_id, source in zip(ids, shown, strict=True):
        source |= {"data": "available"} if source_id in available else {"data": "withheld", "rows": None}


def load_shared_source(
    service: Service, caller: Caller, reference: str, part: policy.Part = "model"
) -> Source:
    """Load a source without its rows, for a caller who has been given that part of it."""
    with service.db.read() as connection:
        (record,) = SOURCES.find_each(connection, caller, [reference], to_use=True)
        policy.require_shared(connection, caller, record, part)
        selected = [SelectedSource(record.name, record.version, record.id, with_rows=False)]
        loaded = service.sources.load(connection, selected)
    require_some(loaded, service.sources.unreadable(selected))
    return loaded[0]
