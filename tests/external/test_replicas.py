"""What replicas agree on, and what each does while it cannot reach the database."""

import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

from harness.cluster import PLAN, Cluster, Replica, on_all, settle, spent
from harness.process import wait_for
from harness.tokens import PRICES
from harness.webhooks import receiving_webhooks

LARGE, SMALL = "main/mock-large", "main/mock-small"
CONTRACT = {"min_success_rate": 0.5, "max_cost_per_success": 1}


def work(replica: Replica, jobs: range) -> None:
    def run(number: int) -> None:
        replica.chat(f"job-{number}").raise_for_status()
        replica.report(f"job-{number}")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, jobs))


def promote(replicas: list[Replica]) -> None:
    replicas[0].post("/api/experiments", PLAN)
    replicas[-1].post("/api/experiments/trial/promote", {"force": True, "reason": "a test"})
    on_all("the promotion", replicas, lambda it: it.target("probe") == SMALL)


def test_a_job_has_one_arm_and_one_total_on_every_replica(cluster: Cluster) -> None:
    cluster.config["experiments"] = {
        "trial": {key: it for key, it in PLAN.items() if key not in ("name", "seed")}
    }
    replicas = cluster.start_together("a", "b", "c")
    targets = [{it.target(f"job-{number}") for it in replicas} for number in range(40)]
    assert {len(it) for it in targets} == {1}
    assert set().union(*targets) == {LARGE, SMALL}
    replicas[1].report("job-0")
    jobs = [it.job("job-0") for it in replicas]
    assert jobs == [jobs[0]] * 3
    assert len(jobs[0]["calls"]) == 3
    assert jobs[0]["outcome"]
    assert cluster.decisions(replicas[0], "started") == 1
    on_all("the roster", replicas, lambda it: len(it.read("/api/replicas")["replicas"]) == 3)
    for replica in replicas:
        counts = re.findall(r"holdgate_calls_total\S* (\d+)", replica.admin.get("/metrics").text)
        assert sum(map(int, counts)) == 40, "a sum over replicas must count each call once"


def test_changes_made_at_once_are_made_once(cluster: Cluster) -> None:
    with receiving_webhooks() as receiver:
        cluster.config["webhooks"] = {"ops": receiver.table}
        replicas = cluster.start_together("a", "b", "c")
        with ThreadPoolExecutor(3) as pool:
            for number in range(5):
                plans = [{**PLAN, "name": f"trial-{number}-{nth}"} for nth in range(3)]
                starts = pool.map(
                    lambda it, plan: it.admin.post("/api/experiments", json=plan), replicas, plans
                )
                assert sorted(it.status_code for it in starts) == [201, 409, 409]
                rollbacks = pool.map(lambda it: it.post("/api/routes/main/rollback"), replicas)
                assert sorted(it["changed"] for it in rollbacks) == [False, False, True]
        # Each rollback closes a verdict too.
        wait_for("the webhooks", lambda: cluster.decisions(replicas[0], "dispatched") == 10)
        assert len(receiver.ids) == len(set(receiver.ids)) == 10
    on_all("the last revision", replicas, lambda it: it.read("/api/routes/main")["revision"] == 11)


def test_a_key_s_spend_limit_counts_every_replica_s_calls(cluster: Cluster) -> None:
    cluster.config["keys"]["tests"]["spend_limit"] = {"usd": "0.05", "period": "1d"}
    first, second = cluster.start_together("a", "b")
    number = 0
    while (reply := first.chat(f"job-{number}")).is_success:
        number += 1
    assert spent(second)[1] >= Decimal("0.05")
    assert second.chat("one more").status_code == reply.status_code
    assert cluster.start("c").chat("one more").status_code == reply.status_code
    assert cluster.mock.calls() == number


