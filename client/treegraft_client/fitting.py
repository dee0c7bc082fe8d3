"""What an estimator's `fit` does on the service: send its rows and sources, train, and take them away."""

import os
import uuid
import warnings
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any, Literal

from treegraft_client.answers import Json, Model
from treegraft_client.client import Client
from treegraft_client.errors import BadArgument, ServiceError, TreegraftError, UnsupportedModel
from treegraft_client.private import Address
from treegraft_client.uploads import as_rows

LABEL, GROUP = "treegraft label", "treegraft group"

_DELETE_SECONDS = 10


@dataclass(frozen=True)
class Fit:
    """All that is needed to train a model. Each of `rows` has the `columns`, LABEL, and perhaps GROUP."""

    rows: list[Json]
    columns: list[str]
    label: str | None  # the name of `y`, if it had one
    target: Literal["quantity"] | None
    categorical: Sequence[str] | None
    sources: list[Any] | None
    training: dict[str, Any]  # the other arguments of `Client.train`

    def train(self, client: Client, name: str) -> Model:
        task = f"fit-{uuid.uuid4().hex}"
        with ExitStack() as undo:
            group = GROUP if self.rows and GROUP in self.rows[0] else None
            client.add_task(
                task, self.rows, label=LABEL, group=group, categorical=self.categorical, target=self.target
            )
            undo.callback(client.delete_task, task)
            names: list[Any] = []
            for place, source in enumerate(self.sources or ()):
                names.append(source if _is_registered(source) else f"{task}-{place}")
                if not _is_registered(source):
                    undo.callback(_delete_source, client, names[-1])
                    self._add_source(client, names[-1], source)
            undo.callback(_cancel_jobs, client, task)
            model = client.train(name, task, sources=None if self.sources is None else names, **self.training)
        for skipped in model["skipped"]:
            if skipped["name"].startswith(task):
                place = names.index(skipped["name"])
                warnings.warn(f"sources[{place}] was not used: {skipped['reason']}.", stacklevel=2)
        return model

    def _add_source(self, client: Client, name: str, source: Any) -> None:
        if isinstance(source, tuple | list) and len(source) == 2:
            self._add_table(client, name, labelled(named_rows(source[0], self.columns), source[1]), LABEL)
        elif is_frame(source):
            self._add_table(client, name, as_rows(source), self._label_of(source))
        else:
            self._add_model(client, name, source)

    def _add_model(self, client: Client, name: str, model: Any) -> None:
        """Inputs that have no names take those of X. Giving `columns` at once would rename any others too."""
        try:
            inputs = [feature["name"] for feature in client.add_source(name, model=model)["features"]]
        except UnsupportedModel as error:
            if "`columns`" not in str(error):
                advice = "`sample` is an argument of `Client.add_source`: then list that source by its name."
                raise UnsupportedModel(f"{error} {advice}") from None
            inputs = []
        if inputs == [f"x{place}" for place in range(len(inputs))] and not set(inputs) & set(self.columns):
            client.add_source(name, model=model, columns=self.columns)

    def _add_table(self, client: Client, name: str, rows: list[Json], label: str) -> None:
        categorical = [column for column in self.categorical or () if rows and column in rows[0]]
        client.add_source(name, rows, label=label, categorical=categorical or None, target=self.target)

    def _label_of(self, frame: Any) -> str:
        others = [str(column) for column in frame.columns if str(column) not in self.columns]
        if self.label in others:
            return self.label
        if len(others) == 1:
            return others[0]
        raise BadArgument(
            f"A source's data frame has {len(others)} columns that X lacks, so its label is unclear. "
            "Give it the name that y has, or pass the source as a pair, (X, y)."
        )


def is_frame(thing: Any) -> bool:
    return hasattr(type(thing), "columns")


def _is_registered(source: Any) -> bool:
    """Whether it is a name in the registry, or a mapping of one. A model document has no `name`."""
    return isinstance(source, str) or (isinstance(source, dict) and "name" in source)


def listed_sources(sources: Any) -> list[Any] | None:
    """One source may stand alone. A forest is iterable, and yet is one."""
    if sources is None:
        return None
    alone = isinstance(sources, str | dict) or is_frame(sources) or hasattr(sources, "predict")
    return [sources] if alone or not isinstance(sources, Iterable) else list(sources)


def named_rows(x: Any, names: Sequence[str]) -> list[Json]:
    """A data frame under its own names, or an array under these."""
    if is_frame(x):
        return as_rows(x)
    x = x.toarray() if hasattr(x, "toarray") else x
    if any(len(cells) != len(names) for cells in x):
        raise BadArgument(f"An array among the sources must have the {len(names)} columns of X.")
    return [dict(zip(names, cells, strict=True)) for cells in x]


def labelled(rows: list[Json], labels: Any) -> list[Json]:
    if len(rows) != len(labels):
        raise BadArgument(f"There are {len(rows)} rows, but {len(labels)} labels.")
    return [row | {LABEL: label} for row, label in zip(rows, labels, strict=True)]


def discard_model(address: Address, name: str, pid: int) -> None:
    """For a finalizer, so it raises nothing. A fork of the process `pid` does not own the model."""
    if os.getpid() == pid:
        with suppress(TreegraftError), Client(*address, timeout=_DELETE_SECONDS, retries=0) as client:
            client.delete_model(name)


def _delete_source(client: Client, name: str) -> None:
    try:
        client.delete_source(name)
    except ServiceError as error:
        if error.status != 404:  # as when its upload failed
            raise


def _cancel_jobs(client: Client, task: str) -> None:
    """After an interruption the job is still going, and would block the deletes."""
    for job in client.jobs(task=task):
        if job["finished_at"] is None:
            client.cancel(job["id"])
