"""Rows with identity."""

from urllib.parse import quote

import pytest

from tests.support.keys import holder
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    make_rows,
    predict,
    refusal,
    set_labels,
    to_csv,
    train,
    with_ids,
)


def rows_of(server, task, **query):
    return answer(server.http.get(f"/v1/tasks/{task}/rows", params=query))["items"]


def ids_of(server, task, **query):
    return [row["id"] for row in rows_of(server, task, **query)]


def test_rows_are_numbered_and_no_number_is_reused(server):
    task, first = add_task(server, make_rows(3)), make_rows(3)[0]
    assert rows_of(server, task)[0] == {"id": 1, "label": first.pop("y"), "values": first}
    answer(server.http.delete(f"/v1/tasks/{task}/rows/3"), 204)
    refusal(server.http.delete(f"/v1/tasks/{task}/rows/3"), 404)
    answer(server.http.post(f"/v1/tasks/{task}/rows", json={"rows": [first | {"y": None}]}))
    assert (ids_of(server, task), ids_of(server, task, labelled=False)) == ([1, 2, 4], [4])
    page = answer(server.http.get(f"/v1/tasks/{task}/rows", params={"limit": 2}))
    assert ids_of(server, task, cursor=page["next"]) == [4]
    answer(server.http.put(f"/v1/tasks/{task}/rows", json={"rows": make_rows(3)}))
    assert ids_of(server, task) == [5, 6, 7]


def test_a_row_with_a_known_id_replaces_the_old_one(server):
    rows = [{"Nr": 7, "x": 9.0, "kind": "rare", "y": "c"}, {"Nr": "07", "x": 1.0, "kind": "usual", "y": "a"}]
    task = add_task(server, rows, id="Nr", rename={"Nr": "patient"})
    later = b"patient,x,kind,y\n1e3,0,usual,a\n7,2,usual,b\n1000,3,usual,a\n7,2,usual,b\n"
    grown = answer(server.http.post(f"/v1/tasks/{task}/rows", files={"data": later}))
    assert "more than once" in grown["warnings"][0]
    assert (grown["classes"], grown["class_counts"]) == (["a", "b"], [3, 1])
    assert grown["features"] == [
        {"name": "x", "type": "number", "min": 0, "max": 3},
        {"name": "kind", "type": "category", "categories": ["usual"]},
    ]
    assert [(row["id"], row["values"]["x"], row["label"]) for row in rows_of(server, task)] == [
        (7, 2, "b"),
        ("07", 1, "a"),
        ("1e3", 0, "a"),
        (1000, 3, "a"),
    ]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"rows": make_rows(2)}, "lacks the id column"),
        ({"rows": [*with_ids(make_rows(1)), *make_rows(1)]}, "row 2"),
        ({"rows": with_ids(make_rows(2)), "id": "z"}, "replace the rows"),
        ({"rows": with_ids(make_rows(2)), "group": "colour"}, "replace the rows"),
        (
            {"rows": [row | {"patient": "p1"} for row in make_rows(3)]},
            "rows 1 and 2: the id 'p1' names different rows",
        ),
    ],
)
def test_every_row_needs_its_id(server, body, cause):
    task = add_task(server, with_ids(make_rows(4)), id="patient")
    assert cause in refusal(server.http.post(f"/v1/tasks/{task}/rows", json=body), 422)
    assert len(rows_of(server, task)) == 4


def test_the_first_rows_add_their_options_to_the_stored_ones(server):
    body = {"name": (task := fresh_name()), "units": {"x": {"times": 2}}}
    answer(server.http.post("/v1/tasks", json=body), 201)
    body = {"rows": [{"x": 1, "z": 1}], "units": {"z": {"times": 3}}}
    shown = answer(server.http.post(f"/v1/tasks/{task}/rows", json=body))
    assert ([one["max"] for one in shown["features"]], list(shown["options"]["units"])) == (
        [2, 3],
        ["x", "z"],
    )


