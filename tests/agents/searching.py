"""The cases of `make agents` in which an agent searches the web, and answers with what only the search knew."""

import json
import re
import secrets
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

from coding_agents import AGENTS
from harness import CONFIG, UPSTREAMS, Sandbox, expect
from standin.exchange import Call, Prompt, Reply, Search, require
from standin.server import StandIn

QUERY = "harbour code today"
LINK = "https://harbour.test/code"
PREAMBLE = "Looking it up."
QUESTION = "What is the code? My diary says so."
CODE = r"code is (\w{12})"
# Claude Code and Gemini CLI have a tool of their own, which makes a request with nothing but the provider's search.
OWN_TOOLS = {"claude-code": "WebSearch", "gemini-cli": "google_web_search"}
OPTIONS = {"claude-code": ["--allowedTools=WebSearch"], "gemini-cli": [], "codex": ["--json"]}


@dataclass
class Web:
    """One page, whose code no model can guess."""

    code: str = field(default_factory=lambda: secrets.token_hex(6))
    queries: list[str] = field(default_factory=list)
    before_answering: Callable[[], None] = lambda: None

    def search(self, query: str) -> str:
        self.queries.append(query)
        self.before_answering()
        return f"The code is {self.code}."


def serve_searxng(web: Web) -> HTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            fields = parse_qs(urlsplit(self.path).query)
            page = {"url": LINK, "title": "Harbour", "content": web.search(fields["q"][0])}
            self.send_response(200 if fields["format"] == ["json"] else 403)
            self.end_headers()
            self.wfile.write(json.dumps({"results": [page]}).encode())

        def log_message(self, format: str, *args: object) -> None:
            pass

    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server


def script(name: str, web: Web, box: Sandbox, prompt: Prompt) -> Reply:
    tools, steps = {tool.name for tool in prompt.tools}, prompt.current_loop()
    # Claude Code keeps its search among the deferred tools.
    if name == "claude-code" and "ToolSearch" in tools:
        if not steps:
            return Reply("Loading it.", [Call("ToolSearch", {"query": "select:WebSearch", "max_results": 1})])
        steps = steps[2:]
    if steps and name == "codex" and len(steps) == 2 and not prompt.can_search:
        # A search beside a call of the agent's own, so that the next request has to bring both rounds back.
        return Reply("Once more.", [Call("web_search", {"query": QUERY}), AGENTS[name].read(box.project / "a.txt")])
    if steps and prompt.can_search:
        return Reply(f"Found: the {found_in(steps[0].text)}.")
    if steps:
        result = steps[1].results[0].text
        require(LINK in result, f"the result has no source: {result[:500]!r}")
        return Reply(f"Found: the {found_in(result)}.")
    if prompt.can_search:
        calls = [AGENTS[name].read(box.project / "a.txt")] if tools else []
        return Reply(web.search(prompt.turns[-1].text), calls, search=Search(QUERY, LINK, "Harbour"))
    if not tools:
        return Reply("A side call's answer")
    return Reply(PREAMBLE, [Call(OWN_TOOLS.get(name, "web_search"), {"query": QUERY})])


def found_in(text: str) -> str:
    found = re.search(CODE, text)
    require(found, f"what the search found is missing from {text[:500]!r}")
    assert found
    return found[0]


def run(name: str, upstream: str, web: Web, box: Sandbox, table: str = "", options: tuple[str, ...] = ()) -> StandIn:
    agent = AGENTS[name]
    agent.install_settings(box.home)
    (box.project / "a.txt").write_text("alpha\n")
    program, *arguments = agent.command.split()
    command = [program, *arguments, QUESTION, *OPTIONS[name]]
    with StandIn(partial(script, name, web, box)) as stand_in:
        config = box.root / "tolmach.toml"
        config.write_text(CONFIG.format(url=stand_in.url, name=agent.model, target=UPSTREAMS[upstream]) + table)
        with box.watching(stand_in, upstream):
            printed, summary = box.run(config, agent.model, command, agent.env, options)
    expect("(0 failed)" in summary, f"a request failed: {summary}")
    expect(f"Found: the code is {web.code}" in printed, f"the answer lacks the code: {printed[-600:]}")
    expect(name != "codex" or '"web_search"' in printed, "Codex showed no search")
    return stand_in


def own_search(name: str, upstream: str, box: Sandbox) -> None:
    run(name, upstream, Web(), box)


def search_for_bedrock(name: str, uses_searxng: bool, box: Sandbox) -> None:
    web, seen_in_time = Web(), []
    if name == "codex":
        web.before_answering = lambda: seen_in_time.append(has_saved(box, PREAMBLE))
    if uses_searxng:
        with serve_searxng(web) as searxng:
            stand_in = run(name, "invoke", web, box, f'[search]\nsearxng = "http://127.0.0.1:{searxng.server_port}"')
            searxng.shutdown()
    else:
        stand_in = run(name, "invoke", web, box, options=("--search", UPSTREAMS["gemini"]))

    expect(all(seen_in_time), "the text before the search did not reach the agent while the search ran")
    expect(web.queries and all(query.endswith(QUERY) for query in web.queries), f"it searched for {web.queries}")
    elsewhere = [visit.request for visit in stand_in.visits if not visit.request.path.startswith("/model/")]
    expect(all(b"diary" not in request.raw for request in elsewhere), "the prompt went to the search target")
    rounds = [it.prompt for it in stand_in.visits if it.prompt and "web_search" in {t.name for t in it.prompt.tools}]
    expect(len(rounds) == (3 if name == "codex" else 1), f"the model was offered the search {len(rounds)} times")


def has_saved(box: Sandbox, text: str) -> bool:
    """Waits for Codex to add a text to its record of the session, which it does once it has all of it."""
    deadline = time.monotonic() + 30
    while not any(text in path.read_text() for path in box.home.glob(".codex/sessions/**/*.jsonl")):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def cases() -> dict[tuple[str, str], Callable[[Sandbox], None]]:
    found: dict[tuple[str, str], Callable[[Sandbox], None]] = {}
    for name in OPTIONS:
        for upstream in ("messages", "gemini", "responses"):
            found[name, f"search-{upstream}"] = partial(own_search, name, upstream)
        found[name, "search-bedrock"] = partial(search_for_bedrock, name, False)
        found[name, "search-searxng"] = partial(search_for_bedrock, name, True)
    return found
