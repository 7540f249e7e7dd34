"""The dashboard in Chromium, used as a person would."""

import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import httpx
import pytest
from playwright.sync_api import Browser, Page, expect

from harness.browser import DESKTOP, PHONE, Scheme, check_accessibility, open_page
from harness.dashboard import confirm, log_in, work
from harness.gateway import ADMIN_TOKEN, Gateway, config_for, holdgate, start_gateway
from harness.process import PATIENCE_SECONDS, required_path, serving
from harness.providers import Mock

VIEWER_TOKEN = "viewer-93c07be1d45a28f6"
# What the API calls verdicts and decisions, which pages give in words.
CODES = re.compile(r"reject_|insufficient_|rolled_back|\b(SCALE|ASSIST|STOP|INCOMPLETE)\b")
DEMO_PAGES = {
    "/": "Ready to promote",
    "/?period=24h&by=model": "mock/preview",
    "/advice": "Cache long prompts",
    "/spend": "synthetic-coding",
    "/spend?since=7d&by=day,model,route&where=agent=synthetic-coding": "Agent: synthetic-coding",
    "/experiments": "Do not adopt: the saving is too small",
    "/experiments/triage-shortlist": "Frontier",
    "/experiments/support-small": "Rolled back",
    "/experiments/legal-small": "left at this pace",
    "/experiments/summaries-glib": "Wrongly passed",
    "/experiments/tagging-brisk": "Labelled by a person",
    "/experiments/tagging-brisk/review": "Not accepted: mock/brisk",
    "/new-experiment": "on average",
    "/routes": "Rolled back from",
    "/routes/support": "Return to revision 3",
    "/agents": "No decision yet",
    "/agents/synthetic-support": "Give it more work",
    "/agents/synthetic-summaries": "(lenient)",
    "/contract": "New contract",
    "/contract?agent=synthetic-support": "is in force",
    "/keys": "team=search",
    "/keys/ana": "Limits and tags",
    "/new-key": "New key",
    "/new-route": "New route",
    "/routes/support/edit": "Edit support",
    "/changes": "ana",
    "/jobs": "synthetic-coding-past",
    "/jobs?task=synthetic-support-7": "Arm",
    "/reconcile": "cost report",
    "/audit": "Did this job succeed?",
}


