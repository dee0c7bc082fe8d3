"""What the front page lists: as much of the registry as the caller's role may list."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field

from app.access.caller import Caller
from app.access.policy import ROUTES
from app.platform.tables import aliases, jobs, lineage, models, policies
from app.registry.catalog import VersionPaging
from app.registry.paging import Page, Paging
from app.registry.service import Service
from app.registry.validation import validate
from app.resources.jobs.routes import JobFilter, list_jobs
from app.resources.models.routes import list_model_versions, list_models
from app.resources.models.schemas import ModelFilter
from app.resources.sources.schemas import SourceFilter
from app.resources.sources.service import list_sources
from app.resources.tasks.routes import list_tasks
from app.resources.tasks.schemas import TaskPaging

# Each list of the page: the resource that it needs the right to list, and how to list it.
_LISTS: dict[str, tuple[str, Callable[..., Page[Any]], type[Paging], list[dict[str, str]]]] = {
    "jobs": ("jobs", list_jobs, JobFilter, [{"state": "running"}, {"state": "queued"}]),
    "models": ("models", list_models, ModelFilter, [{}]),
    "failed": ("jobs", list_jobs, JobFilter, [{"state": "failed"}]),
    "cancelled": ("jobs", list_jobs, JobFilter, [{"state": "cancelled"}]),
    "tasks": ("tasks", list_tasks, TaskPaging, [{}]),
    "sources": ("sources", list_sources, SourceFilter, [{}]),
}
_SEARCHED = ("name", "owner", "description", "tags", "aliases", "task", "label", "method", "error")
_PAGE = 20


class HomeView(BaseModel):
    """The words to search for, and the page of each list."""

    q: str = Field("", max_length=200)
    jobs: int = Field(1, ge=1)
    models: int = Field(1, ge=1)
    failed: int = Field(1, ge=1)
    cancelled: int = Field(1, ge=1)
    tasks: int = Field(1, ge=1)
    sources: int = Field(1, ge=1)


@dataclass(frozen=True)
class Listing:
    """One page of the `found` items that match the search, out of `total`."""

    shown: list[Any]
    found: int
    total: int
    page: int
    pages: int


def home_values(service: Service, caller: Caller, view: HomeView) -> dict[str, Any]:
    words, lists = view.q.casefold().split(), {}
    for kind, (resource, listing, paging, filters) in _LISTS.items():
        if caller.role not in ROUTES[f"GET /v1/{resource}"].roles:
            continue
        items = [item for only in filters for item in _all(partial(listing, service, caller), paging, only)]
        if kind in ("models", "sources"):
            _add_earlier_aliases(service, kind.removesuffix("s"), items)
        found = [item for item in items if _matches(item, words)]
        if kind == "models":
            found.sort(key=lambda model: model["created_at"], reverse=True)
        pages = max(-(-len(found) // _PAGE), 1)
        page = min(getattr(view, kind), pages)
        lists[kind] = Listing(found[(page - 1) * _PAGE : page * _PAGE], len(found), len(items), page, pages)
    shown = lists["models"].shown if "models" in lists else []
    may_see_policies = caller.role in ROUTES["GET /v1/models/{name}/policy"].roles
    return {
        "lists": lists,
        "earlier": {model["name"]: _earlier_versions(service, caller, model) for model in shown},
        "sourceless": _sourceless(service, [model["name"] for model in shown]),
        **_retraining(service, shown if may_see_policies else []),
        "query": view.model_dump(exclude_defaults=True),
    }


def _add_earlier_aliases(service: Service, kind: str, items: list[dict[str, Any]]) -> None:
    """A list has only the latest versions, so give each the aliases that point at its other ones."""
    by_name = {item["name"]: item for item in items}
    for item in items:
        item["earlier_aliases"] = []
    with service.db.read() as connection:
        for row in connection.execute(aliases.select().filter_by(kind=kind).order_by(aliases.c.alias)):
            if row.name in by_name and row.version != by_name[row.name]["version"]:
                by_name[row.name]["earlier_aliases"].append((row.alias, row.version))


def _sourceless(service: Service, names: list[str]) -> set[tuple[str, int]]:
    """The versions of these models that have no source, and so no verdict worth showing."""
    has_source = sa.exists().where(lineage.c.model_id == models.c.id)
    query = sa.select(models.c.name, models.c.version).where(models.c.name.in_(names), ~has_source)
    with service.db.read() as connection:
        return {(name, version) for name, version in connection.execute(query)}


def _retraining(service: Service, shown: list[Any]) -> dict[str, Any]:
    """These models' policies, by name, and what a policy decided of their latest versions, by job."""
    ruling = policies.select().where(policies.c.name.in_([model["name"] for model in shown]))
    decided = sa.select(jobs.c.uuid, jobs.c.promotion).where(
        jobs.c.uuid.in_([model["job"] for model in shown])
    )
    with service.db.read() as connection:
        return {
            "policies": {policy.name: policy for policy in connection.execute(ruling)},
            "promotions": {job.uuid: job.promotion for job in connection.execute(decided)},
        }


def _all(listing: Callable[[Any], Page[Any]], paging: type[Paging], filters: dict[str, str]) -> Iterator[Any]:
    cursor = None
    while True:
        page = listing(validate(paging, {"limit": 1000, "cursor": cursor, **filters}))
        yield from page["items"]
        if not (cursor := page["next"]):
            return


def _matches(item: dict[str, Any], words: list[str]) -> bool:
    values = [item.get(field) or "" for field in _SEARCHED] + [item.get("model", {}).get("name", "")]
    values += [alias for alias, _ in item.get("earlier_aliases", ())]
    text = " ".join(value if isinstance(value, str) else " ".join(value) for value in values).casefold()
    return all(word in text for word in words)


def _earlier_versions(service: Service, caller: Caller, model: dict[str, Any]) -> list[Any]:
    """The newest first."""
    if model["version"] == 1:
        return []
    versions = _all(partial(list_model_versions, service, caller, model["name"]), VersionPaging, {})
    return [version for version in versions if version["version"] < model["version"]][::-1]
