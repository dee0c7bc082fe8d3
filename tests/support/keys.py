"""Keys for a running server, and the server as each key's holder sees it."""

from contextlib import contextmanager
from dataclasses import replace

import httpx

from app.access.keys import create_key, revoke_keys
from app.platform.database import Database
from tests.support.registry import fresh_name
from tests.support.servers import PATIENCE, environment


@contextmanager
def database_of(server, url=None):
    db = Database(url or environment(server.folder)["TREEGRAFT_DATABASE_URL"])
    try:
        yield db
    finally:
        db.engine.dispose()


def holder(server, role, owner=None, url=None):
    """A copy of `server` whose requests carry a new key, by default of a new owner."""
    owner = owner or fresh_name()
    with database_of(server, url) as db, db.write() as connection:
        key = create_key(connection, owner, role)
    # It keeps no connection, so it needs no closing, and has no certificates to load.
    http = httpx.Client(
        base_url=server.url,
        headers={"Authorization": f"Bearer {key}"},
        timeout=PATIENCE,
        limits=httpx.Limits(max_keepalive_connections=0),
        trust_env=False,
        verify=False,
    )
    held = replace(server, http=http)
    held.owner, held.key = owner, key
    return held


def revoke(server):
    """Revoke every key of the holder's owner."""
    with database_of(server) as db, db.write() as connection:
        revoke_keys(connection, server.owner)


def share(server, source, **lists):
    server.http.put(f"/v1/sources/{source}/sharing", json=lists).raise_for_status()
