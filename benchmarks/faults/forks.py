"""Starting `treegraft` in a moment, by forking a process that has imported it and loaded its compiled loops.

That loading takes seconds in every new process, which would be most of a fault run or of the tests.
The processes and their pipes are otherwise as usual, and a helper that is replaced starts afresh.
"""

import gc
import json
import multiprocessing
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

from app.platform import processes
from app.platform.processes import start_helper as start_afresh
from core.numerics.threads import limit_threads, usable_cores

_SPARE_DESCRIPTOR = 1023  # above all that a forked helper inherits
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["benchmarks.faults.template"])


class Forked:
    """`treegraft ARGUMENTS`, writing to the descriptors `out` and `log`. It has the methods of a Popen."""

    def __init__(self, arguments: Sequence[str], environment: Mapping[str, str], out: int, log: int) -> None:
        # A Connection is the way to pass a descriptor on.
        with Connection(os.dup(out)) as first, Connection(os.dup(log)) as second:
            given = list(arguments), dict(environment), [first, second]
            self._process = _FORKS.Process(target=_begin, args=given)
            self._process.start()
        assert self._process.pid
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self, seconds: float) -> int:
        self._process.join(seconds)
        if (status := self.poll()) is None:
            raise subprocess.TimeoutExpired("treegraft", seconds)
        return status

    def send_signal(self, number: signal.Signals) -> None:
        os.kill(self.pid, number)


def _begin(arguments: list[str], environment: dict[str, str], outputs: list[Connection]) -> None:
    for descriptor, output in enumerate(outputs, 1):
        with output:
            os.dup2(output.fileno(), descriptor)
    _run("app", arguments, environment)


def _run(module: str, arguments: list[str], environment: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = None
    if {"worker", "--worker"} & set(arguments):
        _fork_first_helper()
    limit_threads(usable_cores())
    sys.argv[1:] = arguments
    runpy.run_module(module, run_name="__main__")


def _fork_first_helper() -> None:
    """Now, since neither a thread nor an open SQLite file survives a fork. It waits for its command."""
    from app.worker import pool

    sender, receiver = socket.socketpair()
    with receiver:
        awaiting = partial(_await_command, receiver.fileno())
        spares = [start_afresh([sys.executable], stdout=subprocess.PIPE, preexec_fn=awaiting)]

    def start_helper(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
        if not spares:
            return start_afresh(command, **options)
        passed = options.get("pass_fds", ())
        order = command[command.index("-m") + 1 :], options.get("env", dict(os.environ)), passed
        with sender:
            socket.send_fds(sender, [b"."], passed)
        assert spares[0].stdin
        spares[0].stdin.write(json.dumps(order).encode() + b"\n")
        return spares.pop()

    for module in (processes, pool):
        vars(module)["start_helper"] = start_helper


def _await_command(receiver: int) -> None:
    """Takes the place of the program that Popen is about to execute, and so never returns."""
    try:
        os.dup2(receiver, _SPARE_DESCRIPTOR)
        os.closerange(3, _SPARE_DESCRIPTOR)
        gc.enable()
        sys.stdin = os.fdopen(0, "rb", buffering=0, closefd=False)
        if order := sys.stdin.readline():
            (module, *arguments), environment, passed = json.loads(order)
            with socket.socket(fileno=_SPARE_DESCRIPTOR) as channel:
                # A worker gets one, and a training process none.
                received = socket.recv_fds(channel, 1, 1)[1]
            for descriptor, number in zip(received, passed, strict=True):
                if descriptor != number:
                    os.dup2(descriptor, number)
                    os.close(descriptor)
            _run(module, arguments, environment)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)
