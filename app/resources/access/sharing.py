"""Read and set the owners that a source is shared with."""

from typing import Any, cast

from pydantic import BaseModel, ConfigDict, Field

from app.access.caller import Caller
from app.formats.warnings import sentences
from app.registry.idempotency import idempotent, remember
from app.registry.service import Service
from app.registry.sharing import Grantees, Lists, check_grantees, share, shared_with
from app.registry.versions import SOURCES


class Sharing(BaseModel):
    """Each list has the names of owners, or `*` for all who may train. The source's owner needs no naming."""

    model_config = ConfigDict(extra="forbid")

    use: Grantees = Field(
        default_factory=list,
        description="Who may see the source, and score, evaluate and train on its model. "
        "If it is left out, it stays as it is.",
    )
    rows: Grantees = Field([], description="Who may also score and train on its rows.")
    model: Grantees = Field([], description="Who may also see its model.")


class NewSharing(Sharing):
    warnings: list[str] = Field([], description="Only if someone who is named has no key.")


def get_sharing(service: Service, caller: Caller, name: str) -> Lists:
    with service.db.read() as connection:
        SOURCES.owned(connection, caller, name)
        return shared_with(connection, name)


@idempotent
def set_sharing(service: Service, caller: Caller, name: str, sharing: Sharing) -> dict[str, Any]:
    lists = cast(Lists, sharing.model_dump(exclude={"use"} - sharing.model_fields_set))
    with service.db.write(("source", name)) as connection:
        SOURCES.owned(connection, caller, name)
        ended = share(connection, caller, name, lists)
        answer: dict[str, Any] = dict(shared_with(connection, name).items())
        if warnings := check_grantees(connection, lists):
            answer["warnings"] = sentences(warnings)
        remember(connection, caller, answer)
    service.queue.cancel(*ended)
    return answer
