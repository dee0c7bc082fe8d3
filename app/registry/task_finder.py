"""Find a stored task by its name."""

import sqlalchemy as sa

from app.access import policy
from app.access.caller import Caller
from app.platform.database import Record
from app.platform.tables import tasks


def find_task(connection: sa.Connection, caller: Caller, name: str) -> Record:
    """Return a task that the caller may see, and therefore also change."""
    query = tasks.select().where(tasks.c.name == name, policy.visible(caller, "task", tasks))
    record = connection.execute(query).first()
    if record is None:
        raise policy.unknown(caller, "task", name)
    return record


def find_own_task(connection: sa.Connection, caller: Caller, name: str) -> Record:
    """Find a task whose individual rows the caller may see."""
    policy.require_own_rows(caller, name, caller.name)  # Check the role first, to reveal no names.
    task = find_task(connection, caller, name)
    policy.require_own_rows(caller, task.name, task.owner)
    return task
