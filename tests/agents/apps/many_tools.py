"""An MCP server, over standard input and output, with 300 tools: 10 actions on each of 30 kinds of record."""

import json
import sys
from typing import Any

KINDS = """account address alert asset branch budget comment contact contract customer deal employee event expense
file invoice issue label lead message note order payment product project refund release report shipment ticket"""
ACTIONS = "archive assign count create delete export get list search update"


def tool(action: str, kind: str) -> dict[str, Any]:
    def field(json_type: str, description: str, **more: object) -> dict[str, object]:
        return {"type": json_type, "description": description, **more}

    properties = {
        "workspace": field("string", f"The workspace that holds the {kind} records, as it appears in their URLs."),
        "ids": field("array", f"The ids of the {kind} records. Leave out to use `query`.", items={"type": "string"}),
        "query": field("string", "A filter in the search syntax, such as `owner:me updated:>2026-01-01`."),
        "state": field("string", f"Only {kind} records in this state.", enum=["open", "closed", "archived", "all"]),
        "fields": field("array", "The fields to return. The default is the id and title.", items={"type": "string"}),
        "limit": field("integer", "The most records on one page of results.", minimum=1, maximum=100),
        "cursor": field("string", "The `next_cursor` of the last page, to go on from there."),
    }
    description = (
        f"Use this to {action} {kind} records in one workspace. It returns each record that it touched, a page at "
        "a time, and fails without changing anything if the user may not read or change one of them."
    )
    schema = {"type": "object", "properties": properties, "required": ["workspace"]}
    return {"name": f"{action}_{kind}", "description": description, "inputSchema": schema}


def result(method: str, params: dict[str, Any]) -> dict[str, Any]:
    match method:
        case "initialize":
            about = {"name": "records", "version": "1"}
            return {"protocolVersion": params["protocolVersion"], "capabilities": {"tools": {}}, "serverInfo": about}
        case "tools/list":
            return {"tools": [tool(action, kind) for kind in KINDS.split() for action in ACTIONS.split()]}
        case "tools/call":
            text = f"{params['name']} ran in {params['arguments']['workspace']}"
            return {"content": [{"type": "text", "text": text}]}
    return {}


if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            answer = result(request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": answer}), flush=True)
