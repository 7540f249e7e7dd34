"""Recorded exchanges with the real APIs go through both other APIs, and so does a real model."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cache
from itertools import permutations
from pathlib import Path

import httpx
import pytest
from anthropic import Anthropic
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletionChunk

from clients.official import Gist, Official, gist_of
from harness.gateway import CLIENT_KEY, config_for, start_gateway
from harness.process import required_path
from harness.providers import Llama
from harness.tokens import Json, in_ledger
from vendors.replies import Turn
from vendors.server import Vendor, as_stream, start_vendor

PATHS = {"chat": "chat/completions", "responses": "responses", "messages": "messages"}
# A preset and one of its models for each API. The route to each is named after the API.
TARGETS = {
    "chat": ("openai", "gpt-6-luna"),
    "responses": ("openai", "gpt-6-luna"),
    "messages": ("anthropic", "claude-haiku-5-5"),
}


@cache
def exchanges() -> list[Json]:
    lines = (required_path("HOLDGATE_REAL_DATA") / "api-exchanges.jsonl").read_text().splitlines()
    return [json.loads(line) for line in lines]


def config_with(vendor: Vendor) -> Json:
    common = {"base_url": vendor.base_url, "api_key_env": "PROVIDER_KEY"}
    return {
        "keys": {"tests": {"key_env": "CLIENT_KEY"}},
        "providers": {
            api: {"preset": preset, "apis": [api], **common} for api, (preset, _) in TARGETS.items()
        },
        "routes": {api: {"model": f"{api}/{model}"} for api, (_, model) in TARGETS.items()},
    }


def said_in(value: object, key: str = "") -> Iterator[str]:
    """What a request says to the model, and the names of its tools. Reasoning is left out."""
    if isinstance(value, str) and key in ("content", "text", "input", "instructions", "system"):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from said_in(item, key)
    elif isinstance(value, dict) and value.get("type") not in ("reasoning", "thinking"):
        for name, within in value.items():
            if name not in ("tools", "response_format", "format", "output_format", "metadata"):
                yield from said_in(within, "text" if name in ("output", "data") else name)


def test_each_request_is_carried_or_refused_by_name(tmp_path: Path) -> None:
    carried, refused = 0, Counter[str]()
    with (
        start_vendor(lambda _: Turn("Yes."), *PATHS) as vendor,
        start_gateway(tmp_path, config_with(vendor)) as gateway,
        httpx.Client(headers={"authorization": f"Bearer {CLIENT_KEY}"}) as client,
    ):
        for exchange in exchanges():
            for target in PATHS.keys() - {exchange["api"]}:
                request = exchange["request"] | {"model": target}
                reply = client.post(f"{gateway.base_url}/{PATHS[exchange['api']]}", json=request)
                if reply.status_code == 200:
                    carried += 1
                    # A tool's input is JSON within JSON, so escapes are not compared.
                    sent = json.dumps(vendor.requests[-1].body).replace("\\", "")
                    said = (json.dumps(it)[1:-1].replace("\\", "") for it in said_in(request))
                    lost = [it for it in said if it not in sent]
                    assert not lost, (exchange["case"], target)
                    continue
                error = reply.json()["error"]
                assert error["code"] == "untranslatable", (exchange["case"], target, error)
                [field] = re.findall(r"`([\w.]+)` cannot be translated", error["message"])
                assert f'"{field.split(".")[-1]}"' in json.dumps(request)
                refused[f"{field} to {target}"] += 1
        assert len(vendor.requests) == carried
    print(f"carried {carried} of {carried + refused.total()}; refused {dict(refused)}")
    assert carried >= 0.8 * 2 * len(exchanges())


def gist_of_stream(api: str, events: list[Json]) -> Gist:
    """What the vendor's own SDK makes of its recorded stream, without holdgate."""
    if api == "responses":
        return gist_of(api, events[-1]["response"])
    if api == "chat":
        state: ChatCompletionStreamState[None] = ChatCompletionStreamState()
        for event in events:
            state.handle_chunk(ChatCompletionChunk.model_validate(event))
        return gist_of(api, state.current_completion_snapshot.to_dict())
    with start_vendor(lambda _: ({}, events)) as vendor:
        direct = Anthropic(base_url=vendor.base_url.removesuffix("/v1"), api_key=CLIENT_KEY)
        with direct.messages.stream(model="m", max_tokens=1, messages=[]) as stream:
            return gist_of(api, stream.get_final_message().to_dict(warnings=False))


@pytest.mark.parametrize(("provider_api", "client_api"), list(permutations(PATHS, 2)))
def test_each_reply_keeps_its_gist(provider_api: str, client_api: str, tmp_path: Path) -> None:
    recorded = [it for it in exchanges() if it["api"] == provider_api]
    with (
        start_vendor(lambda _: (exchange["reply"], exchange.get("events") or [])) as vendor,
        start_gateway(tmp_path, config_with(vendor)) as gateway,
    ):
        client = Official(gateway)
        for exchange in recorded:
            events, case = exchange.get("events"), exchange["case"]
            vendor.longest_piece = 200
            whole = client.ask(client_api, provider_api, "Go on.", is_streamed=False)
            assert whole == gist_of(provider_api, exchange["reply"]), case
            if not events:
                continue
            wanted = gist_of_stream(provider_api, events)
            if wanted.tokens is None and client_api == "messages":
                # The recorded call did not ask for usage, and Messages must state some.
                wanted = Gist(wanted.text, wanted.calls, wanted.is_cut_off, in_ledger([]))
            is_short = len(as_stream(provider_api, events)) < 20_000
            for vendor.longest_piece in (3 if is_short else 60, 1000):
                assert client.ask(client_api, provider_api, "Go on.", True) == wanted, case


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize("api", PATHS)
def test_a_real_model_that_speaks_only_chat(
    api: str, is_streamed: bool, llama: Llama, tmp_path: Path
) -> None:
    config = config_for(main=llama)
    config["providers"]["main"]["apis"] = ["chat"]
    with start_gateway(tmp_path, config) as gateway:
        before, client = llama.counted(), Official(gateway)
        gist = client.ask(api, "main", "What is the capital of France?", is_streamed)

        assert llama.answer in gist.text
        assert gist.tokens == in_ledger(gateway.logged_calls())
        assert in_ledger(gateway.logged_calls()).uncached() == llama.counted() - before
