"""The two ways to reach a provider."""

from clients.scenario import QUESTION, SENTENCE_START, THOUGHT, TOOL_RESULT, Connection
from harness.gateway import CLIENT_KEY, PROVIDER_KEY, Gateway
from harness.providers import Provider
from harness.tokens import Json

TASK = "ticket-812"


def directly(provider: Provider, extra_body: Json | None = None) -> Connection:
    return Connection(provider.base_url, PROVIDER_KEY, provider.model, {}, extra_body or {})


def through(gateway: Gateway, extra_body: Json | None = None) -> Connection:
    """As one job on the route `main`. holdgate may keep nothing of what the scenarios say."""
    gateway.secrets |= {QUESTION, SENTENCE_START, THOUGHT, TOOL_RESULT, "Paris"}
    headers = {"x-holdgate-task": TASK}
    return Connection(gateway.base_url, CLIENT_KEY, "main", headers, extra_body or {})
