"""When rows are erased, make the caller choose whether to delete the models that may contain them."""

from collections.abc import Sequence

import sqlalchemy as sa

from app.access.caller import Caller
from app.platform.database import Record
from app.platform.errors import Conflict
from app.platform.tables import job_inputs, jobs, model_contents, models
from app.registry.job_states import IS_ACTIVE, end
from app.registry.versions import MODELS
from core.methods.table import METHODS

# The methods that train on sources' rows are the SVMs, whose support vectors are rows.
_KEEPS_ROWS = [name for name, method in METHODS.items() if method.default_needs.source_rows]
_MAX_NAMED = 100


def settle_models(
    connection: sa.Connection,
    caller: Caller,
    found: Sequence[Record],
    delete: bool | None,
    unfinished: Sequence[Record] = (),
) -> None:
    """Delete or keep these models, or refuse if `delete` is None. `unfinished` jobs would produce more."""
    if delete is None and (found or unfinished):
        named = [f"{model.name}@{model.version}" for model in found]
        named += [f"{job.model_name}@{job.model_version} (still training)" for job in unfinished]
        more = f" and {len(named) - _MAX_NAMED:,} more" if len(named) > _MAX_NAMED else ""
        raise Conflict(
            f"These models may contain what you are erasing: {', '.join(named[:_MAX_NAMED])}{more}. "
            "Send models=true to delete them, even if they are serving, or models=false to keep them."
        )
    if delete:
        MODELS.delete(connection, caller, found)
        for job in unfinished:
            end(connection, job.uuid, "failed", "A row that the job was given has been erased.")


def settle_models_of_row(
    connection: sa.Connection, caller: Caller, task_id: int, labelled_in: int, delete: bool | None
) -> list[str]:
    """For a row first labelled in revision `labelled_in`, or 0 if never. Return the jobs that it failed."""
    if not labelled_in:
        return []
    given_it = sa.and_(job_inputs.c.task_id == task_id, job_inputs.c.task_revision >= labelled_in)
    query = jobs.select().join(job_inputs).where(IS_ACTIVE, given_it, jobs.c.method.in_(_KEEPS_ROWS))
    unfinished = connection.execute(query.order_by(jobs.c.id)).all()
    # The models come second, so that a job which publishes meanwhile is not missed.
    keep_rows = sa.select(model_contents.c.model_id).where(model_contents.c.contains_rows)
    trained = models.select().where(models.c.task_id == task_id, models.c.task_revision >= labelled_in)
    found = connection.execute(trained.where(models.c.id.in_(keep_rows)).order_by(models.c.id)).all()
    settle_models(connection, caller, found, delete, unfinished)
    return [job.uuid for job in unfinished if delete]
