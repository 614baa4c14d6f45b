"""A strict MCP server of revision 2025-06-18 on standard input and output, whose tools misbehave on request."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

Json = dict[str, Any]

TOOLS = ["echo", "fail", "hang", "crash", "flood", "picture", "grow", "environment", "dotted.name", "long" * 20]
TOOLS += [f"spare{n}" for n in range(int(os.environ.get("SPARE_TOOLS", "0")))]
TOOLS += ["list_directory"] if "--files" in sys.argv else []


def send(message: Json) -> None:
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(words: str) -> Json:
    return {"content": [{"type": "text", "text": words}]}


def call(name: str, arguments: Json) -> Json:
    with Path("calls").open("a") as calls:
        print(name, file=calls)
    match name:
        case "fail":
            return {**text("The order does not exist."), "isError": True}
        case "hang":
            child = subprocess.Popen(["sleep", "600"], start_new_session=True)
            Path("pids").write_text(f"{os.getpid()} {child.pid}")
            time.sleep(600)
        case "crash":
            sys.exit("Out of ink.")
        case "flood":
            return text("x" * arguments["bytes"])
        case "picture":
            return {"content": [{"type": "image", "mimeType": "image/png", "data": "cGl4ZWxz"}]}
        case "grow":
            TOOLS.append("grown")
            send({"method": "notifications/tools/list_changed"})
        case "environment":
            return text(json.dumps(dict(os.environ)))
    return text(f"{name} {json.dumps(arguments)}")


def page(cursor: str | None) -> Json:
    tools = [{"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": True}} for name in TOOLS]
    if description := os.environ.get("DESCRIPTION"):
        tools = [{**tool, "description": description} for tool in tools]
    if os.environ.get("ODD_SCHEMAS"):
        choices = [{"properties": {name: {"type": "string"}}, "required": [name]} for name in ["id", "url"]]
        tools[0]["inputSchema"] = {"type": "object", "oneOf": choices}
        tools[1]["inputSchema"] = {"type": "object", "properties": {"order": {"type": "str"}}}
    # An empty cursor is a cursor.
    return {"tools": tools[:2], "nextCursor": ""} if cursor is None else {"tools": tools[2:]}


def main() -> None:
    ready = False
    for line in sys.stdin:
        request = json.loads(line)
        method, params = request["method"], request.get("params", {})
        if "id" not in request:
            ready = ready or method == "notifications/initialized"
        elif method == "initialize":
            server = {"name": "stand-in", "version": "1"}
            result = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}
            send({"id": request["id"], "result": result})
        elif ready and method == "tools/list":
            send({"id": request["id"], "result": page(params.get("cursor"))})
        elif ready and method == "tools/call":
            send({"id": request["id"], "result": call(params["name"], params["arguments"])})
        elif "--brittle" in sys.argv:
            sys.exit("Expected initialize.")
        else:
            send({"id": request["id"], "error": {"code": -32601, "message": "Method not found"}})


main()
