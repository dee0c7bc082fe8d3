from contextlib import suppress

import pytest

from app.access.caller import LOCAL
from app.platform.cache import SizedCache
from app.platform.database import announce_change
from app.platform.migrate import open_database, run_alembic
from app.platform.settings import Settings
from app.registry.source_loader import SelectedSource, SourceLoader
from app.registry.versions import SOURCES
from core.sources.fitting import fit_source
from core.sources.source import Source
from tests.core.builders import draw
from tests.support.servers import database_url


@pytest.fixture
def db(tmp_path):
    opened = open_database(Settings(database_url=database_url(tmp_path / "new folder")))
    yield opened
    opened.engine.dispose()


def test_the_migrations_give_the_tables(db):
    with db.locked() as connection:
        run_alembic(connection, "check")


def test_a_failed_write_leaves_nothing(db):
    def write(fail):
        with db.write() as connection:
            announce_change(connection)
            version = SOURCES.reserve(connection, LOCAL, "a")
            if fail:
                raise LookupError
        return version

    with pytest.raises(LookupError):
        write(fail=True)
    assert (write(fail=False), db.generation) == (1, 1)


@pytest.mark.parametrize(("cache_bytes", "kept"), [(1 << 20, True), (100, False)])
def test_a_new_source_is_ready_if_there_is_room_and_forgotten_once_it_is_gone(db, cache_bytes, kept):
    loader, chosen, rows = SourceLoader(cache_bytes), SelectedSource("a", 1, 7, with_rows=True), draw(30, 0)
    loader.cache_upload(chosen.id, Source("a", 1, fit_source(rows), rows), None)
    with db.read() as connection:  # the database has no such source, so only the cache can give it
        if kept:
            assert (loader.load(connection, [chosen])[0].rows.x == rows.x).all()
            loader.sweep(connection)
        with pytest.raises(KeyError):
            loader.load(connection, [chosen])


def test_a_new_source_displaces_none(db):
    rows, first = draw(30, 0), SelectedSource("a", 1, 1, with_rows=True)
    source = Source("a", 1, fit_source(rows), rows)

    def kept(cache_bytes, *ids):
        loader = SourceLoader(cache_bytes)
        for source_id in ids:
            loader.cache_upload(source_id, source, None)
        with db.read() as connection, suppress(KeyError):
            return bool(loader.load(connection, [first]))
        return False

    sizes = range(1000, 30_000, 1000)
    alone = [size for size in sizes if kept(size, 1)]
    assert alone
    assert [size for size in sizes if kept(size, 1, 2)] == alone


def test_the_cache_drops_what_was_used_longest_ago():
    cache = SizedCache(10)
    cache.put("a", 1, 4)
    cache.put("b", 2, 4)
    cache.get("a")
    cache.put("c", 3, 4)
    assert ([cache.get(key) for key in "abc"], cache.nbytes) == ([1, None, 3], 8)
    cache.keep_only("cd")
    assert ([cache.get(key) for key in "abc"], cache.nbytes) == ([None, None, 3], 4)
    cache.put("huge", 4, 99)
    assert (cache.get("huge"), cache.get("c")) == (4, None)
