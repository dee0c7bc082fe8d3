"""A column of scores as a source, and scores that only rank."""

import os

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from tests.support.registry import fresh_name
from treegraft_client import Client, JobError, ServiceError

CLASSES = ["well", "ill"]


def cases(size, seed):
    """The vendor knows what the task's own column hardly does."""
    random = np.random.default_rng(seed)
    z = 2 * random.normal(size=size)
    rows = pd.DataFrame(
        {"age": z / 9 + random.normal(size=size), "risk": expit(z), "points": np.exp(z).round(3)}
    )
    return rows.assign(
        y=np.where(random.random(size) < rows.risk, "ill", "well"), stay=20 + z + random.normal(size=size)
    )


ROWS, NEW = cases(60, 0), cases(400, 1)


@pytest.fixture(scope="module")
def client(server):
    with Client(server.url) as client:
        yield client


@pytest.fixture
def name():
    return fresh_name()


def task(client, column, label="y", rows=ROWS):
    target = "quantity" if label == "stay" else None
    return client.add_task(fresh_name(), rows[["age", column, label]], label=label, target=target)["name"]


def risks(client, model):
    answer = client.predict(model, NEW, extrapolate=True)
    return np.array(answer["probabilities"])[:, answer["classes"].index("ill")]


def skipped(client, task, source):
    with pytest.raises((ServiceError, JobError)) as refusal:
        client.train(fresh_name(), task, sources=[source])
    return str(refusal.value)


def test_a_score_is_the_tasks_own_column(client, name):
    assert client.add_source(name, score="risk", classes=CLASSES)["kind"] == "linear"
    np.testing.assert_allclose(np.array(client.predict_source(name, NEW)["probabilities"])[:, 0], NEW.risk)
    (scored,) = client.score(task(client, "risk"), sources=[name])["sources"]
    assert scored["performance"]["brier"] == pytest.approx(np.mean((ROWS.risk - (ROWS.y == "ill")) ** 2))
    assert "risk" in skipped(client, task(client, "points"), name)


def test_a_missing_score_is_typical_and_not_zero(client, name):
    client.add_source(name, score="risk", classes=CLASSES)
    rows = [{"risk": risk} for risk in (None, 0.3, 0.4, 0.9)]
    assert client.predict_source(name, rows)["probabilities"][0] == pytest.approx([0.4, 0.6])
    with pytest.raises(ServiceError, match="no row has it"):
        client.predict_source(name, rows[:1])


@pytest.mark.parametrize("method", ["auto", "recalibrate", "stdt"])
@pytest.mark.parametrize(("column", "link"), [("risk", None), ("points", "rank")])
def test_a_score_is_trained_on_served_and_exported(client, name, method, column, link):
    client.add_source(name, score=column, classes=CLASSES, link=link)
    model = client.train(name, task(client, column), method=method, sources=[name])
    assert [use["name"] for use in model["sources"]] == [name]
    assert np.abs(risks(client, name) - NEW.risk).mean() < np.abs(NEW.risk - 0.5).mean() / 2
    with pytest.raises(ServiceError, match=column):
        client.predict(name, NEW[["age"]])

    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    session = pytest.importorskip("onnxruntime").InferenceSession(client.export(name, format="onnx"))
    feed = {one.name: NEW[[one.name]].to_numpy().reshape(-1, *one.shape[1:]) for one in session.get_inputs()}
    (exported,) = session.run(["probabilities"], feed)
    np.testing.assert_allclose(exported[:, 0], risks(client, name), atol=1e-4)


def test_a_rank_keeps_its_order_beyond_the_tasks_rows(client, name):
    client.add_source(name, score="points", classes=CLASSES, link="rank")
    np.testing.assert_allclose(client.predict_source(name, NEW)["values"], NEW.points)
    client.train(name, task(client, "points"), method="recalibrate", sources=[name])
    assert NEW.points.max() > ROWS.points.max()
    assert (NEW.points.rank() == pd.Series(risks(client, name)).rank()).all()


def test_a_document_that_ranks_a_quantity(client, name):
    terms = [{"feature": "points", "coefficient": 3}]
    features = [{"name": "points", "type": "number"}]
    document = {
        "format": "treegraft/2",
        "target": "quantity",
        "features": features,
        "linear": {"terms": terms},
    }
    client.add_source(name, model=document | {"link": "rank"})
    assert client.source_document(name)["link"] == "rank"
    client.train(name, task(client, "points", "stay"), method="recalibrate", sources=[name])
    assert np.std(client.predict(name, NEW, extrapolate=True)["values"] - NEW.stay) < 1.2


def test_scores_that_cannot_serve_are_skipped(client, name):
    client.add_source(name, score="points", classes=CLASSES)
    assert "link=rank" in skipped(client, task(client, "points"), name)
    client.add_source(name, score="points", classes=CLASSES, link="rank")
    assert "only ranks" in skipped(client, task(client, "points", rows=ROWS.assign(y=None)), name)
    client.add_source(name, score="points", classes=CLASSES[::-1], link="rank")
    assert "other way round" in skipped(client, task(client, "points"), name)


def test_a_model_says_that_its_source_is_a_surrogate(client, name):
    client.add_source(name, NEW[["age", "points", "risk"]], prediction="risk", classes=CLASSES)
    model = client.train(name, task(client, "points"), method="recalibrate", sources=[name])
    assert model["sources"][0]["surrogate"] is True
