// The Node half of benchmarks/local_assignment.py, which sends the plan on standard input.
// Each contender has a worker of its own: sharing a heap and a compiler slows GrowthBook fourfold.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";

import { GrowthBook, GrowthBookClient } from "@growthbook/growthbook";

import { LocalClient, Token } from "../../sdk/js/dist/local.js";

const WARM_UP_ROUNDS = 3;
const plan = isMainThread ? JSON.parse(readFileSync(0)) : workerData;
const { url, key, experiment, features, attributes, rounds, units } = plan;
const { country, age } = attributes;

const seen = [];
const onViewed = (viewed, result) => void seen.push([viewed.key, result.key]);
let client;

const perUser = (trackingCallback) => (ids) => {
  for (const id of ids) {
    const book = new GrowthBook({ attributes: { id, country, age }, features, trackingCallback });
    book.getFeatureValue(experiment, "control");
  }
};

const contenders = {
  "GrowthBook, an instance for each user": () => perUser(onViewed),
  "GrowthBook, an instance for each user, no tracking": () => perUser(),
  "GrowthBook, one multi-user client": () => {
    const book = new GrowthBookClient({ trackingCallback: onViewed });
    book.initSync({ payload: { features } });
    return (ids) => {
      for (const id of ids) {
        book.getFeatureValue(experiment, "control", { attributes: { id, country, age } });
      }
    };
  },
  "Manyarm, store": () => {
    client = new LocalClient({ url, key, store: new Map() });
    return async (ids) => {
      for (const id of ids) await client.assign(experiment, id, { attributes });
    };
  },
  "Manyarm, token": () => {
    client = new LocalClient({ url, key });
    return async (ids) => {
      for (const id of ids) {
        await client.assign(experiment, new Token(id, null, { isNew: true }), { attributes });
      }
    };
  },
  "Manyarm, track": () => {
    client = new LocalClient({ url, key });
    return (ids) => ids.forEach((id) => client.track("view", id, 1));
  },
};

async function timeRound(name, run) {
  // Through JSON, so that each id is a flat string, as one read from a request is.
  const ids = JSON.parse(JSON.stringify(Array.from({ length: units }, () => crypto.randomUUID())));
  const delivered = client?.delivery.delivered;
  const began = process.cpuUsage();
  const spent = () => Object.values(process.cpuUsage(began)).reduce((a, b) => a + b) / units;
  await run(ids);
  const times = { [name]: spent() };
  if (client) {
    assert.ok(await client.flush(120_000));
    times[`${name}, with delivery`] = spent();
    assert.ok(client.delivery.delivered - delivered > 0.85 * units);
  } else if (!name.endsWith("no tracking")) {
    assert.ok(seen.splice(0).length > 0.85 * units);
  }
  return times;
}

if (isMainThread) {
  const workers = Object.keys(contenders).map(
    (name) => new Worker(new URL(import.meta.url), { workerData: { ...plan, name } }),
  );
  await Promise.all(workers.map((worker) => once(worker, "message")));
  const timings = {};
  for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
    for (const worker of workers) {
      worker.postMessage("go");
      const [times] = await once(worker, "message");
      if (round >= 0) for (const name in times) (timings[name] ??= []).push(times[name]);
    }
  }
  console.log(JSON.stringify(timings));
  for (const worker of workers) await worker.terminate();
} else {
  const run = contenders[plan.name]();
  parentPort.on("message", async () => parentPort.postMessage(await timeRound(plan.name, run)));
  if (client) assert.ok(await client.refresh());
  parentPort.postMessage("ready");
}