@pytest.fixture(scope="module")
def demo(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with serving([required_path("HOLDGATE_BIN"), "demo"], tmp_path_factory.mktemp("demo")) as it:
        url = it.announced(r"open the dashboard:\s+(http://\S+)", it.stdout)
        key = {"name": "ana", "keep_open": True, "tags": {"team": "search"}}
        key["spend_limit"] = {"usd": 50, "period": "1d"}
        httpx.post(
            f"{url.rstrip('/')}/api/keys", json=key, timeout=PATIENCE_SECONDS
        ).raise_for_status()
        yield url


@pytest.fixture
def server(mock: Mock, tmp_path: Path) -> Iterator[Gateway]:
    config = config_for(main=mock)
    config["prices"]["cheap"] = {"input": "0.2", "cache_read": "0.05", "output": "0.8"}
    config["contracts"] = {"judged": {"audit_rate": 1}}
    config["server"] = {"task_url": f"{mock.base_url}/tickets/{{task}}"}
    with start_gateway(tmp_path, config, {"HOLDGATE_VIEWER_TOKEN": VIEWER_TOKEN}) as running:
        yield running


@pytest.fixture
def page(browser: Browser, server: Gateway) -> Iterator[Page]:
    """Logged in with the admin token."""
    with open_page(browser, str(server.admin.base_url)) as (page, _):
        log_in(page, "/", ADMIN_TOKEN)
        yield page


def test_an_experiment_goes_from_the_form_to_a_rollback(page: Page, server: Gateway) -> None:
    expect(page.get_by_text(f"OPENAI_BASE_URL={server.base_url}")).to_be_visible()
    check_accessibility(page)
    page.get_by_role("link", name="Experiments").click()
    page.get_by_role("link", name="New experiment").click()
    page.get_by_role("textbox", name="Name Letters").fill("try-cheap")
    page.locator(".candidate").get_by_label("Candidate").fill("main/cheap")
    page.get_by_label("Wait for outcomes").fill("5s")
    page.get_by_label("base_rate").fill("0.9")
    for margin in ["0.1", "0.2"]:
        page.get_by_label("margin").fill(margin)
        units = server.read(f"/api/plan?margin={margin}&rate=0.9")["expected_units"]
        expect(page.locator("#forecast .large")).to_have_text(f"{units:,} jobs")
    page.get_by_role("button", name="Freeze the plan and start").click()
    expect(page.get_by_role("heading", name="Not enough evidence")).to_be_visible()
    check_accessibility(page)

    # The page is never reloaded from here on, and keeps its focus as it updates.
    page.get_by_role("link", name="main", exact=True).focus()
    work(server, [f"job-{number}" for number in range(300)])
    expect(page.get_by_role("heading", name="Adopt main/cheap")).to_be_visible()
    expect(page.get_by_role("link", name="main", exact=True)).to_be_focused()

    page.get_by_role("button", name="Promote", exact=True).click()
    page.get_by_role("button", name="Cancel").click()
    assert server.verdict("try-cheap")["state"] == "adopted"
    confirm(page, "Promote")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Promoted")
    assert server.read("/api/routes/main")["target"] == "main/cheap"

    confirm(page, "Roll back")
    expect(page.get_by_role("heading", level=1)).to_contain_text("Rolled back")
    assert server.read("/api/routes/main")["target"] == "main/mock-large"

    with page.expect_download() as download:
        page.get_by_role("link", name="Download record").click()
    assert "try-cheap: adopt" in holdgate("verify", download.value.path())


def test_a_rollback_is_refused_once_the_route_has_moved_on(
    browser: Browser, server: Gateway
) -> None:
    plan = {"route": "main", "candidate": "main/cheap", "margin": 0.1, "min_saving": 0.2}
    plan |= {"name": "early", "outcome_window": "1h"}
    server.admin.post("/api/experiments", json=plan).raise_for_status()
    with open_page(browser, str(server.admin.base_url)) as (page, errors):
        log_in(page, "/experiments/early", ADMIN_TOKEN)
        page.get_by_role("button", name="Promote anyway").click()
        page.get_by_label("Reason").fill("The old model is being retired")
        page.keyboard.press("Enter")
        expect(page.get_by_text("Reason given: The old model is being retired")).to_be_visible()

        page.goto("/routes/main")
        page.get_by_role("button", name="Roll back").click()
        server.command("rollback", "main")
        page.get_by_role("dialog").get_by_role("button", name="Roll back").click()
        expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("revision 4, not 3")
        assert "409" in errors.pop()


def test_an_audit_is_labelled_from_the_keyboard(page: Page, server: Gateway) -> None:
    work(server, ["<b>one</b> & 'two'", "../three?"], agent="judged", source="judge")
    first, second = (it["task"] for it in server.read("/api/audits/next")["tasks"])
    page.goto("/audit")
    shown = page.locator("#audit .large")
    expect(shown).to_have_text(first)
    check_accessibility(page)
    with page.expect_popup() as opened:
        page.keyboard.press("o")
    assert unquote(opened.value.url).endswith(f"/tickets/{first}")

    page.keyboard.press("l")
    expect(shown).to_have_text(second)
    page.wait_for_load_state()
    page.keyboard.press("y")
    expect(shown).to_have_text(first)
    page.keyboard.press("y")
    expect(page.get_by_text("No job waits for a label")).to_be_visible()
    page.keyboard.press("u")
    expect(page.get_by_role("status")).to_have_text(f"{first} is labelled a failure.")
    check_accessibility(page)

    labels = [server.job(task)["outcome"] for task in (first, second)]
    assert [(it["source"], it["success"]) for it in labels] == [("human", False), ("human", True)]


def test_a_job_is_looked_up_confirmed_and_corrected(page: Page, server: Gateway) -> None:
    task = 'ticket #812 "<i>"'
    work(server, [task])
    details = {"task": task, "success": True, "human_minutes": 3}
    server.admin.post("/api/outcomes", json=details).raise_for_status()
    page.goto("/jobs")
    page.get_by_label("Task id").fill(task)
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text(task)

    for verb, shown, wanted in [
        ("Confirm", "Success, confirmed", (True, True, 3)),
        ("Mark as a failure", "Failure", (False, False, 3)),
    ]:
        confirm(page, verb)
        expect(page.locator(".large .badge")).to_have_text(shown)
        outcome = server.job(task)["outcome"]
        assert (outcome["success"], outcome["confirmed"], outcome["human_minutes"]) == wanted


def test_a_viewer_reads_and_logs_out(browser: Browser, server: Gateway) -> None:
    work(server, ["one"])
    with open_page(browser, str(server.admin.base_url), PHONE, "dark") as (page, _):
        log_in(page, "/jobs?task=one", VIEWER_TOKEN)
        expect(page.get_by_role("heading", level=1)).to_have_text("one")
        expect(page.get_by_role("main").get_by_role("button")).to_have_count(0)
        check_accessibility(page)
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()
        check_accessibility(page)
        assert page.request.get("/api/spend").status == 401


def test_a_page_says_when_it_is_out_of_date(browser: Browser, demo: str) -> None:
    with open_page(browser, demo) as (page, errors):
        page.goto("/routes")
        page.context.set_offline(True)
        expect(page.locator("#live")).to_contain_text("Not updated since")
        page.context.set_offline(False)
        expect(page.locator("#live")).to_have_text("Live")
        assert all("ERR_INTERNET_DISCONNECTED" in error for error in errors)
        errors.clear()


@pytest.mark.parametrize("scheme", ["light", "dark"])
@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_every_page_of_the_demo_is_marked_and_accessible(
    browser: Browser, demo: str, width: int, scheme: Scheme
) -> None:
    with open_page(browser, demo, width, scheme) as (page, _):
        for path, worth_seeing in DEMO_PAGES.items():
            page.goto(path)
            expect(page.get_by_role("banner")).to_contain_text("Demo data (synthetic)")
            expect(page.get_by_role("main")).to_contain_text(worth_seeing)
            assert set(page.locator(".label").all_text_contents()) <= {"synthetic"}, path
            expect(page.get_by_role("main")).not_to_contain_text(CODES)
            page.locator("details").evaluate_all("all => all.forEach(it => { it.open = true })")
            links = page.get_by_role("navigation", name="Sections").get_by_role("link")
            for link in links.all():
                expect(link).to_be_in_viewport(ratio=1)
            check_accessibility(page)


def test_the_form_starts_the_plan_that_it_forecast(page: Page, server: Gateway) -> None:
    work(server, [f"rated-{number}" for number in range(30)])
    work(server, [f"silent-{number}" for number in range(120)], source="judge")
    failures = [{"task": f"rated-{number}", "success": False} for number in range(3)]
    server.admin.post("/api/outcomes", json=failures).raise_for_status()
    page.goto("/new-experiment")
    page.get_by_label("margin").fill("0.1")
    page.get_by_role("link", name="Routes").click()
    page.go_back()
    forecast = server.read("/api/plan?route=main&margin=0.1")
    units = f"{forecast['expected_units']:,}"
    expect(page.get_by_label("margin")).to_have_value("0.1")
    expect(page.locator("#forecast .large")).to_have_text(f"{units} jobs")

    page.get_by_role("textbox", name="Name Letters").fill("as-forecast")
    page.get_by_text("More settings").click()
    page.get_by_label("max_job_cost").fill("$0.03")
    page.get_by_label("min_duration").fill("7d")
    expect(page.locator("#forecast")).to_contain_text("7 days")
    page.locator(".candidate").get_by_label("Candidate").fill("main/mock-large")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("is the route's target already")
    check_accessibility(page)
    page.locator(".candidate").get_by_label("Candidate").fill("main/cheap")
    page.get_by_label("max_units").fill("90000")
    page.keyboard.press("Enter")
    expect(page.get_by_text(f"0 of about {units} units")).to_be_visible()
    plan = server.read("/api/experiments/as-forecast")["plan"]
    frozen = [plan[key] for key in ["base_rate", "reporting_rate", "max_job_cost", "max_units"]]
    assert frozen == [0.9, 0.2, "0.03", 90000]


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_the_longest_names_fit(browser: Browser, server: Gateway, width: int) -> None:
    name = "n" * 64
    plan = {"route": "main", "candidate": "main/cheap", "margin": 0.1, "min_saving": 0.2}
    plan |= {"name": name, "outcome_window": "1h", "agents": ["a" * 64]}
    server.admin.post("/api/experiments", json=plan).raise_for_status()
    work(server, ["one"])
    server.command("promote", name, "--force", "--reason", "r" * 64)
    with open_page(browser, str(server.admin.base_url), width) as (page, errors):
        log_in(page, "/", ADMIN_TOKEN)
        for path in ["/", "/routes/", "/routes/main", "/experiments", f"/experiments/{name}"]:
            page.goto(path)
            check_accessibility(page)
            tables = page.locator(".table.stacks")
            assert tables.evaluate_all("all => all.every(it => it.scrollWidth <= it.clientWidth)")
        page.goto("/experimnets")
        expect(page.get_by_role("heading", name="Not found")).to_be_visible()
        assert "404" in errors.pop()


def test_two_holdgates_on_one_host_keep_their_logins(
    page: Page, mock: Mock, tmp_path_factory: pytest.TempPathFactory
) -> None:
    first, token = page.url, "second-1d5e8b02c7a94f36"
    folder, env = tmp_path_factory.mktemp("second"), {"HOLDGATE_ADMIN_TOKEN": token}
    with start_gateway(folder, config_for(main=mock), env) as second:
        log_in(page, str(second.admin.base_url), token)
        assert page.request.get(f"{first}api/spend").status == 200
        page.get_by_role("button", name="Log out").click()
        expect(page.get_by_role("heading", name="Log in")).to_be_visible()
        assert page.request.get(f"{first}api/spend").status == 200
        # The page may still be loading its files from the server that is about to stop.
        page.wait_for_load_state()
        page.goto("about:blank")
