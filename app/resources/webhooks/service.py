"""Add, list and delete webhooks."""

import uuid
from typing import cast

import sqlalchemy as sa

from app.access import audit
from app.access.caller import Caller
from app.access.keys import has_valid_key
from app.access.policy import unknown, visible
from app.platform.database import Query, Record, now
from app.platform.errors import Conflict
from app.platform.json import as_dict
from app.platform.tables import deliveries, webhooks
from app.registry.idempotency import idempotent, remember
from app.registry.paging import Page, fetch_page
from app.registry.receipts import purge_receipts
from app.registry.service import Service
from app.resources.webhooks.schemas import CreatedWebhook, NewWebhook, Webhook, WebhookPaging
from app.resources.webhooks.sending import allowed_url, new_secret


@idempotent
def add_webhook(service: Service, caller: Caller, request: NewWebhook) -> CreatedWebhook:
    host, most = allowed_url(request.url, service.settings).host, service.settings.max_webhooks
    key, secret, events = str(uuid.uuid4()), new_secret(), list(dict.fromkeys(request.events))
    with service.db.write(("webhook", caller.name)) as connection:
        count = sa.select(sa.func.count()).where(webhooks.c.owner == caller.name)
        if connection.execute(count).scalar_one() >= most:
            raise Conflict(f"{caller.name} already has {most:,} webhooks (TREEGRAFT_MAX_WEBHOOKS).")
        row = {"uuid": key, "url": request.url, "events": events, "secret": secret}
        connection.execute(webhooks.insert(), {"owner": caller.name, "created_at": now(), **row})
        # The rest of an address may be a secret of its own.
        audit.record(connection, caller, "create", "webhook", key, host=host, events=events)
        shown = _shown(_find(connection, caller, key))
        return remember(connection, caller, CreatedWebhook(**shown, secret=secret), f"webhook {key}")


def list_webhooks(service: Service, caller: Caller, paging: WebhookPaging) -> Page[Webhook]:
    query = _visible(caller).where(webhooks.c.id > int(paging.cursor or 0)).order_by(webhooks.c.id)
    with service.db.read() as connection:
        records, cursor = fetch_page(connection, query, paging.limit, lambda record: str(record.id))
    return Page(items=[_shown(record) for record in records], next=cursor)


def get_webhook(service: Service, caller: Caller, key: str) -> Webhook:
    with service.db.read() as connection:
        return _shown(_find(connection, caller, key))


@idempotent
def delete_webhook(service: Service, caller: Caller, key: str) -> None:
    with service.db.write(("webhook", key)) as connection:
        connection.execute(webhooks.delete().where(webhooks.c.id == _find(connection, caller, key).id))
        purge_receipts(connection, f"webhook {key}")
        audit.record(connection, caller, "delete", "webhook", key)
        remember(connection, caller, None)


def _visible(caller: Caller) -> Query:
    pending = sa.select(sa.func.count()).where(deliveries.c.webhook_id == webhooks.c.id).scalar_subquery()
    state = sa.case(
        (webhooks.c.disabled, "disabled"), (has_valid_key(webhooks.c.owner), "active"), else_="suspended"
    )
    query = sa.select(webhooks, pending.label("pending"), state.label("state"))
    return query.where(visible(caller, "webhook", webhooks))


def _find(connection: sa.Connection, caller: Caller, key: str) -> Record:
    record = connection.execute(_visible(caller).where(webhooks.c.uuid == key)).first()
    if record is None:
        raise unknown(caller, "webhook", key)
    return record


def _shown(record: Record) -> Webhook:
    stored = as_dict(record) | {"id": record.uuid}
    return cast(Webhook, {field: stored[field] for field in Webhook.__annotations__})
