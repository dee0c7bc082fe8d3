"""The ratios, and the command at a tiny size on made-up data. No figure is held to a target here."""

import gzip
import subprocess
import sys

import numpy as np
import polars as pl
import pytest

from benchmarks.speed.run import costlier, faster


def test_a_ratio_is_a_speed_or_a_cost():
    assert faster("Fit", 2, "peer", 30).cells()[1:4] == ["2 s", "peer: 30 s", "15×"]
    assert costlier("Fit", 1.3, "less", 0.1).cells()[2:4] == ["less: 100 ms", "13×"]


@pytest.mark.slow
def test_the_command_prints_its_table(tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1500)
    frame = pl.DataFrame(rng.normal(size=(1500, 3)) + y[:, None])
    frame = frame.with_columns(label=np.array(["dry", "wet"])[y], domain=np.repeat(list("abcde"), 300))
    (tmp_path / "domains").mkdir()
    (tmp_path / "domains" / "gas_drift.csv.gz").write_bytes(gzip.compress(frame.write_csv().encode()))

    command = [sys.executable, "-m", "benchmarks.speed", tmp_path, "--only", "wide", "--scale", "0.2"]
    lines = subprocess.check_output(command, text=True, timeout=240).splitlines()

    assert [line.split(" | ")[0] for line in lines[2:]] == [
        f"| `{method}`, 300 rows of `gas_drift`" for method in ("cdv", "cdv-cvm")
    ]
    assert all(float(line.split("AUC ")[1].split()[0]) > 0.75 for line in lines[2:])
