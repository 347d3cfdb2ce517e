/**
 * Repeatable draws, version 1: with tag = SHA256("1:" + purpose + ":" + salt), the first 48 bits of
 * SHA256(tag + tag + unit) over 2**48. SHA-256 (FIPS 180-4) is written out because the platform's
 * is either asynchronous or Node's alone, and cannot start cheaply from the hashed tag.
 */

export const HASH_VERSION = 1;

const primes: number[] = [];
for (let n = 2; primes.length < 64; n++) if (primes.every((prime) => n % prime)) primes.push(n);
const fraction = (root: number) => (root % 1) * 2 ** 32;
const INITIAL = Int32Array.from(primes.slice(0, 8), (prime) => fraction(Math.sqrt(prime)));
const ROUNDS = Int32Array.from(primes, (prime) => fraction(Math.cbrt(prime)));

const words = new Int32Array(64);
const state = new Int32Array(8);
const encoder = new TextEncoder();
let bytes = new Uint8Array(1024);

const rotate = (word: number, bits: number) => (word >>> bits) | (word << (32 - bits));

/** Folds the first 16 `words` into `state`. */
function compress(): void {
  for (let i = 16; i < 64; i++) {
    const x = words[i - 15];
    const y = words[i - 2];
    const mixed = (rotate(x, 7) ^ rotate(x, 18) ^ (x >>> 3)) + words[i - 16];
    words[i] = mixed + (rotate(y, 17) ^ rotate(y, 19) ^ (y >>> 10)) + words[i - 7];
  }
  // prettier-ignore
  let a = state[0], b = state[1], c = state[2], d = state[3],
      e = state[4], f = state[5], g = state[6], h = state[7];
  for (let i = 0; i < 64; i++) {
    const choice = (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + ((e & f) ^ (~e & g));
    const first = (h + choice + ROUNDS[i] + words[i]) | 0;
    const second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    h = g;
    g = f;
    f = e;
    e = (d + first) | 0;
    d = c;
    c = b;
    b = a;
    a = (first + second) | 0;
  }
  state[0] += a;
  state[1] += b;
  state[2] += c;
  state[3] += d;
  state[4] += e;
  state[5] += f;
  state[6] += g;
  state[7] += h;
}

/** Leaves in `state` the hash of `text`, continuing from `start` after `before` bytes. */
function hash(start: Int32Array, before: number, text: string): void {
  if (bytes.length < 3 * text.length + 72) bytes = new Uint8Array(3 * text.length + 72);
  const length = encoder.encodeInto(text, bytes).written;
  const end = (length + 72) & ~63;
  bytes[length] = 0x80;
  for (let i = length + 1; i < end; i++) bytes[i] = 0;
  for (let i = 0; i < 8; i++) state[i] = start[i];
  for (let at = 0; at < end;) {
    for (let i = 0; i < 16; i++, at += 4) {
      words[i] = (bytes[at] << 24) | (bytes[at + 1] << 16) | (bytes[at + 2] << 8) | bytes[at + 3];
    }
    if (at === end) words[15] = 8 * (before + length);
    compress();
  }
}

export type Draw = (unit: string) => number;

/** Draws in [0, 1), independent of those for any other salt, purpose or unit. */
export function drawer(salt: string, purpose: string): Draw {
  hash(INITIAL, 0, `${HASH_VERSION}:${purpose}:${salt}`);
  words.set(state);
  words.set(state, 8);
  state.set(INITIAL);
  compress();
  const start = state.slice();
  return (unit) => {
    hash(start, 64, unit);
    return ((state[0] >>> 0) * 2 ** 16 + (state[1] >>> 16)) / 2 ** 48;
  };
}

/** Where each arm's stretch of [0, 1) ends. An arm of weight 0 has an empty stretch. */
export function edges(weights: number[]): number[] {
  let total = 0;
  return weights.map((weight) => (total += weight)).map((end) => end / total);
}

/** From a unit that is not yet enrolled to the index of its arm, never one of weight 0. */
export function armPicker(salt: string, weights: number[]): (unit: string) => number {
  const ends = edges(weights);
  const drawUnit = drawer(salt, "arm");
  return (unit) => {
    const draw = drawUnit(unit);
    return ends.findIndex((end) => draw < end);
  };
}
