"""The official Python SDK's client. Usage: MODE CALLS (URL TOKEN | COMMAND ARGUMENT...)

It prints the tools' names, and then the result of each of the calls, which are JSON: [[name, arguments], ...].
"""

import asyncio
import json
import sys

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client


async def main(mode: str, calls: str, server: str, *rest: str) -> None:
    if server.startswith("http://"):
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {rest[0]}"}, timeout=60, trust_env=False)
        transport = streamable_http_client(server, http_client=http)
    else:
        transport = StdioServerParameters(command=server, args=list(rest))
    async with Client(transport, mode=mode) as client:
        tools = [tool.name for tool in (await client.list_tools()).tools]
        results = [await client.call_tool(name, arguments) for name, arguments in json.loads(calls)]
        said = [{"error": result.is_error, "text": result.content[0].text} for result in results]
        print(json.dumps({"version": client.protocol_version, "tools": tools, "results": said}))


asyncio.run(main(*sys.argv[1:]))
