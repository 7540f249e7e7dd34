"""Files that others made give the figures that their makers report."""

import json
from pathlib import Path

import pytest
import tomli_w

from harness.gateway import Gateway, holdgate
from harness.process import required_path
from harness.tokens import Json

REQUIRED_TERMS = {
    "min_success_rate": 0.8,
    "max_cost_per_success": 2,
    "max_p95_job_cost": 8,
    "min_net_value": 0,
    "min_gain_over_baseline": 0,
    "max_job_spend": 0.15,
    "max_job_calls": 8,
}
CONTRACT = {
    **REQUIRED_TERMS,
    "min_outcomes": 1,
    "human_hourly_cost": 60,
    "value_per_success": 8,
    "baseline": {"cost_per_attempt": 5, "success_rate": 0.7, "value_per_success": 8},
}
PRICES = {
    "edge-small": {"input": 0.15, "output": 0.6},
    "frontier-large": {"input": 2.5, "output": 10},
}


def outside(name: str) -> Path:
    return required_path("HOLDGATE_REAL_DATA") / name


def grade(folder: Path, contract: Json) -> Json:
    config = folder / "holdgate.toml"
    config.write_text(tomli_w.dumps({"prices": PRICES, "contracts": {"support": contract}}))
    files: list[str | Path] = ["--config", config, "--calls", outside("support-calls.csv")]
    files += ["--outcomes", outside("support-outcomes.csv")]
    return dict(json.loads(holdgate("grade", "--agent", "support", "--json", *files)))


def test_support_cases(tmp_path: Path) -> None:
    card = grade(tmp_path, CONTRACT)
    assert (card["figures"]["successes"], card["figures"]["jobs"]) == (6, 8)
    expected = {
        "effective_cost_usd": 21.02,
        "cost_per_success_usd": 3.50,
        "max_job_cost_usd": 14.25,
        "net_value_usd": 3.37,
        "gain_over_baseline_usd": 2.77,
    }
    assert {name: round(float(card["figures"][name]), 2) for name in expected} == expected
    met = [term["term"] for term in card["terms"] if term["grade"] != "misses"]
    assert (card["decision"], met) == ("ASSIST", ["min_net_value", "min_gain_over_baseline"])
    assert grade(tmp_path, {**CONTRACT, "min_outcomes": 20})["decision"] == "INCOMPLETE"


@pytest.mark.parametrize("term", REQUIRED_TERMS)
def test_without_a_required_term(tmp_path: Path, term: str) -> None:
    card = grade(tmp_path, {key: value for key, value in CONTRACT.items() if key != term})
    assert card["decision"] == "INCOMPLETE"
    assert term in card["reason"]


@pytest.mark.parametrize("provider", ["mock"], indirect=True)
@pytest.mark.parametrize(
    ("name", "expected"),
    [("otlp-langfuse.json", [1, 1, 42, 18]), ("claude-code.jsonl", [2, 4, 2110, 145])],
)
def test_import(gateway: Gateway, name: str, expected: list[int]) -> None:
    gateway.secrets |= {"SECRET", "SENTINEL"}
    gateway.command("import", str(outside(name)))
    spend = gateway.read("/api/spend")
    assert [spend[it] for it in ("jobs", "calls", "input_tokens", "output_tokens")] == expected
    gateway.command("import", str(outside(name)))
    assert gateway.read("/api/spend") == spend
