"""Real costs and results of four models on 500 SWE-bench Verified tasks give the known figures."""

import json
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import pytest

from harness import swebench
from harness.clock import LONG_WINDOW, later
from harness.gateway import Gateway, config_for, holdgate, start_gateway
from harness.providers import Mock, start_mock
from harness.tokens import Json

TASKS = 500
DRAW_THE_CANDIDATE = 262


@dataclass(frozen=True)
class Live:
    control: str
    candidate: str
    margin: float
    calls: int
    spend: str
    verdict: str

    def __str__(self) -> str:
        return f"{self.control}-to-{self.candidate}-margin-{self.margin}"


UNDECIDED = Live("gpt-5", "gpt-5-mini", 0.05, 6988, "81.4939916", "insufficient_evidence")
ADOPTED = Live("gpt-5", "gpt-5-mini", 0.20, 6988, "81.4939916", "adopt")
TOO_DEAR = Live("gpt-5-mini", "sonnet-4", 0.05, 12928, "100.36305355", "reject_cost")
LIVE = [UNDECIDED, ADOPTED, TOO_DEAR]
# Control, candidate, margin; quality in points and saving in percent, with bounds; verdict.
PAIRED = [
    ("gpt-5", "gpt-5-mini", 0.05, (-5.2, -9.7, 1.2), (86.2, 69.0, 88.9), "insufficient_evidence"),
    ("gpt-5", "gpt-5-mini", 0.12, (-5.2, -11.1, 1.2), (86.2, 69.0, 88.9), "adopt"),
    ("sonnet-4-5", "gpt-5-mini", 0.05, (-10.8, -15.9, -3.8), (92.5, 81.1, 93.7), "reject_quality"),
    ("gpt-5", "sonnet-4", 0.05, (-0.2, -4.7, 6.2), (-32.9, -55.5, -9.1), "reject_cost"),
    ("sonnet-4", "gpt-5", 0.05, (0.2, -4.3, 6.6), (24.7, 10.2, 37.3), "insufficient_evidence"),
]
Interval = tuple[float, ...]


@dataclass(frozen=True)
class Replayed:
    gateway: Gateway
    mock: Mock
    by_arm: dict[str, list[swebench.Run]]


def config_of(case: Live, mock: Mock) -> Json:
    price = {"input": swebench.PRICE, "output": swebench.PRICE}
    plan = {"route": "coder", "candidate": f"mock/{case.candidate}", "margin": case.margin}
    plan |= {"seed": 42, "share": 0.5, "min_saving": 0.2, "outcome_window": LONG_WINDOW}
    return config_for(mock=mock) | {
        "prices": {f"mock/{model}": price for model in (case.control, case.candidate)},
        "routes": {"coder": {"model": f"mock/{case.control}"}},
        "experiments": {"swe": plan},
    }


@pytest.fixture(scope="module")
def replays(tmp_path_factory: pytest.TempPathFactory) -> Iterator[dict[Live, Replayed]]:
    """The window outlasts each replay, so every job is assigned before any verdict."""
    with ExitStack() as servers:
        replayed = {}
        for case in LIVE:
            mock = servers.enter_context(start_mock(tmp_path_factory.mktemp("mock")))
            folder, config = tmp_path_factory.mktemp("swe"), config_of(case, mock)
            with start_gateway(folder, config) as gateway:
                by_arm = swebench.replay(gateway, "coder")
                assert not gateway.verdict("swe")["final"]
            gateway = servers.enter_context(start_gateway(folder, config, clock=later()))
            replayed[case] = Replayed(gateway, mock, by_arm)
        yield replayed


def intervals(arm: Json) -> tuple[Interval, Interval]:
    def in_percent(gate: Json, estimate: str) -> Interval:
        return tuple(round(100 * gate[key], 1) for key in (estimate, "lower", "upper"))

    return in_percent(arm["quality"], "diff"), in_percent(arm["cost"], "saving")


@pytest.mark.parametrize("case", LIVE, ids=str)
def test_replayed_calls_and_spend(case: Live, replays: dict[Live, Replayed]) -> None:
    replayed = replays[case]
    spend = replayed.gateway.command("spend")
    assert spend["calls"] == replayed.mock.calls() == case.calls
    assert Decimal(spend["cost_usd"]) == Decimal(case.spend)
    assert (spend["jobs"], spend["unpriced_calls"]) == (TASKS, 0)
    assert len(replayed.by_arm["candidate"]) == DRAW_THE_CANDIDATE


@pytest.mark.parametrize("case", LIVE, ids=str)
def test_replayed_verdict(case: Live, replays: dict[Live, Replayed]) -> None:
    gateway = replays[case].gateway
    verdict = gateway.matured_verdict("swe")
    assert (verdict["verdict"], verdict["final"]) == (case.verdict, case != UNDECIDED)
    if case == UNDECIDED:
        assert intervals(verdict["arms"]["candidate"]) == ((-1.2, -17.9, 13.7), (88.7, 63.8, 92.1))
    arms = (verdict["current"] if verdict["final"] else verdict)["arms"]
    for name, runs in replays[case].by_arm.items():
        assert arms[name]["units"] == arms[name]["outcomes"] == len(runs)
        assert arms[name]["successes"] == sum(run.success for run in runs)
        assert arms[name]["calls"] == sum(run.calls for run in runs)
        assert Decimal(arms[name]["cost_usd"]) == sum(run.cost for run in runs)
    record = gateway.verified_record("swe")
    assert (record["verdict"], record["plan_digest"]) == (case.verdict, verdict["plan_digest"])


def test_an_edited_record_does_not_hold(replays: dict[Live, Replayed], tmp_path: Path) -> None:
    gateway = replays[ADOPTED].gateway
    gateway.matured_verdict("swe")
    record = gateway.read("/api/experiments/swe/record")
    file = tmp_path / "record.json"
    file.write_text(json.dumps(record))
    assert json.loads(holdgate("verify", file, "--json"))["holds"]

    failed = next(it for it in record["evidence"][0]["units"] if not it.get("successes"))
    failed["successes"] = 1
    file.write_text(json.dumps(record))
    report = json.loads(holdgate("verify", file, "--json", status=1))
    assert not report["holds"] and report["differences"]


@pytest.mark.parametrize(("control", "candidate", "margin", "quality", "saving", "verdict"), PAIRED)
def test_paired_analysis(
    control: str, candidate: str, margin: float, quality: Interval, saving: Interval, verdict: str
) -> None:
    options = f"--control {control} --candidate {candidate} --margin {margin} --min-saving 0.2"
    report = json.loads(holdgate("analyze", swebench.table(), *options.split(), "--json"))
    assert (report["verdict"], report["label"]) == (verdict, "measured")
    assert intervals(report["arms"][candidate]) == (quality, saving)
