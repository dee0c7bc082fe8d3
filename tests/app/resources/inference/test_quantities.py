"""A quantity, from its upload to its predictions."""

import csv
import io

import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    make_rows,
    predict,
    refusal,
    set_labels,
    stump,
    submit,
    to_csv,
    train,
    with_ids,
)


def amounts(count, seed=0, offset=0.0):
    """`y` is about 10 x + `offset`."""
    noise = np.random.default_rng(seed).normal(0, 0.5, count).tolist()
    rows = make_rows(count, seed)
    return [row | {"y": 10 * row["x"] + offset + error} for row, error in zip(rows, noise, strict=True)]


NEW = amounts(200, seed=9, offset=5)
Y = np.array([row["y"] for row in NEW])


@pytest.fixture(scope="module")
def source(server):
    return add_source(server, rows=amounts(200), target="quantity")


@pytest.fixture(scope="module")
def task(server):
    return add_task(server, with_ids(amounts(30, seed=1, offset=5)), target="quantity", id="patient")


@pytest.fixture(scope="module")
def model(server, task, source):
    return train(server, task, [source], "auto", params={})


def evaluate(server, model, **fields):
    return server.http.post(f"/v1/models/{model}/evaluate", json={"rows": NEW} | fields)


def test_values_come_with_intervals_that_widen_with_the_level(server, model):
    usual, half = predict(server, model, NEW), predict(server, model, NEW, level=0.5)
    assert usual.keys() == {"model", "version", "values", "intervals", "level", "warnings"}
    assert (usual["level"], half["level"], usual["warnings"]) == (0.9, 0.5, [])
    assert root_mean_squared_error(Y, usual["values"]) < 0.8
    (low, high), (inner_low, inner_high) = np.array(usual["intervals"]).T, np.array(half["intervals"]).T
    assert (np.diff([low, inner_low, usual["values"], inner_high, high], axis=0) > 0).all()
    assert "needs 99 held-out labels" in predict(server, model, NEW[:1], level=0.99)["warnings"][0]
    assert "level" in refusal(evaluate(server, model, level=1 - 1e-16), 422)
    assert "beyond" in refusal(evaluate(server, model, rows=[NEW[0] | {"y": 1e300}]), 422)


def test_too_few_labels_for_a_level_give_no_intervals(server, model):
    assert predict(server, model, NEW[:2], level=0.99)["intervals"] is None
    figures = answer(evaluate(server, model, level=0.99))
    assert (figures["coverage"], figures["width"]) == (None, None)
    body, accept = {"rows": NEW[:2], "level": 0.99}, {"Accept": "text/csv"}
    table = server.http.post(f"/v1/models/{model}/predict", json=body, headers=accept).text
    assert [(row["low"], row["high"]) for row in csv.DictReader(io.StringIO(table))] == [("", "")] * 2
    inputs = [{"name": "rows", "shape": [2, 3], "datatype": "BYTES", "data": ["0.1", "0.2", "red"] * 2}]
    body = {"inputs": inputs, "parameters": {"level": 0.99}}
    interval = answer(server.http.post(f"/v2/models/{model}/infer", json=body))["outputs"][1]
    assert np.isnan(interval["data"]).tolist() == [True] * 4


def test_csv_and_v2_say_the_same(server, model):
    rows = with_ids(NEW[:3])
    said = predict(server, model, rows, level=0.8)
    headers = {"content-type": "text/csv", "accept": "text/csv"}
    text = server.http.post(f"/v1/models/{model}/predict?level=0.8", content=to_csv(rows), headers=headers)
    header, *lines = csv.reader(io.StringIO(text.text))
    assert (header, [line[0] for line in lines]) == (["id", "value", "low", "high"], said["ids"])
    assert np.allclose(np.array(lines)[:, 1:].astype(float), np.c_[said["values"], said["intervals"]])

    inputs = [
        {"name": name, "datatype": kind, "shape": [3], "data": [row[name] for row in rows]}
        for name, kind in (("x", "FP64"), ("z", "FP64"), ("colour", "BYTES"))
    ]
    request = {"inputs": inputs, "parameters": {"level": 0.8}}
    value, interval = answer(server.http.post(f"/v2/models/{model}/infer", json=request))["outputs"]
    assert (value["name"], value["shape"], value["data"]) == ("value", [3], said["values"])
    assert (interval["shape"], interval["data"]) == ([3, 2], np.ravel(said["intervals"]).tolist())
    outputs = answer(server.http.get(f"/v2/models/{model}"))["outputs"]
    assert [(one["name"], one["shape"]) for one in outputs] == [("value", [-1]), ("interval", [-1, 2])]
    wrong = server.http.post(f"/v2/models/{model}/infer", json=request | {"outputs": [{"name": "label"}]})
    assert "'value' and 'interval'" in answer(wrong, 400)["error"]


