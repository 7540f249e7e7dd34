"""Keys and routes, managed in Chromium by clicks alone."""

from collections.abc import Iterator
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import Browser, Page, expect

from harness.browser import DESKTOP, PHONE, check_accessibility, open_page
from harness.dashboard import confirm, log_in
from harness.gateway import ADMIN_TOKEN, Gateway, config_for, start_gateway
from harness.providers import Mock

LARGE = "main/mock-large"


@pytest.fixture
def server(mock: Mock, tmp_path: Path) -> Iterator[Gateway]:
    """An open gateway."""
    with start_gateway(tmp_path, {**config_for(main=mock), "keys": {}}) as running:
        yield running


@pytest.fixture(params=[(DESKTOP, "light"), (PHONE, "dark")], ids=["desktop", "phone"])
def page(request: pytest.FixtureRequest, browser: Browser, server: Gateway) -> Iterator[Page]:
    with open_page(browser, str(server.admin.base_url), *request.param) as (page, errors):
        log_in(page, "/keys", ADMIN_TOKEN)
        yield page
        # The browser logs each refusal that a test asked for.
        errors[:] = [it for it in errors if "status of 409" not in it]


def status(server: Gateway, key: str) -> int:
    body = {"model": "main", "messages": [{"role": "user", "content": "Hi"}]}
    url, headers = f"{server.base_url}/chat/completions", {"x-api-key": key}
    return httpx.post(url, json=body, headers=headers).status_code


def click(page: Page, name: str) -> None:
    check_accessibility(page)
    main = page.get_by_role("main")
    button = main.get_by_role("button", name=name, exact=True)
    button.or_(main.get_by_role("link", name=name, exact=True)).click()


def take_key(page: Page, server: Gateway) -> str:
    expect(page.get_by_role("heading", name="Copy the key of alice now")).to_be_visible()
    key = page.locator("#secret").inner_text()
    server.secrets.add(key)
    click(page, "Done")
    expect(page.get_by_role("heading", name="Limits and tags")).to_be_visible()
    assert key not in page.content()
    return key


def test_a_key_is_made_limited_rotated_and_revoked(page: Page, server: Gateway) -> None:
    expect(page.get_by_text("The gateway is open")).to_be_visible()
    click(page, "New key")
    page.get_by_label("Whose key it is").fill("alice")
    page.get_by_label("Tags").fill("team=search\ncustomer = Acme, Inc.")
    expect(page.get_by_text("This closes the gateway")).to_be_hidden()
    page.get_by_label("Calls that have no key").select_option(label="Refuse them from now on")
    expect(page.get_by_text("This closes the gateway")).to_be_visible()
    click(page, "Make the key")
    first = take_key(page, server)
    assert (status(server, first), status(server, "none")) == (200, 401)

    page.get_by_label("Most to spend").fill("$50")
    page.get_by_text("Routes, agent and rate limit").click()
    page.get_by_label("Only these routes").fill("main")
    click(page, "Save")
    expect(page.get_by_text("of $50.00")).to_be_visible()
    stored = server.read("/api/keys/alice")
    assert (stored["tags"], stored["routes"], stored["rate_limit"]) == (
        {"customer": "Acme, Inc.", "team": "search"},
        ["main"],
        None,
    )

    click(page, "Rotate")
    second = take_key(page, server)
    expect(page.get_by_text("The earlier key works until")).to_be_visible()
    assert (status(server, first), status(server, second)) == (200, 200)
    confirm(page, "Revoke")
    expect(page.get_by_text("Revoked", exact=True)).to_be_visible()
    assert {status(server, it) for it in (first, second, "none")} == {401}
    page.goto("/keys")
    confirm(page, "Serve calls without a key")
    assert (status(server, second), status(server, "none")) == (401, 200)
    page.goto("/changes?kind=key")
    expect(page.get_by_text("On the dashboard")).to_have_count(6)
    check_accessibility(page)


def test_a_route_is_made_edited_and_deleted(page: Page, server: Gateway) -> None:
    page.goto("/routes")
    click(page, "New route")
    page.get_by_label("What clients send").fill("main")
    page.get_by_label("Where its calls go").fill(LARGE)
    click(page, "Make the route")
    expect(page.get_by_role("alert")).to_contain_text("already exists")
    page.get_by_label("What clients send").fill("team/tagger")
    page.get_by_text("Jobs, further fallbacks and edits").click()
    page.get_by_label("Parameters to set").fill('{"temperature": 0}')
    click(page, "Make the route")
    expect(page.get_by_role("heading", name="team/tagger")).to_be_visible()
    path = "/api/routes/team%2Ftagger"
    settings = server.read(path)["settings"]
    assert settings["model"] == {"model": LARGE, "set": {"temperature": 0}}

    # A form that is stale changes nothing, and a fresh one keeps what it does not show.
    click(page, "Edit")
    expect(page.get_by_role("heading", name="Edit team/tagger")).to_be_visible()
    settings["fallbacks"] = [{"model": LARGE, "remove": ["top_p"]}]
    settings["fallback_on"] = ["context_length"]
    server.admin.put(path, json=settings).raise_for_status()
    click(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("changed meanwhile")
    page.reload()
    page.get_by_label("task_from").fill("body:user")
    click(page, "Save")
    expect(page.get_by_role("heading", name="Revisions")).to_be_visible()
    assert server.read(path)["settings"] == {**settings, "task_from": "body:user"}

    confirm(page, "Delete")
    expect(page.get_by_text("No longer served")).to_be_visible()
    check_accessibility(page)
