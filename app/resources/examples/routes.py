from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Query, Response
from typing_extensions import TypedDict

from app.access.caller import Caller
from app.access.policy import EVERYONE
from app.demo import penguins
from app.platform.errors import Conflict, Forbidden, NotFound
from app.registry.names import NAME_PATTERN
from app.registry.service import Service
from app.resources.sources.schemas import NewSource
from app.resources.sources.service import add_sources, get_source
from app.resources.tasks.routes import create_task
from app.resources.tasks.schemas import NewTask
from app.web.answers import Json
from app.web.context import TheCaller, TheService

SECTION = "Start here"
router = APIRouter(prefix="/v1/examples", tags=[SECTION])


class Example(TypedDict):
    task: str
    sources: list[str]
    tag: str
    credit: str


_TASK = Query(
    default_factory=lambda: (
        penguins.TASK
    ),  # Swagger UI would prefill a plain default in place of the example.
    pattern=NAME_PATTERN,
    description="The task's name. If it is another owner's, yours is added to it.",
    openapi_examples={penguins.TASK: {"value": penguins.TASK}},
)


@router.post("/penguins", summary="Load the penguins example", status_code=201, response_model=Example)
def load_penguins(service: TheService, caller: TheCaller, task: Annotated[str, _TASK]) -> Response:
    """
    The task is to tell the sex of the Adélie penguins on Dream island from ten labelled birds. Four
    other colonies are the sources, two with their rows withheld. The data is public, so they are shared with
    everyone. What already exists is left as it is.
    """
    names = sorted(penguins.OPEN_SOURCES + penguins.WITHHELD_SOURCES)
    for name in names:
        try:
            get_source(service, caller, name)
        except NotFound:
            _add_colony(service, caller, name)
    try:
        _add_task(service, caller, task)
    except Forbidden:
        _add_task(service, caller, task := f"{task}-{caller.name}"[:128])
    return Json(Example(task=task, sources=names, tag=penguins.TAG, credit=penguins.CREDIT), 201)


def _add_colony(service: Service, caller: Caller, name: str) -> None:
    source = NewSource(
        name=name,
        description=penguins.CREDIT,
        tags=[penguins.TAG],
        label=penguins.LABEL,
        rows=penguins.colonies()[name],
        keep_data=name in penguins.OPEN_SOURCES,
        share_rows=[EVERYONE],
        share_model=[EVERYONE],
    )
    add_sources(service, caller, source)


def _add_task(service: Service, caller: Caller, name: str) -> None:
    with suppress(Conflict):
        create_task(service, caller, NewTask(name=name, label=penguins.LABEL, rows=penguins.labelled_birds()))
