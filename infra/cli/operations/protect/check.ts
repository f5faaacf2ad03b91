import pMap from 'p-map';
import type { ActionTaken, FindingRaised, ObjectRef } from '../../../../events/bus.ts';
import { second } from '../../../../events/duration.ts';
import { settingsWithoutEffect } from '../../../../functions/shared/chores/check-settings.ts';
import type { Finding } from '../../../../functions/shared/chores/chore.ts';
import type { Cluster } from '../../../../functions/shared/kubernetes/cluster.ts';
import { groupBy } from '../../../../functions/shared/kubernetes/group-by.ts';
import {
  ifKnown,
  isKnown,
  unlessForbidden,
} from '../../../../functions/shared/kubernetes/known.ts';
import {
  claimNamespaceOf,
  describe,
  namespaceRef,
  refOf,
} from '../../../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../../../functions/shared/kubernetes/reader.ts';
import { snapshotOf } from '../../../../functions/shared/kubernetes/snapshot.ts';
import { findingEntry } from '../../../../functions/shared/runtime/outcomes.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import { outrankedWindow } from '../../../../functions/shared/storage/claim/findings.ts';
import { recordedOf, termsOf } from '../../../../functions/shared/storage/claim/terms.ts';
import { hasOldRelease } from '../../../../functions/shared/storage/earlier-releases.ts';
import type { ClaimFacts } from '../../../../functions/shared/storage/facts.ts';
import { coverageOf, type HoldList } from '../../../../functions/shared/storage/hold/list.ts';
import { termsOfNamespace } from '../../../../functions/shared/storage/hold/plan.ts';
import { proveNamespace, proveVolume } from '../../../../functions/shared/storage/hold/proof.ts';
import { isInForce, listOf, readHold } from '../../../../functions/shared/storage/hold/read.ts';
import { protectionMissing } from '../../../../functions/shared/storage/hold/steps.ts';
import type { Situation } from '../../../../functions/shared/storage/blockers.ts';
import { readDisks, type Disks } from '../../../../functions/shared/storage/read.ts';
import { outlast, strongerOf, type Terms } from '../../../../functions/shared/storage/terms.ts';
import { readerOf } from '../../scan/inventory.ts';
import { isTrueWithin } from '../until-done.ts';

// The proof that the API server holds what has opted in. It writes nothing.

/** A new or changed policy is in force after about a second. */
export const policyTimeout = 20 * second;
export const proofInterval = 200;

const notEnforced = 'the API server does not enforce the policy kubetender-hold for it';
const notInForce = 'the policy kubetender-hold or its binding is missing, or has been changed';

const notBound =
  'it has no volume yet, which is held only once kubetender has seen it, unless its namespace is protected';

function underOldRelease(object: ObjectRef): Finding {
  const message = `Release 0.2 is still installed, and may take the protection off single PVCs of ${describe(object)}. Upgrade the installation, or protect the namespace.`;
  return { reason: 'ProtectionMissing', object, message };
}

type Proof = () => Promise<boolean>;

/** Empty if it is proved. One that may not be asked is not. */
async function lackOfProof(object: ObjectRef, prove: Proof, timeout: number): Promise<Finding[]> {
  const isProved = await unlessForbidden(isTrueWithin(timeout, prove, proofInterval));
  if (isProved === true) return [];
  const why = isKnown(isProved) ? notEnforced : `the hold cannot be proved: ${isProved.why}`;
  return [protectionMissing(object, why)];
}

async function proveByName(cluster: Cluster, name: string): Promise<boolean> {
  const volume = await cluster.get('PersistentVolume', '', name);
  return !volume || proveVolume(cluster, volume);
}

/** The volume as it was read is tried first, which saves a request. */
async function proveClaim(cluster: Cluster, facts: ClaimFacts): Promise<boolean> {
  const volume = ifKnown(facts.volume);
  if (volume && (await proveVolume(cluster, volume))) return true;
  return proveByName(cluster, facts.claim.spec?.volumeName ?? '');
}

/** Stronger terms outlive a delete only once they are on record. The namespace's finding speaks for its claims. */
function unrecordedTerms(view: Disks, listed: Terms | undefined, context: Situation): Finding[] {
  const { namespace } = view.scope;
  function check(
    object: ObjectRef,
    due: Terms | undefined,
    recorded: Terms | undefined,
  ): Finding[] {
    if (!due || !recorded || !outlast(due, recorded)) return [];
    const message = `kubetender has not yet recorded the keep or the longer undo-window of ${describe(object)}, so a delete would get the earlier terms.`;
    return [
      {
        reason: 'ProtectionMissing',
        object,
        message,
        fix: ['kubetender', 'sweep', '-n', namespace],
      },
    ];
  }
  return [
    ...check(namespaceRef(namespace), listed, coverageOf(listOf(view.cluster.hold), namespace)),
    ...[...view.claims.values()].flatMap((facts) => {
      const recorded = recordedOf(facts);
      const covered = recorded && listed ? strongerOf(recorded, listed) : recorded;
      return check(refOf(facts.claim), termsOf(facts, context), covered);
    }),
  ];
}

