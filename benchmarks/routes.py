"""Time every route through plain HTTP, the client and the command line, on a small and a large table.

Run `python -m benchmarks.routes`. Plain HTTP and the command line send a CSV file, and the client a pandas
data frame. Each time is the least of a few runs. `--cpu` counts the CPU time of the caller and the service,
in steps of 10 ms, for a machine that is busy with other work.
"""

import argparse
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import pandas as pd
import psutil

from app.platform.processes import module_command
from benchmarks.faults.postgres import free_port
from benchmarks.speed.servers import serving
from treegraft_client import Client, ServiceError

FEATURES = [f"x{number}" for number in range(12)]
LABELS = 300  # of a task. Its other rows have none.
SOURCE: dict[str, Any] = {"label": "y", "ignore": ["id", "site"]}
TASK: dict[str, Any] = {"label": "y", "id": "id", "site": "site"}
_SOURCE_FLAGS, _TASK_FLAGS = "--label y --ignore id,site", "--label y --id id --site site"
_CPU_STEP = 0.01
_QUICK = {"evaluate": False}
_EVENTS = ["job.failed"]  # No job fails, so nothing is delivered.


class Bench:
    """A service with a source, a task and a model named `main`. Writes go to things named `spare`."""

    def __init__(self, url: str, folder: Path, size: int) -> None:
        self.url, self.folder, self.client = url, folder, Client(url)
        self.http = httpx.Client(base_url=url, timeout=600, trust_env=False)
        self.rows, self.task = make_table(size, 0), make_table(size, 1)
        self.task.loc[LABELS:, "y"] = None
        self.rows.to_csv(folder / "rows.csv", index=False)
        self.few = self.rows[: 1 + size // 400]  # The service explains only some hundred rows at once.
        self.few.to_csv(folder / "few.csv", index=False)
        self.task.to_csv(folder / "task.csv", index=False)
        self.client.add_source("main", make_table(size, 2), keep_data=False, learner="forest", **SOURCE)
        self.client.add_task("main", self.task, **TASK)
        self.client.train("main", "main", sources=["main"])
        self.id = ""  # of the job, row or webhook that the route is about

    def prepare(self, needs: str) -> None:
        for need in needs.split():
            getattr(self, need)()

    def no_task(self) -> None:
        with suppress(ServiceError):
            self.client.delete_task("spare")

    def spare_task(self) -> None:
        self.no_task()
        self.client.add_task("spare", self.task, **TASK)
        self.id = "1-0"

    def spare_source(self) -> None:
        self.client.add_source("spare", self.rows, **SOURCE)

    def spare_model(self) -> None:
        self.client.train("spare", "main", sources=["main"], params=_QUICK)

    def aliases(self) -> None:
        self.client.set_source_alias("main", "live", 1)
        self.client.set_model_alias("main", "live", 1)

    def moved_alias(self) -> None:
        while len(versions := self.client.model_versions("spare")) < 2:
            self.spare_model()
        for model in versions[:2]:
            self.client.set_model_alias("spare", "live", model["version"])

    def policy(self) -> None:
        self.client.set_policy("main", retrain_after=1000)

    def job(self) -> None:
        self.id = self.client.job("latest")["id"]

    def webhook(self) -> None:
        self.id = self.client.add_webhook(self.url, _EVENTS)["id"]


def make_table(size: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    x = random.normal(size=(size, len(FEATURES))).round(4)
    y = np.where(x[:, 0] + x[:, 1] * x[:, 2] + random.normal(size=size) > 0, "yes", "no")
    ids, sites = [f"{seed}-{row}" for row in range(size)], random.choice(list("abcde"), size)
    return pd.DataFrame(x, columns=FEATURES).assign(id=ids, site=sites, y=y)


@dataclass(frozen=True)
class Route:
    """How to call a route through the client and the command line, if they can, and by plain HTTP."""

    call: Callable[[Client, Bench], object] | None = None
    command: str | None = None
    fields: dict[str, Any] | Callable[[Bench], dict[str, Any]] | None = None
    file: str | None = None  # the table that is sent with the fields
    query: dict[str, Any] = field(default_factory=dict)
    name: str = "main"
    needs: str = ""  # the methods of `Bench` that prepare each run
    grows: bool = True  # whether the size of the table can matter


def _fixed(*arguments: Any, **more: Any) -> Route:
    return replace(Route(*arguments, **more), grows=False)


def _reads(method: str, command: str) -> Route:
    """A route that takes the name `main`, and nothing else."""
    return Route(lambda client, _: getattr(client, method)("main"), f"{command} main")


def _lists(method: str, command: str) -> Route:
    return _fixed(lambda client, _: getattr(client, method)(), command)


def _asks(method: str, command: str, **fields: str) -> Route:
    """A route that takes the name `main` and a table, and changes nothing."""
    flags = "".join(f" --{key} {value}" for key, value in fields.items())
    return Route(
        lambda client, bench: getattr(client, method)("main", bench.rows, **fields),
        f"{command} main rows.csv{flags}",
        fields,
        "rows.csv",
    )


def _on_spare(call: Callable[[Client, Bench], object], command: str, needs: str, **more: Any) -> Route:
    return Route(call, command, name="spare", needs=needs, **more)


def _tensors(bench: Bench) -> dict[str, Any]:
    kinds, shape = dict.fromkeys(FEATURES, "FP64") | {"site": "BYTES"}, [len(bench.rows)]
    columns = [{"name": name, "datatype": kind, "shape": shape} for name, kind in kinds.items()]
    return {"inputs": [column | {"data": bench.rows[column["name"]].tolist()} for column in columns]}


_PAGES = {"limit": 1000}
ROUTES = {
    "add_source": Route(
        lambda c, b: c.add_source("spare", b.rows, **SOURCE),
        f"sources add spare rows.csv {_SOURCE_FLAGS}",
        {"name": "spare", **SOURCE},
        "rows.csv",
    ),
    "list_sources": _lists("sources", "sources list"),
    "get_source": _reads("source", "sources show"),
    "get_tree_document": _reads("source_document", "sources export"),
    "list_source_versions": _reads("source_versions", "sources versions"),
    "get_sharing": _reads("source_sharing", "sources sharing"),
    "set_sharing": _fixed(lambda c, _: c.share_source("main"), "sources share main", {}),
    "set_source_alias": _fixed(
        lambda c, _: c.set_source_alias("main", "live", 1), "sources alias main live 1", {"version": 1}
    ),
    "drop_source_alias": _fixed(
        lambda c, _: c.drop_source_alias("main", "live"), "sources unalias main live", needs="aliases"
    ),
    "predict_with_source": _asks("predict_source", "sources predict"),
    "evaluate_source": _asks("evaluate_source", "sources evaluate", label="y"),
    "withdraw_source": _on_spare(
        lambda c, _: c.withdraw_source("spare"), "sources withdraw spare", "spare_source"
    ),
    "delete_source": _on_spare(lambda c, _: c.delete_source("spare"), "sources delete spare", "spare_source"),
    "add_task": _on_spare(
        lambda c, b: c.add_task("spare", b.task, **TASK),
        f"tasks add spare task.csv {_TASK_FLAGS}",
        "no_task",
        fields={"name": "spare", **TASK},
        file="task.csv",
    ),
    "add_rows": _on_spare(
        lambda c, b: c.add_rows("spare", b.rows),
        "tasks add-rows spare rows.csv",
        "spare_task",
        file="rows.csv",
    ),
    "replace_rows": _on_spare(
        lambda c, b: c.replace_rows("spare", b.rows),
        "tasks replace-rows spare rows.csv",
        "spare_task",
        file="rows.csv",
    ),
    "set_labels": _on_spare(
        lambda c, b: c.set_labels("spare", {b.id: None}),
        "tasks label spare {id}=",
        "spare_task",
        fields={"labels": [{"id": "1-0", "label": None}]},
    ),
    "erase_row": _on_spare(
        lambda c, b: c.erase_row("spare", b.id), "tasks erase-row spare {id}", "spare_task"
    ),
    "delete_task": _on_spare(lambda c, _: c.delete_task("spare"), "tasks delete spare", "spare_task"),
    "list_tasks": _lists("tasks", "tasks list"),
    "get_task": _reads("task", "tasks show"),
    "list_rows": Route(lambda c, _: c.rows("main"), "tasks rows main", query=_PAGES),
    "score_task": Route(lambda c, _: c.score("main"), "score main", {}),
    "train_model": Route(
        lambda c, _: c.train("spare", "main", params=_QUICK),
        "train spare --task main -p evaluate=false",
        {"name": "spare", "task": "main", "params": _QUICK},
        query={"wait": 600},
    ),
    "list_jobs": _lists("jobs", "jobs list"),
    "get_job": _fixed(lambda c, b: c.job(b.id), "jobs show {id}", needs="job"),
    "cancel_job": _fixed(lambda c, b: c.cancel(b.id), "jobs cancel {id}", needs="job"),
    "list_models": _lists("models", "models list"),
    "get_model": _reads("model", "models show"),
    "list_model_versions": _reads("model_versions", "models versions"),
    "get_held_out": Route(lambda c, _: c.held_out("main"), "models held-out main", query=_PAGES),
    "get_sites": _reads("sites", "models sites"),
    "report": _reads("report", "models report"),
    "export_model": Route(lambda c, _: c.export("main"), "models export main -o exported"),
    "suggest": Route(lambda c, _: c.suggest("main", 10), "models suggest main", {"count": 10}),
    "predict": _asks("predict", "predict"),
    "evaluate_model": _asks("evaluate", "evaluate"),
    "explain": Route(lambda c, b: c.explain("main", b.few), "explain main few.csv", file="few.csv"),
    "check_for_drift": _asks("drift", "drift"),
    "set_model_alias": _fixed(
        lambda c, _: c.set_model_alias("main", "live", 1), "models alias main live 1", {"version": 1}
    ),
    "drop_model_alias": _fixed(
        lambda c, _: c.drop_model_alias("main", "live"), "models unalias main live", needs="aliases"
    ),
    "roll_back": _on_spare(
        lambda c, _: c.rollback("spare", "live"), "models rollback spare live", "moved_alias", grows=False
    ),
    "delete_model": _on_spare(
        lambda c, _: c.delete_model("spare", force=True),
        "models delete spare --force",
        "spare_model",
        query={"force": True},
    ),
    "set_policy": Route(
        lambda c, _: c.set_policy("main", retrain_after=1000),
        "models set-policy main --retrain-after 1000",
        {"retrain_after": 1000},
    ),
    "get_policy": Route(lambda c, _: c.policy("main"), "models policy main", needs="policy"),
    "drop_policy": _fixed(lambda c, _: c.drop_policy("main"), "models drop-policy main", needs="policy"),
    "add_webhook": _fixed(
        lambda c, b: c.add_webhook(b.url, _EVENTS),
        "webhooks add {url} --events job.failed",
        lambda b: {"url": b.url, "events": _EVENTS},
    ),
    "list_webhooks": _lists("webhooks", "webhooks list"),
    "get_webhook": _fixed(needs="webhook"),
    "delete_webhook": _fixed(lambda c, b: c.delete_webhook(b.id), "webhooks delete {id}", needs="webhook"),
    "whoami": _lists("whoami", "whoami"),
    "list_events": _lists("audit", "audit"),
    "load_penguins": _fixed(lambda c, _: c.load_example()),
    "ready": _fixed(lambda c, _: c.is_ready()),
    "v2_infer": Route(fields=_tensors),
    "v2_infer_by_version": Route(fields=_tensors),
    **dict.fromkeys(("live", "metrics", "v2_server_metadata", "v2_server_live", "v2_server_ready"), _fixed()),
    **dict.fromkeys(("v2_model_metadata", "v2_model_metadata_by_version"), _fixed()),
    **dict.fromkeys(("v2_model_ready", "v2_model_ready_by_version"), _fixed()),
}


def operations(document: dict[str, Any]) -> dict[str, tuple[str, str]]:
    """Return each route's method and path, by its id. Fail unless `ROUTES` has exactly these ids."""
    paths = document["paths"].items()
    found = {one["operationId"]: (method.upper(), path) for path, at in paths for method, one in at.items()}
    if unmatched := found.keys() ^ ROUTES.keys():
        raise SystemExit(f"ROUTES and the OpenAPI document differ in {', '.join(sorted(unmatched))}.")
    return found


def by_http(bench: Bench, route: Route, method: str, path: str) -> None:
    """Parse the answer and fetch every page, as the client does."""
    path, query = path.format(name=route.name, alias="live", id=bench.id, version=1), route.query
    fields = route.fields(bench) if callable(route.fields) else route.fields
    body: dict[str, Any] = {"json": fields}
    if route.file:
        body = {"data": fields, "files": {"data": (bench.folder / route.file).read_bytes()}}
    while True:
        response = bench.http.request(method, path, params=query, **body)
        if not response.is_success:
            raise SystemExit(f"{method} {path} failed: {response.text}")
        answer = response.json() if response.content.startswith(b"{") else {}
        if not answer.get("next"):
            return
        query = query | {"cursor": answer["next"]}


def by_command(bench: Bench, command: str) -> None:
    arguments = module_command("app", *command.format(id=bench.id, url=bench.url).split(), "--url", bench.url)
    if (done := subprocess.run(arguments, cwd=bench.folder, capture_output=True, text=True)).returncode:
        raise SystemExit(f"`treegraft {command}` failed: {done.stderr}")


def cpu_seconds() -> float:
    """Of this process and all that it has started."""
    seconds = 0.0
    for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds


def compare(bench: Bench, route: Route, where: tuple[str, str], clock: Callable[[], float]) -> list[str]:
    def least(run: Callable[[], object], repeats: int) -> float:
        times = []
        for _ in range(repeats):
            bench.prepare(route.needs)
            start = clock()
            run()
            times.append(clock() - start)
        return max(min(times), _CPU_STEP if clock is cpu_seconds else 0)

    call, command = route.call, route.command
    plain = least(lambda: by_http(bench, route, *where), 3)
    client = least(lambda: call(bench.client, bench), 3) if call else None
    line = least(lambda: by_command(bench, command), 1) if command else None
    others = (f"{1000 * one:.1f} ms, {one / plain:.2f}×" if one else "" for one in (client, line))
    rows = len(bench.few if route.file == "few.csv" else bench.rows)
    return [f"`{' '.join(where)}`", f"{rows:,}", f"{1000 * plain:.1f} ms", *others]


def measure(size: int, is_large: bool, clock: Callable[[], float]) -> Iterator[list[str]]:
    with TemporaryDirectory() as folder:
        url = f"http://127.0.0.1:{(port := free_port())}"
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TREEGRAFT_")}
        environment["TREEGRAFT_DATABASE_URL"] = f"sqlite:///{folder}/registry.db"
        environment |= {"TREEGRAFT_WEBHOOK_HOSTS": "127.0.0.1", "TREEGRAFT_WORKER_IDLE_SECONDS": "inf"}
        command = module_command("app", "serve", "--port", str(port))
        with serving(command, environment, Path(folder), f"{url}/health/ready"):
            bench = Bench(url, Path(folder), size)
            places = operations(bench.http.get("/openapi.json").json())
            for key, route in ROUTES.items():
                if route.grows or not is_large:
                    yield compare(bench, route, places[key], clock)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 20_000], help="The tables' sizes.")
    parser.add_argument("--cpu", action="store_true", help="Measure CPU time instead of elapsed time.")
    given = parser.parse_args()
    clock = cpu_seconds if given.cpu else time.perf_counter
    print("| Route | Rows | Plain HTTP | Client | Command line |\n|---|---|---|---|---|")
    for size in given.rows:
        for cells in measure(size, size > min(given.rows), clock):
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
