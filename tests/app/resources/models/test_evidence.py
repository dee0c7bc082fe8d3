"""A task's `group` and `positive`, and the order of its rows, as they reach a model's evidence."""

import numpy as np

from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    make_rows,
    predict,
    refusal,
    train,
)


def trained(server, task, sources=(), method="auto"):
    return answer(server.http.get(f"/v1/models/{train(server, task, list(sources), method, params={})}"))


def test_a_patients_visits_are_held_out_together(server):
    rng = np.random.default_rng(0)
    rows = [
        {"patient": patient, "y": patient % 2}
        | dict(zip("uvwxz", values + rng.normal(0, 0.01, 5), strict=True))
        for patient, values in enumerate(rng.normal(size=(40, 5)))
        for _ in range(4)
    ]
    assert trained(server, add_task(server, rows, group="patient"))["evidence"]["model"]["auc"] < 0.7


def test_rows_that_arrive_in_another_order_give_the_same_evidence(server):
    rows = [row | {"y": "a"} if row["z"] > 1 else row for row in make_rows(30)]
    backwards, source = add_task(server, rows[:20:-1]), add_source(server)
    answer(server.http.post(f"/v1/tasks/{backwards}/rows", json={"rows": rows[20::-1]}))
    ours, theirs = (trained(server, task, [source]) for task in (add_task(server, rows), backwards))
    assert ours["evidence"] == theirs["evidence"]


def test_the_positive_class_serves_figures_and_thresholds(server):
    task = add_task(server, positive="a")
    assert answer(server.http.get(f"/v1/tasks/{task}"))["positive"] == "a"
    model = trained(server, task, [add_source(server)], "recalibrate")
    assert (model["positive"], model["evidence"]["positive"]) == ("a", "a")
    assert set(predict(server, model["name"], make_rows(9), threshold=0)["labels"]) == {"a"}
    changed = server.http.post(f"/v1/tasks/{task}/rows", json={"rows": make_rows(1), "positive": "b"})
    assert answer(changed)["positive"] == "b"


def test_the_positive_class_has_a_default_and_must_be_a_class(server):
    def post(rows, **fields):
        return server.http.post("/v1/tasks", json={"name": fresh_name(), "label": "y", "rows": rows} | fields)

    assert answer(post(make_rows(6, classes=("no", "yes"))), 201)["positive"] == "yes"
    assert answer(post(make_rows(6)), 201)["positive"] is None
    assert answer(post(make_rows(6, classes=("a", "a")), positive="b"), 201)["positive"] is None
    assert "'a', 'b'" in refusal(post(make_rows(6), positive="c"), 422)
    assert "is for classes" in refusal(post(make_rows(6, classes=(1, 2)), positive=1, target="quantity"), 422)
