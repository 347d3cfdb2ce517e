import { readFileSync } from "node:fs";
import { createServer } from "node:http";

export const cases = JSON.parse(readFileSync(new URL("../../cases.json", import.meta.url)));

/** A loopback server that serves `experiments`, records requests, and plays `faults` first. */
export async function stub(t, ...experiments) {
  const state = { experiments, requests: [], faults: [], answer: () => ({}) };
  const server = createServer(async (request, response) => {
    const text = Buffer.concat(await request.toArray()).toString();
    const [route, body] = [request.url.split("/").pop(), text && JSON.parse(text)];
    const fault = state.faults.shift() ?? state.refuses?.(body);
    if (fault === "hang") return;
    if (fault) return response.writeHead(fault).end();
    state.requests.push({ route, body });
    response.setHeader("Manyarm-Time", Date.now() * 1000);
    const reply = route === "config" ? { experiments: state.experiments } : state.answer(body);
    response.end(JSON.stringify(reply));
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  t.after(() => server.close().closeAllConnections());
  t.mock.method(console, "warn", () => {});
  state.options = { url: `http://127.0.0.1:${server.address().port}`, key: "key" };
  state.sent = (wanted) =>
    state.requests
      .filter(({ route }) => route === wanted)
      .flatMap(({ body }) => body[wanted] ?? body);
  return state;
}
