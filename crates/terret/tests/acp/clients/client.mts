// Runs one turn with the official TypeScript client, and prints each update and then the answer, one JSON value a line.
// Usage: node client.mjs PROMPT (COMMAND [ARG...] | ws://URL)

import { spawn } from "node:child_process";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk";
import { createWebSocketStream } from "@agentclientprotocol/sdk/experimental/ws-client";
import { WebSocket } from "ws";

function connect(target: string, args: string[]): acp.Stream {
  if (target.startsWith("ws://")) {
    const headers = { Authorization: `Bearer ${process.env.TERRET_SERVE_TOKEN}` };
    return createWebSocketStream(target, { WebSocket, headers });
  }
  const agent = spawn(target, args, { stdio: ["pipe", "pipe", "inherit"] });
  return acp.ndJsonStream(Writable.toWeb(agent.stdin), Readable.toWeb(agent.stdout) as ReadableStream<Uint8Array>);
}

function allow({ options }: acp.RequestPermissionRequest): acp.RequestPermissionResponse {
  const once = options.find((option) => option.kind === "allow_once");
  return { outcome: once ? { outcome: "selected", optionId: once.optionId } : { outcome: "cancelled" } };
}

const [text, target, ...args] = process.argv.slice(2);
const answer = await acp
  .client({ name: "terret-test" })
  .onRequest(acp.methods.client.session.requestPermission, ({ params }) => allow(params))
  .onNotification(acp.methods.client.session.update, ({ params }) => console.log(JSON.stringify(params.update)))
  .connectWith(connect(target, args), async (agent): Promise<acp.PromptResponse> => {
    await agent.request(acp.methods.agent.initialize, { protocolVersion: acp.PROTOCOL_VERSION });
    const { sessionId } = await agent.request(acp.methods.agent.session.new, { cwd: process.cwd(), mcpServers: [] });
    return agent.request(acp.methods.agent.session.prompt, { sessionId, prompt: [{ type: "text", text }] });
  });
process.stdout.write(`${JSON.stringify(answer)}\n`, () => process.exit(0));
