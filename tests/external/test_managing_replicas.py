"""Keys and routes that are changed through one replica, as the others see them."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

from harness.cluster import Cluster, Replica, on_all
from harness.gateway import CLIENT_KEY
from harness.process import wait_for

LARGE, SMALL = "main/mock-large", "main/mock-small"


def status(replica: Replica, key: str) -> int:
    body = {"model": "main", "messages": [{"role": "user", "content": "Hi"}]}
    headers = {"authorization": f"Bearer {key}"}
    return replica.client.post("/chat/completions", json=body, headers=headers).status_code


def reload(replica: Replica) -> None:
    before = replica.server.stderr.read_text().count("reloaded")
    replica.server.process.send_signal(signal.SIGHUP)
    wait_for("the reload", lambda: replica.server.stderr.read_text().count("reloaded") > before)
    assert "not reloaded" not in replica.server.stderr.read_text()


def last_use(replica: Replica, key: str) -> float:
    """When the last call that the replica took with this key was sent."""
    served = [0.0]

    def is_refused() -> bool:
        sent = time.monotonic()
        if status(replica, key) == 401:
            return True
        served.append(sent)
        return False

    wait_for("the refusal", is_refused, pause=0.005)
    return served[-1]


def test_a_revoked_key_is_refused_everywhere_within_a_second(cluster: Cluster) -> None:
    replicas = cluster.start_together("a", "b", "c")
    keys = {
        f"key-{nth}": replicas[nth % 3].post("/api/keys", {"name": f"key-{nth}"})["key"]
        for nth in range(9)
    } | {"tests": CLIENT_KEY}
    on_all("the keys", replicas, lambda it: {status(it, key) for key in keys.values()} == {200})
    lags = []
    for nth, (name, key) in enumerate(keys.items()):
        replicas[(nth + 1) % 3].admin.delete(f"/api/keys/{name}").raise_for_status()
        revoked = time.monotonic()
        with ThreadPoolExecutor(3) as pool:
            lags.append(max(revoked, *pool.map(last_use, replicas, [key] * 3)) - revoked)
    print(f"a revoked key was last taken {max(lags):.3f} s after its revocation")
    assert max(lags) < 1

    # A new replica's file has no keys, and an old one's still has the revoked key.
    reload(replicas[0])
    replicas.append(cluster.start("d", {**cluster.config, "keys": {}}))
    assert {status(it, key) for it in replicas for key in [*keys.values(), "other"]} == {401}

    admin = str(replicas[0].admin.base_url)
    written = cluster.run("export", "--log", "--admin", admin)
    written += cluster.run("export", "--admin", admin)
    stored = "SELECT encode(records, 'escape') FROM holdgate_log"
    in_the_database = cluster.postgres.sql(cluster.database, stored)
    assert "key-8" in written and "key-8" in in_the_database
    for key in keys.values():
        assert key not in written + in_the_database
        assert not [file for it in replicas for file in it.files_holding(key)]


def test_a_revocation_names_a_replica_that_is_cut_off(cluster: Cluster) -> None:
    cable = cluster.cable()
    near, far = cluster.start("near"), cluster.start("far", cable=cable)
    key = near.post("/api/keys", {"name": "alice"})["key"]
    wait_for("the key", lambda: status(far, key) == 200)
    with cable.unplugged():
        warning = wait_for(
            "a warning", lambda: near.admin.delete("/api/keys/alice").json()["warning"]
        )
        assert str(far.folder) in warning
        assert (status(near, key), status(far, key)) == (401, 200)
        assert far.admin.delete("/api/keys/alice").status_code == 503
    wait_for("the refusal", lambda: status(far, key) == 401)


def test_of_two_changes_from_one_version_only_one_is_made(cluster: Cluster) -> None:
    replicas = cluster.start_together("a", "b")
    for method, path, body in [
        ("POST", "/api/keys", {"name": "alice"}),
        ("POST", "/api/keys/alice/rotate", {"if_version": 1}),
        ("PUT", "/api/routes/new", {"model": SMALL, "if_version": 0}),
    ]:
        with ThreadPoolExecutor(2) as pool:
            sent = [pool.submit(it.admin.request, method, path, json=body) for it in replicas]
        first, second = sorted(it.result().status_code for it in sent)
        assert (first < 300, second) == (True, 409), path


def test_the_latest_change_wins_on_replicas_too(cluster: Cluster) -> None:
    first, second = cluster.start_together("a", "b")
    first.admin.put("/api/routes/main", json={"model": SMALL}).raise_for_status()
    first.command("routes", "extra", f"model={SMALL}")
    on_all("both routes", [first, second], lambda it: it.target("job", "extra") == SMALL)
    assert "extra" in second.client.get("/models").text

    reload(first)
    assert second.server.stop() == 0
    second = cluster.start("b")
    applied = second.command("apply", str(cluster.write("same")), "--prune")
    assert applied["changes"] == []
    assert "changed outside the file" in applied["notices"][0]
    assert {it.target("job", name) for it in (first, second) for name in ("main", "extra")} == {
        SMALL
    }

    edited = cluster.edited(routes={"main": {"model": LARGE, "fallbacks": [SMALL]}})
    second.command("apply", str(cluster.write("edited", edited)))
    on_all("the file's edit", [first, second], lambda it: it.target("job") == LARGE)
    changes = first.read("/api/changes?name=main")["changes"]
    assert [it["door"] for it in changes] == ["command_line", "api", "file"]
    assert changes == second.read("/api/changes?name=main")["changes"]
