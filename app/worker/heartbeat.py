"""Heartbeats, by which workers learn that one of them has died."""

import threading
import time
import uuid
from collections import Counter
from contextlib import suppress

from app.platform.database import UNAVAILABLE, Database
from app.platform.tables import workers

_MISSED_BEATS = 5


class Heartbeat:
    """
    A worker's heartbeat, which also strikes off the workers that have died.

    A worker is dead once its mark has stood still through five beats of another worker. So clocks need
    not agree, and time in which nobody could reach the database does not count.
    """

    def __init__(self, db: Database, timeout: float) -> None:
        self.worker = str(uuid.uuid4())
        self._db = db
        self._seconds = timeout / _MISSED_BEATS
        self._sightings: Counter[tuple[str, int]] = Counter()
        self._stop = threading.Event()
        self._beat()
        self._thread = threading.Thread(target=self._keep_beating, name="pulse", daemon=True)
        self._thread.start()

    def leave(self) -> None:
        self._stop.set()
        self._thread.join()
        with self._db.write(("workers", "")) as connection:
            connection.execute(workers.delete().where(workers.c.id == self.worker))

    def _keep_beating(self) -> None:
        while not self._stop.wait(self._seconds):
            with suppress(*UNAVAILABLE):
                self._beat()

    def _beat(self) -> None:
        """Show that this worker lives, and strike off the dead."""
        with self._db.write(("workers", "")) as connection:
            mark = {"id": self.worker, "last_beat": time.time_ns() // 1_000_000}
            if not connection.execute(workers.update().where(workers.c.id == self.worker), mark).rowcount:
                connection.execute(workers.insert(), mark)
            marks = [(record.id, record.last_beat) for record in connection.execute(workers.select())]
            sightings = Counter({seen: self._sightings[seen] + 1 for seen in marks})
            if dead := [worker for (worker, _), count in sightings.items() if count > _MISSED_BEATS]:
                connection.execute(workers.delete().where(workers.c.id.in_(dead)))
        self._sightings = sightings
