"""`make agents`: each real coding agent changes a file through Tolmach, against each upstream form."""

import base64
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import deferred_tools
import searching
from coding_agents import AGENTS, Agent
from harness import RESPONSES_ONLY, UPSTREAMS, Sandbox, expect, run_cases
from standin.exchange import CacheUse, Call, Json, Prompt, Reply, Turn, require
from standin.gemini import NO_SIGNATURE
from standin.model import REASONING
from standin.server import StandIn, Visit
from standin.vertex import MODEL_TURN

WORDS = ["alpha", "bravo", "charlie", "delta", "echo"]
OTHER_WORD = "zulu"
ANSWER = "The word is changed."
NOTE = "A hook saw that call."
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@dataclass
class Conversation:
    """Each task moves a.txt on to the next word."""

    agent: Agent
    box: Sandbox
    tasks_done: int = 0

    def __post_init__(self) -> None:
        self.edited, self.other = self.box.project / "a.txt", self.box.project / "b.txt"
        self.edited.write_text(f"{WORDS[0]}\n")
        self.agent.install_settings(self.box.home)

    def script(self, prompt: Prompt) -> Reply:
        """Reads two files in parallel, edits one, answers."""
        if not prompt.tools:
            return Reply("A side call's answer")
        old, new = WORDS[self.tasks_done : self.tasks_done + 2]
        answers = [turn for turn in prompt.turns if turn.from_model and ANSWER in turn.text]
        require(len(answers) == self.tasks_done, "an earlier answer is missing from the history")
        match prompt.current_loop():
            case []:
                return Reply("Reading both.", [self.agent.read(self.edited), self.agent.read(self.other)])
            case [reads, contents]:
                require_results(reads, contents, [old, f"{OTHER_WORD}{self.tasks_done}"])
                return Reply("Editing.", [self.agent.edit(self.edited, old, new)])
            case _:
                return Reply(ANSWER)

    def do_task(self, stand_in: StandIn, upstream: str) -> list[Visit]:
        old, new = WORDS[self.tasks_done : self.tasks_done + 2]
        # Claude Code does not show a file again unless it has changed.
        self.other.write_text(f"{OTHER_WORD}{self.tasks_done}\n")
        command = (self.agent.resume if self.tasks_done else self.agent.command).split()
        command.append(f"Read a.txt and b.txt, then change {old} to {new} in a.txt.")
        earlier = len(stand_in.visits)
        printed = self.box.run_against(stand_in, upstream, self.agent.model, command, self.agent.env)

        expect(self.edited.read_text() == f"{new}\n", f"a.txt holds {self.edited.read_text()!r}, not {new}")
        expect(ANSWER in printed, "the agent did not print the answer")
        for name, text in self.agent.settings.items():
            expect((self.box.home / name).read_text() == text, f"the user's {name} was changed")
        steps = [visit for visit in stand_in.visits[earlier:] if visit.prompt and visit.prompt.tools]
        expect(len(steps) == 3, f"{len(steps)} requests for three steps")
        expect(all(step.prompt and step.prompt.streams for step in steps), "a step was not streamed")
        check_caching([step.prompt.cache for step in steps if step.prompt and step.prompt.cache])
        self.tasks_done += 1
        return steps


def require_results(calls: Turn, results: Turn, words: list[str]) -> None:
    texts = {result.call_id: result.text for result in results.results}
    for call, word in zip(calls.calls, words, strict=True):
        require(word in texts[call.id], f"the result of {call.id} lacks {word!r}: {texts[call.id][:300]!r}")


def check_caching(uses: list[CacheUse]) -> None:
    for use in uses:
        expect(use.read + use.written == len(use.blocks), "the last block has no cache marker")
    for before, after in pairwise(uses):
        for then, now in zip(before.blocks, after.blocks, strict=False):
            expect(then == now, f"the prefix changed from {then[:200]} to {now[:200]}")
        expect(after.read == len(before.blocks), "a turn did not read all that the turn before wrote to the cache")


def check_strictness(stand_in: StandIn, last: Visit) -> None:
    """A pass means little unless the stand-in refuses the same request once it is damaged."""
    assert last.prompt
    text, tool, call = last.request.raw.decode(), last.prompt.tools[0].name, last.prompt.turns[-2].calls[0].id
    damaged = {
        "a bad tool name": text.replace(f'"{tool}"', f'"{tool} !"'),
        "a bad schema": text.replace('"type":"string"', '"type":"word"'),
    }
    # Gemini's calls have no ids.
    if f'"{call}"' in text:
        damaged["a bad call id"] = text.replace(f'"{call}"', f'"{"! " * 40}"')
        damaged["an unpaired call"] = text.replace(f'"{call}"', '"another"', 1)
    if last.prompt.reasons:
        signature = next(each.reply.signature for each in stand_in.model.issued if each.reply.calls)
        proof = signature if signature in text else REASONING
        damaged["foreign reasoning"] = text.replace(proof, "AAAA")
    if '"thoughtSignature"' in text:
        damaged["lost reasoning"] = re.sub(r'(?<="thoughtSignature":")[^"]+', NO_SIGNATURE, text)
    for damage, body in damaged.items():
        expect(stand_in.refusal_of(replace(last.request, raw=body.encode())), f"the stand-in accepts {damage}")


