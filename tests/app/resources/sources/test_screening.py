"""What screening learns from the registry: how a source was reached, its label, and its task."""

import numpy as np
import pytest

from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    make_rows,
    refusal,
    stump,
    submit,
    train,
)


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


def logistic(*terms):
    features = [{"name": term["feature"], "type": "number"} for term in terms]
    document = {"format": "treegraft/2", "classes": ["a", "b"], "link": "logistic", "features": features}
    return document | {"linear": {"intercept": 0, "terms": list(terms)}}


def with_level(rows, times=1):
    return [row | {"level": round((240 + 30 * row["z"]) * times, 3)} for row in rows]


@pytest.mark.parametrize(
    "term",
    [{"feature": "colour_red", "coefficient": 0.5}, {"feature": "level", "center": 6.2, "coefficient": 0.3}],
)
def test_a_model_is_compared_with_its_source_as_it_read_it(server, term):
    """One has a dummy column, and the other a minor feature in another unit."""
    name = add_source(server, model=logistic({"feature": "x", "center": 0.5, "coefficient": 8}, term))
    model = train(server, add_task(server, with_level(make_rows(20, seed=1))), [name])
    body = {"rows": with_level(make_rows(30, seed=2)), "against_source": name}
    found = answer(server.http.post(f"/v1/models/{model}/evaluate", json=body))
    assert found["against"]["brier"] == pytest.approx(found["brier"])


def test_a_comparison_reads_numbers_as_the_nearest_mapped_category(server):
    name = add_source(
        server, rows=[{"x": ["low", "high"][r["y"] == "b"], "y": r["y"]} for r in make_rows(40)]
    )
    model = train(server, add_task(server), [{"name": name, "value_map": {"x": {"low": 0.25, "high": 0.75}}}])
    body = {"rows": make_rows(30, seed=2), "against_source": name}
    assert answer(server.http.post(f"/v1/models/{model}/evaluate", json=body))["against"]["brier"] == 0


def test_a_source_with_no_ranges_is_not_evaluated_in_another_unit(server):
    name = add_source(server, model=logistic({"feature": "level", "center": 240, "coefficient": 0.05}))

    def evaluate(times, **fields):
        body = {"label": "y", "rows": with_level(make_rows(30), times)} | fields
        return server.http.post(f"/v1/sources/{name}/evaluate", json=body)

    assert "'level' seems to be in another unit" in refusal(evaluate(1 / 38.67), 422)
    answer(evaluate(1 / 38.67, extrapolate=True))
    answer(evaluate(1))
