import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

import { Client } from "../dist/index.js";
import { LocalClient, Token } from "../dist/local.js";
import { cases, stub } from "./stub.js";

const GREEN = { arm: "green", payload: null, enrolled: true, reason: "assigned", period: 1 };

test("the browser bundle is under 5 KB gzipped", () => {
  const bundle = readFileSync(new URL("../dist/manyarm.min.js", import.meta.url));
  assert.ok(gzipSync(bundle).length < 5000);
});

test("a bad url or key is refused at once", () => {
  assert.throws(() => new Client({ url: "localhost:8000", key: "key" }), /must look like/);
  assert.throws(() => new Client({ url: "http://127.0.0.1", key: undefined }), /key is needed/);
});

test("after three failures, callers stop waiting for the server", async (t) => {
  const server = await stub(t);
  server.faults = Array(10).fill(500);
  const client = new Client(server.options);
  for (let call = 0; call < 10; call++) {
    const { arm, reason, enrolled } = await client.assign("checkout", "u", { default: "old" });
    assert.deepEqual([arm, reason, enrolled], ["old", "unavailable", false]);
  }
  assert.equal(server.faults.length, 7);
});

test("what cannot be a unit gets the default and is never sent", async (t) => {
  const server = await stub(t);
  const client = new Client(server.options);
  for (const unit of [undefined, null, "", 1.5, 2 ** 60, {}, "\ud800", "x".repeat(256)]) {
    assert.equal((await client.assign("checkout", unit)).reason, "invalid_request");
    client.track("purchase", unit);
  }
  client.track("purchase", "u", NaN);
  assert.deepEqual(client.delivery, { delivered: 0, dropped: 9, pending: 0 });
  assert.deepEqual(server.requests, []);
});

test("one bad observation costs no other", async (t) => {
  const server = await stub(t);
  server.refuses = (body) => body.observations.some(({ event }) => event === "bad") && 400;
  const client = new Client(server.options);
  const circular = {};
  circular.self = circular;
  for (let count = 0; count < 9; count++) client.track("good", 7n, 1, { properties: { big: 1n } });
  client.track("bad", "u");
  client.track("good", "u", 1, { properties: circular });
  assert.ok(await client.flush());
  assert.deepEqual(client.delivery, { delivered: 9, dropped: 2, pending: 0 });
  assert.equal(server.sent("observations").length, 9);
});

test("observations leave in the background, after a failure too", async (t) => {
  const server = await stub(t);
  server.faults = [503];
  const arrived = new Promise((resolve) => (server.answer = (body) => (resolve(body), {})));
  new Client({ ...server.options, flushInterval: 5 }).track("purchase", 42, 25);
  const [{ unit, value }] = (await arrived).observations;
  assert.deepEqual([unit, value], ["42", 25]);
});

test("a link that fails is sent later", async (t) => {
  const server = await stub(t);
  server.faults = [500];
  const client = new Client(server.options);
  assert.equal(await client.link("visitor", 7), false);
  await client.flush();
  assert.deepEqual(server.sent("links"), [{ anonymous: "visitor", unit: "7" }]);
});

const unknowable = {
  "there is no store": [{}, {}],
  "the store came after the first unit": [{ has_units: true }, { store: new Map() }],
  "the experiment is a pool": [{ pool: true }, { store: new Map() }],
  "the hash is newer": [{ hash_version: 99 }, { store: new Map() }],
  "an operator is newer": [
    { targeting: { conditions: [{ attribute: "a", operator: "near" }] } },
    { store: new Map() },
  ],
};
for (const [name, [changes, options]] of Object.entries(unknowable)) {
  test(`the server is asked when ${name}`, async (t) => {
    const server = await stub(t, { ...cases.experiment, ...changes });
    server.answer = () => GREEN;
    const client = new LocalClient({ ...server.options, ...options });
    assert.equal((await client.assign("checkout", "u")).arm, "green");
    await client.close();
    assert.deepEqual([server.sent("assign").length, server.sent("exposures")], [1, []]);
  });
}

test("a token keeps its arm in another process, after the weights move", async (t) => {
  const server = await stub(t, { ...cases.experiment, weights: [0, 1, 0], has_units: true });
  const token = new Token("u", null, { isNew: true });
  const first = new LocalClient(server.options);
  await first.assign("checkout", token);
  server.experiments = [{ ...server.experiments[0], period: 2, weights: [1, 0, 0] }];
  const second = new LocalClient(server.options);
  assert.equal((await second.assign("checkout", new Token("u", String(token)))).arm, "green");
  await Promise.all([first.close(), second.close()]);
  assert.deepEqual([server.sent("assign").length, server.sent("exposures").length], [0, 1]);
});

test("an asynchronous store that stalls gives the default", async (t) => {
  const server = await stub(t, cases.experiment);
  const map = new Map();
  const store = { get: async (key) => map.get(key), set: async (key, arm) => map.set(key, arm) };
  const client = new LocalClient({ ...server.options, store, timeout: 50 });
  await client.refresh();
  assert.ok((await client.assign("checkout", "u")).enrolled);
  store.get = () => new Promise(() => {});
  assert.equal((await client.assign("checkout", "v", { default: "old" })).arm, "old");
  await client.close();
  assert.equal(server.sent("exposures").length, 1);
});

test("a time is sent as precise as it was given", async (t) => {
  const server = await stub(t);
  const client = new Client(server.options);
  for (const timestamp of [new Date(18e11), new Date(18e11 + 20), "2027-01-15"]) {
    client.track("purchase", "u", 1, { timestamp });
  }
  await client.flush();
  assert.deepEqual(
    server.sent("observations").map(({ timestamp }) => timestamp),
    ["2027-01-15T08:00:00Z", "2027-01-15T08:00:00.020Z", "2027-01-15"],
  );
});
