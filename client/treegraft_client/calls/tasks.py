"""The calls on tasks and their rows."""

from collections.abc import Mapping
from typing import Any, Literal, Unpack, cast
from urllib.parse import quote

from treegraft_client.answers import (
    Scores,
    Target,
    Task,
    TaskRow,
    TaskSummary,
    Value,
)
from treegraft_client.calls.base import LONG_PAGE, Calls, Selection
from treegraft_client.connection import route
from treegraft_client.uploads import Table, TableOptions, body


class TaskCalls(Calls):
    def add_task(
        self,
        name: str,
        data: Table | None = None,
        *,
        label: str | None = None,
        target: Target | None = None,
        positive: Value | None = None,
        **options: Unpack[TableOptions],
    ) -> Task:
        """With `target="quantity"` the label is a number to be estimated, not a class.

        `positive` is the class that counts as a case, in every figure and picture.
        """
        request = body(
            {"name": name, "label": label, "target": target, "positive": positive, **options}, data
        )
        return cast(Task, self._call("POST", "tasks", **request))

    def add_rows(
        self,
        task: str,
        data: Table,
        *,
        label: str | None = None,
        positive: Value | None = None,
        **options: Unpack[TableOptions],
    ) -> Task:
        return cast(
            Task,
            self._call(
                "POST", "tasks", task, "rows", **body({"label": label, "positive": positive, **options}, data)
            ),
        )

    def replace_rows(
        self,
        task: str,
        data: Table,
        *,
        label: str | None = None,
        positive: Value | None = None,
        **options: Unpack[TableOptions],
    ) -> Task:
        return cast(
            Task,
            self._call(
                "PUT", "tasks", task, "rows", **body({"label": label, "positive": positive, **options}, data)
            ),
        )

    def rows(self, task: str, *, labelled: bool | None = None) -> list[TaskRow]:
        return self._list("tasks", task, "rows", labelled=labelled, limit=LONG_PAGE)

    def set_labels(self, task: str, labels: Mapping[Any, Any]) -> Task:
        """Set or correct labels, given by id in a dictionary or a pandas series. None takes one away."""
        pairs = [{"id": row_id, "label": label} for row_id, label in labels.items()]
        return cast(Task, self._call("PATCH", "tasks", task, "labels", **body({"labels": pairs})))

    def erase_row(self, task: str, id: Value, *, models: bool | None = None) -> None:
        """If models contain the row, `models` must say whether those go too."""
        # An id may hold any character. Its points are escaped too, or ".." would name the task.
        escaped = quote(str(id), safe="").replace(".", "%2E")
        self._connection.json("DELETE", f"{route('tasks', task, 'rows')}/{escaped}", query={"models": models})

    def tasks(self) -> list[TaskSummary]:
        return self._list("tasks")

    def task(self, name: str) -> Task:
        return cast(Task, self._call("GET", "tasks", name))

    def delete_task(self, name: str) -> None:
        self._call("DELETE", "tasks", name)

    def score(
        self,
        task: str,
        *,
        theta: float | None = None,
        basis: Literal["auto", "constituent", "path", "mixed"] | None = None,
        top: int | None = None,
        limit: int | None = None,
        **selection: Unpack[Selection],
    ) -> Scores:
        """Rank the sources by how much they resemble the task."""
        request = body({"theta": theta, "basis": basis, "top": top, "limit": limit, **selection})
        return cast(Scores, self._call("POST", "tasks", task, "scores", reads=True, **request))
