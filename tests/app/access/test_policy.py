"""Every route of the API, with no key, a revoked key, each role, the owner, a partner and a stranger."""

from types import SimpleNamespace
from typing import get_args

import pytest
from fastapi.routing import APIRoute, iter_route_contexts

from app.access.caller import Role
from app.access.keys import revoke_keys
from app.access.policy import ROUTES, Part
from app.api import create_api
from app.platform.database import now
from app.platform.tables import webhooks
from tests.support.keys import database_of, holder, share
from tests.support.registry import (
    add_source,
    add_task,
    answer,
    fresh_name,
    make_rows,
    submit,
    train,
    with_ids,
)

API = create_api()
SERVED = [
    f"{method} {route.path_format}"
    for route in iter_route_contexts(API.routes)
    if isinstance(route.original_route, APIRoute)
    for method in route.methods
]
OPEN_TO_ALL = {
    "GET /docs",
    "GET /health/live",
    "GET /health/ready",
    "GET /v2/health/live",
    "GET /v2/health/ready",
}
GUARDED = [route for route in SERVED if route not in OPEN_TO_ALL]
ABOUT_ONE_THING = [route for route in SERVED if "{" in route]
# The routes of a source that each sharing list opens. Every other stays closed.
USE = {"GET /v1/sources/{name}", "GET /v1/sources/{name}/versions", "POST /v1/sources/{name}/evaluate"}
OPENED = {
    "use": USE,
    "rows": USE,
    "model": USE | {"GET /v1/sources/{name}/model", "POST /v1/sources/{name}/predict"},
}
# POSTs that change nothing, and one that leaves what exists as it is.
REPEATABLE = ("/scores", "/predict", "/evaluate", "/explain", "/infer", "/penguins", "/suggestions", "/drift")


@pytest.fixture(scope="module")
def world(keyed):
    return make_world(keyed)


def make_world(keyed):
    """An owner with one of each thing and a revoked key, a partner under each list, and strangers."""
    owner = holder(keyed, "train")
    partners = {part: holder(keyed, "train") for part in get_args(Part)}
    source = add_source(owner, rows=make_rows(40), tags=[owner.owner])
    task = add_task(owner, with_ids(make_rows(20, seed=1)), id="patient")
    share(owner, source, **{part: [partner.owner] for part, partner in partners.items()})
    model = train(owner, task, [source])
    for path in (f"sources/{source}", f"models/{model}"):
        answer(owner.http.put(f"/v1/{path}/aliases/live", json={"version": 1}))
    answer(owner.http.put(f"/v1/models/{model}/policy", json={"retrain_after": 100}))
    with database_of(keyed) as db, db.write() as connection:  # the server lists no host, so it would refuse
        webhook = {"uuid": fresh_name(), "url": "", "events": [], "secret": "", "created_at": now()}
        connection.execute(webhooks.insert(), {"owner": owner.owner, **webhook})
    revoked = holder(keyed, "admin", owner.owner)
    answer(revoked.http.get("/v1/whoami"))
    with database_of(keyed) as db, db.write() as connection:
        revoke_keys(connection, revoked.key)
    job = answer(owner.http.get("/v1/jobs/latest"))["id"]  # a query, so the server has seen the revocation
    # The model is cached, as it would be in use.
    answer(owner.http.post(f"/v1/models/{model}/predict", json={"rows": make_rows(1)}))
    return SimpleNamespace(
        owner=owner,
        partners=partners,
        revoked=revoked,
        strangers={role: holder(keyed, role) for role in get_args(Role)},
        names={"sources": source, "tasks": task, "models": model, "jobs": job, "webhooks": webhook["uuid"]},
    )


def call(server, route, names=None, **request):
    """With no `names`, it asks for things that do not exist, and so changes nothing."""
    method, path = route.split()
    name = names[path.split("/")[2]] if names else "nothing"
    bodies = {
        "aliases/{alias}": {"version": 1},
        "/rows": {"rows": with_ids(make_rows(2))},
        "/predict": {"rows": make_rows(2)},
        "/drift": {"rows": make_rows(2)},
        "/explain": {"rows": make_rows(2)},
        "/evaluate": {"rows": make_rows(9), "label": "y"},
        "/infer": {"inputs": [{"name": "all", "datatype": "BYTES", "shape": [1, 3], "data": [0, 0, "red"]}]},
        "/suggestions": {"count": 1},
        "/labels": {"labels": [{"id": "p1", "label": "a"}]},
        "/policy": {"retrain_after": 100},
        "/sharing": {"rows": ["*"], "model": ["*"]},
    }
    body = next((body for ending, body in bodies.items() if path.endswith(ending)), None)
    url = path.format(name=name, id="p1" if "/rows/" in path else name, alias="live", version=1)
    return server.http.request(method, url, json=body, **request)


def test_every_route_has_a_rule_and_every_rule_a_route():
    assert sorted(SERVED) == sorted(ROUTES)


def test_only_probes_and_the_documentation_need_no_key():
    assert {route for route, rule in ROUTES.items() if not rule.roles} == OPEN_TO_ALL
    others = {r.path for r in iter_route_contexts(API.routes) if not isinstance(r.original_route, APIRoute)}
    assert others == {"/openapi.json", "/static-offline-docs"}


