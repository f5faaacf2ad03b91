import pMap from 'p-map';
import type { ActionTaken } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import { installNamespace, quarantineLabel, userOf } from '../../../events/names.ts';
import { actionsFor, combine, type Context, type Decision, type Task } from '../chores/chore.ts';
import { groupBy } from '../kubernetes/group-by.ts';
import {
  claimNamespaceOf,
  describe,
  isTerminating,
  namespaceRef,
  refOf,
  type KubeObject,
  type Volume,
} from '../kubernetes/objects.ts';
import { doubtOnFate, isDoomed } from '../storage/claim/doomed.ts';
import { isScaledAway } from '../storage/claim/membership.ts';
import { isTemporary } from '../storage/claim/owners.ts';
import { isScratch, termsOf } from '../storage/claim/terms.ts';
import { hasOwnPause, ownVolumeOf, type ClaimFacts } from '../storage/facts.ts';
import { isCovered, isHoldable } from '../storage/hold/list.ts';
import { holdName } from '../storage/hold/policy.ts';
import { findHeld, listHoldable, listOf, readHold, readHoldObjects } from '../storage/hold/read.ts';
import { isClusterPaused } from '../storage/pause.ts';
import { readProtection, type ProtectionView } from '../storage/protection.ts';
import { leaving, leavingBorrowed, quarantineStep } from '../storage/volume/quarantine.ts';
import { asLeft, policyLabel, withLabel } from '../storage/volume/record.ts';
import { recordFor, transition } from '../storage/volume/transition.ts';
import { runChore, type Outcome } from './runner.ts';
import { openSession, type SessionOptions } from './session.ts';
import { replaceDeletedVolumes } from './stand-ins.ts';

// The one way in which the hold is removed. Removing it destroys every held disk within seconds.

interface Ending extends SessionOptions {
  /** The claims are released right afterwards. */
  isReleasing?: boolean;
  /** Asked before each write that removes something, for the work before those can take long. */
  isCalledOff?: () => Promise<boolean>;
}

/** Only an installation that has looked after the hold ends it when it goes. */
export function tendsHold({ chores, dryRun }: Config): boolean {
  return !dryRun && chores.includes('protect-claims');
}

/** An ephemeral claim that asks for an undo is always about to go: an uninstall itself may restart its pod. */
function isUnreleasable(facts: ClaimFacts): boolean {
  return (isTemporary(facts.claim) && !isScratch(facts)) || isDoomed(facts) || hasOwnPause(facts);
}

/** Whoever cannot tell whether a claim is about to go may neither end its hold, nor make it Retain for good. */
function leftToOthers(facts: ClaimFacts): Partial<Decision> {
  const doubt = doubtOnFate(facts);
  if (!doubt) return {};
  const message = `${describe(facts.claim)} is protected, but ${doubt}. Run "kubetender uninstall --holds-only --yes" with the right to list that.`;
  return { findings: [{ reason: 'ClaimAtRisk', object: refOf(facts.claim), message }] };
}

/** Retain stands in for the hold where that may not end: for a claim that is about to go, or is paused. */
function retainIfUnreleasable(facts: ClaimFacts, context: Context): Partial<Decision> {
  const volume = ownVolumeOf(facts);
  const isHeld = volume && isHoldable(volume) && isCovered(volume, listOf(facts.cluster.hold));
  if (!isHeld) return {};
  if (!isUnreleasable(facts)) return leftToOthers(facts);
  // Under Retain it would vanish with its claim, and could not be restored.
  if (isTerminating(volume)) {
    const message = `${describe(volume)} has been deleted, and ${describe(facts.claim)} is paused or about to go. Try again once that is over.`;
    return { findings: [{ reason: 'ClaimAtRisk', object: refOf(facts.claim), message }] };
  }
  // As after a mark, the window then counts from the volume's release.
  const record = recordFor(
    volume,
    facts,
    { ...termsOf(facts, context), paused: true, markedAt: context.now.toISOString() },
    context.now,
  );
  const actions = actionsFor(
    transition(volume, { state: 'quarantined', record: asLeft(volume, record) }),
    {
      reason: 'VolumeKept',
      message: `${describe(volume)} is set to Retain, so that it outlives ${describe(facts.claim)}.`,
      protects: true,
    },
  );
  return { actions };
}

const quarantineAll: Task<ProtectionView> = {
  name: 'protect-claims',
  read: (key, reader, context) =>
    readProtection(key, reader, context, {
      owners: 'any',
      neighbours: () => [],
      users: (disk) => !!disk.claim && isScaledAway(disk.membership),
    }),
  decide: ({ claims, volumes }, context) =>
    combine([
      ...[...volumes.values()].map((facts) => ({
        actions: facts.state === 'held' ? quarantineStep(facts, context).actions : [],
      })),
      ...[...claims.values()].map((facts) => retainIfUnreleasable(facts, context)),
    ]),
};

/** Every borrowed Retain is marked as left, but for one that a release is about to give back. */
function leaveRetains({ isReleasing }: Ending): Task<ProtectionView> {
  return {
    ...quarantineAll,
    decide({ claims, volumes }) {
      const staying = [...claims.values()].filter((facts) => !isReleasing || isUnreleasable(facts));
      const inUse = staying.flatMap((facts) => ownVolumeOf(facts) ?? []);
      const actions = [
        ...[...volumes.values()].flatMap(leaving),
        ...inUse.flatMap(leavingBorrowed),
      ];
      return { actions, findings: [] };
    },
  };
}

