import json

import numpy as np
import pytest
from typer.testing import CliRunner

from app.cli import cli
from core.methods.table import METHODS
from tests.app.resources.pages import gallery
from tests.support.keys import holder, share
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
)
from treegraft_client import Client

ROWS = [{"x": 0.9, "z": None, "colour": "green"}, {"x": 0.1, "z": 2, "colour": "red"}]


def explain(server, model, rows=ROWS, **fields):
    return server.http.post(f"/v1/models/{model}/explain", json={"rows": rows, **fields})


def assert_adds_up(explained, predicted):
    for row, probabilities in zip(explained["explanations"], predicted["probabilities"], strict=True):
        assert row["probabilities"] == probabilities
        for listed, rest in (("sources", "task"), ("features", "other_features")):
            terms = [explained["base"], row[rest], *(item["contribution"] for item in row[listed])]
            np.testing.assert_allclose(np.sum(terms, axis=0), probabilities, rtol=0, atol=1e-12)
    assert [row["label"] for row in explained["explanations"]] == predicted["labels"]
    assert explained["warnings"] == predicted["warnings"]


@pytest.fixture(scope="module")
def model(server):
    return train(server, add_task(server), [add_source(server)])


@pytest.mark.parametrize("method", METHODS)
def test_a_model_explains_and_reports_after_its_task_and_sources_are_gone(server, method):
    task, sources = add_task(server), [add_source(server, rows=make_rows(60, seed)) for seed in (2, 3)]
    model = train(server, task, sources, method)
    before = server.http.get(f"/v1/models/{model}/report").text
    for path in (f"tasks/{task}", *(f"sources/{source}" for source in sources)):
        answer(server.http.delete(f"/v1/{path}"), 204)
    assert server.http.get(f"/v1/models/{model}/report").text == before
    assert "at most" in before

    for top, count in ((None, 3), (1, 1), (0, 0)):
        explained = answer(explain(server, model, top=top))
        assert_adds_up(explained, predict(server, model, ROWS))
        listed = [feature["name"] for feature in explained["explanations"][0]["features"]]
        assert (len(listed), listed[:1]) == (count, ["x"][:count])
    assert predict(server, model, [explained["baseline"]])["probabilities"] == [explained["base"]]


def test_a_stump_in_full(server, model):
    explained = answer(explain(server, model))
    assert (explained["baseline"]["x"], explained["base"]) == (0.475, [1, 0])
    (source,) = explained["explanations"][0]["sources"]
    assert source["contribution"] == [-1, 1]
    assert source["rule"].items() >= {"text": "x > 0.5", "label": "b", "agreeing": 1, "rows": 50}.items()


def test_a_quantity_has_one_output(server):
    model = gallery.quantity(server)
    explained, values = answer(explain(server, model)), predict(server, model, ROWS)["values"]
    for row, value in zip(explained["explanations"], values, strict=True):
        assert row["value"] == value
        for listed, rest in (("sources", "task"), ("features", "other_features")):
            terms = [explained["base"], row[rest], *(item["contribution"] for item in row[listed])]
            assert np.sum(terms, axis=0) == pytest.approx([value], rel=1e-12)


@pytest.mark.parametrize("make", [gallery.linear, gallery.boosted])
def test_a_source_with_no_single_tree_contributes_and_has_no_rule(server, make):
    model = make(server)
    explained = answer(explain(server, model))
    assert_adds_up(explained, predict(server, model, ROWS))
    (source,) = explained["explanations"][0]["sources"]
    assert source["contribution"][1] > 0.4
    assert source["rule"] is None


@pytest.mark.parametrize(("size", "rows"), [({}, None), ({"rows": 400}, None), ({"rows": 4}, 3)])
def test_no_count_of_rows_is_made_up_from_covers(server, size, rows):
    document = stump() | {"format": "treegraft/2"} | size
    document["trees"][0]["nodes"][1:] = {"value": 0.1, "cover": 1}, {"value": 0.9, "cover": 3}
    model = train(server, add_task(server), [add_source(server, model=document)])
    assert answer(explain(server, model))["explanations"][0]["sources"][0]["rule"]["rows"] == rows
    assert ("90% of" in server.http.get(f"/v1/models/{model}/report").text) == bool(rows)


def test_a_rule_spells_dates(server):
    explained = answer(explain(server, gallery.awkward_questions(server), [{"seen": "2024-01-15"}]))
    assert explained["explanations"][0]["sources"][0]["rule"]["text"] == "seen ≤ 2024-01-15"


def test_refusals(server, model):
    assert len(answer(explain(server, model, ROWS * 500))["explanations"]) == 1000
    assert "send the first 1,000" in refusal(explain(server, model, ROWS * 501), 413)
    assert "top" in refusal(explain(server, model, top=-1), 422)
    assert "'x'" in refusal(explain(server, model, [ROWS[1] | {"x": "12 kg"}]), 422)
    assert (
        explain(server, model, []).status_code
        == server.http.post(f"/v1/models/{model}/predict", json={"rows": []}).status_code
    )
    refusal(explain(server, "nothing"), 404)
    refusal(server.http.get(f"/v1/models/{model}@9/report"), 404)


def test_the_client_and_the_commands(server, model, tmp_path):
    explained, page = answer(explain(server, model)), server.http.get(f"/v1/models/{model}/report").text
    with Client(server.url) as client:
        assert client.explain(model, ROWS) == explained
        assert client.explain(model, ROWS, top=1) == answer(explain(server, model, top=1))
        assert client.report(model) == page

    def run(*arguments):
        ran = CliRunner().invoke(cli, list(map(str, arguments)), env={"TREEGRAFT_URL": server.url})
        assert ran.exit_code == 0, ran.output
        return ran.stdout

    (table := tmp_path / "rows.csv").write_bytes(to_csv(ROWS))
    assert json.loads(run("explain", model, table))["explanations"] == explained["explanations"]
    assert len(json.loads(run("explain", model, table, "--top", 1))["explanations"][0]["features"]) == 1
    run("models", "report", model, "-o", tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == page


def test_a_rule_is_only_for_those_who_may_see_the_tree(keyed):
    site, trainer = holder(keyed, "upload"), holder(keyed, "train")
    theirs, own = add_source(site, use=[trainer.owner]), add_source(trainer)
    model = train(trainer, add_task(trainer), [theirs, own])

    def ruled():
        sources = answer(explain(trainer, model))["explanations"][0]["sources"]
        assert len(sources) == 2
        return {source["name"] for source in sources if source["rule"]}

    assert ruled() == {own}
    share(site, theirs, rows=["*"])
    assert ruled() == {own}
    share(site, theirs, model=[trainer.owner])
    assert ruled() == {own, theirs}
    answer(site.http.delete(f"/v1/sources/{theirs}"), 204)
    assert ruled() == {own}
