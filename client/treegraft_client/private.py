"""`local()`: a private service, in a process of its own, for the length of a `with` block."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from treegraft_client.client import Client
from treegraft_client.errors import NoLocalService, Unreachable

_EXIT_SECONDS = 30
_LOG_TAIL = 2000


class Address(NamedTuple):
    """The first two arguments of a `Client`."""

    url: str | None
    key: str | None


running: list[Address] = []
"""The services of the open blocks, the innermost last."""


@contextmanager
def local() -> Iterator[Client]:
    """Start an empty service on this machine, which nobody else can call, and yield its client.

    The service ends with the block, or with this process, and its registry is deleted.
    """
    from importlib import metadata  # slow to import

    if not any(metadata.distributions(name="treegraft")):
        raise NoLocalService(
            f"local() needs the service, the package treegraft, which is not installed for {sys.executable}. "
            "Install it from a checkout with `pip install .`, or connect to one with Client(url)."
        )
    with tempfile.TemporaryFile() as log:
        # -P hides any package `app` in the working directory. The process has a group of its own, so that
        # interrupting a notebook's cell does not end it.
        command = [sys.executable, "-P", "-m", "app", "private", str(os.getpid())]
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, text=True, process_group=0
        )
        try:
            if (address := _await_start(process)) is None:
                _end(process)
                log.seek(0)
                cause = log.read().decode(errors="replace")[-_LOG_TAIL:].strip()
                raise NoLocalService(f"The service did not start. {cause}")
            running.append(address)
            try:
                with Client(*address) as client:
                    yield client
            finally:
                running.remove(address)
        finally:
            _end(process)


def _await_start(process: "subprocess.Popen[str]") -> Address | None:
    """The service prints its address and key on one line. Return None if it fails to start."""
    assert process.stdout
    if len(words := process.stdout.readline().split()) != len(Address._fields):
        return None
    address = Address(*words)
    try:
        with Client(*address, retries=0) as client:
            client.whoami()  # the port is open already, so this waits until it is served
    except Unreachable:
        return None
    return address


def _end(process: "subprocess.Popen[str]") -> None:
    process.send_signal(signal.SIGINT)
    try:
        process.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    assert process.stdout
    process.stdout.close()
