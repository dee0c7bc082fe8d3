"""The source loader: it decodes stored sources, and caches them."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from app.platform.cache import SizedCache, schema_bytes
from app.platform.database import Query, batches
from app.platform.limits import READABLE_BYTES
from app.platform.logs import facts
from app.platform.tables import source_contents, sources
from core.errors import InputError
from core.methods.stdt.stored_trees import StoredTrees, store_trees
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

    @property
    def key(self) -> tuple[int, bool]:
        return self.id, self.with_rows


class SourceLoader:
    """A cache of decoded sources, by id and whether they have rows, and of their stored trees, by id."""

    def __init__(self, cache_bytes: int) -> None:
        self._cache: SizedCache[tuple[int, bool] | int, Any] = SizedCache(cache_bytes)
        self._faults: dict[tuple[int, bool], str] = {}
        self._uncut: set[int] = set()

    def load(self, connection: sa.Connection, chosen: Sequence[SelectedSource]) -> list[Source]:
        """Those that can be read: see `unreadable`. All must exist in the connection's snapshot."""
        # Every hit is taken before any miss is stored, so a selection larger than the cache still gains.
        cached = [self._cache.get(source.key) for source in chosen]
        missing = [source for source, hit in zip(chosen, cached, strict=True) if hit is None]
        decoded = dict(self._decode(connection, [one for one in missing if one.key not in self._faults]))
        return [
            hit or decoded[source.id]
            for source, hit in zip(chosen, cached, strict=True)
            if hit or source.key not in self._faults
        ]

    def stored_trees(
        self, connection: sa.Connection, chosen: Sequence[SelectedSource]
    ) -> list[StoredTrees | None]:
        """For each source, what a screen needs. None for one with rows, or with any model but small trees."""
        ids = [None if one.with_rows or one.id in self._uncut else one.id for one in chosen]
        found = [None if source_id is None else self._cache.get(source_id) for source_id in ids]
        missing = {one: place for place, one in enumerate(ids) if one is not None and found[place] is None}
        source_id, forest = source_contents.c.source_id, source_contents.c.forest
        query = sa.select(source_id, sa.case((sa.func.length(forest) <= 1 << 16, forest)))
        query = query.where(source_id.in_(sa.bindparam("ids", expanding=True)))
        for batch in batches(sorted(missing)):
            for one, content in connection.execute(query, {"ids": batch}).all():
                found[missing[one]] = self._cut(one, content)
        return found

    def unreadable(self, chosen: Sequence[SelectedSource]) -> list[Skipped]:
        """Those that `load` has left out, and why."""
        return [
            Skipped(one.name, one.version, self._faults[one.key]) for one in chosen if one.key in self._faults
        ]

    def anticipate(self, chosen: SelectedSource, forest: bytes, rows: bytes | None) -> None:
        """Have a new source ready for the first task that is scored against it, if that displaces nothing."""
        if not chosen.with_rows and self._has_room(len(forest) + _TREES_OVERHEAD):
            self._cut(chosen.id, forest)
        source, size = _decoded(chosen, forest, rows)
        if self._has_room(size):
            self._cache.put(chosen.key, source, size)
            source.prepare()

    def sweep(self, connection: sa.Connection) -> None:
        """Forget deleted sources, and rows that are no longer stored."""
        stored = connection.execute(sa.select(sources.c.id, sources.c.has_rows)).all()
        self._cache.keep_only(key for one, has_rows in stored for key in (one, (one, False), (one, has_rows)))

    def _has_room(self, size: int) -> bool:
        return self._cache.nbytes + size <= self._cache.max_bytes

    def _cut(self, source_id: int, content: bytes | None) -> StoredTrees | None:
        trees = None
        with suppress(InputError):
            trees = store_trees(Source("", 0, load_source_model(content))) if content else None
        if trees:
            self._cache.put(source_id, trees, sum(map(len, trees)) + _TREES_OVERHEAD)
        else:
            self._uncut.add(source_id)
        return trees

    def _decode(
        self, connection: sa.Connection, missing: Sequence[SelectedSource]
    ) -> Iterator[tuple[int, Source]]:
        for with_rows in (False, True):
            wanted = {source.id: source for source in missing if source.with_rows == with_rows}
            query = _contents(connection, with_rows)
            for batch in batches(list(wanted)):
                for source_id, forest, rows in connection.execute(
                    query.where(source_contents.c.source_id.in_(batch))
                ):
                    try:
                        source, size = _decoded(wanted[source_id], forest, rows)
                    except InputError as error:
                        log.warning("A stored source cannot be read", extra=facts(source_id=source_id))
                        self._faults[source_id, with_rows] = f"it cannot be read: {error}".rstrip(".")
                    else:
                        self._cache.put((source_id, with_rows), source, size)
                        yield source_id, source


def _contents(connection: sa.Connection, with_rows: bool) -> Query:
    """A file that is larger than PostgreSQL can send comes as null, so that the others still load."""
    files: list[Any] = [source_contents.c.forest, source_contents.c.rows if with_rows else sa.null()]
    if connection.dialect.name == "postgresql":
        sent = files if with_rows else files[:1]
        size = sum((sa.func.coalesce(sa.func.length(file), 0) for file in sent), sa.literal(0))
        files[: len(sent)] = [sa.case((size <= READABLE_BYTES, file)) for file in sent]
    return sa.select(source_contents.c.source_id, *files)


def _decoded(chosen: SelectedSource, forest: bytes | None, rows: bytes | None) -> tuple[Source, int]:
    """The source, and the bytes that it takes in the cache."""
    if forest is None:
        raise InputError("It is larger than PostgreSQL can send. Delete it, and upload a smaller one.")
    source = Source(chosen.name, chosen.version, load_source_model(forest), load_rows(rows) if rows else None)
    return source, source.nbytes + schema_bytes(source.model.features) * (2 if rows else 1)
