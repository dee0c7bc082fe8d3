"""Requests made up from the OpenAPI document. FUZZ_EXAMPLES sets how many each route gets."""

import os
import subprocess
import sys

import pytest

from tests.support.keys import holder
from tests.support.registry import answer, train
from tests.support.servers import run_server

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Names that exist, so that requests get past the 404. A long wait would only hold the run up.
CONFIGURATION = """
[parameters]
"query.wait" = 0

[[operations]]
include-path-regex = "^/v[12]/models/"
exclude-method = "DELETE"
parameters = { "path.name" = "model" }

[[operations]]
include-path-regex = "^/v1/tasks/"
exclude-method = "DELETE"
parameters = { "path.name" = "%(task)s" }

[[operations]]
include-path-regex = "^/v1/sources/"
exclude-method = "DELETE"
parameters = { "path.name" = "%(source)s" }
"""


@pytest.mark.slow
def test_no_answer_is_a_500_or_breaks_the_schema(tmp_path):
    with run_server(tmp_path) as server:
        admin = holder(server, "admin")
        example = answer(admin.http.post("/v1/examples/penguins"), 201)
        train(admin, example["task"], example["sources"], name="model")
        names = {"task": example["task"], "source": example["sources"][0]}
        (tmp_path / "schemathesis.toml").write_text(CONFIGURATION % names)
        options = {
            "--header": f"Authorization: Bearer {admin.key}",
            "--checks": CHECKS,
            "--phases": "fuzzing",
            "--max-examples": os.environ.get("FUZZ_EXAMPLES", "5"),
            "--seed": "1",
            "--generation-database": "none",
        }
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json"]
        run = subprocess.run(
            [*command, *(f"{name}={value}" for name, value in options.items())],
            cwd=tmp_path,
            env=os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"},
            capture_output=True,
            text=True,
        )
        print(run.stdout, run.stderr)
        assert run.returncode == 0
        assert 'route="/v1/models/{name}/predict",status="422"' in admin.http.get("/metrics").text
