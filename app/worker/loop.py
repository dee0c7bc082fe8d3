"""The worker: it runs queued jobs, and takes over those of workers that have died."""

import logging
import os
import signal
import socket
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import NoReturn

import sqlalchemy as sa

from app.platform.bell import NEW_JOB, bell
from app.platform.database import UNAVAILABLE, Database, now
from app.platform.logs import facts
from app.platform.migrate import open_database
from app.platform.polling import polling
from app.platform.processes import when_parent_ends
from app.platform.queue import MAX_TRIES, QueueConsumer
from app.platform.settings import Settings
from app.platform.tables import jobs, workers
from app.registry import job_states
from app.worker.pool import TrainingPool

_MISSED_BEATS = 5
_WATCH_SECONDS = 0.02
_START_SECONDS = 2  # Handing back a job that is only slow to start would reset its count of tries.
_A_QUEUED_JOB = sa.select(jobs.c.id).where(jobs.c.state == "queued").limit(1)
_GIVEN_UP = (
    f"The job failed because its worker died on each of {MAX_TRIES} tries. "
    "It may need more memory than the worker's machine has."
)

log = logging.getLogger(__name__)


def run_worker(settings: Settings, attached: int | None) -> NoReturn:
    """Run until a signal arrives. Only SIGTERM lets jobs finish.

    A server's own worker is `attached` to it by this socket, and also ends with it.
    """
    stops: list[int] = []  # for each request to stop, how long jobs may still run
    signal.signal(signal.SIGTERM, lambda *_: stops.append(settings.drain_seconds))
    signal.signal(signal.SIGINT, lambda *_: stops.append(0))
    if attached is not None:
        bell.connect(socket.socket(fileno=attached))
        when_parent_ends(lambda: stops.append(0))

    db, round_seconds = open_database(settings), min(settings.worker_timeout_seconds / 5, 2)
    try:
        with _heartbeat(db, settings.worker_timeout_seconds) as worker_id:
            worker = _Worker(settings, db, worker_id)
            while not stops:
                try:
                    worker.reconcile()
                    worker.watch_for_jobs(stops, time.monotonic() + round_seconds)
                except UNAVAILABLE as error:
                    log.warning("Cannot use the database: %s", error)
                    time.sleep(round_seconds)
            worker.stop(stops[0])
    except UNAVAILABLE as error:
        if not stops:
            raise
        log.warning("Cannot hand back the jobs, so another worker will take them over: %s", error)
    os._exit(0)  # The queue's threads would wait for an unreachable database.


class _Worker:
    """One worker's queue consumer and training processes."""

    def __init__(self, settings: Settings, db: Database, worker_id: str) -> None:
        self._db, self._id = db, worker_id
        self._trainers = TrainingPool(settings, db)
        self._consumer = QueueConsumer(db, self._id, self._trainers.run, settings.worker_jobs)
        # Long enough for a living worker to have seen that its job was cancelled.
        self._pruning_age = timedelta(seconds=3 * settings.worker_timeout_seconds)
        self._unstarted_since: dict[str, float] = {}
        log.info("A worker is taking jobs", extra=facts(worker=self._id))

    def watch_for_jobs(self, stops: list[int], until: float) -> None:
        with self._db.engine.connect() as connection, bell.listening(NEW_JOB, self._consumer.wake):
            while not stops and time.monotonic() < until:
                time.sleep(_WATCH_SECONDS)
                self._trainers.end_idle_processes()
                if self._trainers.has_room and connection.scalar(_A_QUEUED_JOB):
                    self._consumer.wake()
                connection.rollback()

    def reconcile(self) -> None:
        """Repair any disagreement between the queue and the `jobs` table that a crash has left."""
        long_ago = now() - self._pruning_age
        holders = self._consumer.holders()  # First, since a worker registers before it takes a job.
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
        self._consumer.prune(long_ago)  # Last, when the `jobs` table has everything that the queue knew.

        # The database can become unreachable between the queue's claim on a job and its start.
        unstarted = {job for job in active if holders.get(job) == self._id} - set(self._trainers.jobs)
        moment = time.monotonic()
        since = {job: self._unstarted_since.get(job, moment) for job in unstarted}
        stuck = {job for job in unstarted if moment - since[job] >= _START_SECONDS}
        self._consumer.hand_back(stuck)
        self._unstarted_since = {job: since[job] for job in unstarted - stuck}

    def stop(self, drain_seconds: int) -> None:
        """Take no more jobs, give the running ones time to finish, and queue the rest again."""
        log.info("Stopping", extra=facts(worker=self._id, jobs=len(self._trainers.jobs)))
        self._consumer.stop(drain_seconds if self._trainers.jobs or self._held() else 0)
        unfinished = self._held()
        with self._db.write(("workers", "")) as connection:
            job_states.requeue(connection, unfinished)
        self._consumer.hand_back(unfinished)

    def _held(self) -> list[str]:
        return [job for job, worker in self._consumer.holders().items() if worker == self._id]


@contextmanager
def _heartbeat(db: Database, timeout: float) -> Iterator[str]:
    """
    Register a worker and yield its id. While the block runs, keep it alive and remove dead workers.

    A worker is dead once its timestamp has stayed the same through five beats of another worker. So clocks
    need not agree, and time during which nobody could reach the database does not count.
    """
    worker, sightings = str(uuid.uuid4()), Counter[tuple[str, int]]()

    def beat() -> None:
        nonlocal sightings
        with db.write(("workers", "")) as connection:
            row = {"id": worker, "last_beat": time.time_ns() // 1_000_000}
            if not connection.execute(workers.update().filter_by(id=worker), row).rowcount:
                connection.execute(workers.insert(), row)
            beats = [(record.id, record.last_beat) for record in connection.execute(workers.select())]
            counts = Counter({seen: sightings[seen] + 1 for seen in beats})
            if dead := [other for (other, _), count in counts.items() if count > _MISSED_BEATS]:
                connection.execute(workers.delete().where(workers.c.id.in_(dead)))
        sightings = counts

    beat()
    with polling("heartbeats", timeout / _MISSED_BEATS, beat) as thread:
        yield worker
    thread.join()
    with db.write(("workers", "")) as connection:
        connection.execute(workers.delete().filter_by(id=worker))
