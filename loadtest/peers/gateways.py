"""Starts, watches and stops each gateway, always on loopback and in front of one mock."""

import argparse
import asyncio
import contextlib
import json
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import time
from collections import Counter
from pathlib import Path
from typing import ClassVar

import wire

PEERS_DIR = Path(
    os.environ.get("GATEWAY_PEERS_DIR") or Path.home() / ".cache/gateway-peers"
).resolve()
CORES = sorted(os.sched_getaffinity(0))
ANSWERED = Counter()  # the calls that the comparison's mock has answered, by model
CLIENT_KEY = "hg-bench-placeholder-for-the-gateway"


class Failure(Exception):
    """The run cannot give a trustworthy result."""


def installed(name, relative):
    if not (PEERS_DIR / name / "VERSION").exists():
        raise Failure(f"{name} is not installed in {PEERS_DIR}; run: install-peers {name}")
    return PEERS_DIR / name / relative


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [s.getsockname()[1] for s in held]


class Target:
    """Anything that takes chat completions on a port."""

    name = "direct"
    path = "/v1/chat/completions"
    model = "bench"
    headers = wire.NO_HEADERS

    def __init__(self, port):
        self.port = port
        self.completed = 0  # requests that were answered in full with a 200


class Gateway(Target):
    """`async with` runs the gateway on one core, in a scratch folder, with a bare environment."""

    env: ClassVar = {}

    def __init__(self, upstream_port):
        port, self.admin_port = free_ports(2)
        super().__init__(port)
        self.upstream_port = upstream_port
        self.upstream_url = f"http://127.0.0.1:{upstream_port}/v1"

    @classmethod
    def version(cls):
        return installed(cls.name, "VERSION").read_text().strip()

    def command(self):
        """Writes the configuration and returns the command line."""
        raise NotImplementedError

    async def ready(self):
        socket.create_connection(("127.0.0.1", self.port)).close()
        return True

    async def audit(self):
        """Checks the gateway's own books after a load; returns a line for the report, if any."""

    def write(self, name, text):
        (self.dir / name).write_text(textwrap.dedent(text))
        return self.dir / name

    def launch(self):
        with open(self.dir / "log", "wb") as log:
            self.process = subprocess.Popen(
                ["taskset", "--cpu-list", str(CORES[-1]), *self.command()],
                cwd=self.dir,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={"PATH": os.environ["PATH"], "HOME": str(self.dir), **self.env},
                start_new_session=True,
            )

    async def __aenter__(self):
        with contextlib.ExitStack() as stack:
            self.dir = Path(
                stack.enter_context(tempfile.TemporaryDirectory(prefix=f"bench-{self.name}-"))
            )
            self.launch()
            stack.callback(self.stop)
            deadline = time.monotonic() + 120
            while self.process.poll() is None and time.monotonic() < deadline:
                with contextlib.suppress(OSError, EOFError):
                    if await self.ready():
                        self.cleanup = stack.pop_all()
                        return self
                await asyncio.sleep(0.05)
            raise Failure(f"{self.name} did not start:\n{self.log_tail()}")

    async def __aexit__(self, *_):
        self.cleanup.close()

    def stop(self):
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(5)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def log_tail(self):
        return (self.dir / "log").read_text(errors="replace")[-2000:]

    def stats(self):
        """Yields /proc/PID/stat, from its third field on, for the gateway and its descendants."""
        for path in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                fields = path.read_bytes().rpartition(b")")[2].split()
                if int(fields[3]) == self.process.pid:  # it leads a session of its own
                    yield fields

    def cpu_seconds(self):
        return sum(int(ticks) for f in self.stats() for ticks in f[11:15]) / os.sysconf(
            "SC_CLK_TCK"
        )

    def rss_mib(self):
        return sum(int(f[21]) for f in self.stats()) * resource.getpagesize() / 2**20


class Nginx(Gateway):
    name = "nginx"

    def command(self):
        config = self.write(
            "nginx.conf",
            f"""
            daemon off; pid nginx.pid; error_log stderr; worker_processes 1;
            events {{ worker_connections 4096; }}
            http {{
                access_log off;
                client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
                uwsgi_temp_path temp; scgi_temp_path temp;
                client_body_buffer_size 1m;
                keepalive_requests 100000000;
                upstream mock {{
                    server 127.0.0.1:{self.upstream_port};
                    keepalive 64; keepalive_requests 100000000;
                }}
                server {{
                    listen 127.0.0.1:{self.port} backlog=2048;
                    location / {{
                        proxy_pass http://mock; proxy_http_version 1.1;
                        proxy_set_header Connection ""; proxy_buffering off; proxy_read_timeout 600s;
                    }}
                }}
            }}""",
        )
        return [installed("nginx", "usr/sbin/nginx"), "-p", self.dir, "-c", config]


