/** An id. An integer means its decimal spelling. A `Token` also has this shape. */
export type Unit = string | number | bigint | { readonly unit: string; complete: boolean };

export type Attributes = Record<string, unknown>;

/** The arm to show, and why. Only an `enrolled` unit counts in the results. */
export interface Assignment<Payload = unknown> {
  experiment: string;
  arm: string | null;
  payload: Payload | null;
  enrolled: boolean;
  reason: string;
  period: number | null;
  unit: Unit;
  attributes?: Attributes;
}

export interface AssignOptions {
  attributes?: Attributes;
  /** The arm to return on any failure. */
  default?: string | null;
}

export interface TrackOptions {
  properties?: Attributes;
  /** Observations with the same event and id count once. */
  id?: string | number;
  /** Text is ISO 8601, such as a bare date. A number is Unix seconds or milliseconds. */
  timestamp?: Date | string | number;
  /** It counts in this experiment alone. */
  experiment?: string;
  /** This is the corrected form of the observation with its event and id. */
  replace?: boolean;
}

/** Times are in milliseconds. */
export interface Options {
  url: string;
  key: string;
  timeout?: number;
  flushInterval?: number;
  maxQueue?: number;
  exitTimeout?: number;
  onDrop?: (count: number, reason: string) => void;
}

/** What became of everything queued. Each item is in exactly one count. */
export interface Delivery {
  delivered: number;
  dropped: number;
  pending: number;
}
