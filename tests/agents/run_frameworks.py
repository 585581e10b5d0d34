"""`make frameworks`: each framework, on its default settings, runs a tool loop and a structured-output call."""

import json
import sys
from functools import partial

from harness import HERE, TARGET, Sandbox, expect, run_cases
from standin.exchange import Call, Prompt, Reply, require
from standin.server import StandIn

APPS = {
    "openai-agents": [sys.executable, str(HERE / "apps/with_openai_agents.py")],
    "vercel-ai": ["node", str(TARGET / "agents/vercel/with_vercel_ai.mjs")],
    "langchain": [sys.executable, str(HERE / "apps/with_langchain.py")],
}
FORECAST = {"city": "Oslo", "celsius": 4}


def script(prompt: Prompt) -> Reply:
    if "forecast" in prompt.turns[0].text:
        return structured(prompt)
    match [result.text for turn in prompt.turns for result in turn.results]:
        case []:
            return Reply("Finding Ada.", [Call("find_city", {"person": "Ada"})])
        case [city]:
            require("Oslo" in city, f"the first result is {city!r}")
            return Reply("Reading the thermometer.", [Call("read_temperature", {"city": "Oslo"})])
        case results:
            require("4 degrees" in results[1], f"the second result is {results[1]!r}")
            return Reply("It is 4 degrees in Oslo.")


def structured(prompt: Prompt) -> Reply:
    """Answers in JSON only if the schema arrived, as the output format or as a tool."""
    if prompt.output_schema and set(prompt.output_schema["properties"]) == set(FORECAST):
        return Reply(json.dumps(FORECAST))
    tools = [tool for tool in prompt.tools if tool.schema and set(tool.schema["properties"]) == set(FORECAST)]
    require(tools, "the output schema did not arrive")
    return Reply("", [Call(tools[0].name, FORECAST)])


def case(command: list[str], upstream: str, box: Sandbox) -> None:
    with StandIn(script) as stand_in:
        printed = json.loads(box.run_against(stand_in, upstream, "house-model", command, {}))
    expect("It is 4 degrees in Oslo." in printed["answer"], f"the loop ended with {printed['answer']!r}")
    expect(printed["forecast"] == FORECAST, f"the structured output is {printed['forecast']!r}")
    expect(len(stand_in.visits) == 4, f"{len(stand_in.visits)} requests for three steps and one call")


if __name__ == "__main__":
    upstreams = ("invoke", "messages", "gemini")
    run_cases({(app, to): partial(case, command, to) for app, command in APPS.items() for to in upstreams})
