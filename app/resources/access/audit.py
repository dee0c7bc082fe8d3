"""Show who the caller is, and who did what."""

from datetime import datetime
from functools import partial
from typing import Annotated, Any

from fastapi import Query
from pydantic import Field
from typing_extensions import TypedDict

from app.access.audit import Action, Kind
from app.access.caller import Caller, Role
from app.access.policy import ADMIN, ANY_KEY
from app.platform.json import pick
from app.platform.tables import audit
from app.registry.names import Name
from app.registry.paging import Page, Paging, page_by_id
from app.registry.service import Service
from app.web.routing import Router

router = Router("/v1", "Access", ADMIN)

_KeyId = Annotated[str | None, Field(description="The key's id, or null if no key was used.")]


class Identity(TypedDict):
    owner: str
    role: Role
    key: _KeyId


class Event(TypedDict):
    id: int
    at: datetime
    actor: Annotated[str, Field(description="The owner of the key that was used.")]
    key: _KeyId
    action: Action
    kind: Kind
    name: str
    details: dict[str, Any]


class EventFilter(Paging):
    actor: Name | None = Field(None, description="Only events by this owner.")
    action: Action | None = Field(None, description="Only events with this action.")
    kind: Kind | None = Field(None, description="Only events about this kind of resource.")
    name: Name | None = Field(None, description="Only events about resources of this name.")


@router.get("/whoami", roles=ANY_KEY)
async def whoami(caller: Caller) -> Identity:
    """Show your key's owner and role."""
    return Identity(owner=caller.name, role=caller.role, key=caller.key)


@router.get("/audit")
def list_events(service: Service, wanted: Annotated[EventFilter, Query()]) -> Page[Event]:
    """Read the audit log, newest first."""
    filters = wanted.model_dump(exclude={"cursor", "limit"}, exclude_none=True)
    return page_by_id(service.db, audit.select().filter_by(**filters), wanted, partial(pick, Event))
