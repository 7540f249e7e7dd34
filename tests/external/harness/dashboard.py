"""What a person does on the dashboard, and the jobs that give them something to see."""

from concurrent.futures import ThreadPoolExecutor

import httpx
from playwright.sync_api import Page, expect

from harness.browser import check_accessibility
from harness.gateway import CLIENT_KEY, Gateway
from harness.process import PATIENCE_SECONDS


def log_in(page: Page, path: str, token: str) -> None:
    page.goto(path)
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Log out")).to_be_visible()


def work(server: Gateway, tasks: list[str], agent: str = "support", source: str = "system") -> None:
    headers = {"authorization": f"Bearer {CLIENT_KEY}", "x-holdgate-agent": agent}
    with httpx.Client(base_url=server.base_url, headers=headers, timeout=PATIENCE_SECONDS) as http:

        def run(task: str) -> None:
            request = {"model": "main", "messages": [{"role": "user", "content": task}]}
            named = {"x-holdgate-task": task}
            http.post("/chat/completions", json=request, headers=named).raise_for_status()
            outcome = {"task": task, "success": True, "source": source}
            http.post("/outcomes", json=outcome).raise_for_status()

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run, tasks))


def confirm(page: Page, verb: str) -> None:
    page.get_by_role("button", name=verb, exact=True).click()
    dialog = page.get_by_role("dialog")
    check_accessibility(page)
    dialog.get_by_role("button", name=verb).click()
    expect(dialog).to_be_hidden()
