#!/usr/bin/env python3
"""Builds a wheel and an archive of holdgate for this platform, in target/wheels.

Each is then installed outside the checkout, where it must run the demo. Nothing is published.
"""

import argparse
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
OUTPUT = ROOT / "target/wheels"
THIRD_PARTY = ROOT / "LICENSE-THIRD-PARTY"
LICENCE_NAMES = ("LICENSE", "LICENCE", "COPYING", "COPYRIGHT", "NOTICE", "UNLICENSE")


def run(*command: str | Path, cwd: Path = ROOT) -> None:
    subprocess.run(command, cwd=cwd, check=True)


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", *arguments, "--locked"], cwd=ROOT, text=True)


def install(folder: Path, *requirements: str | Path) -> Path:
    """Makes a clean Python environment that holds `requirements`, and returns its `bin` folder."""
    venv.create(folder, with_pip=True)
    run(folder / "bin/pip", "install", "--quiet", "--disable-pip-version-check", *requirements)
    return folder / "bin"


def write_third_party_licences() -> None:
    """Most licences of the crates in the executable ask that their text travels with it."""
    tree = cargo("tree", "--edges", "normal,no-proc-macro", "--prefix", "none")
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    sections = []
    for crate in json.loads(cargo("metadata", "--format-version", "1"))["packages"]:
        name = f"{crate['name']} v{crate['version']}"
        if crate["source"] and name in linked:
            files = sorted(Path(crate["manifest_path"]).parent.rglob("*"))
            licences = [
                it for it in files if it.is_file() and it.name.upper().startswith(LICENCE_NAMES)
            ]
            texts = [it.read_text(errors="replace") for it in licences]
            sections.append("\n\n".join([f"==== {name} ({crate['license']})", *texts]))
    THIRD_PARTY.write_text("\n\n".join(sections))


def build_wheel(scratch: Path, profile: str) -> Path:
    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    maturin = install(scratch / "maturin", *requirements) / "maturin"
    run(maturin, "build", "--profile", profile, "--out", OUTPUT)
    [wheel] = OUTPUT.glob("*.whl")
    return wheel


def build_archive(scratch: Path, wheel: Path, executable: Path) -> Path:
    """The archive holds the wheel's own executable, and takes its version and platform."""
    name, version, _python, _abi, platform = wheel.stem.split("-")
    folder = scratch / f"{name}-{version}-{platform}"
    shutil.copytree(ROOT / "docs", folder / "docs")
    for file in (executable, ROOT / "README.md", ROOT / "LICENSE", ROOT / "NOTICE", THIRD_PARTY):
        shutil.copy(file, folder)
    return Path(shutil.make_archive(str(OUTPUT / folder.name), "gztar", scratch, folder.name))


def run_demo(executable: Path) -> None:
    """Runs it in an empty folder, with no path on which it could find Rust or the checkout."""
    with tempfile.TemporaryDirectory() as folder:
        env = {"PATH": os.devnull, "HOME": folder}
        demo = [str(executable), "demo", "--exit"]
        subprocess.run(demo, cwd=folder, env=env, stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--profile", default="dist", help="Cargo's profile (default: dist)")
    profile = parser.parse_args().profile
    shutil.rmtree(OUTPUT, ignore_errors=True)
    write_third_party_licences()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        wheel = build_wheel(scratch, profile)
        executable = install(scratch / "user", "--no-index", wheel) / "holdgate"
        run_demo(executable)
        archive = build_archive(scratch, wheel, executable)
        run("tar", "-xf", archive, "--strip-components=1", cwd=scratch)
        run_demo(scratch / "holdgate")
    sums = [
        f"{hashlib.sha256(it.read_bytes()).hexdigest()}  {it.name}\n" for it in (wheel, archive)
    ]
    (OUTPUT / "SHA256SUMS").write_text("".join(sums))
    print(f"Both ran the demo:\n{wheel}\n{archive}")


if __name__ == "__main__":
    try:
        main()
    except (subprocess.CalledProcessError, FileNotFoundError) as error:
        sys.exit(f"error: {error}")
