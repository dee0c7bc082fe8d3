"""A scratch PostgreSQL server on loopback, which can be killed and frozen."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import psycopg

MISSING = "PostgreSQL is not installed: no initdb on the PATH or in /usr/lib/postgresql"


def find_programs() -> Path | None:
    """The folder that holds initdb, postgres and pg_dump."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).resolve().parent
    debian = Path("/usr/lib/postgresql").glob("*/bin/initdb")
    return max((path.parent for path in debian), key=lambda path: float(path.parent.name), default=None)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Postgres:
    def __init__(self, programs: Path, folder: Path, *options: str) -> None:
        self.programs = programs
        self._folder = folder
        self._address = f"postgresql://treegraft@127.0.0.1:{(port := free_port())}"
        self._options = [f"--port={port}", "--listen_addresses=127.0.0.1", "--unix_socket_directories="]
        self._options += options
        self._account: dict[str, Any] = {"cwd": folder}
        if os.geteuid() == 0:  # it refuses to run as root
            shutil.chown(folder, "nobody")
            self._account["user"] = "nobody"
        command = [f"{programs}/initdb", "-D", "data", "-U", "treegraft", "-E", "UTF8", "-A", "trust"]
        subprocess.run(
            [*command, "--no-locale", "--no-sync"], check=True, capture_output=True, **self._account
        )

    def new_database(self) -> str:
        """Return the URL of a new, empty database."""
        name = f"d{uuid.uuid4().hex}"
        with psycopg.connect(f"{self._address}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{self._address}/{name}"

    def start(self) -> None:
        """Returns once it takes connections. After a kill it refuses to start while old processes linger."""
        deadline = time.monotonic() + 120
        self._launch()
        while True:
            with suppress(psycopg.OperationalError):
                return psycopg.connect(f"{self._address}/postgres").close()
            if time.monotonic() > deadline:
                raise TimeoutError((self._folder / "log").read_text()[-2000:])
            time.sleep(0.05)
            if self._process.poll() is not None:
                self._launch()

    def stop(self) -> None:
        self._process.send_signal(signal.SIGINT)
        self._process.wait()

    def kill(self) -> None:
        _signal(self._freeze(), signal.SIGKILL)
        self._process.wait()

    @contextmanager
    def frozen(self) -> Iterator[None]:
        processes = self._freeze()
        try:
            yield
        finally:
            _signal(processes, signal.SIGCONT)

    def _launch(self) -> None:
        command = [f"{self.programs}/postgres", "-D", "data", *self._options]
        with (self._folder / "log").open("a") as log:
            self._process = subprocess.Popen(command, stdout=log, stderr=log, **self._account)

    def _freeze(self) -> list[psutil.Process]:
        """The parent first, so that it starts no child that would be missed."""
        parent = psutil.Process(self._process.pid)
        parent.suspend()
        _signal(children := parent.children(), signal.SIGSTOP)
        return [*children, parent]


def _signal(processes: list[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


@contextmanager
def run_postgres(*options: str) -> Iterator[Postgres]:
    if (programs := find_programs()) is None:
        raise FileNotFoundError(MISSING)
    with tempfile.TemporaryDirectory(prefix="treegraft-postgres-") as folder:
        server = Postgres(programs, Path(folder), *options)
        server.start()
        try:
            yield server
        finally:
            server.stop()
