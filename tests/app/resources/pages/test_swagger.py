"""Swagger UI in a real browser, with the slips that people make."""

import json

import pytest

from tests.support.keys import holder
from tests.support.registry import answer, fresh_name, make_rows, stump, to_csv

TABLE = {"name": "mine.csv", "mimeType": "text/csv", "buffer": to_csv(make_rows(30))}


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


def authorize(page, key):
    page.locator(".auth-wrapper button").click()
    page.locator(".modal-ux input").fill(key)
    page.locator(".modal-ux button.authorize").click()
    page.locator(".modal-ux button.btn-done").click()


@pytest.fixture(scope="module")
def upload(browser, site):
    """The form that adds a source, which the route opens on. The tests share it."""
    with browser.new_page() as page:
        page.goto(f"{site.url}/docs")
        route = Route(page, "post", "/v1/sources")
        assert route.block.locator(".body-param-content-type select").input_value() == "multipart/form-data"
        yield route


@pytest.fixture
def form(upload):
    upload.choose("application/json")
    upload.choose("multipart/form-data")
    upload.fill(name=fresh_name(), label="y")
    upload.field("data").set_input_files(TABLE)
    return upload


def test_reset_brings_the_example_back_and_a_table_is_then_taken(form):
    form.block.get_by_role("button", name="Reset").click()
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
    form.block.get_by_role("button", name="Reset").click()
    form.field("model").set_input_files(TABLE | {"buffer": json.dumps(stump()).encode()})
    assert form.execute(201)["data"] == "withheld"


def test_the_examples_work_for_one_owner_after_another(page, keyed):
    def create_as(owner):
        authorize(page, owner.key)
        Route(page, "post", "/v1/examples/penguins").execute(201)
        assert Route(page, "post", "/v1/tasks").execute(201)["labelled"] == 4
        training = Route(page, "post", "/v1/models")
        training.block.locator(".opblock-section-request-body .examples-select select").select_option("stdt")
        job = training.execute(202)
        assert (job["state"], job["method"], job["owner"]) == ("succeeded", "stdt", owner.owner)

    page.goto(f"{keyed.url}/docs")
    create_as(holder(keyed, "train"))
    page.locator(".auth-wrapper button").click()
    with page.expect_navigation():
        page.locator('[aria-label="Remove authorization"]').click()
    create_as(holder(keyed, "train"))
    paths = answer(keyed.http.get("/openapi.json"))["paths"]
    assert page.locator(".opblock").count() == sum(map(len, paths.values()))
    assert all(url.startswith((keyed.url, "data:", "blob:")) for url in page.fetched)
