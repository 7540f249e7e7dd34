"""Recorded answers to MMLU-Pro give the known figures, in a replay and through the gateway."""

import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import httpx
import pytest
import tomli_w

from harness import mmlu
from harness.gateway import Gateway, holdgate, start_gateway
from harness.process import PATIENCE_SECONDS
from harness.tokens import Json

CONTROL = "llama-3.1-70b"
BATCH = 200


@pytest.fixture(scope="module")
def tables() -> Iterator[Json]:
    with mmlu.examinees() as running:
        yield running


@pytest.mark.parametrize(
    ("control", "candidate", "known"),
    [
        ("gemini-1.5-pro", "gemini-1.5-flash", (296, 566, -8.89, -4.62, "open")),
        (CONTROL, "gemini-1.5-flash", (509, 442, -0.58, 3.93, "pass")),
        (CONTROL, "llama-3.1-8b", (277, 992, -20.41, -15.40, "fail")),
    ],
)
def test_mmlu_replay(
    tables: Json, tmp_path: Path, control: str, candidate: str, known: tuple[object, ...]
) -> None:
    file, config, out = tmp_path / "exam.jsonl", tmp_path / "holdgate.toml", tmp_path / "out"
    lines = (
        {**mmlu.request(it), "expected": row["expected"]} for it, row in mmlu.questions().items()
    )
    file.write_text("\n".join(map(json.dumps, lines)))
    config.write_text(tomli_w.dumps(tables))
    flags = f"--control recorded/{control} --candidate recorded/{candidate} --margin 0.05"
    flags += " --min-saving 0.2 --spend-limit-usd 10 --all --json"
    printed = holdgate(
        "replay", file, *flags.split(), "--extract", mmlu.EXTRACT, "--config", config, "--out", out
    )
    arm = json.loads(printed)["arms"]["candidate"]
    bounds = (round(100 * arm["quality"][it], 2) for it in ("lower", "upper"))
    assert (arm["better"], arm["worse"], *bounds, arm["quality"]["state"]) == known
    assert (
        json.loads(holdgate("verify", out / "record.json", "--json"))["verdict"] == arm["verdict"]
    )


def examine(gateway: Gateway, *, is_live: bool) -> Json:
    """Asks the questions in the file's order until there is a verdict or none is left."""
    questions = iter(mmlu.questions())
    with httpx.Client(base_url=gateway.base_url, timeout=PATIENCE_SECONDS) as client:
        while batch := list(islice(questions, BATCH)):
            for question in batch:
                headers = {"x-holdgate-task": question}
                reply = client.post(
                    "/chat/completions", json=mmlu.request(question), headers=headers
                )
                if is_live:
                    outcome = {"task": question, "success": mmlu.is_right(question, reply.text)}
                    client.post("/outcomes", json=outcome).raise_for_status()
            if not is_live:
                gateway.matured_verdict("exam")
                gateway.label_pairs("exam", lambda pair, text: mmlu.is_right(pair["task"], text))
            if gateway.verdict("exam")["final"]:
                break
    return gateway.matured_verdict("exam")


@pytest.mark.parametrize(
    ("candidate", "verdict"), [("gemini-1.5-flash", "adopt"), ("llama-3.1-8b", "reject_quality")]
)
def test_mmlu_shadow_beside_live(
    tables: Json, tmp_path: Path, candidate: str, verdict: str
) -> None:
    plan = {"route": "exam", "candidate": f"recorded/{candidate}", "margin": 0.05}
    plan |= {"min_saving": 0.2, "seed": 42, "outcome_window": "3s"}
    keys = {
        "mode": "shadow",
        "differences": "review",
        "extract": mmlu.EXTRACT,
        "spend_limit_usd": 10,
    }
    verdicts = {}
    for mode, table in {"shadow": plan | keys, "live": plan}.items():
        (tmp_path / mode).mkdir()
        config = tables | {"routes": {"exam": {"model": f"recorded/{CONTROL}"}}}
        with start_gateway(tmp_path / mode, config | {"experiments": {"exam": table}}) as gateway:
            gateway.secrets.add("the answer is (")
            verdicts[mode] = examine(gateway, is_live=mode == "live")
            assert gateway.verified_record("exam")["verdict"] == verdicts[mode]["verdict"]
    arm, live = verdicts["shadow"]["arms"]["candidate"], verdicts["live"]
    jobs = sum(it["outcomes"] for it in live["arms"].values())
    print(f"shadow: {arm['verdict']} on {arm['pairs']} pairs and {arm['labelled']} labels")
    print(f"live: {live['verdict']} on {jobs} labelled jobs")
    assert (verdicts["shadow"]["verdict"], live["verdict"]) == (verdict, verdict)
    assert arm["labelled"] < jobs
