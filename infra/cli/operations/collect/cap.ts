import type { ObjectRef } from '../../../../events/bus.ts';
import { describe } from '../../../../functions/shared/kubernetes/objects.ts';
import { copyOf } from '../../../../functions/shared/kubernetes/writes.ts';
import {
  clusterLedger,
  openLedgers,
  type Ledger,
} from '../../../../functions/shared/runtime/ledger.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import { reserve } from '../../../../functions/shared/runtime/slots.ts';
import { capSlot } from '../../../../functions/shared/storage/cap.ts';

/** The hour's places for quarantines, as a command finds them. It writes nothing. */
export interface Room {
  /** Undefined if there is a place for the claim now. */
  fullUntil(claim: ObjectRef): Promise<Date | undefined>;
  /** Counts a claim that a dry run would have quarantined. */
  take(claim: ObjectRef): void;
}

export function roomUnderCap({ cluster, config }: Target): Room {
  let ledger: Ledger | undefined;
  const tryFor = (draft: Ledger, { uid = '', namespace }: ObjectRef): Date | undefined =>
    [...reserve(draft, [capSlot('quarantine', uid, config)], namespace, cluster.now()).values()][0];
  return {
    async fullUntil(claim) {
      if (!ledger || !config.dryRun) ledger = await openLedgers(cluster).read(clusterLedger);
      return tryFor(copyOf(ledger), claim);
    },
    take(claim) {
      if (ledger) tryFor(ledger, claim);
    },
  };
}

/** Unlike a chore's, a command's claim does not wait: nothing comes back to it. */
export function overCap(claim: ObjectRef, liftsAt: string, { config }: Target): string {
  const limit = config.claims.quarantinesPerHour;
  const when = limit > 0 ? `from ${liftsAt}, or raise the cap` : 'once the cap is raised';
  return `${describe(claim)} stays: it is over the cap of ${limit} an hour (claims.quarantinesPerHour). Nothing collects it later: run the command again ${when}.`;
}
