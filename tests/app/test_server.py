"""Several processes on one database, and on one port."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.jobs import job_now, submit_small_job
from tests.support.registry import answer
from tests.support.servers import PATIENCE, is_gone, run_server, run_to_end, run_worker, wait_until


def metric(api, name, **labels):
    samples = [
        sample
        for family in text_string_to_metric_families(api.http.get("/metrics").text)
        for sample in family.samples
    ]
    return sum(one.value for one in samples if one.name == name and labels.items() <= one.labels.items())


def test_replicas_that_start_together_migrate_once(tmp_path, new_database):
    url = new_database()
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: run_to_end(tmp_path, "migrate", database_url=url), range(3)))
    assert [run.returncode for run in runs] == [0, 0, 0], runs
    assert sum("Migrating" in run.stderr for run in runs) == 1


@pytest.mark.slow
def test_processes_share_a_port_and_their_counts(tmp_path):
    with run_server(tmp_path, worker=False, processes=2) as api:
        wait_until(lambda: len(api.logged("An API process is ready")) == 2)
        first, second = api.children()
        for idle in (first, second):
            idle.suspend()
            try:
                for _ in range(3):
                    answer(httpx.get(f"{api.url}/v1/tasks", timeout=PATIENCE, trust_env=False))
            finally:
                idle.resume()
        counted = {"name": "treegraft_request_seconds_count", "route": "/v1/tasks", "status": "200"}
        wait_until(lambda: metric(api, **counted) == 6)
        answering = {line["process"] for line in api.logged("Request") if line["route"] == "/v1/tasks"}
        assert answering == {first.pid, second.pid}

        first.kill()
        wait_until(lambda: len(api.logged("An API process is ready")) == 3)
        assert metric(api, **counted) == 6

        helpers = api.children()
        api.popen.terminate()
        assert api.popen.wait(PATIENCE) == 0
        assert all(map(is_gone, helpers))


def test_the_metrics_follow_the_queue_and_a_stop_answers_long_polls(tmp_path):
    with run_server(tmp_path, worker=False, worker_timeout_seconds=2) as api:
        job = submit_small_job(api)
        assert metric(api, "treegraft_jobs", state="queued") == metric(api, "treegraft_database_up") == 1
        assert 0 < metric(api, "treegraft_queue_wait_seconds") < PATIENCE
        with run_worker(tmp_path, worker_timeout_seconds=2) as worker:
            job_now(api, job, wait=200)
            wait_until(lambda: metric(api, "treegraft_workers") == 1)
            worker.popen.kill()
        wait_until(lambda: metric(api, "treegraft_workers") == 0)
        assert metric(api, "treegraft_queue_wait_seconds") == 0
        assert metric(api, "treegraft_job_seconds_bucket", method="stdt", state="succeeded", le="600.0") == 1
        assert 0 < metric(api, "treegraft_job_seconds_sum") < PATIENCE

        job = submit_small_job(api)
        host = httpx.URL(api.url)
        with closing(HTTPConnection(host.host, host.port, timeout=PATIENCE)) as poll:
            poll.request("GET", f"/v1/jobs/{job['id']}?wait=200")
            job_now(api, job, wait=0.2)
            api.popen.terminate()
            assert json.load(poll.getresponse()) == job
