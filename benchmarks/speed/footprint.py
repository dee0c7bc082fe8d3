"""Measure the CPU time that the service takes to start, and the memory that it holds when idle.

Run `python -m benchmarks.speed.footprint [PROGRAM ...]`. Each program is a `treegraft` command, such as that
of an earlier release. The default is the one installed here.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import psutil

from benchmarks.faults.postgres import free_port
from benchmarks.papers.tables import markdown
from benchmarks.speed.run import say
from benchmarks.speed.servers import serving

HEADER = ["Program", "Step", "Answered in", "CPU time until idle", "Processes", "RSS", "PSS"]

_PENGUINS = Path(__file__).parents[2] / "app" / "examples" / "penguins.csv"
_QUIET_SECONDS, _QUIET_SHARE = 4, 0.05  # A service is idle once it uses less of a core for this long.
_PAUSE_SECONDS = 45  # Long enough for helper processes to end.


def measure(program: str) -> Iterator[list[str]]:
    """A first start has an empty cache of compiled loops. A later one finds what the first left there."""
    with TemporaryDirectory() as cache, TemporaryDirectory() as demo_cache:
        yield from _run(program, "serve", "first start", cache)
        yield from _run(program, "serve", "later start", cache)
        yield from _run(program, "demo", "first start", demo_cache)


def _run(program: str, command: str, start: str, cache: str) -> Iterator[list[str]]:
    with TemporaryDirectory() as folder:
        port, began = free_port(), time.perf_counter()
        url = f"http://127.0.0.1:{port}"
        environment = os.environ | {
            "NUMBA_CACHE_DIR": cache,
            "TREEGRAFT_DATABASE_URL": f"sqlite:///{folder}/db",
        }
        arguments = [program, command, "--port", str(port)]
        with serving(arguments, environment, Path(folder), f"{url}/health/ready") as server:
            figures = partial(_figures, server)
            yield [f"`{command}`, {start}", *figures(time.perf_counter() - began, 0)]
            if command == "serve":
                used, began = _cpu_seconds(server), time.perf_counter()
                _train_and_predict(url)
                yield ["then upload, train and predict", *figures(time.perf_counter() - began, used)]
            time.sleep(_PAUSE_SECONDS)
            yield [f"{_PAUSE_SECONDS} s later", "", "", *_memory(server)]


def _train_and_predict(url: str) -> None:
    """By plain HTTP, which every release answers."""
    header, *lines = _PENGUINS.read_bytes().splitlines(keepends=True)
    with httpx.Client(base_url=f"{url}/v1", timeout=900, trust_env=False) as http:
        for kind, rows in (("sources", lines[::2]), ("tasks", lines[1::10])):
            fields = {"name": kind, "label": "species"}
            http.post(kind, data=fields, files={"data": header + b"".join(rows)}).raise_for_status()
        job = http.post("models", json={"name": "model", "task": "tasks"}).raise_for_status().json()
        while job["state"] in ("queued", "running"):
            job = http.get(f"jobs/{job['id']}", params={"wait": 30}).raise_for_status().json()
        http.post("models/model/predict", files={"data": header + b"".join(lines)}).raise_for_status()


def _figures(server: psutil.Process, waited: float, used_before: float) -> list[str]:
    """Wait until the service is idle."""
    earlier, used = -1.0, _cpu_seconds(server)
    while used - earlier > _QUIET_SECONDS * _QUIET_SHARE or "running" in _each(server, "status"):
        time.sleep(_QUIET_SECONDS)
        earlier, used = used, _cpu_seconds(server)
    return [f"{waited:.1f} s", f"{used - used_before:.1f} s", *_memory(server)]


def _cpu_seconds(server: psutil.Process) -> float:
    """Of all its processes, including those that have ended."""
    return sum(t.user + t.system + t.children_user + t.children_system for t in _each(server, "cpu_times"))


def _memory(server: psutil.Process) -> list[str]:
    """RSS counts a shared library once in each process, and PSS divides it among them."""
    sizes = _each(server, "memory_full_info")
    return [
        str(len(sizes)),
        *(f"{sum(getattr(s, kind) for s in sizes) / 1e6:.0f} MB" for kind in ("rss", "pss")),
    ]


def _each(server: psutil.Process, question: str) -> list[Any]:
    answers = []
    for process in (server, *server.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            answers.append(getattr(process, question)())
    return answers


if __name__ == "__main__":
    table = []
    for given in sys.argv[1:] or [str(Path(sys.executable).with_name("treegraft"))]:
        for cells in measure(str(Path(given).absolute())):
            table.append([given, *cells])
            say(" | ".join(table[-1]))
    print(markdown(HEADER, table), end="")
