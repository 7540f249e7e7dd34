"""The forms for experiments and contracts in Chromium: what they store is what was typed."""

from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Page, expect

from harness.browser import PHONE, check_accessibility, open_page
from harness.dashboard import confirm, log_in, work
from harness.gateway import ADMIN_TOKEN, CLIENT_KEY, Gateway, config_for, start_gateway
from harness.process import output_of
from harness.providers import Mock

CHEAP = {"input": "0.2", "cache_read": "0.05", "output": "0.8"}
START = "Freeze the plan and start"


@pytest.fixture
def server(mock: Mock, tmp_path: Path) -> Iterator[Gateway]:
    config = config_for(main=mock)
    config["prices"] |= {"cheap": CHEAP, "org/tiny:1b": CHEAP}
    limit = {"usd": 1, "period": "1d"}
    config["judges"] = {"grader": {"model": "main/cheap", "rubric": "Right?", "spend_limit": limit}}
    with start_gateway(tmp_path, config) as running:
        yield running


def test_several_candidates_with_edits_and_a_judge(browser: Browser, server: Gateway) -> None:
    with open_page(browser, str(server.admin.base_url), PHONE, "dark") as (page, errors):
        log_in(page, "/new-experiment", ADMIN_TOKEN)
        rows = page.locator(".candidate")
        for place, model in enumerate(["cheap", "a-slip", "org/tiny:1b", "mock-large"]):
            if place > 0:
                page.get_by_role("button", name="Add a candidate").click()
            rows.last.get_by_label("Candidate").fill(f"main/{model}")
        rows.nth(1).get_by_role("button", name="Remove").click()
        rows.last.get_by_text("Edit its requests").click()
        rows.last.get_by_label("Leave out fields").fill("temperature, top_p")
        rows.last.get_by_label("Set fields").fill("reasoning_effort low")
        page.get_by_label("outcome_source").select_option("judge")
        page.get_by_label("base_rate").fill("0.9")
        query = "margin=0.05&rate=0.9&candidates=3&audit_rate=0.2"
        units = server.read(f"/api/plan?{query}")["expected_units"]
        expect(page.locator("#forecast .large")).to_have_text(f"{units:,} jobs")
        page.get_by_role("button", name=START).click()
        expect(page.get_by_role("alert")).to_contain_text("as name = value")
        rows.last.get_by_label("Set fields").fill("reasoning_effort = low\n\nmax_tokens=64")

        # A refused key is shown again, though it was folded away.
        page.get_by_text("More settings").click()
        page.get_by_label("on_adopt").select_option("promote")
        check_accessibility(page)
        page.get_by_text("More settings").click()
        page.get_by_role("button", name=START).click()
        expect(page.get_by_role("alert")).to_contain_text("max_job_cost")
        assert "422" in errors.pop()
        page.get_by_label("max_job_cost").fill("$1,000")
        page.get_by_role("button", name=START).click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("try-cheap")
    plan = server.read("/api/experiments/try-cheap")["plan"]
    assert plan["candidates"] == {
        "cheap": "main/cheap",
        "org-tiny-1b": "main/org/tiny:1b",
        "mock-large": {
            "model": "main/mock-large",
            "remove": ["temperature", "top_p"],
            "set": {"reasoning_effort": "low", "max_tokens": 64},
        },
    }
    keys = ["share", "judge", "audit_rate", "on_adopt", "max_job_cost"]
    assert [plan[key] for key in keys] == [0.25, "grader", 0.2, "promote", "1000"]


@pytest.mark.parametrize("is_called", [True, False])
def test_an_experiment_needs_no_route(
    browser: Browser, mock: Mock, tmp_path: Path, is_called: bool
) -> None:
    config = config_for(main=mock)
    del config["routes"]
    config["prices"]["cheap"] = CHEAP
    with (
        start_gateway(tmp_path, config) as server,
        open_page(browser, str(server.admin.base_url)) as (page, _),
    ):
        if is_called:
            body = '{"model": "mock-large", "messages": [{"role": "user", "content": "Hi"}]}'
            url = f"{server.base_url}/chat/completions"
            output_of("curl", "--fail", url, "-H", f"x-api-key: {CLIENT_KEY}", "-d", body)
        log_in(page, "/new-experiment", ADMIN_TOKEN)
        if not is_called:
            page.get_by_label("Model in use today").fill("main/mock-large")
        page.locator(".candidate").get_by_label("Candidate").fill("main/cheap")
        expect(page.get_by_text("Requests will go to main.")).to_be_visible()
        expect(page.locator("#forecast")).to_contain_text("in a typical test")
        check_accessibility(page)
        page.get_by_role("button", name=START).click()
        expect(page.get_by_role("main")).to_contain_text("A shadow test on route mock-large")
        assert server.read("/api/routes/mock-large")["target"] == "main/mock-large"


def save(page: Page) -> None:
    page.get_by_role("button", name="Save the contract").click()
    expect(page.get_by_role("link", name="Edit the contract")).to_be_visible()


def test_a_contract_is_written_edited_and_retired(browser: Browser, server: Gateway) -> None:
    work(server, ["one", "two"], agent="desk/eu")
    path = "/api/agents/desk%2Feu/contract"
    with open_page(browser, str(server.admin.base_url), PHONE) as (page, errors):
        log_in(page, "/agents", ADMIN_TOKEN)
        page.get_by_role("link", name="Write a contract").click()
        check_accessibility(page)
        page.get_by_label("Agent").fill("desk/eu")
        page.keyboard.press("Enter")
        expect(page.locator("label", has_text="max_job_calls")).to_contain_text(": 1")
        page.get_by_label("min_success_rate").fill("0.8")
        page.get_by_label("min_net_value").fill("-$0.50")
        page.get_by_label("baseline.success_rate").fill("0.7")
        page.get_by_role("button", name="Save the contract").click()
        expect(page.get_by_role("alert")).to_contain_text("cost_per_attempt")
        assert "422" in errors.pop()
        page.get_by_label("baseline.cost_per_attempt").fill("5")
        page.get_by_text("More settings").click()
        page.get_by_label("audit_rates").fill('refunds = 0.5\n"a = b" = 1')
        check_accessibility(page)
        save(page)
        first = server.read(path)["versions"][0]["contract"]
        assert (first["min_net_value"], first["budget"]) == ("-0.5", None)
        assert first["audit_rates"] == {"refunds": 0.5, "a = b": 1}

        # The form holds the whole contract, so one edit changes nothing else.
        page.get_by_role("link", name="Edit the contract").click()
        page.get_by_label("budget.usd").fill("1,200")
        page.get_by_label("budget.period").select_option("7d")
        page.get_by_label("budget.enforce").select_option("true")
        save(page)
        page.get_by_role("link", name="Edit the contract").click()
        save(page)
        budget = {"usd": "1200", "period": "7d", "enforce": True}
        versions = [it["contract"] for it in server.read(path)["versions"]]
        assert versions == [first, first | {"budget": budget}]

        # A form that someone else's change has overtaken is refused.
        page.get_by_role("link", name="Edit the contract").click()
        expect(page.get_by_text("Version 2 is in force")).to_be_visible()
        server.admin.put(path, json={"max_job_calls": 3}).raise_for_status()
        page.get_by_role("button", name="Save the contract").click()
        expect(page.locator("#contract .problem")).to_contain_text("meanwhile")
        assert "409" in errors.pop()
        page.reload()
        confirm(page, "Retire the contract")
        expect(page.get_by_role("link", name="Write a contract")).to_be_visible()
        assert server.read(path)["version"] is None
