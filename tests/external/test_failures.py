"""What each SDK does when holdgate refuses a call or the provider fails."""

from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

import anthropic
import openai
import pytest

from clients import SCENARIOS
from clients.connect import TASK, directly, through
from clients.openai_node import NodeError
from clients.scenario import Connection, Scenario
from harness.gateway import Gateway, config_for, start_gateway
from harness.providers import Mock

# The Agents SDK has no scenario without tools.
PLAIN = [
    it
    for it in SCENARIOS
    if it.name in ("chat", "messages", "responses", "responses_structured")
    and (it.name != "responses_structured" or it.client == "agents-sdk")
]
each_client = pytest.mark.parametrize("scenario", PLAIN, ids=str)
on_the_mock = pytest.mark.parametrize("provider", ["mock"], indirect=True)
# Less than any call costs.
TINY_BUDGET = "0.000001"


@dataclass(frozen=True)
class Refusal:
    status: int | None
    requests: int


def refusal_of(scenario: Scenario, to: Connection) -> Refusal:
    with pytest.raises((NodeError, openai.APIStatusError, anthropic.APIStatusError)) as caught:
        scenario(to)
    error = caught.value
    if isinstance(error, NodeError):
        return Refusal(error.status_code, error.requests)
    assert isinstance(error, openai.APIStatusError | anthropic.APIStatusError)
    return Refusal(error.status_code, 1 + int(error.request.headers["x-stainless-retry-count"]))


@each_client
def test_an_exhausted_budget_is_not_retried(scenario: Scenario, mock: Mock, tmp_path: Path) -> None:
    config = config_for(main=mock)
    config["keys"]["tests"]["spend_limit"] = {"usd": TINY_BUDGET, "period": "1d"}
    with start_gateway(tmp_path, config) as gateway:
        scenario(through(gateway))
        assert refusal_of(scenario, through(gateway)) == Refusal(402, requests=1)
        assert mock.calls() == 1


@each_client
def test_a_capped_job_is_not_retried(scenario: Scenario, mock: Mock, tmp_path: Path) -> None:
    config = config_for(main=mock)
    config["prices"]["mock-small"] = config["prices"][mock.model]
    plan = {"route": "main", "candidate": "main/mock-small", "max_job_cost": TINY_BUDGET}
    config["experiments"] = {
        "capped": {**plan, "margin": 0.05, "min_saving": 0.2, "outcome_window": "1h"}
    }
    with start_gateway(tmp_path, config) as gateway:
        to = through(gateway)
        scenario(to)
        assert refusal_of(scenario, to) == Refusal(402, requests=1)
        scenario(replace(to, headers={"x-holdgate-task": "another-job"}))
        assert mock.calls() == 2


@on_the_mock
@each_client
def test_a_wrong_key_is_not_retried(scenario: Scenario, provider: Mock, gateway: Gateway) -> None:
    to = replace(through(gateway), api_key="sk-mistyped-90c4e1a7d3")
    gateway.secrets.add(to.api_key)
    assert refusal_of(scenario, to) == Refusal(401, requests=1)
    assert provider.calls() == 0


@on_the_mock
@pytest.mark.parametrize("scenario", [it for it in PLAIN if not it.stream], ids=str)
def test_a_providers_error_is_retried_by_the_sdk_alone(
    scenario: Scenario, provider: Mock, gateway: Gateway
) -> None:
    provider.set_model(provider.model, error_rate=1)
    assert refusal_of(scenario, through(gateway)) == Refusal(500, requests=3)
    calls = gateway.job(TASK)["calls"]
    assert [(call["status"], call["cost_usd"]) for call in calls] == [(500, None)] * 3


@on_the_mock
@pytest.mark.parametrize("scenario", [it for it in PLAIN if it.stream], ids=str)
def test_a_broken_stream_raises_and_is_not_free(
    scenario: Scenario, provider: Mock, gateway: Gateway
) -> None:
    def error_of(to: Connection) -> tuple[type[BaseException], str]:
        with pytest.raises(Exception, match="peer closed|terminated|Connection error") as caught:
            scenario(to)
        # The Anthropic SDK names the address that it called.
        return caught.type, str(caught.value).replace(urlsplit(to.base_url).netloc, "ADDRESS")

    breaking = {"mock_break_after": 1}
    assert error_of(through(gateway, breaking)) == error_of(directly(provider, breaking))
    assert [call["cost_usd"] for call in gateway.job(TASK)["calls"]] == [None]
    assert gateway.read("/api/spend")["unpriced_calls"] == 1
