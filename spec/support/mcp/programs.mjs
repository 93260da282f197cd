// MCP programs for the specs, made of the SDK: node programs.mjs FOLDER_WITH_NODE_MODULES ROLE [ARGUMENT…]
// A server on HTTP listens on the loopback, and prints its port.
import { writeFileSync } from "node:fs";
import { Server, createServer } from "node:http";
import { createRequire } from "node:module";

const [folder, role, ...rest] = process.argv.slice(2);
const load = (name) => createRequire(`${folder}/`)(`@modelcontextprotocol/${name}`);

const listen = Server.prototype.listen;
Server.prototype.listen = function (port) {
  return listen.call(this, Number(port), "127.0.0.1", () => console.log(`port ${this.address().port}`));
};

const said = (text) => ({ content: [{ type: "text", text }] });

// The reference servers do not speak 2026-07-28 yet. This one speaks nothing else.
function stateless() {
  const { McpServer, fromJsonSchema } = load("server");
  const server = new McpServer({ name: "stateless", version: "1" });
  const properties = { region: { type: "string", "x-mcp-header": "Region" }, note: { type: ["string", "null"] } };
  const inputSchema = fromJsonSchema({ type: "object", properties });
  server.registerTool("where", { inputSchema }, ({ region, note }, { http }) =>
    said(`${region} ${note} ${http?.req?.headers.get("authorization")}`),
  );
  server.registerTool("pid", {}, () => said(String(process.pid)));
  server.registerTool("die", {}, () => (console.error("out of luck"), process.exit(1)));
  server.registerTool("hang", {}, () => {
    writeFileSync("hung", "");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  });
  return server;
}

const roles = {
  everything() {
    process.env.PORT = rest[0];
    return import(`${folder}/node_modules/@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js`);
  },
  stdio: () => load("server/stdio").serveStdio(stateless, { legacy: "reject" }),
  http() {
    const handler = load("server").createMcpHandler(stateless, { legacy: "reject" });
    createServer(load("node").toNodeHandler(handler)).listen(0);
  },
  // Uses the server at an address in each revision, and prints what it got.
  async client() {
    const { Client, StreamableHTTPClientTransport } = load("client");
    for (const version of rest.slice(1)) {
      const options =
        version < "2026"
          ? { supportedProtocolVersions: [version] }
          : { versionNegotiation: { mode: { pin: version } } };
      const client = new Client({ name: "spec", version: "1" }, options);
      await client.connect(new StreamableHTTPClientTransport(new URL(rest[0])));
      const { tools } = await client.listTools();
      const { content } = await client.callTool({ name: "roll", arguments: { sides: 6 } });
      console.log(client.getNegotiatedProtocolVersion(), tools[0].name, content[0].text);
      await client.close();
    }
  },
};
await roles[role]();
