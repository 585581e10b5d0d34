"""Claude's prompt cache: a marker stores the prompt up to its block, and finds one stored shortly before it."""

import json
import re
from collections.abc import Iterator

from .exchange import CacheUse, Json, require

LOOK_BACK = 20
SETTINGS = "settings"


class PromptCache:
    def __init__(self) -> None:
        self.stored: set[tuple[str, ...]] = set()

    def use(self, raw: bytes) -> CacheUse:
        blocks: list[str] = []
        markers: dict[int, str] = {}
        body = parse_as_spelled(raw)
        for place, block in blocks_in_order(body):
            marker = block.pop("cache_control", None)
            blocks.append(f"{place}: {json.dumps(block, ensure_ascii=False)}")
            if marker:
                require(block.get("type") != "thinking", "a cache marker on a thinking block")
                markers[len(blocks)] = marker.get("ttl", "5m")
        if automatic := body.get("cache_control"):
            markers[len(blocks)] = automatic.get("ttl", "5m")
        require(len(markers) <= 4, "more than four cache markers")
        require(list(markers.values()) == sorted(markers.values()), "a 1h cache marker after a 5m one")

        in_reach = {end for marker in markers for end in range(max(marker - LOOK_BACK, 1), marker + 1)}
        read = max((end for end in in_reach if tuple(blocks[:end]) in self.stored), default=0)
        self.stored.update(tuple(blocks[:marker]) for marker in markers)
        return CacheUse(blocks, read, written=max(markers, default=0) - read)


def parse_as_spelled(raw: bytes) -> Json:
    """Keeps escapes, numbers and key order as they were written, so that equal blocks were equal bytes."""
    text = re.sub(r"\\(.)", lambda escape: f"␛{ord(escape[1])};", raw.decode())
    body: Json = json.loads(text, parse_float=str)
    return body


def blocks_in_order(body: Json) -> Iterator[tuple[str, Json]]:
    for tool in body.get("tools", []):
        # A deferred tool is no part of the prefix: the model reads it where a tool search has found it.
        if tool.get("defer_loading"):
            require("cache_control" not in tool, "a cache marker on a deferred tool")
        else:
            yield "tool", tool
    for block in as_blocks(body.get("system", [])):
        yield "system", block
    # A change to either of these voids the cached messages.
    yield SETTINGS, {key: body.get(key) for key in ("thinking", "tool_choice")}
    for index, message in enumerate(body["messages"]):
        for block in as_blocks(message["content"]):
            yield f"{message['role']} {index}", block


def as_blocks(content: str | list[Json]) -> list[Json]:
    """A string is short for one text block, which it has to become in order to take a marker."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
