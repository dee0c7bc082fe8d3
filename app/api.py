"""The ASGI application: every resource's routes, and the middleware around them."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from starlette.types import ASGIApp

from app.platform.changes import following_changes
from app.platform.polling import polling
from app.registry.service import Service
from app.registry.task_blocks import sweep_blocks
from app.resources.access import routes as access
from app.resources.examples import routes as examples
from app.resources.exports import routes as exports
from app.resources.inference import routes as inference
from app.resources.inference.explain import routes as explain
from app.resources.inference.v2 import routes as v2
from app.resources.jobs import routes as jobs
from app.resources.jobs.retraining import Retrainer
from app.resources.models import routes as models
from app.resources.operations import routes as operations
from app.resources.pages import routes as pages
from app.resources.pages.errors import answer_error_or_page
from app.resources.policies import routes as policies
from app.resources.sources import routes as sources
from app.resources.suggestions import routes as suggestions
from app.resources.tasks import routes as tasks
from app.resources.validation import routes as validation
from app.resources.webhooks import routes as webhooks
from app.resources.webhooks.delivery import Dispatcher
from app.web import swagger
from app.web.auth import CrossSiteGuard, admit
from app.web.fast_path import FastPath
from app.web.openapi import CLEAN_UP, describe
from app.web.problems import EXPECTED
from app.web.proxy import HeadAsGet, PublicUrl
from app.web.request_log import RequestLog

_DESCRIPTION = """
Train a model from a few labelled rows and other sites' models.

Go down this page and press **Execute** on each route: the examples build on one another.
If the service has keys, press **Authorize** first.
"""

_POLL_SECONDS = 0.3
_SWEEP_SECONDS = 1

_SECTIONS = [
    (examples, "Load some real data for the examples below."),
    (sources, "Other sites' models, with or without their rows."),
    (tasks, "Your own few rows, and which sources resemble them."),
    (models, "Train from a task and sources, and see whether the sources helped."),
    (jobs, "Training runs in the background."),
    (inference, "Use a model."),
    (validation, "Test a model, or a source as it is, on labelled rows."),
    (explain, "Why a model predicts what it does, and where it came from."),
    (v2, "The same models for KServe V2 clients."),
    (policies, "Train again as labels arrive, and promote the result."),
    (webhooks, "Be told when a job ends or an alias moves."),
    (access, "Who may use a source, taking its rows back, and who did what."),
    (operations, "For probes and monitoring."),
]


def create_api(**options: Any) -> FastAPI:
    """The routes alone, which is enough for the OpenAPI document."""
    api = FastAPIOffline(
        title="Treegraft",
        version=version("treegraft"),
        description=_DESCRIPTION,
        docs_url=None,
        redoc_url=None,
        openapi_tags=[
            *({"name": module.SECTION, "description": description} for module, description in _SECTIONS),
            {"name": CLEAN_UP, "description": "Delete what the examples above created."},
        ],
        dependencies=[Depends(admit)],
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((*EXPECTED, Exception), answer_error_or_page),
        **options,
    )
    for module, _ in _SECTIONS:
        if module is models:
            api.include_router(jobs.training_router)
        api.include_router(module.router)
        if module is models:
            api.include_router(suggestions.router)
            api.include_router(exports.router)
        if module is inference:
            api.include_router(inference.source_router)
        if module is explain:
            api.include_router(pages.router)
    api.include_router(swagger.router)
    api.openapi = partial(describe, api)  # type: ignore[method-assign]
    return api


def create_app(service: Service) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_api: FastAPI) -> AsyncIterator[dict[str, Service]]:
        with (
            following_changes(service.db, service.keyring.sweep, service.sources.sweep, service.models.sweep),
            polling("retraining", _POLL_SECONDS, Retrainer(service).start_due_jobs),
            polling("unpinned blocks", _SWEEP_SECONDS, partial(sweep_blocks, service.db)),
            polling("deliveries", _POLL_SECONDS, Dispatcher(service.db, service.settings).dispatch),
        ):
            yield {"service": service}

    predicting = [
        route
        for route in (*inference.router.routes, *v2.router.routes)
        if isinstance(route, APIRoute) and route.endpoint in (inference.predict_route, v2.infer_route)
    ]
    app = FastPath(HeadAsGet(create_api(lifespan=lifespan)), predicting)
    guarded, url = CrossSiteGuard(app, service), service.settings.public_url
    return RequestLog(PublicUrl(guarded, url) if url else guarded)
