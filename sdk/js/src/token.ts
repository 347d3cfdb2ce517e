import { unitId } from "./client.js";
import { drawer } from "./rules/hashing.js";

const MAX_ARMS = 40; // Keeps a token inside a 4 KB cookie.
const ownerDraw = drawer("", "token");

/**
 * One unit's arms, for the application to keep as `String(token)` in a cookie or a column.
 *
 * Say `isNew` only for an id made just now: the token then holds every arm that the unit has, and
 * a LocalClient never needs to ask. Text that is damaged, or another unit's, is ignored.
 */
export class Token {
  readonly unit: string;
  complete: boolean;
  private arms: [salt: string, arm: string][] = [];

  constructor(unit: string | number | bigint, text?: string | null, options?: { isNew?: boolean }) {
    this.unit = unitId(unit);
    this.complete = options?.isNew ?? false;
    if (text) this.read(text);
  }

  remember(salt: string, arm: string): void {
    const known = this.find(salt);
    if (known) known[1] = arm;
    else if (this.arms.push([salt.slice(0, 8), arm]) > MAX_ARMS) {
      this.arms.shift();
      this.complete = false;
    }
  }

  forget(): void {
    this.arms = [];
    this.complete = false;
  }

  recall(salt: string): string | undefined {
    return this.find(salt)?.[1];
  }

  toString(): string {
    const bytes = new TextEncoder().encode(JSON.stringify([this.owner, this.complete, this.arms]));
    const base64 = btoa(String.fromCharCode(...bytes));
    return base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  }

  private get owner(): number {
    return ownerDraw(this.unit) * 2 ** 48;
  }

  private find(salt: string) {
    return this.arms.find(([start]) => salt.startsWith(start));
  }

  private read(text: string): void {
    try {
      const binary = atob(text.replaceAll("-", "+").replaceAll("_", "/"));
      const bytes = Uint8Array.from(binary, (letter) => letter.charCodeAt(0));
      const [owner, complete, arms] = JSON.parse(new TextDecoder().decode(bytes));
      if (owner !== this.owner) return;
      this.arms = arms.map(([salt, arm]: unknown[]) => [`${salt}`, `${arm}`]);
      this.complete = complete === true;
    } catch {
      // The token starts empty, and the server is asked.
    }
  }
}
