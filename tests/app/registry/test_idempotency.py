"""A write that is sent again with its Idempotency-Key happens once."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.keys import holder
from tests.support.registry import add_source, add_task, answer, fresh_name, make_rows, refusal, stump, to_csv
from tests.support.servers import run_server, wait_until


def post_source(server, key, name):
    return server.http.post(
        "/v1/sources", json={"name": name, "model": stump()}, headers={"Idempotency-Key": key}
    )


def test_every_write_gets_its_first_answer_again(server):
    source, task, model = fresh_name(), fresh_name(), fresh_name()
    order = {
        "name": model,
        "task": task,
        "sources": [source],
        "method": "stdt",
        "params": {"evaluate": False},
    }
    writes = [
        ("POST", "sources", {"name": source, "label": "y", "rows": make_rows(20)}),
        ("PUT", f"sources/{source}/aliases/live", {"version": 1}),
        ("DELETE", f"sources/{source}/aliases/live", None),
        ("PUT", f"sources/{source}/sharing", {"rows": ["a"]}),
        ("POST", "tasks", {"name": task, "label": "y", "rows": make_rows(9)}),
        ("PUT", f"tasks/{task}/rows", {"rows": make_rows(12)}),
        ("POST", f"tasks/{task}/rows", {"rows": make_rows(3, seed=1)}),
        ("POST", "models?wait=200", order),
        ("POST", "jobs/latest/cancel", None),
        ("POST", f"sources/{source}/withdraw", None),
    ]
    deletes = [("DELETE", path, None) for path in (f"models/{model}", f"tasks/{task}", f"sources/{source}")]

    def send_all(writes):
        responses = [
            server.http.request(
                method, f"/v1/{path}", json=body, headers={"Idempotency-Key": f"{method} {path} {model}"}
            )
            for method, path, body in writes
        ]
        assert all(response.is_success for response in responses)
        newest_event = answer(server.http.get("/v1/audit", params={"limit": 1}))
        return [(r.status_code, r.headers.get("location"), r.content) for r in responses], newest_event

    for some in (writes, deletes):
        assert send_all(some) == send_all(some)


def test_a_form_with_a_new_boundary_is_the_same_request(server):
    task, headers = add_task(server, make_rows(5)), {"Idempotency-Key": fresh_name()}
    for _ in range(2):
        server.http.post(f"/v1/tasks/{task}/rows", files={"data": to_csv(make_rows(2))}, headers=headers)
    assert answer(server.http.get(f"/v1/tasks/{task}"))["rows"] == 7


def test_a_key_is_for_one_request(server):
    key, name = fresh_name(), fresh_name()
    refusal(post_source(server, key, "a refusal leaves the key free"), 422)
    answer(post_source(server, key, name), 201)
    assert "another request" in refusal(post_source(server, key, fresh_name()), 422)
    path, headers = f"/v1/sources/{add_source(server)}/withdraw", {"Idempotency-Key": fresh_name()}
    answer(server.http.post(path, headers=headers))
    refusal(server.http.post(path, params={"models": True}, headers=headers), 422)
    assert "255" in refusal(post_source(server, "k" * 256, name), 422)


def test_twins_that_arrive_together(server):
    for path, body in (("sources", {"model": stump()}), ("tasks", {"rows": make_rows(500)})):
        name = fresh_name()
        request = {"json": {"name": name} | body, "headers": {"Idempotency-Key": name}}
        with ThreadPoolExecutor(8) as pool:
            sent = [pool.submit(server.http.post, f"/v1/{path}", **request) for _ in range(8)]
        assert len({str(answer(future.result(), 201)) for future in sent}) == 1


def test_a_key_outlives_its_server_belongs_to_its_owner_and_expires(tmp_path):
    with run_server(tmp_path, worker=False) as server:
        first = answer(post_source(holder(server, "upload", "ann"), "one", "a"), 201)
        server.popen.kill()
    with run_server(tmp_path, worker=False, idempotency_seconds=0.2) as server:
        ann, bob = holder(server, "upload", "ann"), holder(server, "upload", "bob")
        assert answer(post_source(ann, "one", "a"), 201) == first
        assert answer(post_source(bob, "one", "b"), 201)["version"] == 1
        wait_until(lambda: answer(post_source(bob, "one", "b"), 201)["version"] == 2)
