"""The servers that stand behind holdgate: the mock provider, and llama.cpp with a real model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from harness.process import PATIENCE_SECONDS, SUITE, required_path, serving
from harness.tokens import Json, Tokens


@dataclass
class Provider(ABC):
    http: httpx.Client
    model: str
    # A word of its reply when it is asked for the capital of France.
    answer: str

    @property
    def base_url(self) -> str:
        return str(self.http.base_url.join("/v1"))

    @abstractmethod
    def counted(self) -> Tokens:
        """The server's own running total for all models, less whatever it read from its cache."""


class Mock(Provider):
    def totals(self) -> Json:
        return dict(self.http.get("/mock/totals").raise_for_status().json())

    def calls(self) -> int:
        return sum(model["calls"] for model in self.totals().values())

    def counted(self) -> Tokens:
        models = self.totals().values()
        each = (Tokens(m["input_tokens"], m["cached_tokens"], m["output_tokens"]) for m in models)
        return sum(each, Tokens()).uncached()

    def last_call(self) -> Json:
        return dict(self.http.get("/mock/last").raise_for_status().json())

    def set_model(self, name: str, **behaviour: float) -> None:
        self.http.put(f"/mock/models/{name}", json=behaviour).raise_for_status()


class Llama(Provider):
    def counted(self) -> Tokens:
        lines = self.http.get("/metrics").raise_for_status().text.splitlines()
        metrics = dict(line.split() for line in lines if line.startswith("llamacpp:"))
        return Tokens(
            input=int(metrics["llamacpp:prompt_tokens_total"]),
            output=int(metrics["llamacpp:tokens_predicted_total"]),
        )


@contextmanager
def start_mock(folder: Path) -> Iterator[Mock]:
    with serving([required_path("HOLDGATE_MOCK_BIN"), "127.0.0.1:0"], folder) as server:
        url = server.announced(r"(http://\S+)/v1", server.stdout)
        with httpx.Client(base_url=url, timeout=PATIENCE_SECONDS) as http:
            yield Mock(http, model="mock-large", answer="right")


@contextmanager
def start_llama(folder: Path, model: str) -> Iterator[Llama]:
    weights = required_path("HOLDGATE_TEST_CACHE") / "models" / f"{model}.gguf"
    options = (
        f"--alias {model} --host 127.0.0.1 --port 0 --metrics --embeddings --pooling mean "
        # One thread and no sampling, so that the same request gets the same reply.
        "--threads 1 --threads-batch 1 --parallel 1 --temp 0 --n-predict 40 --ctx-size 2048 "
        "--cache-ram 0 --flash-attn off --cache-type-k f32 --cache-type-v f32"
    )
    files: list[str | Path] = ["--model", weights]
    files += ["--chat-template-file", SUITE / "chat_template.jinja"]
    one_thread = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with serving(["llama-server", *files, *options.split()], folder, one_thread) as server:
        url = server.announced(r"server is listening on (http://\S+)", server.stderr)
        with httpx.Client(base_url=url, timeout=PATIENCE_SECONDS) as http:
            yield Llama(http, model, answer="Paris")
