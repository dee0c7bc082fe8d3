"""Decode stored sources, and cache them."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.platform.cache import SizedCache, schema_bytes
from app.platform.database import UNAVAILABLE, Database, Query, Record, batches
from app.platform.limits import READABLE_BYTES
from app.platform.logs import facts
from app.platform.tables import source_contents, source_trees, sources
from core.errors import InputError
from core.methods.stdt.shortlist import StoredTrees, store_trees
from core.sources.codecs import load_source_model
from core.sources.source import Skipped, Source
from core.storage import load_rows

log = logging.getLogger(__name__)

_TREES_OVERHEAD = 1000  # bytes of Python objects around the arrays


class SelectedSource(NamedTuple):
    """A source version that a request has selected, and whether its rows may be used."""

    name: str
    version: int
    id: int
    with_rows: bool
    mapping: dict[str, Any] | None = None  # the options that the request gave for it

    @property
    def key(self) -> tuple[int, bool]:
        return self.id, self.with_rows


class SourceLoader:
    """A cache of decoded sources, by id and whether they have rows, and of their stored trees, by id."""

    def __init__(self, cache_bytes: int) -> None:
        self._cache: SizedCache[tuple[int, bool] | int, Any] = SizedCache(cache_bytes)
        self._faults: dict[tuple[int, bool], str] = {}
        self._without_trees: set[int] = set()
        self._unsaved: dict[int, StoredTrees] = {}

    def load(self, connection: sa.Connection, chosen: Sequence[SelectedSource]) -> list[Source]:
        """Return those that can be read: see `unreadable`. All must exist in the connection's snapshot."""
        # Every hit is taken before any miss is stored, so a selection larger than the cache still gains.
        found = {one.key: hit for one in chosen if (hit := self._cache.get(one.key))}
        for batch in batches([one for one in chosen if one.key not in found and one.key not in self._faults]):
            wanted = {one.id: one for one in batch}
            for stored in connection.execute(_contents(connection, batch)):
                found[wanted[stored.id].key] = self._decode(wanted[stored.id], stored)
        return [found[one.key] for one in chosen if one.key not in self._faults]

    def stored_trees(
        self, connection: sa.Connection, chosen: Sequence[SelectedSource]
    ) -> list[StoredTrees | None]:
        """Return what a shortlist needs, or None for a source with rows, a mapping, or no small forest."""
        ids = [
            None if one.with_rows or one.mapping or one.id in self._without_trees else one.id
            for one in chosen
        ]
        found = [None if source_id is None else self._cache.get(source_id) for source_id in ids]
        missing = {one: place for place, one in enumerate(ids) if one is not None and found[place] is None}
        query = source_trees.select().where(source_trees.c.source_id.in_(sa.bindparam("ids", expanding=True)))
        for batch in batches(sorted(missing)):
            for source_id, *fields in connection.execute(query, {"ids": batch}).all():
                if (trees := StoredTrees(*fields)).is_intact:
                    found[missing.pop(source_id)] = self._keep_trees(source_id, trees)
        # The rest are of another kind, or their arrays are damaged or were never stored.
        for rest in batches([chosen[place] for place in missing.values()]):
            loaded = self.load(connection, rest)
            for one, source in zip([one for one in rest if one.key not in self._faults], loaded, strict=True):
                if made := store_trees(source):
                    found[missing[one.id]] = self._unsaved[one.id] = self._keep_trees(one.id, made)
                else:
                    self._without_trees.add(one.id)
        return found

    def save_trees(self, db: Database) -> None:
        """Store the arrays that `stored_trees` had to make, so that no other process has to."""
        unsaved, self._unsaved = self._unsaved, {}
        for batch in batches(list(unsaved)):
            # Another process may have saved them, or deleted a source. What is not saved is made again.
            with suppress(sa.exc.IntegrityError, *UNAVAILABLE), db.write() as connection:
                connection.execute(source_trees.delete().where(source_trees.c.source_id.in_(batch)))
                rows = [unsaved[source_id]._asdict() | {"source_id": source_id} for source_id in batch]
                connection.execute(source_trees.insert(), rows)

    def unreadable(self, chosen: Sequence[SelectedSource]) -> list[Skipped]:
        """Return those that `load` has left out, with the reasons."""
        return [
            Skipped(one.name, one.version, self._faults[one.key]) for one in chosen if one.key in self._faults
        ]

    def cache_upload(self, source_id: int, source: Source, trees: StoredTrees | None) -> None:
        """Cache a newly uploaded source for its first use, if that evicts nothing."""
        if trees and source.rows is None and self._has_room(_trees_size(trees)):
            self._keep_trees(source_id, trees)
        if self._has_room(size := _size(source)):
            self._cache.put((source_id, source.rows is not None), source, size)
            source.prepare()

    def sweep(self, connection: sa.Connection) -> None:
        """Forget deleted sources, and rows that are no longer stored."""
        stored = connection.execute(sa.select(sources.c.id, sources.c.has_rows)).all()
        self._cache.keep_only(key for one, has_rows in stored for key in (one, (one, False), (one, has_rows)))

    def _has_room(self, size: int) -> bool:
        return self._cache.nbytes + size <= self._cache.max_bytes

    def _keep_trees(self, source_id: int, trees: StoredTrees) -> StoredTrees:
        self._cache.put(source_id, trees, _trees_size(trees))
        return trees

    def _decode(self, chosen: SelectedSource, stored: Record) -> Source | None:
        _, task_id, details, forest, rows = stored
        try:
            if forest is None:
                raise InputError(
                    "It is larger than PostgreSQL can send. Delete it, and upload a smaller one."
                )
            model, rows = load_source_model(forest), load_rows(rows) if rows else None
            source = Source(chosen.name, chosen.version, model, rows, details["label"], task_id)
        except InputError as error:
            log.warning("A stored source cannot be read", extra=facts(source_id=chosen.id))
            self._faults[chosen.key] = f"it cannot be read: {error}".rstrip(".")
            return None
        self._cache.put(chosen.key, source, _size(source))
        return source


def _contents(connection: sa.Connection, chosen: Sequence[SelectedSource]) -> Query:
    """A file that is larger than PostgreSQL can send is selected as null, so that the others still load."""
    with_rows = sources.c.id.in_([one.id for one in chosen if one.with_rows])
    files: list[Any] = [source_contents.c.forest, sa.case((with_rows, source_contents.c.rows))]
    if connection.dialect.name == "postgresql":
        size = sa.func.length(files[0]) + sa.func.coalesce(sa.func.length(files[1]), 0)
        files = [sa.case((size <= READABLE_BYTES, file)) for file in files]
    query = sa.select(sources.c.id, sources.c.task_id, source_contents.c.details, *files)
    return query.join(source_contents).where(sources.c.id.in_([one.id for one in chosen]))


def _size(source: Source) -> int:
    return source.nbytes + schema_bytes(source.model.features) * (1 if source.rows is None else 2)


def _trees_size(trees: StoredTrees) -> int:
    return len(trees.nodes) + len(trees.set_codes) + len(trees.features) + _TREES_OVERHEAD
