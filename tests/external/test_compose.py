"""The compose file is valid, and its replicas start on its config file, outside containers."""

import json
from contextlib import ExitStack
from pathlib import Path

from harness.gateway import ADMIN_TOKEN, CLIENT_KEY, PROVIDER_KEY, holdgate
from harness.postgres import PASSWORD, Postgres
from harness.process import REPOSITORY, output_of, required_path, serving

SECRETS = {
    "POSTGRES_PASSWORD": PASSWORD,
    "HOLDGATE_ADMIN_TOKEN": ADMIN_TOKEN,
    "APP_KEY": CLIENT_KEY,
    "OPENAI_API_KEY": PROVIDER_KEY,
}


def test_two_replicas_share_one_volume_and_one_database(postgres: Postgres, tmp_path: Path) -> None:
    compose, file = postgres.programs / "docker-compose", REPOSITORY / "deploy/compose.yaml"
    resolved = output_of(compose, "--file", file, "config", "--format", "json", env=SECRETS)
    replicas = {name: it for name, it in json.loads(resolved)["services"].items() if "build" in it}
    assert len(replicas) == 2
    url = postgres.url(postgres.new_database())

    with ExitStack() as stack:
        for name, service in replicas.items():
            assert Path(service["build"]["context"]) == REPOSITORY
            [config] = (it["source"] for it in service["volumes"] if it["type"] == "bind")
            command: list[str | Path] = [required_path("HOLDGATE_BIN"), "serve", "--config", config]
            command += ["--data-dir", tmp_path / "volume"]
            command += ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0"]
            (tmp_path / name).mkdir()
            env = {**service["environment"], "DATABASE_URL": url}
            server = stack.enter_context(serving(command, tmp_path / name, env))
            holdgate("health", "--admin", server.announced(r"admin +(http://\S+)", server.stdout))

    assert sorted(it.name for it in (tmp_path / "volume/replicas").iterdir()) == ["1", "2"]
