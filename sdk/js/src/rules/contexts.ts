/** Which context a unit is in, and so which weights it gets. It mirrors contexts.py. */

import type { Attributes } from "../types.js";
import { drawer, edges } from "./hashing.js";
import { asNumber, asSent, asText } from "./values.js";

interface Coding {
  name: string;
  values: string[];
  cuts: number[];
}

export interface ContextWeights {
  attributes: Coding[];
  weights: number[][];
  rows: number[];
}

/** 0 for a value that is missing or not listed. A cut begins a band. */
function codeOf({ values, cuts }: Coding, found: unknown): number {
  if (!cuts.length) return values.indexOf(asText(found)!) + 1;
  const number = asNumber(found);
  if (number === undefined) return 0;
  let band = 0;
  while (band < cuts.length && cuts[band] <= number) band++;
  return band + 1;
}

/** From a new unit and its attributes to the index of its arm. */
export function contextPicker(salt: string, contexts: ContextWeights) {
  const ends = contexts.weights.map(edges);
  const drawUnit = drawer(salt, "arm");
  return (unit: string, attributes: Attributes): number => {
    let context = 0;
    for (const coding of contexts.attributes) {
      const codes = coding.cuts.length ? coding.cuts.length + 2 : coding.values.length + 1;
      context = context * codes + codeOf(coding, asSent(attributes[coding.name]));
    }
    const draw = drawUnit(unit);
    return ends[contexts.rows[context]].findIndex((end) => draw < end);
  };
}
