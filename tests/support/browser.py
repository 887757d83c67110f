"""The machine's Chromium, headless, and tabs that note whatever a console must never do."""

import contextlib
import os
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextlib.contextmanager
def chromium():
    path = os.environ.get("FOLDBOX_TEST_CHROMIUM") or next(
        filter(None, map(shutil.which, _NAMES)), None
    )
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("there is no Chromium on PATH; install it, or set FOLDBOX_TEST_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


class Tab:
    """A Playwright page on one worker's console.

    `faults` has each uncaught error, breach of the page's policy, and request to another origin.
    """

    def __init__(self, browser, url, **options):
        self.url, self.faults, self.requests = url, [], []
        self.page = browser.new_page(**options)
        self.page.set_default_timeout(20_000)
        self.page.on("pageerror", lambda error: self.faults.append(error.stack))
        self.page.on("console", self._note_message)
        self.page.on("request", self._note_request)

    def __getattr__(self, name):
        return getattr(self.page, name)

    def open(self, section="", **parameters):
        self.page.goto(f"{self.url}/#/{section}?{urlencode(parameters)}")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def _note_message(self, message):
        # The browser logs every 404, and that is how the API says that a key holds nothing.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            self.faults.append(message.text)

    def _note_request(self, request):
        self.requests.append(request.url)
        if not request.url.startswith(f"{self.url}/"):
            self.faults.append(f"a request to {request.url}")
