"""The walk through the four hospitals."""

import pytest

from tests.docs.runner import run_page
from tests.support.servers import run_server


@pytest.mark.slow
def test_the_walk(tmp_path):
    with run_server(tmp_path) as server:
        printed = run_page("docs/heart.md", server.url, tmp_path / "checkout")
        model = server.http.get("/v1/models/budapest@production").json()
    assert "label,probability_disease,probability_healthy" in printed
    assert (model["version"], model["classes"]) == (2, ["disease", "healthy"])
