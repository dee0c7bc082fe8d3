"""The API processes and workers under test, each started again when it ends."""

import json
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from benchmarks.faults.forks import Forked
from benchmarks.faults.postgres import free_port

# Takeover comes sooner than by default, and training keeps its share of a machine that is never idle.
_SETTINGS = {
    "TREEGRAFT_WORKER_TIMEOUT_SECONDS": "2",
    "TREEGRAFT_WORKER_THREADS": "1",
    "TREEGRAFT_WORKER_IDLE_SECONDS": "inf",
    "TREEGRAFT_JOB_NICENESS": "0",
    "TREEGRAFT_RETRAIN_QUIET_SECONDS": "0.2",
    "TREEGRAFT_WEBHOOK_HOSTS": "127.0.0.1",
    "TREEGRAFT_WEBHOOK_TIMEOUT_SECONDS": "2",
}
_DOWN_SECONDS = 0.3


class Member:
    """One `treegraft` command. `lines` is its log across all its restarts."""

    def __init__(self, database_url: str, *arguments: str) -> None:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("TREEGRAFT_")}
        self._environment = inherited | _SETTINGS | {"TREEGRAFT_DATABASE_URL": database_url}
        self._arguments = arguments
        self._ending = False
        self._changing = threading.Lock()
        self.lines: list[dict[str, Any]] = []
        self._born: int | None = 0
        self._process, self._log = self._start()
        self._keeper = threading.Thread(target=self._keep, daemon=True)
        self._keeper.start()

    def said(self) -> list[str]:
        """Return the messages since its last start."""
        born = self._born
        return [] if born is None else [line["message"] for line in self.lines[born:]]

    def kill(self, *, with_children: bool = False) -> None:
        """A worker's children, if spared, must notice by themselves."""
        with self._changing, suppress(psutil.NoSuchProcess):
            self._born = None
            for process in [self._process, *(self._process.children() if with_children else [])]:
                process.kill()

    def end(self) -> None:
        self._ending = True
        self.kill()
        self._keeper.join()

    def _start(self) -> tuple[psutil.Process, int]:
        reading, writing = os.pipe()
        process = Forked(self._arguments, self._environment, writing, writing)
        os.close(writing)
        return psutil.Process(process.pid), reading

    def _keep(self) -> None:
        while True:
            with os.fdopen(self._log) as log:
                for line in log:
                    self.lines.append(_parse(line))
            time.sleep(_DOWN_SECONDS)
            with self._changing:
                if self._ending:
                    return
                self._born = len(self.lines)
                self._process, self._log = self._start()


def _parse(line: str) -> dict[str, Any]:
    try:
        return dict(json.loads(line))
    except ValueError:
        return {"message": line}


@dataclass(frozen=True)
class Fleet:
    urls: list[str]
    apis: list[Member]
    workers: list[Member]

    def log(self) -> list[dict[str, Any]]:
        return [line for member in self.apis + self.workers for line in member.lines]


@contextmanager
def run_fleet(database_url: str, logs: Path | None) -> Iterator[Fleet]:
    """Two of each, which start together on an empty database."""
    ports = [free_port(), free_port()]
    fleet = Fleet(
        [f"http://127.0.0.1:{port}" for port in ports],
        [Member(database_url, "serve", "--no-worker", "--port", str(port)) for port in ports],
        [Member(database_url, "worker") for _ in ports],
    )
    try:
        yield fleet
    finally:
        for member in fleet.apis + fleet.workers:
            member.end()
        if logs:
            lines = sorted(fleet.log(), key=lambda line: line.get("time", ""))
            logs.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
