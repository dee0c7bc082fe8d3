"""A task whose label is a time to an event can be edited and used as any other can."""

from tests.support.events import add_event_source, add_event_task, make_patients
from tests.support.registry import answer, fresh_name, refusal, train, with_ids


def test_from_no_label_to_a_source(server):
    rows = [{"patient": f"p{n}", "age": 40 + n, "Jahre": None} for n in range(30)]
    task = add_event_task(server, rows, label=None, id="patient", time="Jahre", rename={"Jahre": "years"})
    path = f"/v1/tasks/{task}"
    labels = [{"id": f"p{n}", "label": n > 14, "time": 9 - n / 4} for n in range(30)]
    shown = answer(server.http.patch(f"{path}/labels", json={"labels": labels}))
    assert (shown["class_counts"], [feature["name"] for feature in shown["features"]]) == ([15, 15], ["age"])

    assert server.http.delete(f"{path}/rows/p29").status_code == 204
    assert answer(server.http.get(path))["class_counts"] == [15, 14]
    last = answer(server.http.get(f"{path}/rows"))["items"][-1]
    assert last == {"id": "p28", "label": True, "time": 2, "values": {"age": 68, "Jahre": 2}}

    source = answer(server.http.post("/v1/sources", json={"name": fresh_name(), "task": task}), 201)
    request = {"rows": [{"age": 42}, {"age": 67}], "horizon": 5}
    young, old = answer(server.http.post(f"/v1/sources/{source['name']}/predict", json=request))[
        "probabilities"
    ]
    assert (source["target"], young[1] < old[1]) == ("event", True)


def test_a_policy_counts_a_longer_follow_up_as_a_new_label(server):
    rows = with_ids(make_patients(60))
    task = add_event_task(server, rows, id="patient")
    model = train(server, task, [add_event_source(server, make_patients(100, 1))], "recalibrate")
    policy = f"/v1/models/{model}/policy"
    answer(server.http.put(policy, json={"alias": "live", "retrain_after": 50}))
    longer = [row | {"years": row["years"] + 1} for row in rows if not row["died"]][:3]
    unchanged = [row for row in rows if row["died"]]
    answer(server.http.post(f"/v1/tasks/{task}/rows", json={"rows": longer + unchanged}))
    assert answer(server.http.get(policy))["new_labels"] == 3


def test_added_times_in_a_larger_unit_are_refused_but_short_follow_up_is_not(server):
    months = [row | {"years": 12 * row["years"]} for row in make_patients(60)]
    path, later = f"/v1/tasks/{add_event_task(server, months)}/rows", make_patients(30, seed=1)
    assert "`units`" in refusal(server.http.post(path, json={"rows": later}), 422)
    recruits = [row | {"years": 3, "died": 0} if row["years"] > 3 else row for row in months]
    answer(server.http.post(path, json={"rows": recruits}))
    answer(server.http.post(path, json={"rows": later, "extrapolate": True}))


def test_a_copy_of_times_that_came_later_is_refused_at_training(server):
    rows = [{"age": 40 + n % 7, "days": 100 * n + 50} for n in range(20)]
    task = add_event_task(server, rows, label=None)
    labels = [{"id": n + 1, "label": n % 2, "time": row["days"] / 365} for n, row in enumerate(rows)]
    answer(server.http.patch(f"/v1/tasks/{task}/labels", json={"labels": labels}))
    request = {"name": fresh_name(), "task": task}
    assert "'days'" in refusal(server.http.post("/v1/models", json=request), 422)
