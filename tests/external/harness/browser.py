"""Chromium, with every page watched for errors and open to axe."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from playwright.sync_api import Browser, Page, expect, sync_playwright

from harness.process import PATIENCE_SECONDS, required_path

Scheme = Literal["light", "dark"]
DESKTOP, PHONE = 1280, 360
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@contextmanager
def start_chromium() -> Iterator[Browser]:
    executable = shutil.which(os.environ.get("HOLDGATE_CHROMIUM", "chromium"))
    assert executable, "Chromium is needed, on PATH or in HOLDGATE_CHROMIUM"
    expect.set_options(timeout=PATIENCE_SECONDS * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=OFFLINE)


@contextmanager
def open_page(
    browser: Browser, base_url: str, width: int = DESKTOP, scheme: Scheme = "light"
) -> Iterator[tuple[Page, list[str]]]:
    """With its list of errors. On leaving, that must be empty."""
    errors: list[str] = []
    with browser.new_context(
        base_url=base_url,
        viewport={"width": width, "height": 800},
        color_scheme=scheme,
        ignore_https_errors=True,
    ) as context:
        context.set_default_timeout(PATIENCE_SECONDS * 1000)
        page = context.new_page()
        page.on("console", lambda it: errors.append(it.text) if it.type == "error" else None)
        page.on("pageerror", lambda it: errors.append(it.message))
        yield page, errors
    assert errors == []


def check_accessibility(page: Page) -> None:
    """Axe finds nothing, of any severity, and the page does not scroll sideways."""
    axe = required_path("HOLDGATE_TEST_CACHE") / "node/node_modules/axe-core/axe.min.js"
    page.evaluate(axe.read_text())
    results = page.evaluate("axe.run({resultTypes: ['violations']})")
    found = [(it["id"], node["html"]) for it in results["violations"] for node in it["nodes"]]
    assert results["passes"] and found == [], page.url
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
