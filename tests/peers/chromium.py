"""Headless Chromium, which talks to nothing but the pages that a test opens."""

from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.peers import require

_QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
_QUICK = ["--disable-gpu", "--disable-software-rasterizer"]


@contextmanager
def chromium():
    program = require("chromium")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=program, args=_QUIET + _QUICK) as browser:
        yield browser


def console_url(daemon):
    return f"http://127.0.0.1:{daemon.ports['http']}/"


def sign_in(page, daemon, view="overview"):
    page.goto(f"{console_url(daemon)}#{view}")
    page.get_by_label("Token").fill(daemon.token)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Sign out").wait_for()
