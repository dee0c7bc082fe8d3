"""
Start the jobs that retraining policies call for.

No trigger is stored, so none can be lost: a retraining is due whenever the task has enough labels that no
version was trained on. The policy records the task revision that was last checked, in the transaction that
creates the job. So each revision creates at most one job, however many processes check it.
"""

import logging
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial

import sqlalchemy as sa

from app.access.keys import caller_for, has_valid_key
from app.access.policy import own_names
from app.platform.database import UNAVAILABLE, Record, now
from app.platform.errors import Conflict, Forbidden, NotFound, TooMany
from app.platform.logs import facts
from app.platform.tables import jobs, names, policies, tasks
from app.registry import job_states
from app.registry.service import Service
from app.registry.task_store import TaskStore
from app.registry.versions import SOURCES
from app.resources.jobs.submitting import insert_job, submit_job
from app.resources.models.schemas import NewModel
from app.resources.policies.routes import POLICIES, TRAINED_REVISION
from core.errors import InputError

_MAX_QUIET_PERIODS = 30  # If labels arrive without a pause, retrain anyway after this many.

# Policies whose task has changed since the last check, unless they are suspended or already training.
_CHANGED = (
    POLICIES.add_columns(tasks.c.revision)
    .join(tasks, tasks.c.id == policies.c.task_id)
    .where(
        tasks.c.revision > policies.c.checked_revision,
        tasks.c.revision > TRAINED_REVISION,
        has_valid_key(names.c.owner),
        ~sa.exists().where(jobs.c.model_name == policies.c.name, job_states.IS_ACTIVE),
    )
)

log = logging.getLogger(__name__)


class Retrainer:
    """Checks each policy once a burst of labels has ended."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting_since: dict[str, float] = {}

    def start_due_jobs(self) -> None:
        seconds = self._service.settings.retrain_quiet_seconds
        is_quiet = (tasks.c.updated_at <= now() - timedelta(seconds=seconds)).label("is_quiet")
        with self._service.db.read() as connection:
            changed = connection.execute(_CHANGED.add_columns(is_quiet)).all()
        moment = time.monotonic()
        self._waiting_since = {one.name: self._waiting_since.get(one.name, moment) for one in changed}
        for policy in changed:
            if policy.is_quiet or moment - self._waiting_since[policy.name] > _MAX_QUIET_PERIODS * seconds:
                del self._waiting_since[policy.name]
                with suppress(Conflict, TooMany):  # The next round tries again.
                    _check(self._service, policy)


def _check(service: Service, policy: Record) -> None:
    """Start a job if one is due. If the request is refused, record a failed job with the reason."""
    with service.db.read() as connection:
        _require_unchanged(connection, policy)
        layout = connection.execute(sa.select(tasks.c.layout).filter_by(id=policy.task_id)).scalar_one()
        store, new_labels = TaskStore(connection, policy.task_id, layout), policy.retrain_after
        with suppress(InputError):  # The rows are damaged, which the job will report.
            new_labels = store.labels_changed_since(policy.trained_revision)
        caller = caller_for(connection, policy.owner)
        order = NewModel(name=policy.name, task=policy.task, **policy.request)
        if order.exclude:  # An excluded source that has since been deleted would be refused as a misspelling.
            order.exclude = [one for one in order.exclude if SOURCES.exists(connection, caller, one)]
    refusal = None
    try:
        if new_labels >= policy.retrain_after:
            owners = policy.owners + own_names(caller)
            job = submit_job(service, caller, order, partial(_mark_checked, policy=policy), owners)
            log.info("A policy started a job", extra=facts(job=job["id"]))
            return
    except (Conflict, TooMany, *UNAVAILABLE):
        raise
    except (InputError, NotFound, Forbidden) as error:
        refusal = str(error)
    except Exception as error:  # Otherwise one broken policy would block all those after it.
        log.exception("A retraining failed with an internal error")
        refusal = f"Internal error ({type(error).__name__})."
    with service.db.write(("model", policy.name)) as connection:
        _mark_checked(connection, policy)
        if refusal is not None:
            failed = insert_job(connection, caller, policy.owner, order, [], by_policy=True)
            job_states.end(connection, failed.uuid, "failed", f"The retraining could not start. {refusal}")


def _require_unchanged(connection: sa.Connection, policy: Record) -> None:
    """Only the task's revision may differ. Anything else means that another process or the owner acted."""
    current = connection.execute(_CHANGED.where(policies.c.name == policy.name)).first()
    if current is None or current[:-1] != policy[: len(current) - 1]:
        raise Conflict("The policy or its model has changed.")


def _mark_checked(connection: sa.Connection, policy: Record) -> None:
    _require_unchanged(connection, policy)
    connection.execute(policies.update().filter_by(name=policy.name), {"checked_revision": policy.revision})
