"""What the stand-in understands of a request and says in reply, whatever the protocol."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]


class Refused(Exception):
    """The real service would answer this request with an error."""


def require(holds: object, reason: str) -> None:
    if not holds:
        raise Refused(reason)


def require_known(keys: Iterable[str], known: str, where: str) -> None:
    unknown = set(keys) - set(known.split())
    require(not unknown, f"{where}: extra inputs are not permitted: {sorted(unknown)}")


def require_match(pattern: str, value: str, what: str) -> None:
    require(re.fullmatch(pattern, value, re.ASCII), f"{what} {value!r} does not match {pattern}")


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    raw: bytes

    def json(self) -> Json:
        body: Json = json.loads(self.raw)
        return body


@dataclass
class Call:
    name: str
    arguments: Json | str
    """A string is the input of a free-form tool."""
    id: str = ""
    namespace: str | None = None


@dataclass
class Tool:
    name: str
    schema: Json | None
    """None for a free-form tool."""
    namespace: str | None = None


@dataclass
class Result:
    call_id: str
    text: str


@dataclass
class Turn:
    from_model: bool
    text: str = ""
    signatures: list[str] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)


@dataclass
class CacheUse:
    """Counted in blocks of the prompt."""

    blocks: list[str]
    read: int
    written: int


@dataclass
class Prompt:
    model: str
    streams: bool
    tools: list[Tool] = field(default_factory=list)
    turns: list[Turn] = field(default_factory=list)
    output_schema: Json | None = None
    reasons: bool = True
    wants_usage: bool = True
    can_search: bool = False
    """The provider's own search is among the tools."""
    cache: CacheUse | None = None

    def turn(self, from_model: bool) -> Turn:
        """The turn that one side's next piece belongs to."""
        if not self.turns or self.turns[-1].from_model != from_model:
            self.turns.append(Turn(from_model))
        return self.turns[-1]

    def current_loop(self) -> list[Turn]:
        """The turns since the user last spoke without answering a call."""
        asked = max(i for i, turn in enumerate(self.turns) if not turn.from_model and not turn.results)
        return self.turns[asked + 1 :]


@dataclass
class Search:
    """One that the provider has run itself, and the page that the reply's text rests on."""

    query: str
    url: str
    title: str


@dataclass
class Reply:
    text: str
    calls: list[Call] = field(default_factory=list)
    serial: int = 0
    reasoning: str = ""
    signature: str = ""
    search: Search | None = None


Script = Callable[[Prompt], Reply]


def halves(text: str) -> list[str]:
    """Streams deliver every string in more than one piece."""
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def named_events(events: Iterable[Json]) -> Iterator[bytes]:
    return (f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events)


def text_of(content: str | list[Json] | None) -> str:
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content or [])
