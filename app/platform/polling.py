"""Background threads that repeat some work, such as looking for what other processes have changed."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

import sqlalchemy as sa

from app.platform.database import UNAVAILABLE, Database

POLL_SECONDS = 0.2

log = logging.getLogger(__name__)


@contextmanager
def polling(name: str, seconds: float, work: Callable[[], None]) -> Iterator[threading.Thread]:
    """Repeat `work` until the block ends. Errors do not stop it, and a run of them is logged once."""
    stop = threading.Event()

    def repeat() -> None:
        failing = False
        while not stop.wait(seconds):
            try:
                work()
                failing = False
            except Exception as error:
                if not failing and isinstance(error, UNAVAILABLE):
                    log.warning("Cannot reach the database: %s", error)
                elif not failing:
                    log.exception("The background thread for %s failed", name)
                failing = True

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        stop.set()


def following_changes(
    db: Database, *sweeps: Callable[[sa.Connection], None]
) -> AbstractContextManager[object]:
    """Keep `db.generation` up to date, and after each change let the caches sweep out what is gone."""
    swept = db.generation

    def follow() -> None:
        nonlocal swept
        db.refresh()
        if (generation := db.generation) != swept:
            with db.read() as connection:
                for sweep in sweeps:
                    sweep(connection)
        swept = generation

    return polling("changes", POLL_SECONDS, follow)
