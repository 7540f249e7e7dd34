"""The Vercel AI SDK works with its OpenAI, Anthropic and Google providers, at any vendor."""

import json
from decimal import Decimal
from pathlib import Path

import pytest

from harness.gateway import CLIENT_KEY, PROVIDER_KEY
from harness.manual import EXAMPLES, aimed_at, documented_gateway
from harness.node import run_node
from harness.process import SUITE
from harness.tokens import PRICES, Tokens, in_ledger
from vendors.replies import TOKENS, Turn
from vendors.server import Request, start_vendor

KEY = {"SUPPORT_APP_KEY": CLIENT_KEY}


def look_at_the_weather(request: Request) -> Turn:
    if "foggy in Oslo" in json.dumps(request.body):
        return Turn("Take a lamp.")
    return Turn(tool="weather", arguments={"city": "Oslo"})


def test_the_documented_example(tmp_path: Path) -> None:
    with (
        start_vendor(lambda _: Turn("Paris.")) as vendor,
        documented_gateway(tmp_path, vendor.base_url) as gateway,
    ):
        [(_, code)] = EXAMPLES["Vercel AI SDK"]
        assert run_node(aimed_at(gateway, code), env=KEY).split() == ["Paris."] * 3
        calls = gateway.job("ticket-812")["calls"]
        assert [call["endpoint"] for call in calls] == ["responses", "messages", "gemini"]
        assert all(Decimal(call["cost_usd"]) > 0 for call in calls)
        assert vendor.requests[2].headers["x-goog-api-key"] == PROVIDER_KEY


@pytest.mark.parametrize("mode", ["whole", "stream"])
@pytest.mark.parametrize(
    ("provider", "model", "api"),
    [
        ("openai", "drafts", "messages"),
        ("chat", "drafts", "messages"),
        ("anthropic", "support", "responses"),
        ("google", "gemini-3.5-flash", "gemini"),
    ],
)
def test_a_tool_loop(provider: str, model: str, api: str, mode: str, tmp_path: Path) -> None:
    prices = dict.fromkeys(["claude-sonnet-5-5", "gpt-6.2-sol", "gemini-3.5-flash"], PRICES)
    with (
        start_vendor(look_at_the_weather, "messages", "responses") as vendor,
        documented_gateway(tmp_path, vendor.base_url, prices=prices) as gateway,
    ):
        source, origin = (SUITE / "node" / "vercel.mjs").read_text(), gateway.base_url[:-3]
        seen = json.loads(run_node(source, origin, provider, model, mode, env=KEY))

        assert (seen["text"], seen["ending"]) == ("Take a lamp.", "stop")
        assert [request.api for request in vendor.requests] == [api, api]
        job = gateway.job("ticket-812")
        assert Tokens(**seen["tokens"]) == in_ledger(job["calls"]) == TOKENS + TOKENS
        assert Decimal(job["cost_usd"]) == 2 * TOKENS.cost()
