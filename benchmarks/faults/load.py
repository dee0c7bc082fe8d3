"""Callers that keep writing, and note each write that the service acknowledged."""

import itertools
import random
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

Rows = list[dict[str, Any]]

_CALLERS = 3
_PAUSE_SECONDS = 0.1
_LULL_SECONDS = 2
_MOST_WAITING_JOBS = 4
_RETRAIN_AFTER = 5
_FIRST_ROWS = 20


@dataclass
class Ledger:
    """What one caller was told. A write that got no answer may or may not have happened."""

    task: str
    answers: Counter[int] = field(default_factory=Counter)
    refusals: list[str] = field(default_factory=list)  # every error but a 503
    writes: int = 0
    task_values: list[float] = field(default_factory=list)
    labels: dict[int, str] = field(default_factory=dict)  # those that were patched, by the row's id
    erased_rows: list[int] = field(default_factory=list)
    sources: dict[str, int] = field(default_factory=dict)  # each one's number of rows
    deleted_sources: list[str] = field(default_factory=list)
    aliases: list[str] = field(default_factory=list)
    jobs: list[str] = field(default_factory=list)
    cancelled_jobs: list[str] = field(default_factory=list)
    models: list[str] = field(default_factory=list)  # those that were seen to serve
    label_batches: int = 0  # added to the task of the model with a policy, and each enough to retrain it

    @property
    def retrained(self) -> str:
        """The name of the model with a policy, and of its task."""
        return f"{self.task}-retrained"


def versions_due(task: dict[str, Any]) -> int:
    """Return the jobs of the model that has a policy: one for each batch of labels."""
    return int(task["labelled"]) // _RETRAIN_AFTER


class _Unacknowledged(Exception):
    pass


