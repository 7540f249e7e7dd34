"""Two people on the dashboard at once, over a slow HTTPS link, on one server and on replicas."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytest
from playwright.sync_api import Browser, Locator, Page, expect

from harness.balancer import Balancer, start_balancer
from harness.browser import check_accessibility, open_page
from harness.cluster import PLAN, SMALL_PRICES, Cluster
from harness.dashboard import confirm, log_in, work
from harness.gateway import ADMIN_TOKEN, Gateway, config_for, start_gateway
from harness.process import wait_for
from harness.providers import Mock

LATENCY_SECONDS = 0.1
CONTRACTS = {"judged": {"audit_rate": 1}}


@dataclass
class Office:
    servers: list[Gateway]
    balancer: Balancer
    ana: Page
    bo: Page
    # What each browser has logged as an error. A test takes out those that it expects.
    errors: tuple[list[str], list[str]]

    def expect_errors(self, *expected: str) -> None:
        for errors in self.errors:
            errors[:] = [error for error in errors if not any(it in error for it in expected)]

    def label(self, task: str) -> bool | None:
        outcome = self.servers[0].job(task)["outcome"]
        return None if outcome is None else bool(outcome["success"])

    def wait_for_target(self, target: str) -> None:
        routes = "/api/routes/main"
        wait_for(target, lambda: all(it.read(routes)["target"] == target for it in self.servers))


@pytest.fixture(params=["one server", "two replicas"])
def servers(request: pytest.FixtureRequest, mock: Mock, tmp_path: Path) -> Iterator[list[Gateway]]:
    if request.param == "two replicas":
        cluster: Cluster = request.getfixturevalue("cluster")
        cluster.config["contracts"] = CONTRACTS
        yield list(cluster.start_together("a", "b"))
        return
    config = config_for(main=mock)
    config["contracts"] = CONTRACTS
    config["prices"]["mock-small"] = SMALL_PRICES
    with start_gateway(tmp_path, config) as server:
        yield [server]


@pytest.fixture
def office(browser: Browser, servers: list[Gateway], tmp_path: Path) -> Iterator[Office]:
    with (
        start_balancer(tmp_path, servers, LATENCY_SECONDS) as balancer,
        open_page(browser, balancer.url) as (ana, her_errors),
        open_page(browser, balancer.url) as (bo, his_errors),
    ):
        for page in (ana, bo):
            log_in(page, "/routes", ADMIN_TOKEN)
            assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
        yield Office(servers, balancer, ana, bo, (her_errors, his_errors))


def open_dialog(page: Page, verb: str) -> Locator:
    page.get_by_role("button", name=verb, exact=True).click()
    return page.get_by_role("dialog")


def shown_job(page: Page) -> str:
    expect(page.locator("#audit:not([aria-busy])")).to_be_visible()
    return page.locator("#audit .large").inner_text()


def press(page: Page, key: str) -> str:
    """Returns the job that was on the screen."""
    task = shown_job(page)
    page.keyboard.press(key)
    return task


def test_a_dialog_that_events_have_overtaken_is_refused(office: Office) -> None:
    ana, bo, server = office.ana, office.bo, office.servers[0]
    server.admin.post("/api/experiments", json=PLAN | {"retain": 0.2}).raise_for_status()
    ana.goto("/experiments/trial")
    expect(open_dialog(ana, "Promote anyway")).to_contain_text("main/mock-small will take")
    ana.get_by_role("button", name="Cancel").click()
    work(server, [f"job-{number}" for number in range(300)])
    expect(ana.get_by_role("heading", name="Adopt main/mock-small")).to_be_visible()

    stop = open_dialog(ana, "Stop")
    expect(stop).to_contain_text("throws away the adopt")
    bo.goto("/experiments/trial")
    confirm(bo, "Promote")
    office.wait_for_target("main/mock-small")
    stop.get_by_role("button", name="Stop").click()
    expect(stop.get_by_role("alert")).to_contain_text("is now promoted, not adopted")
    assert server.read("/api/routes/main")["experiment"] == "trial", "the retained share goes on"
    ana.get_by_role("button", name="Cancel").click()

    confirm(ana, "End the retained share")
    expect(bo.get_by_text("now goes to main/mock-small.")).to_be_visible()
    back = open_dialog(bo, "Roll back")
    confirm(ana, "Roll back")
    office.wait_for_target("main/mock-large")
    back.get_by_role("button", name="Roll back").click()
    expect(back.get_by_role("alert")).to_contain_text("nothing was changed")

    ana.goto("/routes/main")
    expect(open_dialog(ana, "Return to revision 4")).to_contain_text("rolled back in revision 5")
    ana.get_by_role("button", name="Cancel").click()
    confirm(ana, "Return to revision 4")
    expect(ana.get_by_text("Put back after a rollback")).to_be_visible()
    confirm(ana, "Roll back")
    office.wait_for_target("main/mock-large")
    office.expect_errors("409")


def test_a_confirm_does_not_overwrite_a_newer_outcome(office: Office) -> None:
    ana, bo = office.ana, office.bo
    work(office.servers[0], ["job"])
    for page in (ana, bo):
        page.goto("/jobs?task=job")
    ana.get_by_role("button", name="Live").click()
    dialog = open_dialog(ana, "Confirm")
    confirm(bo, "Mark as a failure")
    dialog.get_by_role("button", name="Confirm").click()
    expect(dialog.get_by_role("alert")).to_contain_text("a person has labelled it a failure")
    assert office.label("job") is False
    ana.get_by_role("button", name="Cancel").click()
    expect(open_dialog(ana, "Confirm").get_by_role("alert")).to_have_text("")

    confirm(bo, "Withdraw the label")
    assert office.label("job") is True, "the system's outcome counts again"
    office.expect_errors("409")


def test_a_label_goes_to_the_job_that_was_shown(office: Office) -> None:
    ana, tasks = office.ana, [f"job-{number}" for number in range(8)]
    work(office.servers[0], tasks, agent="judged", source="judge")
    ana.goto("/audit")
    first, second = press(ana, "y"), press(ana, "y")
    ana.keyboard.press("u")
    expect(ana.get_by_role("status")).to_have_text(f"{second} is labelled a failure.")
    assert [office.label(first), office.label(second)] == [True, False]

    third = press(ana, "w")
    expect(ana.get_by_role("status")).to_contain_text(f"{second} has no label now")
    assert (shown_job(ana), office.label(second)) == (third, None)
    check_accessibility(ana)

    ana.get_by_role("button", name="Success").dblclick(delay=150)
    fourth = press(ana, "n")
    ana.keyboard.press("n")
    office.balancer.lose_answers = ["PUT", "GET"]
    fifth = press(ana, "y")
    sixth = shown_job(ana)
    expect(ana.get_by_role("status")).to_have_text(f"{fifth} is labelled a success.")
    expect(ana.get_by_role("alert")).to_have_text("")
    labels = {task: label for task in tasks if (label := office.label(task)) is not None}
    assert labels == {first: True, third: True, fourth: False, fifth: True}
    assert office.balancer.lose_answers == []

    ana.reload()
    assert shown_job(ana) == sixth
    office.expect_errors("ERR_EMPTY_RESPONSE")


def test_two_people_get_other_jobs_and_the_first_label_stands(office: Office) -> None:
    ana, bo, server = office.ana, office.bo, office.servers[0]
    tasks = [f"job-{number}" for number in range(6)]
    work(server, tasks, agent="judged", source="judge")
    ana.goto("/audit")
    hers = shown_job(ana)
    if len(office.servers) == 1:
        bo.goto("/audit")
        assert shown_job(bo) != hers
    # A link that is passed on opens the same job.
    bo.goto(ana.url)
    assert press(bo, "n") == hers
    expect(bo.get_by_role("status")).to_have_text(f"{hers} is labelled a failure.")
    press(ana, "y")
    expect(ana.get_by_role("alert")).to_contain_text("a person has labelled it a failure")
    assert shown_job(ana) != hers and office.label(hers) is False
    office.expect_errors("409")


def test_a_job_that_is_put_off_comes_after_all_others(office: Office) -> None:
    ana, server, tasks = office.ana, office.servers[0], [f"job-{number}" for number in range(5)]
    work(server, tasks, agent="judged", source="judge")
    ana.goto("/audit")
    put_off = press(ana, "l")
    # A job that is labelled meanwhile does not bring the one that was put off any nearer.
    others = [task for task in tasks if task not in (put_off, shown_job(ana))]
    server.admin.post("/api/outcomes", json={"task": others[0], "success": True})
    seen = [press(ana, "y") for _ in range(4)]
    assert seen[-1] == put_off and len(set(seen)) == 4
    expect(ana.get_by_text("No job waits for a label")).to_be_visible()