class TensorZero(Gateway):
    name = "tensorzero"
    path = "/openai/v1/chat/completions"
    model = "tensorzero::model_name::bench"  # it refuses a bare model name
    env: ClassVar = {"TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1"}

    def command(self):
        self.write(
            "tensorzero.toml",
            f"""
            [gateway]
            disable_pseudonymous_usage_analytics = true
            observability.enabled = false
            [models.bench]
            routing = ["mock"]
            [models.bench.providers.mock]
            type = "openai"
            api_base = "{self.upstream_url}/"
            api_key_location = "none"
            model_name = "large"
            """,
        )
        return [
            installed("tensorzero", "bin/python"),
            self.write(
                "start.py",
                """
            import pathlib, signal, tensorzero, urllib.parse
            gateway = tensorzero._start_http_gateway(config_file="tensorzero.toml", async_setup=False,
                                                     clickhouse_url=None, postgres_url=None, valkey_url=None)
            pathlib.Path("port").write_text(str(urllib.parse.urlsplit(gateway.base_url).port))
            signal.pause()
            """,
            ),
        ]

    async def ready(self):
        self.port = int((self.dir / "port").read_text() or 0)  # it picks its own
        return self.port and await super().ready()


class Portkey(Gateway):
    name = "portkey"
    env: ClassVar = {"NODE_ENV": "production"}

    def command(self):
        self.headers = {"x-portkey-provider": "openai", "x-portkey-custom-host": self.upstream_url}
        # It has no option for the address to listen on, and would take every interface.
        loopback = self.write(
            "loopback.cjs",
            """
            const server = require("net").Server.prototype, listen = server.listen;
            server.listen = function (port, ...rest) {
                return listen.call(this, port, "127.0.0.1", rest.find((a) => typeof a === "function"));
            };""",
        )
        main = installed("portkey", "node_modules/@portkey-ai/gateway/build/start-server.js")
        return ["node", "--require", loopback, main, f"--port={self.port}", "--headless"]


class LiteLLM(Gateway):
    name = "litellm"
    env: ClassVar = {
        **{
            f"LITELLM_LOCAL_{name}": "True"
            for name in (  # or it would fetch these
                "MODEL_COST_MAP",
                "ANTHROPIC_BETA_HEADERS",
                "AUTOROUTER_PRESETS",
                "BLOG_POSTS",
                "POLICY_TEMPLATES",
            )
        },
        "AIOHTTP_CONNECTOR_LIMIT": "2000",
        "AIOHTTP_CONNECTOR_LIMIT_PER_HOST": "2000",  # by default, the 501st stream waits
        "LITELLM_MODE": "PRODUCTION",
        "LITELLM_LOG": "ERROR",
    }

    def command(self):
        config = self.write(
            "litellm.yaml",
            f"""
            model_list:
              - model_name: bench
                litellm_params:
                  model: openai/large
                  api_base: {self.upstream_url}
                  api_key: {wire.API_KEY}
                  input_cost_per_token: 0.0000025
                  output_cost_per_token: 0.00001
            general_settings: {{master_key: {wire.API_KEY}}}
            litellm_settings: {{telemetry: false}}
            router_settings: {{num_retries: 0, disable_cooldowns: true}}
            """,
        )
        return [
            installed("litellm", "bin/litellm"),
            "--config",
            config,
            "--host",
            "127.0.0.1",
            "--port",
            str(self.port),
        ]


