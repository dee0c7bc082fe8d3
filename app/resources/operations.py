"""Health checks and metrics."""

from typing import Literal

import sqlalchemy as sa
from fastapi import Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from typing_extensions import TypedDict

from app.access.caller import Caller
from app.access.policy import ANY_KEY, PREDICT, PUBLIC, visible
from app.platform.disk import FAULTS
from app.platform.errors import NotReady
from app.platform.metrics import render_metrics
from app.platform.tables import models
from app.registry.service import Service
from app.web.routing import Router

router = Router("", "Operations", PUBLIC)


class Health(TypedDict):
    status: Literal["ok"]


@router.get("/health/live")
async def live() -> Health:
    """Check that the process is running."""
    return Health(status="ok")


@router.get("/health/ready", errors=[503])
def ready(service: Service) -> Health:
    """Check that the database can be read and written."""
    if fault := service.db.disk_fault():
        raise NotReady(f"{FAULTS[fault]}.")
    return Health(status="ok")


@router.get("/metrics", roles=ANY_KEY, response_class=PlainTextResponse)
def metrics(service: Service, caller: Caller) -> Response:
    """Get the Prometheus metrics.

    They include only the models that your key can see.
    """
    shown = visible(caller, "model", models) if caller.role in PREDICT.roles else sa.false()
    text = render_metrics(service.db, service.settings.worker_timeout_seconds, shown)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
