"""LangChain, through its OpenAI integration."""

from functools import reduce
from operator import add
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.runnables import Runnable
from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from clients.scenario import PLACE_SCHEMA, QUESTION, TOOL_RESULT, Connection, Place, Scenarios, Seen
from harness.tokens import Tokens

scenarios = Scenarios("langchain")


def model(to: Connection, **options: Any) -> ChatOpenAI:
    return ChatOpenAI(
        base_url=to.base_url,
        api_key=SecretStr(to.api_key),
        model=to.model,
        default_headers=to.headers,
        extra_body=to.extra_body,
        **options,
    )


def ask(runnable: Runnable[Any, Any], stream: bool, *history: BaseMessage) -> AIMessage:
    messages = [HumanMessage(QUESTION), *history]
    reply = reduce(add, runnable.stream(messages)) if stream else runnable.invoke(messages)
    assert isinstance(reply, AIMessage)
    return reply


def usage_of(reply: AIMessage) -> Tokens | None:
    if (usage := reply.usage_metadata) is None:
        return None
    cached = usage["input_token_details"].get("cache_read", 0)
    return Tokens(usage["input_tokens"], cached, usage["output_tokens"])


@scenarios.add()
def chat(to: Connection, stream: bool) -> Seen:
    reply = ask(model(to, max_completion_tokens=8), stream)
    return Seen(reply.text, [usage_of(reply)])


@scenarios.add()
def chat_tools(to: Connection, stream: bool) -> Seen:
    chat_model, tools = (
        model(to, stream_usage=True),
        [{"name": "visit", "parameters": PLACE_SCHEMA}],
    )
    first = ask(chat_model.bind_tools(tools, tool_choice="required"), stream)
    (call,) = first.tool_calls
    result = ToolMessage(TOOL_RESULT, tool_call_id=call["id"])
    second = ask(chat_model.bind_tools(tools), stream, first, result)
    assert second.text
    return Seen(call["args"]["city"], [usage_of(first), usage_of(second)])


@scenarios.add(streams=(False,))
def chat_structured(to: Connection, stream: bool) -> Seen:
    result = model(to).with_structured_output(Place, include_raw=True).invoke(QUESTION)
    assert isinstance(result, dict)
    return Seen(result["parsed"].city, [usage_of(result["raw"])])


@scenarios.add(on_llama=False)
def responses(to: Connection, stream: bool) -> Seen:
    reply = ask(model(to, use_responses_api=True), stream)
    return Seen(reply.text, [usage_of(reply)])
