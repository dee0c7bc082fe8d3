"""The ASGI application: every resource's routes, and the middleware around them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache, partial
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from app.platform.polling import following_changes, polling
from app.registry.service import Service
from app.registry.task_blocks import sweep_blocks
from app.resources import examples, exports, operations, suggestions
from app.resources.access import audit, sharing
from app.resources.inference import drift
from app.resources.inference import routes as inference
from app.resources.inference.explain import routes as explain
from app.resources.inference.v2 import routes as v2
from app.resources.jobs import routes as jobs
from app.resources.jobs.retraining import Retrainer
from app.resources.models import held_out
from app.resources.models import routes as models
from app.resources.pages import routes as pages
from app.resources.policies import routes as policies
from app.resources.sources import routes as sources
from app.resources.tasks import routes as tasks
from app.resources.validation import routes as validation
from app.resources.webhooks import routes as webhooks
from app.resources.webhooks.delivery import Dispatcher
from app.web.admission import admit
from app.web.gateway import Gateway
from app.web.openapi import CLEAN_UP, describe
from app.web.problems import EXPECTED

_DESCRIPTION = """
Train a model from a few labelled rows and other sites' models.

Go down this page and press **Execute** on each route: the examples build on one another.
If the service has keys, press **Authorize** first.
"""

_POLL_SECONDS = 0.3
_SWEEP_SECONDS = 1

_SECTIONS = {
    "Start here": "Load some real data for the examples below.",
    "Sources": "Other sites' models, with or without their rows.",
    "Tasks": "Your own rows, and the sources that resemble them.",
    "Models": "Train from a task and sources, and see whether the sources helped.",
    "Jobs": "Training runs in the background.",
    "Predictions": "Use a model.",
    "Validation": "Test a model, or an unadapted source, on labelled rows.",
    "Explanations": "Why a model predicts what it does, and where it came from.",
    "Open Inference Protocol": "The same models for KServe V2 clients.",
    "Retraining": "Train again as labels arrive, and promote the result.",
    "Webhooks": "Get notified when a job ends or an alias moves.",
    "Access": "Share a source, withdraw its rows, and read the audit log.",
    "Operations": "Health checks and metrics.",
    CLEAN_UP: "Delete what the examples above created.",
}
# In the order in which their examples can be run.
_ROUTERS = [
    examples.router,
    sources.router,
    tasks.router,
    jobs.training_router,
    models.router,
    held_out.router,
    suggestions.router,
    exports.router,
    jobs.router,
    inference.router,
    drift.router,
    validation.router,
    explain.router,
    pages.router,
    v2.router,
    policies.router,
    webhooks.router,
    sharing.router,
    audit.router,
    operations.router,
]


def create_api(**options: Any) -> FastAPI:
    """Create the routes alone, which is enough for the OpenAPI document."""
    api = FastAPIOffline(
        title="Treegraft",
        version=version("treegraft"),
        description=_DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        openapi_tags=[{"name": name, "description": text} for name, text in _SECTIONS.items()],
        dependencies=[Depends(admit)],
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((*EXPECTED, Exception), pages.answer_error_or_page),
        **options,
    )
    for router in _ROUTERS:
        api.include_router(router.api)
    api.openapi = cache(partial(describe, api))  # type: ignore[method-assign]
    return api


def create_app(service: Service) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_api: FastAPI) -> AsyncIterator[None]:
        with (
            following_changes(service.db, service.keyring.sweep, service.sources.sweep, service.models.sweep),
            polling("retraining", _POLL_SECONDS, Retrainer(service).start_due_jobs),
            polling("unpinned blocks", _SWEEP_SECONDS, partial(sweep_blocks, service.db)),
            polling("deliveries", _POLL_SECONDS, Dispatcher(service.db, service.settings).dispatch),
        ):
            yield

    fast_routes = [route for router in _ROUTERS for route in router.fast_routes]
    return Gateway(create_api(lifespan=lifespan), service, fast_routes)
