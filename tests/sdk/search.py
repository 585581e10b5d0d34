"""Asks the proxy with each protocol's web search tool, and reports the replies as the vendors' SDKs parsed them.

Usage: search.py URL < calls.json > results.json. tests/proxy/recordings/searches.rs writes the calls and judges the results.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from call import Clients
from google.genai import types

PROMPT = "Search the web."
MESSAGES: list[Any] = [{"role": "user", "content": PROMPT}]
CLAUDE_TOOLS: list[Any] = [{"type": "web_search_20250305", "name": "web_search"}]


def dumped(model: Any) -> Any:
    return model.model_dump(mode="json", by_alias=True, exclude_none=True, warnings=False)


class Searchers:
    """One method for each protocol. Each gives the whole reply, or the events where the SDK does not join them."""

    def __init__(self, url: str) -> None:
        self.sdks = Clients(url)

    def perform(self, call: dict[str, Any]) -> dict[str, Any]:
        try:
            return {"values": getattr(self, call.pop("call"))(**call)}
        except Exception as error:  # noqa: BLE001
            return {"error": repr(error)}

    def chat(self, model: str, stream: bool) -> list[Any]:
        completions = self.sdks.openai.chat.completions
        if not stream:
            return [dumped(completions.create(model=model, messages=MESSAGES, web_search_options={}))]
        chunks = completions.create(model=model, messages=MESSAGES, web_search_options={}, stream=True)
        return [dumped(chunk) for chunk in chunks]

    def messages(self, model: str, stream: bool) -> list[Any]:
        messages = self.sdks.anthropic.messages
        if not stream:
            return [dumped(messages.create(model=model, max_tokens=1024, messages=MESSAGES, tools=CLAUDE_TOOLS))]
        with messages.stream(model=model, max_tokens=1024, messages=MESSAGES, tools=CLAUDE_TOOLS) as events:
            return [dumped(events.get_final_message())]

    def responses(self, model: str, stream: bool) -> list[Any]:
        responses = self.sdks.openai.responses
        tools: list[Any] = [{"type": "web_search"}]
        if not stream:
            return [dumped(responses.create(model=model, input=PROMPT, tools=tools))]
        with responses.stream(model=model, input=PROMPT, tools=tools) as events:
            # The SDK has no final response for an answer that reached its output cap.
            return [dumped(event) for event in events if event.type in ("response.completed", "response.incomplete")]

    def gemini(self, model: str, stream: bool) -> list[Any]:
        models = self.sdks.google.models
        config = types.GenerateContentConfig(tools=[types.Tool(google_search=types.GoogleSearch())])
        if not stream:
            return [dumped(models.generate_content(model=model, contents=PROMPT, config=config))]
        return [dumped(chunk) for chunk in models.generate_content_stream(model=model, contents=PROMPT, config=config)]

    def converse(self, model: str, stream: bool) -> list[Any]:
        request = {
            "modelId": model,
            "messages": [{"role": "user", "content": [{"text": PROMPT}]}],
            "toolConfig": {"tools": [{"systemTool": {"name": "nova_grounding"}}]},
        }
        if not stream:
            return [{"output": self.sdks.bedrock.converse(**request)["output"]}]
        with closing(self.sdks.bedrock.converse_stream(**request)["stream"]) as events:
            return [body for event in events for body in event.values()]

    def invoke(self, model: str, stream: bool) -> list[Any]:
        fields = {"max_tokens": 1024, "messages": MESSAGES, "tools": CLAUDE_TOOLS}
        body = json.dumps({"anthropic_version": "bedrock-2023-05-31", **fields})
        if not stream:
            return [json.load(self.sdks.bedrock.invoke_model(modelId=model, body=body)["body"])]
        with closing(self.sdks.bedrock.invoke_model_with_response_stream(modelId=model, body=body)["body"]) as chunks:
            return [json.loads(chunk["chunk"]["bytes"]) for chunk in chunks]


def main() -> None:
    searchers = Searchers(sys.argv[1])
    with ThreadPoolExecutor(max_workers=4) as pool:
        # Botocore gives some members as bytes.
        json.dump(list(pool.map(searchers.perform, json.load(sys.stdin))), sys.stdout, default=repr)


if __name__ == "__main__":
    main()
