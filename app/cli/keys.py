"""`treegraft keys`. It works on the database itself, so it needs no key and no running service."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from app.access.caller import Role
from app.cli import output
from treegraft_client import BadArgument

if TYPE_CHECKING:
    from sqlalchemy import Connection


def create(
    owner: Annotated[str, "Who the key belongs to. All keys of an owner reach the same resources."],
    *,
    role: Annotated[Role, "What the key may do."],
) -> None:
    """Print a new key, which is not shown again. Once there is a key, every caller needs one."""
    from app.access import keys
    from app.registry.names import NAME_PATTERN, PATTERN_RULES

    if not re.fullmatch(NAME_PATTERN, owner):
        raise BadArgument(f"OWNER: {PATTERN_RULES[NAME_PATTERN]}.")
    with _database(write=True) as connection:
        is_first = not keys.has_keys(connection)
        key = keys.create_key(connection, owner, role)
    output.say(key)
    output.remark("Created", f"the {role} key {keys.id_of(key)} for {owner}. It is not shown again.")
    if role == "predict":
        output.remark("Note", f"it reaches only the models that {owner} owns.")
    if is_first:
        output.remark("Note", "every caller now needs a key. What was made until now belongs to 'local'.")


def list_keys() -> Any:
    """List the keys, including revoked ones."""
    from app.access import keys
    from app.platform.json import dump_json

    with _database(write=False) as connection:
        return json.loads(dump_json(keys.list_keys(connection)))


def revoke(which: Annotated[str, "A key, its id, or an owner for all of its keys."]) -> None:
    """Revoke a key. Callers still need a key after the last one is revoked."""
    from app.access import keys

    with _database(write=True) as connection:
        revoked = keys.revoke_keys(connection, which)
    output.remark("Revoked", ", ".join(revoked))


@contextmanager
def _database(write: bool) -> Iterator["Connection"]:
    """After a write, wait until running services have seen it."""
    from app.platform.migrate import open_database
    from app.platform.polling import POLL_SECONDS
    from app.platform.settings import load_settings

    db = open_database(load_settings())
    with db.write() if write else db.read() as connection:
        yield connection
    if write:
        time.sleep(2 * POLL_SECONDS)
