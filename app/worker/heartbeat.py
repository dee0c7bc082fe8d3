"""Heartbeats, by which workers learn that one of them has died.

A worker is dead once its timestamp has stayed the same through five beats of another worker. So clocks need
not agree, and time during which nobody could reach the database does not count.
"""

import time
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from app.platform.database import Database
from app.platform.polling import polling
from app.platform.tables import workers

_MISSED_BEATS = 5


@contextmanager
def heartbeat(db: Database, timeout: float) -> Iterator[str]:
    """Register a worker and yield its id. While the block runs, keep it alive and remove dead workers."""
    worker, sightings = str(uuid.uuid4()), Counter[tuple[str, int]]()

    def beat() -> None:
        nonlocal sightings
        with db.write(("workers", "")) as connection:
            row = {"id": worker, "last_beat": time.time_ns() // 1_000_000}
            if not connection.execute(workers.update().filter_by(id=worker), row).rowcount:
                connection.execute(workers.insert(), row)
            beats = [(record.id, record.last_beat) for record in connection.execute(workers.select())]
            counts = Counter({seen: sightings[seen] + 1 for seen in beats})
            if dead := [other for (other, _), count in counts.items() if count > _MISSED_BEATS]:
                connection.execute(workers.delete().where(workers.c.id.in_(dead)))
        sightings = counts

    beat()
    with polling("heartbeats", timeout / _MISSED_BEATS, beat) as thread:
        yield worker
    thread.join()
    with db.write(("workers", "")) as connection:
        connection.execute(workers.delete().filter_by(id=worker))
