/** Delivery when a page closes or Node runs out of work. */

export interface Resident {
  /** The page may be gone in a moment. */
  leave(): void;
  /** The process may end once this settles. */
  drain(): Promise<unknown>;
}

// Only clients with something queued are held, so an idle one can be collected.
const busy = new Set<Resident>();
let listening = false;
let unloading = false;

export const inPage = typeof document !== "undefined";

export const pageIsHidden = (): boolean =>
  inPage && (unloading || document.visibilityState === "hidden");

export function listenForExit(): void {
  if (listening) return;
  listening = true;
  if (inPage) {
    const leave = () => pageIsHidden() && busy.forEach((resident) => resident.leave());
    document.addEventListener("visibilitychange", leave);
    addEventListener("pagehide", () => ((unloading = true), leave()));
    addEventListener("pageshow", () => (unloading = false));
  } else {
    const { process } = globalThis as { process?: { on?(event: string, run: () => void): void } };
    process?.on?.("beforeExit", () => busy.forEach((resident) => void resident.drain()));
  }
}

export function setBusy(resident: Resident, isBusy: boolean): void {
  if (isBusy) busy.add(resident);
  else busy.delete(resident);
}
