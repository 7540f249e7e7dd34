"""From an empty folder to a saving and back, with an SDK's traffic and nothing but clicks."""

from decimal import Decimal
from itertools import count
from pathlib import Path

from openai import OpenAI
from playwright.sync_api import Browser, expect

from harness.browser import check_accessibility, open_page
from harness.dashboard import confirm
from harness.process import PATIENCE_SECONDS, required_path, serving, wait_for
from harness.providers import Mock

MODEL = "gpt-6.2-sol"
CHEAPER = ["gpt-6-luna", "gpt-6.1-terra"]
BATCH = 40


class Application:
    """It asks for the same model from first to last, and knows only holdgate's base URL."""

    def __init__(self, base_url: str) -> None:
        self.client = OpenAI(
            base_url=base_url,
            api_key="sk-the-users-own",
            default_headers={"x-holdgate-agent": "tagger"},
            timeout=PATIENCE_SECONDS,
        )
        self.tickets = count()

    def work(self, calls: int = BATCH) -> set[str]:
        """Returns the models that answered."""
        replies = (
            self.client.chat.completions.create(
                model=MODEL, messages=[{"role": "user", "content": f"Tag {next(self.tickets)}"}]
            )
            for _ in range(calls)
        )
        return {reply.model for reply in replies}


def test_clicks_lead_from_advice_to_a_saving_and_a_rollback(
    browser: Browser, mock: Mock, tmp_path: Path
) -> None:
    for model in [MODEL, *CHEAPER]:
        mock.set_model(model, output_tokens=8)
    (tmp_path / "holdgate.toml").write_text(f'[providers.openai]\nbase_url = "{mock.base_url}"\n')
    ports = ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]
    with (
        serving([required_path("HOLDGATE_BIN"), "serve", *ports], tmp_path) as server,
        open_page(browser, server.announced(r"admin +(http://\S+)", server.stdout)) as (page, _),
    ):
        sections, title = page.get_by_label("Sections"), page.get_by_role("heading", level=1)
        steps = page.locator("#checklist summary .badge")
        page.goto("/")
        expect(steps).to_have_text(["Next", "To do", "To do", "To do"])
        line = page.get_by_text("export OPENAI_BASE_URL=").inner_text()
        application = Application(line.split("=")[1])
        assert application.work() == {MODEL}
        expect(steps).to_have_text(["Done", "Done", "Done", "Next"])

        page.get_by_role("button", name="Start shadow test").click()
        dialog = page.get_by_role("dialog")
        expect(dialog).to_contain_text("will go to openai (127.0.0.1)")
        check_accessibility(page)
        dialog.get_by_role("button", name="Start shadow test").click()
        expect(title).to_have_text("tagger-cheaper Running")

        # More traffic follows whenever the last has been compared, so a slow machine only waits.
        # Each round waits out a window, and one of this size is enough for the verdict.
        for _ in range(20):
            assert application.work(4 * BATCH) == {MODEL}

            def settled() -> str | None:
                verdict = page.request.get("/api/experiments/tagger-cheaper/verdict").json()
                is_waiting = any(arm["pending"] for arm in verdict["arms"].values())
                return None if is_waiting and not verdict["final"] else str(verdict["verdict"])

            if wait_for("the copies to be compared", settled, pause=1) == "adopt":
                break
        expect(page.get_by_role("heading", name=f"Adopt openai/{CHEAPER[0]}")).to_be_visible()

        sections.get_by_role("link", name="Overview").click()
        expect(page.locator(".entries")).to_contain_text("Ready to promote")
        expect(page.locator("#checklist")).to_have_count(0)
        page.locator(".entries").get_by_role("link", name="tagger-cheaper").click()
        confirm(page, "Promote")
        expect(title).to_contain_text("Promoted")
        assert application.work() == {CHEAPER[0]}

        sections.get_by_role("link", name="Overview").click()
        saving = page.request.get("/api/savings").json()
        shown = page.locator(".tiles section", has_text="Saved").locator(".large")
        expect(shown).to_contain_text("$")
        amount = Decimal(shown.inner_text().removeprefix("$"))
        assert saving["jobs"] == BATCH
        assert amount == Decimal(saving["saved_usd"]).quantize(amount) > 0

        page.get_by_role("table", name="Experiments").get_by_role("link").click()
        confirm(page, "Roll back")
        expect(title).to_contain_text("Rolled back")
        assert application.work() == {MODEL}
