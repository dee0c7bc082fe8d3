"""Suggested labels against random ones. A site starts with none, and retrains after each ten."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.accuracy.contest import Outcome
from benchmarks.accuracy.judging import judge, predict
from benchmarks.accuracy.sharing import shared_sources
from benchmarks.accuracy.tables import mean, table
from benchmarks.accuracy.tasks import Task
from core.data.rows import Rows
from core.methods.auto.method import Fitter
from core.methods.suggestions import suggest
from core.predictors.model import Model
from core.sources.alignment import align

_POOL, _BATCH, _COUNTS = 300, 10, (20, 40)


def label(task: Task, track: str) -> Outcome:
    """The pool is half of the site's rows, or 300, and the others are the test."""
    own = task.target.under(task.test.features, task.test.target)
    site = replace(own, x=np.vstack([own.x, task.test.x]), y=np.hstack([own.y, task.test.y]))
    size = min(len(site) // 2, _POOL)
    pool, test = site.take(slice(size)), site.take(slice(size, None))
    if not np.ptp(test.y):
        return {}
    sources = align(pool, shared_sources(task, track))[0]
    fitter = Fitter(replace(pool, y=pool.target.unlabelled(size)), sources, seed=0)
    models = {("random", count): fitter.fit(pool.take(slice(count)))[1] for count in _COUNTS}
    models |= {("suggested", count): model for count, model in _follow(fitter, pool) if count in _COUNTS}
    return {(way, str(count)): judge(test, predict(model, test)) for (way, count), model in models.items()}


def _follow(fitter: Fitter, pool: Rows) -> Iterator[tuple[int, Model]]:
    known = replace(pool, y=pool.target.unlabelled(len(pool)))
    model = fitter.fit(known)[1]
    for count in range(_BATCH, max(_COUNTS) + 1, _BATCH):
        chosen = suggest(model, known, _BATCH)
        known.y[chosen] = pool.y[chosen]
        yield count, (model := fitter.fit(known)[1])


def report(outcomes: Sequence[Outcome]) -> str:
    """A quantity's error is the geometric mean of its ratios to that with as many random labels."""
    rows = []
    for way, count in outcomes[0]:
        ours, theirs = ([outcome[each, count] for outcome in outcomes] for each in (way, "random"))
        if "auc" in ours[0]:
            figures = [mean([figures[name] for figures in ours]) for name in ("log_loss", "auc")]
        else:
            logs = [np.log(a["error"] / b["error"]) for a, b in zip(ours, theirs, strict=True)]
            figures = [f"{np.exp(np.mean(logs)):.3f}", ""]
        rows.append([count, way, *figures])
    return table(["Labels", "Chosen", "Log loss, or error", "AUC"], rows)
