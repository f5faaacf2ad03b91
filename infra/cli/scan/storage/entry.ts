import type { ObjectRef } from '../../../../events/bus.ts';
import { gibIn, toCents, type Cost } from '../../../../functions/shared/storage/cost.ts';
import type { Labels } from '../../../../functions/shared/kubernetes/objects.ts';
import type { Ownership } from '../../../../functions/shared/storage/owner.ts';
import type { ClaimSummary } from './summary.ts';

/** What each state of idle storage means, in the order of the reports. */
export const storageStates = {
  orphaned: 'claims that their StatefulSet or their settings have given up',
  idle: 'claims that nothing uses',
  stopped: 'claims of workloads at 0 replicas',
  released: 'volumes whose claim is gone',
  available: 'volumes that wait for a claim',
  held: 'volumes of deleted claims that are yet to be quarantined',
  quarantined: 'volumes that can still be restored',
  snapshot: 'snapshots whose claim or VolumeSnapshot is gone',
  detached: 'EBS volumes that no PersistentVolume names',
};

export type StorageState = keyof typeof storageStates;

/** Where something is, whose, and since when it is idle. `null` says "not known". */
export interface About extends Ownership {
  cluster: string | null;
  since: string | null;
  /** `since` is when kubetender first saw it idle, so it may have been for longer. */
  atLeast?: true;
  labels?: Labels;
}

/** One thing that is billed and not in use. */
export interface StorageEntry extends About {
  object: ObjectRef;
  state: StorageState;
  gib: number;
  usdPerMonth: number | null;
  why: string;
  /** For a volume, that of the claim that it had. */
  namespace: string;
  /** The claim that a volume had. */
  claim?: string;
  /** The volume of a claim. */
  volume?: string;
  /** `Kind name`. */
  workload?: string;
  /** Someone has said that it is to stay. It is listed apart, and is in no total of idle storage. */
  isKept?: boolean;
  fix?: string[];
}

/** One of the `claims` in `kubetender claims -o json`. */
export interface ClaimLine extends Omit<ClaimSummary, 'monthlyCost'>, About {
  monthlyCost: number | null;
}

export function amountsOf({ bytes, monthlyCost }: Cost): Pick<StorageEntry, 'gib' | 'usdPerMonth'> {
  return { gib: gibIn(bytes), usdPerMonth: monthlyCost ?? null };
}

export interface StorageTotal {
  count: number;
  usdPerMonth: number;
  /** What `usdPerMonth` pays for. */
  pricedGib: number;
  unpricedGib: number;
}

export function totalOf(entries: StorageEntry[]): StorageTotal {
  const sum = (amountOf: (entry: StorageEntry) => number): number =>
    toCents(entries.reduce((total, entry) => total + amountOf(entry), 0));
  return {
    count: entries.length,
    usdPerMonth: sum(({ usdPerMonth }) => usdPerMonth ?? 0),
    pricedGib: sum(({ usdPerMonth, gib }) => (usdPerMonth === null ? 0 : gib)),
    unpricedGib: sum(({ usdPerMonth, gib }) => (usdPerMonth === null ? gib : 0)),
  };
}

export function dearestFirst(entries: StorageEntry[]): StorageEntry[] {
  return entries.toSorted(
    (one, other) => (other.usdPerMonth ?? 0) - (one.usdPerMonth ?? 0) || other.gib - one.gib,
  );
}
