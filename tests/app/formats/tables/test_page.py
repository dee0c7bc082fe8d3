"""The page on tables is true."""

import json

from app.formats.options import TableOptions
from app.platform.limits import Limits
from tests.docs.runner import ROOT, run_page
from tests.support.servers import run_server

PAGE = "docs/tables.md"


def test_the_examples(tmp_path):
    with run_server(tmp_path) as server:
        printed = run_page(PAGE, server.url, tmp_path / "reader")
    _, task, _ = map(json.loads, printed.splitlines())
    assert (task["rows"], task["classes"], task["warnings"]) == (5, ["healthy", "ill"], [])
    weight, sex, visit = task["features"]
    assert (weight["min"], weight["max"], sex["categories"], visit["min"]) == (
        58.2,
        92.3,
        ["female", "male"],
        45322,
    )


def test_every_option_and_limit_is_listed():
    page = (ROOT / PAGE).read_text(encoding="utf-8")
    for name in TableOptions.model_fields:
        assert f"| `{name}` |" in page
    assert "(settings.md#limits-on-callers)" in page
    settings = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    for name, default in Limits():
        shown = f"{default >> 20} MiB" if name.endswith("bytes") else f"{default:,}"
        assert f"| `TREEGRAFT_{name.upper()}` | {shown} |" in settings
