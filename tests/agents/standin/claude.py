"""The Messages protocol, at Anthropic and inside Bedrock's InvokeModel."""

import base64
import json
from collections.abc import Iterator
from urllib.parse import unquote

from . import aws
from .claude_cache import PromptCache, as_blocks
from .claude_rules import check_bedrock_body, check_body, is_search, thinks
from .exchange import Call, Json, Prompt, Reply, Request, Result, Search, Tool, halves, named_events, require, text_of
from .form import API_KEY, Form

ENCRYPTED = base64.b64encode(b"Only Anthropic can read this page.").decode()


class Messages(Form):
    path = r"/v1/messages(\?beta=true)?"

    def __init__(self) -> None:
        self.cache = PromptCache()

    def authenticate(self, request: Request) -> None:
        key = request.headers.get("x-api-key") or request.headers.get("authorization", "").removeprefix("Bearer ")
        require(key == API_KEY, "wrong API key")
        require("anthropic-version" in request.headers, "anthropic-version: header is required")

    def read(self, request: Request) -> Prompt:
        body = request.json()
        return self.read_body(request, body, Prompt(body["model"], body.get("stream", False)))

    def read_body(self, request: Request, body: Json, prompt: Prompt) -> Prompt:
        check_body(prompt.model, body)
        if "block_binding" in body.get("thinking", {}):
            betas = body.get("anthropic_beta") or request.headers.get("anthropic-beta", "")
            require("thinking-binding-controls-2026-08-01" in betas, "block_binding needs its beta flag")
        prompt.reasons = thinks(prompt.model, body)
        prompt.cache = self.cache.use(request.raw)
        prompt.tools = [
            Tool(tool["name"], tool["input_schema"]) for tool in body.get("tools", []) if not is_search(tool)
        ]
        prompt.can_search = any(map(is_search, body.get("tools", [])))
        prompt.output_schema = body.get("output_config", {}).get("format", {}).get("schema")
        for message in body["messages"]:
            turn = prompt.turn(message["role"] == "assistant")
            for block in as_blocks(message["content"]):
                match block["type"]:
                    case "text":
                        turn.text += block["text"]
                    case "thinking":
                        require(not turn.text and not turn.calls, "the thinking block was moved")
                        turn.signatures.append(block["thinking"] + block["signature"])
                    case "redacted_thinking":
                        turn.signatures.append(block["data"])
                    case "tool_use":
                        turn.calls.append(Call(block["name"], block["input"], block["id"]))
                    case "web_search_tool_result":
                        pages = block["content"]
                        require(all(page["encrypted_content"] == ENCRYPTED for page in pages), "not our own results")
                    case "tool_result":
                        require(not turn.text, "tool_result blocks must come first in their turn")
                        turn.results.append(Result(block["tool_use_id"], text_of(block.get("content"))))
        return prompt

    def proof(self, reply: Reply) -> str:
        return reply.reasoning + reply.signature

    def whole(self, prompt: Prompt, reply: Reply) -> Json:
        content: list[Json] = []
        if reply.reasoning:
            content.append({"type": "thinking", "thinking": reply.reasoning, "signature": reply.signature})
        if reply.search:
            content += searched(reply.search, reply)
        elif reply.text:
            content.append({"type": "text", "text": reply.text})
        content += [
            {"type": "tool_use", "id": f"toolu_{call.id}", "name": call.name, "input": call.arguments}
            for call in reply.calls
        ]
        return {
            "id": f"msg_{reply.serial:024}",
            "type": "message",
            "role": "assistant",
            "model": prompt.model,
            "content": content,
            "stop_reason": "tool_use" if reply.calls else "end_turn",
            "stop_sequence": None,
            "usage": usage(prompt),
        }

    def stream(self, prompt: Prompt, reply: Reply) -> Iterator[bytes]:
        return named_events(events(self.whole(prompt, reply)))

    def error(self, message: str) -> Json:
        return {"type": "error", "error": {"type": "invalid_request_error", "message": message}}


class Invoke(Messages):
    path = r"/model/[^/]+/invoke(-with-response-stream)?"
    stream_type = aws.EVENT_STREAM

    def authenticate(self, request: Request) -> None:
        aws.check_signature(request, "bedrock")

    def read(self, request: Request) -> Prompt:
        body = request.json()
        check_bedrock_body(body)
        model = unquote(request.path.split("/")[2])
        return self.read_body(request, body, Prompt(model, request.path.endswith("stream")))

    def stream(self, prompt: Prompt, reply: Reply) -> Iterator[bytes]:
        for event in events(self.whole(prompt, reply)):
            yield aws.frame("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()})

    def error(self, message: str) -> Json:
        return {"message": message}


def searched(search: Search, reply: Reply) -> list[Json]:
    call, page = f"srvtoolu_{reply.serial:024}", {"url": search.url, "title": search.title}
    result = {"type": "web_search_result", "encrypted_content": ENCRYPTED, "page_age": None} | page
    citation = {"type": "web_search_result_location", "cited_text": reply.text, "encrypted_index": ENCRYPTED} | page
    return [
        {"type": "server_tool_use", "id": call, "name": "web_search", "input": {"query": search.query}},
        {"type": "web_search_tool_result", "tool_use_id": call, "content": [result]},
        {"type": "text", "text": reply.text, "citations": [citation]},
    ]


def usage(prompt: Prompt) -> Json:
    assert prompt.cache
    sizes = [len(block) // 4 for block in prompt.cache.blocks]
    read, cached = prompt.cache.read, prompt.cache.read + prompt.cache.written
    return {
        "input_tokens": 3 + sum(sizes[cached:]),
        "cache_read_input_tokens": sum(sizes[:read]),
        "cache_creation_input_tokens": sum(sizes[read:cached]),
        "output_tokens": 50,
    }


def events(message: Json) -> Iterator[Json]:
    opening = {"content": [], "stop_reason": None, "usage": message["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    for index, block in enumerate(message["content"]):
        empty, deltas = in_pieces(block)
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": {"output_tokens": message["usage"]["output_tokens"]}}
    yield {"type": "message_stop"}


def in_pieces(block: Json) -> tuple[Json, list[Json]]:
    match block["type"]:
        case "thinking":
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in halves(block["thinking"])]
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
            return {"thinking": "", "signature": ""}, deltas
        case "text":
            deltas = [{"type": "citations_delta", "citation": citation} for citation in block.get("citations", [])]
            empty: Json = {"text": "", "citations": []} if deltas else {"text": ""}
            return empty, deltas + [{"type": "text_delta", "text": piece} for piece in halves(block["text"])]
        case "web_search_tool_result":
            return {}, []
        case _:
            pieces = halves(json.dumps(block["input"]))
            return {"input": {}}, [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
