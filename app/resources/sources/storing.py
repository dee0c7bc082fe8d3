"""Store an upload's sources, and show and load them as far as they are shared with the caller."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from app.access import audit, policy
from app.access.caller import Caller
from app.formats.tables import Plan
from app.formats.tree_document import write_feature
from app.formats.warnings import sentences
from app.platform.database import Record, now
from app.platform.tables import source_contents, source_tags, source_trees, sources
from app.registry.idempotency import idempotent, remember
from app.registry.paging import Page
from app.registry.service import Service
from app.registry.sharing import check_grantees, share
from app.registry.source_loader import SelectedSource
from app.registry.task_store import TaskStore, find_own_task
from app.registry.versions import SOURCES, VersionPaging
from app.resources.sources.drafts import SourceDraft, draft_from_task, draft_sources
from app.resources.sources.schemas import NewSource, SourceInfo, SourceSummary
from core.data.schema import sort_values
from core.methods.stdt.shortlist import StoredTrees, store_trees
from core.sources.codecs import dump_source_model
from core.sources.ensemble import TreeEnsemble
from core.sources.source import Source, require_some
from core.storage import dump_rows


@idempotent
def add_sources(service: Service, caller: Caller, upload: NewSource) -> list[SourceInfo]:
    """Add one source, or several with `split_by`. Either all are stored, or none is."""
    if upload.task is None:
        drafts, task_id = draft_sources(upload, service.settings), None
    else:
        with service.db.read() as connection:
            task = find_own_task(connection, caller, upload.task)
            rows = TaskStore(connection, task.id, task.layout).read().rows
        drafts = [draft_from_task(upload, rows, Plan(**task.details["options"]), service.settings)]
        upload, task_id = upload.model_copy(update={"label": task.summary["label"]}), task.id
    contents = [_contents(upload, draft) for draft in drafts]
    service.settings.check_stored("The upload", *contents)
    uploaded = [Source(draft.name, 0, draft.model, draft.rows, upload.label, task_id) for draft in drafts]
    trees = list(map(store_trees, uploaded))
    with service.db.write(*(("source", draft.name) for draft in drafts)) as connection:
        parts = zip(uploaded, contents, trees, strict=True)
        records = [_insert(connection, caller, upload, *part) for part in parts]
        lists = upload.sharing
        ended = [job for record in records if lists for job in share(connection, caller, record.name, lists)]
        added = [show_source(connection, caller, record) for record in records]
        warnings = sentences(check_grantees(connection, lists))
        for source in added:
            source["warnings"] += warnings
        subjects = [f"source {record.name}@{record.version}" for record in records]
        remember(connection, caller, added, *subjects)  # before the table's warnings, which are never stored
    service.queue.cancel(*ended)
    for record, new, stored in zip(records, uploaded, trees, strict=True):
        service.sources.cache_upload(record.id, replace(new, version=record.version), stored)
    for source, draft in zip(added, drafts, strict=True):
        source["warnings"] += sentences(draft.table_warnings)
    return added


def _contents(upload: NewSource, draft: SourceDraft) -> dict[str, Any]:
    """Only the model's schema is ever shown: the rows' own has their exact extremes and rare categories."""
    model = draft.model
    ensembles = [member.nodes for member in model.members if isinstance(member, TreeEnsemble)]
    return {
        "summary": {
            "kind": model.kind,
            "target": model.target.kind,
            "classes": sort_values(model.classes),
            "checked": draft.checked,
            "surrogate": None if model.surrogate is None else {"mean_difference": model.surrogate},
            "trees": sum(len(nodes.roots) for nodes in ensembles),
            "nodes": sum(len(nodes.feature) for nodes in ensembles),
            "rows": None if draft.rows is None else len(draft.rows),
            **({} if draft.group is None else {"group": draft.group}),
        },
        "details": {
            "features": [write_feature(feature) for feature in model.features],
            "label": upload.label,
            "options": draft.options.model_dump(exclude_none=True),
            "warnings": draft.model_warnings,
        },
        "forest": dump_source_model(model),
        "rows": None if draft.rows is None else dump_rows(draft.rows),
    }


def _description_and_tags(connection: sa.Connection, upload: NewSource, name: str) -> dict[str, Any]:
    """Those of the last version, unless the upload gives others."""
    query = sa.select(source_contents.c.summary).join(sources).where(sources.c.name == name)
    last = connection.scalar(query.order_by(sources.c.version.desc()).limit(1)) or {}
    tags = last.get("tags", []) if upload.tags is None else upload.tags
    return {
        "description": last.get("description", "") if upload.description is None else upload.description,
        "tags": list(dict.fromkeys(tags + ([] if upload.split_by is None else [upload.name]))),
    }


def _insert(
    connection: sa.Connection,
    caller: Caller,
    upload: NewSource,
    source: Source,
    content: dict[str, Any],
    trees: StoredTrees | None,
) -> Record:
    described = _description_and_tags(connection, upload, source.name)
    row = {
        "name": source.name,
        "owner": SOURCES.next_owner(connection, caller, source.name),
        "version": SOURCES.reserve(connection, caller, source.name),
        "has_rows": source.rows is not None,
        "task_id": source.task_id,
        "created_at": now(),
    }
    record = connection.execute(sources.insert().returning(sources), row).one()
    summary = described | content["summary"]
    connection.execute(source_contents.insert(), content | {"source_id": record.id, "summary": summary})
    if trees:
        connection.execute(source_trees.insert(), trees._asdict() | {"source_id": record.id})
    details = {"version": record.version, "rows": record.has_rows}
    details |= {"task": upload.task} if upload.task else {}
    audit.record(connection, caller, "upload", "source", record.name, **details)
    if tags := described["tags"]:
        connection.execute(source_tags.insert(), [{"source_id": record.id, "tag": tag} for tag in tags])
    return record


def show_source(connection: sa.Connection, caller: Caller, record: Record) -> SourceInfo:
    source: SourceInfo = SOURCES.show(connection, record)
    _withhold(connection, caller, [source])
    if not policy.may_change(caller, record.owner):
        # They describe the owner's file, and may name columns and values that the schema leaves out.
        source["options"], source["warnings"] = {}, []
    return source


def list_page(
    connection: sa.Connection, caller: Caller, paging: VersionPaging, *conditions: sa.ColumnElement[bool]
) -> Page[SourceSummary]:
    page = SOURCES.page(connection, caller, paging, *conditions)
    _withhold(connection, caller, page["items"])
    return page


def _withhold(connection: sa.Connection, caller: Caller, shown: Sequence[Any]) -> None:
    """Show rows that the caller may not use as withheld, and remove each source's internal `id`."""
    ids = [source.pop("id") for source in shown]
    query = sa.select(sources.c.id).where(sources.c.id.in_(ids), policy.has_rows_for(caller))
    available = set(connection.scalars(query))
    for source_id, source in zip(ids, shown, strict=True):
        source |= {"data": "available"} if source_id in available else {"data": "withheld", "rows": None}


def load_shared_source(
    service: Service, caller: Caller, reference: str, part: policy.Part = "model"
) -> Source:
    """Load a source without its rows, for a caller who has been given that part of it."""
    with service.db.read() as connection:
        (record,) = SOURCES.find_each(connection, caller, [reference], to_use=True)
        policy.require_shared(connection, caller, record, part)
        selected = [SelectedSource(record.name, record.version, record.id, with_rows=False)]
        loaded = service.sources.load(connection, selected)
    require_some(loaded, service.sources.unreadable(selected))
    return loaded[0]
