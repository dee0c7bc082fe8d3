"""The client, with a method for each route of the service.

The command line is built from these methods. The first paragraph of a docstring is a command's help, and the
text in an `Annotated` type is an argument's.
"""

# Answers are parsed JSON, and each method's signature gives its type.
# mypy: no-warn-return-any

import json
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Self, Unpack
from urllib.parse import quote

from treegraft_client import answers, arguments
from treegraft_client.answers import Job, Json, Model, Source, Task, Value
from treegraft_client.connection import Connection, route
from treegraft_client.describing import read_exactly, surrogate_document
from treegraft_client.errors import BadArgument, JobError, ServiceError, Unreachable, UnsupportedModel
from treegraft_client.uploads import Table, body, is_file

Name = Annotated[str, "A name, of letters, digits, '.', '_' and '-'."]
Reference = Annotated[str, "NAME for the latest version, NAME@3 or NAME@ALIAS."]
JobId = Annotated[str, "A job's id, or `latest`."]
Force = Annotated[bool, "Delete it even if an alias points at it."]
DeleteModels = Annotated[bool | None, "Whether to delete the models that may contain what is erased."]
Timeout = Annotated[float | None, "Stop waiting after this many seconds. The job keeps running."]
Progress = Callable[[Job], None] | None

_LONG_PAGE = 1000
_LONG_POLL, _PROGRESS_POLL = 30.0, 0.25


