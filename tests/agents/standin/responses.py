"""The Responses protocol as Bedrock's mantle endpoint serves GPT, with nothing stored."""

import json
from collections.abc import Iterator

from . import aws
from .exchange import (
    Call,
    Json,
    Prompt,
    Refused,
    Reply,
    Request,
    Result,
    Tool,
    halves,
    named_events,
    require,
    require_known,
    require_match,
    text_of,
)
from .form import Form

FIELDS = """model input instructions tools tool_choice parallel_tool_calls reasoning store stream include text metadata
    max_output_tokens max_tool_calls prompt_cache_key client_metadata safety_identifier user"""
USAGE = {
    "input_tokens": 1000,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens": 50,
    "output_tokens_details": {"reasoning_tokens": 30},
    "total_tokens": 1050,
}


class Responses(Form):
    path = r"/openai/v1/responses"

    def authenticate(self, request: Request) -> None:
        aws.check_signature(request, "bedrock-mantle")

    def read(self, request: Request) -> Prompt:
        body = request.json()
        require_known(body, FIELDS, "body")
        require(body.get("store") is False, "the conversation would be stored")
        require(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below 16")
        for key in ("prompt_cache_key", "safety_identifier", "user"):
            require(len(body.get(key, "")) <= 64, f"{key} is longer than 64 characters")
        prompt = Prompt(body["model"], body.get("stream", False), list(read_tools(body.get("tools", []))))
        prompt.can_search = any(tool["type"] == "web_search" for tool in body.get("tools", []))
        for item in body["input"]:
            read_item(item, prompt)
        return prompt

    def whole(self, prompt: Prompt, reply: Reply) -> Json:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        text = [{"type": "output_text", "text": reply.text, "annotations": citations(reply)}]
        output: list[Json] = [
            {"type": "reasoning", "id": f"rs_{reply.serial}", "summary": summary, "encrypted_content": reply.signature},
            *search_items(reply),
            {"type": "message", "id": f"msg_{reply.serial}", "role": "assistant", "content": text} | DONE,
            *(call_item(call) for call in reply.calls),
        ]
        identity = {"id": f"resp_{reply.serial}", "object": "response", "created_at": 1, "model": prompt.model}
        return identity | DONE | {"output": output, "usage": USAGE}

    def stream(self, prompt: Prompt, reply: Reply) -> Iterator[bytes]:
        response = self.whole(prompt, reply)
        events: list[Json] = [
            {"type": "created", "response": response | {"status": "in_progress", "output": [], "usage": None}},
            *(e | {"output_index": i} for i, item in enumerate(response["output"]) for e in item_events(item)),
            {"type": "completed", "response": response},
        ]
        return named_events(e | {"type": f"response.{e['type']}", "sequence_number": n} for n, e in enumerate(events))

    def error(self, message: str) -> Json:
        return {"error": {"message": message, "type": "invalid_request_error", "param": None, "code": None}}


DONE: Json = {"status": "completed"}


def read_tools(tools: list[Json], namespace: str | None = None) -> Iterator[Tool]:
    for tool in tools:
        match tool["type"]:
            case "namespace":
                yield from read_tools(tool["tools"], tool["name"])
            case "function" | "custom":
                require_match(r"[\w-]{1,64}", tool["name"], "tool name")
                require(tool["type"] == "custom" or "strict" in tool, "a function without `strict` is made strict")
                yield Tool(tool["name"], tool.get("parameters"), namespace)
            case other:
                require(other in ("web_search", "tool_search", "mcp"), f"unknown tool type {other}")


def read_item(item: Json, prompt: Prompt) -> None:
    match item.get("type", "message"):
        case "message":
            from_model = item["role"] == "assistant"
            for part in [] if isinstance(item["content"], str) else item["content"]:
                require(part["type"].startswith("output_" if from_model else "input_"), "a part of the wrong role")
            prompt.turn(from_model).text += text_of(item["content"])
        case "reasoning":
            require("summary" in item, "a reasoning item needs a summary")
            require(item.get("encrypted_content"), "reasoning items are not persisted when `store` is false")
            prompt.turn(True).signatures.append(item["encrypted_content"])
        case "function_call" | "custom_tool_call":
            require_match(r".{1,64}", item["call_id"], "call_id")
            require_match(r"(fc|ctc).{0,61}", item.get("id", "fc"), "call item id")
            arguments = item["input"] if "input" in item else json.loads(item["arguments"])
            prompt.turn(True).calls.append(Call(item["name"], arguments, item["call_id"]))
        case "function_call_output" | "custom_tool_call_output":
            prompt.turn(False).results.append(Result(item["call_id"], text_of(item["output"])))
        case "web_search_call":
            require_match(r"ws_\w+", item.get("id", "ws_0"), "search item id")
        case "additional_tools":
            prompt.tools += read_tools(item["tools"])
        case other:
            raise Refused(f"unknown item type {other}")


def search_items(reply: Reply) -> list[Json]:
    if not reply.search:
        return []
    action = {"type": "search", "query": reply.search.query}
    return [{"type": "web_search_call", "id": f"ws_{reply.serial}", "action": action} | DONE]


def citations(reply: Reply) -> list[Json]:
    if not reply.search:
        return []
    page = {"url": reply.search.url, "title": reply.search.title}
    return [{"type": "url_citation", "start_index": 0, "end_index": len(reply.text), **page}]


def call_item(call: Call) -> Json:
    item = {"call_id": f"call_{call.id}", "name": call.name} | DONE
    if call.namespace:
        item["namespace"] = call.namespace
    if isinstance(call.arguments, str):
        return item | {"type": "custom_tool_call", "id": f"ctc_{call.id}", "input": call.arguments}
    return item | {"type": "function_call", "id": f"fc_{call.id}", "arguments": json.dumps(call.arguments)}


def item_events(item: Json) -> Iterator[Json]:
    empty: Json
    match item["type"]:
        case "reasoning":
            empty = {"summary": [], "encrypted_content": None}
            inner = part_events(item["summary"][0], "reasoning_summary_part", "reasoning_summary_text", "summary_index")
        case "message":
            empty = {"content": []}
            inner = part_events(item["content"][0], "content_part", "output_text", "content_index")
            place = {"content_index": 0, "annotation_index": 0}
            for annotation in item["content"][0]["annotations"]:
                inner.insert(-2, {"type": "output_text.annotation.added", "annotation": annotation} | place)
        case "web_search_call":
            empty = {"status": "in_progress"}
            inner = [{"type": f"web_search_call.{stage}"} for stage in ("in_progress", "searching", "completed")]
        case "custom_tool_call":
            empty, inner = {"input": ""}, text_events("custom_tool_call_input", "input", item["input"])
        case _:
            empty, inner = {"arguments": ""}, text_events("function_call_arguments", "arguments", item["arguments"])
    yield {"type": "output_item.added", "item": item | empty}
    yield from (event | {"item_id": item["id"]} for event in inner)
    yield {"type": "output_item.done", "item": item}


def part_events(part: Json, part_family: str, text_family: str, index_key: str) -> list[Json]:
    no_citations: Json = {"annotations": []} if "annotations" in part else {}
    events: list[Json] = [
        {"type": f"{part_family}.added", "part": part | {"text": ""} | no_citations},
        *text_events(text_family, "text", part["text"]),
        {"type": f"{part_family}.done", "part": part},
    ]
    return [event | {index_key: 0} for event in events]


def text_events(family: str, key: str, text: str) -> list[Json]:
    deltas = [{"type": f"{family}.delta", "delta": piece} for piece in halves(text)]
    return [*deltas, {"type": f"{family}.done", key: text}]
