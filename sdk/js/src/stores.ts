type Found = string | null | undefined;

/** Text by key, shared by every process and never evicted. A Redis client is one. */
export interface Store {
  get(key: string): Found | Promise<Found>;
  set(key: string, value: string): unknown;
}

/** The default: a bounded cache in this process. What it lacks, the server is asked. */
export class RecentUnits implements Store {
  private recent = new Map<string, string>();
  private older = new Map<string, string>();

  get(key: string): string | undefined {
    return this.recent.get(key) ?? this.older.get(key);
  }

  set(key: string, value: string): void {
    if (this.recent.size >= 50_000) [this.older, this.recent] = [this.recent, new Map()];
    this.recent.set(key, value);
  }
}
