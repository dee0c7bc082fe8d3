"""Prometheus metrics. Each API process counts its own requests, and jobs are counted from the database."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import SimpleNamespace
from typing import Any, get_args

import numpy as np
import sqlalchemy as sa
from prometheus_client import REGISTRY, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector

from app.platform.database import UNAVAILABLE, Database
from app.platform.disk import FAULTS, free_bytes
from app.platform.tables import JobState, jobs, models, workers
from core.numerics.arrays import Flags

# This variable names the folder where the processes that share a port keep their counts.
SHARED_COUNTS = "PROMETHEUS_MULTIPROC_DIR"

_REQUEST_SECONDS = Histogram(
    "treegraft_request_seconds",
    "Time taken to answer a request.",
    ["method", "route", "status"],
    buckets=(0.0005, 0.002, 0.01, 0.05, 0.25, 1, 5, 30),
)
request_seconds = cache(_REQUEST_SECONDS.labels)
DISK_ERRORS = Counter("treegraft_disk_errors", "Requests that failed on the database's disk.", ["fault"])
for _fault in FAULTS:
    DISK_ERRORS.labels(_fault)  # A series must exist at 0 for its first increase to be seen.
_ROWS = Counter("treegraft_predicted_rows", "Rows that a model has predicted.", ["model", "version"])
_UNUSUAL = Counter(
    "treegraft_unusual_rows", "Predicted rows with such a value.", ["model", "version", "kind"]
)
_JOB_BUCKETS = (0.25, 1.0, 5.0, 30.0, 120.0, 600.0, 3600.0)


class RowCounter:
    """Counts the rows that one version of a model predicts."""

    def __init__(self, model: str, version: int) -> None:
        self._rows = _ROWS.labels(model, version)
        self._unusual = [
            _UNUSUAL.labels(model, version, kind) for kind in ("out_of_range", "missing", "unseen")
        ]

    def count(self, cells: tuple[Flags, Flags, Flags]) -> None:
        """`cells` marks the values that are out of range, missing and unseen."""
        rows = len(cells[0])
        self._rows.inc(rows)
        for counter, flags in zip(self._unusual, cells, strict=True):
            if np.count_nonzero(flags):
                counter.inc(1 if rows == 1 else int(flags.any(axis=1).sum()))


def render_metrics(db: Database, worker_timeout: float, shown: sa.ColumnElement[bool]) -> bytes:
    """Only the models that `shown` selects are named. Without the database, the other counts still appear."""
    stored, versions, writable = [], set(), False
    with suppress(*UNAVAILABLE):
        with db.read() as connection:
            named = sa.select(models.c.name, sa.cast(models.c.version, sa.String)).where(shown)
            versions = set(map(tuple, connection.execute(named)))
            stored = list(_job_metrics(connection, worker_timeout))
        writable = db.disk_fault() is None
    shared = SHARED_COUNTS in os.environ
    families = list((MultiProcessCollector(None) if shared else REGISTRY).collect())  # type: ignore[no-untyped-call]
    for family in families:
        family.samples = [
            sample
            for sample in family.samples
            if "model" not in (labels := sample.labels) or (labels["model"], labels["version"]) in versions
        ]
    families += [
        GaugeMetricFamily("treegraft_database_up", "1 if the database answered.", bool(stored)),
        GaugeMetricFamily("treegraft_database_writable", "1 if the database accepts writes.", writable),
    ]
    if db.file:
        free = free_bytes(db.file)
        families.append(GaugeMetricFamily("treegraft_disk_free_bytes", "Free space on SQLite's disk.", free))
    return generate_latest(SimpleNamespace(collect=lambda: families + stored))


def _job_metrics(connection: sa.Connection, worker_timeout: float) -> Iterator[Metric]:
    def epoch(moment: sa.Column[Any]) -> sa.ColumnElement[float]:
        if connection.dialect.name == "sqlite":
            return (sa.func.julianday(moment) - sa.func.julianday("1970-01-01")) * 86400.0
        return sa.cast(sa.extract("epoch", moment), sa.Double)

    counts = dict(connection.execute(sa.select(jobs.c.state, sa.func.count()).group_by(jobs.c.state)).all())
    by_state = GaugeMetricFamily("treegraft_jobs", "Jobs in each state.", labels=["state"])
    for state in get_args(JobState):
        by_state.add_metric([state], counts.get(state, 0))
    yield by_state

    oldest = connection.scalar(
        sa.select(sa.func.min(epoch(jobs.c.created_at))).where(jobs.c.state == "queued")
    )
    waited = max(time.time() - oldest, 0) if oldest else 0
    yield GaugeMetricFamily("treegraft_queue_wait_seconds", "The age of the oldest queued job.", waited)

    is_alive = workers.c.last_beat > int(1000 * (time.time() - worker_timeout))
    alive = connection.scalar(sa.select(sa.func.count()).where(is_alive))
    yield GaugeMetricFamily("treegraft_workers", "Workers with a recent heartbeat.", alive)

    seconds = epoch(jobs.c.finished_at) - epoch(jobs.c.started_at)
    within = [sa.func.count().filter(seconds <= bound) for bound in _JOB_BUCKETS]
    query = sa.select(jobs.c.method, jobs.c.state, sa.func.sum(seconds), *within, sa.func.count())
    query = query.where(seconds.is_not(None)).group_by(jobs.c.method, jobs.c.state)
    about = "Time from a job's last start to its end."
    durations = HistogramMetricFamily("treegraft_job_seconds", about, labels=["method", "state"])
    bounds = [*map(str, _JOB_BUCKETS), "+Inf"]
    for method, state, total, *buckets in connection.execute(query):
        durations.add_metric([method, state], list(zip(bounds, buckets, strict=True)), total)
    yield durations
