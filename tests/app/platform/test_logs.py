import asyncio
import json
import subprocess
import sys

import httpx
import pytest

from app.api import create_app
from app.platform.settings import Settings
from app.registry.service import Service
from tests.support.jobs import job_now, submit_small_job
from tests.support.keys import database_of
from tests.support.registry import refusal
from tests.support.servers import PATIENCE, environment, wait_until

# Every way in which an exception's or a warning's text reaches a log.
LEAKS = """
import asyncio, logging, sys, threading, warnings
import sqlalchemy as sa
from app.platform.logs import set_up_logging
from app.platform.settings import Settings

set_up_logging(Settings())
log, value = logging.getLogger("app.test"), sys.argv[1]

def fail():
    try:
        float(value)
    except ValueError as error:
        error.add_note(value)
        raise ExceptionGroup(value, [KeyError(value)]) from error

async def unawaited():
    fail()

async def forget_a_task():
    asyncio.create_task(unawaited())
    await asyncio.sleep(0)

class Dying:
    def __del__(self):
        fail()

try:
    fail()
except Exception as error:
    log.exception("Caught")
    log.warning("As an argument: %s", error)
    log.warning(error)
log.warning("Away: %s", sa.exc.OperationalError("SELECT", [value], OSError("refused\\nDETAIL: " + value)))
log.warning("Misused: %d", value)
warnings.warn(value)
thread = threading.Thread(target=fail)
thread.start()
thread.join()
asyncio.run(forget_a_task())
Dying()
fail()
"""


@pytest.mark.parametrize("style", ["json", "text"])
def test_a_log_has_the_places_of_errors_but_not_their_text(tmp_path, style):
    command, env = [sys.executable, "-c", LEAKS, "marker-7f3a"], environment(tmp_path, log_format=style)
    log = subprocess.run(command, env=env, capture_output=True, text=True, timeout=PATIENCE).stderr
    assert "marker" not in log
    assert (log.count("KeyError"), log.count("ValueError"), log.count("in fail")) == (5, 5, 10)
    for kept in ("As an argument: ExceptionGroup", "Away: refused", "UserWarning at"):
        assert kept in log
    if style == "json":
        assert {json.loads(line)["level"] for line in log.splitlines()} == {"warning", "error"}


def line_of(server, response):
    identifier = response.headers["x-request-id"]
    (line,) = wait_until(lambda: [one for one in server.logged("") if one.get("request_id") == identifier])
    return line


def test_a_request_is_logged_under_its_id_without_what_the_caller_wrote(server):
    response = server.http.get("/v1/tasks/marker-7f3a?marker-7f3a", headers={"X-Request-ID": "proxy.17"})
    line = line_of(server, response)
    assert (line["request_id"], line["method"], line["route"]) == ("proxy.17", "GET", "/v1/tasks/{name}")
    assert line["status"] == response.status_code
    unusable = [server.http.get("/marker-7f3a", headers={"X-Request-ID": "marker-7f3a, 2"}) for _ in range(2)]
    assert len({line_of(server, response)["request_id"] for response in unusable}) == 2
    assert "marker-7f3a" not in server.log


def test_a_job_can_be_followed_from_its_request(server):
    job = job_now(server, submit_small_job(server), wait=200)

    def messages():
        return {line["message"] for line in server.logged("") if job["id"] in json.dumps(line)}

    wait_until(lambda: messages() == {"Request", "A job started", "A job succeeded"})


def test_a_patch_is_logged_under_its_own_method(server):
    assert line_of(server, server.http.patch("/v1/tasks/any/labels"))["method"] == "PATCH"


@pytest.mark.parametrize("route", ["GET /v1/models/any", "POST /v1/models/any/predict"])
def test_an_internal_error_gives_the_request_id_and_not_its_text(server, monkeypatch, route):
    def fail(*_):
        raise LookupError("marker-7f3a")

    async def send(service):
        async def app(scope, *channels):
            await create_app(service)(scope | {"state": {"service": service}}, *channels)

        transport = httpx.ASGITransport(app, raise_app_exceptions=False)
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as http:
            return await http.request(*route.split())

    with database_of(server) as db:
        service = Service(Settings(), db)
        monkeypatch.setattr(db, "read", fail)
        response = asyncio.run(send(service))
    assert f"request id {response.headers['x-request-id']} " in refusal(response, 500)
    assert "marker" not in response.text
