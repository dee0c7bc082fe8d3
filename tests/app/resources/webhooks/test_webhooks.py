"""Every address here is that of a receiver which the test has started."""

import itertools
import json
import threading
import time
from email.utils import formatdate

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from app.platform.settings import Settings
from app.resources.webhooks.delivery import allowed_url, new_secret, send
from benchmarks.faults.receiver import run_receiver
from core.errors import InputError
from tests.support.jobs import submit_endless_job
from tests.support.keys import holder, revoke
from tests.support.registry import add_source, add_task, answer, make_rows, refusal, submit, train
from tests.support.servers import run_server, wait_until

LOOPBACK = {"webhook_hosts": "127.0.0.1"}


@pytest.fixture(scope="module")
def hooked(tmp_path_factory):
    settings = {"webhook_timeout_seconds": 1000, "max_webhooks": 2, "retrain_quiet_seconds": 0}
    with run_server(tmp_path_factory.mktemp("hooked"), **LOOPBACK, **settings) as running:
        yield running


@pytest.fixture
def receiver():
    with run_receiver() as running:
        yield running


def add_webhook(api, receiver, **fields):
    return answer(api.http.post("/v1/webhooks", json={"url": f"{receiver.url}/in?t=1", **fields}), 201)


def shown(api, webhook):
    return answer(api.http.get(f"/v1/webhooks/{webhook['id']}"))


def move_an_alias(api):
    name = add_source(api)
    answer(api.http.put(f"/v1/sources/{name}/aliases/live", json={"version": 1}))
    return name


def test_each_event_is_signed_and_goes_to_its_owner_alone(hooked, receiver):
    owner, partner, admin = holder(hooked, "train"), holder(hooked, "upload"), holder(hooked, "admin")
    with run_receiver() as other:
        webhook = add_webhook(owner, receiver)
        idle = [(admin, add_webhook(admin, other)), (owner, add_webhook(owner, other, events=["job.failed"]))]
        assert "TREEGRAFT_MAX_WEBHOOKS" in refusal(
            owner.http.post("/v1/webhooks", json={"url": other.url}), 409
        )
        task, source = add_task(owner), add_source(partner, use=[owner.owner])
        model = train(owner, task, [source])
        answer(owner.http.put(f"/v1/models/{model}/policy", json={"retrain_after": 1, "alias": "live"}))
        answer(owner.http.post(f"/v1/tasks/{task}/rows", json={"rows": make_rows(1)}))
        wait_until(lambda: len(receiver.events()) == 3)
        answer(partner.http.delete(f"/v1/sources/{source}"), 204)
        answer(owner.http.post(f"/v1/tasks/{task}/rows", json={"rows": make_rows(1)}))
        wait_until(lambda: len(receiver.events()) == 4)
        answer(owner.http.post(f"/v1/jobs/{submit_endless_job(owner)['id']}/cancel"))
        wait_until(lambda: len(receiver.events()) == 5 and not any(shown(*one)["pending"] for one in idle))
        assert [event["type"] for event in other.events()] == ["job.failed"]

    events = [Webhook(webhook["secret"]).verify(one.body, one.headers) for one in receiver.requests]
    types = ["job.succeeded", "job.succeeded", "alias.moved", "job.failed", "job.cancelled"]
    assert [event["type"] for event in events] == types
    assert all(event.keys() == {"type", "timestamp", "data"} for event in events)
    job = answer(owner.http.get(f"/v1/jobs/{events[1]['data']['id']}"))
    assert events[1]["data"] == {
        key: job[key] for key in ("id", "state", "model", "task", "method", "promotion")
    }
    assert events[2]["data"] == {
        "kind": "model",
        "name": model,
        "alias": "live",
        "version": 2,
        "previous": None,
    }
    assert "error" not in events[3]["data"]
    with pytest.raises(WebhookVerificationError):
        Webhook(new_secret()).verify(receiver.requests[0].body, receiver.requests[0].headers)

    told = admin.http.get("/v1/webhooks").text, admin.http.get("/v1/audit?kind=webhook").text, hooked.log
    assert [webhook["id"] in text for text in told] == [True, True, False]
    assert not any(webhook["secret"] in text for text in told)
    assert "t=1" not in told[1]


def test_a_slow_receiver_delays_nothing_else(hooked, receiver):
    owner, asked, released = holder(hooked, "train"), threading.Event(), threading.Event()
    with run_receiver(lambda: asked.set() or (released.wait() and 204)) as slow:
        stuck = add_webhook(owner, slow)
        add_webhook(owner, receiver)
        move_an_alias(owner)
        wait_until(asked.is_set)
        train(owner, add_task(owner), [add_source(owner)])
        wait_until(lambda: len(receiver.events()) == 2)
        assert shown(owner, stuck)["pending"] == 2
        answer(owner.http.delete(f"/v1/webhooks/{stuck['id']}"), 204)
        released.set()
    assert len(answer(owner.http.get("/v1/webhooks"))["items"]) == 1


@pytest.mark.slow
def test_retries_survive_a_kill_and_follow_no_redirect(tmp_path):
    with run_receiver(lambda: 307) as receiver:
        with run_server(tmp_path, worker=False, webhook_timeout_seconds=2, **LOOPBACK) as first:
            webhook = add_webhook(first, receiver)
            job = answer(submit(first, add_task(first), [add_source(first)]), 202)
            answer(first.http.post(f"/v1/jobs/{job['id']}/cancel"))
            assert "Redirects are not followed" in wait_until(lambda: shown(first, webhook)["last_error"])
            first.popen.kill()
        receiver.status = lambda: 200
        with run_server(tmp_path, worker=False, **LOOPBACK) as again:
            wait_until(lambda: not shown(again, webhook)["pending"])
            assert shown(again, webhook)["last_error"] is None
    (sent,) = {(one.path, one.headers["webhook-id"], one.body) for one in receiver.requests}
    assert (sent[0], json.loads(sent[2])["data"]["id"]) == ("/in?t=1", job["id"])