def test_labels_are_set_all_or_none(server):
    task = add_task(server, [{"x": x, "y": None} for x in range(3)], label_map={"0": "a", "1": "b"})
    assert set_labels(server, task, {1: 0, "2": "b"})["class_counts"] == [1, 1]
    wrong = {"labels": [{"id": 3, "label": "a"}, {"id": 99, "label": "a"}]}
    assert "99" in refusal(server.http.patch(f"/v1/tasks/{task}/labels", json=wrong), 422)
    twice = {"labels": [{"id": 3, "label": "a"}, {"id": "3", "label": None}]}
    assert "two labels" in refusal(server.http.patch(f"/v1/tasks/{task}/labels", json=twice), 422)
    assert [row["label"] for row in rows_of(server, task)] == ["a", "b", None]
    assert "did not have" in set_labels(server, task, {3: "bb"})["warnings"][0]
    assert set_labels(server, task, {1: None, 3: "B"})["classes"] == ["b"]
    assert [row["label"] for row in rows_of(server, task)] == [None, "b", "b"]


@pytest.mark.parametrize("table", [{}, {"rows": ""}, {"data": b"patient,x,y\n"}])
def test_a_task_starts_with_no_row(server, table):
    fields = {"name": (task := fresh_name()), "id": "patient"}
    if "data" in table:
        created = server.http.post("/v1/tasks", data=fields, files=table)
    else:
        created = server.http.post("/v1/tasks", json=fields | ({"rows": []} if table else {}))
    assert (answer(created, 201)["rows"], rows_of(server, task)) == (0, [])
    assert "no row" in refusal(server.http.post("/v1/models", json={"name": task, "task": task}), 422)
    for x in (1, 2):  # the table has no label column, so it leaves the label alone
        answer(server.http.post(f"/v1/tasks/{task}/rows", json={"rows": [{"patient": "p", "x": x}]}))
        assert rows_of(server, task) == [{"id": "p", "label": None if x == 1 else "a", "values": {"x": x}}]
        set_labels(server, task, {"p": "a"})
    answer(server.http.delete(f"/v1/tasks/{task}/rows/p"), 204)
    assert answer(server.http.get(f"/v1/tasks/{task}"))["classes"] == []


def test_an_erased_row_leaves_no_trace_in_the_task(server):
    secret = f"2024/{fresh_name()} ?#"
    rows = [*with_ids(make_rows(6)), {"patient": secret, "x": 77, "z": 0, "colour": secret, "y": secret}]
    task = add_task(server, rows, id="patient")
    answer(server.http.delete(f"/v1/tasks/{task}/rows/{quote(secret, safe='')}"), 204)
    shown = answer(server.http.get(f"/v1/tasks/{task}"))
    expected = answer(server.http.get(f"/v1/tasks/{add_task(server, rows[:-1], id='patient')}"))
    assert (shown["features"], shown["classes"]) == (expected["features"], expected["classes"])
    assert not any(secret.encode() in file.read_bytes() for file in server.folder.glob("registry.db*"))
    assert secret[5:-3] not in server.log


def test_a_model_echoes_ids_and_gives_its_held_out_rows(server):
    rows = with_ids(make_rows(24, seed=1))
    rows[0]["y"] = None
    task = add_task(server, rows, id="patient")
    model = train(server, task, [add_source(server)], params={})
    assert predict(server, model, [rows[3], rows[1] | {"patient": None}])["ids"] == ["p3", None]
    assert "ids" not in predict(server, model, make_rows(2))
    as_csv = server.http.post(
        f"/v1/models/{model}/predict", files={"data": to_csv(rows[1:3])}, headers={"accept": "text/csv"}
    )
    assert [line.split(",")[0] for line in as_csv.text.split()] == ["id", "p1", "p2"]

    def held_out():
        return answer(server.http.get(f"/v1/models/{model}/held-out"))["items"]

    before = held_out()
    assert [(row["id"], row["label"]) for row in before] == [(row["patient"], row["y"]) for row in rows[1:]]
    right = [row["probabilities"]["ab".index(row["label"])] > 0.5 for row in before]
    evidence = answer(server.http.get(f"/v1/models/{model}"))["evidence"]
    assert sum(right) / len(right) == pytest.approx(evidence["model"]["accuracy"])
    # Neither a new order, nor a new row under an erased id, mixes them up.
    answer(server.http.delete(f"/v1/tasks/{task}/rows/p1"), 204)
    answer(server.http.put(f"/v1/tasks/{task}/rows", json={"rows": rows[::-1]}))
    assert held_out() == before[1:]
    answer(server.http.delete(f"/v1/tasks/{task}"), 204)
    assert held_out() == []


