import csv
import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.registry import (
    add_source,
    add_task,
    answer,
    make_rows,
    predict,
    refusal,
    stump,
    to_csv,
    train,
    with_ids,
)

ROW = {"x": 0.4, "z": 1, "colour": "red"}


@pytest.fixture(scope="module")
def model(server):
    """The chance of b is 0 up to x = 0.3, then a half, and 1 above 0.7."""
    sources = [add_source(server, model=stump(cut)) for cut in (0.3, 0.7)]
    return train(server, add_task(server), sources)


@pytest.fixture
def post(server, model):
    return lambda route="predict", **request: server.http.post(f"/v1/models/{model}/{route}", **request)


def test_every_way_of_sending_rows_gives_one_answer(server, model, post):
    rows = make_rows(2000)
    expected = predict(server, model, rows)
    assert list(expected) == ["model", "version", "classes", "labels", "probabilities", "warnings"]
    assert answer(post(files={"data": to_csv(rows)})) == expected
    assert answer(post(content=to_csv(rows), headers={"content-type": "text/csv; charset=utf-8"})) == expected
    packed = gzip.compress(json.dumps({"rows": rows}).encode())
    assert answer(post(content=packed, headers={"content-encoding": "gzip"})) == expected
    headless = to_csv(rows).partition(b"\n")[2]
    assert answer(post(files={"data": headless}, data={"columns": "x,z,colour,y"})) == expected
    for count in (1, 20):
        assert predict(server, model, rows[:count])["probabilities"] == expected["probabilities"][:count]


def test_callers_at_once_get_their_own_rows_answers(server, model):
    rows = make_rows(200)
    with ThreadPoolExecutor(8) as callers:
        found = list(callers.map(lambda row: predict(server, model, [row])["probabilities"][0], rows))
    assert found == predict(server, model, rows)["probabilities"]


@pytest.mark.parametrize(
    "row", [{"Colour": "RED", " Z ": 1.0, "X": "0.4"}, ROW | {"extra": "ignored"}, ROW | {"z": None}]
)
def test_spellings_of_a_row(server, model, row):
    assert predict(server, model, [row])["probabilities"] == predict(server, model, [ROW])["probabilities"]


def test_an_unseen_category_gives_a_warning(server, model, post):
    rows = [ROW | {"colour": "grün\n"}]
    assert "grün" in predict(server, model, rows)["warnings"][0]
    in_csv = post(json={"rows": rows}, headers={"accept": "text/csv"})
    assert "grün" in json.loads(in_csv.headers["treegraft-warnings"])[0]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"rows": [{"x": 1, "colour": "red"}]}', "z"),
        ('{"rows": [{"x": "12 kg", "z": 1, "colour": "red"}]}', "12 kg"),
        ('{"rows": [{"x": [1], "z": 1, "colour": "red"}]}', "x"),
        *[(f'{{"rows": [{{"x": {number}}}]}}', "null") for number in ("NaN", "Infinity", "1e999")],
        ('{"rows": [', "not valid"),
        ('{"rows": {"x": 1}}', "list of objects"),
        ("[]", "object"),
        ("", "no table"),
        ('{"rows": [], "treshold": 0.1}', "treshold"),
    ],
)
def test_bad_rows(post, body, cause):
    assert cause in refusal(post(content=body, headers={"content-type": "application/json"}), 422)


@pytest.mark.parametrize("classes", [(-1, 1), (False, True), ("01", "1"), ("e", "é"), (0.5, 1.5)])
def test_labels_come_back_as_they_were_sent(server, classes):
    rows = make_rows(30, classes=classes)
    model = train(server, add_task(server, rows), [add_source(server, rows=rows)])
    labels = predict(server, model, [ROW | {"x": 0}, ROW | {"x": 1}])["labels"]
    assert json.dumps(labels) == json.dumps(classes)


def test_a_csv_answer_keeps_formulas_as_text(server):
    classes = ("<script>", "=1+1")
    model = train(
        server,
        add_task(server, make_rows(9, classes=classes)),
        [add_source(server, model=stump(0.2, classes))],
    )
    response = server.http.post(
        f"/v1/models/{model}/predict", json={"rows": [ROW]}, headers={"accept": "text/csv"}
    )
    header, row = csv.reader(response.content.decode("utf-8-sig").splitlines())
    assert header == ["label", "probability_<script>", "probability_=1+1"]
    assert (row[0], float(row[2])) == ("'=1+1", 1)
    assert response.headers["treegraft-model"] == f"{model}@1"


