"""The alias routes, which are the same for sources and models."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from app.registry.idempotency import idempotent, remember
from app.registry.service import Service
from app.registry.versions import AliasInfo, Versions
from app.web.openapi import Accepts
from app.web.parameters import name_in_path
from app.web.routing import Router, Writer

Alias = Annotated[str, name_in_path("production", "Any name that is not a number.")]


class AliasTarget(BaseModel, extra="forbid"):
    version: Annotated[int, Field(ge=1)] | Literal["latest"] = Field(
        description="The version to point the alias at, or `latest` for the one that is newest now."
    )


def add_alias_routes(router: Router, versions: Versions, example: str) -> None:
    path, kind, named = "/{name}/aliases/{alias}", versions.kind, name_in_path(example)

    @router.put(path, name=f"set_{kind}_alias")
    @idempotent
    def set_alias(
        service: Service,
        caller: Writer,
        name: Annotated[str, named],
        alias: Alias,
        to: Annotated[AliasTarget, Accepts({"version": "latest"})],
    ) -> AliasInfo:
        """Point an alias at a version, so that `name@alias` refers to it."""
        with service.db.write((kind, name)) as connection:
            version = (
                versions.find(connection, caller, name).version if to.version == "latest" else to.version
            )
            return remember(connection, caller, versions.set_alias(connection, caller, name, alias, version))

    @idempotent
    def roll_back(service: Service, caller: Writer, name: Annotated[str, named], alias: Alias) -> AliasInfo:
        """Move an alias back to its previous version.

        This also restores an alias that was dropped. An alias that has never moved gives 409.
        """
        with service.db.write((kind, name)) as connection:
            return remember(connection, caller, versions.roll_back(connection, caller, name, alias))

    if kind == "model":
        router.post(f"{path}/rollback", errors=[409])(roll_back)

    @router.delete(path, name=f"drop_{kind}_alias")
    @idempotent
    def drop_alias(service: Service, caller: Writer, name: Annotated[str, named], alias: Alias) -> None:
        """Drop an alias."""
        with service.db.write((kind, name)) as connection:
            versions.drop_alias(connection, caller, name, alias)
            remember(connection, caller, None)
