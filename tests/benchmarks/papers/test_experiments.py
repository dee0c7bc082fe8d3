"""The splits, the verdicts and the command, on made-up data."""

import gzip
import sys
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from benchmarks.papers import command
from benchmarks.papers.claims import Claim, spread_by_seed
from benchmarks.papers.experiment import Results, Score
from benchmarks.papers.experiments import EXPERIMENTS
from benchmarks.papers.tables import mean_row, table


def write(path, domains, rows, classes, columns):
    rng = np.random.default_rng(0)
    count = rows * max(len(domains), 1)
    y = np.arange(count) % len(classes)
    frame = pl.DataFrame(rng.random((count, columns)) + y[:, None]).with_columns(label=np.array(classes)[y])
    if domains:
        frame = frame.with_columns(domain=np.repeat(domains, rows))
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(gzip.compress(frame.write_csv().encode(), compresslevel=1))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """No two rows are equal."""
    folder = tmp_path_factory.mktemp("data")
    write(folder / "uci/iris.csv.gz", [], 150, ["a", "b", "c"], 4)
    write(folder / "uci/balance_scale.csv.gz", [], 625, ["B", "L", "R"], 4)
    write(folder / "domains/newsgroups_rec_vs_talk.csv.gz", ["task1", "task2"], 1500, ["a", "b"], 4)
    write(folder / "domains/weather_aus.csv.gz", list("abcde"), 1200, ["dry", "wet"], 3)
    domains, classes = ["amazon", "caltech", "dslr", "webcam"], ["c01", "c02", "c03", "c04"]
    write(folder / "domains/office_caltech_surf.csv.gz", domains, 80, classes, 40)
    return folder


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_split_is_seeded_and_its_test_rows_are_in_no_training_set(name, folder):
    experiment = EXPERIMENTS[name]
    problem, same, other = (experiment.draw(folder, experiment.cases[0], seed).problem for seed in (0, 0, 1))
    np.testing.assert_array_equal(problem.x, same.x)
    assert not np.array_equal(problem.x, other.x)
    training = np.concatenate([rows.x for rows in (problem.target, *problem.sources)])
    assert not {*map(tuple, problem.x.round(9))} & {*map(tuple, training.round(9))}


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_each_report_has_every_method_and_its_verdicts(name, tmp_path):
    experiment, rng = EXPERIMENTS[name], np.random.default_rng(0)
    scores = [
        Score(case, method, seed, *rng.uniform(0.5, 1, 3))
        for case in experiment.cases
        for seed in range(3)
        for method in experiment.learners
        if case not in experiment.left_out.get(method, ())
    ]
    report = experiment.report(Results(scores), tmp_path)
    assert all(f"| {method} |" in report for method in {*experiment.learners, "auto", "Target only"})
    assert "| Verdict |" in report
    assert len(list(tmp_path.glob("*.png"))) == (name in ("curves", "size"))


def test_a_table_shows_the_mean_its_standard_error_and_the_papers_figure():
    figures = {"p": (70, 80), "q": (90, 96)}
    results = Results([Score(case, "m", seed, figures[case][seed], 0, 0) for case in "pq" for seed in (0, 1)])
    paper = {"m": (60, 50)}
    assert table(results, "accuracy", "", paper).endswith("| q | 93.0 ± 3.0 (50.0) |\n")
    assert mean_row(results, "accuracy", "Mean", paper) == "| **Mean** | 84.0 ± 4.0 (55.0) |\n"


@pytest.mark.parametrize(
    ("mean", "limits", "verdict"),
    [
        (2.6, {}, "confirmed"),
        (2.4, {}, "not testable: too close to call"),
        (-2.4, {}, "not testable: too close to call"),
        (-2.6, {}, "refuted"),
        (0, {"low": -3, "high": 3}, "confirmed"),
        (1, {"low": -3, "high": 3}, "not testable: too close to call"),
        (6, {"low": -3, "high": 3}, "refuted"),
    ],
)
def test_a_verdict_needs_the_whole_interval(mean, limits, verdict):
    # With two degrees of freedom, the interval reaches 4.30 / √3 = 2.48 to each side.
    assert Claim("", mean + np.array([-1.0, 0, 1]), **limits).verdict == verdict


def test_the_spread_comes_with_a_sound_standard_error():
    values = np.random.default_rng(0).normal(0, 2, 400)
    spread = spread_by_seed(values)
    assert spread.mean() == pytest.approx(values.std(ddof=1))
    assert spread.std() / np.sqrt(400) == pytest.approx(2 / np.sqrt(2 * 400), rel=0.15)


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(command, "limit_threads", lambda count: None)  # it would outlast the test
    monkeypatch.setitem(EXPERIMENTS, "uci", replace(EXPERIMENTS["uci"], cases=["iris"]))

    def run(folder, out):
        options = ["--only", "uci", "--repeats", "3", "--out", str(out)]
        monkeypatch.setattr(sys, "argv", ["papers", str(folder), *options])
        command.main()
        return pl.read_csv(out / "uci.csv").drop("seconds")

    return run


@pytest.mark.slow
def test_the_command_prints_what_it_saves_and_repeats_itself(run, folder, tmp_path, capsys):
    scores = run(folder, tmp_path)
    assert (tmp_path / "uci.md").read_text(encoding="utf-8") in capsys.readouterr().out
    assert len(scores) == 3 * len(EXPERIMENTS["uci"].learners)
    assert scores["accuracy"].min() > 60
    assert scores.equals(run(folder, tmp_path))


def test_the_command_names_a_missing_file(run, tmp_path):
    with pytest.raises(SystemExit, match=r"iris\.csv\.gz is missing"):
        run(tmp_path, tmp_path)
