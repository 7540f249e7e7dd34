#!/usr/bin/env python3
"""Export the genai-prices data as a holdgate price catalog.

    pip install -r scripts/requirements.txt
    scripts/export_prices.py [FILE]

The format is described in pricing/src/catalog/format.rs. The same package version always gives
the same bytes, with one model to a line.
"""

import argparse
import json
import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from decimal import ROUND_HALF_UP, Decimal
from importlib.metadata import version
from pathlib import Path

from genai_prices import types
from genai_prices.data import providers

Object = dict[str, object]

FORMAT = 1
SOURCE = "genai-prices"
SCRIPTS = Path(__file__).resolve().parent

TOKEN_RATES = {
    "input_mtok": "input",
    "output_mtok": "output",
    "cache_read_mtok": "cache_read",
    "cache_write_mtok": "cache_write",
    "cache_write_1h_mtok": "cache_write_1h",
    "input_audio_mtok": "input_audio",
    "output_audio_mtok": "output_audio",
}
FEES_PER_THOUSAND = {"web_searches_kcount": "per_web_search", "requests_kcount": "per_call"}
# holdgate bills these as plain output, which is right only where the rates agree.
OTHER_OUTPUT_RATES = ("output_image_mtok", "output_video_mtok", "output_reasoning_mtok")
FREE: Object = {"input": "0", "output": "0"}
MAX_RATE = 10_000
# The conditions by which a reply names its tier, and the names that mean no tier.
TIER_CONDITIONS = ("service_tier", "speed")
BASE_TIERS = ("default", "standard", "auto", "on_demand")
MISSING_URLS = {"together": "https://api.together.ai"}

LOOK_AHEAD = re.compile(r"\^([\w:/-]*)\(\?!((?:[^()]|\([^()]*\))*)\)(.*)")
LITERAL_START = re.compile(r"\^((?:(?:[\w:/-]|\\\W)(?![?*{]))+)")


def has_outer_alternatives(pattern: str) -> bool:
    outer = re.sub(r"\\.|\[(?:\\.|[^\]])*\]", "", pattern)
    while (flatter := re.sub(r"\([^()]*\)", "", outer)) != outer:
        outer = flatter
    return "|" in outer


def regex_matcher(pattern: str) -> Object:
    """Without look-around, and behind a plain prefix so that most names need no regex."""
    if not has_outer_alternatives(pattern):
        if parts := LOOK_AHEAD.fullmatch(pattern):
            start, refused, rest = parts.groups()
            refusal: Object = {"not": regex_matcher(f"^{start}(?:{refused})")}
            return {"all": [regex_matcher(f"^{start}{rest}"), refusal]} if start + rest else refusal
        if (literal := LITERAL_START.match(pattern)) and not has_look_around(pattern):
            prefix: Object = {"starts_with": re.sub(r"\\(.)", r"\1", literal[1])}
            return prefix if literal[0] == pattern else {"all": [prefix, {"regex": pattern}]}
    if has_look_around(pattern):
        raise SystemExit(f"cannot rewrite the look-around in {pattern}; extend regex_matcher")
    return {"regex": pattern}


def has_look_around(pattern: str) -> bool:
    return re.search(r"\(\?<?[=!]", pattern) is not None


def name_matcher(clause: types.MatchLogic) -> Object:
    match clause:
        case types.ClauseEquals(text):
            return {"equals": text.lower()}
        case types.ClauseStartsWith(text):
            return {"starts_with": text.lower()}
        case types.ClauseEndsWith(text):
            return {"ends_with": text.lower()}
        case types.ClauseContains(text):
            return {"contains": text.lower()}
        case types.ClauseRegex(pattern):
            return regex_matcher(pattern)
        case types.ClauseOr(clauses):
            return {"any": [name_matcher(each) for each in clauses]}
        case types.ClauseAnd(clauses):
            return {"all": [name_matcher(each) for each in clauses]}


def url_matcher(provider: types.Provider) -> Object:
    pattern = provider.api_pattern
    matcher = regex_matcher(f"^(?:{pattern})" if has_outer_alternatives(pattern) else f"^{pattern}")
    missing = MISSING_URLS.get(provider.id)
    return {"any": [matcher, {"starts_with": missing}]} if missing else matcher


def decimal_text(amount: Decimal, decimals: int) -> str:
    return f"{amount.quantize(Decimal(10) ** -decimals, ROUND_HALF_UP).normalize():f}"


def amounts_at(prices: types.ModelPrice, input_tokens: int) -> dict[str, Decimal]:
    amounts = {}
    for key, price in vars(prices).items():
        if isinstance(price, types.TieredPrices):
            passed = [tier.price for tier in price.tiers if input_tokens > tier.start]
            amounts[key] = [price.base, *passed][-1]
        elif price is not None:
            amounts[key] = price
    return amounts


