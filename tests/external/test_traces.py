"""The OpenTelemetry SDK exports to holdgate, set up only by the variables in docs/import.md."""

from decimal import Decimal

import httpx
import pytest
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]
from openai import OpenAI
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import StatusCode

from harness.gateway import CLIENT_KEY, Gateway
from harness.tokens import PRICES, Tokens

PROMPT = "Where is the parcel of customer 40417?"


@pytest.mark.parametrize("provider", ["mock"], indirect=True)
@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_spans_count_once(
    gateway: Gateway, compression: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{gateway.base_url}/traces")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_HEADERS", f"authorization=Bearer%20{CLIENT_KEY}")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_COMPRESSION", compression)
    tracing = TracerProvider(resource=Resource.create({"service.name": "desk"}))
    tracing.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    tracer = tracing.get_tracer("tests")
    gateway.secrets.add(PROMPT)

    proxied = OpenAI(base_url=gateway.base_url, api_key=CLIENT_KEY).chat.completions.create(
        model="main", messages=[{"role": "user", "content": PROMPT}]
    )
    before = Decimal(gateway.read("/api/spend")["cost_usd"])
    chat: dict[str, str | int | list[str]] = {
        "holdgate.task": "ticket-1",
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "mock-large",
        "gen_ai.usage.input_tokens": 1000,
        "gen_ai.usage.cache_read.input_tokens": 800,
        "gen_ai.usage.output_tokens": 100,
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.input.messages": PROMPT,
    }
    with tracer.start_as_current_span(PROMPT):
        tracer.start_span("chat", attributes={**chat, "gen_ai.response.id": proxied.id}).end()
        with tracer.start_as_current_span("chat", attributes=chat) as span:
            span.add_event("gen_ai.choice", {"content": PROMPT})
            span.set_status(StatusCode.ERROR, PROMPT)
        tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "track"}
        tracer.start_span("tool", attributes={**tool, "holdgate.task": "ticket-1"}).end()
    tracing.shutdown()

    job = gateway.job("ticket-1")
    (call,) = job["calls"]
    assert (call["agent"], call["ending"]) == ("desk", "failed")
    assert [charge["name"] for charge in job["charges"]] == ["track"]
    added = Decimal(gateway.read("/api/spend")["cost_usd"]) - before
    assert added == Decimal(job["cost_usd"]) == Tokens(1000, 800, 100).cost(PRICES)


@pytest.mark.parametrize("provider", ["mock"], indirect=True)
def test_a_refusal_is_a_status(gateway: Gateway) -> None:
    headers = {"authorization": f"Bearer {CLIENT_KEY}", "content-type": "application/x-protobuf"}
    reply = httpx.post(f"{gateway.base_url}/traces", content=b"{}", headers=headers)
    status = Status.FromString(reply.content)
    assert (reply.status_code, status.code) == (400, 3)
    assert status.message.startswith("the body is not OTLP protobuf")
    assert status.message.endswith("send JSON as `application/json`")
