"""A server on the official Python SDK. Usage: stdio | http PORT | sse PORT"""

import sys

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("python")


@server.tool()
def divide(a: int, b: int) -> str:
    """Divide a by b."""
    if b == 0:
        raise ToolError("Nothing divides by zero.")
    return f"商 {a // b}"


match sys.argv[1:]:
    case ["http", port]:
        server.run("streamable-http", host="127.0.0.1", port=int(port))
    case ["sse", port]:
        server.run("sse", host="127.0.0.1", port=int(port), sse_path="/mcp")
    case _:
        server.run("stdio")
