"""Find, list, alias and delete versions, which work the same way for sources and models."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa
from pydantic import Field
from typing_extensions import TypedDict

from app.access import audit, policy
from app.access.caller import Caller
from app.formats.tables.plan import without_findings
from app.formats.warnings import load_notices, sentences
from app.platform import tables
from app.platform.database import Record, announce_change, batches
from app.platform.errors import Conflict, NotFound
from app.platform.tables import aliases, names
from app.registry.idempotency import purge_receipts
from app.registry.model_files import delete_files
from app.registry.names import NAME
from app.registry.outbox import publish_event
from app.registry.paging import CURSOR, Page, Paging, fetch_page
from core.errors import InputError

_DROPPED = 0  # The version of an alias that was dropped. Its row stays, so that a rollback can restore it.
_LAST_VERSION = sa.func.coalesce(sa.func.nullif(aliases.c.version, _DROPPED), aliases.c.previous)


class AliasInfo(TypedDict):
    name: str
    alias: str
    version: int


class VersionPaging(Paging):
    cursor: str | None = Field(None, pattern=f"^{NAME}@[0-9]{{1,9}}$", description=CURSOR)


def check_alias(alias: str) -> None:
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", alias):
        raise InputError(f"The alias {alias!r} is a number, which would be read as a version.")


@dataclass(frozen=True)
class Versions:
    """The versions of sources or of models, which `table` lists. Callers find only those they may see."""

    kind: Literal["source", "model"]
    table: sa.Table
    contents: sa.Table  # It has each version's `summary` and `details`.
    shown: tuple[str, ...]  # The columns of `table` that a summary has, besides the common ones.

    def owner_of(self, connection: sa.Connection, name: str) -> str | None:
        """Return whoever first used the name. They own every version, even one that an admin adds."""
        return connection.execute(sa.select(names.c.owner).filter_by(kind=self.kind, name=name)).scalar()

    def next_owner(self, connection: sa.Connection, caller: Caller, name: str) -> str:
        """Return who will own the version that the caller adds, or raise if the caller may not add one."""
        owner = self.owner_of(connection, name) or caller.name
        policy.require_owner(caller, self.kind, name, owner)
        return owner

    def reserve(self, connection: sa.Connection, caller: Caller, name: str) -> int:
        """Take the next version number. No number is ever given out twice."""
        key = {"kind": self.kind, "name": name}
        raised = names.update().filter_by(**key).values(last_version=names.c.last_version + 1)
        if version := connection.scalar(raised.returning(names.c.last_version)):
            return int(version)
        connection.execute(names.insert(), {**key, "owner": caller.name, "last_version": 1})
        return 1

    def find(self, connection: sa.Connection, caller: Caller, reference: str) -> Record:
        return self.find_each(connection, caller, [reference])[0]

    def exists(self, connection: sa.Connection, caller: Caller, reference: str) -> bool:
        try:
            return bool(self.find(connection, caller, reference))
        except NotFound:
            return False

    def find_each(
        self, connection: sa.Connection, caller: Caller, references: Sequence[str], *, to_use: bool = False
    ) -> list[Record]:
        """Resolve `name`, `name@3` and `name@alias`. With `to_use`, even an admin needs the source shared."""
        parsed = [reference.partition("@")[::2] for reference in references]
        versions = self._by_name(connection, caller, list({name for name, _ in parsed}), to_use)
        targets = self.aliases(connection, list({name for name, at in parsed if at and not at.isdigit()}))
        found = []
        for name, at in parsed:
            if name not in versions:
                raise policy.unknown(caller, self.kind, name)
            if at and not at.isdigit() and at not in targets[name]:
                raise self._no_alias(name, at)
            version = (int(at) if at.isdigit() else targets[name][at]) if at else max(versions[name])
            if version not in versions[name]:
                raise NotFound(f"The {self.kind} {name!r} has no version {version}.")
            found.append(versions[name][version])
        return found

    def covered_by(self, connection: sa.Connection, caller: Caller, reference: str) -> list[Record]:
        """Like `find`, except that a bare name means every version."""
        versions = self._by_name(connection, caller, [reference]).get(reference)
        return list(versions.values()) if versions else [self.find(connection, caller, reference)]

    def owned(self, connection: sa.Connection, caller: Caller, reference: str) -> list[Record]:
        """Like `covered_by`, for a caller who is about to change them."""
        records = self.covered_by(connection, caller, reference)
        policy.require_owner(caller, self.kind, records[0].name, records[0].owner)
        return records

    def show(self, connection: sa.Connection, record: Record) -> Any:
        """Return one version in full."""
        query = sa.select(self.table, *self.contents.c["summary", "details"]).join(self.contents)
        full = connection.execute(query.where(self.table.c.id == record.id)).one()
        warnings = {"warnings": sentences(load_notices(full.details["warnings"]))}
        return self._summaries(connection, [full])[0] | without_findings(full.details) | warnings

    def page(self, connection: sa.Connection, caller: Caller, paging: Paging, *conditions: Any) -> Page[Any]:
        """Summarise the visible versions that meet the conditions, in order of name and version."""
        key = self.table.c["name", "version"]
        query = sa.select(self.table, self.contents.c.summary).join(self.contents).order_by(*key)
        query = query.where(policy.visible(caller, self.kind, self.table), *conditions)
        if paging.cursor:
            name, _, version = paging.cursor.partition("@")
            query = query.where(sa.tuple_(*key) > (name, int(version)))
        records, cursor = fetch_page(connection, query, paging.limit, "{0.name}@{0.version}".format)
        return Page(items=self._summaries(connection, records), next=cursor)

    def is_latest(self) -> sa.ColumnElement[bool]:
        table, newer = self.table, self.table.alias()
        return ~sa.exists().where(newer.c.name == table.c.name, newer.c.version > table.c.version)

    def delete(
        self, connection: sa.Connection, caller: Caller, records: Sequence[Record], *, force: bool = True
    ) -> None:
        """Delete versions, and with `force` their aliases. A policy or sharing goes with the last version."""
        for record in records:
            name, version = record.name, record.version
            for alias, target in () if force else self.aliases(connection, [name])[name].items():
                if target == version:
                    raise Conflict(
                        f"The alias {alias} points at {name}@{version}. Move or drop the alias first, "
                        "or send force=true to delete it too."
                    )
            if self.kind == "model":
                delete_files(connection, record.owner, record.id)
            connection.execute(self.table.delete().filter_by(id=record.id))
            its_aliases = aliases.delete().filter_by(kind=self.kind, name=name)
            connection.execute(its_aliases.where(version == _LAST_VERSION))
            audit.record(connection, caller, "delete", self.kind, name, version=version)
            purge_receipts(connection, f"{self.kind} {name}@{version}")
            if connection.scalar(sa.select(sa.exists().where(self.table.c.name == name))):
                continue
            if self.kind == "source":
                connection.execute(tables.shares.delete().filter_by(source_name=name))
            else:
                connection.execute(tables.policies.delete().filter_by(name=name))
                purge_receipts(connection, f"policy {name}")
        announce_change(connection)

    def aliases(self, connection: sa.Connection, names: Sequence[str]) -> dict[str, dict[str, int]]:
        """For each name, return the version that each of its aliases points at."""
        found: dict[str, dict[str, int]] = defaultdict(dict)
        query = aliases.select().filter_by(kind=self.kind).where(aliases.c.version != _DROPPED)
        for batch in batches(names):
            for record in connection.execute(query.where(aliases.c.name.in_(batch)).order_by("alias")):
                found[record.name][record.alias] = record.version
        return found

    def set_alias(
        self, connection: sa.Connection, caller: Caller, name: str, alias: str, version: int, **cause: object
    ) -> AliasInfo:
        """`cause` goes into the audit log. Setting an alias to its current version is not a move."""
        check_alias(alias)
        owner = self.owned(connection, caller, f"{name}@{version}")[0].owner
        key = {"kind": self.kind, "name": name, "alias": alias}
        query = sa.select(aliases.c.version, _LAST_VERSION).filter_by(**key)
        current, last = connection.execute(query).first() or (None, None)
        if current != version:
            moved = {**key, "version": version, "previous": None if last == version else last}
            connection.execute(aliases.delete().filter_by(**key))
            connection.execute(aliases.insert(), {"owner": owner, **moved})
            publish_event(connection, owner, "alias.moved", **moved)
            announce_change(connection)
        audit.record(connection, caller, "alias", self.kind, name, alias=alias, version=version, **cause)
        return AliasInfo(name=name, alias=alias, version=version)

    def roll_back(self, connection: sa.Connection, caller: Caller, name: str, alias: str) -> AliasInfo:
        """A rollback is itself a move, so a second one undoes the first."""
        versions = {record.version for record in self.owned(connection, caller, name)}
        query = aliases.select().filter_by(kind=self.kind, name=name, alias=alias)
        if (stored := connection.execute(query).first()) is None:
            raise self._no_alias(name, alias)
        if stored.previous is None:
            raise Conflict(f"{name}@{alias} has not moved since it was set to version {stored.version}.")
        if stored.previous not in versions:
            raise Conflict(f"{name}@{alias} pointed at version {stored.previous}, which has been deleted.")
        return self.set_alias(connection, caller, name, alias, stored.previous, rollback=True)

    def drop_alias(self, connection: sa.Connection, caller: Caller, name: str, alias: str) -> None:
        self.owned(connection, caller, name)
        drop = aliases.update().values(version=_DROPPED, previous=aliases.c.version)
        drop = drop.filter_by(kind=self.kind, name=name, alias=alias).where(aliases.c.version != _DROPPED)
        if not connection.execute(drop).rowcount:
            raise self._no_alias(name, alias)
        audit.record(connection, caller, "unalias", self.kind, name, alias=alias)
        announce_change(connection)

    def _summaries(self, connection: sa.Connection, records: Sequence[Record]) -> list[dict[str, Any]]:
        targets = self.aliases(connection, [record.name for record in records])
        return [
            {column: getattr(record, column) for column in ("name", "version", *self.shown)}
            | {"aliases": [alias for alias, to in targets[record.name].items() if to == record.version]}
            | {**record.summary, "owner": record.owner, "created_at": record.created_at}
            for record in records
        ]

    def _no_alias(self, name: str, alias: str) -> NotFound:
        return NotFound(f"The {self.kind} {name!r} has no alias {alias!r}.")

    def _by_name(
        self, connection: sa.Connection, caller: Caller, names: Sequence[str], to_use: bool = False
    ) -> dict[str, dict[int, Record]]:
        found: dict[str, dict[int, Record]] = {}
        seen = policy.may_use(caller) if to_use else policy.visible(caller, self.kind, self.table)
        for batch in batches(names):
            query = self.table.select().where(seen, self.table.c.name.in_(batch))
            for record in connection.execute(query).all():
                found.setdefault(record.name, {})[record.version] = record
        return found


SOURCES = Versions("source", tables.sources, tables.source_contents, ("id",))
MODELS = Versions("model", tables.models, tables.model_contents, ("task", "method", "job"))
