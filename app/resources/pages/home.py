"""What the home page lists: as much of the registry as the caller's role may list."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field, PositiveInt

from app.access.caller import Caller
from app.access.policy import ROUTES
from app.platform.tables import aliases, jobs, lineage, models, policies
from app.registry.paging import Page, Paging
from app.registry.service import Service
from app.registry.versions import VersionPaging
from app.resources.jobs.routes import JobFilter, list_jobs
from app.resources.models.routes import list_model_versions, list_models
from app.resources.models.schemas import ModelFilter
from app.resources.sources.routes import list_sources
from app.resources.sources.schemas import SourceFilter
from app.resources.tasks.routes import list_tasks
from app.resources.tasks.schemas import TaskPaging

# Each list of the page: the resource that the caller must be allowed to list, and how to list it.
_LISTS: dict[str, tuple[str, Callable[..., Page[Any]], list[Paging]]] = {
    "jobs": ("jobs", list_jobs, [JobFilter(state="running"), JobFilter(state="queued")]),
    "models": ("models", list_models, [ModelFilter()]),
    "failed": ("jobs", list_jobs, [JobFilter(state="failed")]),
    "cancelled": ("jobs", list_jobs, [JobFilter(state="cancelled")]),
    "tasks": ("tasks", list_tasks, [TaskPaging()]),
    "sources": ("sources", list_sources, [SourceFilter()]),
}
_SEARCHED = ("name", "owner", "description", "tags", "aliases", "task", "label", "method", "error")
_PAGE = 20


class HomeView(BaseModel):
    """The words to search for, and the page of each list."""

    q: str = Field("", max_length=200)
    jobs: PositiveInt = 1
    models: PositiveInt = 1
    failed: PositiveInt = 1
    cancelled: PositiveInt = 1
    tasks: PositiveInt = 1
    sources: PositiveInt = 1


def home_values(service: Service, caller: Caller, view: HomeView) -> dict[str, Any]:
    """Each list has the items `shown` on its `page`, and counts those `found` and the `total`."""
    words, lists = view.q.casefold().split(), dict[str, Any]()
    for kind, (resource, listing, filters) in _LISTS.items():
        if caller.role not in ROUTES[f"GET /v1/{resource}"].roles:
            continue
        items = [item for only in filters for item in _all_pages(partial(listing, service, caller), only)]
        if kind in ("models", "sources"):
            _add_earlier_aliases(service, kind.removesuffix("s"), items)
        found = [item for item in items if _matches(item, words)]
        if kind == "models":
            found.sort(key=lambda model: model["created_at"], reverse=True)
        pages = max(-(-len(found) // _PAGE), 1)
        page = min(getattr(view, kind), pages)
        shown = found[(page - 1) * _PAGE : page * _PAGE]
        lists[kind] = {"shown": shown, "found": len(found), "total": len(items), "page": page, "pages": pages}
    details = _model_details(service, caller, lists["models"]["shown"]) if "models" in lists else {}
    return {"lists": lists, "query": view.model_dump(exclude_defaults=True), **details}


def _add_earlier_aliases(service: Service, kind: str, items: list[dict[str, Any]]) -> None:
    """A list has only the latest versions, so give each the aliases that point at its other ones."""
    by_name = {item["name"]: item for item in items}
    with service.db.read() as connection:
        for row in connection.execute(aliases.select().filter_by(kind=kind).order_by(aliases.c.alias)):
            if row.name in by_name and 0 < row.version != by_name[row.name]["version"]:
                by_name[row.name].setdefault("earlier_aliases", []).append((row.alias, row.version))


def _model_details(service: Service, caller: Caller, shown: list[Any]) -> dict[str, Any]:
    """The models' earlier versions, the versions that have no source, and their policies and promotions."""
    names, earlier = [model["name"] for model in shown], {}
    for model in (model for model in shown if model["version"] > 1):
        versions = _all_pages(partial(list_model_versions, service, caller, model["name"]), VersionPaging())
        earlier[model["name"]] = [one for one in versions if one["version"] < model["version"]][::-1]
    has_source = sa.exists().where(lineage.c.model_id == models.c.id)
    sourceless = sa.select(models.c.name, models.c.version).where(models.c.name.in_(names), ~has_source)
    if caller.role not in ROUTES["GET /v1/models/{name}/policy"].roles:
        names, shown = [], []
    ruling = policies.select().where(policies.c.name.in_(names))
    decided = sa.select(jobs.c.uuid, jobs.c.promotion).where(jobs.c.uuid.in_([one["job"] for one in shown]))
    with service.db.read() as connection:
        return {
            "earlier": earlier,
            "sourceless": set(map(tuple, connection.execute(sourceless))),
            "policies": {policy.name: policy for policy in connection.execute(ruling)},
            "promotions": {job.uuid: job.promotion for job in connection.execute(decided)},
        }


def _all_pages(listing: Callable[[Any], Page[Any]], paging: Paging) -> Iterator[Any]:
    cursor = None
    while True:
        page = listing(paging.model_copy(update={"limit": 1000, "cursor": cursor}))
        yield from page["items"]
        if not (cursor := page["next"]):
            return


def _matches(item: dict[str, Any], words: list[str]) -> bool:
    values = [item.get(field) or "" for field in _SEARCHED] + [item.get("model", {}).get("name", "")]
    values += [alias for alias, _ in item.get("earlier_aliases", ())]
    text = " ".join(value if isinstance(value, str) else " ".join(value) for value in values).casefold()
    return all(word in text for word in words)
