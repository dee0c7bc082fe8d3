"""The client against a real service."""

import datetime
import io
import json
import pickle
from unittest.mock import ANY

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline

from tests.client.generate_types import generate
from tests.support.events import EVENT, cox_document, make_patients, true_risks
from tests.support.pipelines import NUMBERS, classifier, patients, usual_steps
from treegraft_client import BadArgument, Client, ServiceError, answers, tree_document


def labelled(seed, size=60):
    rows, labels = patients(seed, size)
    return rows.assign(outcome=labels)


def assert_typed(answer, kind):
    assert kind.__required_keys__ <= answer.keys()


def test_a_pipeline_is_served_and_no_source_row_is_sent(relay, name):
    rows, labels = patients(size=400)
    rows["trace"] = np.random.default_rng(0).lognormal(-7, 1, 400)  # each value is then found in one row only
    forest = RandomForestClassifier(5, min_samples_leaf=5, random_state=0)
    pipeline = make_pipeline(usual_steps(), forest).fit(rows, labels)
    client = Client(relay.url)

    source = client.add_source(name, model=pipeline)
    (upload,) = relay.seen
    assert json.loads(upload.body) == {"name": name, "model": tree_document(pipeline), "check": ANY}
    assert not [value for value in rows.trace if repr(value).encode() in upload.body]
    assert source["data"] == "withheld"

    client.add_task(name, labelled(1), label="outcome", categorical=["site"])
    model = client.train(name, name, method="stdt", sources=[name])
    new, _ = patients(2)
    new.loc[0, "ward"] = "cellar"
    predicted = client.predict(name, new)
    assert model["sources"][0]["weight"] == 1
    np.testing.assert_allclose(predicted["probabilities"], pipeline.predict_proba(new), atol=1e-9)
    assert "cellar" in " ".join(predicted["warnings"])


def test_the_life_of_a_model(client, name):
    rows = pd.concat([labelled(1).assign(clinic="a"), labelled(2).assign(clinic="b")])
    sources = client.add_sources(name, rows, label="outcome", split_by="clinic")
    assert [source["name"] for source in client.sources(tag=name)] == [f"{name}-a", f"{name}-b"]
    client.set_source_alias(f"{name}-a", "best", 1)
    assert client.source_document(f"{name}-a@best")["classes"] == ["ill", "well"]
    client.drop_source_alias(f"{name}-a", "best")
    assert client.source_versions(f"{name}-a")[0]["aliases"] == []

    client.add_task(name, labelled(3, 10), label="outcome")
    assert client.add_rows(name, labelled(4, 5))["rows"] == 15
    assert client.replace_rows(name, labelled(5, 20))["rows"] == 20
    assert name in [task["name"] for task in client.tasks()]
    scores = client.score(name, tags=[name], exclude=[f"{name}-b"], basis="path")
    assert [(source["name"], source["basis"]) for source in scores["sources"]] == [(f"{name}-a", "path")]

    seen = []
    quick = {"evaluate": False}
    first = client.train(name, name, method="stdt", tags=[name], params=quick, progress=seen.append)
    second = client.train(name, name, method="cdv", tags=[name], params=quick | {"C": 2})
    assert (first["version"], second["version"], second["params"]["C"]) == (1, 2, 2)
    assert client.cancel(seen[-1]["id"])["state"] == "succeeded"
    assert len(client.jobs(model=name)) == len(client.model_versions(name)) == 2
    assert [model["version"] for model in client.models(task=name)] == [2]

    client.set_model_alias(name, "live", 1)
    new = labelled(6)
    predicted = client.predict(name, new, margins=True, positive="ill", threshold=0)
    assert (set(predicted["labels"]), len(predicted["margins"])) == ({"ill"}, 60)
    evaluation = client.evaluate(f"{name}@live", new, against=name)
    assert evaluation["accuracy"] == pytest.approx(
        (new.outcome == client.predict(f"{name}@1", new)["labels"]).mean()
    )
    assert client.export(f"{name}@1")[8:9] == b"{"

    assert_typed(sources[0], answers.Source)
    assert_typed(client.task(name), answers.Task)
    assert_typed(scores, answers.Scores)
    assert_typed(scores["sources"][0], answers.Scored)
    assert_typed(seen[-1], answers.Job)
    assert_typed(second, answers.Model)
    assert_typed(predicted, answers.Predictions)
    assert_typed(evaluation, answers.Evaluation)
    assert_typed(evaluation["against"], answers.Comparison)

    client.drop_model_alias(name, "live")
    client.delete_model(name)
    client.delete_task(name)
    client.delete_source(f"{name}-a")
    for find, gone in [(client.model, name), (client.task, name), (client.source, f"{name}-a")]:
        with pytest.raises(ServiceError, match=name):
            find(gone)


