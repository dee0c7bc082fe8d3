"""A task with a `site`, through the service."""

import numpy as np
import pytest

from tests.support.keys import holder
from tests.support.registry import add_source, add_task, answer, fresh_name, predict, refusal, submit, train
from tests.support.runtime import open_onnx, run_onnx
from tests.support.servers import run_to_end

SHOPS = {101: 40, 102: 40, 103: 40, 104: 40, 105: 2}
NOISY = 103


def shop_rows(sizes=SHOPS, seed=0):
    """The shops differ in their level and in their `x`, and one has noisy labels."""
    random, rows = np.random.default_rng(seed), []
    for shop, size in sizes.items():
        for x, z, error in random.normal(size=(size, 3)).tolist():
            y = x + 3 * (shop % 2) + error * (3 if shop == NOISY else 0.3)
            rows.append({"shop": shop, "x": x + shop % 100, "z": z, "y": y})
    return rows


def as_classes(rows):
    return [row | {"y": row["y"] > 1.5} for row in rows]


def add_fleet(server, rows, **fields):
    task = add_task(server, rows, site="shop", **fields)
    return train(server, task, [], "auto", name=task, params={})


@pytest.fixture(scope="module")
def amounts(server):
    unlabelled = [row | {"y": None} for row in shop_rows({106: 5})]
    return add_fleet(server, shop_rows() + unlabelled, target="quantity")


@pytest.fixture(scope="module")
def classes(server):
    return add_fleet(server, as_classes(shop_rows()))


def get(server, model, route, **query):
    return server.http.get(f"/v1/models/{model}/{route}", params=query)


def post(server, model, route, rows):
    return answer(server.http.post(f"/v1/models/{model}/{route}", json={"rows": rows}))


def test_new_sites_are_never_refused_and_get_wider_intervals(server, amounts):
    rows = [{"shop": shop, "x": 2.0, "z": 0.0} for shop in (102, 106, 900, "north", None)]
    found = predict(server, amounts, rows)
    known, *others = np.diff(found["intervals"])[:, 0]
    assert min(others) > 2 * known
    assert found["values"][1:4] == pytest.approx([found["values"][1]] * 3)
    assert "typical site" in found["warnings"][0]
    new = shop_rows({201: 20, 202: 20})
    assert len(predict(server, amounts, [row | {"x": 1} for row in new])["values"]) == 40
    task = add_task(server, shop_rows(), site="shop", target="quantity")
    assert answer(server.http.post(f"/v1/tasks/{task}/rows", json={"rows": new}))["rows"] == 202


def test_the_sites_are_listed_worst_first(server, amounts):
    page = answer(get(server, amounts, "sites"))
    worst, *_, small, empty = sites = page["items"]
    assert (worst["site"], worst["labelled"], worst["worse"]) == (NOISY, 40, True)
    assert [site["worse"] for site in sites].count(True) == 1
    assert [(s["site"], s["labelled"], s["rmse"], s["observed"]) for s in (small, empty)] == [
        (105, 2, None, None),
        (106, 0, None, None),
    ]
    held_out = answer(get(server, amounts, "held-out", limit=1000))["items"][80:120]
    labels, values = np.array([(row["label"], row["value"]) for row in held_out]).T
    expected = labels.mean(), values.mean(), np.sqrt(np.mean((labels - values) ** 2))
    assert (worst["observed"], worst["predicted"], worst["rmse"]) == pytest.approx(expected)
    first = answer(get(server, amounts, "sites", limit=4))
    assert first["items"] + answer(get(server, amounts, "sites", cursor=first["next"]))["items"] == sites


def test_the_report_and_the_command_show_the_sites(server, amounts, classes, tmp_path):
    assert "worse than the fleet" in get(server, amounts, "report").text
    assert "Site by site" in get(server, classes, "report").text
    assert "brier" in run_to_end(tmp_path, "models", "sites", classes, "--url", server.url).stdout


def test_figures_by_site_are_for_keys_that_may_read_the_rows(keyed):
    owner = holder(keyed, "train")
    model, app = add_fleet(owner, as_classes(shop_rows())), holder(keyed, "predict", owner.owner)
    assert len(answer(get(owner, model, "sites"))["items"]) == len(SHOPS)
    refusal(get(app, model, "sites"), 403)
    refusal(get(holder(keyed, "train"), model, "sites"), 404)
    assert "shown only to the task owner" in get(app, model, "report").text


def test_validation_is_by_site(server, amounts):
    found = post(server, amounts, "evaluate", shop_rows({101: 200, NOISY: 200}, seed=1))
    assert [group["value"] for group in found["groups"]] == [101, NOISY]
    assert all(group["coverage"] > 0.75 for group in found["groups"])


