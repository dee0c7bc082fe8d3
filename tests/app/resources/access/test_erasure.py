"""Erasing a task's row, and the models and receipts that may contain it."""

from tests.support.databases import execute
from tests.support.keys import holder
from tests.support.registry import add_source, add_task, answer, fresh_name, make_rows, refusal, submit, train
from tests.support.servers import database_url

SVM = {"evaluate": False, "C": 1, "coupling": 1, "kernel": "rbf", "kernel_gamma": 1}


def erase(server, task, row, **query):
    return server.http.delete(f"/v1/tasks/{task}/rows/{row}", params=query)


def test_the_caller_chooses_what_becomes_of_the_models_that_contain_the_row(server):
    rows = make_rows(20, seed=1)
    task, source = (
        add_task(server, [rows[0] | {"y": None}, *rows[1:]]),
        add_source(server, rows=make_rows(30)),
    )
    svm, tree = train(server, task, [source], "cdv", params=SVM), train(server, task, [source])
    answer(server.http.put(f"/v1/models/{svm}/aliases/live", json={"version": 1}))
    answer(server.http.post(f"/v1/tasks/{task}/rows", json={"rows": make_rows(1)}))
    for row in (1, 21):  # it had no label, and it came later
        answer(erase(server, task, row), 204)

    detail = refusal(erase(server, task, 2), 409)
    assert f"{svm}@1" in detail
    assert tree not in detail
    answer(erase(server, task, 2, models=False), 204)
    answer(server.http.get(f"/v1/models/{svm}@live"))

    # The same rows again get new numbers, and the model still contains them.
    answer(server.http.put(f"/v1/tasks/{task}/rows", json={"rows": rows[2:]}))
    row = answer(server.http.get(f"/v1/tasks/{task}/rows"))["items"][0]["id"]
    refusal(erase(server, task, row), 409)
    answer(erase(server, task, row, models=True), 204)
    assert [server.http.get(f"/v1/models/{model}").status_code for model in (svm, tree)] == [404, 200]


def test_a_job_that_would_keep_the_row_counts_too(stalled):
    site = holder(stalled, "train")
    task, source = add_task(site), add_source(site, rows=make_rows(30))
    svm, tree = (answer(submit(site, task, [source], method), 202) for method in ("cdv", "stdt"))
    assert svm["model"]["name"] in refusal(erase(site, task, 1), 409)
    answer(erase(site, task, 1, models=True), 204)
    assert [answer(site.http.get(f"/v1/jobs/{job['id']}"))["state"] for job in (svm, tree)] == [
        "failed",
        "queued",
    ]


def test_receipts_keep_nothing_that_was_erased_or_deleted(server):
    name, rare, common = fresh_name(), fresh_name(), fresh_name()
    rows = [row | {"colour": common} for row in make_rows(20)]

    def send(key, path, **body):
        return server.http.post(f"/v1/{path}", json=body, headers={"Idempotency-Key": name + key})

    def is_kept(word):
        return word in str(execute(database_url(server.folder), "SELECT result FROM receipts"))

    answer(send("task", "tasks", name=name, label="y", rows=rows), 201)
    answer(send("rows", f"tasks/{name}/rows", rows=[rows[0] | {"colour": rare}]))
    assert is_kept(rare)
    answer(erase(server, name, 21), 204)
    assert not is_kept(rare)
    # A late retry does not bring the row back.
    assert answer(send("rows", f"tasks/{name}/rows", rows=[rows[0] | {"colour": rare}]))["rows"] == 20
    assert is_kept(common)
    answer(server.http.delete(f"/v1/tasks/{name}"), 204)
    assert not is_kept(common)

    for word in (rare, common):
        answer(send(word, "sources", name=name, label="y", rows=make_rows(20), description=word), 201)
    answer(server.http.delete(f"/v1/sources/{name}@1"), 204)
    assert (is_kept(rare), is_kept(common)) == (False, True)
