import os
import shutil

import pytest
from playwright.sync_api import sync_playwright


@pytest.fixture(scope="package")
def browser():
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def open_page(browser):
    """A page fails its test by any error, dialog or request to another place."""
    troubles, contexts = [], []

    def open_page(url, **options):
        def note_request(request):
            if not request.url.startswith((url, "data:", "blob:")):
                troubles.append(request.url)

        contexts.append(browser.new_context(timezone_id="Asia/Kolkata", locale="en-GB", **options))
        page = contexts[-1].new_page()
        page.on("console", lambda message: message.type == "error" and troubles.append(message.text))
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("dialog", lambda dialog: troubles.append(dialog.message) or dialog.dismiss())
        page.on("request", note_request)
        page.goto(url)
        page.locator("header span", has_not_text="Loading").wait_for()
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert troubles == []
