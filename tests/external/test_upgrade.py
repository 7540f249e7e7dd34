"""A database of format 1 that a replica of the first release is still using."""

import os
import re

from harness.clock import LONG_WINDOW, later
from harness.cluster import PLAN, Cluster, on_all, settle, spent
from harness.load import JOBS, assert_logged_once, under_load
from harness.process import REPOSITORY, wait_for

# These are the statements with which that release makes its schema and joins the roster.
SCHEMA_1 = (REPOSITORY / "store/src/database/1.sql").read_text() + (
    "CREATE TABLE holdgate_migrations (version integer PRIMARY KEY,"
    " applied timestamptz NOT NULL DEFAULT now());"
    "INSERT INTO holdgate_migrations (version) VALUES (1);"
)
# Its report lies ahead, as nothing here keeps it up to date.
ENTER = (
    "INSERT INTO holdgate_replicas (id, folder, whole_until, seen) VALUES ('{}', '/old',"
    " extract(epoch FROM now() + interval '1h') * 1e6, now() + interval '1h')"
)
LEAVE = "UPDATE holdgate_replicas SET is_done = true WHERE id = 'old'"
FORMAT = "SELECT max(version) FROM holdgate_migrations"
RELEASE = "HOLDGATE_RELEASE_BIN"
SHADOW_PLAN = PLAN | {
    "mode": "shadow",
    "differences": "repeat",
    "spend_limit_usd": 100,
    "outcome_window": LONG_WINDOW,
}


def test_three_replicas_are_replaced_under_load(cluster: Cluster) -> None:
    """Building the first release takes minutes, so it runs only if `RELEASE` names it. Otherwise
    today's executable stands in, which an older replica's row on the roster holds to format 1.
    """

    def sql(statement: str) -> str:
        return cluster.postgres.sql(cluster.database, statement)

    has_release = RELEASE in os.environ
    if not has_release:
        sql(SCHEMA_1 + ENTER.format("old"))
    olds = [
        cluster.start(it, executable=RELEASE if has_release else "HOLDGATE_BIN") for it in "abc"
    ]
    with under_load(olds) as load:
        load.go_on()
        steps = [len(load.completed)]
        for old in olds:
            assert sql(FORMAT) == "1"
            load.drain(old)
            assert old.server.stop() == 0, old.server.stderr.read_text()
            if old is olds[-1] and not has_release:
                sql(LEAVE)
            new = cluster.start(old.folder.name)
            load.replicas.append(new)
            if old is not olds[-1]:
                early = new.admin.post("/api/experiments", json=SHADOW_PLAN)
                assert (early.status_code, "older holdgate" in early.text) == (503, True)
            load.go_on()
            steps.append(len(load.completed))

        def start_the_test() -> bool:
            reply = new.admin.post("/api/experiments", json=SHADOW_PLAN)
            assert reply.is_success or "older holdgate" in reply.text, reply.text
            return reply.is_success

        wait_for("the upgrade", start_the_test)
        assert sql(FORMAT) == "2"
        wait_for(
            "jobs to be copied",
            lambda: load.is_over or new.verdict("trial")["arms"]["candidate"]["pending"] >= JOBS,
        )
    settle(load.replicas)
    assert_logged_once(cluster, load)
    on_all("the totals", load.replicas, lambda it: spent(it) == cluster.billed())

    # Copies may still be under way, so the totals are final only once every replica has stopped.
    assert [it.server.stop() for it in load.replicas] == [0, 0, 0]
    last = cluster.start("a", clock=later())
    calls, cost = spent(last)
    served, copies = (cluster.mock.totals()[it]["calls"] for it in ("mock-large", "mock-small"))
    verdict = last.matured_verdict("trial")
    arm = verdict["arms"]["candidate"]
    print(f"upgraded from {'the first release' if has_release else 'a stand-in on format 1'}")
    print(f"calls completed with 0, 1, 2 and 3 new replicas, as running totals: {steps}")
    print(f"{len(load.completed)} calls and {len(load.reported)} outcomes, {load.broken} failed")
    print(f"{copies} copies in {arm['pairs']} pairs gave {verdict['verdict']}")
    print(f"{calls} calls for ${cost} recorded, and {cluster.billed()} billed")
    assert (load.broken, served) == (0, len(load.completed))
    assert (calls, cost) == cluster.billed()
    spend = last.read("/api/spend")
    assert (spend["incomplete"], spend["gaps"], spend["unpriced_calls"]) == (False, [], 0)
    assert (verdict["verdict"], arm["same"]) == ("adopt", arm["pairs"])
    assert arm["pairs"] >= JOBS


