"""Programs that were written for any release still work."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from app.formats.exported import read_exported
from core.storage import load_model
from tests.promises.snapshots import RELEASES, read, releases
from tests.support.registry import fresh_name


@pytest.mark.parametrize("release", releases())
def test_a_released_client_works_against_this_server(release, server):
    program, wheel = Path(__file__).with_name("client_program.py"), RELEASES / release / "client.whl"
    command = [sys.executable, "-P", program, wheel, server.url, fresh_name()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == "404\n", done.stderr


@pytest.mark.parametrize("release", releases())
def test_a_released_export_loads_and_predicts_the_same(release):
    for method, before in read(release, "exports").items():
        model = load_model((RELEASES / release / f"{method}.safetensors").read_bytes())
        features = [[feature.name, feature.type, list(feature.categories)] for feature in model.features]
        assert (features, list(model.classes)) == (before["features"], before["classes"])
        now = model.predict(np.array(before["x"], dtype=float))
        np.testing.assert_allclose(now, before["probabilities"], atol=1e-5)
        for file in (RELEASES / release).glob(f"{method}.*"):
            carried = read_exported(file.read_bytes()).model
            np.testing.assert_array_equal(carried.predict(np.array(before["x"], dtype=float)), now)
