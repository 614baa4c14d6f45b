// A server on the official TypeScript SDK, which NODE_PATH must lead to. Usage: stdio | http PORT | sse PORT

const { randomUUID } = require("node:crypto");
const { createServer } = require("node:http");
const { McpServer } = require("@modelcontextprotocol/sdk/server/mcp.js");
const { SSEServerTransport } = require("@modelcontextprotocol/sdk/server/sse.js");
const { StdioServerTransport } = require("@modelcontextprotocol/sdk/server/stdio.js");
const { StreamableHTTPServerTransport } = require("@modelcontextprotocol/sdk/server/streamableHttp.js");
const { z } = require("zod");

/** @typedef {import("node:http").IncomingMessage} Request */
/** @typedef {import("node:http").ServerResponse} Response */

const [kind, port] = process.argv.slice(2);
/** @type {Map<string, SSEServerTransport | StreamableHTTPServerTransport>} */
const sessions = new Map();

/** @type {(transport: import("@modelcontextprotocol/sdk/shared/transport.js").Transport) => Promise<void>} */
function connect(transport) {
  const server = new McpServer({ name: "typescript", version: "1" });
  const about = { description: "Divide a by b.", inputSchema: { a: z.number(), b: z.number() } };
  server.registerTool("divide", about, ({ a, b }) => {
    if (b === 0) throw new Error("Nothing divides by zero.");
    return { content: [{ type: "text", text: `商 ${a / b}` }] };
  });
  return server.connect(transport);
}

/** @type {(request: Request, response: Response) => Promise<unknown>} */
async function streamable(request, response) {
  const id = request.headers["mcp-session-id"];
  if (id) return sessions.get(id)?.handleRequest(request, response) ?? response.writeHead(404).end();
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    onsessioninitialized: (id) => sessions.set(id, transport),
  });
  await connect(transport);
  return transport.handleRequest(request, response);
}

/** @type {(request: Request, response: Response) => Promise<unknown>} */
async function legacy(request, response) {
  if (request.method !== "GET") {
    const session = sessions.get(request.url.split("sessionId=")[1]);
    return session?.handlePostMessage(request, response) ?? response.writeHead(404).end();
  }
  const transport = new SSEServerTransport("/messages", response);
  sessions.set(transport.sessionId, transport);
  return connect(transport);
}

if (kind === "stdio") {
  connect(new StdioServerTransport());
} else {
  createServer((request, response) => {
    if (request.headers.authorization !== "Bearer sdk-secret") return response.writeHead(401).end();
    return (kind === "sse" ? legacy : streamable)(request, response);
  }).listen(Number(port), "127.0.0.1");
}
