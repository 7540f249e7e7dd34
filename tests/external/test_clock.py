"""A server whose clock is a day ahead for a moment, by way of libfaketime."""

import time
from pathlib import Path

from harness.clock import faked_clock
from harness.cluster import PLAN, SMALL_PRICES
from harness.dashboard import work
from harness.gateway import config_for, start_gateway
from harness.providers import Mock


def test_a_jump_of_the_clock_matures_no_job(mock: Mock, tmp_path: Path) -> None:
    offset, draft = tmp_path / "offset", tmp_path / "offset.new"

    def set_clock(ahead: str) -> None:
        draft.write_text(ahead)
        draft.replace(offset)

    set_clock("+0")
    clock = faked_clock(FAKETIME_TIMESTAMP_FILE=str(offset), FAKETIME_NO_CACHE="1")
    config = config_for(main=mock)
    config["prices"]["mock-small"] = SMALL_PRICES
    with start_gateway(tmp_path, config, clock=clock) as server:
        plan = PLAN | {"outcome_window": "1h", "on_adopt": "promote", "max_job_cost": 0.03}
        server.admin.post("/api/experiments", json=plan).raise_for_status()
        work(server, [f"before-{number}" for number in range(250)])
        set_clock("+1d")
        work(server, ["during"])
        time.sleep(2)
        set_clock("+0")
        work(server, [f"after-{number}" for number in range(250)])

        days = [server.job(task)["calls"][0]["started_at"][:10] for task in ["before-0", "during"]]
        assert days[0] < days[1], "the clock did jump"
        verdict = server.verdict("trial")
        arms = verdict["arms"].values()
        assert (verdict["state"], sum(arm["pending"] for arm in arms)) == ("running", 501)
