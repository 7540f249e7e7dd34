"""Runs the Dockerfile's commands without a container, so that they keep up with the executable."""

import json
import re
from pathlib import Path

import tomli_w

from harness.gateway import ENVIRONMENT, config_for, holdgate
from harness.process import REPOSITORY, output_of, required_path, serving
from harness.providers import Mock

DOCKERFILE = (REPOSITORY / "Dockerfile").read_text().replace("\\\n", "")
FINAL_STAGE = DOCKERFILE.rpartition("\nFROM ")[2]


def argument_of(instruction: str) -> str:
    (argument,) = re.findall(rf"^{instruction} (.*)$", FINAL_STAGE, re.MULTILINE)
    return str(argument)


def build_context(scratch: Path) -> set[Path]:
    """The files that .dockerignore keeps. For its patterns, Git leaves out all that Docker does."""
    output_of("git", "init", "--quiet", "--bare", scratch)
    git: list[str | Path] = ["git", "-C", REPOSITORY, "--git-dir", scratch, "--work-tree", "."]
    names = output_of(*git, "ls-files", "-z", "--others", "--exclude-from", ".dockerignore")
    return {REPOSITORY / name for name in names.split("\0") if name}


def test_the_context_has_every_file_that_is_embedded_or_copied(tmp_path: Path) -> None:
    context = build_context(tmp_path)
    embedded = {
        (source.parent / name).resolve()
        for source in context
        if source.suffix == ".rs"
        for name in re.findall(r'include_(?:str|bytes)!\(\s*"([^"]+)"', source.read_text())
    }
    copies = re.findall(r"^COPY (?!--from)(.*) \S+$", FINAL_STAGE, re.MULTILINE)
    copied = {REPOSITORY / name for sources in copies for name in sources.split()}

    assert embedded and copied
    assert (embedded | copied) - context == set()


def test_the_command_serves_and_the_health_check_follows_it(mock: Mock, tmp_path: Path) -> None:
    def outside(word: str) -> str:
        if word.startswith("/"):
            return f"{tmp_path}{word}"
        return re.sub(r"0\.0\.0\.0:\d+", "127.0.0.1:0", word)

    assert json.loads(argument_of("ENTRYPOINT")) == ["holdgate"]
    serve = json.loads(argument_of("CMD"))
    volume, folder = (Path(outside(argument_of(name))) for name in ["VOLUME", "WORKDIR"])
    volume.mkdir(parents=True)
    folder.mkdir(parents=True)
    (folder / "holdgate.toml").write_text(tomli_w.dumps(config_for(main=mock)))
    admin_port = serve[serve.index("--admin") + 1].split(":")[1]
    _, *health = json.loads(argument_of("HEALTHCHECK").split("CMD")[1])
    executable = required_path("HOLDGATE_BIN")

    with serving([executable, *map(outside, serve)], folder, ENVIRONMENT) as server:
        admin = server.announced(r"admin +(http://\S+)", server.stdout)
        health[health.index(f"http://127.0.0.1:{admin_port}")] = admin
        holdgate(*health)
        assert server.stop() == 0

    assert any(volume.iterdir())
    holdgate(*health, status=1)