class Client:
    """A connection to a Treegraft service. `url` and `key` default to TREEGRAFT_URL and TREEGRAFT_KEY."""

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
        """Add the penguin sources and task."""
        return self._call("POST", "examples", "penguins")

    def whoami(self) -> answers.Identity:
        """Show the key's owner and role."""
        return self._call("GET", "whoami")

    def audit(self, **filters: Unpack[arguments.EventFilter]) -> list[answers.Event]:
        """List who changed what, newest first. Only admins may."""
        return self._list("audit", **filters)

    # Sources

    def add_source(
        self,
        name: Name,
        data: Table | None = None,
        *,
        model: Any = None,
        check: Table | None = None,
        sample: Any = None,
        **options: Unpack[arguments.SourceOptions],
    ) -> Source:
        """Add a `model`, a table with its `label` or `prediction`, a `score`, or a `task`'s labelled rows.

        `model` is a file, a model document or a fitted object. An object is read exactly if possible, and
        checked on made-up rows. Otherwise it needs a `sample` of rows like those it was fitted on, and a
        surrogate is fitted on this machine. No row of the sample is sent.
        """

        def send(model: Any, check: Table | None) -> Source:
            return self._call("POST", "sources", **body({"name": name, **options}, data, model, check))

        if model is None or is_file(model) or isinstance(model, Mapping):
            if sample is not None:
                raise BadArgument("`sample` is for a fitted object. For a file, use `check` or `prediction`.")
            return send(model, check)
        columns = options.get("columns") if is_file(data) else options.pop("columns", None)
        if columns is not None:
            others = (*map(options.get, ("label", "id", "time")), *(options.get("ignore") or ()))
            columns = [column for column in columns if column not in others]
        try:
            document, rows = read_exactly(model, columns, options.get("missing_values"), check is None)
            return send(document, check if check is not None else rows or None)
        except (UnsupportedModel, ServiceError) as error:
            # The service refuses a document that fails its check, or is too large.
            refused = isinstance(error, UnsupportedModel) or (error.status in (413, 422) and check is None)
            if sample is None or not refused:
                raise
        return send(surrogate_document(model, sample, columns, options.get("classes")), None)

    def add_sources(
        self, name: Name, data: Table, *, split_by: str, **options: Unpack[arguments.SourceOptions]
    ) -> list[Source]:
        """Add a source for each value of the column `split_by`."""
        fields = {"name": name, "split_by": split_by, **options}
        return self._call("POST", "sources", **body(fields, data))["items"]

    def sources(self, **filters: Unpack[arguments.SourceFilter]) -> list[answers.SourceSummary]:
        """List the latest version of each source."""
        return self._list("sources", **filters)

    def source(self, name: Reference) -> Source:
        """Show a source and its features."""
        return self._call("GET", "sources", name)

    def source_versions(self, name: Name) -> list[answers.SourceSummary]:
        """List a source's versions."""
        return self._list("sources", name, "versions")

    def source_document(self, name: Reference) -> Json:
        """Download a source's model document."""
        return self._call("GET", "sources", name, "model")

    def set_source_alias(self, name: Name, alias: Name, version: int) -> None:
        """Point NAME@ALIAS at a version."""
        self._call("PUT", "sources", name, "aliases", alias, json={"version": version})

    def drop_source_alias(self, name: Name, alias: Name) -> None:
        """Remove an alias."""
        self._call("DELETE", "sources", name, "aliases", alias)

    def share_source(
        self,
        name: Name,
        *,
        use: Annotated[Sequence[str] | None, "The owners who may train on it; * is everyone."] = None,
        rows: Annotated[Sequence[str], "The owners who may also train on its rows."] = (),
        model: Annotated[Sequence[str], "The owners who may also download its model."] = (),
    ) -> answers.Sharing:
        """Set who may use a source. This replaces `rows` and `model`, and `use` if it is given."""
        lists = {"use": use, "rows": rows, "model": model}
        return self._call("PUT", "sources", name, "sharing", **body(lists))

    def source_sharing(self, name: Name) -> answers.Sharing:
        """Show who may use a source."""
        return self._call("GET", "sources", name, "sharing")

    def withdraw_source(self, name: Reference, *, models: DeleteModels = None) -> answers.Withdrawal:
        """Erase a source's rows, and keep its model. If models were trained on them, `models` is required."""
        return self._call("POST", "sources", name, "withdraw", query={"models": models})

    def delete_source(self, name: Reference, *, force: Force = False) -> None:
        """Delete a version or, given a bare name, every version."""
        self._call("DELETE", "sources", name, query={"force": force})

    # Tasks

    def add_task(
        self, name: Name, data: Table | None = None, **options: Unpack[arguments.TaskOptions]
    ) -> Task:
        """Add a task, with or without its first rows."""
        return self._call("POST", "tasks", **body({"name": name, **options}, data))

    def add_rows(self, task: Name, data: Table, **options: Unpack[arguments.TaskOptions]) -> Task:
        """Add rows to a task."""
        return self._call("POST", "tasks", task, "rows", **body(options, data))

    def replace_rows(self, task: Name, data: Table, **options: Unpack[arguments.TaskOptions]) -> Task:
        """Replace a task's rows."""
        return self._call("PUT", "tasks", task, "rows", **body(options, data))

    def rows(
        self, task: Name, *, labelled: Annotated[bool | None, "List only such rows."] = None
    ) -> list[answers.TaskRow]:
        """List a task's rows, with their ids."""
        return self._list("tasks", task, "rows", labelled=labelled, limit=_LONG_PAGE)

    def set_labels(
        self, task: Name, labels: Mapping[Any, Any], *, times: Any = None, extrapolate: bool | None = None
    ) -> Task:
        """Set or correct labels, given by id in a dictionary or a pandas series. None removes a label.

        For a time to an event, `times` gives the same rows' times in the same way.
        """
        rows = [{"id": row_id, "label": label} for row_id, label in labels.items()]
        if times is not None:
            if unlabelled := [row_id for row_id, _ in times.items() if row_id not in labels]:
                raise BadArgument(f"The row {unlabelled[0]!r} has a time but no label. Give both.")
            rows = [row | {"time": times.get(row["id"])} for row in rows]
        fields = {"labels": rows, "extrapolate": extrapolate}
        return self._call("PATCH", "tasks", task, "labels", **body(fields))

    def erase_row(self, task: Name, id: Value, *, models: DeleteModels = None) -> None:
        """Erase the row with this id. If models contain it, `models` is required."""
        # An id may hold any character. Dots are escaped too, or ".." would name the task.
        escaped = quote(str(id), safe="").replace(".", "%2E")
        self._connection.json("DELETE", f"{route('tasks', task, 'rows')}/{escaped}", query={"models": models})

    def tasks(self) -> list[answers.TaskSummary]:
        """List the tasks."""
        return self._list("tasks")

    def task(self, name: Name) -> Task:
        """Show a task and its features."""
        return self._call("GET", "tasks", name)

    def delete_task(self, name: Name) -> None:
        """Delete a task. Its models keep serving."""
        self._call("DELETE", "tasks", name)

    def score(self, task: Name, **selection: Unpack[arguments.ScoreOptions]) -> answers.Scores:
        """Rank the sources by their similarity to a task. With neither `sources` nor `tags`, it ranks all."""
        return self._call("POST", "tasks", task, "scores", reads=True, **body(selection))

    # Training

    def train(
        self,
        name: Name,
        task: Name,
        *,
        timeout: Timeout = None,
        progress: Progress = None,
        **selection: Unpack[arguments.TrainOptions],
    ) -> Model:
        """Submit a training job, wait for it, and return its model."""
        return self.wait(self.submit(name, task, **selection)["id"], timeout=timeout, progress=progress)

    def submit(self, name: Name, task: Name, **selection: Unpack[arguments.TrainOptions]) -> Job:
        """Queue a training job. With neither `sources` nor `tags`, it uses every source."""
        return self._call("POST", "models", **body({"name": name, "task": task, **selection}))

    def wait(self, job_id: JobId, *, timeout: Timeout = None, progress: Progress = None) -> Model:
        """Return a job's model. Raise JobError if the job ends without one, or outlasts `timeout`."""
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
                raise JobError(f"Job {job_id} is still {state} after {timeout:g} s, and will go on.", job)

    def jobs(self, **filters: Unpack[arguments.JobFilter]) -> list[Job]:
        """List the jobs, newest first."""
        return self._list("jobs", **filters)

    def job(self, job_id: JobId, *, wait: Annotated[float, "Seconds to wait for it to end."] = 0) -> Job:
        """Show a job."""
        return self._call("GET", "jobs", job_id, query={"wait": wait})

    def cancel(self, job_id: JobId) -> Job:
        """Cancel a job, unless it has ended."""
        return self._call("POST", "jobs", job_id, "cancel")

    # Models

    def models(self, **filters: Unpack[arguments.ModelFilter]) -> list[answers.ModelSummary]:
        """List the latest version of each model."""
        return self._list("models", **filters)

    def model(self, name: Reference) -> Model:
        """Show a model, its sources, and whether they helped."""
        return self._call("GET", "models", name)

    def model_versions(self, name: Name) -> list[answers.ModelSummary]:
        """List a model's versions."""
        return self._list("models", name, "versions")

    def held_out(self, model: Reference) -> list[answers.HeldOutRow]:
        """List the cross-validated prediction for each labelled row of a model's task."""
        return self._list("models", model, "held-out", limit=_LONG_PAGE)

    def sites(self, model: Reference) -> list[answers.Site]:
        """List a fleet's sites with the model's held-out figures at each, worst first."""
        return self._list("models", model, "sites", limit=_LONG_PAGE)

    def suggest(self, model: Reference, count: int) -> list[Value]:
        """List the ids of the task's unlabelled rows that are most worth labelling next."""
        return self._call("POST", "models", model, "suggestions", json={"count": count})["ids"]

    def set_model_alias(self, name: Name, alias: Name, version: int) -> None:
        """Point NAME@ALIAS at a version."""
        self._call("PUT", "models", name, "aliases", alias, json={"version": version})

    def drop_model_alias(self, name: Name, alias: Name) -> None:
        """Remove an alias."""
        self._call("DELETE", "models", name, "aliases", alias)

    def rollback(self, name: Name, alias: Name) -> int:
        """Move an alias back to its previous version, and return that version."""
        return self._call("POST", "models", name, "aliases", alias, "rollback")["version"]

    def export(self, model: Reference, **options: Unpack[arguments.ExportOptions]) -> bytes:
        """Download a model that holds no rows, as a data-only file."""
        return self._connection.send("GET", route("models", model, "export"), query=options).content

    def report(self, model: Reference) -> str:
        """Download a model's report, as one page of HTML."""
        return self._connection.send("GET", route("models", model, "report")).text

    def delete_model(self, name: Reference, *, force: Force = False) -> None:
        """Delete a version or, given a bare name, every version."""
        self._call("DELETE", "models", name, query={"force": force})

    # Predictions and validation

    def predict(
        self, model: Reference, data: Table, **options: Unpack[arguments.PredictOptions]
    ) -> answers.Predictions:
        """Predict a label and probabilities, or a value and its interval, for each row of a table."""
        return self._ask("models", model, "predict", data, options)

    def predict_csv(
        self, model: Reference, data: Table, **options: Unpack[arguments.PredictOptions]
    ) -> tuple[bytes, list[str]]:
        """Like `predict`, but return the content of a CSV file, and the warnings."""
        return self._download(route("models", model, "predict"), "text/csv", data, options)

    def predict_source(
        self, source: Reference, data: Table, **options: Unpack[arguments.SourcePredictOptions]
    ) -> answers.SourcePredictions:
        """Predict with a source as it is, for example to compare it with the model that was uploaded."""
        return self._ask("sources", source, "predict", data, options)

    def predict_source_csv(
        self, source: Reference, data: Table, **options: Unpack[arguments.SourcePredictOptions]
    ) -> tuple[bytes, list[str]]:
        """Like `predict_source`, but return the content of a CSV file, and the warnings."""
        return self._download(route("sources", source, "predict"), "text/csv", data, options)

    def explain(self, model: Reference, data: Table, **options: Unpack[arguments.ExplainOptions]) -> Json:
        """Give each source's and each feature's contribution to each row's prediction, as JSON."""
        return self._ask("models", model, "explain", data, options)

    def drift(
        self, model: Reference, data: Table, **options: Unpack[arguments.TableOptions]
    ) -> answers.Drift:
        """Find the columns of a table that differ from those that a model was trained on."""
        return self._ask("models", model, "drift", data, options)

    def evaluate(
        self, model: Reference, data: Table, **options: Unpack[arguments.EvaluateOptions]
    ) -> answers.Evaluation:
        """Validate a model on a labelled table, leaving out any rows that it was trained on."""
        return self._ask("models", model, "evaluate", data, options)

    def evaluate_source(
        self, source: Reference, data: Table, **options: Unpack[arguments.EvaluateOptions]
    ) -> answers.Evaluation:
        """Validate a source, as it is, on a labelled table."""
        return self._ask("sources", source, "evaluate", data, options)

    def validation_report(
        self, model: Reference, data: Table, **options: Unpack[arguments.EvaluateOptions]
    ) -> str:
        """Like `evaluate`, but return one page of HTML. Save it as UTF-8."""
        return self._download(route("models", model, "evaluate"), "text/html", data, options)[0].decode()

    def source_validation_report(
        self, source: Reference, data: Table, **options: Unpack[arguments.EvaluateOptions]
    ) -> str:
        """Like `evaluate_source`, but return one page of HTML. Save it as UTF-8."""
        return self._download(route("sources", source, "evaluate"), "text/html", data, options)[0].decode()

    # Retraining and webhooks

    def set_policy(
        self,
        name: Name,
        *,
        retrain_after: Annotated[int, "Retrain once this many labels are new or changed."],
        **options: Unpack[arguments.PolicyOptions],
    ) -> answers.Policy:
        """Retrain a model as labels arrive, and move an alias to each version that passes a comparison."""
        return self._call(
            "PUT", "models", name, "policy", **body({"retrain_after": retrain_after, **options})
        )

    def policy(self, name: Name) -> answers.Policy:
        """Show a model's policy, and how many labels are new."""
        return self._call("GET", "models", name, "policy")

    def drop_policy(self, name: Name) -> None:
        """Stop retraining a model."""
        self._call("DELETE", "models", name, "policy")

    def add_webhook(self, url: str, events: Sequence[str]) -> answers.Webhook:
        """Add a webhook. Only this answer has the `secret` that signs its deliveries."""
        return self._call("POST", "webhooks", json={"url": url, "events": list(events)})

    def webhooks(self) -> list[answers.Webhook]:
        """List the webhooks, with the state of their deliveries."""
        return self._list("webhooks")

    def delete_webhook(self, id: str) -> None:
        """Delete the webhook with this id, and its pending events."""
        self._call("DELETE", "webhooks", id)

    def _call(self, method: str, *path: str, **request: Any) -> Any:
        return self._connection.json(method, route(*path), **request)

    def _ask(self, kind: str, name: str, action: str, data: Table, options: Mapping[str, Any]) -> Any:
        """Send a table to a route that changes nothing."""
        return self._call("POST", kind, name, action, reads=True, **body(options, data))

    def _download(self, path: str, accept: str, data: Table, options: Any) -> tuple[bytes, list[str]]:
        """Like `_ask`, but return the content in another format, and the warnings."""
        answer = self._connection.send(
            "POST", path, reads=True, headers={"Accept": accept}, **body(options, data)
        )
        return answer.content, json.loads(answer.headers.get("Treegraft-Warnings", "[]"))

    def _list(self, *path: str, **query: Any) -> list[Any]:
        """Fetch every page."""
        items: list[Any] = []
        while True:
            page = self._call("GET", *path, query=query)
            items += page["items"]
            if page["next"] is None:
                return items
            query["cursor"] = page["next"]
