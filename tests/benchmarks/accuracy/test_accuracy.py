"""The accuracy benchmark runs, on made-up sites."""

import gzip

import numpy as np
import pytest

from benchmarks.accuracy import labelling, tables
from benchmarks.accuracy.contest import ALONE, contest
from benchmarks.accuracy.sharing import SHUFFLED
from benchmarks.accuracy.tasks import SUITES, draw_tasks


def first_task(folder, suite):
    rng, lines = np.random.default_rng(0), ["domain,a,b,colour,label"]
    for row, (a, b, noise) in enumerate(rng.normal(size=(1200, 3)).round(3)):
        score = a + b + noise / 3
        label = score if suite == "quantities" else score > 0
        lines.append(f"{'pqrstu'[row % 6]},{a},{b},{'xyz'[row // 6 % 3]},{label}")
    (folder / SUITES[suite][0]).mkdir()
    (folder / SUITES[suite][0] / "made_up.csv.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    return next(draw_tasks(folder, suite))


@pytest.mark.parametrize(("suite", "loss"), [("shifted", "log_loss"), ("quantities", "error")])
def test_sources_of_every_kind_beat_none_and_shuffled_ones(tmp_path, suite, loss):
    task = first_task(tmp_path, suite)
    assert (len(task.target), len(task.test), len(task.sources)) == (15, 185, 5)
    outcome = contest(task, ["mixed", SHUFFLED], ["auto"])
    assert outcome["mixed", "auto"][loss] < min(outcome[ALONE][loss], outcome[SHUFFLED, "auto"][loss])
    assert "| mixed | auto | 0." in tables.means([outcome])
    assert "| shuffled | 0 | 0 |" in tables.claims([outcome])
    assert "| 40 | suggested |" in labelling.report([labelling.label(task, "linear")])
