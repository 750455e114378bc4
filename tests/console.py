"""Fixtures and checks for the console's pages, in Chromium."""

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.browser import CHROMIUM

DESKTOP, PHONE = {"width": 1280, "height": 800}, {"width": 375, "height": 700}
MARKUP = '<script>alert(1)</script><img src=x onerror="alert(2)"><a href="//x.test">%{y}</a>'

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """For one module only: while Playwright runs, no other test could start an event loop."""
    if not CHROMIUM:
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a page, and afterwards fails on any script error, alert or request elsewhere.

    The service is anything with a `url`. The options are those of Playwright's `new_page`.
    """
    pages, faults = [], []

    def open_(service, path, **options):
        pages.append(page := browser.new_page(**{"viewport": DESKTOP} | options))
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda r: service.url in r.url or faults.append(r.url))
        page.goto(f"{service.url}/#/{path}")
        expect(page.locator("h1")).to_be_visible()
        return page

    yield open_
    for page in pages:
        page.close()
    assert not faults


def card(page, title):
    return page.locator("section", has=page.get_by_role("heading", name=title, exact=True))


def figure(page, name):
    return page.locator(".figure", has=page.get_by_text(name, exact=True)).locator("dd")


def rows(part):
    return part.locator("tbody tr")


def drawn(page, *titles):
    for title in titles:
        expect(card(page, title).locator(".trace path").first).to_be_attached()


def loaded(page):
    expect(page.locator(".loading:visible")).to_have_count(0)


def check_page(page):
    """On a desktop and a phone: axe finds no fault, and nothing is wider than the screen."""
    loaded(page)
    for size in PHONE, DESKTOP:
        page.set_viewport_size(size)
        # Charts take a moment to follow the window. A script's `eval` is against the page's policy.
        page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
        found = Axe().run(page)
        assert not found.violations_count, found.generate_report()
