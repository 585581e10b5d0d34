"""The model behind every form: it signs what it says, and holds each later prompt to that."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from jsonschema import Draft202012Validator

from .claude_cache import SETTINGS
from .claude_rules import on_a_budget
from .exchange import Call, Prompt, Refused, Reply, Script, Turn, require
from .form import Form

REASONING = "Privately weighing"


@dataclass
class Issued:
    prompt: Prompt
    reply: Reply


class Model:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.issued: list[Issued] = []

    def check(self, form: Form, prompt: Prompt) -> None:
        check_tools(prompt)
        check_pairs(prompt.turns)
        loop = prompt.current_loop()
        for turn in prompt.turns:
            require(REASONING not in turn.text, "reasoning came back as visible text")
            self.check_reasoning(form, prompt, turn, needed=any(turn is each for each in loop))

    def check_reasoning(self, form: Form, prompt: Prompt, turn: Turn, needed: bool) -> None:
        # Call ids may be rewritten on the way, so a reply is known by the serial number in its text.
        said = [self.issued[int(serial)] for serial in re.findall(r"\(reply (\d+)\)", turn.text) if turn.from_model]
        # For an agent's one-line search, the proxy makes the first call in the model's place.
        is_given = len(prompt.turns) == 3 and [tool.name for tool in prompt.tools] == ["web_search"]
        require(said or is_given or not turn.calls, "the text beside a tool call was lost")
        own = {form.proof(each.reply): each for each in said if each.prompt.model == prompt.model}
        for signature in turn.signatures:
            require(signature in own, "Invalid `signature` in `thinking` block: not this model's, or altered")
            require(keeps_prefix(own[signature].prompt, prompt), "Invalid `signature` in `thinking` block: new prefix")
        if needed and prompt.reasons:
            require(turn.signatures == list(own), "the reasoning of this tool loop did not come back")
        if needed and any(each.reply.reasoning for each in own.values()):
            require(prompt.reasons, "thinking was turned off in the middle of a tool loop")

    def answer(self, prompt: Prompt) -> Reply:
        reply = self.script(prompt)
        serial = reply.serial = len(self.issued)
        reply.calls = [as_offered(replace(call, id=f"{serial}x{n}"), prompt) for n, call in enumerate(reply.calls)]
        # Only prose takes the serial number: a program parses the rest.
        if reply.text[:1].isalpha():
            reply.text += f" (reply {serial})"
        if prompt.reasons:
            reply.reasoning = f'{REASONING} "step" {serial}…\n'
            reply.signature = base64.b64encode(hashlib.shake_128(bytes([serial])).digest(400)).decode()
        self.issued.append(Issued(prompt, reply))
        return reply


def check_tools(prompt: Prompt) -> None:
    names = [(tool.namespace, tool.name) for tool in prompt.tools]
    require(len(names) == len(set(names)), "tool names must be unique")
    for tool in prompt.tools:
        if tool.schema is not None:
            require(tool.schema.get("type") == "object", f"the schema of {tool.name} is not an object")
            check_schema(json.dumps(tool.schema))


@cache
def check_schema(schema: str) -> None:
    Draft202012Validator.check_schema(json.loads(schema))


def check_pairs(turns: list[Turn]) -> None:
    for before, after in pairwise([Turn(True), *turns, Turn(False)]):
        calls = sorted(call.id for call in before.calls)
        require(calls == sorted({result.call_id for result in after.results}), "calls and results do not pair up")
        require(len(calls) == len(after.results), "a call has two results")


def keeps_prefix(then: Prompt, now: Prompt) -> bool:
    """Newer Claude models bind a thinking block to the tools, system prompt and messages before it."""
    if not then.cache or not now.cache or on_a_budget(now.model):
        return True
    before, after = (
        [block for block in use.blocks if not block.startswith(SETTINGS)] for use in (then.cache, now.cache)
    )
    return after[: len(before)] == before


def as_offered(call: Call, prompt: Prompt) -> Call:
    """Calls a tool as a model would: by the name, and in the shape, that reached it."""
    for tool in prompt.tools:
        if tool.name == call.name or tool.name.endswith(f"__{call.name}"):
            arguments = call.arguments
            if tool.schema is not None:
                if isinstance(arguments, str):
                    (only_property,) = tool.schema["properties"]
                    arguments = {only_property: arguments}
                Draft202012Validator(tool.schema).validate(arguments)
            return Call(tool.name, arguments, call.id, tool.namespace)
    raise Refused(f"{call.name} is not among the tools: {[tool.name for tool in prompt.tools]}")
