"""The examples of docs/clients.md, and a gateway on that page's own file."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness.gateway import CLIENT_KEY, PROVIDER_KEY, Gateway, start_gateway
from harness.process import REPOSITORY
from harness.tokens import Json

DOCUMENTED_ORIGIN = "http://127.0.0.1:4000"
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)

_OPENING, *_SECTIONS = (REPOSITORY / "docs" / "clients.md").read_text().split("\n## ")
# The language and the code of each block, by the heading of its section.
EXAMPLES: dict[str, list[tuple[str, str]]] = {
    section.partition("\n")[0]: BLOCK.findall(section) for section in _SECTIONS
}


def aimed_at(gateway: Gateway, code: str) -> str:
    assert DOCUMENTED_ORIGIN in code, "an example without holdgate's URL would call a real provider"
    return code.replace(DOCUMENTED_ORIGIN, gateway.base_url.removesuffix("/v1"))


@contextmanager
def documented_gateway(folder: Path, base_url: str, **more: Json) -> Iterator[Gateway]:
    """Every provider is at `base_url`. `more` adds to the file's tables."""
    config = tomllib.loads(BLOCK.findall(_OPENING)[0][1])
    keys = {"SUPPORT_APP_KEY": CLIENT_KEY}
    for table in config["providers"].values():
        table["base_url"] = base_url
        keys[table["api_key_env"]] = PROVIDER_KEY
    for name, tables in more.items():
        config[name] = config.get(name, {}) | tables
    with start_gateway(folder, config, keys) as gateway:
        yield gateway
