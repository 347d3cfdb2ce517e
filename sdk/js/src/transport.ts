export class RequestError extends Error {
  /** `status` is 0 when no usable reply came. */
  constructor(
    message: string,
    readonly status = 0,
    readonly retryAfter = 0,
  ) {
    super(message);
  }

  /** The content is at fault, and the server is well. */
  get invalid(): boolean {
    return [400, 409, 413].includes(this.status);
  }
}

export interface Reply {
  /** Undefined for 304 Not Modified. */
  body: any;
  headers: Headers;
}

export const now = (): number => performance.now();

export const warn = (message: string): void => console.warn(`Manyarm ${message}.`);

/** A timer that does not keep Node running. */
export function later(action: () => void, wait: number): ReturnType<typeof setTimeout> {
  const timer = setTimeout(action, wait);
  (timer as { unref?: () => void }).unref?.();
  return timer;
}

/** The work's result, or undefined if the deadline comes first. */
export async function until<T>(deadline: number, work: Promise<T>): Promise<T | undefined> {
  let timer;
  const late = new Promise<undefined>((end) => (timer = setTimeout(end, deadline - now())));
  const result = await Promise.race([work, late]);
  clearTimeout(timer);
  return result;
}

// A browser lets 64 KB of requests, in all, outlive their page.
const KEEPALIVE_BYTES = 60_000;
let keptAlive = 0;

/** The requests that no caller waits for, and when each began. */
const background = new Map<AbortController, { began: number; owner: Transport }>();

/**
 * A request keeps Node running. Were new ones to start while one hangs, a silent server could
 * hold the process for ever, so background work waits `STALL_RECHECK` and looks again.
 */
export const stalled = (): boolean =>
  [...background.values()].some(({ began }) => now() - began > 1000);
export const STALL_RECHECK = 50;

export class Transport {
  private readonly base: string;
  private readonly headers: Record<string, string>;

  constructor(url: string, key: string) {
    if (!/^(https?:\/\/[^/]|\/)/i.test(url)) {
      throw new TypeError(`The url must look like https://manyarm.example.com, not ${url}.`);
    }
    if (typeof key !== "string" || !/^[!-~]+$/.test(key.trim())) {
      throw new TypeError("A key is needed: make one with `manyarm create_key`.");
    }
    this.base = url.replace(/\/+$/, "") + "/api/v1/";
    this.headers = { Authorization: `Bearer ${key.trim()}`, "Content-Type": "application/json" };
  }

  abortBackground(): void {
    for (const [abort, { owner }] of background) if (owner === this) abort.abort("exiting");
  }

  /** POSTs the body, or GETs without one. Rejects only with a RequestError. */
  async request(route: string, body: unknown, deadline: number, headers = {}): Promise<Reply> {
    const content = body === undefined ? undefined : encode(body);
    const size = content?.length ?? 0;
    const kept = keptAlive + size <= KEEPALIVE_BYTES ? size : 0;
    const abort = new AbortController();
    const timer = later(() => abort.abort("timed out"), Math.max(0, deadline - now()));
    let response: Response, text: string;
    keptAlive += kept;
    if (route !== "assign") background.set(abort, { began: now(), owner: this });
    try {
      response = await fetch(this.base + route, {
        method: content ? "POST" : "GET",
        headers: { ...this.headers, ...headers },
        body: content,
        keepalive: kept > 0,
        redirect: "manual",
        signal: abort.signal,
      });
      text = await response.text();
    } catch (error) {
      throw new RequestError(`no reply from the server (${(error as Error).cause ?? error})`);
    } finally {
      keptAlive -= kept;
      background.delete(abort);
      clearTimeout(timer);
    }
    return { body: decode(response, text), headers: response.headers };
  }
}

function encode(body: unknown): Uint8Array<ArrayBuffer> {
  let text;
  try {
    text = JSON.stringify(body);
  } catch {
    try {
      text = JSON.stringify(body, (_, value) => (typeof value === "bigint" ? `${value}` : value));
    } catch (error) {
      throw new RequestError(`it cannot be written as JSON (${error})`, 400);
    }
  }
  return new TextEncoder().encode(text);
}

function decode({ ok, status, headers }: Response, text: string): unknown {
  if (status === 304) return undefined;
  let body;
  try {
    body = JSON.parse(text);
  } catch {
    // A proxy's error page: the status says enough.
  }
  if (!ok) {
    const message = `the server answered ${status}${body?.error ? `: ${body.error}` : ""}`;
    throw new RequestError(message, status, 1000 * Number(headers.get("Retry-After")) || 0);
  }
  if (!body) throw new RequestError("the reply was not Manyarm's: check the url");
  return body;
}
