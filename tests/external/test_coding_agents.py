"""Claude Code and Codex, set up as docs/clients.md says, finish a task at the other vendor."""

import json
import os
import subprocess
from decimal import Decimal
from pathlib import Path
from typing import Any

import pytest

from harness.gateway import CLIENT_KEY, PROVIDER_KEY, Gateway
from harness.manual import EXAMPLES, aimed_at, documented_gateway
from harness.process import PATIENCE_SECONDS
from harness.tokens import PRICES, Json
from vendors.replies import TOKENS, Turn
from vendors.rules import SEALS
from vendors.server import Request, Vendor, start_vendor

NOTE = "the heron flies at dusk"
ANSWER = "It is about a heron."
# These keep each agent from calling anything but holdgate.
QUIET_CLAUDE = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1"}
QUIET_CODEX = """check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
features = { plugins = false, apps = false }
"""


def read_the_note(request: Request) -> Turn:
    """Calls whichever tool the agent has for that, and answers once the note is in the prompt."""
    if NOTE in json.dumps(request.body):
        return Turn(ANSWER)
    assert len(json.dumps(request.body).split("call_1")) < 3, "the tool did not read the note"
    tools = {tool.get("function", tool)["name"] for tool in request.body["tools"]}
    script = 'text(await tools.exec_command({ cmd: "cat note.txt" }))'
    known: dict[str, Json] = {
        "Read": {"file_path": "note.txt"},
        "exec_command": {"cmd": "cat note.txt"},
        "exec": {"input": script},
    }
    tool = next(name for name in known if name in tools)
    return Turn(tool=tool, arguments=known[tool])


def run(agent: str, home: Path, env: dict[str, str]) -> str:
    (home / "note.txt").write_text(NOTE)
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "SUPPORT_APP_KEY": CLIENT_KEY, **env}
    done = subprocess.run(
        ["sh", "-ec", agent],
        cwd=home,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Reconnecting" not in done.stderr
    return done.stdout


def check_one_job(gateway: Gateway, vendor: Vendor, api: str) -> None:
    gateway.secrets |= {NOTE, ANSWER}
    assert [request.api for request in vendor.requests] == [api, api]
    assert api not in SEALS or SEALS[api] in json.dumps(vendor.requests[1].body)
    spend = gateway.read("/api/spend")
    assert (spend["jobs"], spend["calls"], spend["unpriced_calls"]) == (1, 2, 0)
    assert Decimal(spend["cost_usd"]) == 2 * TOKENS.cost()
    headers = str(vendor.requests[0].headers)
    assert PROVIDER_KEY in headers and CLIENT_KEY not in headers


@pytest.mark.parametrize("api", ["responses", "chat"])
def test_claude_code_on_openai(api: str, tmp_path_factory: pytest.TempPathFactory) -> None:
    folder, home = (tmp_path_factory.mktemp(name) for name in ("gateway", "home"))
    target = "openai/gpt-6-luna"
    route = {"model": {"model": target, "api": api} if api == "chat" else target}
    more: dict[str, Any] = {"routes": {"claude-opus-5-6": route}, "prices": {target: PRICES}}
    with (
        start_vendor(read_the_note, api) as vendor,
        documented_gateway(folder, vendor.base_url, **more) as gateway,
    ):
        [(_, lines)] = EXAMPLES["Claude Code"]
        assert ANSWER in run(aimed_at(gateway, lines), home, QUIET_CLAUDE)
        check_one_job(gateway, vendor, api)


@pytest.mark.parametrize(
    ("settings", "model"),
    [(0, ""), (2, ""), (0, 'model = "claude-haiku-5-5"\n')],
    ids=["its own model as a route", "holdgate as a provider", "a model of Anthropic's by name"],
)
def test_codex_on_anthropic(
    settings: int, model: str, tmp_path_factory: pytest.TempPathFactory
) -> None:
    folder, home = (tmp_path_factory.mktemp(name) for name in ("gateway", "home"))
    target = "anthropic/claude-haiku-5-5"
    more = {"routes": {"gpt-6.3-astra": {"model": target}}, "prices": {target: PRICES}}
    with (
        start_vendor(read_the_note, "messages") as vendor,
        documented_gateway(folder, vendor.base_url, **more) as gateway,
    ):
        blocks = [code for _, code in EXAMPLES["Codex"]]
        (home / ".codex").mkdir()
        file = QUIET_CODEX + model + aimed_at(gateway, blocks[settings])
        (home / ".codex" / "config.toml").write_text(file)
        assert ANSWER in run(blocks[1], home, {})
        check_one_job(gateway, vendor, "messages")