class _Caller:
    def __init__(self, urls: list[str], name: str, seed: int) -> None:
        self.ledger = Ledger(name)
        self._urls = urls
        self._random = random.Random(f"{seed} {name}")
        self._names = (f"{name}-{number}" for number in itertools.count())
        self._http = httpx.Client(timeout=120, trust_env=False)
        self._spare: list[str] = []
        self._base = f"{name}-base"

    def prepare(self) -> None:
        self._write("POST", "/v1/sources", name=self._base, label="y", rows=self._rows(150))
        self.ledger.sources[self._base] = 150
        self._write(
            "POST", "/v1/tasks", name=self.ledger.task, label="y", rows=(rows := self._rows(_FIRST_ROWS))
        )
        self.ledger.task_values += [row["x"] for row in rows]
        name = self.ledger.retrained
        self._write("POST", "/v1/tasks", name=name, label="y", rows=self._rows(_RETRAIN_AFTER))
        self._write("POST", "/v1/models?wait=110", name=name, task=name, sources=[self._base], method="stdt")
        self._write("PUT", f"/v1/models/{name}/policy", retrain_after=_RETRAIN_AFTER, alias="live")

    def run(self, hurry: threading.Event, stop: threading.Event) -> None:
        actions: dict[Callable[[], None], float] = {
            self._add_source: 2,
            self._delete_source: 1,
            self._set_alias: 1,
            self._add_row: 2,
            self._edit_row: 2,
            self._add_labels: 3,
            self._train: 4,
            self._cancel: 0.2,
            self._predict: 2,
        }
        with closing(self._http):
            while not stop.wait(_PAUSE_SECONDS):
                hurry.wait(_LULL_SECONDS)
                with suppress(_Unacknowledged):
                    self._random.choices(list(actions), list(actions.values()))[0]()

    def _add_source(self) -> None:
        name, count = next(self._names), self._random.randint(20, 200)
        self._write("POST", "/v1/sources", name=name, label="y", rows=self._rows(count))
        self.ledger.sources[name] = count
        self._spare.append(name)

    def _delete_source(self) -> None:
        if self._spare:
            del self.ledger.sources[name := self._spare.pop()]
            self._write("DELETE", f"/v1/sources/{name}")
            self.ledger.deleted_sources.append(name)

    def _set_alias(self) -> None:
        alias = next(self._names)
        self._write("PUT", f"/v1/sources/{self._base}/aliases/{alias}", version=1)
        self.ledger.aliases.append(f"{self._base}@{alias}")

    def _add_row(self) -> None:
        self._write(
            "POST", f"/v1/tasks/{self.ledger.task}/rows", rows=(rows := self._rows(1)), extrapolate=True
        )
        self.ledger.task_values.append(rows[0]["x"])

    def _edit_row(self) -> None:
        """Relabel or erase one of the added rows, which waiting jobs may have pinned."""
        task = f"/v1/tasks/{self.ledger.task}"
        if not (rows := self._ask("GET", f"{task}/rows?cursor={_FIRST_ROWS}")["items"]):
            return
        row = self._random.choice(rows)
        self.ledger.labels.pop(row["id"], None)
        if self._random.random() < 0.5:
            label = "ab"[row["label"] == "a"]
            self._write("PATCH", f"{task}/labels", labels=[{"id": row["id"], "label": label}])
            self.ledger.labels[row["id"]] = label
        else:
            with suppress(ValueError):  # Its addition may have had no answer.
                self.ledger.task_values.remove(row["values"]["x"])
            self._write("DELETE", f"{task}/rows/{row['id']}?models=false")
            self.ledger.erased_rows.append(row["id"])

    def _add_labels(self) -> None:
        """Only once the last batch's job has ended, so that a later batch cannot hide a lost retraining."""
        name = self.ledger.retrained
        due = versions_due(self._ask("GET", f"/v1/tasks/{name}"))
        (job,) = self._ask("GET", f"/v1/jobs?model={name}&limit=1")["items"]
        if job["finished_at"] and job["model"]["version"] >= due:
            self._write("POST", f"/v1/tasks/{name}/rows", rows=self._rows(_RETRAIN_AFTER), extrapolate=True)
            self.ledger.label_batches += 1

    def _train(self) -> None:
        if len(self._ask("GET", "/v1/jobs?state=queued")["items"]) < _MOST_WAITING_JOBS:
            method = self._random.choice(["stdt", "stdt", "cdv", "cdv-cvm"])
            order = {"task": self.ledger.task, "sources": [self._base], "params": {"evaluate": False}}
            job = self._write("POST", "/v1/models", name=next(self._names), method=method, **order)
            self.ledger.jobs.append(job["id"])

    def _cancel(self) -> None:
        for job in self.ledger.jobs[-1:]:
            if self._write("POST", f"/v1/jobs/{job}/cancel")["state"] == "cancelled":
                self.ledger.cancelled_jobs.append(job)

    def _predict(self) -> None:
        for job in self._ask("GET", f"/v1/jobs?state=succeeded&task={self.ledger.task}&limit=1")["items"]:
            self._ask(
                "POST", f"/v1/models/{job['model']['name']}/predict", rows=self._rows(1), extrapolate=True
            )
            self.ledger.models.append(job["model"]["name"])

    def _rows(self, count: int) -> Rows:
        values = [round(self._random.random(), 6) for _ in range(count)]
        return [{"x": x, "z": self._random.randint(0, 50), "y": "ab"[x > 0.5]} for x in values]

    def _write(self, method: str, path: str, /, **body: Any) -> Any:
        answer = self._ask(method, path, **body)
        self.ledger.writes += 1
        return answer

    def _ask(self, method: str, path: str, /, **body: Any) -> Any:
        try:
            response = self._http.request(method, self._random.choice(self._urls) + path, json=body or None)
        except httpx.TransportError:
            raise _Unacknowledged from None
        self.ledger.answers[response.status_code] += 1
        if not response.is_success:
            if response.status_code != 503:
                self.ledger.refusals.append(f"{method} {path} was answered {response.text}")
            raise _Unacknowledged(response.text)
        return response.json() if response.content else None


@contextmanager
def run_load(urls: list[str], seed: int, hurry: threading.Event) -> Iterator[list[Ledger]]:
    """Unless `hurry` is set the callers slow down, so that processes can start."""
    callers = [_Caller(urls, f"caller{number}", seed) for number in range(_CALLERS)]
    for caller in callers:
        caller.prepare()
    stop = threading.Event()
    with ThreadPoolExecutor(_CALLERS) as pool:
        running = [pool.submit(caller.run, hurry, stop) for caller in callers]
        try:
            yield [caller.ledger for caller in callers]
        finally:
            stop.set()
    for outcome in running:
        outcome.result()
