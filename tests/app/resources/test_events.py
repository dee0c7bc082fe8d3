"""Tasks and sources whose label is a time to an event."""

import numpy as np
import pytest

from tests.support.events import (
    EVENT,
    HORIZON,
    add_event_source,
    add_event_task,
    cox_document,
    make_patients,
    true_risks,
)
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    predict,
    refusal,
    submit,
    train,
    with_ids,
)
from tests.support.runtime import open_onnx, run_onnx

NEW = make_patients(300, seed=99)


def risks(server, model, rows=NEW):
    predicted = predict(server, model, rows)
    assert predicted["classes"] == [False, True]
    return np.array(predicted["probabilities"])[:, 1]


def post_task(server, rows, **fields):
    body = {"name": fresh_name(), "rows": rows, "horizon": HORIZON} | EVENT | fields
    return server.http.post("/v1/tasks", json=body)


@pytest.fixture(scope="module")
def sources(server):
    return [add_event_source(server, make_patients(600, seed)) for seed in (1, 2)]


@pytest.fixture(scope="module")
def task(server):
    """Most of its patients are censored before the horizon."""
    return add_event_task(server, make_patients(600, seed=3, longest=6))


@pytest.mark.parametrize("method", ["auto", "recalibrate", "stdt"])
def test_each_method_predicts_the_true_risk_by_the_horizon(server, task, sources, method):
    model = train(server, task, sources, method)
    assert np.abs(risks(server, model) - true_risks(NEW)).mean() < 0.05
    shown = answer(server.http.get(f"/v1/models/{model}"))
    assert (shown["target"], shown["horizon"], shown["positive"]) == ("event", HORIZON, True)


@pytest.mark.parametrize("method", ["auto", "recalibrate"])
def test_a_site_with_twice_the_hazard_is_learned_before_anyone_reaches_the_horizon(server, sources, method):
    task = add_event_task(server, make_patients(400, seed=4, level=0.7, longest=3))
    assert np.abs(risks(server, train(server, task, sources, method)) - true_risks(NEW, 0.7)).mean() < 0.05


def test_auto_needs_no_source_or_no_label(server, sources):
    alone = train(server, add_event_task(server, make_patients(1500, seed=5)), [], "auto")
    unlabelled = add_event_task(server, [row | {"died": None} for row in make_patients(30)])
    for model in (alone, train(server, unlabelled, sources, "auto")):
        assert np.abs(risks(server, model) - true_risks(NEW)).mean() < 0.05


def test_a_fleet_has_a_level_for_each_site(server, sources):
    levels = {"low": -0.8, "usual": 0, "high": 0.8}
    rows = [
        row | {"site": site}
        for seed, (site, level) in enumerate(levels.items())
        for row in make_patients(800, 10 + seed, level)
    ]
    model = train(server, add_event_task(server, rows, site="site"), sources, "auto")
    for site, level in (levels | {"unseen": 0}).items():
        predicted = risks(server, model, [row | {"site": site} for row in NEW])
        assert predicted.mean() == pytest.approx(true_risks(NEW, level).mean(), abs=0.06)


@pytest.mark.parametrize("classes", [(0, 1), ("no", "yes"), (False, True)])
def test_a_two_class_source_serves_an_event_task(server, task, classes):
    rows, random = make_patients(3000, seed=6), np.random.default_rng(0)
    outcomes = (random.random(len(rows)) < true_risks(rows)).tolist()
    table = [
        {"age": r["age"], "stage": r["stage"], "y": classes[o]} for r, o in zip(rows, outcomes, strict=True)
    ]
    source = add_source(server, rows=table, learner="forest")
    model = train(server, task, [source], "recalibrate")
    assert np.corrcoef(risks(server, model), true_risks(NEW))[0, 1] > 0.7


def test_a_score_that_only_ranks_is_calibrated_on_censored_labels(server):
    source = add_source(server, model=None, score="age", link="rank", classes=[0, 1])
    task = add_event_task(server, make_patients(600, seed=7, longest=6))
    predicted = risks(server, train(server, task, [source], "recalibrate"))
    assert predicted.mean() == pytest.approx(true_risks(NEW).mean(), abs=0.05)
    assert np.corrcoef(predicted, true_risks(NEW))[0, 1] > 0.75


