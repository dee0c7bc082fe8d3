"""
The access policy: every rule on who may do what.

- A key's role decides which routes it may call. Each route declares its roles.
- A resource is visible to its owner and to admins. A source is also visible to those it is shared with.
  Anything that a caller may not see is reported as if it did not exist.
- Only its owner or an admin may change a resource. A source's or model's name keeps its first owner.
- Only its owner and those it is shared with may use a source. Its rows and its model are shared separately.
  This also applies to admins, who can share a source with themselves, but the audit log then shows it.
- A task's individual rows are shown only to its owner's keys that may train, not to another owner's admin.
- Whatever was created before the first key belongs to `local`, and every admin counts as its owner.
"""

from dataclasses import dataclass
from typing import Literal

import sqlalchemy as sa

from app.access.caller import LOCAL, Caller, Role
from app.platform.database import Record
from app.platform.errors import Forbidden, NotFound
from app.platform.tables import lineage, shares, sources

Part = Literal["use", "rows", "model"]
EVERYONE = "*"


@dataclass(frozen=True)
class RoutePolicy:
    """The roles that may call a route; with none, no key is needed. A `page` also takes HTTP Basic."""

    roles: tuple[Role, ...]
    page: bool = False


PUBLIC = RoutePolicy(())
ANY_KEY = RoutePolicy(("predict", "upload", "train", "admin"))
PREDICT = RoutePolicy(("predict", "train", "admin"))
UPLOAD = RoutePolicy(("upload", "train", "admin"))
TRAIN = RoutePolicy(("train", "admin"))
ADMIN = RoutePolicy(("admin",))


def page(rule: RoutePolicy) -> RoutePolicy:
    return RoutePolicy(rule.roles, page=True)


# `Router` adds each route, as "GET /path". A route that is not listed fails for everyone.
ROUTES: dict[str, RoutePolicy] = {}


def visible(caller: Caller, kind: str, table: sa.Table) -> sa.ColumnElement[bool]:
    """Return the condition for the rows of `table` that the caller may see."""
    if caller.is_admin:
        return sa.true()
    return may_use(caller) if kind == "source" else table.c.owner == caller.name


def unknown(caller: Caller, kind: str, name: str) -> NotFound:
    """The message is the same whether the resource is someone else's or does not exist."""
    whose = "" if caller.is_admin else f" that belongs to {caller.name}"
    if kind == "source" and caller.role in TRAIN.roles and caller.key:
        whose = f" that belongs to {caller.name} or is shared with it"
    return NotFound(f"There is no {kind} named {name!r}{whose}.")


def may_change(caller: Caller, owner: str) -> bool:
    return caller.is_admin or owner == caller.name


def require_owner(caller: Caller, kind: str, name: str, owner: str) -> None:
    if not may_change(caller, owner):
        raise Forbidden(f"The {kind} name {name!r} belongs to another owner.")


def require_own_rows(caller: Caller, task: str, owner: str) -> None:
    if caller.role not in TRAIN.roles or owner not in own_names(caller):
        raise Forbidden(f"The rows of the task {task!r} are only for its owner's keys that may train.")


def acting_for(caller: Caller, owner: str) -> Caller:
    """An admin who trains another owner's model has only that owner's access, since the owner gets it."""
    return caller if owner in own_names(caller) else Caller(owner, "train")


def may_use(caller: Caller, part: Part = "use") -> sa.ColumnElement[bool]:
    """Select the source versions that the caller owns, or of which this part is shared with the caller."""
    own = sources.c.owner.in_(own_names(caller))
    if caller.role == "upload":
        return own
    shared = sa.select(shares.c.source_name).where(shares.c.grantee.in_([caller.name, EVERYONE]))
    return sa.or_(own, sources.c.name.in_(shared if part == "use" else shared.where(shares.c.part == part)))


def has_rows_for(caller: Caller) -> sa.ColumnElement[bool]:
    """Select the sources whose rows the caller may use. All others appear to it as withheld."""
    return sa.and_(sources.c.has_rows, may_use(caller, "rows"))


def require_shared(connection: sa.Connection, caller: Caller, source: Record, part: Part) -> None:
    if not connection.scalar(sa.select(may_use(caller, part)).where(sources.c.id == source.id)):
        raise Forbidden(
            f"The {part} of {source.name} is not shared with {caller.name}. Its owner can add it to `{part}`."
        )


def hidden_trees(connection: sa.Connection, caller: Caller, model_id: int) -> list[str]:
    """Name a model's sources whose own models the caller may not see. Deleted versions are never shared."""
    shared = sa.exists().where(sources.c.id == lineage.c.source_id, may_use(caller, "model"))
    query = sa.select(lineage.c.source_name).where(
        lineage.c.model_id == model_id, lineage.c.source_owner.not_in(own_names(caller)), ~shared
    )
    return sorted(set(connection.scalars(query)))


def own_names(caller: Caller) -> list[str]:
    """Return the owners whose resources count as the caller's own."""
    return [caller.name, LOCAL.name] if caller.is_admin else [caller.name]
