import functools
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from web.serving import POLICY, ForkedServer


@pytest.fixture
def server(store_url, write_policy):
    with ForkedServer(store_url, write_policy(POLICY)) as running:
        yield running


@pytest.fixture
def agent(server):
    return server.client("bot", user="ann")


@pytest.fixture
def approver(server):
    return server.client("bob", "approver")


expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        yield None
        return
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@pytest.fixture(scope="module")
def profile(chromium):
    """Gives the browser's profile with a number. A tab is much quicker to open than a profile."""

    @functools.cache
    def profile(number, java_script_enabled):
        context = chromium.new_context(java_script_enabled=java_script_enabled)
        context.new_page()  # This keeps its window open.
        return context

    return profile


@pytest.fixture
def open_as(server, chromium, profile, missing):
    """Call with an approver's name, or none for the printed link. No page may break its own policy."""
    if chromium is None:
        missing("Chromium")
    pages, faults = [], []

    def open_as(name=None, viewport=None, java_script_enabled=True):
        page = profile(len(pages), java_script_enabled).new_page()
        pages.append(page)
        if viewport:
            page.set_viewport_size(viewport)
        page.on("pageerror", faults.append)
        page.on("console", lambda it: "Content Security Policy" in it.text and faults.append(it.text))
        page.goto(server.url if name else server.link)
        if name:
            page.get_by_label("Token", exact=True).fill(server.client(name, "approver").secret)
            page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
        return page

    yield open_as
    for page in pages:
        page.context.clear_cookies()
        page.close()
    assert not faults
