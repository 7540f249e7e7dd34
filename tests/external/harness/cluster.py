"""Replicas on one database, in front of the mock provider."""

import subprocess
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import httpx
import tomli_w

from harness.cable import Cable
from harness.gateway import ADMIN_TOKEN, CLIENT_KEY, ENVIRONMENT, Gateway, config_for
from harness.postgres import PASSWORD, Postgres
from harness.process import PATIENCE_SECONDS, output_of, required_path, serving, wait_for
from harness.providers import Mock
from harness.tokens import PRICES, Json, Tokens

SMALL_PRICES = {"input": "0.2", "cache_read": "0.05", "output": "0.8"}
PLAN = {
    "name": "trial",
    "route": "main",
    "candidate": "main/mock-small",
    "margin": 0.2,
    "min_saving": 0.2,
    "seed": 7,
    "outcome_window": "5s",
}


@dataclass(kw_only=True)
class Replica(Gateway):
    client: httpx.Client

    def chat(self, task: str, model: str = "main", *, stream: bool = False) -> httpx.Response:
        body = {"model": model, "messages": [{"role": "user", "content": task}], "stream": stream}
        return self.client.post("/chat/completions", json=body, headers={"x-holdgate-task": task})

    def target(self, task: str, model: str = "main") -> str:
        return self.chat(task, model).raise_for_status().headers["x-holdgate-target"]

    def post(self, path: str, body: Json | None = None) -> Json:
        reply = self.admin.post(path, json=body or {})
        assert reply.is_success, f"POST {path} gave {reply.status_code}: {reply.text}"
        return dict(reply.json())

    def report(self, *tasks: str) -> None:
        outcomes = [{"task": task, "success": True} for task in tasks]
        self.client.post("/outcomes", json=outcomes).raise_for_status()

    def is_acting(self) -> bool:
        return bool(self.read("/api/replicas")["acting"])

    def kill(self) -> None:
        self.server.process.kill()
        self.server.process.wait(PATIENCE_SECONDS)


class Cluster:
    def __init__(self, stack: ExitStack, folder: Path, postgres: Postgres, mock: Mock) -> None:
        self.stack, self.folder, self.postgres, self.mock = stack, folder, postgres, mock
        self.database = postgres.new_database()
        self.pooler_url: str | None = None
        self.config = config_for(main=mock)
        self.config["prices"]["mock-small"] = SMALL_PRICES
        self.config["server"] = {
            "listen": "127.0.0.1:0",
            "admin": "127.0.0.1:0",
            "threads": 1,
            "database_url_env": "DATABASE_URL",
            "durability": "confirmed",
        }

    def url(self) -> str:
        return self.pooler_url or self.postgres.url(self.database)

    def edited(self, **tables: Json) -> Json:
        config = deepcopy(self.config)
        return {**config, **{name: {**config.get(name, {}), **it} for name, it in tables.items()}}

    def write(self, name: str, config: Json | None = None) -> Path:
        """Each name has a folder of its own, which a restart finds again."""
        (self.folder / name).mkdir(exist_ok=True)
        file = self.folder / name / "holdgate.toml"
        file.write_text(tomli_w.dumps(config or self.config))
        return file

    def run(self, *arguments: str | Path, status: int = 0) -> str:
        env = {**ENVIRONMENT, "DATABASE_URL": self.url()}
        return output_of(required_path("HOLDGATE_BIN"), *arguments, env=env, status=status)

    def refusal(self, name: str, url: str) -> str:
        """What a replica says as it fails to start on `url`."""
        done = subprocess.run(
            [required_path("HOLDGATE_BIN"), "serve", "--config", self.write(name)],
            env={**ENVIRONMENT, "DATABASE_URL": url},
            check=False,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode in (1, 2), done.stderr
        assert PASSWORD not in done.stdout + done.stderr
        return done.stderr

    def cable(self) -> Cable:
        cable = Cable(self.postgres.port)
        self.stack.callback(cable.close)
        return cable

    def start(
        self,
        name: str,
        config: Json | None = None,
        cable: Cable | None = None,
        *,
        executable: str = "HOLDGATE_BIN",
        clock: Mapping[str, str] | None = None,
    ) -> Replica:
        """`executable` is the variable that holds its path."""
        file = self.write(name, config)
        url = self.postgres.url(self.database, cable.port) if cable else self.url()
        command: list[str | Path] = [required_path(executable), "serve", "--config", file]
        env = {**ENVIRONMENT, **(clock or {}), "DATABASE_URL": url}
        server = self.stack.enter_context(serving(command, file.parent, env))

        def client(listener: str, token: str) -> httpx.Client:
            url = server.announced(listener + r" +(http://\S+)", server.stdout)
            headers = {"authorization": f"Bearer {token}"}
            made = httpx.Client(base_url=url, headers=headers, timeout=PATIENCE_SECONDS)
            return self.stack.enter_context(made)

        calls, admin = client("gateway", CLIENT_KEY), client("admin", ADMIN_TOKEN)
        return Replica(server, file.parent, str(calls.base_url), admin, client=calls)

    def start_together(self, *names: str) -> list[Replica]:
        with ThreadPoolExecutor(len(names)) as pool:
            return list(pool.map(self.start, names))

    def billed(self) -> tuple[int, Decimal]:
        """The mock's own count of its completed replies, and what they cost."""
        calls, cost = 0, Decimal()
        for model, it in self.mock.totals().items():
            tokens = Tokens(it["input_tokens"], it["cached_tokens"], it["output_tokens"])
            calls += it["calls"]
            cost += tokens.cost(SMALL_PRICES if model == "mock-small" else PRICES)
        return calls, cost

    def decisions(self, replica: Replica, kind: str) -> int:
        """How many decisions of this kind the log holds."""
        log = self.run("export", "--log", "--admin", str(replica.admin.base_url))
        return log.count(f'"decision":"{{\\"{kind}\\"')


def spent(replica: Replica) -> tuple[int, Decimal]:
    spend = replica.read("/api/spend")
    return spend["calls"], Decimal(spend["cost_usd"])


def on_all(what: str, replicas: list[Replica], holds: Callable[[Replica], object]) -> None:
    wait_for(what, lambda: all(map(holds, replicas)))


def settle(replicas: list[Replica]) -> None:
    """Until no replica knows of a call that the database lacks."""
    on_all(
        "the spools to empty",
        replicas,
        lambda it: "holdgate_ledger_behind 0" in it.admin.get("/metrics").text,
    )


@contextmanager
def start_cluster(folder: Path, postgres: Postgres, mock: Mock) -> Iterator[Cluster]:
    """On leaving, no file of any replica may hold a key or the database's password."""
    with ExitStack() as stack:
        yield Cluster(stack, folder, postgres, mock)
    for file in filter(Path.is_file, folder.rglob("*")):
        content = file.read_bytes()
        assert not any(it.encode() in content for it in [PASSWORD, *ENVIRONMENT.values()]), file
        assert b"panicked" not in content, content
