"""The audit log. An event commits with the change that it records, and holds names but no content."""

from typing import Any, Literal

import sqlalchemy as sa

from app.access.caller import Caller
from app.platform.database import now
from app.platform.tables import audit

Kind = Literal["source", "task", "model", "key", "webhook"]
Action = Literal[
    "upload", "append", "replace", "share", "withdraw", "train", "cancel", "alias", "unalias", "delete",
    "create", "revoke", "label", "erase", "policy", "unpolicy", "suggest",
]  # fmt: skip


def record(
    connection: sa.Connection, caller: Caller, action: Action, kind: Kind, name: str, **details: Any
) -> None:
    who = {"at": now(), "actor": caller.name, "key": caller.key}
    connection.execute(
        audit.insert(), who | {"action": action, "kind": kind, "name": name, "details": details}
    )


def sources_given(connection: sa.Connection, model: str, version: int) -> set[str]:
    """Return the names of the sources that this version's job was given. Only the log records them."""
    query = sa.select(audit.c.details).filter_by(kind="model", action="train", name=model)
    details = connection.scalar(query.where(audit.c.details["version"].as_integer() == version)) or {}
    references = [*details.get("with_rows", ()), *details.get("without_rows", ())]
    return {reference.partition("@")[0] for reference in references}
