"""Operating points, drift, and the counts of predicted rows."""

import json

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from typer.testing import CliRunner

from app.cli import cli
from tests.promises.test_stored_data import restored
from tests.support.databases import execute
from tests.support.keys import holder
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    make_rows,
    predict,
    refusal,
    to_csv,
    train,
)
from tests.support.servers import run_server, sqlite_url


def noisy(count, seed):
    """One label in six is the other class."""
    rows = make_rows(count, seed)
    return [row | {"y": "ab"[row["y"] == "a"]} if index % 6 == 0 else row for index, row in enumerate(rows)]


OWN, NEW = noisy(60, seed=1), noisy(200, seed=2)


@pytest.fixture(scope="module")
def owner(keyed):
    return holder(keyed, "train")


@pytest.fixture(scope="module")
def reader(keyed, owner):
    return holder(keyed, "predict", owner.owner)


@pytest.fixture(scope="module")
def models(owner):
    """The second has no held-out predictions, and the third a class of its own. Their task is gone."""
    task, source = add_task(owner, OWN), add_source(owner)
    first, second = train(owner, task, [source], "auto", params={}), train(owner, task, [source])
    wider = add_source(owner, rows=make_rows(40, seed=3) + make_rows(10, seed=4, classes=("0", "0")))
    third = train(owner, task, [source, wider], params={"theta": 1, "basis": "path"})
    answer(owner.http.delete(f"/v1/tasks/{task}"), 204)
    return first, second, third


def post(caller, model, route, rows=NEW, **fields):
    return caller.http.post(f"/v1/models/{model}/{route}", json={"rows": rows} | fields)


@pytest.mark.parametrize("aim", ["sensitivity", "specificity"])
def test_an_operating_point_is_the_threshold_that_is_used(reader, models, aim):
    model, _, other = models
    asked = {"positive": "b", aim: 0.7}
    said = predict(reader, model, NEW, **asked)
    point = said["operating_point"]
    assert point[aim]["low"] < point[aim]["estimate"] == pytest.approx(0.7)
    assert said["labels"] == predict(reader, model, NEW, positive="b", threshold=point["threshold"])["labels"]

    found = answer(post(reader, model, "evaluate", against=other, **asked))
    alone = answer(post(reader, other, "evaluate", **asked))
    assert (
        found["operating_point"] == point != alone["operating_point"] == found["against"]["operating_point"]
    )
    assert found["against"]["accuracy_difference"]["estimate"] == pytest.approx(
        found["accuracy"] - alone["accuracy"]
    )
    right = np.array(
        [(label == "b") == (row["y"] == "b") for label, row in zip(said["labels"], NEW, strict=True)]
    )
    side = np.array([(row["y"] == "b") == (aim == "sensitivity") for row in NEW])
    assert point[aim]["low"] < right[side].mean() < point[aim]["high"]

    url, csv = f"/v1/models/{model}/predict", {"accept": "text/csv"}
    headers = reader.http.post(url, json={"rows": NEW[:1]} | asked, headers=csv).headers
    assert json.loads(headers["Treegraft-Operating-Point"]) == point
    matrix = {"name": "all", "datatype": "BYTES", "shape": [1, 3], "data": ["0.5", "0", "red"]}
    inferred = reader.http.post(f"/v2/models/{model}/infer", json={"inputs": [matrix], "parameters": asked})
    assert json.loads(answer(inferred)["parameters"]["operating_point"]) == point


def test_an_operating_point_that_cannot_be_had(reader, models):
    model, bare, wider = models
    for name, fields, cause in (
        (model, {"sensitivity": 0.9}, "needs 'positive'"),
        (model, {"positive": "b", "sensitivity": 0.9, "threshold": 0.5}, "not both"),
        (model, {"positive": "b", "sensitivity": 1}, "less than 1"),
        (wider, {"positive": "0", "sensitivity": 0.9}, "no case"),
        (bare, {"positive": "b", "specificity": 0.9}, "held-out predictions"),
    ):
        assert cause in refusal(post(reader, name, "predict", **fields), 422)
    assert "too few" in predict(reader, model, NEW[:1], positive="b", sensitivity=0.99)["warnings"][0]


def test_drift_names_the_columns_that_changed(keyed, reader, models):
    same = answer(post(reader, models[0], "drift"))
    assert (same["drifted"], same["rows"], same["task_rows"]) == ([], 200, 60)
    moved = answer(
        post(reader, models[0], "drift", [row | {"x": row["x"] + 1, "colour": "green"} for row in NEW])
    )
    assert moved["drifted"] == ["x", "colour"]
    x, _, colour = moved["features"]
    assert (x["change"], x["out_of_range"], x["missing"], colour["unseen"]) == ("higher", 200, 0, 200)
    assert "few rows" in answer(post(reader, models[0], "drift", NEW[:1]))["warnings"][0]
    refusal(post(reader, models[0], "drift", []), 422)
    refusal(post(holder(keyed, "train"), models[0], "drift"), 404)


def counts(caller, model):
    families = text_string_to_metric_families(caller.http.get("/metrics").text)
    return {
        sample.labels.get("kind", "all"): sample.value
        for family in families
        for sample in family.samples
        if sample.labels.get("model") == model and sample.name.endswith("_total")
    }


def test_metrics_count_rows_for_those_who_see_the_model(keyed, owner, reader):
    model, usual = train(owner, add_task(owner, OWN), [add_source(owner)]), OWN[0]
    predict(reader, model, [usual])
    predict(reader, model, [usual | {"x": 7}])
    predict(reader, model, [usual | {"x": None, "z": None}, usual | {"colour": "green", "z": -9}, usual])
    expected = {"all": 5, "out_of_range": 2, "missing": 1, "unseen": 1}
    assert counts(reader, model) == counts(holder(keyed, "admin"), model) == expected
    for outsider in (holder(keyed, "train"), holder(keyed, "upload", owner.owner)):
        assert model not in outsider.http.get("/metrics").text
    answer(owner.http.delete(f"/v1/models/{model}"), 204)
    assert counts(reader, model) == {}


def test_the_command_line(owner, models, tmp_path):
    (table := tmp_path / "rows.csv").write_bytes(to_csv([row | {"z": row["z"] + 9} for row in NEW]))

    def run(command, *flags):
        arguments = [command, models[0], str(table), "--url", owner.url, "--key", owner.key, *flags]
        return CliRunner().invoke(cli, arguments, catch_exceptions=False).stdout

    assert run("drift").endswith("Drifted: z\n")
    assert "expect a sensitivity of 0.70 (" in run("evaluate", "--positive", "b", "--sensitivity", "0.7")


@pytest.mark.parametrize("task_remains", [True, False])
def test_a_model_of_the_first_release_is_compared_with_its_task_at_the_upgrade(task_remains, tmp_path):
    stored = restored("0.1.0", url := sqlite_url(tmp_path), tmp_path)
    if not task_remains:
        execute(url, "UPDATE tasks SET name = 'another'")
    with run_server(tmp_path, database_url=url, worker=False) as api:
        api.http.headers["Authorization"] = f"Bearer {stored['key']}"
        response = post(api, "auto", "drift", [row | {"x": 2} for row in NEW])
        if task_remains:
            assert answer(response)["drifted"] == ["x"]
        else:
            assert "Train it again" in refusal(response, 409)
