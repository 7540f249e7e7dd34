"""Follows a page of docs/guides/ as its reader would. Only the addresses differ from the page.

A block with a `title` is a file to write, and an `sh` block is run. In a `console` block, each
command after `$ ` is run, and must print the lines below it. There `…` stands for any text, and
a time of day for any other. In a block marked `console varies`, so does each number.
"""

import os
import re
import shlex
import signal
import subprocess
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import tomli_w

from harness.process import PATIENCE_SECONDS, required_path, serving

GATEWAY, ADMIN, MOCK = "127.0.0.1:4000", "127.0.0.1:4001", "127.0.0.1:9000"
ANY_PORT = "127.0.0.1:0"
SERVE = "holdgate serve &"
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
TIME = r"\d{4}-\d\d-\d\dT[\d:.]+Z|\d\d? [A-Z][a-z]{2} \d{4}, \d\d:\d\d UTC"
NUMBER = r"[-+]?\$?\d+(?:[.,]\d+)*"


@dataclass
class Step:
    # A command, or the contents of `file`.
    text: str
    file: str | None = None
    shown: str | None = None
    varies: bool = False


def steps_of(page: str) -> Iterator[Step]:
    for info, body in BLOCK.findall(page):
        if title := re.search(r'title="(.+)"', info):
            yield Step(body, file=title[1])
        elif info == "sh":
            yield Step(f"set -e\n{body}")
        else:
            assert info in ("console", "console varies"), f"nothing would check this:\n{body}"
            assert body.startswith("$ "), body
            for command, shown in COMMAND.findall(body):
                yield Step(command, shown=shown, varies=info.endswith("varies"))


def shows(shown: str, printed: str, varies: bool = False) -> bool:
    """Spacing does not count, as a page may wrap a line and a column follows its widest cell."""

    def plain(text: str) -> str:
        text = re.sub(TIME, "TIME", " ".join(text.split()))
        return re.sub(NUMBER, "0", text) if varies else text

    parts = (re.escape(part.strip()) for part in plain(shown).split("…"))
    return re.fullmatch(".*".join(parts), plain(printed)) is not None


class Terminal(ExitStack):
    """A shell in an empty folder, which keeps its variables and functions between commands."""

    def __init__(self, root: Path, mock_url: str) -> None:
        super().__init__()
        self.folder, self.state, programs = root / "empty", root / "state.sh", root / "bin"
        self.folder.mkdir()
        programs.mkdir()
        (programs / "holdgate").symlink_to(required_path("HOLDGATE_BIN"))
        self.state.write_text(f"export PATH={shlex.quote(str(programs))}:$PATH\n")
        # Until the server runs, its addresses lead nowhere, and so to nobody else's holdgate.
        self.addresses = {GATEWAY: ANY_PORT, ADMIN: ANY_PORT, MOCK: urlsplit(mock_url).netloc}

    def follow(self, step: Step) -> str:
        """Gives what the step printed, with the page's addresses."""
        text = step.text
        for documented, actual in self.addresses.items():
            text = text.replace(documented, actual)
        if step.file:
            (self.folder / step.file).write_text(text)
            self._move_listeners()
            return ""
        printed = self._serve() if text == SERVE else self._run(text)
        for documented, actual in self.addresses.items():
            printed = printed.replace(actual, documented)
        # This warning comes with the date, whatever the page does.
        return re.sub(r"(?im)^.*catalog.* days old.*\n", "", printed)

    def _move_listeners(self) -> None:
        file = self.folder / "holdgate.toml"
        config = tomllib.loads(file.read_text())
        hosts = {urlsplit(it.get("base_url", "")).netloc for it in config["providers"].values()}
        assert hosts == {self.addresses[MOCK]}, "a test may call only the servers that it started"
        listeners = {"listen": self.addresses[GATEWAY], "admin": self.addresses[ADMIN]}
        file.write_text(tomli_w.dumps(config | {"server": config.get("server", {}) | listeners}))

    def _shell(self, script: str) -> list[str]:
        state = shlex.quote(str(self.state))
        enter = f"source {state}; cd {shlex.quote(str(self.folder))}; set -a -o pipefail"
        keep = f'trap "{{ declare -px; declare -f; }} > {state}" EXIT'
        return ["bash", "-c", f"{enter}\n{keep}\n{script}"]

    def _serve(self) -> str:
        server = self.enter_context(serving(self._shell("exec holdgate serve"), self.folder.parent))
        self.addresses[GATEWAY] = server.announced(r"gateway +http://(\S+)/v1", server.stdout)
        self.addresses[ADMIN] = server.announced(r"admin +http://(\S+)", server.stdout)
        self._move_listeners()
        return server.stdout.read_text()

    def _run(self, script: str) -> str:
        with subprocess.Popen(
            self._shell(script),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=0,
        ) as shell:
            try:
                printed, _ = shell.communicate(timeout=PATIENCE_SECONDS)
            finally:
                if shell.poll() is None:
                    os.killpg(shell.pid, signal.SIGKILL)
        assert shell.returncode == 0, f"{script}\ngave {shell.returncode}:\n{printed}"
        return printed
