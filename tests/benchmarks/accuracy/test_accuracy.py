"""The accuracy benchmark runs, on made-up sites."""

import gzip
import re

import numpy as np
import pytest

from benchmarks.accuracy import labelling, tables, tuning
from benchmarks.accuracy.contest import ALONE, contest
from benchmarks.accuracy.sharing import SHUFFLED
from benchmarks.accuracy.tasks import SUITES, draw_tasks

pytestmark = pytest.mark.slow


def write_set(folder, suite, name="made_up"):
    rng, lines = np.random.default_rng(0), ["domain,a,b,colour,label"]
    for row, (a, b, noise) in enumerate(rng.normal(size=(1200, 3)).round(3)):
        score = a + b + noise / 3
        label = score if suite == "quantities" else score > 0
        lines.append(f"{'pqrstu'[row % 6]},{a},{b},{'xyz'[row // 6 % 3]},{label}")
    (folder / SUITES[suite][0]).mkdir(exist_ok=True)
    (folder / SUITES[suite][0] / f"{name}.csv.gz").write_bytes(gzip.compress("\n".join(lines).encode()))


@pytest.mark.parametrize(("suite", "loss"), [("shifted", "log_loss"), ("quantities", "error")])
def test_sources_of_every_kind_beat_none_and_shuffled_ones(tmp_path, suite, loss):
    write_set(tmp_path, suite)
    task = next(draw_tasks(tmp_path, suite))
    assert (len(task.target), len(task.test), len(task.sources)) == (15, 185, 5)
    outcome = contest(task, ["mixed", SHUFFLED], ["auto"])
    assert outcome["mixed", "auto"][loss] < min(outcome[ALONE][loss], outcome[SHUFFLED, "auto"][loss])
    assert "| mixed | auto | 0." in tables.means([outcome])
    assert "| shuffled | 0 | 0 |" in tables.claims([outcome])
    assert "| 40 | suggested |" in labelling.report([labelling.label(task, "linear")])


def test_tuning_lowers_the_loss_on_the_sets_that_it_leaves_out(tmp_path, capsys):
    for suite in ("shifted", "quantities"):
        for name in ("first", "second"):
            write_set(tmp_path, suite, name)
    tuning.main([str(tmp_path), "--kinds", "trees", "--folds", "2", "--steps", "2"])
    printed = capsys.readouterr().out
    changes = {name: float(change) for change, name in re.findall(r"changes by (\S+) on (.+)", printed)}
    assert changes.keys() == {"first", "second"}
    assert max(changes.values()) < 0
    assert "Priors(share_by_size=" in printed
