/** Which account a unit is in. It mirrors accounts.py. */

import type { Attributes } from "../types.js";
import { follow, member } from "./conditions.js";
import { isPlaceholder } from "./ids.js";
import { asSent, asText } from "./values.js";

const STORABLE = /^[^\0\p{Surrogate}]{1,255}$/u;

export function accountFinder(attribute: string): (attributes: Attributes) => string | undefined {
  const steps = attribute.split(".");
  return (attributes) => {
    let found: unknown =
      member(attributes, attribute) ?? (steps.length > 1 ? follow(steps, attributes) : null);
    if (Array.isArray(found) && found.length === 1) found = asSent(found[0]);
    const text = asText(found);
    return text && STORABLE.test(text) && !isPlaceholder(text) ? text : undefined;
  };
}
