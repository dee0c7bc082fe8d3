import shutil
from functools import cache

import pytest
from playwright.sync_api import sync_playwright

from tests.support.servers import PATIENCE, run_server

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """A registry of its own, which the gallery crowds. `site.build` trains each of its models once."""
    with run_server(tmp_path_factory.mktemp("pages"), retrain_quiet_seconds=0) as running:
        running.build = cache(lambda make: make(running))
        yield running


@pytest.fixture(scope="package")
def browser():
    """For this folder alone, since Playwright keeps an event loop running in this thread."""
    if not (chromium := shutil.which("chromium")):
        pytest.skip("There is no `chromium` on PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*_FLAGS, "--no-proxy-server"])


@pytest.fixture(scope="package")
def shared_page(browser):
    with browser.new_page() as page:
        page.set_default_timeout(PATIENCE * 1000)
        page.on("request", lambda request: page.fetched.append(request.url))
        page.on("console", lambda message: message.type == "error" and page.complaints.append(message.text))
        yield page


@pytest.fixture
def page(shared_page):
    """`page.fetched` lists its requests, and `page.complaints` its errors, such as a breach of its policy."""
    shared_page.fetched, shared_page.complaints = [], []
    yield shared_page
    shared_page.unroute_all()
    shared_page.set_extra_http_headers({})
    shared_page.emulate_media(media="null")
    shared_page.set_viewport_size({"width": 1280, "height": 720})
    shared_page.evaluate("0")  # Any late event of this test is delivered before the next one starts.
