"""Writes side by side on PostgreSQL. A trigger stops one in the middle, for as long as the test likes."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from app.access.keys import create_key
from app.platform.database import Database
from benchmarks.faults.receiver import run_receiver
from tests.support import servers
from tests.support.databases import execute
from tests.support.jobs import job_now
from tests.support.keys import holder, share
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    make_rows,
    refusal,
    set_labels,
    stump,
    submit,
    train,
)
from tests.support.servers import database_url, run_server, wait_until

# Only the first write to get there stops, and it does so with the row stored and its foreign keys locked.
STOP = """
CREATE FUNCTION stop() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    IF pg_try_advisory_xact_lock(2) THEN PERFORM pg_advisory_xact_lock(1); END IF;
    RETURN NULL;
END $$
"""
WAITING = (
    "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND datname = current_database()"
)


@pytest.fixture(scope="module")
def api(tmp_path_factory, postgres):
    """Two processes, so that it is the database's locks that are tested, and not only a process's own."""
    folder = tmp_path_factory.mktemp("locks")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(servers, "postgres", postgres)
        url = database_url(folder)
    hosts = {"webhook_hosts": "127.0.0.1"}  # for both, since either may deliver an event
    with run_server(folder, **hosts) as first, run_server(folder, worker=False, **hosts) as second:
        execute(url, STOP)
        first.other = second
        yield first


@contextmanager
def stopped_in(api, table, write, *arguments, **fields):
    """Gives the write's future, and a function that starts another write and sees it wait."""
    url = database_url(api.folder)
    engine = Database(url).engine

    def start(write, *arguments, **fields):
        before = execute(url, WAITING)[0][0]
        future = pool.submit(write, *arguments, **fields)
        wait_until(lambda: execute(url, WAITING)[0][0] > before, 60)
        return future

    execute(
        url, f"CREATE TRIGGER stop AFTER INSERT OR UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION stop()"
    )
    try:
        with ThreadPoolExecutor() as pool, engine.begin() as gate:
            gate.exec_driver_sql("SELECT pg_advisory_xact_lock(1)")
            yield start(write, *arguments, **fields), start
    finally:
        execute(url, f"DROP TRIGGER stop ON {table}")
        engine.dispose()


def post_source(site, name, **headers):
    return site.http.post("/v1/sources", json={"name": name, "model": stump()}, headers=headers)


@pytest.mark.parametrize("table", ["source_contents", "tasks", "job_inputs"])
def test_a_slow_write_holds_up_no_other_owner(api, table):
    slow, site = holder(api, "train"), holder(api, "train")
    own, shared = add_task(slow), add_source(site, use=[slow.owner])
    write = {"source_contents": [add_source, slow], "tasks": [add_task, slow]}.get(table)
    with (
        stopped_in(api, table, *write or [train, slow, own, [shared]]) as (held, _),
        run_receiver() as receiver,
    ):
        site.http.timeout = 60
        webhook = answer(site.http.post("/v1/webhooks", json={"url": receiver.url}), 201)
        source, task = add_source(site, rows=make_rows(30)), add_task(site)
        answer(post_source(site, source, **{"Idempotency-Key": "k"}), 201)
        share(site, shared, model=["*"])
        set_labels(site, task, {1: "a"})
        model = f"models/{train(site, task, [source, shared])}"
        answer(site.http.put(f"/v1/{model}/aliases/live", json={"version": 1}))
        answer(site.http.put(f"/v1/{model}/policy", json={"retrain_after": 5}))
        answer(site.http.post(f"/v1/sources/{source}/withdraw"))
        wait_until(lambda: len(receiver.events()) == 2, 60)
        for path in (
            f"{model}?force=true",
            f"sources/{source}",
            f"tasks/{task}",
            f"webhooks/{webhook['id']}",
        ):
            answer(site.http.delete(f"/v1/{path}"), 204)
        assert not held.done()
    held.result()


def test_a_name_and_an_idempotency_key_are_each_taken_once(api):
    first, name, key = holder(api, "train"), fresh_name(), {"Idempotency-Key": "k"}
    rival, twin = holder(api.other, "train"), holder(api.other, "train", first.owner)
    with stopped_in(api, "receipts", post_source, first, name, **key) as (held, start):
        same_name, same_key = start(post_source, rival, name), start(post_source, twin, fresh_name(), **key)
    answer(held.result(), 201)
    refusal(same_name.result(), 403)
    assert "used for another request" in refusal(same_key.result(), 422)


@pytest.mark.parametrize("change", ["unshare", "withdraw", "delete", "delete the task"])
def test_a_job_that_is_being_submitted_is_not_overlooked(api, change):
    site, partner = holder(api, "train"), holder(api.other, "upload")
    task, source, twin = (
        add_task(site),
        add_source(partner, rows=make_rows(40)),
        holder(api.other, "train", site.owner),
    )
    share(partner, source, rows=[site.owner])
    request = {
        "unshare": lambda: partner.http.put(f"/v1/sources/{source}/sharing", json={}),
        "withdraw": lambda: partner.http.post(f"/v1/sources/{source}/withdraw"),
        "delete": lambda: partner.http.delete(f"/v1/sources/{source}"),
        "delete the task": lambda: twin.http.delete(f"/v1/tasks/{task}"),
    }[change]
    trainer = api.children()[-1]
    trainer.suspend()  # so that the job cannot end first
    try:
        # The queue's record is the last to be written, after every check.
        with stopped_in(api, "dbos.workflow_status", submit, site, task, [source]) as (held, start):
            changed = start(request)
        job, response = answer(held.result(), 202), changed.result()
    finally:
        trainer.resume()
    assert response.status_code == (409 if "delete" in change else 200)
    assert job_now(site, job, wait=200)["state"] == ("succeeded" if "delete" in change else "failed")


def test_a_withdrawal_names_a_model_that_was_being_published(api):
    site = holder(api, "train")
    task, source = add_task(site), add_source(site, rows=make_rows(40))
    params = {"evaluate": False, "C": 1, "coupling": 1}
    with stopped_in(api, "lineage", train, site, task, [source], "cdv", params=params) as (held, start):
        withdrawal = start(site.http.post, f"/v1/sources/{source}/withdraw?models=false")
    told = answer(withdrawal.result())
    assert ([model["name"] for model in told["models"]], told["jobs"]) == ([held.result()], [])


def test_a_write_that_names_no_scope_runs_alone(api):
    site, db = holder(api, "train"), Database(database_url(api.folder))

    def add_key():
        with db.write() as connection:
            return create_key(connection, fresh_name(), "predict")

    with stopped_in(api, "source_contents", add_source, site) as (_, start):
        key = start(add_key)
    assert key.result()
    db.engine.dispose()
