"""Three replicas under load lose nothing and count nothing twice, whatever dies."""

from harness.cluster import PLAN, Cluster, Replica, on_all, settle, spent
from harness.load import JOBS, assert_logged_once, under_load
from harness.process import wait_for


def acting_among(replicas: list[Replica]) -> Replica:
    [acting] = wait_for("a replica to act", lambda: [it for it in replicas if it.is_acting()])
    return acting


def test_the_ledger_equals_the_provider_s_count(cluster: Cluster) -> None:
    """A reply that a killed process had not yet stored is billed and lost, in any design. So the
    acting replica gets no new request in its last moment. It never returns, and nor does its disk.
    """
    cluster.config["server"]["replica_timeout"] = "8s"
    replicas = cluster.start_together("a", "b", "c")
    replicas[0].post("/api/experiments", PLAN)
    on_all("the experiment", replicas, lambda it: it.read("/api/routes/main")["experiment"])
    with under_load(replicas) as load:
        load.go_on()
        victim = acting_among(replicas)
        load.drain(victim)
        wait_for("its spool", lambda: not victim.read("/api/replicas")["spooled_bytes"], pause=0)
        victim.kill()
        load.go_on()
        acting_among(load.replicas)
        load.replicas.append(cluster.start("d"))
        load.go_on()
        with cluster.postgres.down():
            load.go_on()
            assert all(it.admin.get("/readyz").is_success for it in load.replicas)
            assert all(it.read("/api/replicas")["spooled_bytes"] for it in load.replicas)
        load.go_on()
    settle(load.replicas)
    on_all("a final verdict", load.replicas, lambda it: it.verdict("trial")["final"])

    assert load.broken == 0
    assert cluster.billed()[0] == len(load.completed) >= 10 * JOBS
    assert [spent(it) for it in load.replicas] == [cluster.billed()] * 3
    assert_logged_once(cluster, load)
    verdicts = [it.matured_verdict("trial") for it in load.replicas]
    assert verdicts == [verdicts[0]] * 3
    assert verdicts[0]["verdict"] == "adopt"
    assert cluster.decisions(load.replicas[0], "concluded") == 1
    load.replicas[-1].verified_record("trial")
    print(f"{cluster.billed()} billed and recorded")


def test_a_kill_with_calls_open_loses_no_completed_call(cluster: Cluster) -> None:
    replicas = cluster.start_together("a", "b", "c")
    with under_load(replicas) as load:

        def kill(victim: Replica) -> None:
            load.doomed = victim
            victim.kill()
            load.remove(victim)
            wait_for("its calls to break", lambda: not load.open_calls[id(victim)])
            load.go_on()
            load.replicas.append(cluster.start(victim.folder.name))
            load.go_on()

        load.go_on()
        kill(acting_among(replicas))
        with cluster.postgres.down():
            load.go_on()
            kill(load.replicas[0])
        load.go_on()
    settle(load.replicas)

    assert_logged_once(cluster, load)
    [(calls, cost)] = {spent(it) for it in load.replicas}
    billed_calls, billed_cost = cluster.billed()
    assert len(load.completed) <= calls <= billed_calls <= len(load.completed) + load.broken
    assert cost <= billed_cost
    spend = load.replicas[0].read("/api/spend")
    assert spend["incomplete"]
    assert [gap["crashes"] for gap in spend["gaps"]] == [1, 1]
    print(f"{len(load.completed)} completed, {calls} recorded, {billed_calls} billed")
