"""Retention among replicas: one drops, and those that run, return or join all follow."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

from harness.cluster import PLAN, Cluster, Replica, on_all, spent
from harness.process import wait_for

OLD_CALLS = 3000


def import_calls(cluster: Cluster, replica: Replica, numbers: range, days_ago: int) -> str:
    at = (datetime.now(UTC) - timedelta(days=days_ago)).isoformat()
    rows = [
        {"id": "1", "task": f"old-{it}", "model": "m/x", "at": at, "cost_usd": "0.01"}
        for it in numbers
    ]
    file = cluster.folder / "calls.jsonl"
    file.write_text("\n".join(map(json.dumps, rows)))
    return cluster.run("import", file, "--admin", str(replica.admin.base_url))


def has_dropped(replica: Replica) -> bool:
    return replica.read("/api/spend")["rolled_up_before"] is not None


def test_every_replica_and_the_database_drop_old_calls(cluster: Cluster) -> None:
    cluster.config["server"]["replica_timeout"] = "2s"
    assert cluster.start("away").server.stop() == 0
    first = cluster.start("first")
    first.post("/api/experiments", PLAN)
    import_calls(cluster, first, range(OLD_CALLS), days_ago=100)
    assert first.server.stop() == 0

    cluster.config["server"]["retention"] = "30d"
    replicas = cluster.start_together("first", "second")
    calls = 0

    def have_dropped_under_traffic() -> bool:
        nonlocal calls
        for replica in replicas:
            replica.chat(f"job-{calls}").raise_for_status()
            calls += 1
        return all(map(has_dropped, replicas))

    wait_for("both to drop", have_dropped_under_traffic)
    old_rows = "SELECT count(*) FROM holdgate_log WHERE position('old-7'::bytea IN records) > 0 "
    superseded = "AND log_end <= (SELECT max(log_end) FROM holdgate_kept)"
    sql = cluster.postgres.sql
    wait_for("the rows to go", lambda: int(sql(cluster.database, old_rows + superseded)) == 0)

    assert replicas[0].server.stop() == 0
    replicas = [replicas[1], *cluster.start_together("first", "away", "new")]
    want = (OLD_CALLS + calls, cluster.billed()[1] + OLD_CALLS * Decimal("0.01"))
    on_all("the totals", replicas, lambda it: spent(it) == want)
    for replica in replicas:
        assert replica.admin.get("/api/jobs/old-7").status_code == 404
        assert replica.job("job-0")["calls"]
        assert replica.read("/api/experiments/trial")["state"] == "running"
    assert "retention" in import_calls(cluster, replicas[2], range(10), days_ago=100)
    assert spent(replicas[2]) == want

    plan = {key: it for key, it in PLAN.items() if key != "name"}
    for trial, status in [(plan, 0), ({**plan, "margin": 0.3}, 2)]:
        file = cluster.write("checked", cluster.edited(experiments={"trial": trial}))
        cluster.run("check", "--config", file, status=status)