class Holdgate(Gateway):
    """holdgate with a limited key, tagged calls and a live test."""

    name = "holdgate"
    binary = None
    server_settings = ""
    provider_settings = ""
    experiment = (
        'candidate = "mock/small", share = 0.5, margin = 0.05, outcome_window = "1h", '
        "max_units = 1_000_000_000"
    )
    headers: ClassVar = {
        "authorization": f"Bearer {CLIENT_KEY}",
        "x-holdgate-agent": "bench",
        "x-holdgate-tags": "team=search,customer=acme,feature=summary",
    }
    env: ClassVar = {"CLIENT_KEY": CLIENT_KEY, "PROVIDER_KEY": wire.API_KEY}

    @classmethod
    def version(cls):
        words = subprocess.run(
            [cls.binary, "--version"], capture_output=True, text=True, check=False
        ).stdout.split()
        return words[1] if len(words) > 1 else "unknown"

    def command(self):
        (self.dir / "data").mkdir()
        config = self.write(
            "holdgate.toml",
            f"""
            [server]
            listen = "127.0.0.1:{self.port}"
            admin = "127.0.0.1:{self.admin_port}"
            data_dir = {json.dumps(str(self.dir / "data"), ensure_ascii=False)}
            threads = 1
            {self.server_settings}
            [providers.mock]
            base_url = "{self.upstream_url}"
            api_key_env = "PROVIDER_KEY"
            {self.provider_settings}
            [keys.bench]
            key_env = "CLIENT_KEY"
            rate_limit = {{ calls = 1_000_000, period = "1s" }}
            spend_limit = {{ usd = 100_000, period = "1d" }}
            [prices]
            "mock/large" = {{ input = 2.5, output = 10 }}
            "mock/small" = {{ input = 0.15, output = 0.6 }}
            "mock/copy" = {{ input = 0.15, output = 0.6 }}
            [routes.bench]
            model = "mock/large"
            [experiments]
            cheaper = {{ route = "bench", min_saving = 0.2, seed = 1, {self.experiment} }}
            """,
        )
        return [self.binary, "serve", "--config", config]

    async def ready(self):
        return (await wire.get(self.admin_port, "/healthz")).status == 200

    def copies(self):
        """How many calls the provider has answered beyond the clients' own."""
        return 0

    async def audit(self):
        deadline = time.monotonic() + 5  # the ledger may lag the last reply a little
        while True:
            reply = await wire.get(self.admin_port, "/api/spend")
            try:
                spend = json.loads(reply.body)
                calls, unpriced = spend["calls"], spend["unpriced_calls"]
            except (ValueError, KeyError, TypeError):
                raise Failure(
                    f"holdgate's /api/spend gave {reply.status}: {reply.body[:200]!r}"
                ) from None
            expected = self.completed + self.copies()
            if calls == expected or time.monotonic() > deadline:
                break
            await asyncio.sleep(0.1)
        copies = f" and {self.copies():,} copies" if self.copies() else ""
        line = (
            f"{self.name} completed {self.completed:,} requests{copies}, metered {calls:,}, "
            f"left {unpriced:,} unpriced"
        )
        if calls != expected or unpriced:
            raise Failure(line)
        return line


class Baseline(Holdgate):
    """Another build of holdgate, to measure a change against."""

    name = "baseline"


class Translated(Holdgate):
    """holdgate in front of a provider that speaks only Messages, so that it translates each call."""

    name = "translated"
    provider_settings = 'apis = ["messages"]'


class Mirrored(Holdgate):
    """holdgate with a shadow test in place of the live one, so that it copies each call."""

    name = "mirrored"
    # Clients come first on a core that they fill, so copies must be able to wait.
    server_settings = "shadow_queue_mib = 2000"
    experiment = (
        'mode = "shadow", candidate = "mock/copy", differences = "repeat", margin = 0.001, '
        'spend_limit_usd = 100_000, min_duration = "1d"'
    )

    def __init__(self, upstream_port):
        super().__init__(upstream_port)
        self.earlier_copies = ANSWERED["copy"]

    def copies(self):
        return ANSWERED["copy"] - self.earlier_copies

    async def audit(self):
        deadline = time.monotonic() + 30
        while self.copies() < self.completed and time.monotonic() < deadline:
            await asyncio.sleep(0.1)
        line = await super().audit()
        # A gateway that skipped copies would look cheaper than it is.
        if self.copies() < self.completed:
            raise Failure(line)
        return line


KINDS = (Nginx, Holdgate, Translated, Mirrored, Baseline, TensorZero, Portkey, LiteLLM)
GATEWAYS = {kind.name: kind for kind in KINDS}


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--holdgate", metavar="PATH", type=Path, help="the holdgate binary")
    parser.add_argument("--baseline", metavar="PATH", type=Path, help="another holdgate binary")
    parser.add_argument("--only", metavar="A,B", help="some of: " + ",".join(GATEWAYS))
    parser.add_argument("--json", metavar="FILE", type=Path, help="also write the results here")
    return parser


def choose(args, without=()):
    usual = [name for name in GATEWAYS if vars(args).get(name, True) and name not in without]
    names = (
        args.only.split(",")
        if args.only
        else [n for n in usual if n not in ("translated", "mirrored") or args.holdgate]
    )
    if unknown := set(names) - set(GATEWAYS):
        raise Failure(
            f"unknown gateway {', '.join(sorted(unknown))}; choose from {', '.join(GATEWAYS)}"
        )
    for build in (it for it in (Holdgate, Translated, Mirrored, Baseline) if it.name in names):
        flag = "baseline" if build is Baseline else "holdgate"
        binary = vars(args)[flag]
        if not (binary and binary.is_file() and os.access(binary, os.X_OK)):
            raise Failure(f"--{flag} must name a holdgate binary")
        build.binary = binary.resolve()
    return [kind for name, kind in GATEWAYS.items() if name in names]


def table(rows):
    rows = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join("| " + " | ".join(row) + " |" for row in rows)


def progress(text):
    print(text, file=sys.stderr, flush=True)


def run(main):
    """Runs the coroutine off the gateway's core; an interrupt still stops every gateway."""

    async def guarded():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
        return await main

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(limit, 16384), limit))
    os.sched_setaffinity(0, CORES[:-1] or CORES)
    try:
        sys.exit(asyncio.run(guarded()))
    except Failure as failure:
        sys.exit(f"FAILED: {failure}")
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("interrupted")
