#!/usr/bin/env python3
"""Export the prices of the installed genai-prices package.

    pip install -r scripts/requirements.txt
    scripts/export_prices.py [FILE]

With FILE, it writes the data in genai-prices' own format, which `holdgate prices --update` takes.
Without, it replaces the built-in catalog, pricing/catalog.json. That needs cargo, as the rules of
the conversion are in pricing/src/catalog/genai.rs.
"""

import argparse
import json
import subprocess
from datetime import date, time
from decimal import Decimal
from importlib.metadata import version
from pathlib import Path

from genai_prices.data import providers

SOURCE = "genai-prices"
SCRIPTS = Path(__file__).resolve().parent
CONVERT = "cargo run --quiet --package holdgate-pricing --example convert_prices"


def plain(value: object) -> object:
    """Gives what JSON can hold. A field such as `or_` is named `or` in the published data."""
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, date | time):
        return value.isoformat()
    fields = vars(value).items()
    return {key.rstrip("_"): it for key, it in fields if it is not None and key[0] != "_"}


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Export the prices of {SOURCE}.")
    parser.add_argument("file", nargs="?", type=Path)
    file: Path | None = parser.parse_args().file

    installed = version(SOURCE)
    text = json.dumps({"version": installed, "providers": providers}, default=plain)
    if file:
        file.write_text(text, encoding="utf-8")
    elif f"{SOURCE}=={installed}" in (SCRIPTS / "requirements.txt").read_text().split():
        subprocess.run(CONVERT.split(), input=text, text=True, check=True, cwd=SCRIPTS)
    else:
        raise SystemExit(f"{SOURCE} {installed} is not the version in scripts/requirements.txt")
    models = sum(len(provider.models) for provider in providers)
    print(f"{len(providers)} providers, {models} models")


if __name__ == "__main__":
    main()
