"""The benchmark of every route. No time is held to a target here."""

import subprocess
import sys

import pytest

from app.api import create_api
from benchmarks.routes import ROUTES, operations


def test_every_route_has_an_entry():
    document = create_api().openapi()
    assert operations(document).keys() == ROUTES.keys()
    with pytest.raises(SystemExit, match="differ in newcomer"):
        operations({"paths": document["paths"] | {"/new": {"get": {"operationId": "newcomer"}}}})


@pytest.mark.slow
def test_every_route_answers_in_each_way():
    lines = subprocess.check_output([sys.executable, "-m", "benchmarks.routes", "--rows", "100"], text=True)
    assert len(lines.splitlines()) == 2 + len(ROUTES)
