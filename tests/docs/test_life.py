"""The walk through a site's life, and the same calls on the command line."""

import json

import pytest

from tests.docs.runner import run_page
from tests.support.servers import run_server, run_to_end


@pytest.mark.slow
def test_the_walk(tmp_path):
    with run_server(tmp_path, webhook_hosts="127.0.0.1", retrain_quiet_seconds=0) as server:
        printed = run_page("docs/life.md", server.url, tmp_path / "checkout")
        assert "on 10 rows that neither saw" in printed
        assert "[]\n['chol']\nVersion 3 gives the same 94 answers at home" in printed

        def treegraft(line, status=0):
            done = run_to_end(tmp_path, *line.split(), "--url", server.url)
            assert done.returncode == status, done.stderr
            return done.stdout

        assert len(treegraft("models suggest budapest --count 3").split()) == 3
        assert json.loads(treegraft("models rollback budapest production --json"))["version"] == 2
        treegraft("models set-policy budapest --retrain-after 77")
        assert "retrain_after 77" in " ".join(treegraft("models policy budapest").split())
        treegraft("models drop-policy budapest")
        treegraft("models policy budapest", status=4)
        # Nothing happens while the webhook exists, so it is never called.
        webhook = json.loads(treegraft(f"webhooks add {server.url} --events job.failed,alias.moved --json"))
        assert "job.failed, alias.moved" in treegraft("webhooks list")
        treegraft(f"webhooks delete {webhook['id']}")
        assert webhook["id"] not in treegraft("webhooks list")
