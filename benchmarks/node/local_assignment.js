// The Node half of benchmarks/local_assignment.py, which sends the plan on standard input.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";

import { GrowthBook, GrowthBookClient } from "@growthbook/growthbook";

import { LocalClient, Token } from "../../sdk/js/dist/local.js";

const WARM_UP_ROUNDS = 2;
const { url, key, experiment, features, attributes, rounds, units } = JSON.parse(readFileSync(0));

const { country, age } = attributes;
const seen = [];
const trackingCallback = (viewed, result) => void seen.push([viewed.key, result.key]);
const shared = new GrowthBookClient({ trackingCallback }).initSync({ payload: { features } });
const stored = new LocalClient({ url, key, store: new Map() });
const carried = new LocalClient({ url, key });
assert.ok((await stored.refresh()) && (await carried.refresh()));

const contenders = {
  "GrowthBook, an instance for each user": (ids) => {
    for (const id of ids) {
      const book = new GrowthBook({ attributes: { id, country, age }, features, trackingCallback });
      book.getFeatureValue(experiment, "control");
    }
  },
  "GrowthBook, an instance for each user, no tracking": (ids) => {
    for (const id of ids) {
      const book = new GrowthBook({ attributes: { id, country, age }, features });
      book.getFeatureValue(experiment, "control");
    }
  },
  "GrowthBook, one multi-user client": (ids) => {
    for (const id of ids) {
      shared.getFeatureValue(experiment, "control", { attributes: { id, country, age } });
    }
  },
  "Manyarm, store": async (ids) => {
    for (const id of ids) await stored.assign(experiment, id, { attributes });
  },
  "Manyarm, token": async (ids) => {
    for (const id of ids) {
      await carried.assign(experiment, new Token(id, null, { isNew: true }), { attributes });
    }
  },
  "Manyarm, track": (ids) => {
    for (const id of ids) stored.track("view", id, 1);
  },
};

const timings = {};
for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
  for (const [name, run] of Object.entries(contenders)) {
    // Through JSON, so that each id is a flat string, as one read from a request is.
    const ids = JSON.parse(
      JSON.stringify(Array.from({ length: units }, () => crypto.randomUUID())),
    );
    const began = process.cpuUsage();
    const note = (label) => {
      const { user, system } = process.cpuUsage(began);
      if (round >= 0) (timings[label] ??= []).push((user + system) / units);
    };
    await run(ids);
    note(name);
    if (name.startsWith("Manyarm")) {
      assert.ok((await stored.flush(120_000)) && (await carried.flush(120_000)));
      note(`${name}, with delivery`);
    }
  }
}
assert.ok(Math.min(seen.length / 2, carried.delivery.delivered) > 0.85 * rounds * units);
assert.ok(stored.delivery.delivered > 1.85 * rounds * units);
console.log(JSON.stringify(timings));
