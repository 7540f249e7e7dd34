"""The terms that every client's scenarios share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from pydantic import BaseModel

from harness.tokens import Json, Tokens, in_usage

QUESTION = "What is the capital of France?"
SENTENCE_START = "The capital of France is"
TEXTS_TO_EMBED = [QUESTION, "A second text, so that the reply has two vectors."]
TOOL_RESULT = "Arrived."
# What the mock provider says when it reasons.
THOUGHT = "pondering"
# One grey pixel.
PNG_BASE64 = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNoAAAAggCBd81ytgAAAABJRU5ErkJggg=="
)
PNG_URL = f"data:image/png;base64,{PNG_BASE64}"
PLACE_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}


class Place(BaseModel):
    city: str


@dataclass(frozen=True)
class Connection:
    base_url: str
    api_key: str
    model: str
    headers: dict[str, str] = field(default_factory=dict)
    # Further request fields, which is how a test instructs the mock provider.
    extra_body: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Seen:
    """What the application got."""

    answer: str
    # For each call in order; None where the application did not ask for it.
    usage: list[Tokens | None]


def seen(answer: str | None, *usages: BaseModel | None) -> Seen:
    return Seen(answer or "", [in_usage(it.model_dump()) if it else None for it in usages])


Run = Callable[[Connection, bool], Seen]


@dataclass(frozen=True)
class Scenario:
    client: str
    name: str
    stream: bool
    # False for what llama.cpp, or a model this small, cannot do.
    on_llama: bool
    run: Run

    def __call__(self, connection: Connection) -> Seen:
        return self.run(connection, self.stream)

    def __str__(self) -> str:
        return f"{self.client}-{self.name}-{'stream' if self.stream else 'json'}"


@dataclass
class Scenarios:
    client: str
    all: list[Scenario] = field(default_factory=list)

    def add(
        self, name: str = "", streams: tuple[bool, ...] = (False, True), on_llama: bool = True
    ) -> Callable[[Run], Run]:
        def register(run: Run) -> Run:
            for stream in streams:
                self.all.append(Scenario(self.client, name or run.__name__, stream, on_llama, run))
            return run

        return register
