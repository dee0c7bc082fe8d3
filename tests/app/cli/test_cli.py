import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import PATIENCE, environment, run_to_end


def test_the_demo_compares_with_and_without_partners_and_leaves_only_its_report(tmp_path, users_project):
    """The installed command, with no fork to spare it or its helpers their start."""
    command = [Path(sys.executable).with_name("treegraft"), "demo", "--once", "--port", "0"]
    command += ["--report", report := tmp_path / "kept.html"]
    variables = environment(tmp_path) | {"TMPDIR": str(tmp_path)}
    done = subprocess.run(
        command, env=variables, cwd=users_project, capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.returncode, done.stderr) == (0, "")
    aucs = {
        title: float(auc)
        for title, auc in re.findall(r"^ +(\S.*?) +(0\.\d{3}) +0\.\d{3} ", done.stdout, re.M)
    }
    assert len(aucs) == 5
    assert min(aucs["Budapest with its partners"], aucs["Budapest alone"]) > 0.7
    assert "On Budapest's other 264 patients" in done.stdout
    findings = re.findall(r"its (AUC|Brier score) is (.*) \(by (\S+) to (\S+)\)", done.stdout)
    assert len(findings) == 4
    for figure, verdict, low, high in findings:
        gains = [float(end) * (1 if figure == "AUC" else -1) for end in (low, high)]
        assert {"better": min(gains) >= 0, "worse": max(gains) <= 0}.get(
            verdict, min(gains) <= 0 <= max(gains)
        )
    assert "http://" not in done.stdout  # The server has ended.
    assert done.stdout.rstrip().endswith(report.as_uri())
    page = report.read_text(encoding="utf-8")
    assert all(words in page for words in ("264 rows", "cleveland", "long-beach", "switzerland"))
    assert list(tmp_path.iterdir()) == [report]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_rows": "many"}, "TREEGRAFT_MAX_ROWS"),
        ({"database_url": "registry.db"}, "TREEGRAFT_DATABASE_URL"),
        ({"database_url": "postgresql://me:secret@127.0.0.1:port/a"}, "TREEGRAFT_DATABASE_URL"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, settings, cause):
    refused = run_to_end(tmp_path, "migrate", **settings)
    assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
    assert cause in refused.stderr
    assert "secret" not in refused.stderr


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = run_to_end(tmp_path, "serve", "--port", str(taken.getsockname()[1]))
    assert refused.returncode == 1
    assert "--port" in refused.stderr
