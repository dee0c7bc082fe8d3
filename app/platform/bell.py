"""Wake-ups between a server and its own worker, so that neither waits for its next poll of the database.

A ring is only a hint. Both sides still poll, for the other servers and workers.
"""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

NEW_JOB = "new job"
"""The server's message. The worker's is the id of a job that has ended."""


class Bell:
    """One end of a pair of datagram sockets. Until it is connected, it does nothing."""

    def __init__(self) -> None:
        self.end: socket.socket | None = None
        self._listeners: list[tuple[str, Callable[[], object]]] = []

    def connect(self, end: socket.socket) -> None:
        self.end = end
        threading.Thread(target=self._listen, args=[end], name="bell", daemon=True).start()

    def ring(self, message: str) -> None:
        if self.end:
            with suppress(OSError):  # The other side has ended, or is behind.
                self.end.send(message.encode(), socket.MSG_DONTWAIT)

    @contextmanager
    def listening(self, message: str, callback: Callable[[], object]) -> Iterator[None]:
        """While the block runs, call back from another thread whenever the other side rings this message."""
        self._listeners.append((message, callback))
        try:
            yield
        finally:
            self._listeners.remove((message, callback))

    def _listen(self, end: socket.socket) -> None:
        with suppress(OSError):  # The other side has ended.
            while message := end.recv(256).decode():
                for awaited, callback in self._listeners.copy():
                    if awaited == message:
                        with suppress(Exception):  # The listener may just have stopped.
                            callback()


bell = Bell()
