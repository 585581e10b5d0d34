"""Asks one question through a vendor's SDK, set up by the environment alone: `with_sdks.py PROTOCOL whole|streamed`."""

import json
import sys

MODEL = "any-name"
QUESTION = "What is the capital of France?"
LIMIT = 40

Answer = tuple[str | None, int | None]
"""The text, and the count of output tokens."""


def chat(streamed: bool) -> Answer:
    from openai import OpenAI
    from openai.types.chat import ChatCompletion, ChatCompletionUserMessageParam

    completions = OpenAI().chat.completions
    messages: list[ChatCompletionUserMessageParam] = [{"role": "user", "content": QUESTION}]
    reply: ChatCompletion
    if streamed:
        with completions.stream(
            model=MODEL, messages=messages, max_tokens=LIMIT, stream_options={"include_usage": True}
        ) as stream:
            reply = stream.until_done().current_completion_snapshot
    else:
        reply = completions.create(model=MODEL, messages=messages, max_tokens=LIMIT)
    return reply.choices[0].message.content, reply.usage.completion_tokens if reply.usage else None


def responses(streamed: bool) -> Answer:
    from openai import OpenAI
    from openai.types.responses import Response

    reply: Response
    if streamed:
        with OpenAI().responses.stream(model=MODEL, input=QUESTION, max_output_tokens=LIMIT) as stream:
            reply = stream.get_final_response()
    else:
        reply = OpenAI().responses.create(model=MODEL, input=QUESTION, max_output_tokens=LIMIT)
    return reply.output_text, reply.usage.output_tokens if reply.usage else None


def messages(streamed: bool) -> Answer:
    from anthropic import Anthropic
    from anthropic.types import Message, MessageParam

    turns: list[MessageParam] = [{"role": "user", "content": QUESTION}]
    reply: Message
    if streamed:
        with Anthropic().messages.stream(model=MODEL, messages=turns, max_tokens=LIMIT) as stream:
            reply = stream.get_final_message()
    else:
        reply = Anthropic().messages.create(model=MODEL, messages=turns, max_tokens=LIMIT)
    return "".join(block.text for block in reply.content if block.type == "text"), reply.usage.output_tokens


def gemini(streamed: bool) -> Answer:
    from google.genai import Client, types

    config = types.GenerateContentConfig(max_output_tokens=LIMIT)
    with Client() as client:
        if streamed:
            chunks = list(client.models.generate_content_stream(model=MODEL, contents=QUESTION, config=config))
        else:
            chunks = [client.models.generate_content(model=MODEL, contents=QUESTION, config=config)]
    usage = chunks[-1].usage_metadata
    return "".join(chunk.text or "" for chunk in chunks), usage.candidates_token_count if usage else None


# Each function imports its own SDK, since loading all three takes longer than the model does.
protocol, manner = sys.argv[1:]
ask = {"chat": chat, "responses": responses, "messages": messages, "gemini": gemini}[protocol]
print(json.dumps(ask(manner == "streamed")))
