"""Nothing is stored that cannot be read back, and a source that cannot be read harms nothing else."""

import pytest

from app.access.caller import LOCAL
from app.platform.errors import TooLarge
from app.platform.limits import Limits
from app.platform.migrate import open_database
from app.platform.settings import Settings
from app.registry import source_loader
from app.registry.service import Service
from app.resources.jobs.routes import read_job
from app.resources.jobs.submitting import submit_job
from app.resources.jobs.training import run_job
from app.resources.models.schemas import NewModel
from app.resources.sources.routes import get_tree_document
from app.resources.sources.schemas import NewSource, Selection
from app.resources.sources.selection import select_sources
from app.resources.sources.storing import add_sources
from app.resources.tasks import service as tasks
from app.resources.tasks.routes import create_task, get_task
from app.resources.tasks.schemas import NewTask, TaskRows
from tests.support.databases import execute
from tests.support.registry import add_source, add_task, answer, fresh_name, make_rows, refusal, submit, train
from tests.support.servers import database_url, run_server


def test_a_damaged_source_is_skipped_with_a_reason(server):
    tag = fresh_name()
    with run_server(server.folder, worker=False) as other:  # so that `server` has none of them cached
        good, bad = (add_source(other, rows=make_rows(30, seed), tags=[tag]) for seed in (2, 3))
    which = f"source_id = (SELECT id FROM sources WHERE name = '{bad}')"
    execute(
        database_url(server.folder), f"UPDATE source_contents SET forest = substr(forest, 9) WHERE {which}"
    )
    task = add_task(server)

    scores = answer(server.http.post(f"/v1/tasks/{task}/scores", json={"tags": [tag]}))
    model = answer(server.http.get(f"/v1/models/{train(server, task, None, tags=[tag])}"))
    for shown in (scores, model):
        assert [source["name"] for source in shown["sources"]] == [good]
        assert [(one["name"], "damaged" in one["reason"]) for one in shown["skipped"]] == [(bad, True)]
    assert "damaged" in refusal(submit(server, task, [bad], "auto"), 422)
    assert "damaged" in refusal(server.http.get(f"/v1/sources/{bad}/model"), 422)
    answer(server.http.delete(f"/v1/sources/{bad}"), 204)


@pytest.fixture
def service(new_database):
    settings = Settings(database_url=new_database(), max_stored_bytes=20_000)
    yield Service(settings, db := open_database(settings))
    db.engine.dispose()


def upload(service, name, rows):
    return add_sources(service, LOCAL, NewSource(name=name, label="y", rows=make_rows(rows)))


def test_what_is_too_large_is_not_stored(service):
    with pytest.raises(TooLarge, match="TREEGRAFT_MAX_STORED_BYTES"):
        upload(service, "large", 1000)
    create_task(service, LOCAL, NewTask(name="task", label="y", rows=make_rows(200)))
    with pytest.raises(TooLarge, match="TREEGRAFT_MAX_STORED_BYTES"):
        tasks.change_rows(service, LOCAL, "task", TaskRows(rows=make_rows(200)), append=True)
    assert get_task(service, LOCAL, "task")["rows"] == 200

    assert upload(service, "small", 30)[0]["version"] == 1
    job = submit_job(service, LOCAL, NewModel(name="model", task="task", method="stdt"))
    run_job(service.db, service.sources, Limits(max_stored_bytes=1000), job["id"])
    assert "TREEGRAFT_MAX_STORED_BYTES" in read_job(service, LOCAL, job["id"])["error"]


def test_a_document_that_repeats_a_long_name_is_not_written(service):
    rows = [{"x" * 1000: index, "y": index // 5 % 2} for index in range(100)]
    add_sources(service, LOCAL, NewSource(name="stripes", label="y", rows=rows))
    assert get_tree_document(service, LOCAL, "stripes")
    service.settings = service.settings.model_copy(update={"max_answer_cells": 500})
    with pytest.raises(TooLarge, match="TREEGRAFT_MAX_ANSWER_CELLS"):
        get_tree_document(service, LOCAL, "stripes")


def test_only_postgresql_skips_what_it_cannot_send(service, monkeypatch):
    upload(service, "large", 400), upload(service, "small", 30)
    monkeypatch.setattr(source_loader, "READABLE_BYTES", 10_000)
    loader = source_loader.SourceLoader(1 << 20)
    with service.db.read() as connection:
        selected = select_sources(connection, LOCAL, Selection())
        loaded = [source.name for source in loader.load(connection, selected)]
    skipped = [one.name for one in loader.unreadable(selected) if "PostgreSQL" in one.reason]
    assert (loaded, skipped) == ((["large", "small"], []) if service.db.is_sqlite else (["small"], ["large"]))