def test_a_model_applies_its_tasks_options(server):
    rows = [{"Wert": row["x"], "id": index, "y": row["y"] == "b"} for index, row in enumerate(make_rows(20))]
    options = {
        "rename": {"Wert": "x"},
        "ignore": ["id"],
        "missing_values": [-999],
        "label_map": {"false": "a", "true": "b"},
    }
    model = train(server, add_task(server, rows, **options), [add_source(server, model=stump(0.7))])
    said = predict(server, model, [{"Wert": 0.1}, {"Wert": 0.9}, {"Wert": 9}, {"Wert": -999}, {"Wert": None}])
    assert said["labels"][:3] == ["a", "b", "b"]
    assert said["probabilities"][3] == said["probabilities"][4]
    later = [row | {"Wert": row["Wert"] + 0.001} for row in rows]
    assert answer(server.http.post(f"/v1/models/{model}/evaluate", json={"rows": later}))["accuracy"] == 0.8


def test_a_threshold_moves_the_labels_and_not_the_probabilities(server, model, post):
    rows = [ROW | {"x": x} for x in (0.1, 0.5, 0.9)]
    eager = predict(server, model, rows, positive="b", threshold=0.2)
    wary = answer(post(json={"rows": rows, "positive": "b", "threshold": 0.8}))
    assert (eager["labels"], wary["labels"]) == (["a", "b", "b"], ["a", "a", "b"])
    assert eager["probabilities"] == wary["probabilities"]
    assert "'a', 'b'" in refusal(post(json={"rows": rows, "positive": "c"}), 422)
    assert "positive" in refusal(post(json={"rows": rows, "threshold": 0.1}), 422)
    assert "threshold" in refusal(
        post(json={"rows": rows}, params={"positive": "b", "threshold": "nan"}), 422
    )


def test_evaluate_against_another_model(server, post):
    task = add_task(server, [row | {"y": row["y"].replace("b", "c")} for row in make_rows(20)])
    other = train(server, task, [add_source(server, model=stump(0.5, ("a", "c")))])
    rows = [*make_rows(100), ROW | {"y": None}]
    fields = {"against": other, "positive": "b", "threshold": "0.2"}
    result = answer(post("evaluate", files={"data": to_csv(rows)}, data=fields))
    assert (result["rows"], result["classes"], result["accuracy"]) == (100, ["a", "b", "c"], 0.8)
    assert result["auc"] == pytest.approx(0.92)
    assert result["confusion"] == [[30, 20, 0], [0, 50, 0], [0, 0, 0]]
    assert (result["by_class"][1]["precision"], result["by_class"][1]["recall"]) == (pytest.approx(5 / 7), 1)
    assert (result["against"]["model"], result["against"]["accuracy"]) == (other, 0.5)
    difference = result["against"]["accuracy_difference"]
    assert 0 < difference["low"] < difference["estimate"] == pytest.approx(0.3)


def test_evaluate_needs_labels_that_the_model_knows(post):
    assert "y" in refusal(post("evaluate", json={"rows": [ROW]}), 422)
    assert "No row has a label" in refusal(post("evaluate", json={"rows": [ROW | {"y": None}]}), 422)
    assert "label_map" in refusal(post("evaluate", json={"rows": [ROW | {"y": 1}]}), 422)
    assert answer(post("evaluate", json={"rows": [ROW | {"truth": "a"}], "label": "truth"}))["auc"] is None
    refusal(post("evaluate", json={"rows": make_rows(4), "against": "absent"}), 404)


@pytest.mark.parametrize("name", ["absent", "a%00b", "a@", "a@%C2%B2", "x" * 300])
def test_unknown_models(server, name):
    refusal(server.http.post(f"/v1/models/{name}/predict", json={"rows": [ROW]}), 404)


def test_remembered_options_give_the_first_answer_again_and_never_those_of_another_request(server):
    """The first request with some options is prepared in a thread, and later ones take the quick path."""
    model = train(
        server, add_task(server, with_ids(make_rows(40)), id="patient"), [], "auto", params={"evaluate": True}
    )
    rows = with_ids(make_rows(3, seed=1))
    options = [{}, {"margins": True}, {"units": {"x": {"times": 0.5}}}, {"positive": "b", "sensitivity": 0.9}]
    options += [{"positive": "b", "threshold": threshold} for threshold in (0, 1)]

    def ask(given):
        return answer(server.http.post(f"/v1/models/{model}/predict", json={"rows": rows} | given))

    first = list(map(ask, options))
    assert len({repr(found) for found in first}) >= 5
    assert first[0]["ids"] == [row["patient"] for row in rows]
    with ThreadPoolExecutor(6) as pool:
        for found, expected in zip(pool.map(ask, options * 5), first * 5, strict=True):
            np.testing.assert_allclose(found["probabilities"], expected["probabilities"], atol=1e-6)
            assert found | {"probabilities": None} == expected | {"probabilities": None}
    both = {"rows": rows, "data": "x"}
    refusal(server.http.post(f"/v1/models/{model}/predict", json=both), 422)
