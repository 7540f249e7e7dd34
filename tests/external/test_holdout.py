"""An experiment's whole life between two real models, driven by the OpenAI SDK."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from pathlib import Path

from openai import OpenAI

from harness.clock import LONG_WINDOW, later
from harness.gateway import CLIENT_KEY, Gateway, config_for, start_gateway
from harness.jobs import Job, asking_for
from harness.providers import Llama
from harness.tokens import PRICES, Tokens, in_ledger, in_usage

# The smaller model reads these fields at least as well as the larger one.
FIELDS = ("sender", "destination", "item")
JOBS = 160
CHEAPER = {"input": "0.5", "cache_read": "0.125", "output": "2"}
PLAN = {
    "route": "orders",
    "margin": 0.1,
    "min_saving": 0.2,
    "share": 0.5,
    "seed": 42,
    "outcome_window": LONG_WINDOW,
}


@dataclass(frozen=True)
class Done:
    job: Job
    # As the server names itself: it answers to any name, so only this proves the routing.
    model: str
    success: bool
    tokens: Tokens


def work(gateway: Gateway, client: OpenAI, job: Job) -> Done:
    reply = client.chat.completions.create(
        model="orders",
        messages=job.messages,
        temperature=0,
        max_tokens=4,
        extra_headers={"x-holdgate-task": job.id},
    )
    success = job.is_answered_by(reply.choices[0].message.content or "")
    accepted = client.post("/outcomes", body={"task": job.id, "success": success}, cast_to=object)
    assert accepted == {"accepted": 1}
    assert reply.usage
    gateway.secrets.add(job.sentence)
    return Done(job, reply.model, success, in_usage(reply.usage.model_dump()))


def test_adopt_promote_and_roll_back(larger_llama: Llama, llama: Llama, tmp_path: Path) -> None:
    arms = {"control": (larger_llama, PRICES), "candidate": (llama, CHEAPER)}
    config = config_for(large=larger_llama, small=llama)
    config["prices"][llama.model] = CHEAPER
    config["routes"] = {"orders": {"model": f"large/{larger_llama.model}"}}
    config["experiments"] = {"smaller": {**PLAN, "candidate": f"small/{llama.model}"}}
    before = {server.model: server.counted() for server, _ in arms.values()}
    jobs = asking_for(FIELDS)
    done: list[Done] = []

    def run(gateway: Gateway, count: int) -> dict[str, list[Done]]:
        client = OpenAI(base_url=gateway.base_url, api_key=CLIENT_KEY)
        by_model = defaultdict(list)
        for job in islice(jobs, count):
            done.append(work(gateway, client, job))
            by_model[done[-1].model].append(done[-1])
        return by_model

    with start_gateway(tmp_path, config) as gateway:
        split = run(gateway, JOBS)

    with start_gateway(tmp_path, config, clock=later()) as gateway:
        gateway.secrets.update(it.job.sentence for it in done)
        verdict = gateway.matured_verdict("smaller")
        print(verdict["summary"])
        assert (verdict["verdict"], verdict["final"]) == ("adopt", True)
        assert (verdict["state"], verdict["label"]) == ("adopted", "verified")
        assert gateway.command("verdict", "smaller")["arms"] == verdict["arms"]
        for name, (server, prices) in arms.items():
            figures, own = verdict["current"]["arms"][name], split[server.model]
            print(f"{name}: {figures['successes']} of {figures['units']} jobs succeeded")
            assert figures["units"] == figures["outcomes"] == len(own)
            assert figures["successes"] == sum(it.success for it in own)
            assert Decimal(figures["cost_usd"]) == sum(it.tokens.cost(prices) for it in own)
        assert gateway.verified_record("smaller")["verdict"] == "adopt"

        gateway.command("promote", "smaller")
        assert list(run(gateway, 6)) == [llama.model]
        gateway.command("rollback", "orders")
        assert list(run(gateway, 6)) == [larger_llama.model]

    # The file still names the experiment, and that must not start it again.
    with start_gateway(tmp_path, config, clock=later()) as gateway:
        assert gateway.verdict("smaller")["state"] == "rolled_back"
        assert list(run(gateway, 6)) == [larger_llama.model]

        recorded: dict[str, Tokens] = defaultdict(Tokens)
        for it in done:
            (call,) = gateway.job(it.job.id)["calls"]
            assert in_ledger([call]) == it.tokens
            recorded[call["target"].split("/")[1]] += in_ledger([call])
        for server, _ in arms.values():
            print(server.model, recorded[server.model])
            assert recorded[server.model].uncached() == server.counted() - before[server.model]
        spend = gateway.read("/api/spend")
        assert (spend["calls"], spend["unpriced_calls"]) == (len(done), 0)
        costs = (recorded[server.model].cost(prices) for server, prices in arms.values())
        assert Decimal(spend["cost_usd"]) == sum(costs)
