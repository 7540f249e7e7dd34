"""Real instrumentations and coding agents report the cost that the gateway meters.

Each application calls through one holdgate, and its spans or its log go to another.
"""

import json
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest

from harness.gateway import CLIENT_KEY, Gateway
from harness.manual import EXAMPLES, aimed_at, documented_gateway
from harness.node import run_node
from harness.process import SUITE, output_of
from harness.tokens import PRICES, Json, Tokens
from test_coding_agents import ANSWER, QUIET_CLAUDE, QUIET_CODEX, run
from vendors.replies import TOKENS, Turn, responses
from vendors.server import Request, start_vendor

EMBEDDED = Tokens(input=700)
TEXT_MODELS = ["gpt-6.2-sol", "gpt-5.4", "claude-sonnet-5-5", "claude-opus-5-6", "gemini-3.5-flash"]
FIGURES = ["calls", "unpriced_calls", "input_tokens", "cache_read_tokens", "output_tokens"]


def answer(request: Request) -> Turn | tuple[Json, list[Json]]:
    """Uses the tool `weather` once, where there is one."""
    asked = json.dumps(request.body)
    if request.api == "embeddings":
        usage = {"prompt_tokens": EMBEDDED.input, "total_tokens": EMBEDDED.input}
        data = [{"object": "embedding", "index": 0, "embedding": [0.5]}]
        return {"object": "list", "model": request.body["model"], "data": data, "usage": usage}, []
    turn = Turn(ANSWER)
    if '"weather"' in asked and "foggy" not in asked:
        turn = Turn(tool="weather", arguments={"city": "Oslo"})
    if request.api != "responses":
        return turn
    # Codex needs the total, which the last event shares with the whole reply.
    whole, events = responses(turn, request.body["model"])
    whole["usage"]["total_tokens"] = TOKENS.input + TOKENS.output
    return whole, events


@dataclass
class Pair:
    proxy: Gateway
    receiver: Gateway

    def assert_agreement(self, calls: int, cost: Decimal) -> None:
        metered, reported = (it.read("/api/spend?by=model") for it in (self.proxy, self.receiver))
        assert (metered["calls"], metered["unpriced_calls"]) == (calls, 0)
        assert Decimal(metered["cost_usd"]) == Decimal(reported["cost_usd"]) == cost
        assert by_model(metered) == by_model(reported)


def by_model(spend: Json) -> Json:
    groups = (it for it in spend["groups"] if it["calls"])
    return {it["key"]: [it[name] for name in [*FIGURES, "cost_usd"]] for it in groups}


@pytest.fixture
def pair(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Pair]:
    prices = dict.fromkeys([*TEXT_MODELS, "text-embedding-3-small"], PRICES)
    first, second = (tmp_path_factory.mktemp(name) for name in ("proxy", "receiver"))
    with (
        start_vendor(answer, "chat") as vendor,
        documented_gateway(first, vendor.base_url, prices=prices) as proxy,
        documented_gateway(second, vendor.base_url, prices=prices) as receiver,
    ):
        receiver.secrets |= {ANSWER, "Oslo"}
        yield Pair(proxy, receiver)
        # The tests count refusals themselves, among the calls.
        vendor.refusals.clear()


@pytest.mark.parametrize(("mode", "exports"), [("whole", "batch"), ("stream", "each")])
@pytest.mark.parametrize(
    ("application", "replies", "embeddings", "refusals"),
    [
        ("openinference_openai", 2, 1, 1),
        ("openinference_anthropic", 1, 0, 0),
        ("openinference_adk", 2, 0, 0),
        ("anthropic", 1, 0, 0),
        ("adk", 2, 0, 0),
        ("vercel", 8, 2, 0),
        ("vercel_legacy", 8, 2, 0),
    ],
)
def test_spans(
    application: str,
    replies: int,
    embeddings: int,
    refusals: int,
    mode: str,
    exports: str,
    pair: Pair,
) -> None:
    env = {
        "SUPPORT_APP_KEY": CLIENT_KEY,
        "OTEL_SDK_DISABLED": "false",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{pair.receiver.base_url}/traces",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": f"authorization=Bearer%20{CLIENT_KEY}",
        "PYTHONPATH": str(SUITE),
    }
    arguments = [application, pair.proxy.base_url.removesuffix("/v1"), mode, exports]
    if application.startswith("vercel"):
        run_node((SUITE / "node" / "traced.mjs").read_text(), *arguments, env=env)
    else:
        output_of(sys.executable, "-m", "clients.instrumented", *arguments, env=env)
    cost = replies * TOKENS.cost() + embeddings * EMBEDDED.cost()
    pair.assert_agreement(replies + embeddings + refusals, cost)


def test_claude_codes_transcript(pair: Pair, tmp_path: Path) -> None:
    [(_, lines)] = EXAMPLES["Claude Code"]
    assert ANSWER in run(aimed_at(pair.proxy, lines), tmp_path, QUIET_CLAUDE)
    log = str(tmp_path / ".claude" / "projects")
    assert [it.command("import", log)["calls"] for it in (pair.receiver, pair.proxy)] == [1, 0]
    pair.assert_agreement(1, TOKENS.cost())


def test_codexs_sessions(pair: Pair, tmp_path: Path) -> None:
    settings, command, _ = (code for _, code in EXAMPLES["Codex"])
    (tmp_path / ".codex").mkdir()
    file = QUIET_CODEX + 'model = "gpt-6.2-sol"\n' + aimed_at(pair.proxy, settings)
    (tmp_path / ".codex" / "config.toml").write_text(file)
    resumed = "codex exec --skip-git-repo-check resume --last 'And now?'"
    assert ANSWER in run(command + resumed, tmp_path, {})
    log = str(tmp_path / ".codex" / "sessions")
    assert [it.command("import", log)["calls"] for it in (pair.receiver, pair.proxy)] == [2, 0]
    pair.assert_agreement(2, 2 * TOKENS.cost())
