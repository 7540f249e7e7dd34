"""Asks through each API's official SDK, which checks every reply against its own types."""

import json
from dataclasses import dataclass

from anthropic import Anthropic
from openai import OpenAI

from harness.gateway import CLIENT_KEY, Gateway
from harness.tokens import Json, Tokens, in_usage


@dataclass(frozen=True)
class Gist:
    """What a reply must keep in every API."""

    text: str
    calls: list[tuple[str, Json]]
    is_cut_off: bool
    tokens: Tokens | None


def gist_of(api: str, reply: Json) -> Gist:
    usage = reply.get("usage")
    if api == "chat":
        [choice] = reply["choices"]
        functions = [call["function"] for call in choice["message"].get("tool_calls") or []]
        calls = [(it["name"], json.loads(it["arguments"])) for it in functions]
        text, is_cut_off = choice["message"]["content"] or "", choice["finish_reason"] == "length"
        assert is_cut_off or choice["finish_reason"] == ("tool_calls" if calls else "stop")
    elif api == "responses":
        parts = [
            p for item in reply["output"] if item["type"] == "message" for p in item["content"]
        ]
        text, is_cut_off = "".join(it["text"] for it in parts), reply["status"] == "incomplete"
        calls = [
            (
                it["name"],
                json.loads(it["arguments"]) if "arguments" in it else {"input": it["input"]},
            )
            for it in reply["output"]
            if it["type"] in ("function_call", "custom_tool_call")
        ]
    else:
        text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        calls = [(it["name"], it["input"]) for it in reply["content"] if it["type"] == "tool_use"]
        is_cut_off = reply["stop_reason"] == "max_tokens"
        assert is_cut_off or (reply["stop_reason"] == "tool_use") == bool(calls)
        written = reply["usage"].get("cache_creation_input_tokens") or 0
        return Gist(text, calls, is_cut_off, in_usage(reply["usage"]) + Tokens(input=written))
    return Gist(text, calls, is_cut_off, in_usage(usage) if usage else None)


class Official:
    def __init__(self, gateway: Gateway) -> None:
        origin = gateway.base_url.removesuffix("/v1")
        options: Json = {"api_key": CLIENT_KEY, "max_retries": 0}
        options["_strict_response_validation"] = True
        self.openai = OpenAI(base_url=gateway.base_url, **options)
        self.anthropic = Anthropic(base_url=origin, **options)

    def ask(self, api: str, model: str, question: str, is_streamed: bool) -> Gist:
        """A stream is put together by the SDK's own helper."""
        asked: Json = {"model": model, "messages": [{"role": "user", "content": question}]}
        ask = {"chat": self.chat, "responses": self.responses, "messages": self.messages}[api]
        return gist_of(api, ask(asked, is_streamed))

    def chat(self, asked: Json, is_streamed: bool) -> Json:
        completions = self.openai.chat.completions
        if not is_streamed:
            return dict(completions.create(**asked).to_dict())
        with completions.stream(**asked, stream_options={"include_usage": True}) as stream:
            return stream.until_done().current_completion_snapshot.to_dict()

    def responses(self, asked: Json, is_streamed: bool) -> Json:
        model, items = asked["model"], asked["messages"]
        if not is_streamed:
            return self.openai.responses.create(model=model, input=items).to_dict()
        with self.openai.responses.stream(model=model, input=items) as stream:
            events = [event.to_dict(warnings=False) for event in stream]
        whole: Json = events[-1]["response"]  # type: ignore[assignment]
        deltas = (str(it["delta"]) for it in events if it["type"] == "response.output_text.delta")
        assert "".join(deltas) == gist_of("responses", whole).text
        return whole

    def messages(self, asked: Json, is_streamed: bool) -> Json:
        if not is_streamed:
            return dict(self.anthropic.messages.create(**asked, max_tokens=100).to_dict())
        with self.anthropic.messages.stream(**asked, max_tokens=100) as stream:
            return stream.get_final_message().to_dict(warnings=False)
