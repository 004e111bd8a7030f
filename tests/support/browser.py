"""Real Chromium, found on PATH."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.support import needs

expect.set_options(timeout=60_000)  # Only ends a hang.


@contextmanager
def chromium():
    path = needs.program("chromium", "chromium-browser", "google-chrome")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=path, args=quiet) as browser,
    ):
        yield browser


def chart(page, title):
    found = page.get_by_role("figure", name=title, exact=True).last
    found.scroll_into_view_if_needed()
    expect(found.locator("canvas")).to_be_visible()
    return found


def tile(page, label):
    return page.locator(".run-header .tile").filter(has=page.get_by_text(label, exact=True)).locator("b")
