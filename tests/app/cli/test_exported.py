"""`treegraft predict` on an exported file."""

import json
from pathlib import Path

import pytest

from tests.app.cli.test_commands import invoke
from tests.support.registry import add_source, add_task, make_rows, train, with_ids

TABLE = "patient;Größe;z;colour\np1;0,25;-999;red\np2;0,75;1,5;green\n"
NO_SERVER = "no address"


@pytest.fixture(scope="module")
def model(server):
    options = {"id": "patient", "rename": {"Größe": "x"}, "missing_values": [-999]}
    return train(server, add_task(server, with_ids(make_rows(20)), **options), [add_source(server)], "auto")


@pytest.mark.parametrize(("file", "first"), [("m.onnx", b"\x08\x08"), ("m.safetensors", b"")])
def test_a_file_answers_as_the_server_does(server, model, file, first, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.csv").write_text(TABLE, encoding="utf-8")
    invoke(server.url, "models", "export", model, "-o", file)
    assert Path(file).read_bytes().startswith(first)
    for flags in (
        [],
        ["--json"],
        ["--positive", "a", "--threshold", "0.001", "--value-map", '{"z": {"1": 2}}'],
    ):
        served = invoke(server.url, "predict", model, "rows.csv", *flags)
        alone = invoke(NO_SERVER, "predict", file, "rows.csv", *flags)
        assert (alone.stdout, alone.stderr) == (served.stdout, served.stderr)
        assert "p2" in alone.stdout


def test_a_file_of_the_release_and_files_that_are_none_of_ours(server, model, tmp_path):
    folder, table = Path(__file__).parents[2] / "promises" / "releases" / "0.1.0", tmp_path / "rows.csv"
    table.write_text("x,z,colour\n0.1,-1,blue\n")
    answer = json.loads(invoke(NO_SERVER, "predict", folder / "auto.safetensors", table, "--json").stdout)
    expected = json.loads((folder / "exports.json").read_text())["auto"]["probabilities"][0]
    assert answer["probabilities"][0] == pytest.approx(expected, abs=1e-6)

    file = tmp_path / "model"
    assert "No such file" in invoke(NO_SERVER, "predict", file, table, code=1).stderr
    for format in ("onnx", "safetensors"):
        invoke(server.url, "models", "export", model, "-o", file, "--format", format)
        for content in (file.read_bytes()[:-200], b"", table.read_bytes()):
            file.write_bytes(content)
            assert "damaged" in invoke(NO_SERVER, "predict", file, table, code=3).stderr
