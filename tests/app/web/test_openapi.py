import re

import jsonschema_rs
import pytest

from benchmarks.faults.receiver import run_receiver
from core.methods.table import METHODS
from tests.support.keys import holder
from tests.support.registry import add_source, add_task, answer, refusal, submit, train
from tests.support.servers import run_server


@pytest.fixture(scope="module")
def document(server):
    return answer(server.http.get("/openapi.json"))


@pytest.fixture
def receiver():
    with run_receiver() as running:
        yield running


@pytest.fixture
def empty(tmp_path, receiver):
    with run_server(tmp_path, webhook_hosts=receiver.url.removeprefix("http://")) as running:
        yield running


def operations_by_path(document):
    return [
        (method, path, operation)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    ]


def operations_by_section(document):
    sections = [tag["name"] for tag in document["tags"]]
    return sorted(operations_by_path(document), key=lambda item: sections.index(item[2]["tags"][0]))


def check(document, schema, value):
    jsonschema_rs.validate(schema | {"components": document["components"]}, value)


def example_values(operation, place):
    """What Swagger UI prefills, for which a default comes before an example."""
    return {
        parameter["name"]: parameter.get("example") or next(iter(parameter["examples"].values()))["value"]
        for parameter in operation.get("parameters", [])
        if parameter["in"] == place
        and parameter.keys() & {"example", "examples"}
        and "default" not in parameter["schema"]
    }


def example_requests(document, operation, again):
    """What Swagger UI sends for each media type. `again` leaves out all but the one that it opens on."""
    requests = []
    for media_type, body in operation.get("requestBody", {}).get("content", {}).items():
        if media_type == "application/json":
            values = [one["value"] for one in body.get("examples", {}).values()] or [body["example"]]
            for value in values:
                check(document, body["schema"], value)
            requests += [{"json": value} for value in reversed(values[: 1 if again else None])]
        elif media_type == "text/csv":
            requests.append({"content": body["example"], "headers": {"content-type": media_type}})
        else:
            fields = {name: field["examples"][0] for name, field in body["schema"]["properties"].items()}
            requests.append({"files": {name: (None, str(value)) for name, value in fields.items()}})
    if "201" in operation["responses"]:  # a name may be free only once
        return (requests[:1] if again else requests[-1:]) or [{}]
    return requests or [{}]


def as_its_description_says(server, receiver, url, request):
    """A webhook takes the reader's own address, and then its id."""
    if url == "/v1/webhooks" and request:
        request["json"] = request["json"] | {"url": receiver.url}
    elif url.startswith("/v1/webhooks/"):
        url = f"/v1/webhooks/{answer(server.http.get('/v1/webhooks'))['items'][0]['id']}"
    return url


def test_every_example_works_from_top_to_bottom_and_then_again(empty, receiver, document):
    for again, order in enumerate([operations_by_section, operations_by_path]):
        for method, path, operation in order(document):
            values = example_values(operation, "path")
            if again and "version" in values:  # As Swagger UI does, since no number is used twice.
                values["version"] = answer(empty.http.get(f"/v1/models/{values['name']}"))["version"]
            url = path.format(**values)
            query = example_values(operation, "query")
            for request in example_requests(document, operation, again):
                url = as_its_description_says(empty, receiver, url, request)
                response = empty.http.request(method, url, params=query, **request)
                assert response.is_success, (method, url, response.text)
                declared = operation["responses"][str(response.status_code)].get("content", {})
                media_type = response.headers.get("content-type", "").partition(";")[0]
                if response.content:
                    assert media_type in declared, (method, path)
                if response.content and media_type == "application/json":
                    check(document, declared[media_type]["schema"], response.json())
    jobs = answer(empty.http.get("/v1/jobs?state=succeeded"))["items"]
    assert {job["method"] for job in jobs} == METHODS.keys()


def test_a_second_owner_gets_a_task_of_their_own_and_may_use_the_penguins(keyed):
    owners = holder(keyed, "train"), holder(keyed, "train")
    first, second = (answer(owner.http.post("/v1/examples/penguins"), 201) for owner in owners)
    assert first["task"] != second["task"]
    train(owners[1], second["task"], ["adelie-biscoe"], "cdv")


def test_an_unknown_parameter_lists_the_known_ones(server):
    detail = refusal(submit(server, "any", [], params={"tetha": 1}), 422)
    assert "'params.tetha' is not known" in detail
    assert "basis, evaluate, seed, theta, top" in detail


def test_sharing_with_an_owner_who_has_no_key_warns(keyed):
    owner, partner = holder(keyed, "upload"), holder(keyed, "train")
    path = f"/v1/sources/{add_source(owner)}/sharing"
    assert "warnings" not in answer(owner.http.put(path, json={"rows": [partner.owner], "model": ["*"]}))
    (warning,) = answer(owner.http.put(path, json={"rows": [partner.owner], "model": ["zurihc"]}))["warnings"]
    assert warning.startswith("No key belongs to zurihc.")


def test_a_model_whose_only_job_was_cancelled_says_so(stalled):
    stalled = holder(stalled, "train")
    job = answer(submit(stalled, add_task(stalled), [add_source(stalled)]), 202)
    answer(stalled.http.post(f"/v1/jobs/{job['id']}/cancel"))
    path = f"/v1/models/{job['model']['name']}"
    for reference in (path, f"{path}@1"):
        assert f"its job {job['id']} was cancelled" in refusal(stalled.http.get(reference), 404)
    assert "job" not in refusal(stalled.http.get(f"{path}@2"), 404)


def test_the_penguins_can_be_loaded_twice(server):
    for _ in range(2):
        loaded = answer(server.http.post("/v1/examples/penguins"), 201)
    sources = answer(server.http.get("/v1/sources", params={"tag": loaded["tag"]}))["items"]
    assert sorted((source["version"], source["data"]) for source in sources) == [
        *[(1, "available")] * 2,
        *[(1, "withheld")] * 2,
    ]
    assert answer(server.http.get(f"/v1/tasks/{loaded['task']}"))["labelled"] == 10


def test_every_route_is_described(document):
    operations = operations_by_path(document)
    assert len({operation["operationId"] for *_, operation in operations}) == len(operations)
    for _, path, operation in operations:
        assert operation["summary"]
        assert set(re.findall(r"{(\w+)}", path)) == example_values(operation, "path").keys()
        assert "{" not in path or "404" in operation["responses"]
    assert (
        set(re.findall(r"#/components/schemas/([\w-]+)", str(document)))
        <= document["components"]["schemas"].keys()
    )


def test_swagger_ui_needs_no_network(server):
    page = server.http.get("/docs").text
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert len(links) == 3
    assert all(link.startswith("/") and server.http.get(link).is_success for link in links)
