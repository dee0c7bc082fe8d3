"""What an estimator's `fit` does on the service: upload its rows and sources, train, and clean up."""

import copy
import uuid
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from scipy.sparse import issparse

from treegraft_client.answers import Model
from treegraft_client.client import Client
from treegraft_client.errors import BadArgument, ServiceError, UnsupportedModel
from treegraft_client.uploads import Columns, columns_of, is_frame

LABEL, GROUP = "treegraft label", "treegraft group"


@dataclass(frozen=True)
class Fit:
    """Everything that is needed to train a model. Users pickle it with their estimators."""

    rows: Columns  # the `columns`, LABEL, and perhaps GROUP
    columns: list[str]
    label: str | None  # the name of `y`, if it had one
    target: Literal["quantity"] | None
    categorical: Sequence[str] | None
    sources: list[Any] | None
    training: dict[str, Any]  # the other arguments of `Client.train`

    def train(self, client: Client, name: str) -> Model:
        task, group = f"fit-{uuid.uuid4().hex}", GROUP if GROUP in self.rows else None
        with ExitStack() as undo:
            client.add_task(
                task, self.rows, label=LABEL, group=group, categorical=self.categorical, target=self.target
            )
            undo.callback(client.delete_task, task)
            names = list(self.sources or ())
            for place, source in enumerate(names):
                # A dictionary with a name maps a registered source. A model document has no name.
                if not (isinstance(source, str) or (isinstance(source, dict) and "name" in source)):
                    names[place] = f"{task}-{place}"
                    undo.callback(_delete_source, client, names[place])
                    self._add_source(client, names[place], source)
            undo.callback(_cancel_jobs, client, task)
            model = client.train(name, task, sources=None if self.sources is None else names, **self.training)
        for skipped in model["skipped"]:
            if skipped["name"].startswith(task):
                place = names.index(skipped["name"])
                warnings.warn(f"sources[{place}] was not used: {skipped['reason']}.", stacklevel=2)
        return model

    def _add_source(self, client: Client, name: str, source: Any) -> None:
        if isinstance(source, tuple | list) and len(source) == 2:
            x, y = source
            table = columns_of(x) if is_frame(x) else named_columns(x, self.columns)
            table, label = with_labels(table, y), LABEL
        elif is_frame(source):
            table = columns_of(source)
            label = self._label_of(table)
        else:
            self._add_model(client, name, source)
            return
        categorical = [column for column in self.categorical or () if column in table]
        client.add_source(name, table, label=label, categorical=categorical or None, target=self.target)

    def _add_model(self, client: Client, name: str, model: Any) -> None:
        """Unnamed inputs take the names in X. Passing `columns` at once would rename named ones too."""
        try:
            inputs = [feature["name"] for feature in client.add_source(name, model=model)["features"]]
        except UnsupportedModel as error:
            if "`columns`" not in str(error):
                advice = "Pass `sample` to `Client.add_source`, and then list that source by its name."
                raise UnsupportedModel(f"{error} {advice}") from None
            inputs = []
        if inputs == [f"x{place}" for place in range(len(inputs))] and not set(inputs) & set(self.columns):
            client.add_source(name, model=model, columns=self.columns)

    def _label_of(self, table: Columns) -> str:
        others = [column for column in table if column not in self.columns]
        if self.label in others:
            return self.label
        if len(others) == 1:
            return others[0]
        raise BadArgument(
            f"A source's data frame has {len(others)} columns that X lacks, so its label is unclear. "
            "Give that column the name of y, or pass the source as a pair, (X, y)."
        )


def listed_sources(sources: Any) -> list[Any] | None:
    """Put a single source in a list. A forest is iterable, but it is one source."""
    if sources is None:
        return None
    alone = isinstance(sources, str | dict) or is_frame(sources) or hasattr(sources, "predict")
    return [sources] if alone or not isinstance(sources, Iterable) else list(sources)


def named_columns(x: Any, names: Sequence[str]) -> Columns:
    """Give these names to the columns of a data frame, an array, a sparse matrix or a list of lists."""
    if is_frame(x):
        columns = list(columns_of(x).values())
    else:
        columns = list(_as_array(x.toarray() if issparse(x) else x).T)
    if len(columns) != len(names) or np.ndim(columns[0]) != 1:
        raise BadArgument(f"An array must have rows of {len(names)} columns, as X had in `fit`.")
    return Columns(zip(names, columns, strict=True))


def with_labels(table: Columns, labels: Any) -> Columns:
    """Return a copy with the column LABEL. Later changes to the caller's arrays do not affect it."""
    if len(labels) != (rows := len(next(iter(table.values())))):
        raise BadArgument(f"There are {rows} rows, but {len(labels)} labels.")
    return copy.deepcopy(Columns(table | {LABEL: _as_array(labels)}))


def _as_array(cells: Any) -> Any:
    """NumPy would turn a list of both numbers and text into all text, so a list is read as objects."""
    return np.asarray(cells, dtype=object if isinstance(cells, Sequence) else None)


def _delete_source(client: Client, name: str) -> None:
    try:
        client.delete_source(name)
    except ServiceError as error:
        if error.status != 404:  # as when its upload failed
            raise


def _cancel_jobs(client: Client, task: str) -> None:
    """After an interruption the job is still running, and would block the deletes."""
    for job in client.jobs(task=task):
        if job["finished_at"] is None:
            client.cancel(job["id"])
