"""Parse an untrusted file in a child process with capped memory.

Native parsers allocate whatever a file declares, and may crash on a damaged one. Python parsers hold the
interpreter lock while other requests wait. A child has neither problem, and it starts in milliseconds because
it is forked from a warm process that has already imported the parser. The API process itself cannot be forked
safely, since it has threads, and `multiprocessing`'s fork server would pickle the arguments.

Arguments and results are plain data, sent with `marshal`: None, booleans, numbers, text, bytes, and lists,
tuples and dictionaries of them.
"""

import gc
import importlib
import marshal
import os
import resource
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import psutil

from app.platform.errors import TooLarge, UnknownFormat
from app.platform.limits import Limits
from app.platform.processes import module_command
from core.errors import InputError

Result = TypeVar("Result")

_WORKING_BYTES = 128 * 2**20  # What a parser may need besides the unpacked file.
_IDLE_SECONDS = 30
_MESSAGE_BYTES = 512  # Messages to the warm process have one size, so that they need no framing.
_REFUSALS = {error.__name__: error for error in (TooLarge, UnknownFormat, InputError)}
_ENVIRONMENT = {
    # Thread pools do not survive a fork, and they and Arrow's own allocators reserve more than the cap.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",
    "RUST_BACKTRACE": "0",  # Printing a backtrace needs memory when there is none.
}


def run_isolated(
    parse: Callable[..., Result],
    *arguments: Any,
    limits: Limits,
    subject: str,
    imports: Sequence[str] = (),
    memory: int | None = None,
    cpu_seconds: int = 600,
) -> Result:
    """Return `parse(*arguments, limits)`, computed in a child. `parse` is a module-level function.

    An `InputError` is raised again here. Running out of memory or time gives `TooLarge`, and any other
    failure means that `subject`, such as "The workbook", is damaged. The child may allocate `memory` bytes,
    by default `limits.max_unpacked_bytes`. The warm process imports the function's module, and `imports`.
    """
    memory = (limits.max_unpacked_bytes if memory is None else memory) + _WORKING_BYTES
    sizes = limits.model_dump(include=set(Limits.model_fields))
    with _WARM.fork([parse.__module__, *imports]) as child, child.makefile("rb") as answer:
        child.sendall(
            marshal.dumps((parse.__module__, parse.__name__, arguments, sizes, memory, cpu_seconds))
        )
        child.shutdown(socket.SHUT_WR)
        outcome, value = marshal.loads(answer.read())
    if outcome == "result":
        result: Result = value
        return result
    if outcome in _REFUSALS:
        raise _REFUSALS[outcome](value)
    if value == signal.SIGXCPU:
        raise TooLarge(f"{subject} takes more than {cpu_seconds:,} seconds to read.")
    if value in (signal.SIGABRT, signal.SIGKILL):  # Native code aborts when it is denied memory.
        raise TooLarge(f"{subject} needs too much memory when unpacked (TREEGRAFT_MAX_UNPACKED_BYTES).")
    raise InputError(f"{subject} is damaged, and cannot be read.")


class _WarmProcess:
    """The process that children are forked from. It starts on demand, and ends when it is idle."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._timer = threading.Timer(_IDLE_SECONDS, self._stop)

    def fork(self, modules: Sequence[str]) -> socket.socket:
        """Return a connection to a new child that has these modules imported."""
        ours, theirs = socket.socketpair()
        with self._lock, theirs:
            if self._process is None or self._process.poll() is not None:
                self._start()
            socket.send_fds(
                self._control, [" ".join(modules).ljust(_MESSAGE_BYTES).encode()], [theirs.fileno()]
            )
            self._timer.cancel()
            self._timer = threading.Timer(_IDLE_SECONDS, self._stop)
            self._timer.daemon = True
            self._timer.start()
        return ours

    def _stop(self) -> None:
        """Before it exits, it forks for every connection that it was sent. Its children outlive it."""
        with self._lock:
            self._control.close()
            if self._process:
                self._process.wait()

    def _start(self) -> None:
        self._control, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                module_command(__name__),
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | _ENVIRONMENT,
                process_group=0,
            )


_WARM = _WarmProcess()


def _serve() -> None:
    """Fork for each connection that arrives on standard input, until it closes."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A core dump would put rows on the disk.
    with socket.socket(fileno=sys.stdin.fileno()) as control:
        while True:
            modules, descriptors, *_ = socket.recv_fds(control, _MESSAGE_BYTES, 1)
            if not descriptors:
                return
            with socket.socket(fileno=descriptors[0]) as caller:
                for module in modules.decode().split():
                    importlib.import_module(module)
                gc.freeze()  # Otherwise each child's collections walk, and so copy, all that was imported.
                if os.fork() == 0:
                    _supervise(caller)


def _supervise(caller: socket.socket) -> NoReturn:
    """Parse in a second child, so that this one can report the signal if a crash ends it."""
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # A parser's panic may quote cells.
        if (child := os.fork()) == 0:
            caller.sendall(_answer(caller))
            caller.shutdown(socket.SHUT_WR)
        elif os.WIFSIGNALED(status := os.waitpid(child, 0)[1]):
            caller.sendall(marshal.dumps(("failure", os.WTERMSIG(status))))
    finally:
        os._exit(0)


def _answer(caller: socket.socket) -> bytes:
    module, name, arguments, sizes, memory, cpu_seconds = marshal.loads(caller.makefile("rb").read())
    _cap(resource.RLIMIT_CPU, cpu_seconds)
    if sys.platform == "linux":  # macOS does not enforce this limit.
        _cap(resource.RLIMIT_AS, psutil.Process().memory_info().vms + memory)
    try:
        return marshal.dumps(("result", getattr(sys.modules[module], name)(*arguments, Limits(**sizes))))
    except InputError as error:
        kind = next(kind for kind, refusal in _REFUSALS.items() if isinstance(error, refusal))
        return marshal.dumps((kind, str(error)))
    except MemoryError:
        os.abort()
    except BaseException:  # A damaged file can make a parser raise anything, a Rust panic included.
        return marshal.dumps(("failure", None))


def _cap(kind: int, most: int) -> None:
    hard = resource.getrlimit(kind)[1]
    resource.setrlimit(kind, (most if hard == resource.RLIM_INFINITY else min(most, hard), hard))


if __name__ == "__main__":
    _serve()
