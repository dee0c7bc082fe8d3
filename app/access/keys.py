"""Bearer keys. Only a digest is stored. A revoked key keeps its record, so the service stays closed."""

import hashlib
import secrets
from typing import Any

import sqlalchemy as sa

from app.access import audit
from app.access.caller import LOCAL, OPERATOR, Caller, Role
from app.platform.database import announce_change, now
from app.platform.errors import NotFound
from app.platform.tables import keys

PREFIX = "tg_"


def digest(key: bytes) -> bytes:
    """A key has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(key).digest()


def create_key(connection: sa.Connection, owner: str, role: Role) -> str:
    public = secrets.token_hex(6)
    key = f"{PREFIX}{public}_{secrets.token_hex(32)}"
    row = {"id": public, "owner": owner, "role": role, "digest": digest(key.encode()), "created_at": now()}
    connection.execute(keys.insert(), row)
    audit.record(connection, OPERATOR, "create", "key", public, owner=owner, role=role)
    announce_change(connection)
    return key


def id_of(key: str) -> str:
    """Return the public part of a key. Given an id, return it unchanged."""
    return key.removeprefix(PREFIX).partition("_")[0]


def revoke_keys(connection: sa.Connection, which: str) -> list[str]:
    """Revoke a key, given the key or its id, or all the keys of an owner. Return their ids."""
    meant = sa.or_(keys.c.id == id_of(which), keys.c.owner == which)
    found = connection.execute(keys.select().where(meant).order_by(keys.c.created_at)).all()
    if not found:
        raise NotFound("No key has that id or owner. See `treegraft keys list`.")
    for key in found:
        if key.revoked_at is None:
            connection.execute(keys.update().where(keys.c.id == key.id), {"revoked_at": now()})
            audit.record(connection, OPERATOR, "revoke", "key", key.id, owner=key.owner, role=key.role)
    announce_change(connection)
    return [key.id for key in found]


def list_keys(connection: sa.Connection) -> list[dict[str, Any]]:
    query = sa.select(keys.c.id, keys.c.owner, keys.c.role, keys.c.created_at, keys.c.revoked_at)
    found = connection.execute(query.order_by(keys.c.created_at)).mappings()
    return [{str(name): value for name, value in key.items()} for key in found]  # orjson needs plain keys.


def has_keys(connection: sa.Connection) -> bool:
    return connection.scalar(sa.select(keys.c.id).limit(1)) is not None


def has_valid_key(owner: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
    """Whether anyone can still act for this owner. Otherwise its policies and webhooks are suspended."""
    acts_for = sa.or_(keys.c.owner == owner, sa.and_(owner == LOCAL.name, keys.c.role == "admin"))
    return sa.or_(~sa.exists().select_from(keys), sa.exists().where(keys.c.revoked_at.is_(None), acts_for))


def caller_for(connection: sa.Connection, owner: str) -> Caller:
    """Return the caller for an owner's background work. It is an admin only while the owner is one."""
    query = sa.select(keys.c.id).filter_by(owner=owner, role="admin", revoked_at=None)
    return Caller(owner, "admin" if owner == LOCAL.name or connection.scalar(query) else "train")
