"""What the calls share: their groups of options, and the ways to send them."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict

from treegraft_client.answers import (
    Target,
    Value,
)
from treegraft_client.connection import Connection, route
from treegraft_client.uploads import TableOptions

LONG_PAGE = 1000


class SourceOptions(TableOptions, total=False):
    target: Target | None
    classes: Sequence[Value] | None
    prediction: str | None
    score: str | None
    link: Literal["identity", "logistic", "exp", "rank"] | None
    description: str | None
    tags: Sequence[str] | None
    learner: Literal["tree", "forest"] | None
    keep_data: bool | None
    task: str | None
    use: Sequence[str] | None
    share_rows: Sequence[str] | None
    share_model: Sequence[str] | None


class Decisions(TableOptions, total=False):
    """The label is `positive` wherever that class's probability reaches `threshold`.

    Given a `sensitivity` or a `specificity` instead, the service chooses the threshold.
    `level` is for a quantity: how often its intervals should hold.
    """

    positive: Value | None
    threshold: float | None
    sensitivity: float | None
    specificity: float | None
    level: float | None


class SourceMapping(TypedDict, total=False):
    """A source, and how to put it in the task's terms for one request. The options are those of an upload.

    In `value_map`, a category may map to a range of the task's number: `[above, up to and including]`.
    """

    name: Required[str]
    columns: Sequence[str]
    classes: Sequence[Value]
    rename: Mapping[str, str]
    label_map: Mapping[Any, Value | None]
    value_map: Mapping[str, Mapping[Any, Value | Sequence[float | None] | None]]
    units: Mapping[str, Mapping[str, float]]
    categorical: Sequence[str]
    missing_values: Sequence[Value] | Mapping[str, Sequence[Value]]


class Selection(TypedDict, total=False):
    """Which sources to use. With neither `sources` nor `tags`, the whole registry."""

    sources: Sequence[str | SourceMapping] | None
    tags: Sequence[str] | None
    exclude: Sequence[str] | None


class Calls:
    """A group of calls on one connection."""

    _connection: Connection

    def _call(self, method: str, *path: str, **request: Any) -> Any:
        return self._connection.json(method, route(*path), **request)

    def _csv(self, path: str, request: dict[str, Any]) -> tuple[bytes, list[str]]:
        response = self._connection.send("POST", path, reads=True, headers={"Accept": "text/csv"}, **request)
        return response.content, json.loads(response.headers.get("Treegraft-Warnings", "[]"))

    def _list(self, *path: str, **filters: str | int | None) -> list[Any]:
        items: list[Any] = []
        cursor = None
        while True:
            page = self._call("GET", *path, query={"cursor": cursor, **filters})
            items += page["items"]
            if (cursor := page["next"]) is None:
                return items