def test_evaluation_agrees_with_scikit_learn(server, model, task, source):
    other = train(server, task, [source], "stdt")
    found, said = (
        answer(evaluate(server, model, against=other, level=0.8)),
        predict(server, model, NEW, level=0.8),
    )
    low, high = np.array(said["intervals"]).T
    for key, measure in (("rmse", root_mean_squared_error), ("mae", mean_absolute_error), ("r2", r2_score)):
        assert found[key] == pytest.approx(measure(Y, said["values"]))
    assert found["coverage"] == ((low <= Y) & (high >= Y)).mean()
    against = found["against"]
    for key in ("rmse", "mae"):
        difference = against[f"{key}_difference"]
        assert difference["estimate"] == pytest.approx(found[key] - against[key])
        assert difference["low"] < difference["estimate"] < difference["high"] < 0  # stdt misses the offset


def test_the_model_shows_its_evidence_and_held_out_values(server, model):
    shown = answer(server.http.get(f"/v1/models/{model}"))
    evidence = shown["evidence"]
    assert (shown["target"], shown["classes"]) == ("quantity", [])
    gain = evidence["target_only"]["rmse"] ** 2 - evidence["model"]["rmse"] ** 2
    assert evidence["gain"]["estimate"] == pytest.approx(gain)
    assert evidence["sources_alone"]["rmse"] > 4
    items = answer(server.http.get(f"/v1/models/{model}/held-out"))["items"]
    error = root_mean_squared_error(*zip(*((item["label"], item["value"]) for item in items), strict=True))
    assert error == pytest.approx(evidence["model"]["rmse"])


def test_the_two_kinds_do_not_mix(server, model, task, source):
    classifier = add_source(server)
    scores = answer(server.http.post(f"/v1/tasks/{task}/scores", json={"sources": [source, classifier]}))
    assert [one["name"] for one in scores["sources"]] == [source]
    assert "quantity" in scores["skipped"][0]["reason"]
    assert "only classifies" in refusal(submit(server, task, [source], "cdv"), 422)
    assert "is for classes" in refusal(evaluate(server, model, positive="a"), 422)
    of_classes = train(server, add_task(server), [classifier])
    assert "'level' is for" in refusal(evaluate(server, of_classes, level=0.9), 422)
    assert "one predicts classes" in refusal(evaluate(server, model, against=of_classes), 422)
    upload = {"name": fresh_name(), "model": stump(), "target": "quantity"}
    assert "its model has target=classes" in refusal(server.http.post("/v1/sources", json=upload), 422)
    for kind in ("sources", "tasks"):
        upload = {"name": fresh_name(), "label": "y", "rows": NEW}
        assert "`target=quantity`" in refusal(server.http.post(f"/v1/{kind}", json=upload), 422)
        upload |= {"target": "quantity", "categorical": ["y"]}
        assert "`categorical` names" in refusal(server.http.post(f"/v1/{kind}", json=upload), 422)
    more = server.http.post(f"/v1/tasks/{task}/rows", json={"rows": NEW, "target": "classes"})
    assert "cannot change" in refusal(more, 422)


def test_units_apply_to_every_label_and_a_task_becomes_a_source(server):
    task = add_task(server, amounts(12), target="quantity", units={"y": {"times": 2, "plus": 1}})
    set_labels(server, task, {1: 3.25, 2: None, 3: "4.5"})
    items = answer(server.http.get(f"/v1/tasks/{task}/rows"))["items"]
    assert [item["label"] for item in items[:4]] == [3.25, None, 4.5, pytest.approx(amounts(12)[3]["y"])]
    path, far = f"/v1/tasks/{task}/labels", {"labels": [{"id": 4, "label": 1e7}]}
    assert "extrapolate" in refusal(server.http.patch(path, json=far), 422)
    assert "far outside" in answer(server.http.patch(path, json=far | {"extrapolate": True}))["warnings"][0]
    made = answer(server.http.post("/v1/sources", json={"name": fresh_name(), "task": task}), 201)
    assert (made["target"], made["rows"]) == ("quantity", 11)


def test_each_group_is_a_source_of_a_quantity(server):
    upload = {"name": fresh_name(), "label": "y", "rows": NEW, "target": "quantity", "split_by": "colour"}
    made = answer(server.http.post("/v1/sources", json=upload), 201)["items"]
    assert [(one["target"], one["rows"]) for one in made] == [("quantity", 100)] * 2
