"""The official OpenAI SDK for Node.js. The scenarios themselves are in node/scenarios.mjs."""

import json
from dataclasses import asdict
from functools import partial

from clients import scenario
from clients.scenario import Connection, Scenarios, Seen
from harness.node import run_node
from harness.process import SUITE
from harness.tokens import Json, in_usage

scenarios = Scenarios("openai-node")


class NodeError(Exception):
    """What the SDK threw. `status_code` is None where no status was the cause."""

    def __init__(self, message: str, status_code: int | None, requests: int) -> None:
        super().__init__(message)
        self.status_code, self.requests = status_code, requests


def call(name: str, to: Connection, stream: bool = False) -> Json:
    constants = {key: value for key, value in vars(scenario).items() if key.isupper()}
    given = json.dumps({"name": name, "stream": stream, "to": asdict(to), **constants})
    result: Json = json.loads(run_node((SUITE / "node" / "scenarios.mjs").read_text(), given))
    if "error" in result:
        raise NodeError(result["error"], result.get("status"), result["requests"])
    return result


def run(name: str, to: Connection, stream: bool) -> Seen:
    result = call(name, to, stream)
    return Seen(result["answer"], [usage and in_usage(usage) for usage in result["usage"]])


for name in ["chat", "chat_tools", "chat_structured", "responses", "completions"]:
    scenarios.add(name)(partial(run, name))
for name in ["chat_image", "responses_tools", "responses_structured", "responses_reasoning"]:
    scenarios.add(name, on_llama=False)(partial(run, name))
