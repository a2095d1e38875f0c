"""Fixtures of the browser tests. A module overrides `server_url` to serve another index."""

import pytest
from playwright.sync_api import expect, sync_playwright
from web_browser import require_program, run_server
from web_site import PAGES, get_papers_index

from ir_engine.web import create_app

CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    executable = require_program("chromium", "chromium-browser", "google-chrome")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS) as launched,
    ):
        yield launched


@pytest.fixture(scope="module")
def server_url():
    app = create_app(get_papers_index())
    for path in PAGES:  # So that no test gets the pending page by chance.
        app.test_client().get(path)
    with run_server(app) as url:
        yield url


@pytest.fixture
def open_page(browser, server_url):
    """Opens pages, and fails the test if any of them logs an error."""
    errors, pages = [], []

    def open_page(path, **options):
        page = browser.new_page(base_url=server_url, **options)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", errors.append)
        pages.append(page)
        page.goto(path)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors
