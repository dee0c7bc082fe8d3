"""Each limit gives a clear refusal, from a server that has too little memory to do otherwise."""

import gzip
import json
import resource
import sys
import zlib
from itertools import repeat

import psutil
import pytest

from app.access import keys
from app.platform.settings import Settings
from tests.support.keys import holder
from tests.support.registry import add_source, add_task, answer, make_rows, refusal, stump, submit
from tests.support.servers import run_server

MEGABYTE = 1 << 20
SPARE_MEMORY = 400 * MEGABYTE
LIMITS = {
    "max_body_bytes": 32 * MEGABYTE,
    "max_unpacked_bytes": 32 * MEGABYTE,
    "max_rows": 100_000,
    "max_columns": 1000,
    "max_cells": 1_000_000,
    "max_classes": 50,
    "max_nodes": 10_000,
    "max_queued_jobs": 2,
}


@pytest.fixture(scope="module")
def capped(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("Only Linux can cap another process's memory.")
    with run_server(tmp_path_factory.mktemp("capped"), worker=False, **LIMITS) as running:
        add_task(running, name="task")
        add_source(running, name="source", rows=make_rows(20))
        cap = psutil.Process(running.popen.pid).memory_info().data + SPARE_MEMORY
        resource.prlimit(running.popen.pid, resource.RLIMIT_DATA, (cap, cap))
        yield running


def bomb():
    """More zeros than the server has memory for."""
    packer = zlib.compressobj(1, wbits=31)
    return b"".join([*map(packer.compress, repeat(bytes(MEGABYTE), 500)), packer.flush()])


def in_json(field, item, megabytes=30):
    return {"content": b'{"name": "n", "%b": [%b0]}' % (field, item * (megabytes * MEGABYTE // len(item)))}


def in_form(table):
    return {"data": {"name": "n", "label": "y"}, "files": {"data": table}}


def document(**changes):
    return {"json": {"name": "n", "model": stump() | changes}}


CASES = {
    "streamed": ("BODY_BYTES", lambda: {"content": repeat(bytes(MEGABYTE), 500)}),
    "encoded": ("BODY_BYTES", lambda: {"content": bomb(), "headers": {"content-encoding": "gzip"}}),
    "gzipped file": ("UNPACKED_BYTES", lambda: in_form(bomb())),
    "JSON rows": ("ROWS", lambda: in_json(b"rows", b"{},")),
    "JSON values": ("CELLS", lambda: in_json(b"rows", b"0.5,")),
    "nesting": ("NESTING", lambda: {"content": b"[" * 30 * MEGABYTE}),
    "rows": ("ROWS", lambda: in_form(gzip.compress(b"x,y\n" + b"1,a\n" * 7 * MEGABYTE, 1))),
    "columns": ("COLUMNS", lambda: in_form(b"x," * 15 * MEGABYTE + b"y\n")),
    "cells": (
        "CELLS",
        lambda: in_form(b"".join(b"x%d," % i for i in range(500)) + b"y\n" + (b"1," * 500 + b"a\n") * 30_000),
    ),
    "classes": (
        "CLASSES",
        lambda: in_form(b"x,y\n" + b"".join(b"1,c%d\n" % (i % 999) for i in range(90_000))),
    ),
    "classes of a model": ("CLASSES", lambda: document(classes=list(range(51)))),
    "nodes": ("NODES", lambda: document(trees=stump()["trees"] * 3334)),
    "many more nodes": ("NODES", lambda: in_json(b"model", b'{"counts":[1,1]},')),
}


@pytest.mark.parametrize("case", CASES)
def test_an_upload_past_a_limit(capped, case):
    setting, request = CASES[case]
    assert f"TREEGRAFT_MAX_{setting}" in refusal(capped.http.post("/v1/sources", **request()), 413)
    assert [source["name"] for source in answer(capped.http.get("/v1/sources"))["items"]] == ["source"]


def test_commas_and_brackets_in_text_are_not_counted(capped):
    body = json.dumps({"name": "n", "description": '",[{' * MEGABYTE})
    assert "description" in refusal(capped.http.post("/v1/sources", content=body), 422)


def test_queued_jobs(capped):
    jobs = [answer(submit(capped, "task", ["source"]), 202)["id"] for _ in range(2)]
    refused = submit(capped, "task", ["source"])
    assert "TREEGRAFT_MAX_QUEUED_JOBS" in refusal(refused, 429)
    assert refused.headers["retry-after"] == "1"
    answer(capped.http.post(f"/v1/jobs/{jobs[0]}/cancel"))
    answer(submit(capped, "task", ["source"]), 202)


def test_one_caller_cannot_use_up_anothers_allowance(tmp_path):
    with run_server(tmp_path, worker=False, max_requests_per_second=5) as server:
        greedy, other = holder(server, "predict"), holder(server, "predict")
        responses = [greedy.http.post("/v1/models/any/predict") for _ in range(200)]
        assert {response.status_code for response in responses[:5]} == {404}
        assert "MAX_REQUESTS_PER_SECOND" in next(r.text for r in responses if r.status_code == 429)
        answer(other.http.get("/v1/whoami"))
        answer(greedy.http.get("/health/ready"))


@pytest.mark.parametrize(
    ("per_second", "sent", "admitted"), [(10, 1000, 39), (Settings().max_requests_per_second, 60_000, 60_000)]
)
def test_the_rate_over_three_seconds(monkeypatch, per_second, sent, admitted):
    """A second's worth at once, and then the rate."""
    clock = (3 * index / sent for index in range(sent))
    monkeypatch.setattr(keys, "monotonic", lambda: next(clock))
    limit = keys.RateLimit(per_second)
    assert sum(limit.admits("key") for _ in range(sent)) == admitted
