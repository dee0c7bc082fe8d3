"""The calls that train models and look after them."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Unpack, cast

from treegraft_client.answers import (
    HeldOutRow,
    Job,
    Model,
    ModelSummary,
    Policy,
    Site,
    Value,
    Webhook,
)
from treegraft_client.calls.base import LONG_PAGE, Calls, Selection
from treegraft_client.connection import route
from treegraft_client.errors import JobError
from treegraft_client.uploads import body

_LONG_POLL, _PROGRESS_POLL = 30.0, 0.25


class ModelCalls(Calls):
    # Jobs

    def train(
        self,
        name: str,
        task: str,
        *,
        method: str = "auto",
        params: Mapping[str, Any] | None = None,
        timeout: float | None = None,
        progress: Callable[[Job], None] | None = None,
        **selection: Unpack[Selection],
    ) -> Model:
        """Submit a job, wait for it, and give the model that it made."""
        job = self.submit(name, task, method=method, params=params, **selection)
        return self.wait(job["id"], timeout=timeout, progress=progress)

    def submit(
        self,
        name: str,
        task: str,
        *,
        method: str = "auto",
        params: Mapping[str, Any] | None = None,
        **selection: Unpack[Selection],
    ) -> Job:
        request = body({"name": name, "task": task, "method": method, "params": params, **selection})
        return cast(Job, self._call("POST", "models", **request))

    def wait(
        self, job_id: str, *, timeout: float | None = None, progress: Callable[[Job], None] | None = None
    ) -> Model:
        """The job's model. Raises JobError if the job ends without one or, after `timeout`, still runs."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        poll = min(_PROGRESS_POLL if progress else _LONG_POLL, self._connection.timeout / 2)
        while True:
            job = self.job(job_id, wait=round(max(min(poll, deadline - time.monotonic()), 0), 3))
            job_id, state = job["id"], job["state"]
            if progress:
                progress(job)
            if state == "succeeded":
                return self.model(f"{job['model']['name']}@{job['model']['version']}")
            if state == "failed":
                raise JobError(f"Job {job_id} failed: {job['error']}", job)
            if state == "cancelled":
                raise JobError(f"Job {job_id} was cancelled.", job)
            if time.monotonic() >= deadline:
                raise JobError(
                    f"Job {job_id} is still {state} after {timeout:g} s. It was not cancelled.", job
                )

    def jobs(
        self, *, state: str | None = None, model: str | None = None, task: str | None = None
    ) -> list[Job]:
        return self._list("jobs", state=state, model=model, task=task)

    def job(self, job_id: str, *, wait: float = 0) -> Job:
        return cast(Job, self._call("GET", "jobs", job_id, query={"wait": wait}))

    def cancel(self, job_id: str) -> Job:
        return cast(Job, self._call("POST", "jobs", job_id, "cancel"))

    # Models

    def models(
        self, *, source: str | None = None, task: str | None = None, method: str | None = None
    ) -> list[ModelSummary]:
        return self._list("models", source=source, task=task, method=method)

    def model(self, name: str) -> Model:
        return cast(Model, self._call("GET", "models", name))

    def model_versions(self, name: str) -> list[ModelSummary]:
        return self._list("models", name, "versions")

    def held_out(self, model: str) -> list[HeldOutRow]:
        """Each labelled row of the model's task, as predicted without it."""
        return self._list("models", model, "held-out", limit=LONG_PAGE)

    def sites(self, model: str) -> list[Site]:
        """A fleet's sites with the model's held-out figures at each, the worst first."""
        return self._list("models", model, "sites", limit=LONG_PAGE)

    def set_model_alias(self, name: str, alias: str, version: int) -> None:
        self._call("PUT", "models", name, "aliases", alias, json={"version": version})

    def drop_model_alias(self, name: str, alias: str) -> None:
        self._call("DELETE", "models", name, "aliases", alias)

    def rollback(self, name: str, alias: str) -> int:
        """Move the alias back to where it last was, and give that version."""
        return cast(int, self._call("POST", "models", name, "aliases", alias, "rollback")["version"])

    def suggest(self, model: str, count: int) -> list[Value]:
        """The ids of the unlabelled rows of the model's task that are most worth labelling next."""
        answer = self._call("POST", "models", model, "suggestions", json={"count": count})
        return cast(list[Value], answer["ids"])

    def delete_model(self, name: str, *, force: bool = False) -> None:
        """A bare name deletes every version. One that an alias points at needs `force`."""
        self._call("DELETE", "models", name, query={"force": force})

    def export(
        self,
        model: str,
        *,
        format: Literal["safetensors", "onnx"] | None = None,
        level: float | None = None,
        extrapolate: bool = False,
    ) -> bytes:
        """A data-only file of a model that holds no source rows.

        Plain onnxruntime runs the ONNX one, whose intervals for a quantity have this `level`. It gives NaN
        for values that look like another unit or epoch, unless `extrapolate`.
        """
        query = {"format": format, "level": level, "extrapolate": extrapolate or None}
        return self._connection.send("GET", route("models", model, "export"), query=query).content

    def report(self, model: str) -> str:
        """The model's report, as a page of HTML."""
        return self._connection.send("GET", route("models", model, "report")).text

    # Retraining and webhooks

    def set_policy(self, name: str, *, retrain_after: int, alias: str, keep: int | None = None) -> Policy:
        """Retrain after so many new or changed labels, and move the alias if a comparison allows it.

        `keep` is how many of the policy's versions to retain, besides those that an alias needs.
        """
        policy = {"retrain_after": retrain_after, "alias": alias, "keep": keep}
        return cast(Policy, self._call("PUT", "models", name, "policy", json=policy))

    def policy(self, name: str) -> Policy:
        return cast(Policy, self._call("GET", "models", name, "policy"))

    def drop_policy(self, name: str) -> None:
        self._call("DELETE", "models", name, "policy")

    def add_webhook(self, url: str, events: Sequence[str]) -> Webhook:
        """The answer has the `secret` that signs the deliveries, which no other call shows."""
        return cast(Webhook, self._call("POST", "webhooks", json={"url": url, "events": list(events)}))

    def webhooks(self) -> list[Webhook]:
        return self._list("webhooks")

    def delete_webhook(self, id: str) -> None:
        self._call("DELETE", "webhooks", id)
