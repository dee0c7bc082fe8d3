import pytest

from tests.support.keys import holder
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    make_rows,
    refusal,
    set_labels,
    train,
    with_ids,
)
from tests.support.runtime import metadata, open_onnx

ROWS = with_ids(make_rows(60))
LABELS = {row["patient"]: row["y"] for row in ROWS}


def begin(site, labelled=10):
    task = add_task(site, ROWS[:labelled] + [row | {"y": None} for row in ROWS[labelled:]], id="patient")
    return task, train(site, task, [add_source(site)], "auto", params={})


def ask(site, model, **body):
    return site.http.post(f"/v1/models/{model}/suggestions", json=body)


def test_a_model_of_suggested_rows_withholds_its_rates_and_says_why(server):
    task, model = begin(server)
    assert answer(server.http.get(f"/v1/models/{model}"))["evidence"]["model"]["auc"] > 0.5
    ids = answer(ask(server, model, count=15))["ids"]
    assert len(set(ids)) == 15
    assert set(ids) <= set(list(LABELS)[10:])
    assert answer(ask(server, model, count=5))["ids"] == ids[:5]

    set_labels(server, task, {row_id: LABELS[row_id] for row_id in ids})
    assert not set(answer(ask(server, model))["ids"]) & set(ids)
    shown = answer(server.http.get(f"/v1/models/{train(server, task, [], 'auto', params={})}"))
    assert shown["evidence"]["model"]["auc"] is None
    assert "15 of the 25 labelled rows were chosen by active learning" in " ".join(shown["warnings"])
    aim = {"rows": ROWS[:1], "positive": LABELS["p0"], "sensitivity": 0.8}
    point = answer(server.http.post(f"/v1/models/{shown['name']}/predict", json=aim))["operating_point"]
    assert (point["sensitivity"], point["specificity"]) == (None, None)
    exported = server.http.get(f"/v1/models/{shown['name']}/export", params={"format": "onnx"}).content
    assert "were chosen by active learning" in metadata(open_onnx(exported))["warnings"][0]


def test_suggestions_that_were_not_followed_change_nothing(server):
    task, model = begin(server)
    answer(ask(server, model, count=30))
    shown = answer(server.http.get(f"/v1/models/{train(server, task, [], 'auto', params={})}"))
    assert shown["evidence"]["model"]["auc"] > 0.5
    assert "suggested" not in " ".join(shown["warnings"])


def test_a_short_answer_and_a_deleted_task_are_explained(server):
    task, model = begin(server, labelled=58)
    short = answer(ask(server, model, count=5))
    assert sorted(short["ids"]) == ["p58", "p59"]
    assert "Only 2 " in short["warnings"][0]
    for count in (0, 501, "3"):
        assert "count" in refusal(ask(server, model, count=count), 422)
    answer(server.http.delete(f"/v1/tasks/{task}"), 204)
    assert "was deleted" in refusal(ask(server, model), 409)


def test_a_quantity_gets_suggestions_too(server):
    rows = [row | {"y": 3 * row["x"] + row["z"] if n < 12 else None} for n, row in enumerate(make_rows(40))]
    model = train(server, add_task(server, rows, target="quantity"), [], "auto")
    assert min(answer(ask(server, model))["ids"]) > 12


@pytest.mark.parametrize(
    ("role", "same_owner", "status"), [("predict", True, 403), ("admin", False, 403), ("train", False, 404)]
)
def test_only_the_owner_of_the_task_may_ask(keyed, role, same_owner, status):
    site = holder(keyed, "train")
    model = begin(site)[1]
    refusal(ask(holder(keyed, role, site.owner if same_owner else None), model), status)
    assert len(answer(ask(site, model))["ids"]) == 10
