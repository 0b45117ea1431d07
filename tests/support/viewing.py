"""Opens the viewer's pages in headless Chromium. Every page must log no error and request nothing."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from callboard.cli import view
from callboard.runtime import live_sync

from .browser import chromium, find_chromium


@pytest.fixture(scope="module")
def browser():
    if find_chromium() is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("No Chromium is on PATH.")
    expect.set_options(timeout=30_000)
    with chromium() as running:
        yield running


@pytest.fixture(scope="module")
def tab(browser):
    """One tab for all tests, since a new one costs a process."""
    return browser.new_page()


@contextmanager
def watching(tab):
    seen = []
    listeners = {
        "console": lambda message: seen.append(message.text),
        "pageerror": lambda error: seen.append(error.stack),
        "request": lambda request: request.is_navigation_request() or seen.append(request.url),
    }
    for name, listener in listeners.items():
        tab.on(name, listener)
    yield seen
    tab.evaluate("0")  # lets what is on its way arrive
    for name, listener in listeners.items():
        tab.remove_listener(name, listener)


@pytest.fixture
def show(tab, tmp_path):
    def open_page(*runs, html=None, width=1400, scheme="light"):
        (tmp_path / "run.html").write_text(html or view(*runs).html, "utf-8")
        tab.set_viewport_size({"width": width, "height": 900})
        tab.emulate_media(color_scheme=scheme)
        tab.goto((tmp_path / "run.html").as_uri())
        return tab

    with watching(tab) as seen:
        yield open_page
        tab.evaluate("() => { try { localStorage.clear(); } catch {} }")  # the theme
    assert seen == []


def part(page, name):
    return page.locator(f'section[aria-label="{name}"]')


def said(page):
    return page.locator(".row .text").all_text_contents()


def under(page, heading):
    return page.locator("aside .labelled", has=page.locator("h4", has_text=heading))


def off_the_main_thread(main, *args, **options):
    """Playwright keeps an event loop running in this thread."""
    return in_a_thread(live_sync, main, *args, **options)


def in_a_thread(function, *args, **options):
    """For what starts a loop of its own, as the command does."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args, **options).result()
