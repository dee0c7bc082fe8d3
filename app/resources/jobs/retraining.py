"""
Start the jobs that policies call for.

No trigger is stored, so none can be lost: a retraining is due while the task has enough labels that no
version was trained on. The policy notes the revision that was last looked at, in the transaction that
makes the job. So each revision makes at most one job, however many processes look.
"""

import logging
import time
from contextlib import suppress
from datetime import timedelta
from functools import partial

import sqlalchemy as sa

from app.access.caller import Caller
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
from app.resources.jobs.submitting import enqueue_job, insert_job
from app.resources.models.schemas import NewModel
from app.resources.policies.service import POLICIES, TRAINED_REVISION
from core.errors import InputError

_MOST_QUIET_PERIODS = 30  # a stream of labels that never pauses is cut after so many

# Policies whose task has changed since it was last looked at, unless they are suspended or their model is
# being trained.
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
    """The loop's state: since when each policy has waited for a burst of labels to end."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[str, float] = {}

    def start_due_jobs(self) -> None:
        seconds = self._service.settings.retrain_quiet_seconds
        is_quiet = (tasks.c.updated_at <= now() - timedelta(seconds=seconds)).label("is_quiet")
        with self._service.db.read() as connection:
            changed = connection.execute(_CHANGED.add_columns(is_quiet)).all()
        moment = time.monotonic()
        self._waiting = {policy.name: self._waiting.get(policy.name, moment) for policy in changed}
        for policy in changed:
            if policy.is_quiet or moment - self._waiting[policy.name] > _MOST_QUIET_PERIODS * seconds:
                del self._waiting[policy.name]
                try:
                    _check(self._service, policy)
                except (Conflict, TooMany):
                    continue  # the next round looks again


def _check(service: Service, policy: Record) -> None:
    """Start a job if one is due. What the owner would have been refused becomes a job that has failed."""
    with service.db.read() as connection:
        _require_unchanged(connection, policy)
        layout = connection.execute(sa.select(tasks.c.layout).filter_by(id=policy.task_id)).scalar_one()
        store, new_labels = TaskStore(connection, policy.task_id, layout), policy.retrain_after
        with suppress(InputError):  # The rows are damaged, which the job will report.
            new_labels = store.labels_changed_since(policy.trained_revision)
        caller = caller_for(connection, policy.owner)
        order = _order(connection, caller, policy)
    if new_labels < policy.retrain_after:
        with service.db.write(("model", policy.name)) as connection:
            _note_checked(connection, policy)
        return
    try:
        owners = policy.owners + own_names(caller)
        job = enqueue_job(service, caller, order, partial(_note_checked, policy=policy), owners)
        log.info("A policy started a job", extra=facts(job=job["id"]))
    except (Conflict, TooMany, *UNAVAILABLE):
        raise
    except (InputError, NotFound, Forbidden) as error:
        _fail(service, caller, policy, order, str(error))
    except Exception as error:  # or one policy would hold up those after it, for good
        log.exception("A retraining failed with an internal error")
        _fail(service, caller, policy, order, f"Internal error ({type(error).__name__}).")


def _order(connection: sa.Connection, caller: Caller, policy: Record) -> NewModel:
    """Repeat the stored request. An excluded source that is now gone would be refused as a misspelling."""
    order = NewModel(name=policy.name, task=policy.task, **policy.request)
    for reference in list(order.exclude or ()):
        try:
            SOURCES.find(connection, caller, reference)
        except NotFound:
            order.exclude = [other for other in order.exclude or () if other != reference]
    return order


def _fail(service: Service, caller: Caller, policy: Record, order: NewModel, reason: str) -> None:
    with service.db.write(("model", policy.name)) as connection:
        _note_checked(connection, policy)
        job = insert_job(connection, caller, policy.owner, order, [], by_policy=True)
        job_states.end(connection, job.uuid, "failed", f"The retraining could not start. {reason}")


def _require_unchanged(connection: sa.Connection, policy: Record) -> None:
    """Only the task may have moved on. Otherwise another process, or the owner, has got in first."""
    current = connection.execute(_CHANGED.where(policies.c.name == policy.name)).first()
    if current is None or current[:-1] != policy[: len(current) - 1]:
        raise Conflict("The policy or its model has changed.")


def _note_checked(connection: sa.Connection, policy: Record) -> None:
    _require_unchanged(connection, policy)
    checked = {"checked_revision": policy.revision}
    connection.execute(policies.update().where(policies.c.name == policy.name), checked)
