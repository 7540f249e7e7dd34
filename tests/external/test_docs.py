"""Runs the examples of docs/clients.md. Only the addresses differ from the page."""

import re
import sys
import tomllib
from decimal import Decimal
from pathlib import Path

import pytest

from harness.gateway import CLIENT_KEY, PROVIDER_KEY, start_gateway
from harness.node import run_node
from harness.process import REPOSITORY, output_of
from harness.providers import Provider
from harness.tokens import in_ledger

DOCUMENTED_ORIGIN = "http://127.0.0.1:4000"
PAGE = (REPOSITORY / "docs" / "clients.md").read_text()
(_, CONFIG), *EXAMPLES = re.findall(r"^```(\w*)\n(.*?)^```$", PAGE, re.MULTILINE | re.DOTALL)


def run(language: str, code: str) -> str:
    env = {"SUPPORT_APP_KEY": CLIENT_KEY}
    if language == "js":
        return run_node(code, env=env)
    interpreter = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}[language]
    return output_of(*interpreter, code, env=env)


def heading_above(code: str) -> str:
    return str(re.findall(r"^## (.*)", PAGE[: PAGE.index(code)], re.MULTILINE)[-1])


@pytest.mark.parametrize(
    ("language", "code"), EXAMPLES, ids=[heading_above(code) for _, code in EXAMPLES]
)
def test_example(language: str, code: str, provider: Provider, tmp_path: Path) -> None:
    config = tomllib.loads(CONFIG)
    keys = {"SUPPORT_APP_KEY": CLIENT_KEY}
    for table in config["providers"].values():
        table["base_url"] = provider.base_url
        keys[table["api_key_env"]] = PROVIDER_KEY
    assert DOCUMENTED_ORIGIN in code, "an example without holdgate's URL would call a real provider"

    with start_gateway(tmp_path, config, keys) as gateway:
        before = provider.counted()
        origin = gateway.base_url.removesuffix("/v1")
        assert provider.answer in run(language, code.replace(DOCUMENTED_ORIGIN, origin))

        job = gateway.job("ticket-812")
        assert len(job["calls"]) == 1
        assert in_ledger(job["calls"]).uncached() == provider.counted() - before
        assert Decimal(job["cost_usd"]) > 0
        assert (job["outcome"] is not None) == ("/outcomes" in code)
