"""Delete the versions that a policy made and no longer has to keep."""

import sqlalchemy as sa

from app.access.caller import Caller
from app.platform.tables import aliases, jobs, models, policies
from app.registry.versions import MODELS


def prune_versions(connection: sa.Connection, caller: Caller, name: str) -> None:
    """Keep the newest `keep`, besides those that an alias points at or would roll back to."""
    keep = connection.scalar(sa.select(policies.c.keep).where(policies.c.name == name))
    if keep is None:
        return
    aliased = sa.exists().where(
        aliases.c.kind == "model",
        aliases.c.name == name,
        sa.or_(aliases.c.version == models.c.version, aliases.c.previous == models.c.version),
    )
    made = (
        models.select().join(jobs, jobs.c.uuid == models.c.job).where(models.c.name == name, jobs.c.by_policy)
    )
    if spare := connection.execute(made.where(~aliased).order_by(models.c.version.desc()).offset(keep)).all():
        MODELS.delete(connection, caller, spare)
