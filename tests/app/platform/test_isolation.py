import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from app.platform.errors import TooLarge, UnknownFormat
from app.platform.isolation import run_isolated
from app.platform.limits import Limits
from core.errors import InputError
from tests.support import parsers
from tests.support.servers import wait_until

LIMITS = Limits(max_rows=3, max_unpacked_bytes=2**20)


def run(parse, *arguments, **options):
    return run_isolated(parse, *arguments, limits=LIMITS, subject="The file", **options)


def test_plain_data_and_the_limits_reach_a_child_of_its_own():
    values = [{"a": [None, 1.5, 2**70, "é", b"\0" * 2**20, (True, number)]} for number in range(6)]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda value: run(parsers.echo, value), values))
    assert [answer[:2] for answer in answers] == [(value, 3) for value in values]
    assert len({os.getpid(), *(answer[2] for answer in answers)}) == 7


@pytest.mark.parametrize(
    ("failure", "error", "message"),
    [
        ("limit", TooLarge, "more than 3 rows"),
        ("format", UnknownFormat, "Not a table"),
        ("exception", InputError, "The file is damaged"),
        ("crash", InputError, "The file is damaged"),
        ("loop", TooLarge, "more than 1 seconds"),
        pytest.param(
            "memory",
            TooLarge,
            "TREEGRAFT_MAX_UNPACKED_BYTES",
            marks=pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the cap."),
        ),
    ],
)
def test_a_failure_is_a_refusal(failure, error, message):
    with pytest.raises(error, match=message) as raised:
        run(parsers.fail, failure, cpu_seconds=1)
    assert raised.type is error


def test_the_warm_process_ends_when_idle(monkeypatch):
    monkeypatch.setattr("app.platform.isolation._IDLE_SECONDS", 0)
    warm = run(parsers.warm_process)
    wait_until(lambda: not psutil.pid_exists(warm))
    monkeypatch.undo()
    assert run(parsers.warm_process) != warm


def test_the_warm_process_is_replaced_if_it_ends():
    warm = run(parsers.warm_process)
    assert psutil.Process(warm).ppid() == os.getpid()
    os.kill(warm, signal.SIGKILL)
    os.waitid(os.P_PID, warm, os.WEXITED | os.WNOWAIT)
    assert run(parsers.warm_process) != warm
