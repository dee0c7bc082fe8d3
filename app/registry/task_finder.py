"""Find a stored task, which sources, models and jobs all need."""

import sqlalchemy as sa

from app.access import policy
from app.access.caller import Caller
from app.platform.database import Record
from app.platform.tables import tasks


def find_task(connection: sa.Connection, caller: Caller, name: str) -> Record:
    """Whoever sees a task may also change it."""
    query = tasks.select().where(tasks.c.name == name, policy.visible(caller, "task", tasks))
    record = connection.execute(query).first()
    if record is None:
        raise policy.unknown(caller, "task", name)
    return record


def find_own_task(connection: sa.Connection, caller: Caller, name: str) -> Record:
    """Find a task for a caller who is to be told of single rows."""
    policy.require_own_rows(caller, name, caller.name)  # the role, before it can learn what exists
    task = find_task(connection, caller, name)
    policy.require_own_rows(caller, task.name, task.owner)
    return task
