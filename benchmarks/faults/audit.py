"""Compare what the callers were told with what the service holds afterwards."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import httpx

from benchmarks.faults.load import Ledger, versions_due

Job = dict[str, Any]


def listed(http: httpx.Client, path: str, **query: str) -> Iterator[Any]:
    while True:
        page = http.get(path, params=query).raise_for_status().json()
        yield from page["items"]
        if not page["next"]:
            return
        query["cursor"] = page["next"]


def lost_writes(http: httpx.Client, ledger: Ledger, jobs: dict[str, Job]) -> Iterator[str]:
    for name, count in ledger.sources.items():
        if http.get(f"/v1/sources/{name}").json().get("rows") != count:
            yield f"The source {name} is lost."
    for name in ledger.deleted_sources:
        if http.get(f"/v1/sources/{name}").status_code != 404:
            yield f"The deleted source {name} is back."
    for reference in ledger.aliases:
        if http.get(f"/v1/sources/{reference}").status_code != 200:
            yield f"The alias {reference} is lost."
    rows = {row["id"]: row for row in listed(http, f"/v1/tasks/{ledger.task}/rows")}
    if missing := Counter(ledger.task_values) - Counter(row["values"]["x"] for row in rows.values()):
        yield f"The task {ledger.task} has lost {missing.total()} rows."
    labels = {key: row["label"] for key, row in rows.items()}
    for key, _ in ledger.labels.items() - labels.items():
        yield f"The row {key} of {ledger.task} has lost its label."
    for key in rows.keys() & ledger.erased_rows:
        yield f"The erased row {key} of {ledger.task} is back."
    task = http.get(f"/v1/tasks/{ledger.task}").json()
    if Counter(labels.values()) != dict(zip(task["classes"], task["class_counts"], strict=True)):
        yield f"The counts of the task {ledger.task} disagree with its rows."
    for job in set(ledger.jobs) - jobs.keys():
        yield f"The job {job} is lost."
    for job in ledger.cancelled_jobs:
        if job in jobs and jobs[job]["state"] != "cancelled":
            yield f"The cancelled job {job} is {jobs[job]['state']}."
    published = {job["model"]["name"] for job in jobs.values() if job["state"] == "succeeded"}
    for name in set(ledger.models) - published:
        yield f"The model {name}, which has served, is lost."
    yield from ledger.refusals


def unsound_jobs(http: httpx.Client, jobs: dict[str, Job], log: list[dict[str, Any]]) -> Iterator[str]:
    """A job may fail only by losing its worker on every try."""
    successes = Counter(line["job"] for line in log if line["message"] == "A job succeeded")
    for key, job in jobs.items():
        if job["state"] in ("queued", "running"):
            yield f"The job {key} never ended."
        if job["state"] == "failed" and "worker died" not in job["error"]:
            yield f"The job {key} failed: {job['error']}"
        model = f"/v1/models/{job['model']['name']}"
        versions = http.get(f"{model}/versions?limit=1000").json()
        published = [one["job"] for one in versions.get("items", []) if one["job"] == key]
        if published != [key] * (job["state"] == "succeeded") or successes[key] > 1:
            yield f"The {job['state']} job {key} published {max(len(published), successes[key])} times."
        if published and not http.post(f"{model}/predict", json={"rows": [{"x": 0.5, "z": 1}]}).is_success:
            yield f"The model of the job {key} does not serve."


def lost_retrainings(http: httpx.Client, ledger: Ledger, jobs: dict[str, Job]) -> Iterator[str]:
    """Each batch of labels has one job, and the alias is where the last promotion put it."""
    name = ledger.retrained
    due = versions_due(http.get(f"/v1/tasks/{name}").json())
    own = [job for job in jobs.values() if job["model"]["name"] == name]
    if due <= ledger.label_batches:
        yield f"The task {name} has lost labels."
    if len(own) != due:
        yield f"The model {name} has {len(own)} jobs for {due} batches of labels."
    judged = {job["model"]["version"]: job["promotion"] for job in own if job["state"] == "succeeded"}
    if any(version > 1 and promotion is None for version, promotion in judged.items()):
        yield f"A retraining of {name} has no promotion."
    promoted = [version for version, promotion in judged.items() if promotion and promotion["promoted"]]
    if http.get(f"/v1/models/{name}@live").json().get("version") != max(promoted, default=None):
        yield f"{name}@live is not the version that was last promoted."


def lost_events(
    jobs: dict[str, Job], moves: list[dict[str, Any]], events: list[dict[str, Any]]
) -> Iterator[str]:
    """One event for each ended job and each of the audit log's `moves` of an alias, and no other."""
    due = Counter(f"job.{job['state']} {key}" for key, job in jobs.items() if job["finished_at"])
    due.update(
        "alias.moved {name}@{alias} {version}".format(name=one["name"], **one["details"]) for one in moves
    )
    taken = Counter(
        f"{event['type']} "
        + ("{id}" if "id" in event["data"] else "{name}@{alias} {version}").format(**event["data"])
        for event in events
    )
    yield from (f"The event {event} was not delivered." for event in due - taken)
    yield from (
        f"The event {event} was delivered, and reports nothing that happened." for event in taken - due
    )
