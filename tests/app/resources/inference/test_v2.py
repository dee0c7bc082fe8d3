import json

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.support.registry import add_source, add_task, answer, make_rows, predict, train

ROWS = [
    {"x": 0.125, "z": 1.0, "colour": "red"},
    {"x": 0.875, "z": None, "colour": None},
    {"x": None, "z": 2.0, "colour": "blue"},
]
COLUMNS = {
    "colour": np.array(["red", "", "blue"], dtype=object),
    "x": np.array([0.125, 0.875, np.nan], dtype=np.float32),
    "z": np.array([[1], [np.nan], [2]]),
}


@pytest.fixture(scope="module")
def model(server):
    rows = make_rows(60, classes=("low", "très haut"))
    return train(server, add_task(server, rows[:20]), [add_source(server, rows=rows)], "auto")


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.url.removeprefix("http://")) as connected:
        yield connected


def tensor(name, values, binary=True):
    made = triton.InferInput(name, list(values.shape), np_to_triton_dtype(values.dtype))
    return made.set_data_from_numpy(values, binary_data=binary)


def test_metadata_and_readiness(client, model):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.is_model_ready(model)
    assert client.is_model_ready(model, "1")
    assert not client.is_model_ready(model, "2")
    metadata = client.get_model_metadata(model, "1")
    assert (metadata["name"], metadata["versions"]) == (model, ["1"])
    assert [(given["name"], given["datatype"]) for given in metadata["inputs"]] == [
        ("x", "FP64"),
        ("z", "FP64"),
        ("colour", "BYTES"),
    ]
    assert [(given["name"], given["shape"]) for given in metadata["outputs"]] == [
        ("label", [-1]),
        ("probabilities", [-1, 2]),
    ]
    assert json.loads(metadata["outputs"][1]["parameters"]["classes"]) == ["low", "très haut"]


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary", [True, False])
def test_named_inputs_with_text_and_missing_values(server, client, model, binary, compression):
    inputs = [tensor(name, values, binary) for name, values in COLUMNS.items()]
    result = client.infer(model, inputs, request_id="7", request_compression_algorithm=compression)
    expected = predict(server, model, ROWS)
    assert [label.decode() for label in result.as_numpy("label")] == expected["labels"]
    assert result.as_numpy("probabilities").tolist() == expected["probabilities"]
    assert (result.get_response()["id"], result.get_response()["model_version"]) == ("7", "1")


def test_outputs_can_be_chosen_and_a_threshold_set(client, model):
    inputs = [tensor(name, values) for name, values in COLUMNS.items()]
    outputs = [triton.InferRequestedOutput("label", binary_data=False)]
    result = client.infer(model, inputs, "1", outputs, parameters={"positive": "low", "threshold": 0})
    assert result.get_response()["outputs"] == [
        {"name": "label", "datatype": "BYTES", "shape": [3], "data": ["low"] * 3}
    ]


def test_one_matrix_and_numbered_classes(server, client):
    rows = make_rows(60, classes=(-1, 1))
    model = train(server, add_task(server, rows, ignore=["colour"]), [add_source(server, rows=rows)])
    matrix = np.array([[row["x"], row["z"]] for row in rows])
    labels = client.infer(model, [tensor("input-0", matrix)]).as_numpy("label")
    assert (labels.dtype, labels.tolist()) == (np.int64, [row["y"] for row in rows])
    nested = {"inputs": [{"name": "m", "datatype": "FP64", "shape": [2, 2], "data": [[0, None], [1, 0]]}]}
    assert answer(server.http.post(f"/v2/models/{model}/infer", json=nested))["outputs"][0]["data"] == [-1, 1]


def test_requests_of_one_layout_get_their_own_answers_and_are_still_checked(server, model):
    def infer(row, identifier):
        inputs = [
            {"name": name, "datatype": "BYTES", "shape": [1], "data": data} for name, data in row.items()
        ]
        return server.http.post(f"/v2/models/{model}/infer", json={"id": identifier, "inputs": inputs})

    for number, row in enumerate(ROWS):
        found = answer(infer({name: [value] for name, value in row.items()}, str(number)))
        assert found["id"] == str(number)
        assert [found["outputs"][1]["data"]] == predict(server, model, [row])["probabilities"]
    good = {"x": [1], "z": [1], "colour": ["red"]}
    for colour in ("r", {"red": 1}, [], ["red", "red"], [["red"]], None):
        assert "colour" in answer(infer(good | {"colour": colour}, "1"), 400)["error"]
    assert "id" in answer(infer(good, 7), 400)["error"]


def test_several_rows_by_feature_and_as_a_matrix_are_answered_in_order(server, model):
    """The second request of each layout is answered on the event loop."""
    columns = {name: [row[name] for row in ROWS] for name in ROWS[0]}
    by_feature = [{"name": name, "shape": [3], "data": data} for name, data in columns.items()]
    matrix = [{"name": "all", "shape": [3, 3], "data": [cell for row in ROWS for cell in row.values()]}]
    expected = np.ravel(predict(server, model, ROWS)["probabilities"]).tolist()
    for inputs in [by_feature, matrix] * 2:
        body = {"inputs": [tensor | {"datatype": "BYTES"} for tensor in inputs]}
        assert (
            answer(server.http.post(f"/v2/models/{model}/infer", json=body))["outputs"][1]["data"] == expected
        )


