"""Makes calls to the proxy with the vendors' SDKs, and reports what a program that used them would see.

Usage: call.py URL < calls.json > results.json. The Rust tests in tests/proxy write the calls and judge the results.
"""

import gc
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from typing import Any

import anthropic
import botocore.session
import openai
from botocore.config import Config
from botocore.exceptions import ClientError
from google import genai
from google.genai import types

KEY = "unused"
TIMEOUT_SECONDS = 60


@dataclass
class Result:
    text: str = ""
    tokens: int | None = None
    vectors: list[list[float]] | None = None
    status: int | None = None
    # The provider's error, as the SDK raised it or, on a Responses stream, delivered it in `response.failed`.
    error: str | None = None
    # Any other exception: the SDK could not read what it got.
    crash: str | None = None


class Clients:
    """One method for each kind of call. Each fills in `result` as it goes, so text read before an error is kept."""

    def __init__(self, url: str) -> None:
        self.openai = openai.OpenAI(base_url=f"{url}/v1", api_key=KEY, max_retries=0, timeout=TIMEOUT_SECONDS)
        self.anthropic = anthropic.Anthropic(base_url=url, api_key=KEY, max_retries=0, timeout=TIMEOUT_SECONDS)
        options = types.HttpOptions(
            base_url=url, timeout=TIMEOUT_SECONDS * 1000, retry_options=types.HttpRetryOptions(attempts=1)
        )
        self.google = genai.Client(api_key=KEY, http_options=options)
        self.bedrock: Any = botocore.session.get_session().create_client(
            "bedrock-runtime",
            region_name="us-east-1",
            endpoint_url=url,
            aws_access_key_id=KEY,
            aws_secret_access_key=KEY,
            config=Config(retries={"total_max_attempts": 1}, read_timeout=TIMEOUT_SECONDS, max_pool_connections=24),
        )

    def perform(self, call: dict[str, Any]) -> Result:
        result = Result()
        try:
            getattr(self, call.pop("call"))(result, **call)
        except (openai.APIConnectionError, anthropic.APIConnectionError) as error:
            result.crash = repr(error)
        except (openai.APIError, anthropic.APIError) as error:
            result.error, result.status = str(error), getattr(error, "status_code", None)
        except genai.errors.APIError as error:
            result.error, result.status = str(error), error.code
        except ClientError as error:
            result.error, result.status = str(error), error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        except Exception as error:  # noqa: BLE001
            result.crash = repr(error)
        return result

    def chat(self, result: Result, model: str, prompt: str, stream: bool) -> None:
        messages: list[Any] = [{"role": "user", "content": prompt}]
        if not stream:
            reply = self.openai.chat.completions.create(model=model, messages=messages)
            result.text = reply.choices[0].message.content or ""
            result.tokens = reply.usage.completion_tokens if reply.usage else None
            return
        for chunk in self.openai.chat.completions.create(
            model=model, messages=messages, stream=True, stream_options={"include_usage": True}
        ):
            result.text += "".join(choice.delta.content or "" for choice in chunk.choices)
            result.tokens = chunk.usage.completion_tokens if chunk.usage else None

    def messages(self, result: Result, model: str, prompt: str, stream: bool) -> None:
        messages: list[Any] = [{"role": "user", "content": prompt}]
        if stream:
            with self.anthropic.messages.stream(model=model, max_tokens=1024, messages=messages) as events:
                for text in events.text_stream:
                    result.text += text
                result.tokens = events.get_final_message().usage.output_tokens
            return
        reply = self.anthropic.messages.create(model=model, max_tokens=1024, messages=messages)
        result.text = "".join(block.text for block in reply.content if block.type == "text")
        result.tokens = reply.usage.output_tokens

    def responses(self, result: Result, model: str, prompt: str, stream: bool) -> None:
        if stream:
            with self.openai.responses.stream(model=model, input=prompt) as events:
                for event in events:
                    if event.type == "response.output_text.delta":
                        result.text += event.delta
                    elif event.type == "response.failed":
                        result.error = str(event.response.error)
                        return
                usage = events.get_final_response().usage
        else:
            reply = self.openai.responses.create(model=model, input=prompt)
            result.text, usage = reply.output_text, reply.usage
        result.tokens = usage.output_tokens if usage else None

    def gemini(self, result: Result, model: str, prompt: str, stream: bool) -> None:
        models = self.google.models
        for reply in (
            models.generate_content_stream(model=model, contents=prompt)
            if stream
            else [models.generate_content(model=model, contents=prompt)]
        ):
            result.text += reply.text or ""
            result.tokens = reply.usage_metadata.candidates_token_count if reply.usage_metadata else None

    def converse(self, result: Result, model: str, prompt: str, stream: bool) -> None:
        request = {"modelId": model, "messages": [{"role": "user", "content": [{"text": prompt}]}]}
        if not stream:
            reply = self.bedrock.converse(**request)
            result.text = "".join(block.get("text", "") for block in reply["output"]["message"]["content"])
            result.tokens = reply["usage"]["outputTokens"]
            return
        with closing(self.bedrock.converse_stream(**request)["stream"]) as events:
            for event in events:
                if "contentBlockDelta" in event:
                    result.text += event["contentBlockDelta"]["delta"].get("text", "")
                elif "metadata" in event:
                    result.tokens = event["metadata"]["usage"]["outputTokens"]

    def invoke(self, result: Result, model: str, prompt: str, stream: bool) -> None:
        messages = [{"role": "user", "content": prompt}]
        body = json.dumps({"anthropic_version": "bedrock-2023-05-31", "max_tokens": 1024, "messages": messages})
        if not stream:
            reply = json.load(self.bedrock.invoke_model(modelId=model, body=body)["body"])
            result.text = "".join(block.get("text", "") for block in reply["content"])
            result.tokens = reply["usage"]["output_tokens"]
            return
        with closing(self.bedrock.invoke_model_with_response_stream(modelId=model, body=body)["body"]) as chunks:
            for event in (json.loads(chunk["chunk"]["bytes"]) for chunk in chunks):
                if event["type"] == "content_block_delta":
                    result.text += event["delta"].get("text", "")
                elif event["type"] == "message_delta":
                    result.tokens = event["usage"]["output_tokens"]

    def count_messages(self, result: Result, model: str, fields: dict[str, Any]) -> None:
        reply = self.anthropic.messages.count_tokens(model=model, messages=fields.pop("messages"), extra_body=fields)
        result.tokens = reply.input_tokens

    def count_gemini(self, result: Result, model: str, prompt: str) -> None:
        result.tokens = self.google.models.count_tokens(model=model, contents=prompt).total_tokens

    def embed(self, result: Result, model: str, fields: dict[str, Any]) -> None:
        reply = self.openai.embeddings.create(model=model, **fields)
        result.vectors, result.tokens = [item.embedding for item in reply.data], reply.usage.prompt_tokens


def main() -> None:
    # A reply that is collected while its thread holds the lock of urllib3's pool waits for that lock for ever.
    gc.disable()
    clients = Clients(sys.argv[1])
    with ThreadPoolExecutor(max_workers=24) as pool:
        json.dump([asdict(result) for result in pool.map(clients.perform, json.load(sys.stdin))], sys.stdout)


if __name__ == "__main__":
    main()
