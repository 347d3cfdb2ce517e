import assert from "node:assert/strict";
import { test } from "node:test";

import { LocalClient } from "../dist/local.js";
import { cases, stub } from "./stub.js";

/** Runs `make` as an edge runtime loads a module: with no random numbers, timers or requests. */
function atModuleLevel(t, make) {
  const refuse = () => assert.fail("Disallowed operation called within global scope.");
  const mocks = [
    t.mock.method(crypto, "getRandomValues", refuse),
    t.mock.method(globalThis, "setTimeout", refuse),
    t.mock.method(globalThis, "fetch", refuse),
  ];
  try {
    return make();
  } finally {
    mocks.forEach(({ mock }) => mock.restore());
  }
}

test("a client made at module level assigns and tracks", async (t) => {
  const server = await stub(t, cases.experiment);
  const client = atModuleLevel(t, () => new LocalClient({ ...server.options, store: new Map() }));
  assert.equal((await client.assign("checkout", "ann")).reason, "assigned");
  client.track("purchase", "ann");
  client.track("purchase", "ann");
  await client.close();
  assert.equal(new Set(server.sent("observations").map(({ id }) => id)).size, 2);
});

test("a client whose polls have stopped sees a pause before its next assignment", async (t) => {
  const server = await stub(t, cases.experiment);
  const client = new LocalClient({ ...server.options, store: new Map() });
  assert.equal((await client.assign("checkout", "ann")).reason, "assigned");
  server.experiments = [{ ...cases.experiment, status: "paused" }];
  const real = performance.now.bind(performance);
  t.mock.method(performance, "now", () => real() + 60_000);
  assert.equal((await client.assign("checkout", "ann")).reason, "paused");
  await client.close();
});
