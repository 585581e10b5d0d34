"""Bedrock's Converse, whose body botocore checks against AWS's own service model."""

import json
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

import botocore.session
from botocore.validate import ParamValidator

from . import aws
from .exchange import Call, Json, Prompt, Reply, Request, Result, Tool, halves, require, require_match, text_of
from .form import Form

SHAPE = botocore.session.get_session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape


class Converse(Form):
    path = r"/model/[^/]+/converse(-stream)?"
    stream_type = aws.EVENT_STREAM

    def authenticate(self, request: Request) -> None:
        aws.check_signature(request, "bedrock")

    def read(self, request: Request) -> Prompt:
        body = request.json()
        prompt = Prompt(unquote(request.path.split("/")[2]), request.path.endswith("stream"))
        assert SHAPE
        report = ParamValidator().validate(body | {"modelId": prompt.model}, SHAPE)
        require(not report.has_errors(), report.generate_report())
        require(b'"cachePoint"' not in request.raw, "this model has no prompt caching")
        roles = [message["role"] for message in body["messages"]]
        require(roles[0] == "user" and all(a != b for a, b in pairwise(roles)), "roles must alternate from user")
        for tool in body.get("toolConfig", {}).get("tools", []):
            require_match(r"[\w-]{1,64}", tool["toolSpec"]["name"], "tool name")
            prompt.tools.append(Tool(tool["toolSpec"]["name"], tool["toolSpec"]["inputSchema"]["json"]))
        for message in body["messages"]:
            turn = prompt.turn(message["role"] == "assistant")
            for block in message["content"]:
                match block:
                    case {"text": text}:
                        require(text.strip(), "a text block is blank")
                        turn.text += text
                    case {"reasoningContent": {"reasoningText": reasoning}}:
                        turn.signatures.append(reasoning["text"] + reasoning.get("signature", ""))
                    case {"toolUse": call}:
                        require(prompt.tools, "toolConfig must be defined when using toolUse blocks")
                        require_match(r"[\w.:-]{1,64}", call["toolUseId"], "toolUseId")
                        turn.calls.append(Call(call["name"], call["input"], call["toolUseId"]))
                    case {"toolResult": result}:
                        turn.results.append(Result(result["toolUseId"], text_of(result["content"])))
        return prompt

    def proof(self, reply: Reply) -> str:
        return reply.reasoning + reply.signature

    def whole(self, prompt: Prompt, reply: Reply) -> Json:
        content: list[Json] = [
            {"reasoningContent": {"reasoningText": {"text": reply.reasoning, "signature": reply.signature}}},
            {"text": reply.text},
            *({"toolUse": named(call) | {"input": call.arguments}} for call in reply.calls),
        ]
        return {"output": {"message": {"role": "assistant", "content": content}}} | stop(reply) | METADATA

    def stream(self, prompt: Prompt, reply: Reply) -> Iterator[bytes]:
        yield aws.frame("messageStart", {"role": "assistant"})
        reasoning = [*({"text": piece} for piece in halves(reply.reasoning)), {"signature": reply.signature}]
        yield from block_frames(0, [{"reasoningContent": piece} for piece in reasoning])
        yield from block_frames(1, [{"text": piece} for piece in halves(reply.text)])
        for index, call in enumerate(reply.calls, 2):
            yield aws.frame("contentBlockStart", {"contentBlockIndex": index, "start": {"toolUse": named(call)}})
            yield from block_frames(index, [{"toolUse": {"input": p}} for p in halves(json.dumps(call.arguments))])
        yield aws.frame("messageStop", stop(reply))
        yield aws.frame("metadata", METADATA)

    def error(self, message: str) -> Json:
        return {"message": message}


METADATA: Json = {"usage": {"inputTokens": 1000, "outputTokens": 50, "totalTokens": 1050}, "metrics": {"latencyMs": 1}}


def named(call: Call) -> Json:
    return {"toolUseId": f"tooluse_{call.id}", "name": call.name}


def stop(reply: Reply) -> Json:
    return {"stopReason": "tool_use" if reply.calls else "end_turn"}


def block_frames(index: int, deltas: list[Json]) -> Iterator[bytes]:
    for delta in deltas:
        yield aws.frame("contentBlockDelta", {"contentBlockIndex": index, "delta": delta})
    yield aws.frame("contentBlockStop", {"contentBlockIndex": index})
