"""
Detect a PostgreSQL server that has frozen, while its machine still accepts packets.

A deadline on each query would also end those that are merely slow, or waiting for a lock. So a query that
has heard nothing for a while tries a new connection, and gives up only if that times out. From then on,
connecting fails at once until the server answers again.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg.abc import PQGen

Result = TypeVar("Result")

_PATIENCE_SECONDS = 1
_SILENT = "the server does not answer"


class ConnectionWatchdog:
    """Opens a process's connections, and watches them. `parameters` need a `connect_timeout`."""

    def __init__(self, parameters: dict[str, Any]) -> None:
        self._parameters = parameters
        self._silent = False
        self._answered_at = 0.0
        self._asking = threading.Lock()

    def connect(self) -> psycopg.Connection[Any]:
        if self._silent:
            raise psycopg.OperationalError(_SILENT)
        try:
            connection = _Connection.connect(**self._parameters)
        except psycopg.errors.ConnectionTimeout:
            self._give_up()
            raise
        connection.is_silent = self.is_silent
        return connection

    def is_silent(self) -> bool:
        """Threads that ask at about the same time share one answer."""
        with self._asking:
            if not self._silent and time.monotonic() - self._answered_at > _PATIENCE_SECONDS:
                if self._answers():
                    self._answered_at = time.monotonic()
                else:
                    self._give_up()
            return self._silent

    def _answers(self) -> bool:
        """A refused connection counts as an answer, since every caller then fails quickly by itself."""
        try:
            psycopg.connect(**self._parameters).close()
        except psycopg.OperationalError as error:
            return not isinstance(error, psycopg.errors.ConnectionTimeout)
        return True

    def _give_up(self) -> None:
        if not self._silent:
            self._silent = True
            threading.Thread(target=self._await_an_answer, name="database", daemon=True).start()

    def _await_an_answer(self) -> None:
        while not self._answers():
            pass
        self._silent = False


class _Connection(psycopg.Connection[Any]):
    """A connection whose waits end when the watchdog finds the server silent."""

    is_silent: Callable[[], bool] = staticmethod(lambda: False)  # until it has connected

    def wait(self, gen: PQGen[Result], *arguments: Any, **options: Any) -> Result:
        return super().wait(self._watching(gen), *arguments, **options)

    def _watching(self, exchange: PQGen[Result]) -> PQGen[Result]:
        """psycopg resumes an exchange when its socket is ready, and ten times a second when it is not."""
        try:
            wanted, heard_at = next(exchange), time.monotonic()
            while True:
                if ready := (yield wanted):
                    heard_at = time.monotonic()
                elif time.monotonic() - heard_at > _PATIENCE_SECONDS and self.is_silent():
                    self.pgconn.finish()
                    raise psycopg.OperationalError(_SILENT)
                wanted = exchange.send(ready)
        except StopIteration as end:
            result: Result = end.value
            return result
