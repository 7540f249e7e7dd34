"""The servers that tests ask for by name."""

import os
from collections.abc import Iterator
from pathlib import Path

import pytest
from playwright.sync_api import Browser

pytest.register_assert_rewrite("clients", "harness", "vendors")

from harness.browser import start_chromium
from harness.cluster import Cluster, start_cluster
from harness.gateway import Gateway, config_for, start_gateway
from harness.postgres import Postgres, start_postgres
from harness.providers import Llama, Mock, Provider, start_llama, start_mock


def pytest_configure() -> None:
    """Keeps the developer's own keys, URLs and proxies from the SDKs, and their tracing off."""
    theirs = ("OPENAI_", "ANTHROPIC_", "LANGCHAIN_", "LANGSMITH_", "OTEL_", "LLAMA_ARG_", "PG")
    for name in list(os.environ):
        if name.startswith(theirs) or name.upper().endswith("_PROXY"):
            del os.environ[name]
    os.environ.update(
        LANGSMITH_TRACING="false", OPENAI_AGENTS_DISABLE_TRACING="1", OTEL_SDK_DISABLED="true"
    )


@pytest.fixture
def mock(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Mock]:
    with start_mock(tmp_path_factory.mktemp("mock")) as server:
        yield server


@pytest.fixture(scope="session")
def llama(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Llama]:
    with start_llama(tmp_path_factory.mktemp("llama"), "smollm2-135m") as server:
        yield server


@pytest.fixture(scope="session")
def larger_llama(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Llama]:
    with start_llama(tmp_path_factory.mktemp("llama"), "smollm2-360m") as server:
        yield server


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with start_chromium() as running:
        yield running


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    """Tests that stop it start it again."""
    with start_postgres() as server:
        yield server


@pytest.fixture
def cluster(postgres: Postgres, mock: Mock, tmp_path: Path) -> Iterator[Cluster]:
    """With a new database, and no replica yet."""
    with start_cluster(tmp_path, postgres, mock) as made:
        yield made


@pytest.fixture(params=["mock", "llama"])
def provider(request: pytest.FixtureRequest) -> Provider:
    """Each in turn, unless the test names one."""
    server: Provider = request.getfixturevalue(request.param)
    return server


@pytest.fixture
def gateway(provider: Provider, tmp_path: Path) -> Iterator[Gateway]:
    """With the route `main` to `provider`."""
    with start_gateway(tmp_path, config_for(main=provider)) as running:
        yield running
