"""One model's turn, written as each API writes it, whole or as the events of a stream."""

import json
from dataclasses import dataclass
from uuid import uuid4

from harness.tokens import Json, Tokens
from vendors.rules import SEALS

# Every reply states these.
TOKENS = Tokens(input=1200, cached=1000, output=40)


@dataclass(frozen=True)
class Turn:
    """Some text, or a call of a tool after some sealed reasoning."""

    text: str = ""
    tool: str = ""
    arguments: Json | None = None


def halves(text: str) -> list[str]:
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def chat(turn: Turn, model: str) -> tuple[Json, list[Json]]:
    head = {"id": f"chatcmpl-{uuid4().hex}", "created": 1, "model": model}
    usage = {
        "prompt_tokens": TOKENS.input,
        "completion_tokens": TOKENS.output,
        "total_tokens": TOKENS.input + TOKENS.output,
        "prompt_tokens_details": {"cached_tokens": TOKENS.cached},
    }
    message: Json = {"role": "assistant", "content": turn.text}
    deltas: list[Json] = [{"content": piece} for piece in halves(turn.text)]
    if turn.tool:
        arguments, call = json.dumps(turn.arguments), {"id": "call_1", "type": "function"}
        message["tool_calls"] = [call | {"function": {"name": turn.tool, "arguments": arguments}}]
        pieces = [call | {"function": {"name": turn.tool, "arguments": ""}}]
        pieces += [{"function": {"arguments": piece}} for piece in halves(arguments)]
        deltas = [{"tool_calls": [{"index": 0, **piece}]} for piece in pieces]
    ending = {"index": 0, "finish_reason": "tool_calls" if turn.tool else "stop"}
    choices = [*({"index": 0, "delta": delta} for delta in deltas), ending | {"delta": {}}]
    events = [*(head | {"choices": [it]} for it in choices), head | {"choices": [], "usage": usage}]
    return head | {"choices": [ending | {"message": message}], "usage": usage}, events


def responses(turn: Turn, model: str) -> tuple[Json, list[Json]]:
    part = {"type": "output_text", "text": turn.text, "annotations": []}
    items: list[Json] = [{"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}]
    if turn.tool:
        sealed = {"summary": [], "encrypted_content": SEALS["responses"]}
        call = {"call_id": "call_1", "name": turn.tool, "arguments": json.dumps(turn.arguments)}
        items = [
            {"type": "reasoning", "id": "rs_1", **sealed},
            {"type": "function_call", "id": "fc_1", "status": "completed", **call},
        ]
    head = {"id": f"resp_{uuid4().hex}", "created_at": 1, "model": model}
    usage = {
        "input_tokens": TOKENS.input,
        "output_tokens": TOKENS.output,
        "input_tokens_details": {"cached_tokens": TOKENS.cached},
    }
    whole = head | {"status": "completed", "output": items, "usage": usage}
    events: list[Json] = [{"type": "response.created", "response": head}]
    for index, item in enumerate(items):
        kind = {"message": "output_text", "function_call": "function_call_arguments"}
        delta = {"type": f"response.{kind.get(item['type'])}.delta", "item_id": item["id"]}
        text = turn.text or item.get("arguments", "")
        opened = item | {name: "" for name in ["arguments"] if name in item}
        steps = [
            {"type": "response.output_item.added", "item": opened},
            *(delta | {"delta": piece} for piece in halves(text) if text),
            {"type": "response.output_item.done", "item": item},
        ]
        events += [step | {"output_index": index} for step in steps]
    return whole, [*events, {"type": "response.completed", "response": whole}]


def messages(turn: Turn, model: str) -> tuple[Json, list[Json]]:
    # Each block is given whole, as a stream opens it, and as its deltas.
    deltas = [{"type": "text_delta", "text": piece} for piece in halves(turn.text)]
    blocks: list[tuple[Json, Json, list[Json]]] = [
        ({"type": "text", "text": turn.text}, {"text": ""}, deltas)
    ]
    if turn.tool:
        thought = {"type": "thinking", "thinking": "I must look.", "signature": SEALS["messages"]}
        call = {"type": "tool_use", "id": "toolu_1", "name": turn.tool, "input": turn.arguments}
        pieces = halves(json.dumps(turn.arguments))
        steps = [{"type": f"{name}_delta", name: thought[name]} for name in list(thought)[1:]]
        blocks = [
            (thought, {"thinking": "", "signature": ""}, steps),
            (
                call,
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": p} for p in pieces],
            ),
        ]
    usage = {
        "input_tokens": TOKENS.input - TOKENS.cached,
        "cache_read_input_tokens": TOKENS.cached,
        "output_tokens": 1,
    }
    head = {"id": f"msg_{uuid4().hex}", "type": "message", "role": "assistant", "model": model}
    ending = {"stop_reason": "tool_use" if turn.tool else "end_turn"}
    output = {"output_tokens": TOKENS.output}
    events: list[Json] = [{"type": "message_start", "message": head | {"usage": usage}}]
    for index, (block, emptied, its_deltas) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | emptied},
            *({"type": "content_block_delta", "index": index, "delta": it} for it in its_deltas),
            {"type": "content_block_stop", "index": index},
        ]
    events += [
        {"type": "message_delta", "delta": ending, "usage": output},
        {"type": "message_stop"},
    ]
    content = [block for block, _, _ in blocks]
    return {**head, **ending, "content": content, "usage": usage | output}, events


def gemini(turn: Turn, model: str) -> tuple[Json, list[Json]]:
    call = {"functionCall": {"name": turn.tool, "args": turn.arguments}, "thoughtSignature": "c2ln"}
    parts: list[Json] = [call] if turn.tool else [{"text": piece} for piece in halves(turn.text)]
    usage = {
        "promptTokenCount": TOKENS.input,
        "cachedContentTokenCount": TOKENS.cached,
        "candidatesTokenCount": TOKENS.output - 10,
        "thoughtsTokenCount": 10,
    }

    def reply(parts: list[Json], is_last: bool) -> Json:
        candidate = {"content": {"role": "model", "parts": parts}}
        return {
            "candidates": [candidate | ({"finishReason": "STOP"} if is_last else {})],
            "usageMetadata": usage if is_last else {"promptTokenCount": TOKENS.input},
            "modelVersion": model,
        }

    return reply(parts, True), [reply([part], part is parts[-1]) for part in parts]


WRITERS = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}
