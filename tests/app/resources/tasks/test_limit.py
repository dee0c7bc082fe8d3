"""A `limit` lets sources go undecoded, and changes nothing but the length of the list."""

import pytest

from app.access.caller import LOCAL
from app.platform.migrate import open_database
from app.platform.settings import Settings
from app.registry import source_loader
from app.registry.service import Service
from app.resources.sources.routes import delete_source
from app.resources.sources.schemas import NewSource
from app.resources.sources.storing import add_sources
from app.resources.tasks.routes import create_task
from app.resources.tasks.schemas import NewTask, ScoreRequest
from app.resources.tasks.scores import score_task
from tests.support.databases import execute
from tests.support.registry import make_rows, stump
from tests.support.servers import database_url


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    settings = Settings(database_url=database_url(tmp_path_factory.mktemp("limit")))
    service = Service(settings, open_database(settings))
    uploads = [NewSource(name=f"stump-{number}", model=stump(number // 2 / 30)) for number in range(60)]
    uploads += [
        NewSource(name="damaged", model=stump()),
        NewSource(name="stranger", model=stump(feature="other")),
        NewSource(name="with-rows", label="y", rows=make_rows(40, cut=0.2)),
    ]
    for upload in uploads:
        add_sources(service, LOCAL, upload)
    which = "source_id = (SELECT id FROM sources WHERE name = 'damaged')"
    execute(settings.database_url, f"DELETE FROM source_trees WHERE {which}")
    execute(settings.database_url, f"UPDATE source_contents SET forest = substr(forest, 9) WHERE {which}")
    service = restarted(service)
    create_task(service, LOCAL, NewTask(name="task", label="y", rows=make_rows(20, seed=1)))
    yield service
    service.db.engine.dispose()


def scores(service, **fields):
    return score_task(service, LOCAL, "task", ScoreRequest(**fields))


def restarted(service, **settings):
    return Service(service.settings.model_copy(update=settings), service.db)


@pytest.mark.parametrize("basis", ["auto", "mixed", "constituent"])
@pytest.mark.parametrize(
    ("limit", "top", "cache_bytes"), [(0, 1, 1), (3, 10, 1 << 30), (15, 2, 1), (100, 10, 1 << 30)]
)
def test_a_limit_only_cuts_the_list(service, basis, limit, top, cache_bytes):
    service = restarted(service, source_cache_bytes=cache_bytes)
    first, again = (scores(service, basis=basis, top=top, limit=limit) for _ in range(2))
    whole = scores(service, basis=basis, top=top)
    assert {"damaged", "stranger"} <= {one.name for one in whole["skipped"]}
    assert first == again == whole | {"sources": whole["sources"][:limit]}


def test_few_sources_are_decoded(service, monkeypatch):
    decoded, load = [], source_loader.load_source_model
    monkeypatch.setattr(source_loader, "load_source_model", lambda file: decoded.append(file) or load(file))
    scores(restarted(service), limit=3, top=3)
    assert len(decoded) < 10


@pytest.mark.parametrize(
    "loss", ["DELETE FROM source_trees", "UPDATE source_trees SET nodes = substr(nodes, 5)"]
)
def test_arrays_that_are_missing_or_damaged_are_made_again(service, monkeypatch, loss):
    expected = scores(restarted(service), limit=3)
    execute(service.settings.database_url, loss)
    assert scores(restarted(service), limit=3) == expected
    test_few_sources_are_decoded(service, monkeypatch)


def test_sources_that_are_excluded_or_deleted_make_room_for_the_next(service):
    add_sources(service, LOCAL, NewSource(name="a-new-one", model=stump()))
    best = [one["name"] for one in scores(service, limit=5, top=1)["sources"]]
    assert "a-new-one" in best[:2]
    delete_source(service, LOCAL, "a-new-one")
    best.remove("a-new-one")
    assert [one["name"] for one in scores(service, limit=3, top=1, exclude=best[:1])["sources"]] == best[1:]
