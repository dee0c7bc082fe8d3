"""Add, list and delete webhooks."""

import uuid
from datetime import datetime
from typing import Annotated, Literal, get_args

import sqlalchemy as sa
from fastapi import Query
from pydantic import BaseModel, Field
from typing_extensions import TypedDict

from app.access import audit
from app.access.caller import Caller
from app.access.keys import has_valid_key
from app.access.policy import TRAIN, unknown, visible
from app.platform.database import Record, now
from app.platform.errors import Conflict
from app.platform.json import pick
from app.platform.tables import deliveries, webhooks
from app.registry.idempotency import idempotent, purge_receipts, remember
from app.registry.outbox import EventType
from app.registry.paging import Page, Paging, page_by_id
from app.registry.service import Service
from app.resources.webhooks.delivery import allowed_url, new_secret
from app.web.openapi import Accepts
from app.web.parameters import name_in_path
from app.web.routing import Router, Writer

router = Router("/v1/webhooks", "Webhooks", TRAIN)

WebhookId = Annotated[str, name_in_path("paste-the-id", "The webhook's `id`.")]

_EXAMPLE = {"url": "http://127.0.0.1:9000/treegraft", "events": ["job.failed", "alias.moved"]}
_PENDING = sa.select(sa.func.count()).where(deliveries.c.webhook_id == webhooks.c.id).scalar_subquery()
_STATE = sa.case(
    (webhooks.c.disabled, "disabled"), (has_valid_key(webhooks.c.owner), "active"), else_="suspended"
)
_WEBHOOKS = sa.select(webhooks, _PENDING.label("pending"), _STATE.label("state"))


class NewWebhook(BaseModel, extra="forbid"):
    url: str = Field(max_length=2000, description="Its host must be listed in TREEGRAFT_WEBHOOK_HOSTS.")
    events: list[EventType] = Field(
        list(get_args(EventType)), min_length=1, max_length=100, description="The events to send."
    )


class Webhook(TypedDict):
    id: str
    url: str
    events: list[EventType]
    state: Annotated[
        Literal["active", "suspended", "disabled"],
        Field(description="`suspended` while its owner has no valid key, and `disabled` after a 410."),
    ]
    pending: Annotated[int, Field(description="The number of events that are waiting to be delivered.")]
    last_error: Annotated[str | None, Field(description="Why the last delivery failed, if it did.")]
    owner: str
    created_at: datetime


class CreatedWebhook(Webhook):
    secret: Annotated[str, Field(description="The key that signs the deliveries. It is not shown again.")]


@router.post("", status=201, errors=[409])
@idempotent
def add_webhook(
    service: Service, caller: Writer, request: Annotated[NewWebhook, Accepts(_EXAMPLE)]
) -> CreatedWebhook:
    """Add a webhook.

    It receives each of your events at least once, signed according to the Standard Webhooks specification.
    To try the example, start the service with `TREEGRAFT_WEBHOOK_HOSTS=127.0.0.1`.
    """
    host, limit = allowed_url(request.url, service.settings).host, service.settings.max_webhooks
    key, secret, events = str(uuid.uuid4()), new_secret(), list(dict.fromkeys(request.events))
    with service.db.write(("webhook", caller.name)) as connection:
        count = sa.select(sa.func.count()).where(webhooks.c.owner == caller.name)
        if connection.execute(count).scalar_one() >= limit:
            raise Conflict(f"{caller.name} already has {limit:,} webhooks (TREEGRAFT_MAX_WEBHOOKS).")
        row = {"uuid": key, "url": request.url, "events": events, "secret": secret}
        connection.execute(webhooks.insert(), {"owner": caller.name, "created_at": now(), **row})
        # Only the host is logged, since the rest of the URL may be a secret.
        audit.record(connection, caller, "create", "webhook", key, host=host, events=events)
        created = pick(CreatedWebhook, _find(connection, caller, key), id=key)
        return remember(connection, caller, created, f"webhook {key}")


@router.get("")
def list_webhooks(service: Service, caller: Caller, paging: Annotated[Paging, Query()]) -> Page[Webhook]:
    """List the webhooks, oldest first."""
    query = _WEBHOOKS.where(visible(caller, "webhook", webhooks))
    return page_by_id(service.db, query, paging, _show, oldest_first=True)


@router.get("/{id}")
def get_webhook(service: Service, caller: Caller, id: WebhookId) -> Webhook:
    """Show a webhook and the state of its deliveries."""
    with service.db.read() as connection:
        return _show(_find(connection, caller, id))


@router.delete("/{id}")
@idempotent
def delete_webhook(service: Service, caller: Writer, id: WebhookId) -> None:
    """Delete a webhook and its pending events."""
    with service.db.write(("webhook", id)) as connection:
        connection.execute(webhooks.delete().filter_by(id=_find(connection, caller, id).id))
        purge_receipts(connection, f"webhook {id}")
        audit.record(connection, caller, "delete", "webhook", id)
        remember(connection, caller, None)


def _find(connection: sa.Connection, caller: Caller, key: str) -> Record:
    query = _WEBHOOKS.where(visible(caller, "webhook", webhooks), webhooks.c.uuid == key)
    if (record := connection.execute(query).first()) is None:
        raise unknown(caller, "webhook", key)
    return record


def _show(record: Record) -> Webhook:
    return pick(Webhook, record, id=record.uuid)