def flat_table(amounts: dict[str, Decimal]) -> Object:
    """Empty where the cost of tokens cannot be told, which holdgate records as unknown."""
    rates = {ours: amounts[key] for key, ours in TOKEN_RATES.items() if key in amounts}
    if any(amounts[key] != rates.get("output") for key in OTHER_OUTPUT_RATES if key in amounts):
        rates.pop("output", None)
    table: Object = {key: decimal_text(rate, 6) for key, rate in rates.items()}
    if amounts.keys() == {"requests_kcount"}:
        table = dict(FREE)
    # Dropping only the rate at fault would bill its tokens at a fallback rate.
    if not table or any(rate > MAX_RATE for rate in rates.values()):
        return {}
    for key, ours in FEES_PER_THOUSAND.items():
        if key in amounts:
            table[ours] = decimal_text(amounts[key] / 1000, 12)
    return table


def context_table(prices: types.ModelPrice) -> Object:
    tiered = [price for price in vars(prices).values() if isinstance(price, types.TieredPrices)]
    thresholds = sorted({tier.start for price in tiered for tier in price.tiers})
    table = flat_table(amounts_at(prices, 0))
    if table and thresholds:
        table["long_context"] = [
            {"above": above, "prices": flat_table(amounts_at(prices, above + 1))}
            for above in thresholds
        ]
    return table


def price_at(model: types.ModelInfo, at: datetime) -> Object | None:
    standard = model.get_prices(at)
    if not amounts_at(standard, 0):
        return FREE if model.id.endswith(":free") else None
    tiers = {
        name: context_table(model.get_prices(at, variant.when))
        for variant in model.price_variants or ()
        if len(variant.when) == 1 and (not variant.constraint or variant.constraint.active(at))
        for condition, name in variant.when.items()
        if condition in TIER_CONDITIONS and name not in BASE_TIERS
    }
    table = context_table(standard)
    if table and tiers:
        table["tiers"] = dict(sorted(tiers.items()))
    return table or None


def turning_points(model: types.ModelInfo) -> tuple[list[date], list[time]]:
    """The days, and the times within any day, at which the model's price can change."""
    days, times = {date.min}, {time.min}
    constraints = [variant.constraint for variant in model.price_variants or ()]
    if isinstance(model.prices, list):
        constraints += [price.constraint for price in model.prices]
    for constraint in constraints:
        if isinstance(constraint, types.StartDateConstraint):
            days.add(constraint.start_date)
        elif constraint:
            for edge in (constraint.start_time, constraint.end_time):
                moment = datetime.combine(date(2000, 1, 1), edge, edge.tzinfo or UTC)
                times.add(moment.astimezone(UTC).time())
    return sorted(days), sorted(times)


def changes(model: types.ModelInfo) -> list[Object]:
    """Every change of price in order, the first being the price from the beginning of time."""
    days, times = turning_points(model)
    found: list[Object] = []
    previous = None
    for day in days:
        prices = [price_at(model, datetime.combine(day, start, UTC)) for start in times]
        if prices == previous:
            continue
        previous = prices
        since: Object = {"since": f"{day}T00:00:00Z"} if found else {}
        found.append({**since, "price": prices[0]})
        for start, end, price in zip(times, [*times[1:], time.max], prices, strict=True):
            if price != prices[0]:
                found.append({**since, "hours": [str(start), str(end)], "price": price})
    return found


def model_entry(model: types.ModelInfo) -> Object:
    """A model with no price keeps its entry, or its name would match a later, different model."""
    entry: Object = {"id": model.id}
    if (matcher := name_matcher(model.match)) != {"equals": model.id.lower()}:
        entry["match"] = matcher
    first, *later = changes(model)
    if first["price"]:
        entry["price"] = first["price"]
    if later:
        entry["changes"] = later
    return entry


def compact(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def ending_in_list(head: Object, key: str, lines: Iterable[str]) -> str:
    return f'{compact(head)[:-1]},"{key}":[\n' + ",\n".join(lines) + "\n]}"


def provider_text(provider: types.Provider) -> str:
    head: Object = {"id": provider.id, "url": url_matcher(provider)}
    if provider.fallback_model_providers:
        head["borrows_from"] = provider.fallback_model_providers
    return ending_in_list(head, "models", (compact(model_entry(each)) for each in provider.models))


def main() -> None:
    parser = argparse.ArgumentParser(description=f"Export {SOURCE} as a holdgate price catalog.")
    default = SCRIPTS.parent / "pricing" / "catalog.json"
    parser.add_argument("file", nargs="?", type=Path, default=default)
    file: Path = parser.parse_args().file

    installed = version(SOURCE)
    if f"{SOURCE}=={installed}" not in (SCRIPTS / "requirements.txt").read_text().split():
        raise SystemExit(f"{SOURCE} {installed} is not the version in scripts/requirements.txt")
    source = {"name": SOURCE, "version": installed, "licence": "MIT"}
    head: Object = {"format": FORMAT, "source": source}
    text = ending_in_list(head, "providers", map(provider_text, providers))
    file.write_text(text + "\n", encoding="utf-8", newline="\n")
    models = sum(len(provider.models) for provider in providers)
    print(f"{file}: {len(providers)} providers, {models} models")


if __name__ == "__main__":
    main()