@pytest.mark.parametrize("route", sorted(OPEN_TO_ALL))
def test_a_route_that_needs_no_key(keyed, route):
    assert call(keyed, route).is_success


@pytest.mark.parametrize("route", GUARDED)
def test_no_key_and_a_revoked_key(keyed, world, route):
    for server in (keyed, world.revoked):
        response = call(server, route)
        assert response.status_code == 401
        assert response.headers["www-authenticate"].startswith("Basic " if ROUTES[route].page else "Bearer ")


@pytest.mark.parametrize("route", GUARDED)
def test_each_role(world, route):
    for role, server in world.strangers.items():
        response = call(server, route)
        assert (response.status_code == 403) == (role not in ROUTES[route].roles), (role, response.text)
        assert response.status_code != 401
        assert response.status_code < 500


def test_what_the_narrow_roles_reach():
    def reached_by(role):
        return {route for route, rule in ROUTES.items() if role in rule.roles}

    anyones = reached_by("predict") & reached_by("upload")
    assert anyones == {"GET /", "GET /v2", "GET /v1/whoami", "GET /metrics"}
    assert all(" /v1/sources" in route for route in reached_by("upload") - anyones)
    for route in reached_by("predict") - anyones:
        assert "/models" in route
        assert route.startswith("GET") or route.endswith(REPEATABLE)
    private = ("/held-out", "/sites", "/suggestions", "/export", "/policy")
    assert not any(route.endswith(private) for route in reached_by("predict"))
    assert reached_by("admin") - reached_by("train") == {"GET /v1/audit"}


def assert_unknown(server, route, names):
    """The answer is word for word that for a thing which does not exist."""
    response, unknown = call(server, route, names), call(server, route)
    assert response.status_code == unknown.status_code in (403, 404), response.text
    assert response.text.replace(names[route.split("/")[2]], "nothing") == unknown.text


@pytest.mark.parametrize("route", ABOUT_ONE_THING)
def test_a_stranger(world, route):
    for role in ("predict", "upload", "train"):
        assert_unknown(world.strangers[role], route, world.names)


@pytest.mark.parametrize("route", ABOUT_ONE_THING)
def test_an_owner_named_under_each_list(world, route):
    for part, partner in world.partners.items():
        if " /v1/sources/" in route:
            response = call(partner, route, world.names)
            assert response.status_code == (200 if route in OPENED[part] else 403), (part, response.text)
        else:
            assert_unknown(partner, route, world.names)


def test_the_owner(keyed):
    """It changes and deletes things, so it has a world of its own."""
    world = make_world(keyed)

    def order(route):
        """Deletes come last, and those of parts come before the whole."""
        return route.startswith("DELETE"), route.startswith("PUT"), -route.count("/")

    refused = {}
    for route in sorted(ABOUT_ONE_THING, key=order):
        if not (response := call(world.owner, route, world.names)).is_success:
            refused[route] = response.status_code
    assert refused.pop("POST /v1/models/{name}/aliases/{alias}/rollback") == 409  # it has never moved
    assert refused == {}


@pytest.mark.parametrize("kind", ["sources", "tasks", "models", "jobs", "webhooks"])
def test_lists_leave_out_what_is_another_owners(world, kind):
    def lists_it(server):
        return world.names[kind] in server.http.get(f"/v1/{kind}", params={"limit": 1000}).text

    assert lists_it(world.owner)
    seers = {who for who, server in (world.strangers | world.partners).items() if lists_it(server)}
    assert seers == ({"admin", *world.partners} if kind == "sources" else {"admin"})


@pytest.mark.parametrize("route", [route for route in SERVED if route.startswith("GET") and "{" not in route])
def test_no_page_or_list_names_anything_to_a_stranger(world, route):
    for role in ("predict", "upload", "train"):
        query = {"q": world.owner.owner} if route == "GET /" else None
        text = call(world.strangers[role], route, params=query).text
        assert [name for name in world.names.values() if name in text] == []


def test_only_those_who_are_named_score_and_train_on_a_source(world):
    source, tag = world.names["sources"], world.owner.owner
    for who in ("train", "admin", *world.partners):
        server, is_named = (world.strangers | world.partners)[who], who in world.partners
        task = add_task(server)
        for selection in ({"sources": [source]}, {"sources": [f"{source}@live"]}, {"tags": [tag]}, {}):
            scores = server.http.post(f"/v1/tasks/{task}/scores", json=selection)
            assert (scores.is_success and source in scores.text) == is_named, (who, scores.text)
            assert is_named or "sources" in selection or source not in scores.text
        assert submit(server, task, [source]).status_code == (202 if is_named else 404)


@pytest.mark.parametrize("route", GUARDED)
def test_only_pages_take_the_key_as_a_password(keyed, world, route):
    response = call(keyed, route, auth=("anyone", world.strangers["admin"].key))
    assert (response.status_code != 401) == ROUTES[route].page
    assert route.startswith("GET") or not ROUTES[route].page


def test_the_document_declares_keys():
    document = API.openapi()
    assert document["components"]["securitySchemes"]["key"]["scheme"] == "bearer"
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            assert ("security" in operation) == (f"{method.upper()} {path}" not in OPEN_TO_ALL)
            parameters = [parameter["name"] for parameter in operation.get("parameters", [])]
            assert ("Idempotency-Key" in parameters) == (method != "get" and not path.endswith(REPEATABLE))
