"""What was public in any release still works, and the checkers can tell when it does not."""

import re
from pathlib import Path
from typing import Literal, TypedDict, Unpack

import pytest
from fastapi import FastAPI
from pydantic import Field, create_model

from tests.promises import client_surface, openapi_changes
from tests.promises.snapshots import read, releases

# Patterns for the breaks that are intended. Each has its upgrade step in CHANGELOG.md.
INTENDED = Path(__file__).with_name("intended_breaks.txt").read_text().splitlines()


def unintended(changes):
    return [change for change in changes if not any(re.search(line, change) for line in INTENDED if line)]


@pytest.mark.parametrize("release", releases())
def test_the_api_keeps_its_promises(release):
    changes = openapi_changes.breaking_changes(read(release, "openapi"), openapi_changes.describe_api())
    assert unintended(changes) == []


@pytest.mark.parametrize("release", releases())
def test_the_client_keeps_its_promises(release):
    changes = client_surface.breaking_changes(read(release, "client"), client_surface.describe_client())
    assert unintended(changes) == []


def document(sent=None, given=None, query=int, path="/things", status=200, name="add"):
    """An API with one route. A field that is given as None is left out."""

    def model(title, changes):
        fields = {
            "size": (int, Field(le=9)),
            "kind": (Literal["a", "b"], "a"),
            "notes": (list[str] | None, None),
        }
        inner = create_model(
            title, **{key: field for key, field in (fields | (changes or {})).items() if field}
        )
        return create_model(f"{title}s", items=(list[inner], ...), parent=(f"{title}s | None", None))

    def route(body: model("Order", sent), limit: query = 1): ...

    api = FastAPI()
    api.post(path, response_model=model("Thing", given), status_code=status, operation_id=name)(route)
    return api.openapi()


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({}, None),
        ({"sent": {"extra": (int, 0)}}, None),
        ({"sent": {"size": (float | None, Field(None, le=99))}}, None),
        ({"sent": {"kind": (Literal["a", "b", "c"], "a")}}, None),
        ({"given": {"extra": (int, ...)}}, None),
        ({"given": {"notes": (list[str], ...)}}, None),
        ({"query": float}, None),
        ({"path": "/others"}, "POST /things is gone"),
        ({"status": 201}, "200 is gone"),
        ({"name": "create"}, "operationId"),
        ({"query": bool}, "query:limit has another type"),
        ({"sent": {"extra": (int, ...)}}, "extra is now required"),
        ({"sent": {"notes": None}}, "notes is gone"),
        ({"sent": {"notes": (list[str], None)}}, "notes has another type"),
        ({"sent": {"notes": (list[int] | None, None)}}, "notes[] has another type"),
        ({"sent": {"size": (int, Field(le=8))}}, "another maximum"),
        ({"sent": {"size": (int, Field(ge=0, le=9))}}, "another minimum"),
        ({"sent": {"kind": (Literal["a"], "a")}}, "has lost 'b'"),
        ({"sent": {"kind": (Literal["a", "b"], "b")}}, "another default"),
        ({"given": {"kind": None}}, "kind is gone"),
        ({"given": {"kind": (Literal["a", "c"], "a")}}, "has lost 'b'"),
        ({"given": {"size": (int | None, Field(le=9))}}, "size has another type"),
        ({"given": {"size": (int, Field(0, le=9))}}, "size is no longer always there"),
    ],
)
def test_the_api_checker(change, found):
    changes = openapi_changes.breaking_changes(document(), document(**change))
    assert any(found in one for one in changes) if found else changes == []


def test_the_api_checker_on_the_real_document():
    old, new = openapi_changes.describe_api(), openapi_changes.describe_api()
    del new["components"]["schemas"]["Job"]["properties"]["stage"]
    assert "GET /v1/jobs 200.items[].stage is gone" in openapi_changes.breaking_changes(old, new)
    assert openapi_changes.breaking_changes(new, old) == []


def surface(signature="self, a, b=1, *, c=2", base="ValueError", body="self.status = 1"):
    namespace = {"__name__": "made", "Unpack": Unpack, "TypedDict": TypedDict}
    exec(f"class Thing({base}):\n def call({signature}): {body}", namespace)
    return client_surface.describe({"Thing": namespace["Thing"]})


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ({}, None),
        ({"signature": "self, a=0, b=1, d=3, *, e=4, c=2, **more"}, None),
        ({"signature": "self, a, b=1, c=2"}, None),
        ({"base": "UnicodeError", "body": "self.status = self.more = 1"}, None),
        ({"signature": "self, a, b=1, **more: Unpack[TypedDict('More', {'c': int})]"}, None),
        ({"signature": "self, a, b=1, **more: Unpack[TypedDict('More', {'d': int})]"}, "c is gone"),
        ({"signature": "self, a, b=1"}, "c is gone"),
        ({"signature": "self, a, d=0, b=1, *, c=2"}, "b has moved"),
        ({"signature": "self, a, *, b=1, c=2"}, "b has moved"),
        ({"signature": "self, a, /, b=1, *, c=2"}, "a has moved"),
        ({"signature": "self, a, b=5, *, c=2"}, "b has another default"),
        ({"signature": "self, a, b, *, c=2"}, "b has another default"),
        ({"signature": "self, a, b=1, *, c=2, d"}, "d is now required"),
        ({"base": "Exception"}, "Thing is a ValueError: gone"),
        ({"body": "self._status = 1"}, "Thing.status: gone"),
    ],
)
def test_the_client_checker(change, found):
    changes = client_surface.breaking_changes(surface(), surface(**change))
    assert any(found in one for one in changes) if found else changes == []
