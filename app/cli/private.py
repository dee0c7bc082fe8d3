"""The service that the client's `local()` starts: `python -m app.cli.private PARENT`.

It prints its address and its only key on one line. It ends at a signal, or with the process PARENT, and
deletes its registry.
"""

import os
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path

from app.access.caller import LOCAL
from app.access.keys import create_key
from app.platform.errors import SetupError
from app.platform.logs import set_up_logging
from app.platform.migrate import open_database
from app.platform.settings import load_settings
from app.server import Server

_WATCH_SECONDS = 0.2


def serve_privately(parent: int) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit(0))
    threading.Thread(target=_end_with, args=[parent], name="parent", daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="treegraft-local-") as folder:
        # Through the environment, so that the worker gets them too.
        os.environ |= {
            "TREEGRAFT_DATABASE_URL": f"sqlite:///{Path(folder) / 'local.db'}",
            "TREEGRAFT_PUBLIC_URL": "",
            "TREEGRAFT_DRAIN_SECONDS": "0",
            "TREEGRAFT_LOG_LEVEL": "warning",
        }
        settings = load_settings()
        set_up_logging(settings)
        db = open_database(settings)
        with db.write() as connection:
            key = create_key(connection, LOCAL.name, "admin")
        db.engine.dispose()
        server = Server(settings, "127.0.0.1", 0)
        print(server.url, key, flush=True)
        server.run(with_worker=True)


def _end_with(parent: int) -> None:
    """A pipe would not tell, since a process that the parent forked may keep it open."""
    while os.getppid() == parent:
        time.sleep(_WATCH_SECONDS)
    os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    try:
        serve_privately(int(sys.argv[1]))
    except SetupError as error:
        sys.exit(str(error))