def test_a_time_to_an_event(client, name):
    rows = pd.DataFrame(patients := make_patients(80))
    client.add_source(name, model=cox_document())
    predicted = client.predict_source(name, rows, horizon=5)
    assert np.array(predicted["probabilities"])[:, 1] == pytest.approx(true_risks(patients))
    assert client.add_source(name, rows, **EVENT)["target"] == "event"

    assert client.add_task(name, rows.reset_index(), id="index", horizon=5, **EVENT)["horizon"] == 5
    later = rows[:2].assign(died=[True, False], years=[9.5, 12])
    client.set_labels(name, later.died, times=later.years[::-1])
    assert [(row["label"], row["time"]) for row in client.rows(name)[:2]] == [(True, 9.5), (False, 12)]


def test_every_kind_of_table_gives_one_task(client, name, tmp_path):
    day = datetime.date(2024, 1, 31)
    rows = [
        {"n": 1, "read": "é", "day": day, "flag": True, "y": 1},
        {"n": None, "read": None, "day": None, "flag": None, "y": 0},
        {"n": 3, "read": "a,b", "day": day + datetime.timedelta(2), "flag": False, "y": 1},
    ]
    frame = pd.DataFrame(rows).astype(
        {"n": "Int64", "read": "category", "day": "datetime64[ns]", "flag": "boolean"}
    )
    text = frame.to_csv(index=False).lower()
    (tmp_path / "rows.csv").write_text(text, encoding="utf-8")
    numpy_rows = [rows[0] | {"n": np.float32(1), "day": np.datetime64(day), "flag": np.True_}, *rows[1:]]
    tables = [rows, iter(numpy_rows), frame, pl.DataFrame(rows), text.encode(), io.StringIO(text)]
    tables += [tmp_path / "rows.csv", str(tmp_path / "rows.csv")]
    tasks = [
        client.add_task(f"{name}-{i}", table, label="y", label_map={np.int64(0): "no", 1: "yes"})
        for i, table in enumerate(tables)
    ]
    assert tasks[0]["features"][3]["categories"] == [False, True]
    for task in tasks:
        *others, flag = task["features"]
        assert (task["rows"], others, task["classes"]) == (3, tasks[0]["features"][:3], ["no", "yes"])
        assert flag["categories"] in ([False, True], ["false", "true"])


def test_models_come_as_objects_documents_and_files(client, name):
    rows = labelled(0)[[*NUMBERS, "outcome"]]
    tree = classifier(0).fit(rows[NUMBERS].to_numpy(), rows.outcome)
    document = tree_document(tree, NUMBERS)
    headless = rows.to_csv(index=False, header=False).encode()
    for model, data, columns in [
        (tree, None, NUMBERS),
        (tree, rows, NUMBERS),
        (tree, headless, list(rows)),
        (document, rows.to_csv(index=False).encode(), None),
        (skops.io.dumps(tree), None, NUMBERS),
        (json.dumps(document).encode(), rows, None),
    ]:
        label = None if data is None else "outcome"
        source = client.add_source(name, data, label=label, model=model, columns=columns, tags=["a b"])
        assert (source["rows"], source["tags"]) == (None if data is None else 60, ["a b"])
        assert client.source_document(name) == document
    numbered = rows.to_csv(header=False).encode()
    client.add_source(name, numbered, label="outcome", model=tree, columns=["id", *rows], ignore=["id"])
    assert client.source_document(name) == document
    with pytest.raises(ServiceError, match="skops") as raised:
        client.add_source(name, model=pickle.dumps(tree))
    assert raised.value.status == 415


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"x": [1, np.inf]}), "Column 'x', row 2: an infinite"),
        (pd.DataFrame({"x": [1] * 98 + [np.inf]}), "Column 'x', row 99: an infinite"),
        (pd.DataFrame({"x": [1] * 98 + [[1]]}), "Column 'x', row 99: a list"),
        ([{"x": [1]}], "Column 'x', row 1: a list"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), "more than one column named 'x'"),
        (np.zeros((2, 2)), "match by name"),
        ({"x": [1, 2]}, "a dictionary for each row"),
    ],
)
def test_a_table_that_cannot_be_sent(client, table, message):
    with pytest.raises(BadArgument, match=message):
        client.predict("any", table)


def test_the_types_follow_the_service():
    for path, text in generate().items():
        assert path.read_text(encoding="utf-8") == text, "Run `make client-types`."
