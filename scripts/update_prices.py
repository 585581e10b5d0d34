"""Writes src/cost/prices.toml from a LiteLLM wheel.

pip download --no-deps --dest target litellm
python3 scripts/update_prices.py target/litellm-*.whl
"""

import json
import re
import sys
import zipfile
from pathlib import Path
from typing import Any

Entry = dict[str, Any]
Price = dict[str, Any]

# LiteLLM's provider, and ours. Where two name one model, the earlier wins.
SERVICES = {
    "anthropic": "anthropic",
    "openai": "openai",
    "gemini": "gemini",
    "vertex_ai": "vertex",
    "vertex_ai-language-models": "vertex",
    "vertex_ai-anthropic_models": "vertex",
    "vertex_ai-embedding-models": "vertex",
    "bedrock_converse": "bedrock",
    "bedrock": "bedrock",
    "bedrock_mantle": "mantle",
}
RATES = {
    "input": "input_cost_per_token",
    "output": "output_cost_per_token",
    "cache_read": "cache_read_input_token_cost",
    "cache_write": "cache_creation_input_token_cost",
    "cache_write_1h": "cache_creation_input_token_cost_above_1hr",
}
TIERS = ["flex", "priority", "ultrafast"]
# A route, perhaps an AWS region, and the model. Anything longer is a commitment or another product.
NAME = re.compile(r"(?:(?:bedrock|bedrock_mantle|gemini|vertex_ai)/)?((?:[a-z]{2}(?:-[a-z]+)+-\d/)?[^/]+)")


def rates(entry: Entry, suffix: str) -> Price:
    # The longer of OpenAI's two cache lifetimes is 12 hours.
    names = [*RATES.items(), ("cache_write_1h", "cache_creation_input_token_cost_above_12hr")]
    return {ours: round(entry[theirs + suffix] * 1e6, 6) for ours, theirs in names if theirs + suffix in entry}


def completed(given: Price, like: Price) -> Price:
    """A rate that is not given moves with the input's."""
    ratio = given["input"] / like["input"]
    return {name: round(like[name] * ratio, 6) for name in RATES if name in like} | given


def with_long_context(entry: Entry, short: Price, suffix: str, like: Price) -> Price:
    above = {
        tokens: completed({"input": round(long["input"] * short["input"] / like["input"], 6)}, long)
        for tokens, long in like.get("above", {}).items()
    }
    for key in entry:
        if found := re.fullmatch(rf"input_cost_per_token(_above_(\d+)k_tokens{suffix})", key):
            above[f"{found[2]}000"] = completed(rates(entry, found[1]), short)
    return short | ({"above": above} if above else {})


def flattened(price: Price) -> list[float]:
    return [price[name] for name in RATES if name in price] + [
        rate for long in price.get("above", {}).values() for rate in flattened(long)
    ]


def as_factor(tier: Price, standard: Price) -> float | Price:
    """Most tiers are the standard rates times one factor, but for rounding."""
    factor: float = round(tier["input"] / standard["input"], 2)
    ours, theirs = flattened(tier), flattened(standard)
    fits = len(ours) == len(theirs) and all(abs(a - b * factor) <= a / 1000 for a, b in zip(ours, theirs, strict=True))
    return factor if fits else tier


def price_of(name: str, entry: Entry, elsewhere: Price) -> Price:
    """A region's entry often leaves out rates that the model has `elsewhere`."""
    short = completed(rates(entry, ""), elsewhere) if elsewhere else {"input": 0, "output": 0} | rates(entry, "")
    if "claude" in name and "cache_write" in short:
        short.setdefault("cache_write_1h", round(short["input"] * 2, 6))
    standard = with_long_context(entry, short, "", elsewhere)
    tiers = {}
    for tier in TIERS:
        if "input" in (given := rates(entry, f"_{tier}")):
            tiers[tier] = as_factor(with_long_context(entry, completed(given, short), f"_{tier}", standard), standard)
    options = {word: factor for word, factor in entry.get("provider_specific_entry", {}).items() if "claude" in name}
    for key in ["regional_endpoint_uplift_multiplier", "regional_processing_uplift_multiplier_eu"]:
        if key in entry:
            options["regional"] = entry[key]
    return standard | {key: table for key, table in [("tiers", tiers), ("options", options)] if table}


def inline(value: float | Price) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}={inline(item)}" for key, item in value.items()) + "}"
    return f"{value:f}".rstrip("0").rstrip(".")


def main(wheel: Path) -> None:
    entries = json.loads(zipfile.ZipFile(wheel).read("litellm/model_prices_and_context_window_backup.json"))
    chosen: dict[str, Entry] = {}
    for provider, service in SERVICES.items():
        for name, entry in entries.items():
            if (
                entry.get("litellm_provider") == provider
                and entry.get("mode") in ("chat", "responses", "embedding")
                # A zero there often means "unknown", and no model is silently free.
                and entry.get("input_cost_per_token")
                and (found := NAME.fullmatch(name.lower()))
            ):
                chosen.setdefault(f"{service}/{found[1]}", entry)
    usual = {key: price_of(key, entry, {}) for key, entry in chosen.items() if key.count("/") == 1}
    prices = dict(usual)
    for key in chosen.keys() - usual.keys():
        elsewhere = usual.get(re.sub("/.*/", "/", key), {})
        if (price := price_of(key, chosen[key], elsewhere)) != elsewhere:
            prices[key] = price
    header = (
        f"# US dollars for a million tokens, from LiteLLM {wheel.name.split('-')[1]} (see LICENSE-litellm).\n"
        "# Written by scripts/update_prices.py, one line for each service/[region/]model.\n"
    )
    body = "".join(f'"{key}"={inline(prices[key])}\n' for key in sorted(prices))
    (Path(__file__).parent.parent / "src/cost/prices.toml").write_text(header + body)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
