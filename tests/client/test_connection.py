"""Errors, keys, and what is sent again."""

import json
import pickle
import socket
from types import SimpleNamespace

import pytest

from treegraft_client import BadArgument, Client, JobError, ServiceError, Unreachable, connection

OK = (200, b"{}", {})
ROWS = [{"x": 1}]
CALLS = {
    "get": lambda client: client.task("t"),
    "predict": lambda client: client.predict("m", ROWS),
    "write": lambda client: client.add_task("t", b"x\n1\n"),
}


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr(connection, "time", SimpleNamespace(sleep=taken.append))
    return taken


@pytest.mark.parametrize("call", CALLS)
def test_anything_is_sent_again_after_429(relay, pauses, call):
    relay.script += [(429, b"", {"Retry-After": 7}), OK]
    assert CALLS[call](Client(relay.url)) == {}
    first, second = relay.seen
    assert (first.body, first.headers["Idempotency-Key"]) == (second.body, second.headers["Idempotency-Key"])
    assert pauses == [7]


@pytest.mark.parametrize("fault", ["hang up", (503, b"", {}), (502, b"<html>", {})])
@pytest.mark.parametrize("call", CALLS)
def test_anything_is_sent_again_after_a_passing_fault(relay, call, fault):
    relay.script += [fault, OK]
    assert CALLS[call](Client(relay.url)) == {}


def test_a_write_whose_answer_is_lost_happens_once(relay, client, name):
    relay.script += ["lose the answer"]
    assert Client(relay.url).add_source(name, b"x,y\n1,a\n2,b\n", label="y")["version"] == 1
    assert (len(relay.seen), len(client.source_versions(name))) == (2, 1)


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("hang up", Unreachable, "may have been made"),
        ((503, b"", {}), ServiceError, "503 Service Unavailable"),
    ],
)
def test_the_last_try_of_a_write(relay, fault, error, message):
    relay.script += [fault, fault, OK]
    with pytest.raises(error, match=message):
        CALLS["write"](Client(relay.url, retries=1))
    assert len(relay.seen) == 2


def test_a_refused_connection_is_tried_again_with_growing_pauses(pauses):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        client = Client(f"http://me:secret@127.0.0.1:{silent.getsockname()[1]}", retries=2)
        with pytest.raises(Unreachable, match=r"from http://127\.0\.0\.1:\d+: .*refused\.$"):
            CALLS["write"](client)
        assert len(pauses) == 2
        assert pauses[0] < pauses[1]
        assert not client.is_ready()


def test_each_write_has_a_key_of_its_own(relay):
    relay.script += [OK] * 4
    for call in ("write", "write", "get", "predict"):
        CALLS[call](Client(relay.url))
    keys = [request.headers["Idempotency-Key"] for request in relay.seen]
    assert len({*keys[:2], None}) == 3
    assert keys[2:] == [None, None]


def test_address_and_key_come_from_the_environment(relay, monkeypatch):
    relay.script += [OK] * 2
    monkeypatch.setenv("TREEGRAFT_URL", relay.url + "/behind/")
    monkeypatch.setenv("TREEGRAFT_KEY", "from-env\n")
    Client().task("t")
    Client(key="given").task("t")
    assert [request.headers["Authorization"] for request in relay.seen] == ["Bearer from-env", "Bearer given"]
    assert relay.seen[0].line == "GET /behind/v1/tasks/t"


def test_a_local_service_is_not_reached_through_a_proxy(server, relay, monkeypatch):
    for variable in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("http_proxy", relay.url)
    assert Client(server.url).is_ready()
    assert relay.seen == []


def test_the_services_own_words_are_raised(client, server):
    with pytest.raises(ServiceError) as raised:
        client.model("no-such-model")
    detail = server.http.get("/v1/models/no-such-model").json()["detail"]
    copied = pickle.loads(pickle.dumps(raised.value))  # as between the processes of cross_val_score
    assert (str(copied), copied.status) == (detail, 404)


def test_an_answer_from_some_other_program(relay):
    relay.script += [(200, b"<html>", {}), (301, b"", {"Location": "/elsewhere"})]
    with pytest.raises(Unreachable, match="not JSON"):
        Client(relay.url).tasks()
    with pytest.raises(ServiceError, match="/elsewhere"):
        Client(relay.url).tasks()


@pytest.mark.parametrize("alias", ["..", "", "a/b", "a?b", "a#"])
def test_a_name_cannot_reach_another_route(relay, alias):
    with pytest.raises(BadArgument, match="not a name"):
        Client(relay.url).drop_source_alias("precious", alias)
    assert relay.seen == []


@pytest.mark.parametrize(
    "given", [{"url": "localhost:8000"}, {"url": "http://127.0.0.1:port"}, {"key": "a\nb"}]
)
def test_a_bad_address_or_key(given):
    with pytest.raises(BadArgument):
        Client(**given)


def test_lists_follow_their_pages(relay):
    relay.script += [(200, b'{"items": [1], "next": "a"}', {}), (200, b'{"items": [2], "next": null}', {})]
    assert Client(relay.url).sources(tag="x") == [1, 2]
    assert relay.seen[1].line == "GET /v1/sources?tag=x&cursor=a"


@pytest.mark.parametrize(
    ("state", "message"),
    [("failed", "failed: No memory"), ("cancelled", "cancelled"), ("running", "still running")],
)
def test_a_job_that_gives_no_model(relay, state, message):
    job = {"id": "j", "state": state, "error": "No memory."}
    relay.script += [(200, json.dumps(job).encode(), {})]
    with pytest.raises(JobError, match=message) as raised:
        Client(relay.url).wait("j", timeout=0)
    assert raised.value.job == job


def test_the_requests_for_sharing_withdrawing_and_explaining(relay):
    relay.script += [OK] * 3
    client = Client(relay.url)
    client.share_source("s", rows=["ann"])
    client.withdraw_source("s", models=True)
    client.explain("m@2", ROWS)
    assert [(request.line, request.body and json.loads(request.body)) for request in relay.seen] == [
        ("PUT /v1/sources/s/sharing", {"rows": ["ann"], "model": []}),
        ("POST /v1/sources/s/withdraw?models=true", b""),
        ("POST /v1/models/m@2/explain", {"rows": ROWS}),
    ]
