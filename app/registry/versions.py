"""Names, versions and aliases, which sources and models have alike."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import sqlalchemy as sa
from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict

from app.access import audit, policy
from app.access.caller import Caller
from app.platform import tables
from app.platform.database import Record, announce_change, batches
from app.platform.errors import Conflict, NotFound
from app.registry.model_files import delete_files
from app.registry.outbox import publish_event
from app.registry.receipts import purge_receipts
from core.errors import InputError

_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?")
_DROPPED = 0  # the version of an alias that is kept only for a rollback
_LAST_MEANT = sa.func.coalesce(sa.func.nullif(tables.aliases.c.version, _DROPPED), tables.aliases.c.previous)


class AliasTarget(BaseModel):
    model_config = ConfigDict(extra="forbid")

    version: Annotated[int, Field(ge=1)] | Literal["latest"] = Field(
        description="The version that the alias is to mean, or `latest` for the one that is the newest now."
    )


class AliasInfo(TypedDict):
    name: str
    alias: str
    version: int


def check_alias(alias: str) -> None:
    if _NUMBER.fullmatch(alias):
        raise InputError(f"The alias {alias!r} is a number, which would be read as a version.")


@dataclass(frozen=True)
class Versions:
    """The versions of one kind of thing. `table` has a row for each version that is ready.

    A caller finds only what it may see."""

    kind: Literal["source", "model"]
    table: sa.Table

    def owner_of(self, connection: sa.Connection, name: str) -> str | None:
        """Whoever first used the name. Every version is theirs, even one that an admin adds."""
        query = sa.select(tables.names.c.owner).filter_by(kind=self.kind, name=name)
        owner: str | None = connection.scalar(query)
        return owner

    def next_owner(self, connection: sa.Connection, caller: Caller, name: str) -> str:
        """Who will own the version that the caller adds. Raises if it may add none."""
        owner = self.owner_of(connection, name) or caller.name
        policy.require_owner(caller, self.kind, name, owner)
        return owner

    def reserve(self, connection: sa.Connection, caller: Caller, name: str) -> int:
        """The next version number, which is never given out again."""
        names = tables.names
        raised = names.update().where(names.c.kind == self.kind, names.c.name == name)
        version: int | None = connection.scalar(
            raised.values(last_version=names.c.last_version + 1).returning(names.c.last_version)
        )
        if version is None:
            connection.execute(
                names.insert(), {"kind": self.kind, "name": name, "owner": caller.name, "last_version": 1}
            )
        return version or 1

    def find(self, connection: sa.Connection, caller: Caller, reference: str) -> Record:
        return self.find_each(connection, caller, [reference])[0]

    def find_each(
        self, connection: sa.Connection, caller: Caller, references: Sequence[str], *, to_use: bool = False
    ) -> list[Record]:
        """
        Find the version that each of `name`, `name@3` and `name@alias` means. With `to_use`, even an admin
        finds only the sources that it may use.
        """
        parsed = [reference.partition("@")[::2] for reference in references]
        versions = self._by_name(connection, caller, list({name for name, _ in parsed}), to_use)
        aliases = self.aliases(connection, list({name for name, at in parsed if at and not at.isdigit()}))
        found = []
        for name, at in parsed:
            if name not in versions:
                raise policy.unknown(caller, self.kind, name)
            if at and not at.isdigit() and at not in aliases[name]:
                raise NotFound(f"The {self.kind} {name!r} has no alias {at!r}.")
            version = (int(at) if at.isdigit() else aliases[name][at]) if at else max(versions[name])
            if version not in versions[name]:
                raise NotFound(f"The {self.kind} {name!r} has no version {version}.")
            found.append(versions[name][version])
        return found

    def covered_by(self, connection: sa.Connection, caller: Caller, reference: str) -> list[Record]:
        """Like `find`, except that a bare name means every version."""
        if "@" in reference:
            return [self.find(connection, caller, reference)]
        if versions := self._by_name(connection, caller, [reference]):
            return list(versions[reference].values())
        raise policy.unknown(caller, self.kind, reference)

    def owned(self, connection: sa.Connection, caller: Caller, reference: str) -> list[Record]:
        """Like `covered_by`, for a caller who is about to change them."""
        records = self.covered_by(connection, caller, reference)
        policy.require_owner(caller, self.kind, records[0].name, records[0].owner)
        return records

    def is_latest(self) -> sa.ColumnElement[bool]:
        table, newer = self.table, self.table.alias()
        return ~sa.exists().where(newer.c.name == table.c.name, newer.c.version > table.c.version)

    def refuse_if_aliased(self, connection: sa.Connection, records: Sequence[Record]) -> None:
        """The records are versions of one name, which are about to be deleted."""
        name, versions = records[0].name, {record.version for record in records}
        for alias, version in self.aliases(connection, [name])[name].items():
            if version in versions:
                raise Conflict(
                    f"The alias {alias} points at {name}@{version}. Move or drop the alias first, "
                    "or send force=true to delete it too."
                )

    def delete(self, connection: sa.Connection, caller: Caller, records: Sequence[Record]) -> None:
        """Delete these versions and their aliases. A policy or the sharing goes with the last version."""
        for record in records:
            if self.kind == "model":
                delete_files(connection, record.owner, record.id)
            connection.execute(self.table.delete().where(self.table.c.id == record.id))
            self._delete_aliases(connection, record.name, record.version == _LAST_MEANT)
            audit.record(connection, caller, "delete", self.kind, record.name, version=record.version)
            purge_receipts(connection, f"{self.kind} {record.name}@{record.version}")
            if not connection.scalar(sa.select(sa.exists().where(self.table.c.name == record.name))):
                self._forget_name(connection, record.name)
        announce_change(connection)

    def aliases(self, connection: sa.Connection, names: Sequence[str]) -> dict[str, dict[str, int]]:
        """For each name, the version of each of its aliases."""
        table = tables.aliases
        found: dict[str, dict[str, int]] = defaultdict(dict)
        for batch in batches(names):
            query = table.select().where(table.c.kind == self.kind, table.c.name.in_(batch))
            for record in connection.execute(
                query.where(table.c.version != _DROPPED).order_by(table.c.alias)
            ):
                found[record.name][record.alias] = record.version
        return found

    def set_alias(
        self,
        connection: sa.Connection,
        caller: Caller,
        name: str,
        alias: str,
        version: int,
        **cause: str | bool,
    ) -> AliasInfo:
        """`cause` goes into the audit log. An alias that is set to where it is has not moved."""
        check_alias(alias)
        owner = self.owned(connection, caller, f"{name}@{version}")[0].owner
        info = AliasInfo(name=name, alias=alias, version=version)
        stored = self._alias(connection, name, alias)
        if stored is None or stored.version != version:
            self._delete_aliases(connection, name, tables.aliases.c.alias == alias)
            last = (
                None if stored is None else stored.previous if stored.version == _DROPPED else stored.version
            )
            moved = {"kind": self.kind, **info, "previous": None if last == version else last}
            connection.execute(tables.aliases.insert(), {"owner": owner, **moved})
            publish_event(connection, owner, "alias.moved", **moved)
            announce_change(connection)
        audit.record(connection, caller, "alias", self.kind, name, alias=alias, version=version, **cause)
        return info

    def roll_back(self, connection: sa.Connection, caller: Caller, name: str, alias: str) -> AliasInfo:
        """It brings a dropped alias back. A rollback is a move too, so a second one undoes the first."""
        versions = {record.version for record in self.owned(connection, caller, name)}
        if (stored := self._alias(connection, name, alias)) is None:
            raise NotFound(f"The {self.kind} {name!r} has no alias {alias!r}.")
        if stored.previous is None:
            raise Conflict(f"{name}@{alias} has not moved since it was set to version {stored.version}.")
        if stored.previous not in versions:
            raise Conflict(f"{name}@{alias} last meant version {stored.previous}, which has been deleted.")
        return self.set_alias(connection, caller, name, alias, stored.previous, rollback=True)

    def drop_alias(self, connection: sa.Connection, caller: Caller, name: str, alias: str) -> None:
        self.owned(connection, caller, name)
        table = tables.aliases
        query = (
            table.update()
            .filter_by(kind=self.kind, name=name, alias=alias)
            .where(table.c.version != _DROPPED)
        )
        if not connection.execute(query.values(version=_DROPPED, previous=table.c.version)).rowcount:
            raise NotFound(f"The {self.kind} {name!r} has no alias {alias!r}.")
        audit.record(connection, caller, "unalias", self.kind, name, alias=alias)
        announce_change(connection)

    def _forget_name(self, connection: sa.Connection, name: str) -> None:
        if self.kind == "source":
            connection.execute(tables.shares.delete().filter_by(source_name=name))
        else:
            connection.execute(tables.policies.delete().filter_by(name=name))
            purge_receipts(connection, f"policy {name}")

    def _alias(self, connection: sa.Connection, name: str, alias: str) -> Record | None:
        return connection.execute(
            tables.aliases.select().filter_by(kind=self.kind, name=name, alias=alias)
        ).first()

    def _delete_aliases(self, connection: sa.Connection, name: str, which: sa.ColumnElement[bool]) -> None:
        table = tables.aliases
        connection.execute(table.delete().where(table.c.kind == self.kind, table.c.name == name, which))

    def _by_name(
        self, connection: sa.Connection, caller: Caller, names: Sequence[str], to_use: bool = False
    ) -> dict[str, dict[int, Record]]:
        found: dict[str, dict[int, Record]] = {}
        seen = self.table.select().where(
            policy.may_use(caller) if to_use else policy.visible(caller, self.kind, self.table)
        )
        for batch in batches(names):
            for record in connection.execute(seen.where(self.table.c.name.in_(batch))).all():
                found.setdefault(record.name, {})[record.version] = record
        return found


SOURCES = Versions("source", tables.sources)
MODELS = Versions("model", tables.models)
