"""Cases of `make agents`: an agent with 300 MCP tools finds one and calls it, on a model with no tool search."""

import json
import sys
from collections.abc import Callable, Sequence
from functools import partial

from coding_agents import AGENTS, Agent
from harness import HERE, Sandbox, expect
from standin.exchange import Call, Prompt, Reply, require
from standin.server import StandIn, Visit

SERVER = str(HERE / "apps/many_tools.py")
TOOL = "count_refund"
TASK = "Count the refunds in the workspace north."
RESULT = f"{TOOL} ran in north"


def mcp_tools(visit: Visit) -> list[str]:
    assert visit.prompt
    return [tool.name for tool in visit.prompt.tools if tool.name.startswith("mcp__records")]


def script(search: Call, prompt: Prompt) -> Reply:
    if not prompt.tools:
        return Reply("A side call's answer")
    if any(RESULT in result.text for turn in prompt.turns for result in turn.results):
        return Reply(RESULT)
    if any(tool.name.endswith(TOOL) for tool in prompt.tools):
        require(len(prompt.current_loop()) <= 2, "the tool's result did not arrive")
        return Reply("Counting.", [Call(TOOL, {"workspace": "north"})])
    require(not prompt.current_loop(), "the tool that was found is not among the tools")
    return Reply("Searching.", [search])


def steps_of(box: Sandbox, agent: Agent, command: Sequence[str], search: Call, **env: str) -> list[Visit]:
    with StandIn(partial(script, search)) as stand_in:
        printed = box.run_against(stand_in, "gemini", agent.model, command, agent.env | env)
    expect(RESULT in printed, "the agent did not print the tool's result")
    return [visit for visit in stand_in.visits if visit.prompt and visit.prompt.tools]


def expect_only_what_was_found(steps: list[Visit]) -> None:
    counts = [len(mcp_tools(step)) for step in steps]
    expect(counts == [0, 1, 1], f"the requests had {counts} MCP tools, not none and then the one that was found")


def claude_code(box: Sandbox) -> None:
    agent, servers = AGENTS["claude-code"], {"mcpServers": {"records": {"command": sys.executable, "args": [SERVER]}}}
    command = ["claude", "-p", TASK, "--mcp-config", json.dumps(servers), "--allowedTools", "mcp__records"]
    search = Call("ToolSearch", {"query": f"select:mcp__records__{TOOL}", "max_results": 1})
    deferred = steps_of(box, agent, command, search)
    expect_only_what_was_found(deferred)
    expect(b"DeferredToolPlaceholder" not in deferred[0].request.raw, "a tool that was never found reached the model")

    with_all = steps_of(box, agent, command, search, ENABLE_TOOL_SEARCH="false")
    expect(len(mcp_tools(with_all[0])) == 300, f"without tool search it sent {len(mcp_tools(with_all[0]))} MCP tools")
    size, full_size = len(deferred[0].request.raw), len(with_all[0].request.raw)
    print(f"The first request has {size:,} bytes, and {full_size:,} with all tools.")
    expect(size < full_size / 5, "the first request is not under a fifth of its size with all tools")


def codex(box: Sandbox) -> None:
    agent = AGENTS["codex-patch"]
    server = f"""
[mcp_servers.records]
command = {json.dumps(sys.executable)}
args = {json.dumps([SERVER])}
required = true
default_tools_approval_mode = "approve"
"""
    (box.home / ".codex").mkdir()
    (box.home / ".codex/config.toml").write_text(agent.settings[".codex/config.toml"] + server)
    search = Call("tool_search", {"query": "count refund", "limit": 1})
    expect_only_what_was_found(steps_of(box, agent, [*agent.command.split(), TASK], search))


CASES: dict[tuple[str, str], Callable[[Sandbox], None]] = {
    ("claude-code", "deferred"): claude_code,
    ("codex-patch", "deferred"): codex,
}
