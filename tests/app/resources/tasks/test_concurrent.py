"""Edits that arrive together queue and finish, and hold up no read."""

from concurrent.futures import ThreadPoolExecutor

import httpx

from app.platform.database import Database
from tests.support.registry import add_task, answer, make_rows, predict, set_labels, train, with_ids
from tests.support.servers import database_url, run_server


def test_reads_go_on_while_more_edits_wait_than_there_are_threads(server):
    task = add_task(server, make_rows(60))
    model, db = train(server, task, None, "auto"), Database(database_url(server.folder))
    with ThreadPoolExecutor(60) as pool:
        with db.write(("task", task)):
            edits = [pool.submit(set_labels, server, task, {row: "a"}) for row in range(1, 61)]
            with httpx.Client(base_url=server.url, timeout=20, trust_env=False) as impatient:
                for _ in range(30):
                    answer(impatient.get("/health/ready"))
                    assert answer(impatient.get(f"/v1/tasks/{task}"))["class_counts"] == [30, 30]
            predict(server, model, make_rows(2))
            assert not any(edit.done() for edit in edits)
        assert sorted(edit.result()["class_counts"][0] for edit in edits)[-1] == 60
    db.engine.dispose()


def test_edits_through_two_processes_are_all_kept(server):
    task = add_task(server, with_ids(make_rows(1100)), id="patient")

    def edit(api, number):
        row = with_ids(make_rows(1), 2000 + number)[0] | {"colour": f"colour {number}"}
        answer(api.http.post(f"/v1/tasks/{task}/rows", json={"rows": [row]}))
        set_labels(api, task, {row["patient"]: None, f"p{number}": None})
        answer(api.http.delete(f"/v1/tasks/{task}/rows/p{1099 - number}"), 204)

    with run_server(server.folder, worker=False) as other, ThreadPoolExecutor(8) as pool:
        list(pool.map(edit, [server, other] * 8, range(16)))
    shown = answer(server.http.get(f"/v1/tasks/{task}"))
    assert (shown["rows"], shown["labelled"], len(shown["features"][2]["categories"])) == (1100, 1068, 18)
    unlabelled = answer(server.http.get(f"/v1/tasks/{task}/rows", params={"labelled": False}))["items"]
    colours = {row["id"]: row["values"]["colour"] for row in unlabelled[16:]}
    assert colours == {f"p{2000 + number}": f"colour {number}" for number in range(16)}
