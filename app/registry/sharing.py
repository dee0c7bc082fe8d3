"""The lists of owners that a source is shared with. They apply to every version."""

from collections.abc import Mapping, Sequence
from typing import Annotated, get_args

import sqlalchemy as sa
from pydantic import Field, StringConstraints

from app.access import audit
from app.access.caller import Caller
from app.access.policy import EVERYONE, Part
from app.platform.tables import keys, shares
from app.registry.in_use import end_jobs_without_access
from app.registry.names import GRANTEE_PATTERN
from core.notice import Notice, notice

Grantees = Annotated[list[Annotated[str, StringConstraints(pattern=GRANTEE_PATTERN)]], Field(max_length=1000)]
Lists = Mapping[Part, Sequence[str]]


def shared_with(connection: sa.Connection, name: str) -> Lists:
    grants = connection.execute(shares.select().where(shares.c.source_name == name)).all()
    return {part: sorted(grant.grantee for grant in grants if grant.part == part) for part in get_args(Part)}


def share(connection: sa.Connection, caller: Caller, name: str, lists: Lists) -> list[str]:
    """Replace the given lists. Return the jobs that have failed because their owners lost access."""
    connection.execute(shares.delete().where(shares.c.source_name == name, shares.c.part.in_(lists)))
    if grants := [
        {"source_name": name, "part": part, "grantee": grantee}
        for part, grantees in lists.items()
        for grantee in set(grantees)
    ]:
        connection.execute(shares.insert(), grants)
    ended = end_jobs_without_access(connection, name, f"The job's access to the source {name} was revoked.")
    details: dict[str, Sequence[str]] = dict(shared_with(connection, name).items())
    audit.record(connection, caller, "share", "source", name, **details)
    return ended


def check_grantees(connection: sa.Connection, lists: Lists) -> list[Notice]:
    """Warn of names that have no key. They are not refused, since a partner's key may come later."""
    holders = set(connection.scalars(sa.select(keys.c.owner).where(keys.c.revoked_at.is_(None))))
    keyless = {grantee for grantees in lists.values() for grantee in grantees} - holders - {EVERYONE}
    return [notice("grantee_without_key", owners=sorted(keyless))] if keyless else []
