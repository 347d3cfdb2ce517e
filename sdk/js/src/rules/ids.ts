/** What programs write where they have no id. It mirrors ids.py. */

const PADDING = /^[ \t\r\n"']+|[ \t\r\n"']+$/g;
const ANY_CASE = new Set([
  ...["", "undefined", "null", "none", "(null)", "<null>", "<nil>", "<na>", "n/a", "#n/a"],
  ...["\\n", "[object object]", "[object promise]", "{}", "[]", "true", "false"],
  ...["anonymous", "anonymoususer", "guest", "unknown", "(not set)"],
  "00000000-0000-0000-0000-000000000000",
]);
const EXACTLY = new Set(["NaN", "nan", "nil"]);
const APOSTROPHE = 39; // No padding has a higher code.

export function isPlaceholder(unit: string): boolean {
  const bare = unit.charCodeAt(0) > APOSTROPHE && unit.charCodeAt(unit.length - 1) > APOSTROPHE;
  const text = bare ? unit : unit.replace(PADDING, "");
  return ANY_CASE.has(text.toLowerCase()) || EXACTLY.has(text);
}
