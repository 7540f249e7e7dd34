"""Each SDK works through holdgate, and the ledger's tokens are those that the server counted."""

from decimal import Decimal

import pytest

from clients import SCENARIOS, anthropic_python, openai_node, openai_python
from clients.connect import TASK, directly, through
from clients.scenario import TEXTS_TO_EMBED, Connection, Scenario, Seen
from harness.gateway import CLIENT_KEY, PROVIDER_KEY, Gateway
from harness.providers import Llama, Mock, Provider
from harness.tokens import Json, Tokens, in_ledger, in_usage


def check_ledger(gateway: Gateway, seen: Seen, counted: Tokens) -> None:
    job = gateway.job(TASK)
    assert counted.input > 0
    assert in_ledger(job["calls"]).uncached() == counted
    for call, usage in zip(job["calls"], seen.usage, strict=True):
        assert call["status"] == 200
        assert usage is None or in_ledger([call]) == usage
    cost = in_ledger(job["calls"]).cost()
    assert Decimal(job["cost_usd"]) == cost
    spend = gateway.read("/api/spend")
    assert (Decimal(spend["cost_usd"]), spend["unpriced_calls"]) == (cost, 0)


@pytest.mark.parametrize("provider", ["mock"], indirect=True)
@pytest.mark.parametrize("scenario", SCENARIOS, ids=str)
def test_same_as_calling_the_mock_directly(
    scenario: Scenario, provider: Mock, gateway: Gateway
) -> None:
    tokens = {"input": 1013, "cached": 211, "output": 97, "reasoning": 31}
    fixed = {"mock_usage": {provider.model: tokens}}
    expected = scenario(directly(provider, fixed))
    sent_directly = provider.last_call()["headers"]
    before = provider.counted()

    seen = scenario(through(gateway, fixed))

    assert seen == expected
    assert provider.answer in seen.answer
    check_ledger(gateway, seen, provider.counted() - before)
    assert in_ledger(gateway.job(TASK)["calls"]).cached == tokens["cached"] * len(seen.usage)
    sent = provider.last_call()["headers"]
    assert PROVIDER_KEY in str(sent) and CLIENT_KEY not in str(sent)
    assert not [name for name in sent if name.startswith("x-holdgate")]
    for name in ["user-agent", "anthropic-version", "anthropic-beta"]:
        assert sent.get(name) == sent_directly.get(name)


@pytest.mark.parametrize("provider", ["llama"], indirect=True)
@pytest.mark.parametrize("scenario", [it for it in SCENARIOS if it.on_llama], ids=str)
def test_a_real_model_answers(scenario: Scenario, provider: Llama, gateway: Gateway) -> None:
    before = provider.counted()
    seen = scenario(through(gateway))
    assert provider.answer in seen.answer
    check_ledger(gateway, seen, provider.counted() - before)


def embed(sdk: str, to: Connection) -> Json:
    if sdk == "node":
        return openai_node.call("embeddings", to)
    reply = openai_python.client(to).embeddings.create(model=to.model, input=TEXTS_TO_EMBED)
    return {"vectors": [it.embedding for it in reply.data], "usage": reply.usage.model_dump()}


@pytest.mark.parametrize("sdk", ["python", "node"])
def test_embeddings(sdk: str, provider: Provider, gateway: Gateway) -> None:
    expected = embed(sdk, directly(provider))
    reply = embed(sdk, through(gateway))

    assert len(reply["vectors"]) == len(TEXTS_TO_EMBED)
    for vector, wanted in zip(reply["vectors"], expected["vectors"], strict=True):
        assert vector == pytest.approx(wanted, abs=1e-4)
    job, reported = gateway.job(TASK), in_usage(expected["usage"])
    assert reported.input > 0
    assert in_ledger(job["calls"]) == in_usage(reply["usage"]) == reported
    assert Decimal(job["cost_usd"]) == reported.cost()


def test_each_sdk_finds_the_route_among_the_models(gateway: Gateway) -> None:
    to = through(gateway)
    assert "main" in [model.id for model in openai_python.client(to).models.list()]
    assert "main" in [model.id for model in anthropic_python.client(to).models.list()]
    assert "main" in openai_node.call("models", to)["ids"]
