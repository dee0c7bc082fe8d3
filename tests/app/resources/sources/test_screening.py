"""What screening learns from the registry: how a source was reached, its label, and its task."""

import numpy as np

from tests.support.registry import add_source, add_task, answer, fresh_name, make_rows, refusal, stump, submit


def scores(server, task, **selection):
    return server.http.post(f"/v1/tasks/{task}/scores", json=selection)


def test_a_source_that_was_made_from_the_task_is_skipped(server):
    task = add_task(server)
    own = answer(server.http.post("/v1/sources", json={"name": fresh_name(), "task": task}), 201)["name"]
    assert "made from this task" in refusal(scores(server, task, sources=[own]), 422)
    assert "made from this task" in refusal(submit(server, task, [own], "auto"), 422)
    answer(scores(server, add_task(server, make_rows(20, seed=5)), sources=[own]))


def test_a_stranger_with_the_same_codes_is_used_only_by_name(server):
    tag, task = fresh_name(), add_task(server, make_rows(40, seed=1, classes=(0, 1)))
    noise = np.random.default_rng(1).integers(2, size=100).tolist()
    rows = [{"z": row["z"], "cancer": y} for row, y in zip(make_rows(100, seed=2), noise, strict=True)]
    stranger = add_source(server, rows=rows, label="cancer", tags=[tag])
    assert "its label is 'cancer'" in refusal(submit(server, task, None, "auto", tags=[tag]), 422)
    good = add_source(server, model=stump(classes=(0, 1)), label="outcome", tags=[tag])
    found = answer(scores(server, task, tags=[tag]))
    assert [[one["name"] for one in found[key]] for key in ("sources", "skipped")] == [[good], [stranger]]
    assert answer(scores(server, task, tags=[tag], sources=[stranger]))["skipped"] == []


def test_scores_list_an_inverted_source_and_training_refuses_it(server):
    task, inverted = add_task(server), add_source(server, model=stump(classes="ba"))
    (scored,) = answer(scores(server, task, sources=[inverted]))["sources"]
    assert (scored["weight"], scored["performance"]) == (0, {"auc": 0, "brier": 1})
    assert "`label_map`" in scored["warnings"][0]
    assert "`label_map`" in refusal(submit(server, task, [inverted]), 422)
    swapped = {"name": inverted, "label_map": {"a": "b", "b": "a"}}
    (scored,) = answer(scores(server, task, sources=[swapped]))["sources"]
    assert (scored["weight"], scored["performance"], scored["warnings"]) == (1, {"auc": 1, "brier": 0}, [])
