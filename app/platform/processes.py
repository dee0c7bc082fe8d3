"""Helper processes that end with their parent: each exits when its standard input closes."""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

_RESTART_SECONDS = 1

log = logging.getLogger(__name__)

# Set once this process has been told to stop, so that a long poll can answer early.
stopping = threading.Event()


def module_command(module: str, *arguments: str) -> list[str]:
    # Without -P, a folder named `app` or `core` in the working directory would be imported instead.
    return [sys.executable, "-P", "-m", module, *arguments]


def start_helper(command: list[str], **options: Any) -> "subprocess.Popen[bytes]":
    # In a group of its own, so that Ctrl-C reaches only the parent. A session of its own
    # would do that too, but Linux may then give it an equal share of the CPU whatever its priority.
    return subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0, process_group=0, **options)


def when_parent_ends(callback: Callable[[], object]) -> None:
    def wait() -> None:
        while os.read(sys.stdin.fileno(), 1024):
            pass
        callback()

    threading.Thread(target=wait, name="parent", daemon=True).start()


class SupervisedProcess:
    """A child process that is started again whenever it ends, until `stop`."""

    def __init__(self, name: str, command: list[str], **options: Any) -> None:
        self._name = name
        self._start = partial(start_helper, command, **options)
        self._process = self._start()
        self._stopped = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name=name, daemon=True)
        self._keeper.start()

    def stop(self, *, drain: bool) -> None:
        """Tell it to end, after finishing its current work if `drain`, and otherwise at once."""
        self._stopped.set()
        self._keeper.join()
        if drain:
            self._process.terminate()
        elif self._process.stdin:
            self._process.stdin.close()

    def wait(self, seconds: float) -> None:
        try:
            self._process.wait(seconds)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _keep(self) -> None:
        while not self._stopped.wait(_RESTART_SECONDS):
            if (status := self._process.poll()) is not None:
                log.warning("The %s ended with status %s. Starting another.", self._name, status)
                self._process = self._start()
