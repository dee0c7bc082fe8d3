"""The client: a connection, and a method for each route of the service."""

from typing import Self, cast

from treegraft_client.answers import (
    Event,
    Identity,
    Json,
)
from treegraft_client.calls.models import ModelCalls
from treegraft_client.calls.predictions import PredictionCalls
from treegraft_client.calls.sources import SourceCalls
from treegraft_client.calls.tasks import TaskCalls
from treegraft_client.calls.validation import ValidationCalls
from treegraft_client.connection import Connection
from treegraft_client.errors import ServiceError, Unreachable


class Client(SourceCalls, TaskCalls, ModelCalls, PredictionCalls, ValidationCalls):
    """A Treegraft service. `url` and `key` default to TREEGRAFT_URL and TREEGRAFT_KEY.

    A source or model is named as `name` (its latest version), `name@3` or `name@alias`.
    """

    def __init__(
        self, url: str | None = None, key: str | None = None, *, timeout: float = 600, retries: int = 3
    ) -> None:
        self._connection = Connection(url, key, timeout, retries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.http.close()

    def is_ready(self) -> bool:
        try:
            self._connection.json("GET", "/health/ready")
        except (ServiceError, Unreachable):
            return False
        return True

    def load_example(self) -> Json:
        """Add the penguin sources and task of the demo."""
        return cast(Json, self._call("POST", "examples", "penguins"))

    def whoami(self) -> Identity:
        return cast(Identity, self._call("GET", "whoami"))

    def audit(
        self,
        *,
        actor: str | None = None,
        action: str | None = None,
        kind: str | None = None,
        name: str | None = None,
    ) -> list[Event]:
        """Who changed what, newest first. For admins."""
        return self._list("audit", actor=actor, action=action, kind=kind, name=name)
