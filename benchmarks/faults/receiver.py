"""A receiver of webhooks on the loopback address, which keeps what it is sent."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


class Received(NamedTuple):
    path: str
    headers: dict[str, str]
    body: bytes
    status: int


@dataclass
class Receiver:
    """`status` gives each answer, and may take its time. Each answer has the `headers`."""

    status: Callable[[], int]
    url: str = ""
    headers: dict[str, str] = field(default_factory=lambda: {"location": "/moved"})
    requests: list[Received] = field(default_factory=list)

    def events(self) -> list[dict[str, Any]]:
        """Return the events that it has accepted, without repeats."""
        taken = {one.headers["webhook-id"]: one.body for one in list(self.requests) if one.status < 300}
        return [json.loads(body) for body in taken.values()]


@contextmanager
def run_receiver(status: Callable[[], int] = lambda: 204) -> Iterator[Receiver]:
    receiver = Receiver(status)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            headers = {name.lower(): value for name, value in self.headers.items()}
            body = self.rfile.read(length := int(headers.get("content-length", 0)))
            if not length or len(body) < length:  # the sender was killed
                return
            receiver.requests.append(request := Received(self.path, headers, body, receiver.status()))
            with suppress(OSError):
                self.send_response_only(request.status)
                for name, value in receiver.headers.items():
                    self.send_header(name, value)
                self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        receiver.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield receiver
        finally:
            server.shutdown()