def test_scores_prefer_the_source_like_the_task(server, task, sources):
    other = add_event_source(server, make_patients(600, seed=8, level=-2))
    for basis in ("path", "constituent"):
        body = {"sources": [other, sources[0]], "basis": basis}
        best, worst = answer(server.http.post(f"/v1/tasks/{task}/scores", json=body))["sources"]
        assert best["name"] == sources[0]
        assert best["performance"]["brier"] < worst["performance"]["brier"]


def test_a_source_predicts_by_any_horizon(server, sources):
    def call(**fields):
        return server.http.post(f"/v1/sources/{sources[0]}/predict", json={"rows": NEW} | fields)

    early, late = (np.array(answer(call(horizon=h))["probabilities"])[:, 1] for h in (1, HORIZON))
    assert np.abs(late - true_risks(NEW)).mean() < 0.05
    assert (early < late).all()
    assert "horizon" in refusal(call(), 422)
    assert "another unit" in refusal(call(horizon=365 * HORIZON), 422)
    answer(call(horizon=365 * HORIZON, extrapolate=True))


def test_follow_up_can_be_updated_and_read_back(server):
    rows = with_ids(make_patients(8))
    rows[0] |= {"years": 0, "died": 1}
    rows[1] |= {"years": 1.5, "died": 0}
    rows[2] |= {"years": None, "died": None}
    task = add_event_task(server, rows, id="patient")
    labels = [{"id": "p1", "label": 0, "time": 2.5}, {"id": "p2", "label": True, "time": 0.25}]
    shown = answer(server.http.patch(f"/v1/tasks/{task}/labels", json={"labels": labels}))
    events = 2 + sum(row["died"] for row in rows[3:])
    assert (shown["classes"], shown["class_counts"]) == ([False, True], [8 - events, events])
    assert [feature["name"] for feature in shown["features"]] == ["age", "stage"]
    listed = answer(server.http.get(f"/v1/tasks/{task}/rows"))["items"]
    assert [(row["label"], row["time"]) for row in listed[:3]] == [(True, 0), (False, 2.5), (True, 0.25)]
    again = [row["values"] | {"patient": row["id"], "died": row["label"]} for row in listed]
    answer(server.http.put(f"/v1/tasks/{task}/rows", json={"rows": again}))
    assert answer(server.http.get(f"/v1/tasks/{task}/rows"))["items"] == listed
    without_time = {"labels": [{"id": "p1", "label": 1}]}
    assert "without its time" in refusal(
        server.http.patch(f"/v1/tasks/{task}/labels", json=without_time), 422
    )


@pytest.mark.parametrize(
    ("change", "fields", "cause"),
    [
        ({"years": -1}, {}, "negative time"),
        ({"years": None}, {}, "without its time"),
        ({"years": "soon"}, {}, "'soon'"),
        ({"died": 2}, {}, "label_map"),
        ({}, {"horizon": None}, "`horizon`"),
        ({}, {"horizon": 0}, "horizon"),
        ({}, {"time": None}, "needs `time`"),
        ({}, {"time": "days"}, "'days'"),
        ({}, {"target": "classes", "horizon": None}, "`time` goes with"),
        ({}, {"positive": False}, "always true"),
    ],
)
def test_a_bad_task_is_refused_with_its_cause(server, change, fields, cause):
    rows = make_patients(20)
    rows[3] |= change
    assert cause in refusal(post_task(server, rows, **fields), 422)


def test_other_codes_and_units_are_converted(server):
    rows = make_patients(20)
    coded = [row | {"died": row["died"] + 1, "years": row["years"] * 4} for row in rows]
    task = add_event_task(server, coded, label_map={"1": 0, "2": 1}, units={"years": {"times": 0.25}})
    plain = add_event_task(server, rows)
    first, second = (risks(server, train(server, name, [], "auto")) for name in (task, plain))
    np.testing.assert_allclose(first, second)


def test_added_rows_in_another_unit_are_refused(server):
    task = add_event_task(server, make_patients(20))
    days = [row | {"years": 365 * row["years"]} for row in make_patients(20, seed=1)]
    assert "another unit" in refusal(server.http.post(f"/v1/tasks/{task}/rows", json={"rows": days}), 422)