def test_only_apply_changes_what_exists(cluster: Cluster) -> None:
    cluster.config["contracts"] = {"helper": CONTRACT}
    first = cluster.start("a")
    routes = {"main": {"model": SMALL, "fallbacks": [LARGE]}}
    newer = cluster.edited(
        routes=routes, contracts={"helper": {**CONTRACT, "min_success_rate": 0.9}}
    )
    second = cluster.start("b", newer)
    replicas = [first, second]
    assert second.target("job") == LARGE
    assert "`holdgate apply` changes it" in second.server.stderr.read_text()

    newer["routes"]["extra"] = {"model": LARGE, "task_from": "body:user"}
    file = str(cluster.write("next", newer))
    assert len(first.command("apply", file, "--dry-run")["changes"]) == 3
    assert first.read("/api/routes/main")["revision"] == 1
    assert len(first.command("apply", "--config", file)["changes"]) == 3
    on_all("the new model", replicas, lambda it: it.target("job") == SMALL)
    assert second.command("apply", file)["changes"] == []
    cluster.mock.set_model("mock-small", error_rate=1)
    for replica in replicas:
        assert replica.target("job") == replica.target("job", "extra") == LARGE
        assert len(replica.read("/api/agents/helper/contract")["versions"]) == 2

    first.server.process.send_signal(signal.SIGHUP)
    wait_for("the reload", lambda: "reloaded" in first.server.stderr.read_text())
    assert first.read("/api/routes/main")["target"] == SMALL
    cluster.run("check", "--config", first.folder / "holdgate.toml")

    unknown = {"routes": {"main": {"model": LARGE}, "other": {"model": "nowhere/model"}}}
    assert first.admin.post("/api/apply", json=unknown).status_code == 422
    first.post("/api/experiments", {**PLAN, "route": "extra"})
    pruning = {"routes": routes, "prune": True}
    assert second.admin.post("/api/apply", json=pruning).status_code == 409
    second.post("/api/experiments/trial/stop")
    assert len(second.post("/api/apply", pruning)["changes"]) == 2
    on_all("the pruning", replicas, lambda it: len(it.admin.get("/api/routes").json()) == 1)
    assert first.read("/api/routes/main")["target"] == SMALL


def test_a_replica_that_lacks_a_provider_still_follows_its_other_routes(cluster: Cluster) -> None:
    lacking = cluster.start("a")
    providers = {"other": cluster.config["providers"]["main"]}
    having = cluster.start("b", cluster.edited(providers=providers))
    having.post("/api/apply", {"routes": {"main": {"model": "other/mock-large"}}})
    having.post("/api/apply", {"routes": {"extra": {"model": SMALL}}})
    wait_for("the second route", lambda: len(lacking.admin.get("/api/routes").json()) == 2)
    assert (lacking.target("job"), lacking.target("job", "extra")) == (LARGE, SMALL)
    assert "keeps a route as it was" in lacking.server.stderr.read_text()


def test_a_rollback_without_the_database_holds_here_and_is_told_later(cluster: Cluster) -> None:
    replicas = cluster.start_together("a", "b")
    promote(replicas)
    with cluster.postgres.down():
        answer = replicas[0].command("rollback", "main")
        assert (answer["changed"], answer["replicated"]) == (True, False)
        assert "other replicas have not heard" in answer["warning"]
        assert [it.target("job") for it in replicas] == [LARGE, SMALL]
        assert not replicas[0].post("/api/routes/main/rollback")["changed"]
        refused = replicas[1].admin.post("/api/experiments", json={**PLAN, "name": "next"})
        assert refused.status_code == 503
        assert replicas[1].admin.post("/api/reprice", json={"target": LARGE}).status_code == 503
        assert replicas[1].read("/api/spend")["incomplete"]
        replicas[0].kill()
        replicas[0] = cluster.start("a")
        assert replicas[0].target("job") == LARGE
    on_all("the rollback", replicas, lambda it: it.target("job") == LARGE)
    settle(replicas)
    for replica in replicas:
        causes = [it["cause"] for it in replica.read("/api/routes/main")["history"]]
        assert causes == ["file", "experiment_started", "promotion", "rollback"]
        assert replica.read("/api/experiments/trial")["state"] == "rolled_back"
        assert spent(replica) == cluster.billed()


