"""The outbox of webhook events. An event commits with the change that it reports, so none is lost."""

import uuid
from typing import Any, Literal

import sqlalchemy as sa

from app.platform.database import now
from app.platform.json import dump_json
from app.platform.tables import deliveries, webhooks

EventType = Literal["job.succeeded", "job.failed", "job.cancelled", "alias.moved"]


def publish_event(connection: sa.Connection, owner: str, event: str, **data: Any) -> None:
    """Queue it for the owner's webhooks that want it. `data` leaves the service, so it must quote no row."""
    body = dump_json({"type": event, "timestamp": now(), "data": data})
    query = sa.select(webhooks.c.id, webhooks.c.events).filter_by(owner=owner, disabled=False)
    # The lock keeps a webhook from being deleted before its delivery is stored.
    for webhook in connection.execute(query.with_for_update(read=True, key_share=True)).all():
        if event in webhook.events:
            delivery = {"message": str(uuid.uuid4()), "body": body, "attempts": 0, "due_at": now()}
            connection.execute(deliveries.insert(), {"webhook_id": webhook.id, **delivery})
