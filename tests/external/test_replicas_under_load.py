"""Three replicas under load lose nothing and count nothing twice, whatever dies."""

import itertools
import json
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from harness.cluster import PLAN, Cluster, Replica, on_all, settle, spent
from harness.process import wait_for

CLIENTS = 9
# Between any two steps of a test.
JOBS = 100


class Load:
    """Jobs whose two calls and outcome each go to the next replica."""

    def __init__(self, replicas: list[Replica]) -> None:
        self.replicas = list(replicas)
        self.lock, self.numbers = threading.Lock(), itertools.count()
        self.is_over = False
        self.doomed: Replica | None = None
        self.open_calls: Counter[int] = Counter()
        self.completed: list[str] = []
        self.reported: list[str] = []
        self.broken = 0

    @contextmanager
    def replica(self, turn: int) -> Iterator[Replica]:
        with self.lock:
            replica = self.replicas[turn % len(self.replicas)]
            self.open_calls[id(replica)] += 1
        try:
            yield replica
        except httpx.TransportError:
            if replica is not self.doomed:
                raise
            self.broken += 1
        finally:
            with self.lock:
                self.open_calls[id(replica)] -= 1

    def work(self) -> None:
        while not self.is_over:
            number = next(self.numbers)
            task = f"job-{number}"
            for step in range(2):
                with self.replica(number + step) as replica:
                    reply = replica.chat(task, stream=step == 1).raise_for_status()
                    self.completed.append(reply.headers["x-holdgate-call"])
            with self.replica(number + 2) as replica:
                replica.report(task)
                self.reported.append(task)

    def go_on(self) -> None:
        goal = len(self.reported) + JOBS
        wait_for("more jobs", lambda: len(self.reported) >= goal or self.is_over)

    def remove(self, replica: Replica) -> None:
        with self.lock:
            self.replicas.remove(replica)


@contextmanager
def under_load(replicas: list[Replica]) -> Iterator[Load]:
    load = Load(replicas)
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(load.work) for _ in range(CLIENTS)]
        for client in clients:
            client.add_done_callback(lambda _: setattr(load, "is_over", True))
        try:
            yield load
        finally:
            load.is_over = True
    for client in clients:
        client.result()


def acting_among(replicas: list[Replica]) -> Replica:
    [acting] = wait_for("a replica to act", lambda: [it for it in replicas if it.is_acting()])
    return acting


def assert_logged_once(cluster: Cluster, load: Load) -> None:
    log = cluster.run("export", "--log", "--admin", str(load.replicas[0].admin.base_url))
    events = [json.loads(line)["event"] for line in log.splitlines()[1:-1]]
    calls = Counter(it["call"]["id"] for it in events if "call" in it)
    outcomes = Counter(it["outcome"]["subject"]["task"] for it in events if "outcome" in it)
    assert {*calls.values(), *outcomes.values()} == {1}
    assert set(load.completed) <= set(calls)
    assert set(load.reported) <= set(outcomes)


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
        load.remove(victim)
        wait_for("its open calls to end", lambda: not load.open_calls[id(victim)], pause=0.001)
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