def test_a_rollback_names_a_replica_that_may_not_have_heard(cluster: Cluster) -> None:
    cable = cluster.cable()
    whole, cut = cluster.start("a"), cluster.start("b", cable=cable)
    promote([whole, cut])
    with cable.unplugged():
        wait_for("the lag to show", lambda: whole.read("/api/spend")["incomplete"])
        answer = whole.post("/api/routes/main/rollback")
        assert answer["replicated"]
        assert str(cut.folder) in answer["warning"]
        assert str(whole.folder) not in answer["warning"]
    settle([whole, cut])
    assert cut.target("job") == LARGE
    wait_for("no warning", lambda: not whole.post("/api/routes/main/rollback")["warning"])


def test_a_later_change_elsewhere_replaces_an_unheard_rollback(cluster: Cluster) -> None:
    cable = cluster.cable()
    replicas = [cluster.start("a"), cluster.start("b", cable=cable)]
    promote(replicas)
    with cable.unplugged():
        assert not replicas[1].post("/api/routes/main/rollback")["replicated"]
        replicas[0].post("/api/apply", {"routes": {"main": {"model": "main/mock-third"}}})
    wait_for("the link", lambda: "replaces its rollback" in replicas[1].server.stderr.read_text())
    assert {it.target("job") for it in replicas} == {"main/mock-third"}


def test_of_two_unheard_rollbacks_the_later_wins(cluster: Cluster) -> None:
    cables = [cluster.cable(), cluster.cable()]
    early, late = cluster.start("a", cable=cables[0]), cluster.start("b", cable=cables[1])
    for model in [SMALL, "main/mock-third"]:
        early.post("/api/apply", {"routes": {"main": {"model": model}}})
    wait_for("the last revision", lambda: late.read("/api/routes/main")["revision"] == 3)
    with cables[1].unplugged():
        with cables[0].unplugged():
            assert not early.post("/api/routes/main/rollback")["replicated"]
            assert not late.post("/api/routes/main/rollback", {"to": 1})["replicated"]
        wait_for("the first", lambda: "now hear of" in early.server.stderr.read_text())
    wait_for("the second", lambda: "now hear of" in late.server.stderr.read_text())
    on_all("the later choice", [early, late], lambda it: it.target("job") == LARGE)


def test_an_unheard_rollback_that_no_longer_fits_is_dropped(cluster: Cluster) -> None:
    assert cluster.start("a").server.stop() == 0
    wish = '{"main": {"to": 9, "at": "2999-01-01T00:00:00Z"}}'
    (cluster.folder / "a/holdgate-data/replicas/1/UNHEARD").write_text(wish)
    replica = cluster.start("a")
    assert "no longer fits" in replica.server.stderr.read_text()
    replica.post("/api/apply", {"routes": {}, "prune": True})
    assert replica.admin.post("/api/routes/main/rollback", json={}).status_code == 409


def test_no_verdict_is_final_while_a_live_replica_is_behind(cluster: Cluster) -> None:
    cluster.config["server"]["replica_timeout"] = "1h"
    cable = cluster.cable()
    whole, cut = cluster.start("a"), cluster.start("b", cable=cable)
    whole.post("/api/experiments", PLAN)
    wait_for("the experiment", lambda: cut.read("/api/routes/main")["experiment"])
    # Calls of unknown cost hold the verdict back until their price comes.
    for number in range(10):
        whole.chat(f"job-{number}").raise_for_status()
        whole.chat(f"job-{number}", "main/mock-new").raise_for_status()
    work(whole, range(300))
    assert not whole.matured_verdict("trial")["final"]
    with cable.unplugged():
        work(cut, range(300, 340))
        wait_for("the lag to show", lambda: whole.read("/api/spend")["incomplete"])
        cluster.write("a", cluster.edited(prices={"mock-new": PRICES}))
        whole.server.process.send_signal(signal.SIGHUP)
        wait_for("the wait to show", lambda: whole.verdict("trial")["reason"] == "replica_behind")
        verdict = whole.verdict("trial")
        assert (verdict["verdict"], verdict["final"]) == ("incomplete", False)
        assert whole.admin.post("/api/experiments/trial/promote", json={}).status_code == 503
        assert whole.admin.get("/api/experiments/trial/record").status_code == 503
        assert cluster.decisions(whole, "judged") == 0
    on_all("the verdict", [whole, cut], lambda it: it.verdict("trial")["final"])
    verdict = cut.verdict("trial")
    assert verdict["verdict"] == "adopt"
    assert sum(it["units"] + it["pending"] for it in verdict["arms"].values()) == 340
    assert not whole.read("/api/spend")["incomplete"]
    assert spent(whole) == spent(cut) == cluster.billed()


