import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_limits

from treegraft_client import Client


@pytest.fixture
def client(server):
    with Client(server.url) as connected:
        yield connected


@pytest.fixture
def name():
    return f"client-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def quick_surrogates(monkeypatch):
    """Surrogates learn from few rows, and on one thread, since OpenMP crawls beside other busy tests."""
    monkeypatch.setattr("treegraft_models.imitation._MOST_ROWS", 1)
    with threadpool_limits(1):
        yield


class Relay(BaseHTTPRequestHandler):
    """Records each request. It answers from the script while that lasts, and then asks the service."""

    def answer(self):
        relay = self.server
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        relay.seen.append(
            SimpleNamespace(line=f"{self.command} {self.path}", headers=self.headers, body=content)
        )
        if not relay.script or relay.script[0] == "lose the answer":
            passed = {name: self.headers.get(name, "") for name in ("Content-Type", "Idempotency-Key")}
            real = relay.service.request(self.command, self.path, content=content, headers=passed)
            relay.script = relay.script or [(real.status_code, real.content, {})]
        if (step := relay.script.pop(0)) in ("hang up", "lose the answer"):
            return
        status, content, headers = step
        self.send_response_only(status)
        for header in (headers | {"Content-Length": len(content)}).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = answer


@pytest.fixture
def relay(server):
    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay:
        relay.seen, relay.script, relay.service = [], [], server.http
        relay.url = f"http://127.0.0.1:{relay.server_port}"
        threading.Thread(target=relay.serve_forever, args=[0.01]).start()
        yield relay
        relay.shutdown()