const removeHold = ({ isCalledOff }: Ending): Task<KubeObject[]> => ({
  name: 'protect-claims',
  read: async (_, reader) => ((await isCalledOff?.()) ? [] : readHoldObjects(reader)),
  decide: ([object]) => ({
    actions: object
      ? [
          {
            reason: 'HoldRemoved',
            message: `Deleted ${describe(object)}.`,
            write: { verb: 'delete', object },
          },
        ]
      : [],
    findings: [],
  }),
});

/** The findings name what only the hold can keep safe. */
type Done = Pick<Outcome, 'actions' | 'findings'>;

async function quarantineHeld(options: SessionOptions): Promise<Done> {
  const { cluster } = options;
  const list = listOf(await readHold(cluster));
  const covered = await listHoldable(cluster, (volume) => isCovered(volume, list));
  async function quarantineIn([namespace, volumes]: [string, Volume[]]): Promise<Done> {
    const done = await runChore(quarantineAll, namespaceRef(namespace), openSession(options));
    const deleted = volumes.filter(isTerminating).map(({ metadata }) => metadata.name);
    if (deleted.length > 0) await replaceDeletedVolumes(options, namespace, deleted);
    return done;
  }
  const byNamespace = groupBy(covered, (volume) => claimNamespaceOf(volume) ?? '');
  const all = await pMap(byNamespace, quarantineIn, { concurrency: 4 });
  return {
    actions: all.flatMap((one) => one.actions),
    findings: all.flatMap((one) => one.findings),
  };
}

async function leaveAllRetains(options: Ending): Promise<void> {
  const lists = await pMap([quarantineLabel, policyLabel], (label) =>
    options.cluster.listMetadata('PersistentVolume', {
      labels: withLabel(label).labels,
      lean: true,
    }),
  );
  const namespaces = new Set(lists.flat().flatMap((volume) => claimNamespaceOf(volume) ?? []));
  await pMap(
    namespaces,
    (name) => runChore(leaveRetains(options), namespaceRef(name), openSession(options)),
    { concurrency: 4 },
  );
}

/** A chore that still runs would make the policy again. */
async function cutOffChore({ cluster, isCalledOff }: Ending): Promise<void> {
  const object = await cluster.get('ClusterRoleBinding', '', userOf('protect-claims'));
  if (object && !(await isCalledOff?.())) await cluster.write({ verb: 'delete', object });
}

/** For an installation that goes, and leaves the policy with nobody to look after it. */
export async function leaveHolds(target: SessionOptions): Promise<Done> {
  const options = { ...target, config: { ...target.config, dryRun: false } };
  const done = await quarantineHeld(options);
  await leaveAllRetains(options);
  return done;
}

/** A pause can come between the delete of the last binding, which ends the hold, and that of the policy. */
async function errorOfUnfinished(options: SessionOptions, obstacles: string[]): Promise<Error> {
  const objects = await readHoldObjects(options.cluster);
  if (!objects.some(({ kind }) => kind === 'ValidatingAdmissionPolicyBinding'))
    return new Error(
      `The hold has ended, so a delete is final, but its policy is left. ${obstacles.join(' ')}`,
    );
  const held = (await findHeld(options.cluster)).map(
    (volume) => `${describe(volume)} is held, and could not be quarantined.`,
  );
  return new Error(
    `The hold stays, for removing it could destroy disks. ${[...obstacles, ...held].join(' ')}`,
  );
}

/** The first half of `endHolds`. It throws if something is in the way of the second. */
export async function prepareToEndHolds(target: SessionOptions): Promise<ActionTaken[]> {
  const { actions, findings } = await quarantineHeld(target);
  const obstacles = findings.map(({ message }) => message);
  if (obstacles.length > 0) throw await errorOfUnfinished(target, obstacles);
  return actions;
}

const rounds = 5;

/** Quarantines what is held, and only then removes the policy and its bindings. It takes an administrator's rights. */
export async function endHolds(target: Ending): Promise<ActionTaken[]> {
  const options = { ...target, config: { ...target.config, dryRun: false } };
  const actions: ActionTaken[] = [];
  let obstacles: string[] = [];
  // The gate would refuse the removal too, but only once the chore has lost its rights.
  if (await isClusterPaused(options.cluster))
    throw new Error(`The hold stays, for the namespace ${installNamespace} is paused.`);
  // Claims may still be going while this runs, and the gate then turns the removal back.
  for (let round = 0; round < rounds; round++) {
    if (await options.cluster.get('ValidatingAdmissionPolicy', '', holdName)) {
      const left = await quarantineHeld(options);
      actions.push(...left.actions);
      obstacles = left.findings.map(({ message }) => message);
      if (obstacles.length > 0) continue;
      await leaveAllRetains(options);
    }
    await cutOffChore(options);
    const removal = await runChore(
      removeHold(options),
      namespaceRef(installNamespace),
      openSession(options),
    );
    actions.push(...removal.actions);
    obstacles = removal.findings.map(({ message }) => message);
    if (removal.againAt ?? (removal.unfinished === true || obstacles.length > 0)) continue;
    // A sweep may have quarantined more meanwhile.
    await leaveAllRetains(options);
    return actions;
  }
  throw await errorOfUnfinished(options, obstacles);
}
