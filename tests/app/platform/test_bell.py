"""The wake-ups between a server and its worker."""

import socket
import threading

from app.platform.bell import Bell


def test_a_ring_reaches_only_those_who_wait_for_its_message():
    server, worker = Bell(), Bell()
    server.ring("before it is connected")
    for bell, end in zip((server, worker), socket.socketpair(type=socket.SOCK_DGRAM), strict=True):
        bell.connect(end)
    first, second, left = threading.Event(), threading.Event(), threading.Event()
    with server.listening("b", left.set):
        pass

    with (
        server.listening("a", first.set),
        server.listening("b", lambda: 1 / 0),
        server.listening("b", second.set),
    ):
        worker.ring("b")
        assert second.wait(30)

    assert not first.is_set()
    assert not left.is_set()


def test_ringing_never_blocks_when_nobody_reads():
    bell, (bell_end, deaf) = Bell(), socket.socketpair(type=socket.SOCK_DGRAM)
    bell.connect(bell_end)
    with deaf:
        for _ in range(10_000):
            bell.ring("a")
        assert deaf.recv(10) == b"a"


def test_a_servers_own_worker_starts_with_its_end_of_the_bell(server):
    server.wait_for_log("A worker is taking jobs")
    assert not server.logged("The worker ended")
