"""Services on a temporary registry: the demo's, and the private one that the client's `local()` starts."""

import os
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

from app.access.caller import LOCAL
from app.access.keys import create_key
from app.platform.logs import set_up_logging
from app.platform.migrate import open_database
from app.platform.settings import load_settings
from app.server import Server

_WATCH_SECONDS = 0.2


def run_demo(port: int, report: Path | None, *, once: bool) -> None:
    from rich.console import Console

    from app.demo.tour import take_tour  # It imports scikit-learn, which a private service may never need.

    console = Console(highlight=False)
    with _scratch_registry("demo") as folder:
        server = Server(load_settings(), "127.0.0.1", port)
        console.print("Starting. The first run after an install compiles for a few seconds.")
        failure: Future[None] = Future()

        def tour() -> None:
            try:
                scratch_report = None if once else folder / "validation.html"
                take_tour(server.url, console, report or scratch_report, keeps_serving=not once)
                if report is None:
                    console.print("To keep the validation report, add `--report FILE`.")
            except Exception as error:
                failure.set_exception(error)
            if once or failure.done():
                server.stop()
            else:
                console.print("\nStill serving. Press Ctrl-C to stop; the scratch registry is then deleted.")

        threading.Thread(target=tour, name="tour", daemon=True).start()
        server.run(with_worker=True)
        if failure.done():
            failure.result()


def serve_privately(parent: int) -> None:
    """Print the address and the only key on one line. Serve until a signal comes, or the parent ends."""

    def end_with_parent() -> None:
        # Waiting for a pipe to close would not work, because a fork of the parent may keep it open.
        while os.getppid() == parent:
            time.sleep(_WATCH_SECONDS)
        os.kill(os.getpid(), signal.SIGINT)

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    threading.Thread(target=end_with_parent, name="parent", daemon=True).start()
    os.environ.update(TREEGRAFT_PUBLIC_URL="", TREEGRAFT_DRAIN_SECONDS="0", TREEGRAFT_LOG_LEVEL="warning")
    with _scratch_registry("local"):
        settings = load_settings()
        set_up_logging(settings)
        db = open_database(settings)
        with db.write() as connection:
            key = create_key(connection, LOCAL.name, "admin")
        db.engine.dispose()
        server = Server(settings, "127.0.0.1", 0)
        print(server.url, key, flush=True)
        server.run(with_worker=True)


@contextmanager
def _scratch_registry(name: str) -> Iterator[Path]:
    """The database is set in the environment, so that the worker uses it too."""
    with tempfile.TemporaryDirectory(prefix=f"treegraft-{name}-") as folder:
        os.environ["TREEGRAFT_DATABASE_URL"] = f"sqlite:///{Path(folder, f'{name}.db')}"
        yield Path(folder)