def test_a_task_becomes_a_source(server):
    rows = [*make_rows(30), {"x": 50, "z": 0, "colour": "green", "y": None}]
    task = add_task(server, with_ids(rows), id="patient")
    made = answer(server.http.post("/v1/sources", json={"name": fresh_name(), "task": task}), 201)
    direct = add_source(server, rows=rows[:30])
    assert (made["rows"], made["label"]) == (30, "y")
    assert answer(server.http.get(f"/v1/sources/{made['name']}/model")) == answer(
        server.http.get(f"/v1/sources/{direct}/model")
    )
    both = {"name": fresh_name(), "task": task, "rows": rows}
    assert "'rows'" in refusal(server.http.post("/v1/sources", json=both), 422)


def test_single_rows_are_for_the_owner_alone(keyed):
    owner = holder(keyed, "train")
    task = add_task(owner, with_ids(make_rows(8)), id="patient")
    model = train(owner, task, [add_source(owner)])
    calls = [
        ("GET", f"/v1/tasks/{task}/rows", None),
        ("GET", f"/v1/models/{model}/held-out", None),
        ("PATCH", f"/v1/tasks/{task}/labels", {"labels": [{"id": "p1", "label": "a"}]}),
        ("DELETE", f"/v1/tasks/{task}/rows/p2", None),
        ("POST", "/v1/sources", {"name": fresh_name(), "task": task}),
    ]
    admin = holder(keyed, "admin")
    for other in (admin, holder(keyed, "predict", owner.owner), holder(keyed, "upload", owner.owner)):
        for method, path, body in calls:
            refusal(other.http.request(method, path, json=body), 403)
    for method, path, body in calls:
        assert owner.http.request(method, path, json=body).is_success
    events = answer(admin.http.get("/v1/audit", params={"name": task}))["items"]
    assert [(event["action"], event["details"]) for event in events[:2]] == [
        ("erase", {"rows": 7}),
        ("label", {"rows": 8}),
    ]


def test_a_quantity_is_labelled_in_the_tasks_units(server):
    rows = [{"x": x, "y": None} for x in range(3)]
    task = add_task(server, rows, target="quantity", units={"y": {"times": 10}})
    assert set_labels(server, task, {1: 1.5, 2: "2.25"})["labelled"] == 2
    wrong = {"labels": [{"id": 1, "label": None}, {"id": 3, "label": "high"}]}
    assert "row 2" in refusal(server.http.patch(f"/v1/tasks/{task}/labels", json=wrong), 422)
    assert [row["label"] for row in rows_of(server, task)] == [1.5, 2.25, None]


def test_dates_are_read_back_as_dates(server):
    seen = ["31.01.2024", "01.02.2024 09:30", None]
    task = add_task(server, [{"Seen": day, "x": 1, "y": "a"} for day in seen])
    values = [row["values"] for row in rows_of(server, task)]
    assert [row["Seen"] for row in values] == ["2024-01-31", "2024-02-01T09:30:00", None]
    answer(server.http.put(f"/v1/tasks/{task}/rows", json={"rows": [row | {"y": "a"} for row in values]}))
    assert [row["values"] for row in rows_of(server, task)] == values


