"""What Claude refuses. Two generations are played: 4.5, which thinks on a budget, and 5.5, which always thinks."""

from .claude_cache import as_blocks
from .exchange import Json, require, require_known, require_match, text_of

SHARED_FIELDS = """max_tokens messages system stop_sequences temperature top_p top_k tools tool_choice thinking metadata
    output_config context_management compaction"""
BLOCK_FIELDS = {
    "text": "text citations",
    "image": "source",
    "document": "source title context citations",
    "thinking": "thinking signature",
    "redacted_thinking": "data",
    "tool_use": "id name input caller",
    "tool_result": "tool_use_id content is_error",
    "server_tool_use": "id name input caller",
    "web_search_tool_result": "tool_use_id content caller",
}
TOOL_FIELDS = "type name description input_schema cache_control strict defer_loading eager_input_streaming"
SEARCH_FIELDS = "type name max_uses allowed_domains blocked_domains user_location search_profile cache_control"
BEDROCK_BETAS = """computer-use-2025-01-24 computer-use-2025-11-24 context-1m-2025-08-07 context-management-2025-06-27
    compact-2026-01-12 compact-2026-09-04 effort-2025-11-24 fine-grained-tool-streaming-2025-05-14
    tool-search-tool-2025-10-19 thinking-binding-controls-2026-08-01 thinking-display-updates-2026-08-18
    server-side-fallback-2026-06-01 per-turn-control-2026-07-01 mid-conversation-output-config-2026-07-01
    mid-conversation-tool-changes-2026-07-01 inline-tools-2026-09-15 dangerous-tool-use-2026-09-03
    interleaved-thinking-2025-05-14 output-128k-2025-02-19 token-efficient-tools-2025-02-19"""
ANTHROPICS_OWN_BETAS = ("prompt-caching-scope", "files-api", "mcp-client", "code-execution", "skills", "fast-mode")


def on_a_budget(model: str) -> bool:
    return "-4-5" in model


def thinks(model: str, body: Json) -> bool:
    return not on_a_budget(model) or body.get("thinking", {}).get("type") == "enabled"


def is_search(tool: Json) -> bool:
    return bool(tool.get("type", "").startswith("web_search_"))


def check_body(model: str, body: Json) -> None:
    require_known(body, f"{SHARED_FIELDS} model stream cache_control anthropic_version anthropic_beta", "body")
    (check_budget_model if on_a_budget(model) else check_adaptive_model)(body)
    for tool in body.get("tools", []):
        if is_search(tool):
            require_known(tool, SEARCH_FIELDS, "search tool")
            continue
        require_known(tool, TOOL_FIELDS, "tool")
        require_match(r"[\w-]{1,128}", tool["name"], "tool name")
        require(not {"anyOf", "oneOf", "allOf"} & set(tool["input_schema"]), "a union at the root of input_schema")
    require(body["messages"][0]["role"] == "user", "the first message must be the user's")
    for message in body["messages"]:
        require(message["content"], "a message has no content")
        for block in as_blocks(message["content"]):
            require_known(block, f"type cache_control {BLOCK_FIELDS[block['type']]}", f"{block['type']} block")
            require(block.get("text", "absent").strip(), "text blocks must contain non-whitespace text")
            if block["type"] == "tool_use":
                require_match(r"[\w-]+", block["id"], "tool_use id")
                require(isinstance(block["input"], dict), "tool_use input must be an object")
    ids = [block["id"] for message in body["messages"] for block in as_blocks(message["content"]) if "id" in block]
    require(len(ids) == len(set(ids)), "tool_use ids must be unique")


def check_budget_model(body: Json) -> None:
    thinking = body.get("thinking", {"type": "disabled"})
    require(thinking["type"] in ("enabled", "disabled"), f"this model has no {thinking['type']} thinking")
    require(body["max_tokens"] <= 64_000, "max_tokens is above 64000")
    require("effort" not in body.get("output_config", {}), "this model takes no effort")
    require(not {"temperature", "top_p"} <= set(body), "temperature and top_p cannot both be given")
    for message in body["messages"]:
        require_known(message, "role content", "message")
        require(message["role"] != "system", 'Unexpected role "system"')
    if thinking["type"] == "enabled":
        require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "budget_tokens is out of range")
        require(body.get("temperature", 1) == 1 and "top_k" not in body, "thinking excludes these sampling fields")
        require(not forces_a_tool(body), "thinking excludes a forced tool")


def check_adaptive_model(body: Json) -> None:
    thinking = body.get("thinking", {"type": "adaptive"})
    require(thinking["type"] == "adaptive" and "budget_tokens" not in thinking, "thinking must be adaptive")
    require(body["max_tokens"] <= 128_000, "max_tokens is above 128000")
    require(not {"temperature", "top_p", "top_k"} & set(body), "this model takes no sampling fields")
    require(not forces_a_tool(body), "this model cannot be forced to call a tool")
    require(body["messages"][-1]["role"] != "assistant", "this model takes no prefill")


def forces_a_tool(body: Json) -> bool:
    return body.get("tool_choice", {}).get("type") in ("any", "tool")


def check_bedrock_body(body: Json) -> None:
    require_known(body, f"{SHARED_FIELDS} anthropic_version anthropic_beta", "body")
    require(body["anthropic_version"] in ("bedrock-2023-05-31", "2026-10-21"), "unknown anthropic_version")
    require(not any(map(is_search, body.get("tools", []))), "Bedrock has no web search tool")
    betas = body.get("anthropic_beta", [])
    require_known(betas, BEDROCK_BETAS, "invalid beta flag")
    if any("defer_loading" in tool for tool in body.get("tools", [])):
        require("tool-search-tool-2025-10-19" in betas, "defer_loading needs its beta flag")
    if "context_management" in body:
        require("context-management-2025-06-27" in betas, "context_management needs its beta flag")
        edits = [edit["type"] for edit in body["context_management"].get("edits", [])]
        require("clear_thinking_20251015" not in edits, "Bedrock has no clear_thinking edit")
    require("x-anthropic-billing-header" not in text_of(body.get("system")), "a reserved word in the system prompt")


def check_vertex_request(body: Json, betas: str) -> None:
    require_known(body, f"{SHARED_FIELDS} anthropic_version stream", "body")
    require(body["anthropic_version"] in ("vertex-2023-10-16", "2026-10-21"), "unknown anthropic_version")
    for beta in betas.split(","):
        require(not beta.strip().startswith(ANTHROPICS_OWN_BETAS), f"unexpected value {beta} for anthropic-beta")
    if "context_management" in body:
        require("context-management-2025-06-27" in betas, "context_management needs its beta flag")
    if "task_budget" in body.get("output_config", {}):
        require("task-budgets-2026-03-13" in betas, "task_budget needs its beta flag")