def check_service_rules(stand_in: StandIn, upstream: str, last: Visit) -> None:
    """The same for the rules that a service adds to its protocol, each of which has to refuse for its own reason."""
    body = last.request.json()
    changes: list[tuple[Json, str]] = []
    match upstream:
        case "vertex":
            contents = body["contents"]
            results = next(each for each in reversed(contents) if "functionResponse" in each["parts"][0])
            mixed = results | {"parts": [*results["parts"], {"text": "Go on."}]}
            changes = [
                ({"contents": [mixed if each is results else each for each in contents]}, MODEL_TURN),
                ({"contents": [*contents, {"role": "model", "parts": [{"text": "Well,"}]}]}, MODEL_TURN),
                ({"generationConfig": {"presencePenalty": 0.5}}, "Penalty"),
                ({"serviceTier": "flex"}, "serviceTier"),
            ]
        case "vertex-claude":
            changes = [({"model": "claude"}, "model"), ({"anthropic_version": "2023-06-01"}, "anthropic_version")]
        case "chat":
            changes = [({"thinking": {"type": "adaptive"}}, "thinking cannot be")]
        case "openai":
            changes = [({"reasoning": {"effort": "minimal"}}, "minimal")]
        case "openai-chat":
            changes = [
                ({"model": "gpt-5.6-terra", "reasoning_effort": None}, "Function tools"),
                ({"model": "gpt-5.5", "reasoning_effort": "low"}, "Function tools"),
                ({"model": "gpt-5.3-codex"}, "not a chat model"),
                ({"model": "gpt-5.5-pro"}, "not a chat model"),
                ({"temperature": 0.5, "reasoning_effort": "low"}, "temperature"),
                ({"max_tokens": 100}, "max_tokens"),
                ({"thinking": {"type": "enabled"}}, "thinking"),
            ]
    for change, reason in changes:
        refusal = stand_in.refusal_of(replace(last.request, raw=json.dumps(body | change).encode()))
        expect(reason in (refusal or ""), f"with other {sorted(change)}, the stand-in says {refusal!r}, not {reason!r}")


def one_upstream(agent: Agent, upstream: str, box: Sandbox) -> None:
    conversation = Conversation(agent, box)
    with StandIn(conversation.script) as stand_in:
        last = conversation.do_task(stand_in, upstream)[-1]
        check_strictness(stand_in, last)
        check_service_rules(stand_in, upstream, last)


def moving(agent: Agent, box: Sandbox) -> None:
    """The model's name stays the same, so the agent sends each vendor whatever the others gave it."""
    conversation = Conversation(agent, box)
    with StandIn(conversation.script) as stand_in:
        for upstream in ("messages", "gemini", "responses", "messages"):
            conversation.do_task(stand_in, upstream)


def auto_mode(box: Sandbox) -> None:
    """Where the provider cannot judge a command, Claude Code has to fall back to asking the model."""

    def script(prompt: Prompt) -> Reply:
        if not prompt.tools:
            return Reply("<severity>1</severity>")
        if prompt.current_loop():
            return Reply(ANSWER)
        return Reply("Running it.", [Call("Bash", {"command": "python3 -c \"open('made', 'w')\""})])

    agent, command = AGENTS["claude-code"], ["claude", "--permission-mode", "auto", "-p", "Make a file."]
    with StandIn(script) as stand_in:
        box.run_against(stand_in, "gemini", agent.model, command, agent.env)
    expect((box.project / "made").exists(), "the command was not run")
    expect(any(visit.prompt and not visit.prompt.tools for visit in stand_in.visits), "the command was not judged")


def mixed_turn(upstream: str, box: Sandbox) -> None:
    """A result holds an image, and a hook's text follows it. Vertex and OpenAI's Chat each take only one layout."""
    agent, image = AGENTS["claude-code"], box.project / "pixel.png"
    image.write_bytes(base64.b64decode(PIXEL))
    said = {"hookSpecificOutput": {"hookEventName": "PostToolUse", "additionalContext": NOTE}}
    hook = {"type": "command", "command": f"echo '{json.dumps(said)}'"}
    (box.home / ".claude").mkdir()
    (box.home / ".claude/settings.json").write_text(json.dumps({"hooks": {"PostToolUse": [{"hooks": [hook]}]}}))

    def script(prompt: Prompt) -> Reply:
        return Reply("Looking.", [agent.read(image)]) if prompt.tools and not prompt.current_loop() else Reply(ANSWER)

    with StandIn(script) as stand_in:
        box.run_against(stand_in, upstream, agent.model, [*agent.command.split(), "Look at pixel.png."], agent.env)
    expect(any(PIXEL.encode() in visit.request.raw for visit in stand_in.visits), "the image did not arrive")
    last_turns = [visit.prompt.turns[-1] for visit in stand_in.visits if visit.prompt]
    expect(any(turn.results and NOTE in turn.text for turn in last_turns), "the hook's text did not follow the result")


def main() -> None:
    cases: dict[tuple[str, str], Callable[[Sandbox], None]] = {}
    for name, agent in AGENTS.items():
        cases |= {(name, upstream): partial(one_upstream, agent, upstream) for upstream in UPSTREAMS}
        cases[name, "moving"] = partial(moving, agent)
    cases["claude-code", "auto-mode"] = auto_mode
    cases |= deferred_tools.CASES
    for upstream in ("vertex", "openai-chat"):
        cases["claude-code", f"{upstream}-mixed"] = partial(mixed_turn, upstream)
    for upstream in RESPONSES_ONLY:
        cases["opencode", upstream] = partial(one_upstream, AGENTS["opencode"], upstream)
    run_cases(cases | searching.cases())


if __name__ == "__main__":
    main()
