"""Child processes that end with their test, and the settings that name their files."""

import os
import re
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

SUITE = Path(__file__).resolve().parent.parent
REPOSITORY = SUITE.parent.parent
# Only ends a hang: nothing is expected to come near it.
PATIENCE_SECONDS = 300


def required_path(variable: str) -> Path:
    value = os.environ.get(variable)
    if not value or not Path(value).exists():
        raise RuntimeError(f"{variable} must name an existing path; see tests/external/README.md")
    return Path(value).resolve()


def wait_for(what: str, look: Callable[[], T | None], pause: float = 0.05) -> T:
    """The first true value that `look` gives."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(pause)
    return found


def output_of(*command: str | Path, env: Mapping[str, str] | None = None, status: int = 0) -> str:
    """Runs a command that must exit with `status`."""
    done = subprocess.run(
        command,
        env={**os.environ, **(env or {})},
        check=False,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert done.returncode == status, (
        f"{command} gave {done.returncode}:\n{done.stdout}{done.stderr}"
    )
    return done.stdout


@dataclass
class Server:
    process: subprocess.Popen[bytes]
    stdout: Path
    stderr: Path

    def announced(self, pattern: str, log: Path) -> str:
        """Waits for a line of `log` to match, and gives the pattern's group."""

        def look() -> re.Match[str] | None:
            assert self.process.poll() is None, f"the server ended:\n{self.stderr.read_text()}"
            return re.search(pattern + r"\n", log.read_text(errors="replace"))

        return wait_for(f"/{pattern}/ in {log}", look)[1]

    def stop(self) -> int:
        self.process.terminate()
        try:
            return self.process.wait(PATIENCE_SECONDS)
        finally:
            self.process.kill()


@contextmanager
def serving(
    command: Sequence[str | Path], folder: Path, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Runs in `folder`, which also gets its output."""
    stdout, stderr = folder / "stdout.log", folder / "stderr.log"
    with stdout.open("wb") as out, stderr.open("wb") as err:
        process = subprocess.Popen(
            command, cwd=folder, env={**os.environ, **(env or {})}, stdout=out, stderr=err
        )
    server = Server(process, stdout, stderr)
    try:
        yield server
    finally:
        server.stop()
