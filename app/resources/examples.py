"""The route that loads the sample data on which Swagger UI's examples build."""

from contextlib import suppress
from typing import Annotated, Any

from fastapi import Query
from typing_extensions import TypedDict

from app.access.caller import Caller
from app.access.policy import EVERYONE, TRAIN
from app.demo import examples
from app.platform.errors import Conflict, Forbidden, NotFound
from app.registry.names import NAME_PATTERN
from app.registry.service import Service
from app.resources.sources.routes import get_source
from app.resources.sources.schemas import NewSource
from app.resources.sources.storing import add_sources
from app.resources.tasks.routes import create_task
from app.resources.tasks.schemas import NewTask
from app.web.routing import Router

router = Router("/v1/examples", "Start here", TRAIN)

_TASK = Query(
    pattern=NAME_PATTERN,
    description="The task's name. If another owner has it, your own name is appended.",
    openapi_examples={examples.TASK: {"value": examples.TASK}},
)


class Example(TypedDict):
    task: str
    sources: list[str]
    tag: str
    credit: str


@router.post("/penguins", status=201)
def load_penguins(service: Service, caller: Caller, task: Annotated[str, _TASK] = examples.TASK) -> Example:
    """Load the penguins example.

    The task is to tell the sex of the Adélie penguins on Dream island from ten labelled birds. Four
    other colonies are the sources, two with their rows withheld. The data is public, so they are shared with
    everyone. Anything that already exists is left unchanged.
    """
    names = sorted(examples.OPEN_SOURCES + examples.WITHHELD_SOURCES)
    shared: dict[str, Any] = {"label": examples.LABEL, "description": examples.CREDIT, "tags": [examples.TAG]}
    shared |= {"share_rows": [EVERYONE], "share_model": [EVERYONE]}
    for name in names:
        try:
            get_source(service, caller, name)
        except NotFound:
            rows, is_open = examples.COLONIES[name], name in examples.OPEN_SOURCES
            add_sources(service, caller, NewSource(name=name, rows=rows, keep_data=is_open, **shared))
    new = NewTask(name=task, label=examples.LABEL, rows=examples.TASK_ROWS)
    with suppress(Conflict):
        try:
            create_task(service, caller, new)
        except Forbidden:
            task = f"{task}-{caller.name}"[:128]
            create_task(service, caller, new.model_copy(update={"name": task}))
    return Example(task=task, sources=names, tag=examples.TAG, credit=examples.CREDIT)
