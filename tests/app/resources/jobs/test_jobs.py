"""Jobs across queues, kills and restarts. The server here has no worker but those that a test starts."""

import pytest

from tests.support.jobs import job_now, start_endless_job, wait_until_taken
from tests.support.registry import add_source, add_task, answer, predict, refusal, submit, train
from tests.support.servers import is_gone, run_server, run_worker, wait_until

ROW = {"x": 0.9, "z": 0, "colour": "red"}


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("jobs"), worker=False) as running:
        yield running


def test_a_queued_job_holds_its_inputs_until_it_is_cancelled(api):
    task, source = add_task(api), add_source(api)
    response = submit(api, task, [source])
    job = answer(response, 202)
    assert (job["state"], job["progress"], job["started_at"]) == ("queued", 0, None)
    assert answer(api.http.get(response.headers["location"], params={"wait": 0.1})) == job
    model = f"/v1/models/{job['model']['name']}"
    assert job["id"] in refusal(api.http.post(f"{model}/predict", json={"rows": [ROW]}), 404)
    held = [f"/v1/tasks/{task}", f"/v1/sources/{source}", f"/v1/sources/{source}@1", model]
    for path in held:
        assert job["id"] in refusal(api.http.delete(path), 409)
    assert answer(api.http.get("/v1/jobs?state=queued"))["items"] == [job]
    cancelled = answer(api.http.post(f"/v1/jobs/{job['id']}/cancel"))
    assert cancelled["state"] == "cancelled"
    assert answer(api.http.post(f"/v1/jobs/{job['id']}/cancel")) == cancelled
    assert [api.http.delete(path).status_code for path in held] == [204, 204, 404, 404]


def test_jobs_are_listed_newest_first(api):
    task, source = add_task(api), add_source(api)
    ids = [answer(submit(api, task, [source]), 202)["id"] for _ in range(3)]
    first = answer(api.http.get("/v1/jobs", params={"task": task, "limit": 2}))
    last = answer(api.http.get("/v1/jobs", params={"task": task, "cursor": first["next"]}))
    assert [job["id"] for job in first["items"] + last["items"]] == ids[::-1]
    for job in ids:
        answer(api.http.post(f"/v1/jobs/{job}/cancel"))


def test_a_job_survives_its_worker_and_keeps_what_it_was_given(api):
    task, source = add_task(api), add_source(api)
    with run_worker(api.folder) as worker:
        (trainer,) = worker.children()
        trainer.suspend()
        try:
            job = answer(submit(api, task, [source]), 202)
            wait_until_taken(api, job)
            worker.popen.kill()
        finally:
            trainer.resume()
        wait_until(lambda: is_gone(trainer))
    add_source(api, name=source)
    answer(api.http.put(f"/v1/tasks/{task}/rows", json={"rows": [{"other": 1, "y": "c"}]}))
    with run_worker(api.folder, worker_timeout_seconds=0.5):
        job = job_now(api, job, wait=200)
    assert (job["state"], job["progress"], job["error"]) == ("succeeded", 1, None)
    assert job["created_at"] < job["started_at"] < job["finished_at"]
    model = answer(api.http.get(f"/v1/models/{job['model']['name']}"))
    assert (model["classes"], model["sources"][0]["version"]) == (["a", "b"], 1)


@pytest.mark.slow
def test_a_running_job_is_cancelled_or_fails_and_the_worker_goes_on(api):
    with run_worker(api.folder) as worker:
        job = start_endless_job(api)
        (trainer,) = worker.children()
        assert answer(api.http.post(f"/v1/jobs/{job['id']}/cancel"))["state"] == "cancelled"
        wait_until(lambda: is_gone(trainer))

        job = start_endless_job(api)
        worker.children()[0].kill()
        job = job_now(api, job, wait=200)
        assert job["state"] == "failed"
        assert "died" in job["error"]
        refusal(api.http.get(f"/v1/models/{job['model']['name']}"), 404)

        name = train(api, add_task(api), [add_source(api)], name=job["model"]["name"])
        assert predict(api, name, [ROW])["version"] == 2


def test_a_replica_follows_and_a_killed_server_leaves_models_but_no_process(api):
    task, source = add_task(api), add_source(api)
    with run_server(api.folder) as other:
        name = train(other, task, [source])
        assert predict(api, name, [ROW])["version"] == 1
        train(other, task, [source], name=name)
        wait_until(lambda: predict(api, name, [ROW])["version"] == 2)
        answer(other.http.delete(f"/v1/models/{name}@2"), 204)
        wait_until(lambda: predict(api, name, [ROW])["version"] == 1)
        before = predict(other, name, [ROW])
        helpers = other.children()
        assert len(helpers) == 2
        other.popen.kill()
        wait_until(lambda: all(map(is_gone, helpers)))
    assert predict(api, name, [ROW]) == before
