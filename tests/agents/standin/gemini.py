"""Gemini 3's generateContent, whose body the types of Google's SDK check. Its calls have no ids."""

import base64
import json
from collections.abc import Iterator

from google.genai import types

from .exchange import Call, Json, Prompt, Reply, Request, Result, Tool, halves, require, require_known, require_match
from .form import API_KEY, Form

NO_SIGNATURE = "skip_thought_signature_validator"
PLACEHOLDERS = (NO_SIGNATURE, base64.b64encode(NO_SIGNATURE.encode()).decode())
USAGE = {"promptTokenCount": 1000, "candidatesTokenCount": 20, "thoughtsTokenCount": 30, "totalTokenCount": 1050}


class Gemini(Form):
    path = r"/v1beta/models/[^/:]+:(generateContent|streamGenerateContent\?alt=sse)"

    def authenticate(self, request: Request) -> None:
        require(request.headers.get("x-goog-api-key") == API_KEY, "wrong API key")

    def read(self, request: Request) -> Prompt:
        body = request.json()
        check_body(body)
        model, verb = request.path.rsplit("/", 1)[1].split(":")
        prompt = Prompt(model, verb.startswith("stream"))
        prompt.output_schema = body.get("generationConfig", {}).get("responseJsonSchema")
        for tool in body.get("tools", []):
            require_known(tool, "functionDeclarations googleSearch", "tool")
            prompt.can_search |= "googleSearch" in tool
            for function in tool.get("functionDeclarations", []):
                require_match(r"[A-Za-z_][\w.:-]{0,127}", function["name"], "function name")
                prompt.tools.append(Tool(function["name"], function.get("parametersJsonSchema", {"type": "object"})))
        for content in body["contents"]:
            read_content(content, prompt)
        for content in body["contents"][len(body["contents"]) - len(prompt.current_loop()) :]:
            calls = [part for part in content["parts"] if "functionCall" in part]
            require(not calls or "thoughtSignature" in calls[0], "Function call is missing a thought_signature")
        return prompt

    def whole(self, prompt: Prompt, reply: Reply) -> Json:
        parts: list[Json] = [{"text": reply.reasoning, "thought": True}, {"text": reply.text}, *signed_ending(reply)]
        return chunk(prompt, reply, parts, finishReason="STOP")

    def stream(self, prompt: Prompt, reply: Reply) -> Iterator[bytes]:
        parts: list[Json] = [{"text": reply.reasoning, "thought": True}]
        parts += [{"text": piece} for piece in halves(reply.text)] + signed_ending(reply)
        chunks = [chunk(prompt, reply, [part]) for part in parts]
        chunks.append(chunk(prompt, reply, [{"text": ""}], finishReason="STOP"))
        return (f"data: {json.dumps(each)}\r\n\r\n".encode() for each in chunks)

    def error(self, message: str) -> Json:
        return {"error": {"code": 400, "message": message, "status": "INVALID_ARGUMENT"}}


def check_body(body: Json) -> None:
    require_known(body, "contents systemInstruction tools toolConfig generationConfig safetySettings", "body")
    for content in [*body["contents"], body.get("systemInstruction", {})]:
        types.Content.model_validate_json(json.dumps(content))
    for tool in body.get("tools", []):
        types.Tool.model_validate_json(json.dumps(tool))
    types.ToolConfig.model_validate_json(json.dumps(body.get("toolConfig", {})))
    config = types.GenerationConfig.model_validate_json(json.dumps(body.get("generationConfig", {})))
    require((config.max_output_tokens or 0) <= 65_536, "maxOutputTokens is above 65536")
    if thinking := config.thinking_config:
        require(thinking.thinking_budget is None or not thinking.thinking_level, "a thinking budget beside a level")
    if config.response_json_schema:
        require(config.response_mime_type == "application/json", "a response schema needs its MIME type")


def read_content(content: Json, prompt: Prompt) -> None:
    require(content["role"] in ("user", "model") and content["parts"], "a content needs a role and parts")
    turn = prompt.turn(content["role"] == "model")
    calls_before, results_before, text_before = len(turn.calls), len(turn.results), turn.text
    for part in content["parts"]:
        if part.get("thoughtSignature", NO_SIGNATURE) not in PLACEHOLDERS:
            turn.signatures.append(part["thoughtSignature"])
        # Without ids, a result answers the call of the same name and position.
        match part:
            case {"functionCall": call}:
                require(not calls_before, "parallel calls must share one content")
                turn.calls.append(Call(call["name"], call["args"], f"{call['name']} {len(turn.calls)}"))
            case {"functionResponse": result}:
                require(not results_before, "the results of parallel calls must share one content")
                require(not text_before, "results must come immediately after their calls")
                turn.results.append(Result(f"{result['name']} {len(turn.results)}", json.dumps(result["response"])))
            case {"text": text} if not part.get("thought"):
                turn.text += text


def signed_ending(reply: Reply) -> list[Json]:
    """The signature is on the first call, or else on an empty text part at the end."""
    parts: list[Json] = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply.calls]
    parts = parts or [{"text": ""}]
    parts[0]["thoughtSignature"] = reply.signature
    return parts


def grounding(reply: Reply) -> Json:
    if not reply.search:
        return {}
    support = {"segment": {"endIndex": len(reply.text.encode()), "text": reply.text}, "groundingChunkIndices": [0]}
    metadata = {
        "webSearchQueries": [reply.search.query],
        "groundingChunks": [{"web": {"uri": reply.search.url, "title": reply.search.title}}],
        "groundingSupports": [support],
    }
    return {"groundingMetadata": metadata}


def chunk(prompt: Prompt, reply: Reply, parts: list[Json], **ending: str) -> Json:
    last = ending | grounding(reply) if ending else {}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, "index": 0, **last}],
        "usageMetadata": USAGE,
        "modelVersion": prompt.model,
        "responseId": f"response{reply.serial}",
    }
