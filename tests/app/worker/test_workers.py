"""Draining, limits and dying workers. The server here has no worker but those that a test starts."""

import os
import signal

import pytest

from app.platform.queue import MAX_TRIES
from tests.support.databases import execute
from tests.support.jobs import (
    in_queue,
    job_now,
    start_endless_job,
    submit_endless_job,
    submit_small_job,
    wait_until_taken,
)
from tests.support.registry import answer, refusal
from tests.support.servers import PATIENCE, database_url, is_gone, run_server, run_worker, wait_until


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("workers"), worker=False) as running:
        yield running


def cancel(api, job):
    answer(api.http.post(f"/v1/jobs/{job['id']}/cancel"))


def test_an_idle_worker_keeps_no_training_process(api):
    with run_worker(api.folder, worker_idle_seconds=0.1) as worker:
        for _ in range(2):
            assert job_now(api, submit_small_job(api), wait=200)["state"] == "succeeded"
            wait_until(lambda: not worker.children())


def test_a_draining_worker_finishes_its_job_and_takes_no_other(api):
    with run_worker(api.folder, drain_seconds=PATIENCE, job_niceness=2) as worker:
        assert job_now(api, submit_small_job(api), wait=200)["state"] == "succeeded"
        (trainer,) = worker.children()

        assert trainer.nice() == min(os.nice(0) + 2, 19)
        trainer.suspend()
        try:
            wait_until_taken(api, first := submit_small_job(api))
            trainer.terminate()  # as a service manager would
            worker.popen.terminate()
            worker.wait_for_log("Stopping")
            second = submit_small_job(api)
        finally:
            trainer.resume()
        assert worker.popen.wait(PATIENCE) == 0
    assert [job_now(api, job)["state"] for job in (first, second)] == ["succeeded", "queued"]
    cancel(api, second)


@pytest.mark.slow
def test_a_job_that_outlasts_the_drain_is_queued_again_with_all_its_tries(api):
    with run_worker(api.folder, drain_seconds=1) as worker:
        job = start_endless_job(api)
        trainers = worker.children()
        worker.popen.terminate()
        assert worker.popen.wait(PATIENCE) == 0
        wait_until(lambda: all(map(is_gone, trainers)))
    assert job_now(api, job) == job
    assert tuple(in_queue(api, job)) == ("ENQUEUED", 0)
    assert "treegraft_workers 0.0" in api.http.get("/metrics").text

    with run_worker(api.folder, job_timeout_seconds=0.5):
        assert "TREEGRAFT_JOB_TIMEOUT_SECONDS" in job_now(api, job, wait=200)["error"]


def test_a_job_past_the_memory_limit_fails(api):
    with run_worker(api.folder, job_memory_bytes=64 << 20):
        job = job_now(api, submit_endless_job(api), wait=200)
    assert job["state"] == "failed"
    assert "more than 64 MiB of memory (TREEGRAFT_JOB_MEMORY_BYTES)" in job["error"]


@pytest.mark.slow
def test_a_job_whose_worker_dies_on_every_try_fails(api):
    job = submit_endless_job(api)
    for tries in range(1, MAX_TRIES + 1):
        with run_worker(api.folder, worker_timeout_seconds=0.25) as worker:
            wait_until_taken(api, job, tries)
            worker.popen.kill()
    with run_worker(api.folder, worker_timeout_seconds=0.25):
        job = job_now(api, job, wait=200)
    assert job["state"] == "failed"
    assert "its worker died on each of 4 tries" in job["error"]
    refusal(api.http.get(f"/v1/models/{job['model']['name']}"), 404)


@pytest.mark.slow
def test_a_worker_repairs_what_a_crash_leaves_in_the_queue(api):
    url = database_url(api.folder)
    with run_worker(api.folder, worker_timeout_seconds=1) as worker:
        # An API process died between cancelling a job and telling the queue.
        endless = start_endless_job(api)
        waiting = submit_small_job(api)
        # The database went away between this worker's claim on a job and its start.
        table = "workflow_status" if url.startswith("sqlite") else "dbos.workflow_status"
        claim = f"status = 'PENDING', executor_id = '{worker.logged('A worker is')[0]['worker']}'"
        execute(url, f"UPDATE {table} SET {claim} WHERE workflow_uuid = '{waiting['id']}'")
        execute(url, f"UPDATE jobs SET state = 'cancelled' WHERE uuid = '{endless['id']}'")
        assert job_now(api, waiting, wait=200)["state"] == "succeeded"
        worker.popen.send_signal(signal.SIGINT)
        assert worker.popen.wait(PATIENCE) == 0
