"""Swagger UI in a real browser, with the slips that people make."""

import json
import os

import pytest
from playwright.sync_api import expect

from app.demo.examples import OWNED_NAMES
from tests.support.keys import holder
from tests.support.registry import add_source, add_task, answer, fresh_name, make_rows, stump, to_csv, train
from tests.support.servers import PATIENCE

TABLE = {"name": "mine.csv", "mimeType": "text/csv", "buffer": to_csv(make_rows(30))}
PATHS = ["/v1/examples/penguins", "/v1/sources", "/v1/tasks", "/v1/tasks/{name}/rows", "/v1/models"]
PATHS += ["/v1/models/{name}", "/v1/jobs/{id}/cancel", "/v2/models/{name}/versions/{version}/infer"]
expect.set_options(timeout=PATIENCE * 1000)


class Route:
    """One route of the page, opened."""

    def __init__(self, page, method, path):
        self.page, self.method = page, method.upper()
        self.block = page.locator(f'.opblock-{method}:has([data-path="{path}"])')
        self.toggle()

    def toggle(self):
        self.block.locator(".opblock-summary-control").click()

    def field(self, name):
        return self.block.locator(f'[data-property-name="{name}"] input').first

    def fill(self, **values):
        for name, value in values.items():
            self.field(name).fill(value)
            self.field(name).blur()

    def choose(self, media_type):
        self.block.locator(".body-param-content-type select").select_option(media_type)

    def execute(self, status):
        with self.page.expect_response(lambda response: response.request.method == self.method) as sent:
            self.block.locator("button.execute").click()
        assert sent.value.status == status, sent.value.text()
        return None if status == 204 else sent.value.json()

    def parameter(self, name):
        return self.block.locator(f'[data-param-name="{name}"] input')

    def refused(self):
        """Press Execute, and return the message beside it. No earlier answer may still be shown."""
        sent = len(self.page.fetched)
        self.block.locator("button.execute").click()
        message = self.block.get_by_role("alert").inner_text()
        expect(self.block.locator(".live-responses-table")).to_have_count(0)
        assert self.page.fetched[sent:] == []
        return message

    def reset(self):
        self.block.get_by_role("button", name="Reset").click()


def authorize(page, key):
    page.locator(".auth-wrapper button").click()
    page.locator(".modal-ux input").fill(key)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()


def show_only_the_tested_routes(page, server):
    """Swagger UI redraws every route and response after each keystroke, which is slow."""
    document = answer(server.http.get("/openapi.json"))
    document["paths"] = {path: document["paths"][path] for path in PATHS}
    for operations in document["paths"].values():
        for operation in operations.values():
            operation["responses"] = {"200": {"description": ""}}
    page.route("**/openapi.json", lambda route: route.fulfill(json=document))


@pytest.fixture(scope="module")
def tab(browser, site):
    """The tests share it, since the page is slow to load."""
    with browser.new_page() as page:
        page.fetched = []
        page.set_default_timeout(PATIENCE * 1000)
        show_only_the_tested_routes(page, site)
        page.on(
            "request", lambda request: request.url.startswith("http") and page.fetched.append(request.url)
        )
        page.goto(f"{site.url}/docs")
        yield page


@pytest.fixture(scope="module")
def upload(tab):
    """The form that adds a source, which the route opens on."""
    route = Route(tab, "post", "/v1/sources")
    assert route.block.locator(".body-param-content-type select").input_value() == "multipart/form-data"
    return route


@pytest.fixture
def form(upload):
    upload.choose("application/json")
    upload.choose("multipart/form-data")
    upload.fill(name=fresh_name(), label="y")
    upload.field("data").set_input_files(TABLE)
    return upload


def test_reset_brings_the_example_back_and_a_table_is_then_taken(form):
    form.reset()
    assert form.field("data").input_value().endswith("example.csv")
    assert form.execute(201)["classes"] == ["female", "male"]
    form.fill(label="y")
    form.field("data").set_input_files(TABLE)
    assert form.execute(201)["rows"] == 30


def test_a_cleared_file_is_not_sent(form):
    form.field("data").set_input_files([])
    assert "needs a 'model', a 'score', or a table" in form.execute(422)["detail"]


def test_a_form_that_is_opened_again_is_as_it_was_left(form):
    form.toggle()
    form.field("data").wait_for(state="detached")
    form.toggle()
    assert form.field("label").input_value() == "y"
    assert form.field("data").input_value().endswith("mine.csv")
    assert form.execute(201)["rows"] == 30


def test_json_has_its_own_example_even_after_closing(form):
    form.choose("application/json")
    assert form.execute(201)["description"].startswith("Heavy birds")
    form.toggle()
    form.block.locator("textarea").wait_for(state="detached")
    form.toggle()
    assert form.execute(201)["description"].startswith("Heavy birds")


def test_a_model_of_ones_own_is_not_sent_with_the_example_table(form):
    form.reset()
    form.field("model").set_input_files(TABLE | {"buffer": json.dumps(stump()).encode()})
    assert form.execute(201)["data"] == "withheld"


