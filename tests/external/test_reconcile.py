"""The page that holds a bill against the ledger, in Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import Browser, expect

from harness.browser import DESKTOP, PHONE, check_accessibility, open_page
from harness.dashboard import log_in
from harness.gateway import config_for, start_gateway
from harness.providers import Mock

VIEWER_TOKEN = "viewer-5b1e7f03c9a84d26"
BILL = """usage_date_utc\tmodel\tworkspace\tcost_usd
2026-03-13\tLarge 2\tada@example.com\t12.50
2026-03-14\tLarge 2\tada@example.com\t3.25
"""


@pytest.mark.parametrize("width", [DESKTOP, PHONE])
def test_a_viewer_uploads_a_bill(browser: Browser, mock: Mock, tmp_path: Path, width: int) -> None:
    bill, folder = tmp_path / "bill.txt", tmp_path / "server"
    folder.mkdir()
    env = {"HOLDGATE_VIEWER_TOKEN": VIEWER_TOKEN}
    with (
        start_gateway(folder, config_for(main=mock), env) as gateway,
        open_page(browser, str(gateway.admin.base_url), width) as (page, errors),
    ):
        gateway.secrets.add("ada@example.com")
        call = {"id": "1", "model": "main/large-2", "at": "2026-03-13T12:00:00Z", "cost_usd": 12.5}
        gateway.admin.post("/api/import", json={"calls": [call]}).raise_for_status()
        log_in(page, "/reconcile", VIEWER_TOKEN)

        def compare(text: str) -> None:
            bill.write_text(text, encoding="utf-16")
            page.get_by_label("cost report").set_input_files(bill)
            page.get_by_role("button", name="Compare").click()

        compare(BILL)
        expect(page.locator("main")).to_contain_text("Bypassed holdgate: $3.25")
        page.get_by_text("Days and models that match").click()
        expect(page.get_by_role("row", name="2026-03-13")).to_contain_text("Matched")
        check_accessibility(page)

        compare(BILL.replace("3.25", "lots"))
        expect(page.get_by_role("alert")).to_contain_text("row 3, column cost_usd")
        expect(page.locator("#reconciliation")).to_be_empty()
        assert "422" in errors.pop()
