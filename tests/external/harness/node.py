"""Runs JavaScript against the packages in the cache."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from harness.process import output_of, required_path


def run_node(source: str, *arguments: str, env: Mapping[str, str] | None = None) -> str:
    # An ES module finds packages only in the folders above it.
    with TemporaryDirectory() as folder:
        packages = required_path("HOLDGATE_TEST_CACHE") / "node" / "node_modules"
        Path(folder, "node_modules").symlink_to(packages)
        script = Path(folder, "script.mjs")
        script.write_text(source)
        return output_of("node", script, *arguments, env=env)
