"""A real model judges a real model's answers, and an audit corrects it."""

import csv
from itertools import islice
from pathlib import Path

from openai import OpenAI

from harness.clock import LONG_WINDOW, later
from harness.gateway import CLIENT_KEY, Gateway, config_for, start_gateway
from harness.jobs import asking_for
from harness.process import wait_for
from harness.providers import Llama

JOBS = 64
# So small a model rambles when it is asked for a reason.
VERDICT_ONLY = {
    "type": "object",
    "properties": {"verdict": {"enum": ["pass", "fail"]}},
    "required": ["verdict"],
    "additionalProperties": False,
}


def wait_for_label(gateway: Gateway, task: str) -> None:
    wait_for("the judge's label", lambda: gateway.job(task)["outcomes"] or None)


def test_judge_audit_and_verdict(llama: Llama, larger_llama: Llama, tmp_path: Path) -> None:
    config = config_for(control=larger_llama, small=llama)
    answer_format = {"type": "json_schema", "json_schema": {"name": "v", "schema": VERDICT_ONLY}}
    config["judges"] = {
        "grader": {
            "model": {"model": f"small/{llama.model}", "set": {"response_format": answer_format}},
            "rubric": "Pass if the final answer is the word that the question asks for.",
            "experiments": ["judged"],
            "spend_limit": {"usd": 10, "period": "1d"},
            "quiet": "1ms",
            "concurrency": 1,
        }
    }
    plan = {"route": "control", "candidate": f"small/{llama.model}", "seed": 42}
    plan |= {"margin": 0.1, "min_saving": 0.2, "outcome_window": LONG_WINDOW}
    config["experiments"] = {"judged": {**plan, "outcome_source": "judge", "audit_rate": 0.9}}
    truth = {}

    with start_gateway(tmp_path, config) as gateway:
        client = OpenAI(base_url=gateway.base_url, api_key=CLIENT_KEY)
        for job in islice(asking_for(("sender", "destination", "item")), JOBS):
            reply = client.chat.completions.create(
                model="control",
                messages=job.messages,
                max_tokens=4,
                extra_headers={"x-holdgate-task": job.id},
            )
            truth[job.id] = job.is_answered_by(reply.choices[0].message.content or "")
            gateway.secrets.add(job.sentence)
            wait_for_label(gateway, job.id)

    secrets = gateway.secrets
    with start_gateway(tmp_path, config, clock=later()) as gateway:
        gateway.secrets |= secrets
        unaudited = gateway.matured_verdict("judged")
        assert (unaudited["verdict"], unaudited["reason"]) == ("incomplete", "judge_not_audited")
        gateway.command("audit", "--out", str(tmp_path / "audit.csv"))
        drawn = [row["task"] for row in csv.DictReader((tmp_path / "audit.csv").open())]
        assert 0 < len(drawn) == unaudited["labels_needed"] < JOBS
        # An exact check of each answer stands in for the people.
        labels = "".join(f"{task},{truth[task]}\n" for task in drawn)
        (tmp_path / "labels.csv").write_text(f"task,success\n{labels}")
        assert gateway.command("audit", "--in", str(tmp_path / "labels.csv"))["waiting"] == 0

        verdict = gateway.verdict("judged")
        print(verdict["summary"])
        assert verdict["arms"]["candidate"]["quality"]["state"] == "open"
        assert (verdict["verdict"], verdict["label"]) == ("insufficient_evidence", "verified")
        for name, arm in verdict["arms"].items():
            own = [ok for task, ok in truth.items() if gateway.job(task)["arms"][0]["arm"] == name]
            true_rate, judged_rate = sum(own) / len(own), arm["judge"]["judged_rate"]
            print(f"{name}: judged {judged_rate:.1%}, corrected {arm['success_rate']:.1%}", end="")
            print(f", true {true_rate:.1%} of {len(own)} jobs")
            assert arm["calls"] == arm["outcomes"] == len(own)
            assert abs(arm["success_rate"] - true_rate) < 0.1
        assert gateway.read("/api/agents")["judges"]["calls"] == JOBS
        assert gateway.verified_record("judged")["verdict"] == verdict["verdict"]
