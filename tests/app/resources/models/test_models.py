import numpy as np
import pytest

from core.methods.table import METHODS
from core.storage import load_model
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    make_rows,
    predict,
    refusal,
    stump,
    submit,
    train,
)

ENDS = [{"x": 0.05, "z": 0, "colour": "red"}, {"x": 0.95, "z": 0, "colour": "red"}]


@pytest.fixture(scope="module")
def tag(server):
    """Two sources with rows and one without."""
    tag = fresh_name()
    for seed in (2, 3):
        add_source(server, name=f"{tag}-open{seed}", rows=make_rows(80, seed), tags=[tag])
    add_source(server, name=f"{tag}-withheld", tags=[tag])
    return tag


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_describes_itself_and_serves(server, tag, method):
    name = train(server, add_task(server), None, method, tags=[tag], params={})
    model = answer(server.http.get(f"/v1/models/{name}"))
    assert (model["method"], model["version"], model["classes"]) == (method, 1, ["a", "b"])
    assert [feature["name"] for feature in model["features"]] == ["x", "z", "colour"]
    assert model["target_weight"] + sum(source["weight"] for source in model["sources"]) == pytest.approx(1)
    assert (model["evidence"]["rows"], model["evidence"]["verdict"]) == (20, model["verdict"])
    predicted = predict(server, name, ENDS, margins=True)
    assert predicted["labels"] == ["a", "b"]
    assert np.sum(predicted["probabilities"], axis=1) == pytest.approx(1)
    if METHODS[method].default_needs.source_rows:
        assert [source["name"] for source in model["skipped"]] == [f"{tag}-withheld"]
        assert model["solver"]["iterations"] > 0
        assert model["params"]["C"] > 0
        assert np.sign(predicted["margins"]).tolist() == [[-1], [1]]
        assert "rows" in refusal(server.http.get(f"/v1/models/{name}/export"), 409)
    else:
        assert "margins" not in predicted
        assert "no margins" in predicted["warnings"][0]


@pytest.mark.parametrize("method", METHODS)
def test_a_class_that_only_the_task_has(server, tag, method):
    rows = [row | {"y": label} for row, label in zip(make_rows(5), "aabbc", strict=True)]
    name = train(server, add_task(server, rows), None, method, tags=[tag], params={})
    assert predict(server, name, ENDS)["classes"] == ["a", "b", "c"]


@pytest.mark.parametrize("method", ["auto", "cdv", "cdv-cvm"])
@pytest.mark.parametrize("labels", [["a", "b"], ["a", "a"], [None, None]])
def test_a_site_that_has_just_begun(server, tag, method, labels):
    task = add_task(server, [row | {"y": label} for row, label in zip(ENDS, labels, strict=True)])
    name = train(server, task, None, method, tags=[tag], params={})
    assert answer(server.http.get(f"/v1/models/{name}"))["evidence"]["verdict"] == "unclear"
    assert predict(server, name, ENDS)["classes"] == ["a", "b"]


@pytest.mark.parametrize(
    ("method", "fields", "cause"),
    [
        ("boost", {}, "cdv-cvm"),
        ("stdt", {"params": {"C": 1}}, "params.C"),
        ("stdt", {"params": {"theta": 2}}, "params.theta"),
        ("stdt", {"params": [1]}, "params"),
        ("stdt", {"params": {"basis": "constituent"}}, "withheld"),
        ("cdv", {}, "withheld"),
    ],
)
def test_what_must_fail_is_refused_at_once(server, tag, method, fields, cause):
    name = fresh_name()
    assert cause in refusal(
        submit(server, add_task(server), [f"{tag}-withheld"], method, name=name, **fields), 422
    )
    assert answer(server.http.get("/v1/jobs", params={"model": name}))["items"] == []


def test_unknown_inputs(server, tag):
    assert "task" in refusal(submit(server, "absent", [f"{tag}-withheld"]), 404)
    assert "source" in refusal(submit(server, add_task(server), ["absent"]), 404)
    refusal(server.http.get("/v1/jobs/absent"), 404)


