"""Run the API, in one process or several, with a worker beside it."""

import gc
import logging
import os
import signal
import socket
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from types import FrameType

import uvicorn

from app.access.hosts import check_binding
from app.platform.bell import bell
from app.platform.database import Database
from app.platform.errors import SetupError
from app.platform.metrics import SHARED_COUNTS
from app.platform.migrate import open_database
from app.platform.processes import SupervisedProcess, module_command, stopping, when_parent_ends
from app.platform.settings import Settings
from app.web.transport import PairingProtocol

# How long a helper may take to exit, once it has drained.
_EXIT_SECONDS = 8

log = logging.getLogger(__name__)


class Server:
    """The API and its helper processes. It binds at once, so that a busy port is reported first."""

    def __init__(self, settings: Settings, host: str, port: int) -> None:
        self._settings = settings
        self._host = host
        self._socket = _listen(host, port)
        self._helpers: list[SupervisedProcess] = []
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self._socket.getsockname()[1]}"

    def run(self, *, with_worker: bool, processes: int = 1) -> None:
        """Serve until a signal arrives, or `stop` is called."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._exit)
        db = open_database(self._settings)
        check_binding(self._settings, db, self._host)
        log.info("Starting")
        with ExitStack() as stack:
            counts = {SHARED_COUNTS: stack.enter_context(_metrics_folder())} if processes > 1 else {}
            stack.callback(self._end_helpers)
            if with_worker:
                ours, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
                self._start_helper("worker", ["worker", "--attached", str(theirs.fileno())], theirs.fileno())
                bell.connect(ours)
            if processes == 1:
                self._uvicorn = _Uvicorn(self._settings, db, self._helpers)
            else:
                db.engine.dispose()
                arguments = ["serve", "--attached", str(descriptor := self._socket.fileno())]
                for _ in range(processes):
                    self._start_helper("API process", arguments, descriptor, **counts)
            log.info("Serving %s at %s. Try it at %s/docs", db.address, self.url, self.url)
            while processes > 1:
                time.sleep(1)  # until a signal's handler exits
            self._uvicorn.run([self._socket])

    def stop(self) -> None:
        """Stop a single-process server from another thread, once it has started to answer."""
        self._uvicorn.should_exit = True

    def _start_helper(self, name: str, arguments: list[str], *sockets: int, **variables: str) -> None:
        """Start a helper process, which has the same log level as this one."""
        variables["TREEGRAFT_LOG_LEVEL"] = logging.getLevelName(log.getEffectiveLevel())
        command = module_command("app", *arguments)
        self._helpers.append(SupervisedProcess(name, command, env=os.environ | variables, pass_fds=sockets))

    def _exit(self, number: int, _frame: FrameType | None) -> None:
        """uvicorn takes the signals while it runs, and raises them again once it has shut down."""
        _begin_to_stop(self._helpers, number)
        sys.exit(0)

    def _end_helpers(self) -> None:
        _begin_to_stop(self._helpers, signal.SIGINT)
        self._socket.close()
        for helper in self._helpers:
            helper.wait(self._settings.drain_seconds + _EXIT_SECONDS)


def serve_attached(settings: Settings, descriptor: int) -> None:
    """Serve as one of several processes, on a socket that their parent has opened."""
    server = _Uvicorn(settings, Database(settings.database_url), [])
    when_parent_ends(lambda: server.handle_exit(signal.SIGTERM, None))
    log.info("An API process is ready")
    server.run([socket.socket(fileno=descriptor)])


def _begin_to_stop(helpers: list[SupervisedProcess], number: int) -> None:
    """SIGTERM lets running jobs finish. Ctrl-C does not wait for them."""
    if not stopping.is_set():
        stopping.set()
        for helper in helpers:
            helper.stop(drain=number == signal.SIGTERM)


class _Uvicorn(uvicorn.Server):
    """A uvicorn server that passes a signal on at once, so that the helpers drain while it does."""

    def __init__(self, settings: Settings, db: Database, helpers: list[SupervisedProcess]) -> None:
        # Imported here, so that the worker starts up meanwhile.
        from app.api import create_app
        from app.registry.service import Service
        from core.numerics.threads import limit_threads, thread_budget
        from core.warm import warm_serving

        limit_threads(thread_budget())
        warm_serving()
        config = uvicorn.Config(
            create_app(Service(settings, db)),
            lifespan="on",
            http=PairingProtocol,
            ws="none",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=settings.drain_seconds,
        )
        gc.freeze()  # spares each collection a walk over all that was imported
        super().__init__(config)
        self._helpers = helpers

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        _begin_to_stop(self._helpers, sig)
        super().handle_exit(sig, frame)


def _metrics_folder() -> "tempfile.TemporaryDirectory[str]":
    """A container whose root is read-only may have no temporary folder, but it has shared memory."""
    for parent in (None, "/dev/shm"):
        with suppress(OSError):
            return tempfile.TemporaryDirectory(prefix="treegraft-metrics-", dir=parent)
    raise SetupError("Several processes need a folder for their metrics. Set TMPDIR to a writable one.")


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SetupError(f"Cannot listen on {host}:{port}: {error.strerror}. Try another --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
