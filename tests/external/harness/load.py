"""Clients that keep calling replicas, and remember what was promised to them."""

import itertools
import json
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx

from harness.cluster import Cluster, Replica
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

    def drain(self, replica: Replica) -> None:
        """Takes it out as a load balancer does, and returns once it has no open call."""
        self.remove(replica)
        wait_for("its open calls to end", lambda: not self.open_calls[id(replica)], pause=0.001)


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


def assert_logged_once(cluster: Cluster, load: Load) -> None:
    log = cluster.run("export", "--log", "--admin", str(load.replicas[0].admin.base_url))
    events = [json.loads(line)["event"] for line in log.splitlines()[1:-1]]
    calls = Counter(it["call"]["id"] for it in events if "call" in it)
    outcomes = Counter(it["outcome"]["subject"]["task"] for it in events if "outcome" in it)
    assert {*calls.values(), *outcomes.values()} == {1}
    assert set(load.completed) <= set(calls)
    assert set(load.reported) <= set(outcomes)
