"""PostgreSQL as a store: the ledger's own suite, moving in and out, and starts that must fail."""

import os
import re
import shutil
import subprocess

from harness.cluster import PLAN, Cluster, spent
from harness.postgres import PASSWORD, Postgres, free_port
from harness.process import REPOSITORY

# The others cut, lock or damage a data folder's own files.
SUITES = ["agents", "estimates", "export", "mixes", "retention", "snapshots", "spend", "trials"]
FIGURES = [
    "/api/spend?by=model",
    "/api/jobs/job-7",
    "/api/routes/main",
    "/api/experiments/trial/verdict",
    "/api/experiments/trial/record",
]


def test_the_ledger_s_suite_passes_on_postgresql(postgres: Postgres) -> None:
    database = postgres.new_database()
    command = ["cargo", "test", "--workspace", "--locked", "--test", "ledger", "--"]
    done = subprocess.run(
        command + [f"{it}::" for it in SUITES],
        cwd=REPOSITORY,
        env={**os.environ, "HOLDGATE_TEST_DATABASE_URL": postgres.url(database)},
        check=False,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    passed = re.findall(r"^test (\w+)::\w+ \.\.\. ok$", done.stdout, re.MULTILINE)
    assert set(passed) == set(SUITES)
    logs = "SELECT count(*) FROM pg_tables WHERE tablename = 'holdgate_log'"
    assert int(postgres.sql(database, logs)) > len(passed)
    print(f"{len(passed)} tests of the ledger passed")


def test_a_ledger_moves_into_postgresql_and_back(cluster: Cluster) -> None:
    alone = cluster.edited()
    del alone["server"]["database_url_env"]
    first = cluster.start("first", alone)
    first.post("/api/experiments", PLAN)
    for number in range(200):
        first.chat(f"job-{number}").raise_for_status()
        first.report(f"job-{number}")
    first.matured_verdict("trial")
    first.post("/api/experiments/trial/promote", {"force": True, "reason": "a test"})
    figures = [first.read(path) for path in FIGURES]

    source, file = first, cluster.folder / "log.jsonl"
    for name, config in [("replica", cluster.config), ("last", alone)]:
        log = cluster.run("export", "--log", "--admin", str(source.admin.base_url))
        for text, status in [(log[: log.rindex("{")], 2), (log, 0), (log, 1)]:
            file.write_text(text)
            cluster.run("import", file, "--config", cluster.write(name, config), status=status)
        source = cluster.start(name, config)
        assert [source.matured_verdict("trial")] == figures[3:4]
        assert [source.read(path) for path in FIGURES] == figures
        source.verified_record("trial")
    assert source.target("next") == "main/mock-small"


def test_a_wrong_url_is_named_without_its_password(cluster: Cluster) -> None:
    url, postgres = cluster.url(), cluster.postgres
    for wrong, complaint in [
        (url.replace(PASSWORD, PASSWORD + "x"), "password authentication failed"),
        (url.replace(PASSWORD, PASSWORD + "/"), "URL-encoded"),
        (url.replace("postgres:", "mysql:", 1), "starts with postgres://"),
        (url.split("&")[0], "certificate"),
        (url.replace("verify-full", "disable"), "no encryption"),
        (postgres.url("absent"), "does not exist"),
        (postgres.url(cluster.database, free_port()), "cannot be reached"),
    ]:
        assert complaint in cluster.refusal("a", wrong)


def test_a_spool_of_no_known_ledger_is_refused(cluster: Cluster) -> None:
    replica = cluster.start("a")
    replica.chat("job").raise_for_status()
    replica.kill()
    (replica.folder / "holdgate-data/replicas/1/LEDGER").unlink()
    assert "does not continue" in cluster.refusal("a", cluster.url())


def test_a_database_that_is_newer_other_restored_or_damaged_is_refused(cluster: Cluster) -> None:
    postgres = cluster.postgres
    assert cluster.start("a").server.stop() == 0
    backup = postgres.new_database(template=cluster.database)
    replica = cluster.start("a")
    replica.chat("job").raise_for_status()
    assert replica.server.stop() == 0
    for other in [postgres.new_database(), backup]:
        assert "does not continue" in cluster.refusal("a", postgres.url(other))

    original, cluster.database = cluster.database, backup
    replica = cluster.start("b")
    for number in range(3):
        replica.chat(f"other-{number}").raise_for_status()
    assert "does not continue" in cluster.refusal("a", cluster.url())
    for part in ["log", "views"]:
        shutil.rmtree(cluster.folder / "a/holdgate-data/replicas/1" / part)
    assert spent(cluster.start("a")) == spent(replica)

    flip = "UPDATE holdgate_log SET records = set_bit(records, 80, 1 - get_bit(records, 80))"
    postgres.sql(original, flip)
    assert "damaged at byte 0" in cluster.refusal("c", postgres.url(original))
    postgres.sql(original, "INSERT INTO holdgate_migrations VALUES (999)")
    assert "from a newer holdgate" in cluster.refusal("c", postgres.url(original))
