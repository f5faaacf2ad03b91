import type { FindingRaised } from '../../../events/bus.ts';
import { isKind, kinds } from '../../../events/kinds.ts';
import { snapshots } from '../../../functions/shared/storage/users.ts';
import { attributesClasses } from '../../../functions/shared/storage/cost.ts';
import type { Inventory } from './inventory.ts';
import { snapshotContents } from './storage/snapshot-contents.ts';

/** Something that could not be read, and what the report lacks for it. */
export interface Unseen {
  /** Only in a report on several. */
  cluster?: string;
  resource: string;
  /** Empty if it is the whole cluster. */
  namespaces: string[];
  effect: string;
}

const effects: Record<string, string> = {
  Namespace: 'other namespaces, or their settings, are left out',
  Node: 'blocked rollouts are not found',
  PersistentVolume: 'volumes without a claim are left out, and it is not known what is protected',
  StorageClass: 'only claims.prices gives a price',
  ConfigMap: "kubetender's ledgers and journals, and a node autoscaler, are not taken into account",
  Secret: 'pull secrets are not used',
  ServiceAccount: 'pull secrets are not used',
  PersistentVolumeClaim: 'claims are left out',
  Pod: 'skew and blocked rollouts are not found, and no claim is called orphaned',
  ControllerRevision: 'claims whose set is gone are left out',
  HorizontalPodAutoscaler: 'no claim is called orphaned',
};

function effectOf(what: string): string {
  if (what === attributesClasses) return 'volumes that have one get no price';
  if (what === snapshotContents)
    return 'snapshots that outlived their VolumeSnapshots are left out';
  if (what === snapshots)
    return 'these are left out, and a claim that only one uses looks orphaned';
  if (!isKind(what)) return 'a claim that only one of these uses looks orphaned';
  return effects[what] ?? 'these are left out, and no claim is called orphaned';
}

export function unseenIn({ gaps }: Inventory): Unseen[] {
  return [...gaps]
    .map(([what, namespaces]) => ({
      resource: isKind(what) ? kinds[what].resource : what,
      namespaces: namespaces.has('') ? [] : [...namespaces].sort(),
      effect: effectOf(what),
    }))
    .sort((one, other) => (one.resource < other.resource ? -1 : 1));
}

export function describeUnseen({ cluster, resource, namespaces, effect }: Unseen): string {
  const more = namespaces.length > 5 ? ` and ${namespaces.length - 5} more` : '';
  const where = namespaces.length > 0 ? ` in ${namespaces.slice(0, 5).join(', ')}${more}` : '';
  const what = resource === 'cluster' ? '' : `${resource}${where}: `;
  return `${cluster ? `${cluster}: ` : ''}${what}${effect}`;
}

/** Why it is not certain that nothing uses a claim of this namespace. */
export function doubtAbout(namespace: string, { gaps }: Inventory): string | undefined {
  const unread = [...gaps].filter(([what, where]) => !isKind(what) && where.has(namespace));
  if (unread.length === 0) return undefined;
  return `${unread.map(([what]) => what).join(', ')} could not be read, and might use it`;
}

/** Drops the findings that would rest on a "none" that is not known, and qualifies those that might. */
export function allowingForGaps(findings: FindingRaised[], inventory: Inventory): FindingRaised[] {
  return findings.flatMap((finding) => {
    const { reason, object, message } = finding;
    if (reason === 'QuarantineBlocked' && inventory.gaps.has('PersistentVolume')) return [];
    const doubt = reason === 'OrphanedClaim' && doubtAbout(object.namespace, inventory);
    if (!doubt) return finding;
    return {
      ...finding,
      message: `${message} This is not certain: ${doubt}.`,
      severity: 'info' as const,
    };
  });
}
