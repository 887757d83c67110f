"""The console's pages in Chromium, each until it shows its data."""

import shutil
import sys
from functools import partial
from urllib.parse import urlencode

from playwright.sync_api import sync_playwright

import foldbox
from benchmarks.rig import Worker
from benchmarks.wide import shop

_PAGES = {
    "overview": ("", {}, "Partition"),
    "keys": ("keys", {"table": "sets"}, shop.key(0)),
    "a small key": ("keys", {"key": shop.key(1), "tab": "boxes"}, "Last modified"),
    "the large box": ("keys", {"key": shop.BIG, "tab": "boxes"}, "Last modified"),
    "the large set": ("keys", {"key": shop.BIG, "tab": "sets"}, "Page 1"),
    "the large key's records": ("keys", {"key": shop.BIG, "tab": "records"}, "order-0"),
    "the large key's history": ("keys", {"key": shop.BIG, "tab": "history"}, "machine.trigger"),
    "dead letters": ("dead-letters", {}, "No dead letters"),
}


def pages(trial):
    if not (chromium := shutil.which("chromium")):
        print("the console is left out, as there is no `chromium` on PATH", file=sys.stderr)
        return
    with trial.rig.folder() as path, Worker(path) as worker, sync_playwright() as playwright:
        with foldbox.connect(worker.ready().url) as db:
            shop.fill(db, shop.everything(db, trial.size))
            next(db.history(shop.BIG))
        flags = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
        tab = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
        for work, (section, parameters, text) in _PAGES.items():
            url = f"{worker.url}/#/{section}?{urlencode(parameters)}"
            trial.constant(work, partial(_visit, tab, url, text), calls=2)


def _visit(tab, url, text, _):
    tab.goto("about:blank")
    tab.goto(url)
    tab.locator("main").get_by_text(text).first.wait_for()
