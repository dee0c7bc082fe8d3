"""Real `treegraft` processes on a scratch database."""

import json
import os
import re
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryFile, mkstemp

import httpx
import psutil

from benchmarks.faults.forks import Forked

# The first start after a change to core/ compiles its loops.
PATIENCE = 240

# With `pytest --postgres`, the server that holds every folder's database.
postgres = None


def wait_until(condition, seconds=PATIENCE):
    """The first truthy value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never came true."
        time.sleep(0.03)
    return value


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def sqlite_url(folder):
    return f"sqlite:///{Path(folder) / 'registry.db'}"


@cache
def database_url(folder):
    """The database that goes with a folder."""
    return postgres.new_database() if postgres else sqlite_url(folder)


def environment(folder, **settings):
    """`max_rows=5` becomes TREEGRAFT_MAX_ROWS=5. The database is the folder's, unless a setting names one."""
    # At a lower priority, jobs would wait for the other tests.
    usual = {"database_url": database_url(Path(folder)), "job_niceness": 0, "worker_idle_seconds": "inf"}
    settings = usual | settings
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("TREEGRAFT_")}
    return inherited | {f"TREEGRAFT_{name.upper()}": str(value) for name, value in settings.items()}


@dataclass
class Process:
    popen: Forked
    log_file: Path

    @property
    def log(self):
        return self.log_file.read_text()

    def logged(self, message):
        """The lines of the log that begin with this message."""
        lines = [json.loads(line) for line in self.log.splitlines(keepends=True) if line.endswith("}\n")]
        return [line for line in lines if line["message"].startswith(message)]

    def children(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def wait_for_log(self, pattern):
        def logged():
            assert self.popen.poll() is None, self.log
            return re.search(pattern, self.log)

        return wait_until(logged)


@dataclass
class Server(Process):
    folder: Path
    url: str
    http: httpx.Client


def run_to_end(folder, *arguments, **settings):
    with TemporaryFile("w+") as out, TemporaryFile("w+") as log:
        process = Forked(arguments, environment(folder, **settings), out.fileno(), log.fileno())
        try:
            status = process.wait(PATIENCE)
        finally:
            process.kill()
        out.seek(0)
        log.seek(0)
        return subprocess.CompletedProcess(arguments, status, out.read(), log.read())


@contextmanager
def run_command(folder, *arguments, **settings):
    """`treegraft ARGUMENTS`, until the block ends."""
    descriptor, log_file = mkstemp(".log", arguments[0], folder)
    popen = Forked(arguments, environment(folder, **settings), descriptor, descriptor)
    os.close(descriptor)
    try:
        yield Process(popen, Path(log_file))
    finally:
        popen.terminate()
        try:
            popen.wait(40)
        finally:
            popen.kill()


@contextmanager
def run_server(folder, *, worker=True, processes=1, **settings):
    """`treegraft serve` on a free port. Servers that are given one folder share its database."""
    flags = ["--processes", str(processes), "--worker" if worker else "--no-worker"]
    with run_command(folder, "serve", "--port", "0", *flags, **settings) as process:
        url = process.wait_for_log(r" at (http://[\d.]+:\d+)")[1]
        with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as http:
            http.get("/health/ready").raise_for_status()
            yield Server(process.popen, process.log_file, Path(folder), url, http)


@contextmanager
def run_worker(folder, **settings):
    with run_command(folder, "worker", **settings) as process:
        process.wait_for_log("is taking jobs")
        yield process