def test_rows_with_no_label_are_said_to_be_kept(server):
    task = add_task(server, make_rows(4) + [row | {"y": None} for row in make_rows(2, seed=5)])
    warnings = answer(server.http.get(f"/v1/tasks/{task}"))["warnings"]
    assert "The task keeps 2 rows with no label, to be labelled later." in warnings


@pytest.mark.parametrize("method", ["POST", "PUT"])
@pytest.mark.parametrize(("target", "labels"), [("classes", ["a", "b", "c"]), ("quantity", [1.5, 2.5, 3.5])])
def test_an_empty_label_cell_leaves_the_label(server, method, target, labels):
    rows = [{"nr": nr, "x": 1, "y": None} for nr in range(3)]
    task = add_task(server, rows, id="nr", target=target)
    set_labels(server, task, {0: labels[0], 1: labels[0]})
    again = [rows[2] | {"y": labels[2]}, rows[1] | {"y": labels[1]}, rows[0] | {"x": 2}]
    answer(server.http.request(method, f"/v1/tasks/{task}/rows", json={"rows": again}))
    listed = sorted(rows_of(server, task), key=lambda row: row["id"])
    assert [(row["label"], row["values"]["x"]) for row in listed] == list(zip(labels, [2, 1, 1], strict=True))


def test_options_sent_with_added_rows_hold_for_those_rows_only(server):
    task = add_task(server, [{"kg": 70, "cm": 1.7, "y": "a"}], units={"cm": {"times": 100}})
    before, path = answer(server.http.get(f"/v1/tasks/{task}")), f"/v1/tasks/{task}/rows"
    pounds = {"rename": {"lb": "kg"}, "units": {"lb": {"times": 0.5}}, "label": "result"}
    answer(server.http.post(path, json={"rows": [{"lb": 120, "cm": 1.5, "result": "b"}], **pounds}))
    after = answer(server.http.post(path, json={"rows": [{"kg": 80, "cm": 2, "y": "a"}]}))
    assert [(feature["min"], feature["max"]) for feature in after["features"]] == [(60, 80), (150, 200)]
    assert (after["options"], after["label"]) == (before["options"], "y")
    replaced = answer(server.http.put(path, json={"rows": [{"lb": 120, "result": "b"}], **pounds}))
    assert (list(replaced["options"]["units"]), replaced["label"]) == (["lb"], "result")


def test_a_listed_row_can_be_sent_back_unchanged(server):
    options = {
        "id": "nr",
        "group": "patient",
        "rename": {"a": "b", "b": "a"},
        "units": {"lb": {"times": 0.4536}, "F": {"times": 1.8, "plus": 32}},
        "value_map": {"grade": {"1": 2, "2": 3}, "side": {"L": "R", "R": "L"}},
        "label_map": {"0": 1, "1": 0},
    }
    values = {"a": 1, "b": 2, "lb": 176.3, "F": 36.6, "grade": 1, "side": "L", "patient": "p"}
    task = add_task(
        server, [values | {"nr": 1, "y": 0}, values | {"nr": 2, "y": 1, "patient": None}], **options
    )
    before, listed = answer(server.http.get(f"/v1/tasks/{task}")), rows_of(server, task)
    assert listed[0] == {"id": 1, "label": "0", "values": values | {"grade": "1"}}
    assert "patient" not in [feature["name"] for feature in before["features"]]
    rows = [row["values"] | {"nr": row["id"], "y": row["label"]} for row in listed]
    after = answer(server.http.post(f"/v1/tasks/{task}/rows", json={"rows": rows}))
    assert (after["features"], rows_of(server, task)) == (before["features"], listed)


def test_patched_labels_are_checked_as_a_table_s_are(server):
    rows = [{"x": n, "y": 200 + 5 * n} for n in range(20)]
    task = {"name": fresh_name(), "label": "y", "target": "quantity", "rows": rows}
    answer(server.http.post("/v1/tasks", json=task), 201)
    path, body = f"/v1/tasks/{task['name']}/labels", {"labels": [{"id": 1, "label": 5.2}]}
    assert "another unit" in refusal(server.http.patch(path, json=body), 422)
    answer(server.http.patch(path, json=body | {"extrapolate": True}))


