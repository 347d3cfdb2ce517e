import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";

import { unitId } from "../dist/client.js";
import { LocalClient, Token } from "../dist/local.js";
import { Evaluator } from "../dist/rules/evaluator.js";
import { drawer } from "../dist/rules/hashing.js";
import { compileConditions } from "../dist/rules/conditions.js";
import { readTicket } from "../dist/rules/tickets.js";
import { cases, stub } from "./stub.js";

test("draws match the shared cases", () => {
  for (const { salt, purpose, unit, bits } of cases.draws) {
    assert.equal(drawer(salt, purpose)(unit) * 2 ** 48, bits, unit);
  }
});

test("the hash agrees with Node's SHA-256 at every length", () => {
  const tag = createHash("sha256").update("1:arm:salt").digest();
  const draw = drawer("salt", "arm");
  for (let length = 0; length < 700; length++) {
    for (const unit of ["a".repeat(length), "用".repeat(length)]) {
      const digest = createHash("sha256").update(tag).update(tag).update(unit).digest();
      assert.equal(draw(unit) * 2 ** 48, digest.readUIntBE(0, 6));
    }
  }
});

test("targeting matches the shared cases", () => {
  for (const { targeting, admits, refuses } of cases.targeting) {
    const matches = compileConditions(targeting);
    assert.deepEqual([...admits, ...refuses].filter(matches), admits, JSON.stringify(targeting));
  }
});

test("the evaluator matches the shared cases", () => {
  const served = cases.serving.flatMap((one) => one.requests.map((ask) => ({ ...one, ...ask })));
  for (const one of [...served, ...cases.evaluator]) {
    const { name, changes, attributes = {}, enrolled_in, enrol = true } = one;
    const evaluator = new Evaluator({ ...cases.experiment, ...changes });
    const [arm, reason] =
      evaluator.regardless(String(one.unit), attributes) ??
      (enrolled_in
        ? evaluator.returning(evaluator.armsByKey.get(enrolled_in), attributes)
        : evaluator.newcomer(String(one.unit), attributes, enrol));
    assert.deepEqual([arm.key, reason], [one.arm, one.reason], name);
  }
});

test("redraws match the shared cases", () => {
  for (const { name, changes, unit, ticket: text, now_us, arm, reason } of cases.redraws) {
    const evaluator = new Evaluator({ ...cases.experiment, ...changes });
    const ticket = text && readTicket(text);
    const held = ticket && evaluator.heldArm(ticket, now_us);
    const [served, why] = held
      ? evaluator.returning(held, {})
      : evaluator.newcomer(unit, {}, true, ticket ? ticket.round + 1 : 0);
    assert.deepEqual([served.key, why], [arm, reason], name);
  }
});

test("a ticket holds an arm, and a new draw is reported with its round", async (t) => {
  const { changes, unit, ticket, arm } = cases.redraws.find(({ name }) => name.includes("draw 3"));
  const experiment = { ...cases.experiment, ...changes };
  const server = await stub(t, experiment);
  const entry = `manyarm:${experiment.salt}:${unit}`;
  const store = new Map([[entry, ticket]]);
  const client = new LocalClient({ ...server.options, store });
  assert.equal((await client.assign("checkout", unit)).arm, arm);
  assert.equal((await client.assign("checkout", unit)).arm, arm);
  assert.equal(readTicket(store.get(entry)).round, 3);
  store.set(entry, "4 6 0 newer than the poll");
  server.answer = () => ({ arm: "green", reason: "assigned", ticket: `5 5 ${2 ** 52} green` });
  assert.equal((await client.assign("checkout", unit)).arm, "green");
  assert.equal((await client.assign("checkout", unit)).arm, "green");
  await client.close();
  assert.equal(server.sent("assign").length, 1);
  assert.deepEqual(
    server.sent("exposures").map(({ round }) => round),
    [3],
  );
});

const byCompany = { ...cases.experiment, hash_version: 5, randomise_by: "company" };

test("accounts match the shared cases", () => {
  for (const { name, changes, attributes, account, account_in, arm, reason } of cases.accounts) {
    const evaluator = new Evaluator({ ...byCompany, ...changes });
    assert.equal(evaluator.accountOf(attributes) ?? null, account, name);
    const [served, why] =
      evaluator.regardless("ann", attributes) ??
      (account_in
        ? evaluator.colleague(evaluator.armsByKey.get(account_in), attributes, true)
        : evaluator.newcomer(account, attributes, true));
    assert.deepEqual([served.key, why], [arm, reason], name);
  }
});

test("the server is asked once for an account, and a user follows the account named", async (t) => {
  const server = await stub(t, byCompany);
  server.answer = ({ attributes }) => ({
    arm: attributes?.company === 7 ? "green" : "control",
    reason: "assigned",
  });
  const client = new LocalClient({ ...server.options, store: new Map() });
  const arms = [];
  for (const one of ["ann 7", "bob 7", "bob 7", "cy 8", "bob 8", "7 8"]) {
    const [unit, company] = one.split(" ");
    arms.push((await client.assign("checkout", unit, { attributes: { company: +company } })).arm);
  }
  assert.deepEqual(arms, ["green", "green", "green", "control", "control", "control"]);
  assert.equal((await client.assign("checkout", "bob")).reason, "no_account");
  await client.close();
  const units = (route) => server.sent(route).map(({ unit }) => unit);
  assert.deepEqual(units("assign"), ["ann", "cy"]);
  assert.deepEqual(units("exposures"), ["bob", "bob", "7"]);
});

test("a placeholder is no id", () => {
  const { placeholders, real } = cases.ids;
  assert.deepEqual([...placeholders, ...real].filter(unitId), real);
});

test("tokens match the shared cases", () => {
  for (const { unit, complete, arms, text } of cases.tokens) {
    const token = new Token(unit, null, { isNew: complete });
    for (const [salt, arm] of arms) token.remember(salt, arm);
    assert.equal(String(token), text);
    assert.equal(String(new Token(unit, text)), text);
    assert.equal(String(new Token("another", text)), String(new Token("another", "%damaged")));
  }
});

for (const { name, changes, requests } of cases.serving) {
  test(name, async (t) => {
    const experiment = { ...cases.experiment, ...changes };
    const server = await stub(t, experiment);
    const store = new Map();
    const client = new LocalClient({ ...server.options, store });
    for (const { unit, attributes, enrolled_in, arm, reason } of requests) {
      if (enrolled_in) store.set(`manyarm:${experiment.salt}:${unit}`, enrolled_in);
      const answer = await client.assign("checkout", unit, { attributes });
      const { payload } = experiment.arms.find(({ key }) => key === arm);
      assert.deepEqual([answer.arm, answer.reason, answer.payload], [arm, reason, payload]);
      assert.equal(answer.enrolled, reason === "assigned");
    }
    await client.close();
    assert.deepEqual(server.sent("assign"), []);
  });
}