def test_format_2_waits_for_the_last_older_replica(cluster: Cluster) -> None:
    def sql(statement: str) -> str:
        return cluster.postgres.sql(cluster.database, statement)

    sql(SCHEMA_1 + ENTER.format("old"))
    judge = {"model": "main/mock-small", "rubric": "Is it right?", "routes": ["main"]}
    judge_limits = {"quiet": "1ms", "spend_limit": {"usd": 1, "period": "1d"}}
    falling_back = {"fallbacks": ["main/mock-small"], "fallback_on": ["bad_request"]}
    routes = {"other": {"model": "main/mock-large", **falling_back}}
    in_the_file = {key: value for key, value in PLAN.items() if key != "name"} | {"route": "other"}
    config = cluster.edited(
        judges={"grader": judge | judge_limits}, routes=routes, experiments={"filed": in_the_file}
    )
    replica = cluster.start("a", config)
    assert "experiment `filed` is not started" in replica.server.stderr.read_text()

    def graded(task: str) -> str:
        replica.chat(task).raise_for_status()
        wait_for("the judge's label", lambda: replica.job(task)["outcomes"] or None)
        return cluster.run("export", "--log", "--admin", str(replica.admin.base_url))

    assert '"graded"' not in graded("before")
    label = {"task": "before", "success": True}
    for refused in [
        replica.admin.post("/api/experiments", json=PLAN),
        replica.admin.put("/api/labels/first", json=label),
        replica.admin.post("/api/keys", json={"name": "alice"}),
        replica.admin.delete("/api/keys/tests"),
    ]:
        assert (refused.status_code, "older holdgate" in refused.text) == (503, True), refused.text
    replica.admin.put("/api/routes/new", json={"model": "main/mock-small"}).raise_for_status()
    log = cluster.run("export", "--log", "--admin", str(replica.admin.base_url))
    assert set(re.findall(r'"decision":"\{\\"(\w+)', log)) == {"defined", "declared", "revised"}
    assert set(re.findall(r'cause\\":\\"(\w+)', log)) == {"file"}
    assert sql(FORMAT) == "1"

    sql(LEAVE)
    wait_for("the upgrade", lambda: replica.admin.post("/api/experiments", json=PLAN).is_success)
    assert (sql(FORMAT), '"graded"' in graded("after"), spent(replica)[0]) == ("2", True, 4)
    late = f"BEGIN {ENTER.format('late')}; EXCEPTION WHEN check_violation THEN NULL; END"
    sql(f"DO $$ {late} $$")
    assert sql("SELECT count(*) FROM holdgate_replicas WHERE id = 'late'") == "0"


def test_a_grading_that_format_1_cannot_hold_is_left_out_quietly(cluster: Cluster) -> None:
    cluster.postgres.sql(cluster.database, SCHEMA_1 + ENTER.format("old"))
    judge = {"model": "main/mock-small", "rubric": "Is it right?", "routes": ["main"]}
    spent_out = {"quiet": "500ms", "spend_limit": {"usd": 0.000000001, "period": "1d"}}
    replica = cluster.start("a", cluster.edited(judges={"grader": judge | spent_out}))

    replica.chat("first").raise_for_status()
    wait_for("the judge's call", lambda: spent(replica)[0] == 2)
    replica.chat("second").raise_for_status()
    wait_for("its limit", lambda: 'result="spend_limit"} 1' in replica.admin.get("/metrics").text)
    assert replica.post("/api/routes/main/rollback")["replicated"]
    assert replica.server.stop() == 0
    assert "ERROR" not in replica.server.stderr.read_text()