def test_a_file_that_was_corrected_on_disk_is_sent_when_it_is_chosen_again(form, tmp_path):
    (file := tmp_path / "table.csv").write_bytes(TABLE["buffer"].replace(b",y", b",why", 1))
    form.field("data").set_input_files(file)
    form.execute(422)
    file.write_bytes(TABLE["buffer"])
    os.utime(file, (0, 1e9))
    assert "table.csv has changed on disk" in form.refused()
    form.field("data").set_input_files(file)
    assert form.execute(201)["rows"] == 30
    expect(form.block.get_by_role("alert")).to_have_count(0)


def test_a_blank_name_or_an_empty_body_gets_a_message_in_place_of_the_last_answer(form):
    form.execute(201)
    form.fill(name="")
    assert "marked in red is empty" in form.refused()
    form.choose("application/json")
    form.execute(201)
    form.block.locator("textarea").fill("")
    assert "marked in red is empty" in form.refused()


def test_the_examples_file_can_be_removed_and_never_becomes_a_version_of_ones_own_source(form):
    name = form.execute(201)["name"]
    form.reset()
    form.fill(name=name)
    assert "only under the example's own names" in form.refused()
    form.block.get_by_role("button", name="Remove").click()
    expect(form.field("label")).to_have_value("")
    assert "needs a 'model'" in form.execute(422)["detail"]


def test_no_example_replaces_the_rows_of_ones_own_task(tab, site):
    task, route = add_task(site), Route(tab, "put", "/v1/tasks/{name}/rows")
    route.parameter("name").fill(task)
    for media_type in ("multipart/form-data", "application/json", "text/csv"):
        route.choose(media_type)
        assert f"To use “{task}”" in route.refused()
    route.block.locator("textarea").fill(TABLE["buffer"].decode())
    assert route.execute(200)["rows"] == 30
    route.toggle()


def test_the_examples_name_label_and_id_go_with_its_file(tab):
    route = Route(tab, "post", "/v1/tasks")
    expect(route.field("id")).to_have_value("ring")
    rows = [row | {"sex": "fm"[place % 2], "ring": place} for place, row in enumerate(make_rows(30))]
    route.field("data").set_input_files(TABLE | {"buffer": to_csv(rows)})
    for field in ("label", "id"):
        expect(route.field(field)).to_have_value("")
    route.fill(label="y")
    task = route.execute(201)
    assert (task["name"].startswith("mine-"), task["classes"]) == (True, ["a", "b"])
    route.toggle()


def test_a_file_in_the_wrong_field_is_told_where_it_goes(form):
    form.field("data").set_input_files(TABLE | {"buffer": json.dumps(stump()).encode()})
    assert "goes in 'model'" in form.execute(422)["detail"]
    form.field("data").set_input_files([])
    form.field("model").set_input_files(TABLE)
    assert "goes in 'data'" in form.execute(415)["detail"]


@pytest.mark.slow
def test_the_examples_work_twice_and_cancel_only_their_own_job(tab, site):
    cancel = Route(tab, "post", "/v1/jobs/{id}/cancel")
    assert "Give the id" in cancel.refused()
    cancel.toggle()
    Route(tab, "post", "/v1/examples/penguins").execute(201)
    training, deleting = Route(tab, "post", "/v1/models"), Route(tab, "delete", "/v1/models/{name}")
    training.block.locator(".opblock-section-request-body .examples-select select").select_option("stdt")
    infer = Route(tab, "post", "/v2/models/{name}/versions/{version}/infer")
    for version in ("1", "2"):
        job = training.execute(202)
        assert infer.execute(200)["model_version"] == version
        deleting.execute(204)
    train(site, add_task(site), [add_source(site)])
    cancel.toggle()
    assert cancel.execute(200)["id"] == job["id"]


@pytest.mark.slow
def test_the_examples_work_for_one_owner_after_another(page, keyed):
    def create_as(owner, prefix):
        authorize(page, prefix + owner.key)
        Route(page, "post", "/v1/examples/penguins").execute(201)
        assert Route(page, "post", "/v1/tasks").execute(201)["labelled"] == 4
        training = Route(page, "post", "/v1/models")
        training.block.locator(".opblock-section-request-body .examples-select select").select_option("stdt")
        job = training.execute(202)
        assert (job["state"], job["method"], job["owner"]) == ("succeeded", "stdt", owner.owner)

    show_only_the_tested_routes(page, keyed)
    page.goto(f"{keyed.url}/docs")
    create_as(holder(keyed, "train"), "")
    page.locator(".auth-wrapper button").click()
    with page.expect_navigation():
        page.locator('[aria-label="Remove authorization"]').click()
    create_as(holder(keyed, "train"), "Bearer ")


def test_every_example_that_writes_has_a_name_that_the_page_makes_its_own(site):
    paths = answer(site.http.get("/openapi.json"))["paths"]
    named = {
        parameter.get("example") or next(iter(parameter["examples"]))
        for operations in paths.values()
        for method, operation in operations.items()
        for parameter in operation.get("parameters", [])
        if method != "get" and parameter["name"] == "name"
    }
    assert named == set(OWNED_NAMES)


def test_every_route_is_drawn_with_no_network(page, site):
    page.goto(f"{site.url}/docs")
    paths = answer(site.http.get("/openapi.json"))["paths"]
    expect(page.locator(".opblock")).to_have_count(sum(map(len, paths.values())))
    assert all(url.startswith((site.url, "data:", "blob:")) for url in page.fetched)
