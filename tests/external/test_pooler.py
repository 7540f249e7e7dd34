"""A replica behind a real PgBouncer."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from harness.cluster import PLAN, Cluster, spent
from harness.postgres import OWNER, PASSWORD, free_port
from harness.process import serving, wait_for


@contextmanager
def pooled(cluster: Cluster, mode: str) -> Iterator[None]:
    """Within it, the cluster's URL leads to a PgBouncer that has its defaults but for `mode`."""
    postgres, port = cluster.postgres, free_port()
    folder = postgres.folder / f"pgbouncer-{port}"
    folder.mkdir()
    (folder / "users").write_text(f'"holdgate" "{PASSWORD}"\n')
    settings = [
        "[databases]",
        f"* = host=127.0.0.1 port={postgres.port}",
        "[pgbouncer]",
        "listen_addr = 127.0.0.1",
        f"listen_port = {port}",
        "unix_socket_dir =",
        "auth_type = scram-sha-256",
        f"auth_file = {folder / 'users'}",
        "server_tls_sslmode = require",
        f"pool_mode = {mode}",
        *([f"user = {OWNER}"] if OWNER else []),
    ]
    (folder / "pgbouncer.ini").write_text("\n".join(settings))
    with serving([shutil.which("pgbouncer") or "pgbouncer", "pgbouncer.ini"], folder) as pooler:
        wait_for("PgBouncer to start", lambda: "process up" in pooler.stderr.read_text())
        cluster.pooler_url = f"postgres://holdgate:{PASSWORD}@127.0.0.1:{port}/{cluster.database}"
        yield


def test_replicas_work_behind_a_pooler_in_session_mode(cluster: Cluster) -> None:
    with pooled(cluster, "session"):
        first, second = cluster.start_together("a", "b")
        first.post("/api/experiments", PLAN)
        second.chat("job").raise_for_status()
        assert spent(first)[0] == 1
        assert second.post("/api/routes/main/rollback")["replicated"]
        wait_for("one leader", lambda: first.is_acting() != second.is_acting())
        assert first.server.stop() == second.server.stop() == 0


def test_transaction_mode_is_named(cluster: Cluster) -> None:
    with pooled(cluster, "transaction"):
        for _ in range(2):
            assert "pooler in transaction mode" in cluster.refusal("a", cluster.url())
