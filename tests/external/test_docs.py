"""Runs the examples of docs/clients.md. Only the addresses differ from the page."""

import sys
from decimal import Decimal
from pathlib import Path

import pytest

from harness.gateway import CLIENT_KEY
from harness.manual import EXAMPLES, aimed_at, documented_gateway
from harness.node import run_node
from harness.process import output_of
from harness.providers import Provider
from harness.tokens import in_ledger

# These need a vendor's own API, and run in test_coding_agents.py and test_vercel.py.
ELSEWHERE = {"Claude Code", "Codex", "Vercel AI SDK"}


def run(language: str, code: str) -> str:
    env = {"SUPPORT_APP_KEY": CLIENT_KEY}
    if language == "js":
        return run_node(code, env=env)
    interpreter = {"python": [sys.executable, "-c"], "sh": ["sh", "-ec"]}[language]
    return output_of(*interpreter, code, env=env)


@pytest.mark.parametrize("heading", [it for it in EXAMPLES if EXAMPLES[it] and it not in ELSEWHERE])
def test_example(heading: str, provider: Provider, tmp_path: Path) -> None:
    [(language, code)] = EXAMPLES[heading]
    with documented_gateway(tmp_path, provider.base_url) as gateway:
        before = provider.counted()
        assert provider.answer in run(language, aimed_at(gateway, code))

        job = gateway.job("ticket-812")
        assert len(job["calls"]) == 1
        assert in_ledger(job["calls"]).uncached() == provider.counted() - before
        assert Decimal(job["cost_usd"]) > 0
        assert (job["outcome"] is not None) == ("/outcomes" in code)
