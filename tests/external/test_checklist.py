"""The first page's lines, run in a shell exactly as Chromium shows them."""

import json
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Locator, Page, expect

from harness.browser import PHONE, check_accessibility, open_page
from harness.dashboard import log_in
from harness.gateway import ADMIN_TOKEN, CLIENT_KEY, PROVIDER_KEY, start_gateway
from harness.process import output_of
from harness.tokens import Json
from vendors.replies import Turn
from vendors.server import Vendor, start_vendor

OWN_KEY: Json = {"api_key_env": "PROVIDER_KEY"}
AWKWARD = 'it\'s $(a) "route"'
# Each file without its base URLs, and the path and model of each call that its lines must make.
FILES: dict[str, tuple[Json, list[tuple[str, str | None]]]] = {
    "two providers": (
        {"providers": {"openai": {}, "anthropic": OWN_KEY}},
        [("messages", "claude-haiku-4-5"), ("chat/completions", "gpt-4.1-mini")],
    ),
    "only Anthropic": ({"providers": {"anthropic": {}}}, [("messages", "claude-haiku-4-5")]),
    "a key limited to routes": (
        {
            "providers": {"openai": OWN_KEY, "anthropic": OWN_KEY},
            "routes": {"a": {"model": "openai/gpt-5"}, AWKWARD: {"model": "anthropic/claude-2"}},
            "keys": {"app": {"key_env": "CLIENT_KEY", "routes": [AWKWARD]}},
        },
        [("messages", "claude-2")],
    ),
    "providers that are not well known": (
        {
            "providers": {
                "a": OWN_KEY,
                "b": OWN_KEY | {"apis": ["responses"]},
                "c": OWN_KEY | {"apis": ["gemini"]},
            }
        },
        [("chat/completions", "own"), ("responses", "own"), ("models/own:generateContent", None)],
    ),
}
SHELL = {
    "OPENAI_API_KEY": PROVIDER_KEY,
    "ANTHROPIC_API_KEY": PROVIDER_KEY,
    "HOLDGATE_KEY": CLIENT_KEY,
    "MODEL": "own",
}


@pytest.fixture
def vendor() -> Iterator[Vendor]:
    with start_vendor(lambda _: Turn("Hi."), "chat", "responses", "messages") as running:
        yield running


def run(line: Locator, page: Page) -> None:
    """With only the variables that the page has asked for."""
    said = page.locator("#checklist").text_content() or ""
    env = {name: value if f"Set {name} to" in said else "" for name, value in SHELL.items()}
    answer = json.loads(output_of("sh", "-c", line.inner_text(), env=env))
    assert not answer.get("error"), line.inner_text()


@pytest.mark.parametrize("name", FILES)
def test_the_lines_work_with_the_file_at_hand(
    browser: Browser, vendor: Vendor, tmp_path: Path, name: str
) -> None:
    config, wanted = FILES[name]
    providers = {
        it: keys | {"base_url": vendor.base_url} for it, keys in config["providers"].items()
    }
    with (
        start_gateway(tmp_path, config | {"providers": providers}) as gateway,
        open_page(browser, str(gateway.admin.base_url), PHONE, "dark") as (page, _),
    ):
        log_in(page, "/", ADMIN_TOKEN)
        check_accessibility(page)
        for step in ["#first-call", "#first-agent"]:
            expect(page.locator(f"{step} .badge")).to_have_text("Next")
            for line in page.locator(f"{step} pre", has_text="curl").all():
                run(line, page)
            expect(page.locator(f"{step} .badge")).to_have_text("Done")
        assert [(it.path, it.body.get("model")) for it in vendor.requests] == 2 * wanted
        assert all(PROVIDER_KEY in str(it.headers) for it in vendor.requests)
        page.locator("#first-test summary").click()
        run(page.locator("#outcome"), page)
        job = gateway.job("ticket-812")
        assert (job["agents"], job["outcome"]["success"]) == (["support"], True)
        check_accessibility(page)


def test_an_update_moves_neither_focus_nor_a_panel(
    browser: Browser, vendor: Vendor, tmp_path: Path
) -> None:
    config = {"providers": {"openai": {"base_url": vendor.base_url}}}
    with (
        start_gateway(tmp_path, config) as gateway,
        open_page(browser, str(gateway.admin.base_url)) as (page, _),
    ):
        log_in(page, "/", ADMIN_TOKEN)
        page.locator("#first-test summary").click()
        link = page.get_by_role("link", name="plan your own")
        link.focus()
        # The failure appears above the open panels, and then the whole overview around them.
        output_of("curl", f"{gateway.base_url}/chat/completions", "-d", '{"model": "claude-2"}')
        expect(page.locator("#failure")).to_contain_text("add [providers.anthropic]")
        expect(link).to_be_focused()
        check_accessibility(page)
        run(page.locator("#first-call pre").first, page)
        expect(page.get_by_role("heading", name="Overview")).to_be_visible()
        expect(page.locator("#failure")).to_have_count(0)
        expect(link).to_be_focused()
        opened = page.locator("#checklist details").evaluate_all("all => all.map(it => it.open)")
        assert opened == [True, True, False, True]

        def spend(task: str, cost: int) -> None:
            call = {"id": f"{task}{cost}", "task": task, "model": "openai/gpt-5", "cost_usd": cost}
            gateway.admin.post("/api/import", json={"calls": [call]}).raise_for_status()

        spend("a", 2)
        spend("b", 1)
        page.goto("/jobs")
        link = page.get_by_role("link", name="b", exact=True)
        link.focus()
        for task, cost, order in [("c", 3, "cab"), ("b", 4, "bca"), ("a", 5, "abc")]:
            spend(task, cost)
            expect(page.locator("tbody tr:nth-child(-n + 3) th")).to_have_text(list(order))
            expect(link).to_be_focused()
