"""Request and response schemas of the webhook routes."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from app.registry.outbox import EventType
from app.registry.paging import CURSOR, Paging


class NewWebhook(BaseModel):
    model_config = ConfigDict(extra="forbid")

    url: str = Field(max_length=2000, description="Its host must be in TREEGRAFT_WEBHOOK_HOSTS.")
    events: list[EventType] = Field(
        list(get_args(EventType)), min_length=1, max_length=100, description="By default, all."
    )


class WebhookPaging(Paging):
    cursor: str | None = Field(None, pattern="^[0-9]{1,18}$", description=CURSOR)


class Webhook(TypedDict):
    id: str
    url: str
    events: list[EventType]
    state: Annotated[
        Literal["active", "suspended", "disabled"],
        Field(description="`suspended` while its owner has no valid key, and `disabled` after a 410."),
    ]
    pending: Annotated[int, Field(description="Events that the receiver has not taken yet.")]
    last_error: Annotated[str | None, Field(description="Why the last attempt failed, if it did.")]
    owner: str
    created_at: datetime


class CreatedWebhook(Webhook):
    secret: Annotated[
        str, Field(description="It signs the deliveries. Only this request, or its retry, shows it.")
    ]