export interface Check {
  namespace: string;
  /** The claims whose protection is proved. */
  proved: string[];
  findings: Finding[];
}

/** Proves the hold of a namespace that has opted in, and of each claim that has. */
export async function checkNamespace(
  { cluster, config }: Target,
  name: string,
  reader: Reader = cluster,
  timeout = 0,
): Promise<Check> {
  const context = { config, now: cluster.now() };
  const needs = { hold: true, pause: true, volume: () => true };
  const view = await readDisks(reader, { namespace: name, claims: 'all' }, context, needs);
  const { hold } = view.cluster;
  const all = [...view.claims.values()];
  const optedIn = all.filter((one) => termsOf(one, context).protectedBy);
  const claims = optedIn.filter(({ claim }) => claim.spec?.volumeName);
  const listed = termsOfNamespace(name, view.namespace, view.cluster, context);
  const isListed = listed !== undefined;
  const objects = [view.namespace ?? [], all.map(({ claim }) => claim)].flat();
  const unbound = isListed ? [] : optedIn.filter(({ claim }) => !claim.spec?.volumeName);
  const invalid = [
    ...objects.flatMap((one) => settingsWithoutEffect(one)),
    ...unbound.map(({ claim }) => protectionMissing(refOf(claim), notBound)),
    ...optedIn.flatMap(outrankedWindow),
    ...unrecordedTerms(view, listed, context),
  ];
  if (!isListed && claims.length === 0) return { namespace: name, proved: [], findings: invalid };

  async function lackOfPolicy(): Promise<Finding[]> {
    const ref = namespaceRef(name);
    if (!isInForce(hold)) return [protectionMissing(ref, isKnown(hold) ? notInForce : hold.why)];
    if (isListed) return lackOfProof(ref, () => proveNamespace(cluster, name), timeout);
    return (await unlessForbidden(hasOldRelease(cluster))) === true ? [underOldRelease(ref)] : [];
  }
  const own = await lackOfPolicy();
  const wait = own.length > 0 ? 0 : timeout;
  const lacks = await pMap(
    claims,
    (facts) => lackOfProof(refOf(facts.claim), () => proveClaim(cluster, facts), wait),
    { concurrency: 8 },
  );
  const proved = claims.flatMap(({ claim }, at) => (lacks[at]?.length ? [] : claim.metadata.name));
  return { namespace: name, proved, findings: [...invalid, ...own, ...lacks.flat()] };
}

/** The same for every namespace, from one list of volumes. */
export async function checkCluster(target: Target): Promise<Check[]> {
  const { cluster } = target;
  const volumes = await cluster.list('PersistentVolume', { lean: true });
  const byName = groupBy(volumes, ({ metadata }) => metadata.name);
  const byNamespace = groupBy(volumes, claimNamespaceOf);
  const shared = snapshotOf(cluster, new Date(), true);
  const namespaces = await cluster.listMetadata('Namespace', { lean: true });
  const reader = readerOf({
    get: (kind, namespace, name) =>
      kind === 'PersistentVolume'
        ? Promise.resolve(byName.get(name)?.[0])
        : shared.get(kind, namespace, name),
    list: (kind, query) =>
      kind === 'PersistentVolume'
        ? Promise.resolve(byNamespace.get(query.claimNamespace) ?? [])
        : cluster.list(kind, query),
    listCustom: (resource, namespace) => cluster.listCustom(resource, namespace),
  });
  const names = namespaces.map(({ metadata }) => metadata.name);
  return pMap(names, (name) => checkNamespace(target, name, reader), { concurrency: 4 });
}

/**
 * After a sweep: waits until the API server enforces the list as it is now, and says so if it does not.
 * The policy changes as a whole, so one name that `before` did not cover proves them all.
 */
export async function proveSweep(
  target: Target,
  before: HoldList,
  actions: ActionTaken[],
  only?: string,
): Promise<FindingRaised[]> {
  const { cluster } = target;
  const hold = await readHold(cluster);
  if (!isInForce(hold)) return [];
  const list = listOf(hold);
  const matching = list.globs.map(({ glob }) => glob.replace(/[*?]/g, 'x'));
  const names = only ? [only] : [...list.namespaces.keys(), ...matching];
  const listed = names.filter((name) => coverageOf(list, name));
  const namespace = listed.find((name) => !coverageOf(before, name)) ?? listed[0];
  const volume = actions.find(({ reason }) => reason === 'VolumeProtected')?.object;
  const proofs: [ObjectRef, Proof][] = [];
  if (namespace) proofs.push([namespaceRef(namespace), () => proveNamespace(cluster, namespace)]);
  if (volume) proofs.push([volume, () => proveByName(cluster, volume.name)]);
  for (const [object, prove] of proofs) {
    // A pod that sweeps may not make volumes, not even in a dry run.
    if ((await unlessForbidden(isTrueWithin(policyTimeout, prove, proofInterval))) === false)
      return [findingEntry(target, 'protect-claims', protectionMissing(object, notEnforced))];
  }
  return [];
}