@pytest.mark.parametrize("per_year", [1 / 12, 12, 365])
def test_a_source_in_another_unit_of_time_is_refused_until_it_is_converted(server, task, per_year):
    source = add_event_source(server, [r | {"years": r["years"] * per_year} for r in make_patients(600, 1)])
    assert "times seem to be in another unit" in refusal(submit(server, task, [source], "auto"), 422)
    mapped = {"name": source, "units": {"time": {"times": 1 / per_year}}}
    assert np.abs(risks(server, train(server, task, [mapped], "auto")) - true_risks(NEW)).mean() < 0.05


@pytest.mark.parametrize("per_year", [1 / 365, 1 / 12, 12, 365])
def test_a_task_whose_times_are_not_in_the_unit_of_its_horizon_is_refused(server, sources, per_year):
    task = add_event_task(server, [row | {"years": row["years"] * per_year} for row in make_patients(60)])
    assert "another unit" in refusal(submit(server, task, sources, "auto"), 422)


def test_a_horizon_long_before_any_event_is_refused(server):
    task = add_event_task(server, [row | {"years": 10 + row["years"] * 365} for row in make_patients(60)])
    assert "before any event" in refusal(submit(server, task, [], "auto"), 422)


def test_with_no_label_a_baseline_in_months_is_refused_and_one_at_ten_horizons_is_used(server):
    task = add_event_task(server, [row | {"died": None} for row in make_patients(30)])
    months, years = (
        add_source(server, model=cox_document(baseline=[{"time": time, "survival": 0.5}]))
        for time in (12 * HORIZON, 10 * HORIZON)
    )
    rows = make_patients(300, longest=20)
    fitted = add_event_source(server, [row | {"years": 12 * row["years"]} for row in rows])
    for source in (months, fitted):
        assert "another unit" in refusal(submit(server, task, [source], "auto"), 422)
    answer(submit(server, task, [years], "recalibrate"), 202)


def test_new_follow_up_in_another_unit_is_refused_unless_it_is_meant(server):
    path = f"/v1/tasks/{add_event_task(server, make_patients(20))}/labels"
    body = {"labels": [{"id": 1, "label": 1, "time": 400}]}
    assert "another unit" in refusal(server.http.patch(path, json=body), 422)
    answer(server.http.patch(path, json=body | {"extrapolate": True}))


def test_a_model_is_not_validated_on_months_for_years(server, task, sources):
    path = f"/v1/models/{train(server, task, sources, 'recalibrate')}/evaluate"
    months = [row | {"years": 12 * row["years"]} for row in make_patients(200, seed=1, longest=6)]
    assert "another unit" in refusal(server.http.post(path, json={"rows": months}), 422)


@pytest.mark.parametrize("codes", [("N", "Y"), ("f", "t"), ("FALSE", "TRUE")])
def test_events_may_be_spelled_as_programs_save_them(server, codes):
    rows = make_patients(20)
    shown = answer(post_task(server, [row | {"died": codes[row["died"]]} for row in rows]), 201)
    assert shown["class_counts"][1] == sum(row["died"] for row in rows)


def test_censored_rows_that_were_left_blank_are_not_dropped(server):
    rows = [row | {"died": row["died"] or None} for row in make_patients(30)]
    assert "no row is censored" in refusal(post_task(server, rows), 422)


def test_a_source_with_many_events_at_time_zero_keeps_its_effects(server):
    source = add_event_source(server, [row | {"years": int(row["years"])} for row in make_patients(600, 1)])
    body = {"rows": NEW, "horizon": HORIZON}
    predicted = answer(server.http.post(f"/v1/sources/{source}/predict", json=body))["probabilities"]
    assert np.std(np.array(predicted)[:, 1]) == pytest.approx(true_risks(NEW).std(), rel=0.25)


def test_a_group_with_no_event_is_named(server):
    rows = [row | {"site": "north" if row["died"] else "south"} for row in make_patients(40)]
    body = {"name": fresh_name(), "rows": rows, "split_by": "site"} | EVENT
    assert "'south'" in refusal(server.http.post("/v1/sources", json=body), 422)


def test_a_mapping_cannot_swap_events_and_censoring(server, task, sources):
    swapped = {"name": sources[0], "label_map": {"true": False, "false": True}}
    assert "is for classes" in refusal(submit(server, task, [swapped], "auto"), 422)
    swapped = {"name": sources[0], "classes": ["died", "alive"]}
    assert "takes no 'classes'" in refusal(submit(server, task, [swapped], "auto"), 422)


