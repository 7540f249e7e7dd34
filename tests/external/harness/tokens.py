"""Token counts, read from each shape they come in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

Json = dict[str, Any]

# USD per million tokens.
PRICES = {"input": "2", "cache_read": "0.5", "output": "8"}


@dataclass(frozen=True)
class Tokens:
    """`input` includes `cached`."""

    input: int = 0
    cached: int = 0
    output: int = 0

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(
            self.input + other.input, self.cached + other.cached, self.output + other.output
        )

    def __sub__(self, other: "Tokens") -> "Tokens":
        return self + Tokens(-other.input, -other.cached, -other.output)

    def uncached(self) -> "Tokens":
        return Tokens(self.input - self.cached, 0, self.output)

    def cost(self, prices: Mapping[str, str] = PRICES) -> Decimal:
        counts = {
            "input": self.input - self.cached,
            "cache_read": self.cached,
            "output": self.output,
        }
        return Decimal(sum(count * Decimal(prices[kind]) for kind, count in counts.items())) / 10**6


def in_ledger(calls: Iterable[Json]) -> Tokens:
    each = (Tokens(c["input_tokens"], c["cache_read_tokens"], c["output_tokens"]) for c in calls)
    return sum(each, Tokens())


def in_usage(usage: Json) -> Tokens:
    """From a reply's `usage`, in the shape of chat, Responses or Messages."""
    if "prompt_tokens" in usage:
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
        return Tokens(usage["prompt_tokens"], cached, usage.get("completion_tokens") or 0)
    if "input_tokens_details" in usage:
        cached = usage["input_tokens_details"]["cached_tokens"]
        return Tokens(usage["input_tokens"], cached, usage["output_tokens"])
    cached = usage["cache_read_input_tokens"]
    return Tokens(usage["input_tokens"] + cached, cached, usage["output_tokens"])
