"""What each vendor refuses. A rule that does not hold raises an AssertionError."""

import re
from itertools import pairwise

from anthropic.types import message_count_tokens_params, message_create_params
from openai.types.chat import completion_create_params
from openai.types.responses import input_token_count_params, response_create_params

from harness.tokens import Json
from vendors.sdk_types import problem_with

# Only the vendor that makes one of these can open it.
SEALS = {"responses": "gAAAAsealed-by-openai", "messages": "EqQBsigned-by-anthropic"}
NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
TYPES = {
    "chat/completions": completion_create_params.CompletionCreateParamsBase,
    "responses": response_create_params.ResponseCreateParamsBase,
    "responses/input_tokens": input_token_count_params.InputTokenCountParams,
    "messages": message_create_params.MessageCreateParamsBase,
    "messages/count_tokens": message_count_tokens_params.MessageCountTokensParams,
}


def check(path: str, headers: dict[str, str], body: Json) -> None:
    fields = {name: it for name, it in body.items() if name != "stream"}
    problem = problem_with(fields, TYPES[path])
    assert problem is None, problem
    is_anthropic = path.startswith("messages")
    assert ("anthropic-version" in headers) == is_anthropic
    assert ("x-api-key" if is_anthropic else "authorization") in headers
    if is_anthropic:
        check_messages(body)
        return
    if body["model"].startswith("gpt-6"):
        assert not body.keys() & {"max_tokens", "temperature", "top_p"}
    (check_responses if path.startswith("responses") else check_chat)(body)


def check_chat(body: Json) -> None:
    assert all(NAME.fullmatch(tool["function"]["name"]) for tool in body.get("tools", []))
    waiting: set[str] = set()
    for message in body["messages"]:
        if message["role"] == "tool":
            assert message["tool_call_id"] in waiting, "a result must follow its call"
            waiting.remove(message["tool_call_id"])
        else:
            assert not waiting, "every call must be followed by its result"
            waiting = {call["id"] for call in message.get("tool_calls", [])}


def check_responses(body: Json) -> None:
    assert all(NAME.fullmatch(tool.get("name", "hosted")) for tool in body.get("tools", []))
    items = body["input"] if isinstance(body["input"], list) else []
    for item in items:
        if item.get("type") == "reasoning":
            assert item["encrypted_content"] == SEALS["responses"], "invalid encrypted content"
    calls, results = (
        sorted(item["call_id"] for item in items if item.get("type") == kind)
        for kind in ("function_call", "function_call_output")
    )
    assert calls == results, "every call must have its result"


def check_messages(body: Json) -> None:
    assert all(NAME.fullmatch(tool["name"]) for tool in body.get("tools", []))
    assert str(body).count("'cache_control'") <= 4
    assert all(a["role"] != b["role"] for a, b in pairwise(body["messages"]))
    waiting: list[str] = []
    for message in body["messages"]:
        content = message["content"]
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        assert blocks, "a message must have content"
        assert all(block["text"].strip() for block in blocks if block["type"] == "text")
        signatures = {block["signature"] for block in blocks if block["type"] == "thinking"}
        assert signatures <= {SEALS["messages"]}, "Invalid `signature` in `thinking` block"
        results = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        assert sorted(map(str, results)) == sorted(waiting), "results must open the next message"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        assert all(NAME.fullmatch(it) for it in waiting)
