"""Recorded SWE-bench runs, and their replay as traffic to the mock provider."""

import csv
import json
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from http.client import HTTPConnection, HTTPMessage
from pathlib import Path
from urllib.parse import urlsplit

from harness.gateway import CLIENT_KEY, Gateway
from harness.process import PATIENCE_SECONDS, required_path
from harness.tokens import Json

# USD per million tokens. At this price every recorded cost is a whole number of tokens.
PRICE = "0.01"


@dataclass(frozen=True)
class Run:
    cost: Decimal
    success: bool
    calls: int

    def usage_of_call(self, index: int) -> dict[str, int]:
        tokens = self.cost / Decimal(PRICE) * 10**6
        assert tokens == int(tokens), f"${self.cost} is no whole number of tokens"
        each, left_over = divmod(int(tokens), self.calls)
        output = each // 10
        return {"input": each - output + (index < left_over), "output": output}


def table() -> Path:
    return required_path("HOLDGATE_REAL_DATA") / "swebench.csv"


def runs() -> dict[str, dict[str, Run]]:
    """By task, in order of its id, then by model."""
    found: dict[str, dict[str, Run]] = defaultdict(dict)
    with table().open(newline="") as file:
        for row in csv.DictReader(file):
            success = {"true": True, "false": False}[row["success"]]
            found[row["task"]][row["arm"]] = Run(
                Decimal(row["cost_usd"]), success, int(row["calls"])
            )
    return dict(sorted(found.items()))


def replay(gateway: Gateway, route: str) -> dict[str, list[Run]]:
    """Each task goes as it went for the model that holdgate picks. Gives those runs by arm."""
    # The standard library's client takes a fraction of an SDK's time for each call.
    connection = HTTPConnection(urlsplit(gateway.base_url).netloc, timeout=PATIENCE_SECONDS)
    headers = {"authorization": f"Bearer {CLIENT_KEY}", "content-type": "application/json"}

    def post(path: str, task: str, body: Json) -> HTTPMessage:
        content = json.dumps(body).encode()
        connection.request("POST", path, content, {**headers, "x-holdgate-task": task})
        reply = connection.getresponse()
        text = reply.read()
        assert reply.status == 200, text
        return reply.headers

    def call(task: str, by_model: dict[str, Run], index: int) -> tuple[str, str]:
        body = {
            "model": route,
            "messages": [{"role": "user", "content": f"Step {index}"}],
            "mock_usage": {model: run.usage_of_call(index) for model, run in by_model.items()},
        }
        reply = post("/v1/chat/completions", task, body)
        return reply["x-holdgate-arm"], reply["x-holdgate-target"].split("/")[1]

    by_arm = defaultdict(list)
    with closing(connection):
        for task, by_model in runs().items():
            arm, model = call(task, by_model, 0)
            run = by_model[model]
            for index in range(1, run.calls):
                assert call(task, {model: run}, index) == (arm, model)
            post("/v1/outcomes", task, {"task": task, "success": run.success})
            by_arm[arm].append(run)
    return by_arm
