"""The worker: it runs queued jobs, and takes over those of workers that have died."""

import logging
import os
import signal
import time
from datetime import timedelta
from typing import NoReturn

import sqlalchemy as sa

from app.platform.database import UNAVAILABLE, Database, now
from app.platform.logs import facts
from app.platform.migrate import open_database
from app.platform.processes import when_parent_ends
from app.platform.queue import MOST_TRIES, QueueConsumer
from app.platform.settings import Settings
from app.platform.tables import jobs, workers
from app.registry import job_states
from app.worker.heartbeat import Heartbeat
from app.worker.pool import TrainingPool

_WATCH_SECONDS = 0.02
_A_QUEUED_JOB = sa.select(jobs.c.id).where(jobs.c.state == "queued").limit(1)
_GIVEN_UP = (
    f"The job was given up, since its worker died on each of {MOST_TRIES} tries. "
    "It may need more memory than the worker's machine has."
)

log = logging.getLogger(__name__)


def run_worker(settings: Settings, *, attached: bool) -> NoReturn:
    """Until a signal comes or, if `attached`, the parent ends. Only SIGTERM waits for running jobs."""
    stops: list[int] = []  # for each request to stop, how long jobs may still run
    signal.signal(signal.SIGTERM, lambda *_: stops.append(settings.drain_seconds))
    signal.signal(signal.SIGINT, lambda *_: stops.append(0))
    if attached:
        when_parent_ends(lambda: stops.append(0))

    worker = _Worker(settings, open_database(settings))
    round_seconds = min(settings.worker_timeout_seconds / 5, 2)
    while not stops:
        try:
            worker.look_after_jobs()
            worker.watch_for_jobs(stops, time.monotonic() + round_seconds)
        except UNAVAILABLE as error:
            log.warning("Cannot use the database: %s", error)
            time.sleep(round_seconds)
    try:
        worker.stop(stops[0])
    except UNAVAILABLE as error:
        log.warning("Cannot hand back the jobs, so another worker will take them over: %s", error)
    os._exit(0)  # the queue's threads would wait for a database that is away


class _Worker:
    """One worker's queue consumer, heartbeat and training processes."""

    def __init__(self, settings: Settings, db: Database) -> None:
        self._db = db
        self._trainers = TrainingPool(settings, db)
        self._pulse = Heartbeat(db, settings.worker_timeout_seconds)
        self._id = self._pulse.worker
        self._consumer = QueueConsumer(db, self._id, self._trainers.run, settings.worker_jobs)
        # Long enough for a living worker to have seen that its job was cancelled.
        self._pruning_age = timedelta(seconds=3 * settings.worker_timeout_seconds)
        self._unstarted: set[str] = set()
        log.info("A worker is taking jobs", extra=facts(worker=self._id))

    def watch_for_jobs(self, stops: list[int], until: float) -> None:
        with self._db.engine.connect() as connection:
            while not stops and time.monotonic() < until:
                time.sleep(_WATCH_SECONDS)
                self._trainers.end_idle_processes()
                if self._trainers.has_room and connection.scalar(_A_QUEUED_JOB):
                    self._consumer.wake()
                connection.rollback()

    def look_after_jobs(self) -> None:
        """Mend whatever a death at a bad moment has left between the queue and the jobs' own states."""
        long_ago = now() - self._pruning_age
        holders = self._consumer.holders()  # first, since a worker beats before it takes a job
        with self._db.read() as connection:
            living = set(connection.scalars(sa.select(workers.c.id)))
            active = connection.scalars(sa.select(jobs.c.uuid).where(job_states.IS_ACTIVE)).all()
            cancelled = connection.scalars(
                sa.select(jobs.c.uuid).where(jobs.c.uuid.in_(holders), jobs.c.state == "cancelled")
            ).all()

        for job in cancelled:
            self._consumer.cancel(job)
        for dead in set(holders.values()) - living - {self._id}:
            for job in self._consumer.take_over(dead):
                log.warning("Taking over a job", extra=facts(job=job, worker=dead))
        for job in self._consumer.given_up(active):
            job_states.fail(self._db, job, _GIVEN_UP)
        self._consumer.prune(long_ago)  # only now that the jobs' own states say all that the queue knew

        # The database can go away between the queue's claim on a job and its start.
        unstarted = {job for job in active if holders.get(job) == self._id} - set(self._trainers.jobs)
        self._consumer.hand_back(unstarted & self._unstarted)
        self._unstarted = unstarted - self._unstarted

    def stop(self, drain_seconds: int) -> None:
        """Take no more jobs, give the running ones their time, and put those that need more back in line."""
        log.info("Stopping", extra=facts(worker=self._id, jobs=len(self._trainers.jobs)))
        self._consumer.stop(drain_seconds if self._trainers.jobs or self._held() else 0)
        unfinished = self._held()
        with self._db.write(("workers", "")) as connection:
            job_states.requeue(connection, unfinished)
        self._consumer.hand_back(unfinished)
        self._pulse.leave()

    def _held(self) -> list[str]:
        return [job for job, worker in self._consumer.holders().items() if worker == self._id]
