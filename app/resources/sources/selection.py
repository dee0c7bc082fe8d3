"""Select the sources that a request names, by reference or by tag, and those that may be the best."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from app.access.caller import Caller
from app.access.policy import has_rows_for, may_use
from app.platform.database import Record, batches
from app.platform.tables import source_tags, sources
from app.registry.source_loader import SelectedSource, SourceLoader
from app.registry.versions import SOURCES
from app.resources.sources.schemas import Selection
from core.data.rows import Rows
from core.errors import InputError
from core.methods.stdt.shortlist import FEWEST_SOURCES, contenders, quick_similarities
from core.sources.source import Skipped, Source, SourceRequest


def has_tag(tags: Sequence[str]) -> sa.ColumnElement[bool]:
    return sources.c.id.in_(sa.select(source_tags.c.source_id).where(source_tags.c.tag.in_(tags)))


def select_sources(
    connection: sa.Connection, caller: Caller, selection: Selection, owners: Sequence[str] | None = None
) -> list[SelectedSource]:
    """
    In order of name and version, so that the order of uploads changes nothing. This is the one place
    that decides whether a source is used with its rows. A source that is not named must belong to one of
    `owners`, if they are given.
    """
    query = sa.select(sources.c.name, sources.c.version, sources.c.id, has_rows_for(caller))
    mappings = _mappings(selection, SOURCES.find_each(connection, caller, selection.references, to_use=True))
    chosen = [
        SelectedSource(*record, mappings[record.id])
        for batch in batches(list(mappings))
        for record in connection.execute(query.where(sources.c.id.in_(batch))).all()
    ]
    if selection.tags is not None or selection.sources is None:
        query = query.where(may_use(caller), sa.true() if owners is None else sources.c.owner.in_(owners))
        if selection.tags is not None:
            query = query.where(has_tag(selection.tags))
        named = {source.name for source in chosen}
        latest = connection.execute(query.where(SOURCES.is_latest())).all()
        if selection.tags and not latest and not named:
            raise InputError(
                f"No source that you may use has the tag {' or '.join(map(repr, selection.tags[:10]))}."
            )
        chosen += [SelectedSource(*record) for record in latest if record[0] not in named]
    if selection.exclude:
        # An unknown name is an error, or a misspelling would let the source in.
        ids = {record.id for record in SOURCES.find_each(connection, caller, selection.exclude)}
        names = set(selection.exclude)
        chosen = [source for source in chosen if source.id not in ids and source.name not in names]
    return sorted(chosen)


def _mappings(selection: Selection, found: Sequence[Record]) -> dict[int, dict[str, Any] | None]:
    """The ids of the named sources, each with the options that map it, if any."""
    mappings: dict[int, dict[str, Any] | None] = dict.fromkeys(record.id for record in found)
    for entry, record in zip(selection.sources or (), found, strict=True):
        if isinstance(entry, str):
            continue
        options = entry.model_dump(mode="json", exclude={"name"}, exclude_none=True) or None
        if mappings[record.id] not in (None, options):
            raise InputError(f"`sources` maps {record.name}@{record.version} in two ways. Give it once.")
        mappings[record.id] = options
    return mappings


def describe_request(
    selection: Selection, task_id: int, label: str | None, unreadable: Sequence[Skipped] = ()
) -> SourceRequest:
    named = {reference.partition("@")[0] for reference in selection.references}
    return SourceRequest(label, task_id, named, bool(selection.sources or selection.tags), unreadable)


def shortlist(
    connection: sa.Connection,
    loader: SourceLoader,
    chosen: list[SelectedSource],
    task: Rows,
    request: SourceRequest,
    count: int,
) -> list[SelectedSource]:
    """Leave out the usable sources that cannot be among the `count` most similar."""
    if len(chosen) < max(FEWEST_SOURCES, 2 * count):
        return chosen

    def decode(place: int) -> Source | None:
        return next(iter(loader.load(connection, [chosen[place]])), None)

    places = contenders(
        quick_similarities(task, loader.stored_trees(connection, chosen), decode, request), count
    )
    return [chosen[place] for place in places.tolist()]