def test_a_receiver_that_is_gone_gets_nothing_more(hooked):
    owner = holder(hooked, "train")
    with run_receiver(lambda: 410) as gone:
        webhook = add_webhook(owner, gone)
        move_an_alias(owner)
        wait_until(lambda: shown(owner, webhook)["state"] == "disabled")
        move_an_alias(owner)
    assert (shown(owner, webhook)["pending"], len(gone.requests)) == (0, 1)
    assert "add it again" in shown(owner, webhook)["last_error"]


def test_retry_after_pauses_every_event_of_that_webhook_alone(hooked):
    owner, attempts = holder(hooked, "train"), itertools.count()
    # The other receiver fails once. Its retry marks the time by which the first would have had one too.
    with (
        run_receiver(lambda: 429) as busy,
        run_receiver(lambda: 500 if next(attempts) == 1 else 204) as other,
    ):
        busy.headers = {"Retry-After": "3600"}
        webhook, _ = add_webhook(owner, busy), add_webhook(owner, other)
        move_an_alias(owner)
        wait_until(lambda: shown(owner, webhook)["last_error"] and other.events())
        move_an_alias(owner)
        wait_until(lambda: len(other.events()) == 2)
    assert (shown(owner, webhook)["pending"], len(busy.requests)) == (2, 1)


@pytest.mark.parametrize(
    ("status", "retry_after", "pause"),
    [
        (503, "120", 120),
        (429, "in an hour", 3600),
        (429, "9" * 400, 86_400),
        (429, "soon", 0),
        (502, None, 0),
        (500, None, None),
    ],
)
def test_the_pause_that_an_answer_asks_for(status, retry_after, pause):
    if retry_after == "in an hour":
        retry_after = formatdate(time.time() + 3600, usegmt=True)
    with run_receiver(lambda: status) as receiver:
        receiver.headers = {"Retry-After": retry_after} if retry_after else {}
        outcome = send(receiver.url, new_secret(), "id", b"{}", Settings(**LOOPBACK))
    assert outcome.pause == (pause and pytest.approx(pause, rel=0.05))


def test_a_webhook_is_suspended_while_its_owner_has_no_key(hooked, receiver):
    owner, admin = holder(hooked, "train"), holder(hooked, "admin")
    webhook, source = add_webhook(owner, receiver), add_source(owner)
    revoke(owner)
    with run_receiver() as other:
        add_webhook(admin, other)
        answer(admin.http.put(f"/v1/sources/{source}/aliases/live", json={"version": 1}))
        move_an_alias(admin)
        wait_until(other.events)
    assert (shown(admin, webhook)["state"], receiver.requests) == ("suspended", [])
    holder(hooked, "predict", owner.owner)
    wait_until(receiver.events)


def test_the_secret_goes_with_its_webhook(hooked, receiver):
    owner, request = (
        holder(hooked, "train"),
        {"json": {"url": receiver.url}, "headers": {"Idempotency-Key": "k"}},
    )
    first, retried = (answer(owner.http.post("/v1/webhooks", **request), 201) for _ in range(2))
    assert retried == first
    answer(owner.http.delete(f"/v1/webhooks/{first['id']}"), 204)
    assert answer(owner.http.post("/v1/webhooks", **request), 201)["secret"] != first["secret"]


def test_an_attempt_gives_its_reason(receiver):
    def attempt(url, **settings):
        return send(url, new_secret(), "id", b"{}", Settings(**settings)).error

    assert "TREEGRAFT_WEBHOOK_HOSTS" in attempt(receiver.url)  # as when a host is taken off the list
    assert receiver.requests == []
    released = threading.Event()
    with run_receiver(lambda: released.wait() and 204) as slow:
        assert "did not answer" in attempt(slow.url, webhook_timeout_seconds=0.1, **LOOPBACK)
        released.set()


def test_no_host_is_listed_by_default(server, receiver):
    assert "TREEGRAFT_WEBHOOK_HOSTS" in refusal(
        server.http.post("/v1/webhooks", json={"url": receiver.url}), 422
    )
    for events in ([], ["job.started"]):
        body = {"url": receiver.url, "events": events}
        assert "events" in refusal(server.http.post("/v1/webhooks", json=body), 422)


def test_the_check_of_an_address_which_calls_nothing():
    settings = Settings(webhook_hosts="[::1], CI.example, one.example:8443")
    for url in ("https://ci.EXAMPLE:9/a?b", "https://one.example:8443", "http://[::1]:9"):
        assert allowed_url(url, settings)
    for url in (
        *("https://one.example", "https://a.ci.example", "https://ci.example.test", "ftp://ci.example"),
        *("https://ci.example@other.example", "https://user@ci.example", "https://other.example#@ci.example"),
        *("ci.example", "", "http://", "http://ci.example:99999", "http://ci.example:0", "http://xn--"),
        *("http://ci.example/\r\nHost: a", "http://ci.example/\ud800", "http://[::1"),
    ):
        with pytest.raises(InputError):
            allowed_url(url, settings)
