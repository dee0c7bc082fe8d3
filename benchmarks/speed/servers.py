"""Treegraft, MLServer and BentoML as processes of their own, on loopback."""

import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import psutil

from app.platform.processes import module_command
from benchmarks.faults.postgres import free_port
from benchmarks.speed.problems import Problem, as_parquet
from treegraft_client import Client

_HOST = "127.0.0.1"
_START_SECONDS = 900  # The first start after an install compiles, perhaps on a busy machine.


@dataclass(frozen=True)
class Treegraft:
    url: str
    client: Client
    process: psutil.Process
    environment: dict[str, str]

    def upload(self, problem: Problem) -> None:
        """The task is named `task`, and its sources are tagged `large`."""
        for number, rows in enumerate(problem.sources):
            self.client.add_source(f"source-{number}", as_parquet(rows), label="label", tags=["large"])
        self.client.add_task("task", as_parquet(problem.task), label="label")

    def await_worker(self) -> None:
        """Run a small job on other data, so that no timed job waits for the worker to start."""
        self.client.train("warm", self.client.load_example()["task"], method="stdt")

    def training_peak(self) -> int:
        """Return the peak memory of the training process, in bytes."""
        (trainer,) = (
            p for p in self.process.children(recursive=True) if "app.worker.training_process" in p.cmdline()
        )
        return peak_bytes(trainer)

    def create_key(self) -> str:
        command = module_command("app", "keys", "create", "benchmark", "--role", "admin")
        return subprocess.check_output(
            command, env=self.environment, text=True, stderr=subprocess.DEVNULL
        ).strip()


def peak_bytes(process: psutil.Process) -> int:
    """Return its peak resident memory so far, as Linux records it."""
    return 1024 * int(Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()[0])


@contextmanager
def run_treegraft(*flags: str, beside: Treegraft | None = None) -> Iterator[Treegraft]:
    """Run `treegraft serve` on an empty SQLite database, or on that of the server that it is `beside`."""
    with TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if not name.startswith("TREEGRAFT_")}
        environment["TREEGRAFT_DATABASE_URL"] = f"sqlite:///{folder}/registry.db"
        environment["TREEGRAFT_WORKER_IDLE_SECONDS"] = "inf"  # so that no timed job starts a process
        environment = beside.environment if beside else environment
        url = f"http://{_HOST}:{(port := free_port())}"
        command = module_command("app", "serve", "--host", _HOST, "--port", str(port), *flags)
        with (
            serving(command, environment, Path(folder), f"{url}/health/ready") as process,
            Client(url) as client,
        ):
            yield Treegraft(url, client, process, environment)


@contextmanager
def run_mlserver(python: Path, model: Any, batches: Mapping[str, int]) -> Iterator[str]:
    """Yield its URL. It serves the model under each name, with that size of adaptive batch: 0 for none."""
    with TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        settings = {
            "host": _HOST,
            "http_port": port,
            "grpc_port": free_port(),
            "parallel_workers": 0,
            "debug": False,  # no line in the log for each request
            "metrics_endpoint": None,
            "gzip_enabled": False,
        }
        (folder / "settings.json").write_text(json.dumps(settings))
        for served, batch in batches.items():
            own = {
                "name": served,
                "implementation": "mlserver_sklearn.SKLearnModel",
                "parameters": {"uri": "model.pkl"},
                "max_batch_size": batch,
                "max_batch_time": 0.005 if batch else 0,
            }
            (folder / served).mkdir()
            (folder / served / "model.pkl").write_bytes(pickle.dumps(model))
            (folder / served / "model-settings.json").write_text(json.dumps(own))
        url, command = f"http://{_HOST}:{port}", [str(python.absolute().with_name("mlserver")), "start", "."]
        with serving(command, os.environ, folder, *(f"{url}/v2/models/{each}/ready" for each in batches)):
            yield url


@contextmanager
def run_bentoml(python: Path, model: Any) -> Iterator[str]:
    """Yield its URL. It serves the model at /batched and /unbatched."""
    with TemporaryDirectory() as name:
        folder, port = Path(name), free_port()
        (folder / "model.pkl").write_bytes(pickle.dumps(model))
        shutil.copy(Path(__file__).with_name("bento.py"), folder / "service.py")
        environment = os.environ | {"BENTOML_HOME": f"{name}/home", "BENTOML_DO_NOT_TRACK": "True"}
        command = [str(python.absolute().with_name("bentoml")), "serve", "service:Forest"]
        url = f"http://{_HOST}:{port}"
        with serving([*command, "--host", _HOST, "--port", str(port)], environment, folder, f"{url}/readyz"):
            yield url


@contextmanager
def serving(
    command: list[str], environment: Mapping[str, str], folder: Path, *probes: str
) -> Iterator[psutil.Process]:
    log, deadline = folder / "log", time.monotonic() + _START_SECONDS
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=environment, cwd=folder, stdout=output, stderr=output) as server,
    ):
        try:
            while not all(map(_answers, probes)):
                if server.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"`{' '.join(command)}` did not start:\n{log.read_text()}")
                time.sleep(0.2)
            yield psutil.Process(server.pid)
        finally:
            server.terminate()


def _answers(url: str) -> bool:
    with suppress(httpx.TransportError):
        return httpx.get(url, trust_env=False).is_success
    return False
