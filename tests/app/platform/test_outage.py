"""While PostgreSQL is away, and afterwards."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from app.access.caller import LOCAL
from app.platform.database import UNAVAILABLE, Database
from app.platform.settings import Settings
from app.registry.service import Service
from tests.support.jobs import job_now, submit_small_job
from tests.support.registry import add_source, add_task, predict, refusal, stump, train
from tests.support.servers import run_server, run_to_end, wait_until

ROW = {"x": 0.9, "z": 0, "colour": "red"}


@pytest.fixture(scope="module")
def url(postgres):
    return postgres.new_database()


@pytest.fixture(scope="module")
def api(tmp_path_factory, url):
    with run_server(tmp_path_factory.mktemp("outage"), database_url=f"{url}?connect_timeout=2") as running:
        yield running


@contextmanager
def away(postgres, how):
    if how == "frozen":
        with postgres.frozen():
            yield
    else:
        postgres.stop()
        try:
            yield
        finally:
            postgres.start()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["stopped", "frozen"])
def test_requests_are_refused_and_then_all_recovers(api, postgres, url, how):
    model = train(api, add_task(api), [add_source(api)])
    before, helpers = predict(api, model, [ROW]), api.children()
    # Both processes learn that another model was published, but this one has no time to ask what changed.
    late = Service(Settings(), Database(f"{url}?connect_timeout=2"))
    loaded = late.models.load(LOCAL, model)
    train(api, add_task(api), [add_source(api)])
    late.db.refresh()
    helpers[-1].suspend()  # so that this job meets the outage
    job = submit_small_job(api)
    with away(postgres, how):
        helpers[-1].resume()
        # More at once than there are threads or connections.
        with ThreadPoolExecutor(60) as pool:
            for response in pool.map(api.http.get, ["/health/ready", "/v1/sources", "/v1/jobs"] * 20):
                assert "database" in refusal(response, 503)
        refusal(api.http.post("/v1/sources", json={"name": "unwritten", "model": stump()}), 503)
        assert api.http.get("/health/live").status_code == 200
        assert "treegraft_database_up 0.0" in api.http.get("/metrics").text
        assert predict(api, model, [ROW]) == before
        assert asyncio.run(late.keyring.identify(b"")) == LOCAL
        assert asyncio.run(late.models.get(LOCAL, model)) is loaded
    late.db.engine.dispose()
    wait_until(lambda: api.http.get("/health/ready").status_code == 200)
    refusal(api.http.get("/v1/sources/unwritten"), 404)
    assert job_now(api, job, wait=200)["state"] == "succeeded"
    train(api, add_task(api), [add_source(api)])
    assert api.children() == helpers


@pytest.mark.slow
def test_a_slow_query_is_not_taken_for_an_outage(url):
    engine = Database(f"{url}?connect_timeout=2").engine
    with engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT 1 FROM pg_sleep(3.5)").scalar() == 1
    engine.dispose()


def test_a_writer_that_stalls_loses_the_lock(api, url):
    db = Database(url)

    def stall():
        with db.write() as connection:
            assert connection.exec_driver_sql("SHOW idle_in_transaction_session_timeout").scalar() == "30s"
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 100")
            add_source(api)
            time.sleep(0.1)

    with pytest.raises(UNAVAILABLE):
        stall()
    db.engine.dispose()


def test_a_database_that_cannot_be_used_is_named_without_its_password(tmp_path, url):
    wrong = f"{url.replace('@', ':secret@')}_absent?password=secret"
    refused = run_to_end(tmp_path, "migrate", database_url=wrong)
    assert refused.returncode == 1
    assert "does not exist" in refused.stderr
    assert "secret" not in refused.stderr