@pytest.mark.parametrize("body", ["[]", "7", "{}", '{"inputs": [1]}', '{"inputs": "ab"}', '{"inputs": {}}'])
def test_a_body_that_is_not_a_request(server, model, body):
    assert answer(server.http.post(f"/v2/models/{model}/infer", content=body), 400)["error"]


def test_errors_reach_the_client(client, model):
    with pytest.raises(InferenceServerException, match=r"\[404\] There is no model named 'absent'"):
        client.get_model_metadata("absent")
    with pytest.raises(InferenceServerException, match=r"\[400\].*colour"):
        client.infer(model, [tensor(name, COLUMNS[name]) for name in "xz"])


@pytest.mark.parametrize(
    ("fields", "binary", "cause"),
    [
        ({"shape": [2], "data": [1]}, b"", "but 1 values"),
        ({"shape": [2, 3], "data": [[1, 2], [1, 2, 3, 4]]}, b"", "do not have its shape"),
        ({"name": "m", "shape": [1, 2], "data": [1, 2]}, b"", "[rows, 3]"),
        ({"shape": [1, 3], "data": [float("inf"), 1, 1]}, b"", "infinite"),
        ({"shape": [1, 3], "data": [10**400, {}, 1]}, b"", "x"),
        ({}, b"", "no data"),
        ({"datatype": "FP8"}, b"", "datatype"),
        ({"parameters": {"binary_data_size": 9}}, bytes(8), "does not fit"),
        ({"parameters": {"binary_data_size": 7}}, bytes(7), "not FP64"),
        ({"parameters": {"binary_data_size": 8}}, bytes(9), "belong to no input"),
        ({"parameters": {"binary_data_size": 5}, "datatype": "BYTES"}, b"\x09\0\0\0a", "UTF-8"),
        ({"parameters": {"binary_data_size": 5}, "datatype": "BYTES"}, b"\x01\0\0\0\xff", "UTF-8"),
    ],
)
def test_bad_tensors(server, model, fields, binary, cause):
    head = json.dumps({"inputs": [{"name": "x", "datatype": "FP64", "shape": [1]} | fields]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    error = answer(server.http.post(f"/v2/models/{model}/infer", content=head + binary, headers=headers), 400)
    assert list(error) == ["error"]
    assert cause in error["error"]


@pytest.mark.parametrize("unset", [None, {"content_type": None, "headers": None, "positive": None}])
def test_parameters_that_are_null(server, model, unset):
    inputs = [{"name": "x", "datatype": "FP64", "shape": [1], "data": [0.1], "parameters": unset}]
    inputs += [
        inputs[0] | {"name": "z"},
        inputs[0] | {"name": "colour", "datatype": "BYTES", "data": ["red"]},
    ]
    body = {
        "id": None,
        "parameters": unset,
        "inputs": inputs,
        "outputs": [{"name": "label", "parameters": unset}],
    }
    assert answer(server.http.post(f"/v2/models/{model}/infer", json=body))["outputs"][0]["data"] == ["low"]


def test_a_category_in_a_narrow_float_is_the_decimal_that_was_meant(server, client):
    rows = [{"dose": dose, "y": y} for dose, y in ((0.1, "a"), (0.3, "b"), (2, "c"))] * 10
    task, source = (add(server, rows=rows, categorical=["dose"]) for add in (add_task, add_source))
    model = train(server, task, [source])
    for kind, binary, name in (
        (np.float32, True, "dose"),
        (np.float32, False, "Dose"),
        (np.float16, True, "all"),
    ):
        result = client.infer(model, [tensor(name, np.array([[0.1], [0.3], [2]], kind), binary)])
        assert result.as_numpy("label").tolist() == [b"a", b"b", b"c"]
        assert "parameters" not in result.get_response()


def test_a_parameter_that_no_usual_client_defines_is_refused(server, client, model):
    inputs = [tensor(name, values) for name, values in COLUMNS.items()]
    usual = {"content_type": "pd"}
    client.infer(model, inputs, sequence_id=7, priority=1, timeout=10**9, parameters=usual)
    with pytest.raises(InferenceServerException, match=r"400.*'treshold' is not known.*threshold"):
        client.infer(model, inputs, parameters={"positive": "low", "treshold": 0})

    def status(part, parameters):
        matrix = {"name": "rows", "datatype": "BYTES", "shape": [1, 3], "data": ["0.1", "0", "red"]}
        request = {"inputs": [matrix], "outputs": [{"name": "label"}]}
        request[part][0]["parameters"] = parameters
        return server.http.post(f"/v2/models/{model}/infer", json=request).status_code

    for part in ("inputs", "outputs"):
        assert status(part, {"content_type": "str", "headers": {"x-request-id": "1"}}) == 200
        assert status(part, {"threshold": 0.3}) == 400