def test_the_first_few_labels_of_a_large_task_set_no_narrow_bound(server):
    rows = [{"x": n, "y": [3, 8, None][min(n, 2)]} for n in range(100)]
    task = {"name": fresh_name(), "label": "y", "target": "quantity", "rows": rows}
    answer(server.http.post("/v1/tasks", json=task), 201)
    answer(server.http.patch(f"/v1/tasks/{task['name']}/labels", json={"labels": [{"id": 3, "label": 2500}]}))


def test_values_in_another_unit_need_extrapolate(server):
    rows = [row | {"x": 150 + 5 * number} for number, row in enumerate(make_rows(30))]
    task, source = add_task(server, rows), add_source(server, rows=rows)
    model, other = train(server, task, [source]), [row | {"x": row["x"] / 38.67} for row in rows[:10]]
    routes = [f"models/{model}/{route}" for route in ("predict", "evaluate", "explain")]
    for route in (*routes, f"tasks/{task}/rows"):
        assert "'x', row 1" in refusal(server.http.post(f"/v1/{route}", json={"rows": other}), 422)
        answer(server.http.post(f"/v1/{route}?extrapolate=true", json={"rows": other}))
    assert answer(server.http.post(f"/v1/models/{model}/drift", json={"rows": other}))["drifted"] == ["x"]
    kinds = {"x": "FP64", "z": "FP64", "colour": "BYTES"}
    inputs = [
        {"name": name, "shape": [1], "datatype": kinds[name], "data": [other[0][name]]} for name in kinds
    ]
    assert server.http.post(f"/v2/models/{model}/infer", json={"inputs": inputs}).status_code == 400
    answer(
        server.http.post(
            f"/v2/models/{model}/infer", json={"inputs": inputs, "parameters": {"extrapolate": True}}
        )
    )
    far = [row | {"z": row["z"] * 1e4 + 1e5, "x": row["x"] * 1000} for row in rows]
    assert "`units`" in refusal(server.http.post(f"/v1/sources/{source}/predict", json={"rows": far}), 422)
    answer(server.http.post(f"/v1/sources/{source}/predict", json={"rows": far, "extrapolate": True}))


def test_dates_that_move_on_are_not_drift(server):
    def admitted(year):
        return [row | {"seen": f"{year}-01-{day + 1:02}"} for day, row in enumerate(make_rows(30))]

    model = train(server, add_task(server, admitted(2023)), [add_source(server)])
    for year, drifted in [(2024, []), (2013, ["seen"])]:
        assert (
            answer(server.http.post(f"/v1/models/{model}/drift", json={"rows": admitted(year)}))["drifted"]
            == drifted
        )


def test_values_that_a_source_has_are_accepted(server):
    def days(first, last):
        return [{"heat": first + (last - first) * n / 40, "y": "ab"[n > 20]} for n in range(41)]

    model = train(server, add_task(server, days(24, 36)), [add_source(server, rows=days(2, 58))])
    assert predict(server, model, days(4, 12))["warnings"] == []
    assert "`units`" in refusal(
        server.http.post(f"/v1/models/{model}/predict", json={"rows": days(70, 99)}), 422
    )


def test_a_source_reads_amounts_and_dates_as_its_table_had_them(server):
    rows = [
        {"dose": f"{n % 2 + 5} mg", "seen": f"2024-0{n // 20 + 1}-11", "y": n % 2 + n // 20 * 2}
        for n in range(40)
    ]
    source = f"/v1/sources/{add_source(server, rows=rows)}"
    assert answer(server.http.post(f"{source}/predict", json={"rows": rows}))["labels"] == [
        r["y"] for r in rows
    ]
    answer(server.http.post(f"{source}/evaluate", json={"rows": rows, "label": "y"}))
    assert "`units`" in refusal(
        server.http.post(f"{source}/predict", json={"rows": [rows[0] | {"dose": "5 g"}]}), 422
    )
