"""`treegraft demo`: a scratch registry, and a tour of it."""

import os
import tempfile
import threading
from concurrent.futures import Future
from pathlib import Path

from rich.console import Console

from app.demo.tour import take_tour
from app.platform.settings import load_settings
from app.server import Server


def run_demo(port: int, report: Path | None, *, once: bool) -> None:
    console = Console(highlight=False)
    with tempfile.TemporaryDirectory(prefix="treegraft-demo-") as folder:
        # Through the environment, so that the worker gets it too.
        os.environ["TREEGRAFT_DATABASE_URL"] = f"sqlite:///{Path(folder) / 'demo.db'}"
        server = Server(load_settings(), "127.0.0.1", port)
        console.print("Starting. The first run after an install compiles for a few seconds.")
        outcome: Future[None] = Future()

        def tour() -> None:
            try:
                take_tour(server.url, console, report or Path(folder) / "validation.html")
                if report is None:
                    console.print("That file goes with the scratch registry. `--report FILE` keeps it.")
            except Exception as error:
                outcome.set_exception(error)
            if once or outcome.done():
                server.stop()
            else:
                console.print("\nStill serving. Press Ctrl-C to stop; the scratch registry is then deleted.")

        threading.Thread(target=tour, name="tour", daemon=True).start()
        server.run(with_worker=True)
        if outcome.done():
            outcome.result()