def test_a_source_with_far_longer_follow_up_in_the_same_unit_is_used(server, sources):
    task = add_event_task(server, make_patients(100, seed=3), horizon=0.5)
    assert answer(server.http.get(f"/v1/models/{train(server, task, sources, 'auto')}"))["skipped"] == []


def test_a_horizon_past_all_follow_up_is_refused(server, sources):
    task = add_event_task(server, make_patients(60), horizon=15)
    assert "past all follow-up" in refusal(submit(server, task, sources, "auto"), 422)


@pytest.mark.parametrize("horizon", [0.1, 4000])
def test_a_refusal_does_not_give_a_sources_exact_time(server, horizon):
    source = add_source(server, model=cox_document(baseline=[{"time": 1234.5, "survival": 0.5}]))
    task = add_event_task(server, [row | {"died": None} for row in make_patients(20)], horizon=horizon)
    assert "1200" in refusal(submit(server, task, [source], "auto"), 422)


@pytest.mark.parametrize("method", ["cdv", "cdv-cvm"])
def test_the_svms_are_refused(server, task, sources, method):
    assert "target=event" in refusal(submit(server, task, sources, method), 422)


def test_a_typed_cox_model_gives_its_published_risks(server):
    source = add_source(server, model=cox_document())
    for horizon, times in ((1, 0.2), (HORIZON, 1), (20, 4)):
        body = {"rows": NEW, "horizon": horizon}
        predicted = answer(server.http.post(f"/v1/sources/{source}/predict", json=body))["probabilities"]
        np.testing.assert_allclose(np.array(predicted)[:, 1], 1 - (1 - true_risks(NEW)) ** times)


def test_a_cox_model_in_months_is_converted_on_upload(server, task):
    months = add_source(server, model=cox_document(per_year=12))
    assert "another unit" in refusal(submit(server, task, [months], "stdt"), 422)
    years = add_source(server, model=cox_document(per_year=12), units={"time": {"times": 1 / 12}})
    np.testing.assert_allclose(risks(server, train(server, task, [years], "stdt")), true_risks(NEW))


@pytest.mark.parametrize("method", ["auto", "recalibrate", "stdt"])
def test_a_cox_model_with_no_baseline_takes_the_tasks(server, task, method):
    source = add_source(server, model={k: v for k, v in cox_document().items() if k != "baseline"})
    assert np.abs(risks(server, train(server, task, [source], method)) - true_risks(NEW)).mean() < 0.05


def test_an_event_source_is_not_used_for_classes(server, sources):
    task = add_task(server, [{"age": row["age"], "y": row["died"]} for row in make_patients(30)])
    assert "a time to an event" in refusal(submit(server, task, sources, "auto"), 422)


@pytest.mark.parametrize("method", ["auto", "recalibrate", "stdt"])
def test_an_event_model_is_exported_explained_and_served_as_a_classifier(server, task, method):
    model = train(server, task, [add_source(server, model=cox_document())], method, params={})
    path, rows = f"/v1/models/{model}", [{"age": row["age"], "stage": row["stage"]} for row in NEW[:40]]
    expected = risks(server, model, rows)
    exported = run_onnx(open_onnx(server.http.get(f"{path}/export", params={"format": "onnx"}).content), rows)
    np.testing.assert_allclose(exported["probabilities"][:, 1], expected, atol=1e-6)
    assert predict(server, model, rows, threshold=0.8)["labels"] == (expected >= 0.8).tolist()
    inputs = [
        {"name": name, "shape": [len(rows)], "datatype": kind, "data": [row[name] for row in rows]}
        for name, kind in (("age", "FP64"), ("stage", "BYTES"))
    ]
    outputs = answer(server.http.post(f"/v2/models/{model}/infer", json={"inputs": inputs}))["outputs"]
    (served,) = [output["data"] for output in outputs if output["name"] == "probabilities"]
    np.testing.assert_allclose(served[1::2], expected)
    assert "age" in str(answer(server.http.post(f"{path}/explain", json={"rows": rows[:1]})))
    assert "horizon" in server.http.get(f"{path}/report").text
