"""Time the scoring of a new task against stored trees, over HTTP."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx
import numpy as np
from sklearn.tree import DecisionTreeClassifier

from benchmarks.speed.problems import TASK_ROWS, as_csv, labels, names
from benchmarks.speed.run import Result, Run, costlier, duration, faster, say, timed
from benchmarks.speed.servers import Treegraft, peak_bytes, run_treegraft
from core.data.rows import Rows
from treegraft_client import tree_document

_TREES, _ROWS, _LEAF_ROWS = 2000, 600, 5
_LARGE, _LARGEST = 10, 50  # times as many trees
_LIMIT, _UPLOADS = 10, 1000


@dataclass(frozen=True)
class _Times:
    first: float
    warm: float


def against_fitting(run: Run) -> Iterator[Result]:
    samples = _samples(run)
    fitting, trees = _fit(samples)
    for with_rows, work in (
        (False, f"{len(trees):,} trees"),
        (True, f"{len(trees):,} trees with their rows"),
    ):
        with run_treegraft("--no-worker") as server:
            say(f"Uploading {work}")
            for number, (tree, rows) in enumerate(zip(trees, samples, strict=True)):
                table, label = (as_csv(rows), "label") if with_rows else (None, None)
                model = tree_document(tree, names(rows))
                server.client.add_source(f"tree-{number}", table, label=label, model=model)
            times = _score(run, server, len(trees), "task")
            with run_treegraft("--no-worker", beside=server) as fresh:
                cold = _score(run, fresh, len(trees), "other").first
        yield faster(f"Scoring {work}", times.warm, "fitting them", fitting)
        yield faster(f"Scoring {work}, first call", times.first, "fitting them", fitting)
        yield faster(f"Scoring {work}, first call to a new process", cold, "fitting them", fitting)


def in_a_large_registry(run: Run) -> Iterator[Result]:
    """Every tree is fitted to rows of its own."""
    step, fitting = run.size(_TREES), 0.0
    with run_treegraft("--no-worker") as server:
        for number in range(1, _LARGEST + 1):
            seconds, trees = _fit(_samples(run, first=(number - 1) * step))
            fitting, count = fitting + seconds, number * step
            documents = [tree_document(tree, names(run.weather.rows)) for tree in trees]
            say(f"Uploading them, to make {count:,}")
            for place, document in enumerate(documents):
                server.client.add_source(f"tree-{number}-{place}", model=document)
            if number == 1:
                small = _score(run, server, count, "small")
            if number == _LARGE:
                large, work = _score(run, server, count, "large"), f"Scoring {count:,} trees"
                yield costlier(work, large.warm, f"itself on {step:,}", small.warm)
                yield costlier(f"{work}, first call", large.first, f"itself on {step:,}", small.first)
            if number in (_LARGE, _LARGEST):
                yield from _with_a_limit(run, server, count, fitting)
        yield _upload_beside_an_empty_one(server, count, documents[:_UPLOADS])


def _with_a_limit(run: Run, server: Treegraft, count: int, fitting: float) -> Iterator[Result]:
    warm = _score(run, server, _LIMIT, f"best-of-{count}", limit=_LIMIT).warm
    uploaded = _peak_memory(server)
    with run_treegraft("--no-worker", beside=server) as fresh:
        cold = _score(run, fresh, _LIMIT, f"fresh-{count}", limit=_LIMIT).first
        started, url = _peak_memory(fresh), f"{fresh.url}/v1/tasks/fresh-{count}-0/scores"
        cut, whole = (
            httpx.post(url, json={"limit": limit}, timeout=None, trust_env=False).json()
            for limit in (_LIMIT, None)
        )
    assert cut == whole | {"sources": whole["sources"][:_LIMIT]}, "The limit changed the answer."
    work = f"Scoring {count:,} trees, `limit` {_LIMIT}"
    yield faster(work, warm, "fitting them", fitting, f"{uploaded}, having taken the uploads")
    yield faster(f"{work}, first call to a new process", cold, "fitting them", fitting, started)


def _peak_memory(server: Treegraft) -> str:
    return f"peak memory {peak_bytes(server.process) / 1e9:.2f} GB"


def _upload_beside_an_empty_one(large: Treegraft, count: int, documents: list[Any]) -> Result:
    """The two registries take turns, since the machine's speed varies."""
    with run_treegraft("--no-worker") as small:
        seconds = [
            [timed(partial(one.client.add_source, f"extra-{place}", model=tree))[0] for one in (large, small)]
            for place, tree in enumerate(documents)
        ]
    ours, theirs = np.median(seconds, axis=0)
    notes = "mean " + " against ".join(map(duration, np.mean(seconds, axis=0)))
    return costlier(f"Uploading a tree beside {count:,}", ours, "to a new registry", theirs, notes)


def _samples(run: Run, first: int = 0) -> list[Rows]:
    """Draw each sample from one domain, and none from the task's."""
    data = run.weather
    domains = [data.rows.take(data.domain == domain) for domain in range(1, data.domain.max() + 1)]
    seeds = range(first, first + run.size(_TREES))
    return [domains[seed % len(domains)].sample(_ROWS, seed) for seed in seeds]


def _fit(samples: list[Rows]) -> tuple[float, list[DecisionTreeClassifier]]:
    say(f"Fitting {len(samples):,} trees in scikit-learn")
    tables = [(rows.x.astype(np.float32), labels(rows)) for rows in samples]
    return timed(
        lambda: [DecisionTreeClassifier(min_samples_leaf=_LEAF_ROWS, random_state=0).fit(*t) for t in tables]
    )


def _score(run: Run, server: Treegraft, expected: int, prefix: str, limit: int | None = None) -> _Times:
    """Every call is for a new task, and its answer lists `expected` sources."""
    own, seconds = run.weather.rows.take(run.weather.domain == 0), []
    with httpx.Client(base_url=server.url, timeout=None, trust_env=False) as http:
        for seed in range(6):
            name = f"{prefix}-{seed}"
            server.client.add_task(name, as_csv(own.sample(TASK_ROWS, seed)), label="label")
            taken, answer = timed(partial(http.post, f"/v1/tasks/{name}/scores", json={"limit": limit}))
            assert len(answer.raise_for_status().json()["sources"]) == expected
            seconds.append(taken)
    return _Times(seconds[0], float(np.median(seconds[1:])))
