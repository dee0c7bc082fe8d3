"""Exported files, against the service that they came from."""

import numpy as np
import onnx
import pytest

from tests.support.keys import holder, share
from tests.support.registry import add_source, add_task, make_rows, predict, refusal, stump, train
from tests.support.runtime import metadata, open_onnx, run_onnx

PORTABLE = {"portable": True, "evaluate": False}


def export(server, model, **query):
    return server.http.get(f"/v1/models/{model}/export", params={"format": "onnx"} | query)


def check(server, model, rows):
    """The session, once it has agreed with the service."""
    session = open_onnx(export(server, model).raise_for_status().content)
    (labels, probabilities), expected = run_onnx(session, rows).values(), predict(server, model, rows)
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-5)
    assert labels.tolist() == expected["labels"]
    assert metadata(session)["classes"] == expected["classes"]
    return session


def test_a_portable_model_leaves_and_one_that_holds_a_sources_rows_does_not(server):
    source, task = add_source(server, rows=make_rows(100)), add_task(server)
    holding = train(server, task, [source], "auto")
    for format in ("onnx", "safetensors"):
        assert '"portable": true' in refusal(export(server, holding, format=format), 409)
    model = train(server, task, [source], "auto", params=PORTABLE)
    odd = [{"x": None, "z": 9, "colour": "green"}, {"x": 0.7, "z": None, "colour": None}]
    session = check(server, model, make_rows(600, seed=2) + odd)
    assert [
        (given.name, given.type, given.shape) for given in session.get_inputs() + session.get_outputs()
    ] == [
        ("x", "tensor(double)", ["rows", 1]),
        ("z", "tensor(double)", ["rows", 1]),
        ("colour", "tensor(string)", ["rows", 1]),
        ("label", "tensor(string)", ["rows"]),
        ("probabilities", "tensor(double)", ["rows", 2]),
    ]
    assert f"{model}-1.onnx" in export(server, model).headers["content-disposition"]
    assert "format" in refusal(export(server, model, format="pickle"), 422)
    assert "quantity" in refusal(export(server, model, level=0.5), 422)


@pytest.mark.parametrize("classes", [(3, 7), (False, True)])
def test_the_graph_reads_by_the_plan_whatever_the_features_are_called(server, classes):
    rows = [
        {"label": row["x"], "t_0": row["z"], "probabilities": index % 3, "é /": row["colour"], "y": row["y"]}
        for index, row in enumerate(make_rows(30, classes=classes))
    ]
    options = {
        "categorical": ["probabilities"],
        "missing_values": [-999, "unknown"],
        "units": {"label": {"times": 3, "plus": 1}},
        "value_map": {"é /": {"rot": "red"}, "t_0": {"77": 0.5}},
    }
    model = train(server, add_task(server, rows, **options), [], "auto")
    odd = [{"label": -999}, {"t_0": 77}, *({"é /": text} for text in ("rot", "RED", "unknown", "NA"))]
    odd += [{"probabilities": code} for code in (2.0, -999, 5, "NA")]
    session = check(server, model, rows + [rows[1] | change for change in odd])
    assert [output.name for output in session.get_outputs()] == ["label_", "probabilities_"]
    assert metadata(session)["plan"]["missing_values"] == options["missing_values"]


def test_a_row_in_another_unit_gets_no_answer_unless_the_export_extrapolates(server):
    model = train(server, add_task(server, make_rows(60)), [], "auto", params=PORTABLE)
    rows = [{"x": 0.5, "z": 0, "colour": "red"}, {"x": 1e9, "z": 0, "colour": "red"}]
    found = run_onnx(open_onnx(export(server, model).content), rows)
    assert np.isnan(found["probabilities"]).tolist() == [[False, False], [True, True]]
    assert found["label"][1] == ""
    found = run_onnx(open_onnx(export(server, model, extrapolate=True).content), rows)
    expected = predict(server, model, rows, extrapolate=True)["probabilities"]
    np.testing.assert_allclose(found["probabilities"], expected, atol=1e-5)
    assert "onnx" in refusal(export(server, model, format="safetensors", extrapolate=True), 422)


def test_the_graph_has_no_node_for_each_missing_value(server):
    def nodes(count):
        task = add_task(server, make_rows(30), missing_values=list(range(1000, 1000 + count)))
        return len(onnx.load_from_string(export(server, train(server, task, [], "auto")).content).graph.node)

    assert nodes(200) == nodes(2)


def test_a_sources_trees_go_only_to_those_who_may_see_them(keyed):
    partner, site, admin = holder(keyed, "upload"), holder(keyed, "train"), holder(keyed, "admin")
    source, task = add_source(partner, model=stump(), use=[site.owner]), add_task(site)
    auto, stdt = train(site, task, [source], "auto"), train(site, task, [source])
    assert "not shared" in refusal(export(site, auto), 403)
    share(partner, source, model=[site.owner, admin.owner])
    assert {export(one, model).status_code for one in (site, admin) for model in (auto, stdt)} == {200}
    refusal(export(holder(keyed, "predict", site.owner), auto), 403)


def test_support_vectors_are_not_exported(server):
    model = train(server, add_task(server), [], "cdv")
    for format in ("onnx", "safetensors"):
        assert "contains training rows" in refusal(export(server, model, format=format), 409)


def test_a_quantity_at_any_level(server):
    def rows(count, seed):
        return [row | {"value": row["z"], "y": 100 * row["x"] + row["z"]} for row in make_rows(count, seed)]

    source = add_source(server, rows=rows(100, 0), target="quantity")
    model = train(server, add_task(server, rows(20, 1), target="quantity"), [source], "auto", params=PORTABLE)
    for query in ({}, {"level": 0.99}):
        session = open_onnx(export(server, model, **query).content)
        found, expected = run_onnx(session, rows(50, 2)), predict(server, model, rows(50, 2), **query)
        np.testing.assert_allclose(found["value_"], expected["values"], rtol=0, atol=1e-4)
        np.testing.assert_allclose(found["interval"], expected["intervals"] or np.nan, rtol=0, atol=1e-4)
        assert metadata(session)["level"] == expected["level"]
    assert metadata(session)["warnings"] == expected["warnings"][-1:]


def test_a_date_is_given_as_a_spreadsheets_day(server):
    rows = [{"seen": f"2020-01-{day:02}", "y": "ab"[day > 10]} for day in range(1, 21)]
    model = train(server, add_task(server, rows), [], "auto", params=PORTABLE)
    session = open_onnx(export(server, model).content)
    said = run_onnx(session, [{"seen": 43831 + day} for day in range(20)])["probabilities"]
    np.testing.assert_allclose(said, predict(server, model, rows)["probabilities"], atol=1e-5)
    assert metadata(session)["plan"]["dates"] == ["seen"]
