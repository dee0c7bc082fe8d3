"""A write that no second one follows is still sent."""

import socket
from urllib.parse import urlsplit

import pytest

from tests.support.servers import PATIENCE


@pytest.fixture
def connection(server):
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port), PATIENCE) as opened:
        yield opened


def test_a_client_that_waits_for_100_continue_gets_it(connection):
    head = "Host: localhost\r\nContent-Length: 2\r\nExpect: 100-continue\r\n\r\n"
    connection.sendall(f"POST /v1/models/absent/predict HTTP/1.1\r\n{head}".encode())
    assert connection.recv(99) == b"HTTP/1.1 100 Continue\r\n\r\n"
    connection.sendall(b"{}")
    assert connection.recv(99).startswith(b"HTTP/1.1 404")


@pytest.mark.parametrize("method", ["HEAD", "GET"])
def test_a_response_arrives_whole_before_the_connection_closes(connection, method):
    connection.sendall(f"{method} /v2/health/live HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
    with connection.makefile("rb") as stream:
        head, _, body = stream.read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200")
    assert body == (b'{"live":true}' if method == "GET" else b"")
