"""The official OpenAI SDK for Python."""

from typing import Any

from openai import OpenAI
from openai.types.chat import ParsedChatCompletion
from openai.types.responses import ParsedResponse

from clients.scenario import (
    PLACE_SCHEMA,
    PNG_URL,
    QUESTION,
    SENTENCE_START,
    THOUGHT,
    TOOL_RESULT,
    Connection,
    Place,
    Scenarios,
    Seen,
    seen,
)

scenarios = Scenarios("openai-python")
ASK: Any = {"role": "user", "content": QUESTION}
VISIT = {"name": "visit", "parameters": PLACE_SCHEMA, "strict": True}


def client(to: Connection) -> OpenAI:
    return OpenAI(base_url=to.base_url, api_key=to.api_key, default_headers=to.headers)


def complete_chat(to: Connection, stream: bool, **request: Any) -> ParsedChatCompletion[Any]:
    request |= {"model": to.model, "extra_body": to.extra_body}
    chat = client(to).chat.completions
    if not stream:
        return chat.parse(**request)
    with chat.stream(stream_options={"include_usage": True}, **request) as events:
        return events.get_final_completion()


def respond(to: Connection, stream: bool, **request: Any) -> ParsedResponse[Any]:
    request |= {"model": to.model, "extra_body": to.extra_body}
    if not stream:
        return client(to).responses.parse(**request)
    with client(to).responses.stream(**request) as events:
        return events.get_final_response()


@scenarios.add()
def chat(to: Connection, stream: bool) -> Seen:
    create = client(to).chat.completions.create
    request: dict[str, Any] = {"model": to.model, "messages": [ASK], "extra_body": to.extra_body}
    if not stream:
        reply = create(max_tokens=8, **request)
        return seen(reply.choices[0].message.content, reply.usage)
    chunks = list(create(max_tokens=8, stream=True, **request))
    # `choices[0]` fails on a usage chunk, which this application did not ask for.
    return seen("".join(chunk.choices[0].delta.content or "" for chunk in chunks), chunks[-1].usage)


@scenarios.add()
def chat_tools(to: Connection, stream: bool) -> Seen:
    tools = [{"type": "function", "function": VISIT}]
    first = complete_chat(to, stream, messages=[ASK], tools=tools, tool_choice="required")
    (call,) = first.choices[0].message.tool_calls or []
    function = {"name": call.function.name, "arguments": call.function.arguments}
    history = [
        ASK,
        {
            "role": "assistant",
            "tool_calls": [{"id": call.id, "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": call.id, "content": TOOL_RESULT},
    ]
    second = complete_chat(to, stream, messages=history, tools=tools)
    assert second.choices[0].message.content
    return seen(Place.model_validate_json(call.function.arguments).city, first.usage, second.usage)


@scenarios.add()
def chat_structured(to: Connection, stream: bool) -> Seen:
    reply = complete_chat(to, stream, messages=[ASK], response_format=Place)
    return seen(Place.model_validate(reply.choices[0].message.parsed).city, reply.usage)


@scenarios.add(on_llama=False)
def chat_image(to: Connection, stream: bool) -> Seen:
    parts = [
        {"type": "text", "text": QUESTION},
        {"type": "image_url", "image_url": {"url": PNG_URL}},
    ]
    reply = complete_chat(to, stream, messages=[{"role": "user", "content": parts}])
    return seen(reply.choices[0].message.content, reply.usage)


@scenarios.add(on_llama=False)
def chat_reasoning(to: Connection, stream: bool) -> Seen:
    reply = complete_chat(to, stream, messages=[ASK], reasoning_effort="low")
    assert reply.usage and reply.usage.completion_tokens_details
    assert reply.usage.completion_tokens_details.reasoning_tokens
    return seen(reply.choices[0].message.content, reply.usage)


@scenarios.add()
def responses(to: Connection, stream: bool) -> Seen:
    create = client(to).responses.create
    request: dict[str, Any] = {"model": to.model, "input": QUESTION, "extra_body": to.extra_body}
    if not stream:
        reply = create(max_output_tokens=16, **request)
        return seen(reply.output_text, reply.usage)
    events = list(create(max_output_tokens=16, stream=True, **request))
    text = "".join(event.delta for event in events if event.type == "response.output_text.delta")
    assert events[-1].type == "response.completed"
    return seen(text, events[-1].response.usage)


@scenarios.add(on_llama=False)
def responses_tools(to: Connection, stream: bool) -> Seen:
    tools = [{"type": "function", **VISIT}]
    first = respond(to, stream, input=QUESTION, tools=tools)
    (call,) = first.output
    assert call.type == "function_call"
    result = {"type": "function_call_output", "call_id": call.call_id, "output": TOOL_RESULT}
    second = respond(to, stream, input=[result], tools=tools, previous_response_id=first.id)
    assert second.output_text
    return seen(Place.model_validate_json(call.arguments).city, first.usage, second.usage)


@scenarios.add(on_llama=False)
def responses_structured(to: Connection, stream: bool) -> Seen:
    reply = respond(to, stream, input=QUESTION, text_format=Place)
    return seen(Place.model_validate(reply.output_parsed).city, reply.usage)


@scenarios.add(on_llama=False)
def responses_image(to: Connection, stream: bool) -> Seen:
    parts = [
        {"type": "input_text", "text": QUESTION},
        {"type": "input_image", "image_url": PNG_URL},
    ]
    reply = respond(to, stream, input=[{"role": "user", "content": parts}])
    return seen(reply.output_text, reply.usage)


@scenarios.add(on_llama=False)
def responses_reasoning(to: Connection, stream: bool) -> Seen:
    reply = respond(to, stream, input=QUESTION, reasoning={"effort": "low", "summary": "auto"})
    thought = reply.output[0]
    assert thought.type == "reasoning" and thought.summary[0].text == THOUGHT
    return seen(reply.output_text, reply.usage)


@scenarios.add(streams=(False,), on_llama=False)
def responses_retrieved(to: Connection, stream: bool) -> Seen:
    """The retrieved copy repeats the usage, which must not be counted again."""
    reply = respond(to, stream, input=QUESTION)
    stored = OpenAI(base_url=to.base_url, api_key=to.api_key).responses.retrieve(reply.id)
    return seen(stored.output_text, stored.usage)


@scenarios.add()
def completions(to: Connection, stream: bool) -> Seen:
    create = client(to).completions.create
    request: dict[str, Any] = {"model": to.model, "prompt": SENTENCE_START, "max_tokens": 8}
    if not stream:
        reply = create(extra_body=to.extra_body, **request)
        return seen(reply.choices[0].text, reply.usage)
    chunks = list(create(stream=True, extra_body=to.extra_body, **request))
    return seen("".join(chunk.choices[0].text for chunk in chunks), chunks[-1].usage)
