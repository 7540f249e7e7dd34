"""Makes a few calls under a real instrumentation, which exports its spans as the environment says.

It is a program of its own, as an instrumentation patches its SDK for the whole process. Its
arguments are the application, holdgate's origin, `stream` or `whole`, and `batch` or `each`.
"""

import asyncio
import os
import sys
from collections.abc import Callable
from contextlib import suppress

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

QUESTION = "What is the weather in Oslo?"


def openinference_openai(origin: str, key: str, streams: bool) -> None:
    from openai import BadRequestError, OpenAI
    from openinference.instrumentation.openai import OpenAIInstrumentor

    OpenAIInstrumentor().instrument()
    client, model = OpenAI(base_url=f"{origin}/v1", api_key=key), "gpt-6.2-sol"
    if streams:
        chunks = client.chat.completions.create(
            model=model,
            messages=[{"role": "user", "content": QUESTION}],
            stream=True,
            stream_options={"include_usage": True},
        )
        list(chunks)
        list(client.responses.create(model=model, input=QUESTION, stream=True))
    else:
        client.chat.completions.create(
            model=model, messages=[{"role": "user", "content": QUESTION}]
        )
        client.responses.create(model=model, input=QUESTION)
    client.embeddings.create(model="text-embedding-3-small", input=QUESTION)
    with suppress(BadRequestError):
        # The provider refuses the result of a tool that was never called.
        client.chat.completions.create(
            model=model, messages=[{"role": "tool", "tool_call_id": "none", "content": "Fog."}]
        )


def anthropic(origin: str, key: str, streams: bool) -> None:
    """The SDK writes spans of its own."""
    from anthropic import Anthropic

    reply = Anthropic(base_url=origin, api_key=key).messages.create(
        model="claude-sonnet-5-5",
        max_tokens=100,
        messages=[{"role": "user", "content": QUESTION}],
        stream=streams,
    )
    list(reply)


def openinference_anthropic(origin: str, key: str, streams: bool) -> None:
    from openinference.instrumentation.anthropic import AnthropicInstrumentor

    AnthropicInstrumentor().instrument()
    anthropic(origin, key, streams)


def weather(city: str) -> str:
    """Gives a city's weather."""
    return f"It is foggy in {city}."


def adk(origin: str, key: str, streams: bool) -> None:
    from google.adk.agents import Agent
    from google.adk.agents.run_config import RunConfig, StreamingMode  # type: ignore[attr-defined]
    from google.adk.models.google_llm import Gemini
    from google.adk.runners import InMemoryRunner

    os.environ["GOOGLE_API_KEY"] = key
    model = Gemini(model="gemini-3.5-flash", base_url=origin)
    runner = InMemoryRunner(Agent(name="forecaster", model=model, tools=[weather]))
    config = RunConfig(streaming_mode=StreamingMode.SSE if streams else StreamingMode.NONE)
    asyncio.run(runner.run_debug(QUESTION, run_config=config, quiet=True))


def openinference_adk(origin: str, key: str, streams: bool) -> None:
    from openinference.instrumentation.google_adk import GoogleADKInstrumentor

    GoogleADKInstrumentor().instrument()
    adk(origin, key, streams)


APPLICATIONS: dict[str, Callable[[str, str, bool], None]] = {
    it.__name__: it
    for it in [openinference_openai, anthropic, openinference_anthropic, adk, openinference_adk]
}

if __name__ == "__main__":
    application, origin, mode, exports = sys.argv[1:]
    tracing = TracerProvider()
    processor = BatchSpanProcessor if exports == "batch" else SimpleSpanProcessor
    tracing.add_span_processor(processor(OTLPSpanExporter()))
    trace.set_tracer_provider(tracing)
    APPLICATIONS[application](origin, os.environ["SUPPORT_APP_KEY"], mode == "stream")
    tracing.shutdown()
