"""Cursor paging. A cursor is the sort key of the last item on a page."""

from collections.abc import Callable
from typing import Annotated, Generic, TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from app.platform.database import Database, Query, Record

Item = TypeVar("Item")

CURSOR = "The `next` value of the previous page."


class Page(TypedDict, Generic[Item]):
    items: list[Item]
    next: Annotated[str | None, Field(description="The `cursor` of the next page, or null on the last one.")]


class Paging(BaseModel):
    limit: int = Field(100, ge=1, le=1000, description="The maximum number of items on a page.")
    cursor: str | None = Field(None, pattern="^[0-9]{1,18}$", description=CURSOR)


def fetch_page(
    connection: sa.Connection, query: Query, limit: int, cursor_of: Callable[[Record], str]
) -> tuple[list[Record], str | None]:
    records = list(connection.execute(query.limit(limit + 1)))
    return records[:limit], cursor_of(records[limit - 1]) if len(records) > limit else None


def page_by_id(
    db: Database, query: Query, paging: Paging, show: Callable[[Record], Item], *, oldest_first: bool = False
) -> Page[Item]:
    """Return a page of the query's records, ordered by their `id`."""
    key = query.selected_columns.id
    if paging.cursor:
        query = query.where(key > int(paging.cursor) if oldest_first else key < int(paging.cursor))
    with db.read() as connection:
        query = query.order_by(key if oldest_first else key.desc())
        records, cursor = fetch_page(connection, query, paging.limit, lambda last: str(last.id))
    return Page(items=list(map(show, records)), next=cursor)