def test_a_frozen_acting_replica_is_replaced_and_is_a_gap_until_it_returns(
    cluster: Cluster,
) -> None:
    cluster.config["server"]["replica_timeout"] = "3s"
    frozen = cluster.start("a")
    wait_for("the first to act", frozen.is_acting)
    other = cluster.start("b")
    frozen.server.process.send_signal(signal.SIGSTOP)
    try:
        wait_for("the second to act", other.is_acting)
        wait_for("a gap", lambda: other.read("/api/spend")["gaps"])
        assert '"gap"' in cluster.run("export", "--log", "--admin", str(other.admin.base_url))
    finally:
        frozen.server.process.send_signal(signal.SIGCONT)
    wait_for("the gap to close", lambda: not other.read("/api/spend")["incomplete"])
    assert not frozen.is_acting()


def test_an_acting_replica_whose_views_fail_is_replaced_and_loses_no_call(cluster: Cluster) -> None:
    broken = cluster.start("a")
    wait_for("the first to act", broken.is_acting)
    other = cluster.start("b")
    charge = {"id": "1", "task": "job", "name": "early-charge", "cost_usd": "0"}
    broken.client.post("/costs", json=charge).raise_for_status()
    broken.read("/api/spend")
    folder = broken.folder / "holdgate-data/replicas/1"
    with max((folder / "log").iterdir()).open("r+b") as log:
        log.seek(log.read().index(b"early-charge"))
        log.write(b"?")
    # The job's first agent takes over the charge, which the fold reads back for that.
    broken.client.headers["x-holdgate-agent"] = "support"
    broken.chat("job").raise_for_status()
    wait_for("the second to act", other.is_acting)
    assert broken.admin.get("/readyz").status_code == 503
    broken.chat("later").raise_for_status()
    assert broken.server.stop() == 0
    shutil.rmtree(folder / "log")
    on_all("the totals", [other, cluster.start("a")], lambda it: spent(it) == cluster.billed())


def test_a_write_whose_answer_is_lost_is_not_made_again(cluster: Cluster) -> None:
    cable = cluster.cable()
    replica = cluster.start("a", cable=cable)
    work(replica, range(3))
    cable.lose_answer_over = 2000
    replica.report(*(f"job-{number}" for number in range(100)))
    wait_for("the link", lambda: "the database is back" in replica.server.stderr.read_text())
    log = cluster.run("export", "--log", "--admin", str(replica.admin.base_url))
    assert log.count('{"outcome"') == 103


def test_a_stop_without_the_database_keeps_the_spool_for_the_next_start(cluster: Cluster) -> None:
    cluster.config["server"]["durability"] = "batched"
    replica = cluster.start("a")
    with cluster.postgres.down():
        work(replica, range(20))
        assert replica.server.stop() == 0
    replica = cluster.start("a")
    assert spent(replica) == cluster.billed()
    assert not replica.read("/api/spend")["incomplete"]
    assert replica.server.stop() == 0
    assert not list(replica.folder.glob("holdgate-data/replicas/1/spool/*"))


def test_a_copy_of_a_live_replica_s_folder_loses_and_repeats_nothing(cluster: Cluster) -> None:
    first = cluster.start("a")
    work(first, range(20))
    first.server.process.send_signal(signal.SIGSTOP)
    shutil.copytree(first.folder / "holdgate-data", cluster.folder / "b/holdgate-data")
    first.server.process.send_signal(signal.SIGCONT)
    replicas = [first, cluster.start("b")]
    for replica in replicas:
        work(replica, range(20, 40))
    on_all("the totals", replicas, lambda it: spent(it) == cluster.billed())
    on_all("the roster", replicas, lambda it: len(it.read("/api/replicas")["replicas"]) == 2)
