"""The official Anthropic SDK for Python."""

from typing import Any

from anthropic import Anthropic
from anthropic.types import ParsedMessage

from clients.scenario import (
    PLACE_SCHEMA,
    PNG_BASE64,
    QUESTION,
    THOUGHT,
    TOOL_RESULT,
    Connection,
    Place,
    Scenarios,
    Seen,
    seen,
)

scenarios = Scenarios("anthropic-python")
ASK = {"role": "user", "content": QUESTION}


def client(to: Connection) -> Anthropic:
    # This SDK adds /v1 itself.
    base_url = to.base_url.removesuffix("/v1")
    return Anthropic(base_url=base_url, api_key=to.api_key, default_headers=to.headers)


def send(to: Connection, stream: bool, **request: Any) -> ParsedMessage[Any]:
    request = {"model": to.model, "max_tokens": 40, "extra_body": to.extra_body, **request}
    if not stream:
        return client(to).messages.parse(**request)
    with client(to).messages.stream(**request) as events:
        return events.get_final_message()


def text_of(message: ParsedMessage[Any]) -> str:
    return "".join(block.text for block in message.content if block.type == "text")


@scenarios.add()
def messages(to: Connection, stream: bool) -> Seen:
    reply = send(to, stream, messages=[ASK], max_tokens=8)
    return seen(text_of(reply), reply.usage)


@scenarios.add()
def messages_tools(to: Connection, stream: bool) -> Seen:
    tools = [{"name": "visit", "input_schema": PLACE_SCHEMA}]
    first = send(to, stream, messages=[ASK], tools=tools, tool_choice={"type": "any"})
    (call,) = (block for block in first.content if block.type == "tool_use")
    result = {"type": "tool_result", "tool_use_id": call.id, "content": TOOL_RESULT}
    history = [ASK, {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    second = send(to, stream, messages=history, tools=tools)
    assert text_of(second)
    return seen(Place.model_validate(call.input).city, first.usage, second.usage)


@scenarios.add(on_llama=False)
def messages_structured(to: Connection, stream: bool) -> Seen:
    reply = send(to, stream, messages=[ASK], output_format=Place)
    return seen(Place.model_validate(reply.parsed_output).city, reply.usage)


@scenarios.add(on_llama=False)
def messages_image(to: Connection, stream: bool) -> Seen:
    source = {"type": "base64", "media_type": "image/png", "data": PNG_BASE64}
    blocks = [{"type": "image", "source": source}, {"type": "text", "text": QUESTION}]
    reply = send(to, stream, messages=[{"role": "user", "content": blocks}])
    return seen(text_of(reply), reply.usage)


@scenarios.add(on_llama=False)
def messages_thinking(to: Connection, stream: bool) -> Seen:
    reply = send(to, stream, messages=[ASK], thinking={"type": "adaptive"})
    thought = reply.content[0]
    assert thought.type == "thinking" and thought.thinking == THOUGHT and thought.signature
    return seen(text_of(reply), reply.usage)
