"""python -m benchmarks.events DATA: the risk of an event by a horizon, beside the usual uses of a Cox model.

A task is 20, 50 or 150 rows of one site, whose follow-up is cut short at random, as that of new patients is.
Up to five other sites are its sources, with up to 600 rows each. Draw 0 is the one that is reported.
"""

import argparse
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from app.formats.options import TableOptions
from app.formats.tables import read_groups
from app.platform.limits import Limits
from core.data.follow_up import signed_times
from core.data.rows import Rows
from core.data.target import Events
from core.errors import InputError
from core.methods.table import METHODS, train
from core.numerics.arrays import Floats
from core.numerics.progress import quietly
from core.sources.fitting import fit_source
from core.sources.source import Source

HORIZON = 1.0
_SIZES, _TEST_ROWS, _FEWEST_TEST_ROWS, _SOURCES, _SOURCE_ROWS = (20, 50, 150), 1000, 100, 5, 600
_ALONE = "Cox model of the task's rows"


class Task(NamedTuple):
    rows: Rows
    test: Rows
    sources: list[Source]


def draw_tasks(data: Path, draw: int, count: int) -> Iterator[Task]:
    """`count` for each set in DATA/events, which has the columns `domain`, `time` and `label`."""
    for path in sorted((data / "events").glob("*.csv.gz")):
        options = TableOptions(time="time")
        tables = read_groups(path.read_bytes(), "label", "domain", options, Limits(), target="event")
        random = np.random.default_rng([draw, zlib.crc32(path.name.encode())])
        sites = [replace(table.rows, target=Events(horizon=HORIZON)) for table in tables.values()]
        shared = [site.sample(_SOURCE_ROWS, draw) for site in sites]
        sources = [Source(f"site-{place}", 1, fit_source(rows), rows) for place, rows in enumerate(shared)]
        for size in np.resize(_SIZES, count).tolist():
            order = random.permutation(len(sites)).tolist()
            own = next(place for place in order if len(sites[place]) >= size + _FEWEST_TEST_ROWS)
            rows = sites[own].take(random.permutation(len(sites[own])))
            y, ends = rows.y[:size], random.uniform(0.1, 2, size) * HORIZON
            cut = replace(
                rows.take(slice(size)), y=signed_times(np.minimum(abs(y), ends), (y > 0) & (y <= ends))
            )
            others = [sources[place] for place in order if place != own][:_SOURCES]
            yield Task(cut, rows.take(slice(size, size + _TEST_ROWS)), others)


def usual_ways(task: Task) -> Iterator[tuple[str, Floats]]:
    def risks(source: Source, rows: Rows) -> Floats:
        return source.model.at(HORIZON).predict(rows.under(source.model.features).x)[:, 1]

    try:
        yield _ALONE, risks(Source("own", 1, fit_source(task.rows)), task.test)
    except InputError:  # It has no event.
        yield _ALONE, np.zeros(len(task.test))
    yield "The sources' mean risk", np.mean([risks(source, task.test) for source in task.sources], axis=0)
    expected = []
    for source in task.sources:
        baseline = source.model.baseline
        assert baseline
        shares = baseline(np.abs(task.rows.y)) / baseline(HORIZON)
        expected.append(-np.log1p(-risks(source, task.rows).clip(max=0.9999)) @ shares)
    ratio = ((task.rows.y > 0).sum() + 0.5) / (np.mean(expected) + 0.5)
    scaled = [1 - (1 - risks(source, task.test)) ** ratio for source in task.sources]
    yield "Their hazard times observed / expected events", np.mean(scaled, axis=0)


def treegraft(task: Task) -> Iterator[tuple[str, Floats]]:
    models = [replace(source, rows=None) for source in task.sources]
    runs = [(method, "Cox models", models) for method in ("stdt", "recalibrate", "auto")]
    for method, shared, sources in [*runs, ("auto", "rows", task.sources), ("auto", "no source", [])]:
        try:
            model = train(method, task.rows, sources, METHODS[method].params(evaluate=False), quietly).model
        except InputError:  # The labels contradict every source, or nobody was followed to the horizon.
            continue
        yield f"`{method}` from {shared}", model.predict(task.test.under(model.features).x)[:, 1]


def judge(test: Rows, risks: Floats) -> tuple[float, float]:
    """The Brier score, and how far the mean risk is from the Kaplan–Meier risk."""
    outcomes, weights = test.at_horizon()
    errors = risks - outcomes.y
    miss = risks.mean() - np.average(outcomes.y, weights=weights)
    return float(np.average(errors**2, weights=weights)), abs(float(miss))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--draw", type=int, default=0)
    parser.add_argument("--tasks", type=int, default=30, help="For each data set.")
    given = parser.parse_args()
    figures = defaultdict(list)
    for task in draw_tasks(given.data, given.draw, given.tasks):
        judged = {name: judge(task.test, risks) for name, risks in (*usual_ways(task), *treegraft(task))}
        for name, (brier, miss) in judged.items():
            figures[name].append((np.log(brier / judged[_ALONE][0]), miss))
    print("| Method | Tasks | Brier ratio | Miss |\n|---|---|---|---|")
    for name, each in figures.items():
        log_ratio, miss = np.mean(each, axis=0)
        print(f"| {name} | {len(each)} | {np.exp(log_ratio):.3f} | {miss:.3f} |")


if __name__ == "__main__":
    main()
