"""The holdgate executable, as a server and as a command."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

import httpx
import tomli_w

from harness.process import PATIENCE_SECONDS, Server, output_of, required_path, serving, wait_for
from harness.providers import Provider
from harness.tokens import PRICES, Json

CLIENT_KEY = "sk-client-4f9c2d7e81b3a6c05d"
PROVIDER_KEY = "sk-provider-b7e05a93c1d8f24e6a"
ADMIN_TOKEN = "admin-6d1a8c4f07e92b35d7"
ENVIRONMENT = {
    "CLIENT_KEY": CLIENT_KEY,
    "PROVIDER_KEY": PROVIDER_KEY,
    "HOLDGATE_ADMIN_TOKEN": ADMIN_TOKEN,
    "HOLDGATE_TEXT_KEY": "text-key-8e41c7a09b3d52f6e8a1c4d7b0f3",
}


def holdgate(*arguments: str | Path, status: int = 0) -> str:
    return output_of(required_path("HOLDGATE_BIN"), *arguments, env=ENVIRONMENT, status=status)


def config_for(**providers: Provider) -> Json:
    """Each provider with a key, a price for its model, and a route to it under its own name."""
    return {
        "keys": {"tests": {"key_env": "CLIENT_KEY"}},
        "providers": {
            name: {"base_url": provider.base_url, "api_key_env": "PROVIDER_KEY"}
            for name, provider in providers.items()
        },
        "prices": {provider.model: PRICES for provider in providers.values()},
        "routes": {name: {"model": f"{name}/{it.model}"} for name, it in providers.items()},
    }


@dataclass
class Gateway:
    server: Server
    folder: Path
    base_url: str
    admin: httpx.Client
    # Text that must be in none of holdgate's files once it has stopped. Tests add their own.
    secrets: set[str] = field(default_factory=set)

    def read(self, path: str) -> Json:
        reply = self.admin.get(path)
        assert reply.status_code == 200, f"GET {path} gave {reply.status_code}: {reply.text}"
        return dict(reply.json())

    def job(self, task: str) -> Json:
        return self.read(f"/api/jobs/{quote(task, safe='')}")

    def verdict(self, experiment: str) -> Json:
        return self.read(f"/api/experiments/{experiment}/verdict")

    def matured_verdict(self, experiment: str) -> Json:
        """Once every job's outcome window has passed."""

        def look() -> Json | None:
            verdict = self.verdict(experiment)
            arms = (verdict.get("current") or verdict)["arms"].values()
            return None if any(arm["pending"] for arm in arms) else verdict

        return wait_for(f"the jobs of {experiment} to mature", look, pause=1)

    def logged_calls(self) -> list[Json]:
        """Every call in the log, holdgate's own too."""
        log = holdgate("export", "--log", "--admin", str(self.admin.base_url).rstrip("/"))
        events = (json.loads(line).get("event", {}) for line in log.splitlines())
        ids = [event["call"]["id"] for event in events if "call" in event]
        return [self.read(f"/api/calls/{it}") for it in ids]

    def waiting_pairs(self, experiment: str) -> list[Json]:
        return list(self.read(f"/api/experiments/{experiment}/pairs?limit=200")["pairs"])

    def label_pairs(self, experiment: str, is_acceptable: Callable[[Json, str], bool]) -> None:
        """Labels the waiting pairs, oldest first, until the verdict is final."""
        for pair in self.waiting_pairs(experiment):
            label = {side: is_acceptable(pair, pair[side]["text"]) for side in "ab"}
            path = f"/api/experiments/{experiment}/pairs/{pair['id']}/label"
            reply = self.admin.put(path, json=label)
            if self.verdict(experiment)["final"]:
                return
            reply.raise_for_status()

    def verified_record(self, experiment: str) -> Json:
        """What `holdgate verify` says of the decision record, which must hold."""
        reply = self.admin.get(f"/api/experiments/{experiment}/record").raise_for_status()
        file = self.folder / "record.json"
        file.write_bytes(reply.content)
        return dict(json.loads(holdgate("verify", file, "--json")))

    def command(self, *arguments: str) -> Json:
        admin = str(self.admin.base_url).rstrip("/")
        return dict(json.loads(holdgate(*arguments, "--admin", admin, "--json")))

    def files_holding(self, text: str) -> list[Path]:
        """Among the data, the logs, and all else in its working and temporary folder."""
        files = (path for path in self.folder.rglob("*") if path.is_file())
        return [path for path in files if text.encode() in path.read_bytes()]


@contextmanager
def start_gateway(
    folder: Path,
    config: Json,
    env: Mapping[str, str] | None = None,
    clock: Mapping[str, str] | None = None,
) -> Iterator[Gateway]:
    """On leaving, holdgate must exit cleanly and have written no secret."""
    hosts = {urlsplit(it.get("base_url", "")).hostname for it in config["providers"].values()}
    assert hosts == {"127.0.0.1"}, "a test may call only the servers that it started"
    server_table = {"listen": "127.0.0.1:0", "admin": "127.0.0.1:0", "data_dir": "data"}
    server_table |= config.get("server", {})
    (folder / "holdgate.toml").write_text(tomli_w.dumps({**config, "server": server_table}))
    keys = {**ENVIRONMENT, **(env or {})}
    command: list[str | Path] = [required_path("HOLDGATE_BIN"), "serve"]
    command += ["--config", folder / "holdgate.toml"]

    with serving(command, folder, {**keys, **(clock or {}), "TMPDIR": str(folder)}) as server:
        base_url = server.announced(r"gateway +(http://\S+)", server.stdout)
        admin_url = server.announced(r"admin +(http://\S+)", server.stdout)
        token = {"authorization": f"Bearer {ADMIN_TOKEN}"}
        with httpx.Client(base_url=admin_url, headers=token, timeout=PATIENCE_SECONDS) as admin:
            gateway = Gateway(server, folder, base_url, admin, set(keys.values()))
            yield gateway
        assert server.stop() == 0, server.stderr.read_text()
    leaks = {text: files for text in gateway.secrets if (files := gateway.files_holding(text))}
    assert not leaks, f"holdgate wrote down what it must not: {leaks}"
