"""The benchmark of times to an event, on made-up sites."""

import gzip
import sys

import pytest

from benchmarks import events
from tests.support.events import HORIZON, make_patients
from tests.support.registry import to_csv


@pytest.mark.slow
def test_sources_like_the_site_beat_its_own_rows(tmp_path, monkeypatch, capsys):
    rows = [
        {"age": row["age"], "domain": site, "time": row["years"] / HORIZON, "label": row["died"]}
        for site in range(3)
        for row in make_patients(500, site)
    ]
    (tmp_path / "events").mkdir()
    (tmp_path / "events" / "patients.csv.gz").write_bytes(gzip.compress(to_csv(rows)))
    monkeypatch.setattr(sys, "argv", ["events", str(tmp_path), "--tasks", "6"])
    events.main()
    lines = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[2:]]
    ratios = {name: float(ratio) for name, _, ratio, _ in lines}
    assert ratios["`auto` from rows"] < ratios["Cox model of the task's rows"] == 1
