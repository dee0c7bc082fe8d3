"""The durable queue. This is the only module that uses DBOS."""

import logging
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from datetime import datetime
from functools import partial

import sqlalchemy as sa
from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, EnqueueOptions, error

from app.platform.database import Database, batches

_APPLICATION = "treegraft"
_QUEUE = "training"
_WORKFLOW = "train"
# DBOS runs only workflows of its own version, so a change here would strand jobs across an upgrade.
_VERSION = "1"
# Its poll is too costly to run often, so the worker watches for new jobs and calls `wake`.
_POLL_SECONDS = 1.0
MAX_TRIES = 4
_TRY_MIGRATION_LOCK = f"SELECT pg_try_advisory_xact_lock({int.from_bytes(b'tg-queue')})"
_ENDED = ["SUCCESS", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"]


def create_queue_tables(db: Database) -> None:
    """
    Migrate in one process at a time. DBOS's own lock belongs to a session, which a pooler does not keep. We
    poll for ours, since DBOS builds indexes concurrently, which waits for any query blocked on the lock.
    """
    with db.engine.connect() as connection:
        while not (db.is_sqlite or connection.exec_driver_sql(_TRY_MIGRATION_LOCK).scalar()):
            connection.rollback()
            time.sleep(0.05)
        DBOS.migrate(db.engine.url.render_as_string(hide_password=False))


class Queue:
    """The API's side of the queue: it enqueues and cancels jobs, by their id alone."""

    def __init__(self, db: Database) -> None:
        self._client = DBOSClient(
            system_database_engine=db.engine,
            application_name=_APPLICATION,
            serializer=DBOSPortableJSONSerializer(),
            retry_connection_errors=False,
        )

    def enqueue(self, connection: sa.Connection, job: str) -> None:
        """The job is queued when the caller's transaction commits."""
        options = EnqueueOptions(
            workflow_name=_WORKFLOW, queue_name=_QUEUE, workflow_id=job, app_version=_VERSION
        )
        self._client.enqueue_in_transaction(connection, options, job)

    def cancel(self, *jobs: str) -> None:
        for job in jobs:
            self._client.cancel_workflow(job)


class QueueConsumer(Queue):
    """The worker's side of the queue: it awaits `run` on each job, and cancels it with the job."""

    def __init__(self, db: Database, worker: str, run: Callable[[str], Awaitable[None]], slots: int) -> None:
        super().__init__(db)
        logging.getLogger("dbos").addFilter(_is_worth_logging)
        self._list = partial(self._client.list_workflows, load_input=False, load_output=False)
        DBOS(
            config={
                "name": _APPLICATION,
                "application_version": _VERSION,
                "executor_id": worker,
                "system_database_engine": db.engine,
                "serializer": DBOSPortableJSONSerializer(),
                "run_migrations": False,
                "use_listen_notify": False,
                "log_level": "WARNING",
            }
        )

        @DBOS.step(name="run", preemptible=True)
        async def step(job: str) -> None:
            await run(job)

        @DBOS.workflow(name=_WORKFLOW, max_recovery_attempts=MAX_TRIES - 1)
        async def workflow(job: str) -> None:
            await step(job)

        # Before the launch, which then finds the queue at once.
        self._client.register_queue(_QUEUE, worker_concurrency=slots, polling_interval_sec=_POLL_SECONDS)
        DBOS.launch()

    def wake(self) -> None:
        DBOS.wake_queue(_QUEUE)

    def holders(self) -> dict[str, str]:
        """For each job that has been taken, return its worker, dead or alive."""
        return {one.workflow_id: one.executor_id or "" for one in self._list(status="PENDING")}

    def take_over(self, worker: str) -> list[str]:
        """Queue a dead worker's jobs again, each with one try fewer."""
        recovered = DBOS.recover_workflows([worker])
        self.wake()
        return [workflow.workflow_id for workflow in recovered]

    def hand_back(self, jobs: Collection[str]) -> None:
        """Queue jobs again with all their tries, since they did not cause the stop."""
        if jobs:
            self._client.resume_workflows(list(jobs))

    def given_up(self, jobs: Sequence[str]) -> list[str]:
        """Return those of the jobs that the queue will not run again."""
        ended = (self._list(workflow_ids=list(batch), status=_ENDED) for batch in batches(jobs))
        return [workflow.workflow_id for batch in ended for workflow in batch]

    def prune(self, before: datetime) -> None:
        """Delete one batch of the queue's records of jobs that ended before this time."""
        if old := self._list(status=_ENDED, completed_before=before.isoformat(), limit=500):
            self._client.delete_workflows([workflow.workflow_id for workflow in old])

    def stop(self, seconds: int) -> None:
        """Take no more jobs, and cancel any `run` that has not ended after so many seconds."""
        DBOS.destroy(workflow_completion_timeout_sec=seconds)


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A cancelled job is not an error."""
    return not (record.exc_info and isinstance(record.exc_info[1], error.DBOSAwaitedWorkflowCancelledError))
