// The Node part of benchmarks/personalised_assignment.py, which sends the plan on standard input.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { LocalClient } from "../../sdk/js/dist/local.js";

const WARM_UP_ROUNDS = 3;
const { url, key, names, attributes, rounds, units } = JSON.parse(readFileSync(0));
const client = new LocalClient({ url, key, store: new Map() });
assert.ok(await client.refresh());

const timings = { "": {}, ", the call alone": {} };
for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
  for (const name of names) {
    // Through JSON, so that each id is a flat string, as one read from a request is.
    const made = Array.from({ length: units }, () => crypto.randomUUID());
    const ids = JSON.parse(JSON.stringify(made));
    const [experiment, delivered] = [`node-${name}`, client.delivery.delivered];
    const began = process.cpuUsage();
    const spent = () => Object.values(process.cpuUsage(began)).reduce((a, b) => a + b) / units;
    for (const id of ids) await client.assign(experiment, id, { attributes });
    const call = spent();
    assert.ok(await client.flush(120_000));
    const whole = spent();
    assert.equal(client.delivery.delivered - delivered, units);
    if (round < 0) continue;
    (timings[""][name] ??= []).push(whole);
    (timings[", the call alone"][name] ??= []).push(call);
  }
}
console.log(JSON.stringify(timings));
await client.close();