def test_a_model_outlives_its_task_and_sources(server):
    task, source = add_task(server), add_source(server)
    name = train(server, task, [source])
    for path in (f"/v1/tasks/{task}", f"/v1/sources/{source}"):
        answer(server.http.delete(path), 204)
    assert predict(server, name, ENDS)["labels"] == ["a", "b"]
    assert [item["name"] for item in answer(server.http.get(f"/v1/models?source={source}"))["items"]] == [
        name
    ]


def test_predictions_follow_versions_aliases_and_deletes_at_once(server):
    task, right, wrong = add_task(server), add_source(server), add_source(server, model=stump(cut=1))
    path = f"/v1/models/{(name := train(server, task, [right]))}"
    assert predict(server, name, ENDS)["labels"] == ["a", "b"]
    train(server, task, [wrong], name=name)
    assert predict(server, name, ENDS)["labels"] == ["a", "a"]
    for version in (1, 2):
        answer(server.http.put(f"{path}/aliases/live", json={"version": version}))
        assert predict(server, f"{name}@live", ENDS)["version"] == version
    assert [item["aliases"] for item in answer(server.http.get(f"{path}/versions"))["items"]] == [
        [],
        ["live"],
    ]
    assert [item["version"] for item in answer(server.http.get(f"/v1/models?source={right}@1"))["items"]] == [
        1
    ]
    assert [item["version"] for item in answer(server.http.get(f"/v1/models?task={task}"))["items"]] == [2]
    for reference in (path, f"{path}@2", f"{path}@live"):
        assert f"alias live points at {name}@2" in refusal(server.http.delete(reference), 409)
    answer(server.http.delete(f"{path}@live?force=true"), 204)
    assert predict(server, name, ENDS)["version"] == 1
    refusal(server.http.post(f"{path}@live/predict", json={"rows": ENDS}), 404)
    answer(server.http.delete(path), 204)
    refusal(server.http.post(f"{path}/predict", json={"rows": ENDS}), 404)


def test_the_order_of_uploads_changes_nothing(server):
    task, results = add_task(server), []
    for seeds in ([1, 2, 3], [3, 1, 2]):
        prefix = fresh_name()
        sources = [
            add_source(server, name=f"{prefix}{seed}", rows=make_rows(40, seed, seed / 4)) for seed in seeds
        ]
        results.append(predict(server, train(server, task, sources, "auto"), make_rows(9))["probabilities"])
    assert results[0] == results[1]


def test_an_export_predicts_what_the_service_does(server):
    name = train(server, add_task(server), [add_source(server, model=stump(cut)) for cut in (0.3, 0.6)])
    response = server.http.get(f"/v1/models/{name}/export")
    assert f"{name}-1.safetensors" in response.headers["content-disposition"]
    rows = make_rows(10)
    x = np.array([[row["x"], row["z"], 0] for row in rows])
    assert load_model(response.content).predict(x).tolist() == predict(server, name, rows)["probabilities"]


def test_a_source_that_the_model_holds_is_in_its_lineage_even_with_no_weight(server):
    source, other = add_source(server), add_source(server, model=stump(feature="z"))
    task = add_task(server, [{"x": 0.1, "z": 0, "y": "a"}, {"x": 0.1, "z": 1, "y": "b"}])
    model = train(server, task, [source, other], "auto")
    uses = answer(server.http.get(f"/v1/models/{model}"))["sources"]
    assert {use["name"]: use["weight"] > 1e-9 for use in uses} == {source: False, other: True}
    built = answer(server.http.get("/v1/models", params={"source": source}))["items"]
    assert [item["name"] for item in built] == [model]


def test_rows_of_a_class_that_their_model_lacks_are_left_out(server):
    rows = make_rows(40) + make_rows(10, classes=("c", "c"))
    body = {"name": fresh_name(), "model": stump(), "rows": rows, "label": "y"}
    source = answer(server.http.post("/v1/sources", json=body), 201)
    assert source["rows"] == 40
    assert "'c'. Their rows are left out." in " ".join(source["warnings"])
