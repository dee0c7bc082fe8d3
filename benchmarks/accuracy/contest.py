"""Train every method and baseline on one task, and score them."""

import time
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks.accuracy.judging import Figures, judge, judge_claims, predict
from benchmarks.accuracy.sharing import forest, pooled, shared_sources
from benchmarks.accuracy.tasks import Task
from core.methods.auto.method import train_auto
from core.methods.params import AutoParams
from core.methods.table import METHODS, train
from core.numerics.progress import quietly

ALONE, POOLED = ("nothing", "forest on the target"), ("rows", "forest on the pooled rows")

Outcome = dict[tuple[str, str], Figures]
"""One task's figures, by track and method."""


def contest(task: Task, tracks: Sequence[str], methods: Sequence[str]) -> Outcome:
    test, outcome = task.test, {}
    for key, rows in ((ALONE, task.target), (POOLED, pooled(task, [task.target, *task.sources]))):
        started = time.process_time()
        fitted = forest(rows)
        outcome[key] = {"seconds": time.process_time() - started} | judge(test, predict(fitted, test))
    alone = predict(train_auto(task.target, [], AutoParams(), quietly).model, test)
    outcome["nothing", "auto"] = judge(test, alone)

    for track in tracks:
        sources = shared_sources(task, track)
        if track != "rows":
            average = np.mean([predict(source.model, test) for source in sources], axis=0)
            outcome[track, "plain average"] = judge(test, average)
        for name in _able(methods, track, task):
            started = time.process_time()
            trained = train(
                name, task.target, sources, METHODS[name].params(evaluate=name == "auto"), quietly
            )
            seconds = time.process_time() - started
            outcome[track, name] = judge(test, predict(trained.model, test)) | judge_claims(
                trained, test, alone
            )
            outcome[track, name]["cost"] = seconds / outcome[POOLED]["seconds"]
    return outcome


def _able(methods: Sequence[str], track: str, task: Task) -> Iterator[str]:
    for name in methods:
        needs = METHODS[name].default_needs
        if (track == "rows" or not needs.source_rows) and (task.test.classes or not needs.classes):
            yield name