def test_drift_is_judged_against_each_sites_own_rows(server, amounts):
    quiet = post(server, amounts, "drift", shop_rows({104: 200}, seed=1))
    assert (quiet["drifted"], quiet["sites"]) == (
        [],
        [{"site": 104, "rows": 200, "task_rows": 40, "drifted": []}],
    )
    rows = shop_rows({101: 60, 102: 60, 104: 60, 105: 5, 107: 5}, seed=2)
    moved = post(server, amounts, "drift", [row | {"z": row["z"] + 3 * (row["shop"] == 102)} for row in rows])
    assert [(site["site"], site["drifted"]) for site in moved["sites"]] == [
        (102, ["z"]),
        (101, []),
        (104, []),
    ]


def test_a_fleet_of_small_sites_has_drift_only_as_a_whole(server):
    sizes = dict.fromkeys(range(101, 109), 6)
    task = add_task(server, shop_rows(sizes), site="shop", target="quantity")
    model = train(server, task, [], "auto")
    found = post(server, model, "drift", [row | {"z": row["z"] + 3} for row in shop_rows(sizes, seed=1)])
    assert (found["drifted"], found["sites"]) == (["z"], [])
    assert "no held-out predictions" in answer(get(server, model, "sites"))["warnings"][0]


def test_exports_explanations_and_v2_agree_with_the_service(server, amounts, classes, tmp_path):
    rows = [{"shop": shop, "x": 2.5, "z": 0.3} for shop in (101, 102, 105, 106, 900, None)]
    for model, names in (
        (amounts, {"value": "values", "interval": "intervals"}),
        (classes, {"probabilities": "probabilities"}),
    ):
        expected = predict(server, model, rows)
        found = run_onnx(open_onnx(get(server, model, "export", format="onnx").content), rows)
        for output, field in names.items():
            np.testing.assert_allclose(found[output], expected[field], atol=1e-5)
    explained = post(server, classes, "explain", rows)["explanations"]
    assert np.array([row["probabilities"] for row in explained]) == pytest.approx(
        np.array(expected["probabilities"])
    )
    inputs = [
        {"name": name, "shape": [5], "datatype": kind, "data": [row[name] for row in rows[:5]]}
        for name, kind in (("shop", "INT64"), ("x", "FP64"), ("z", "FP64"))
    ]
    outputs = answer(server.http.post(f"/v2/models/{classes}/infer", json={"inputs": inputs}))["outputs"]
    (probabilities,) = (output["data"] for output in outputs if output["name"] == "probabilities")
    assert probabilities == pytest.approx(np.ravel(expected["probabilities"][:5]), abs=1e-6)

    (tmp_path / "model.safetensors").write_bytes(get(server, amounts, "export").content)
    (tmp_path / "rows.csv").write_text("shop,x,z\n101,2.5,0.3\n")
    done = run_to_end(tmp_path, "predict", str(tmp_path / "model.safetensors"), str(tmp_path / "rows.csv"))
    assert done.returncode == 0, done.stderr
    line = done.stdout.split()[-1]
    expected = predict(server, amounts, rows[:1])
    assert list(map(float, line.split(","))) == pytest.approx(expected["values"] + expected["intervals"][0])


def test_suggestions_come_from_the_unlabelled_site(server, amounts):
    assert len(answer(server.http.post(f"/v1/models/{amounts}/suggestions", json={"count": 3}))["ids"]) == 3


def test_what_is_refused(server, classes):
    def add(**fields):
        body = {"name": fresh_name(), "label": "y", "rows": as_classes(shop_rows())} | fields
        return refusal(server.http.post("/v1/tasks", json=body), 422)

    assert "lacks the site column 'store'" in add(site="store")
    for clash in ({"site": "y"}, {"site": "shop", "group": "shop"}, {"site": "shop", "ignore": ["shop"]}):
        assert "another role" in add(**clash)
    changed = server.http.post(
        f"/v1/tasks/{classes}/rows", json={"rows": as_classes(shop_rows()), "site": "z"}
    )
    assert "site='shop'" in refusal(changed, 422)
    assert "Use auto" in refusal(submit(server, classes, [add_source(server)], "recalibrate"), 422)


def test_a_renamed_site_column_is_found(server):
    model = add_fleet(server, as_classes(shop_rows()), rename={"shop": "store"})
    assert len(answer(get(server, model, "sites"))["items"]) == len(SHOPS)
    assert len(post(server, model, "evaluate", as_classes(shop_rows(seed=1)))["groups"]) == len(SHOPS)
