// All that kubetender has left in a cluster, read afresh before and after the removal.
import type { ObjectRef } from '../../../../events/bus.ts';
import { workloadKinds } from '../../../../events/kinds.ts';
import {
  installNamespace,
  journalPrefix,
  protectedLabel,
  settingPrefix,
  statePrefix,
} from '../../../../events/names.ts';
import { installedKinds, installedObjects } from '../../../../functions/install/index.ts';
import { placedRecord } from '../../../../functions/place-pods/index.ts';
import {
  journalNamespaceLabel,
  journalWorkloadAnnotation,
} from '../../../../functions/shared/chores/journals.ts';
import type { Cluster } from '../../../../functions/shared/kubernetes/cluster.ts';
import {
  claimNamespaceOf,
  controllerOf,
  is,
  isTerminating,
  refOf,
  type KubeObject,
  type Volume,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { pinsRecord } from '../../../../functions/shared/pins/record.ts';
import { ledgerLabel, namespaceOfLedger } from '../../../../functions/shared/runtime/ledger.ts';
import { findHeld, readHoldObjects } from '../../../../functions/shared/storage/hold/read.ts';
import {
  exemptLabel,
  hasLabel,
  isReleased,
  policyOf,
  recordOf,
} from '../../../../functions/shared/storage/volume/record.ts';
import { isRevision } from '../../../../functions/shared/workloads/workload.ts';
import {
  hasFinalizer,
  mayShowStaleRequest,
  ownRecord,
  teardownRecord,
} from '../../../../functions/teardown/index.ts';
import { podKinds, successName } from '../../../cluster/in-cluster.ts';
import { findCopies } from './copies.ts';

/** In the order in which they are dealt with. */
const parts = [
  'unfinished',
  'installation',
  'hold',
  'workload',
  'claim',
  'protected',
  'quarantined',
  'purging',
  'foreign',
  'copy',
  'home',
  'setting',
] as const;

export interface Remnant {
  part: (typeof parts)[number];
  object: ObjectRef;
  /** What it is, in words. */
  what: string;
  /** Of a volume: its claim's namespace. Of a copy: the namespace that it is of. */
  claimNamespace?: string;
  /** Taking it off changes a pod template. */
  restarts?: boolean;
  /** Of a copy: a volume in quarantine may not open without it. */
  isNeeded?: boolean;
  /** A stack has applied it, and would put it back. */
  isStacks?: boolean;
}

function keysOf({ metadata }: KubeObject, prefix: string): string[] {
  return Object.keys({ ...metadata.labels, ...metadata.annotations })
    .filter((key) => key.startsWith(prefix))
    .map((key) => key.slice(prefix.length));
}

function settingsOn(object: KubeObject): Remnant[] {
  const what = keysOf(object, settingPrefix).join(', ');
  return what ? [{ part: 'setting', object: refOf(object), what }] : [];
}

export function isBeingTornDown(object: KubeObject): boolean {
  return ownRecord(object)?.stop !== undefined || hasFinalizer(object);
}

/** A Namespace has only the record of a teardown. */
function onWorkload(workload: KubeObject): Remnant[] {
  const object = refOf(workload);
  if (isBeingTornDown(workload))
    return [{ part: 'unfinished', object, what: 'a teardown is under way' }];
  // These have copies of their owner's annotations, and go with its history.
  if (isRevision(workload) || (controllerOf(workload) && workload.kind !== 'Namespace')) return [];
  const isStale = mayShowStaleRequest(workload);
  const records = [pinsRecord, placedRecord, ...(isStale ? [] : [teardownRecord])]
    .filter((record) => record.read(workload).state !== 'absent')
    .map(({ annotation }) => annotation.slice(statePrefix.length));
  const restarts =
    workload.kind !== 'Job' && records.some((name) => ['pins', 'placement'].includes(name));
  const own: Remnant = { part: 'workload', object, what: records.join(', '), restarts };
  const stale: Remnant = { part: 'foreign', object, what: 'teardown' };
  return [
    ...(records.length > 0 ? [own] : []),
    ...(isStale ? [stale] : []),
    ...settingsOn(workload),
  ];
}

function onClaim(claim: KubeObject): Remnant[] {
  const what = keysOf(claim, statePrefix).join(', ');
  const own: Remnant = { part: 'claim', object: refOf(claim), what };
  return [...(what && !isTerminating(claim) ? [own] : []), ...settingsOn(claim)];
}

function onVolumeWithoutRecord(volume: Volume, livingClaims: Set<string>): Remnant[] {
  const object = refOf(volume);
  const what = keysOf(volume, statePrefix).join(', ');
  const isLabelled =
    hasLabel(volume, protectedLabel, exemptLabel) &&
    livingClaims.has(volume.spec?.claimRef?.uid ?? '');
  if (isLabelled)
    return [{ part: 'protected', object, what, claimNamespace: claimNamespaceOf(volume) }];
  return what ? [{ part: 'foreign', object, what }] : [];
}

function onVolume(volume: Volume, livingClaims: Set<string>): Remnant[] {
  const object = refOf(volume);
  const record = recordOf(volume);
  if (!record) return onVolumeWithoutRecord(volume, livingClaims);
  const { namespace, name, uid } = record.claim;
  const about = { object, claimNamespace: namespace, what: `the disk of ${namespace}/${name}` };
  if (record.restore)
    return [
      { part: 'unfinished', object, what: `the restore of ${namespace}/${name} is under way` },
    ];
  if (livingClaims.has(uid)) return [{ part: 'protected', ...about }];
  return [
    {
      part: policyOf(volume) !== 'Retain' && isReleased(volume) ? 'purging' : 'quarantined',
      ...about,
    },
  ];
}

async function hold(cluster: Cluster): Promise<Remnant[]> {
  const objects = await readHoldObjects(cluster);
  const held = objects.length > 0 ? await findHeld(cluster) : [];
  return [
    ...objects.map((one): Remnant => ({ part: 'hold', object: refOf(one), what: 'the hold' })),
    ...held.map((one): Remnant => ({
      part: 'hold',
      object: refOf(one),
      what: 'a held volume',
      claimNamespace: claimNamespaceOf(one),
    })),
  ];
}

function inInstallNamespace(stored: KubeObject): Remnant[] {
  const { name, labels = {}, annotations = {} } = stored.metadata;
  const object = refOf(stored);
  if (ledgerLabel in labels)
    return [{ part: 'home', object, what: 'a ledger', claimNamespace: namespaceOfLedger(name) }];
  if (name === successName) return [{ part: 'home', object, what: "the chart's mark" }];
  if (!name.startsWith(journalPrefix)) return [];
  const subject = `${annotations[journalWorkloadAnnotation] ?? ''} in ${labels[journalNamespaceLabel] ?? ''}`;
  return [{ part: 'unfinished', object, what: `a change of ${subject} is under way` }];
}

async function installation(cluster: Cluster): Promise<Remnant[]> {
  const labelled = await installedObjects(cluster, [...podKinds, ...installedKinds]);
  // The one that `serve` writes out has no label.
  const webhook = await cluster.get('MutatingWebhookConfiguration', '', 'kubetender');
  const all = [...(webhook ? [webhook] : []), ...labelled];
  return [...new Map(all.map((one) => [one.metadata.uid, one])).values()].map((one) =>
    one.kind === 'ConfigMap'
      ? { part: 'home', object: refOf(one), what: 'the configuration' }
      : {
          part: 'installation',
          object: refOf(one),
          what: 'a manifest',
          isStacks: one.metadata.managedFields?.some(
            ({ manager }) => manager === 'kubetender-install',
          ),
        },
  );
}

export async function findRemnants(cluster: Cluster): Promise<Remnant[]> {
  const metadataOnly = true;
  const livingClaims = new Set<string>();
  const found = [
    [await installation(cluster), await hold(cluster)],
    await cluster.select(
      'ConfigMap',
      { namespace: installNamespace, metadataOnly },
      inInstallNamespace,
    ),
    await cluster.select('Namespace', { metadataOnly }, (one): Remnant[] =>
      one.metadata.name === installNamespace && !isTerminating(one)
        ? [{ part: 'home', object: refOf(one), what: 'its namespace' }]
        : onWorkload(one),
    ),
    await cluster.select('PersistentVolumeClaim', { metadataOnly }, (claim) => {
      if (!isTerminating(claim)) livingClaims.add(claim.metadata.uid);
      return onClaim(claim);
    }),
    await cluster.select('PersistentVolume', {}, (one) =>
      is('PersistentVolume', one) ? [...onVolume(one, livingClaims), ...settingsOn(one)] : [],
    ),
  ];
  for (const kind of workloadKinds)
    found.push(await cluster.select(kind, { metadataOnly }, onWorkload));
  const remnants = found.flat(2);
  const quarantined = remnants.filter(({ part }) => part === 'quarantined' || part === 'hold');
  const copies = await findCopies(cluster, new Set(quarantined.map((one) => one.claimNamespace)));
  return [...remnants, ...copies].sort(
    (one, other) => parts.indexOf(one.part) - parts.indexOf(other.part),
  );
}
