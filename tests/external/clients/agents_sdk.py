"""The OpenAI Agents SDK."""

import asyncio

from agents import Agent, ModelSettings, OpenAIProvider, RunConfig, Runner, function_tool
from agents.result import RunResultBase
from openai import AsyncOpenAI

from clients.scenario import QUESTION, TOOL_RESULT, Connection, Place, Scenarios, Seen
from harness.tokens import Tokens

scenarios = Scenarios("agents-sdk")


async def run_agent(
    to: Connection, agent: Agent[None], stream: bool, use_responses: bool
) -> RunResultBase:
    async with AsyncOpenAI(
        base_url=to.base_url, api_key=to.api_key, default_headers=to.headers
    ) as client:
        config = RunConfig(
            model=to.model,
            model_provider=OpenAIProvider(openai_client=client, use_responses=use_responses),
            model_settings=ModelSettings(include_usage=True, extra_body=to.extra_body),
            # Traces would go to OpenAI, whatever the base URL.
            tracing_disabled=True,
        )
        if not stream:
            return await Runner.run(agent, QUESTION, run_config=config)
        result = Runner.run_streamed(agent, QUESTION, run_config=config)
        async for _ in result.stream_events():
            pass
        return result


def usage_of(result: RunResultBase) -> list[Tokens | None]:
    usages = (reply.usage for reply in result.raw_responses)
    return [
        Tokens(it.input_tokens, it.input_tokens_details.cached_tokens, it.output_tokens)
        for it in usages
    ]


def tool_loop(to: Connection, stream: bool, use_responses: bool) -> Seen:
    visited: list[str] = []

    @function_tool
    def visit(city: str) -> str:
        visited.append(city)
        return TOOL_RESULT

    agent = Agent[None](
        "guide", tools=[visit], model_settings=ModelSettings(tool_choice="required")
    )
    result = asyncio.run(run_agent(to, agent, stream, use_responses))
    assert result.final_output and len(visited) == 1
    return Seen(visited[0], usage_of(result))


@scenarios.add()
def chat_tools(to: Connection, stream: bool) -> Seen:
    return tool_loop(to, stream, use_responses=False)


@scenarios.add(on_llama=False)
def responses_tools(to: Connection, stream: bool) -> Seen:
    return tool_loop(to, stream, use_responses=True)


@scenarios.add(on_llama=False)
def responses_structured(to: Connection, stream: bool) -> Seen:
    agent = Agent[None]("guide", output_type=Place)
    result = asyncio.run(run_agent(to, agent, stream, use_responses=True))
    return Seen(result.final_output_as(Place).city, usage_of(result))
