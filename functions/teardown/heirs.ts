import { actionsFor, type Action, type Context, type Finding } from '../shared/chores/chore.ts';
import type { Known } from '../shared/kubernetes/known.ts';
import {
  describe,
  isTerminating,
  namespaceRef,
  type KubeObject,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { annotationsOf, hasSettings, isPaused } from '../shared/settings/effective.ts';
import { isInHand } from '../shared/storage/claim/guard.ts';
import { needsOfMember, settleClaim } from '../shared/storage/claim/settle.ts';
import { protectiveIn } from '../shared/storage/danger.ts';
import { isPausedClaim, type ClaimFacts, type Disk } from '../shared/storage/facts.ts';
import { dependsOn, readOwners, uidsOf } from '../shared/storage/ownership.ts';
import { readProtection } from '../shared/storage/protection.ts';
import { hasTermSettings } from '../shared/storage/terms.ts';
import { protectionStep } from '../shared/storage/volume/protect.ts';
import { quarantineStep } from '../shared/storage/volume/quarantine.ts';
import { refusal } from './request.ts';
import { take, type Step } from './step.ts';

// A set's settings go with it, so every claim and volume that they apply to must first have them on record.

export function handsDownTerms(workload: KubeObject | undefined): boolean {
  return workload?.kind === 'StatefulSet' && hasTermSettings(workload);
}

export interface Heritage {
  /** The sets with settings that the workload is known to own. */
  ownedSets?: KubeObject[];
  /** The disks of each set with settings that may go, also those whose claims are deleted. */
  heirs?: Disk[];
}

export async function readHeritage(
  reader: Reader,
  workload: KubeObject,
  context: Context,
): Promise<Heritage> {
  const { namespace = '', uid } = workload.metadata;
  const all = await reader.listMetadata('StatefulSet', { namespace, lean: true });
  // The workload's own claims get its other settings with their guard.
  const sets = all.filter((set) => (set.metadata.uid === uid ? handsDownTerms : hasSettings)(set));
  const owners = await readOwners(reader, namespace, sets, 'namespaced');
  const isOwned = (set: KubeObject): Known<boolean> => dependsOn(set, new Set([uid]), owners);
  const going = uidsOf(sets.filter((set) => set.metadata.uid === uid || isOwned(set) !== false));
  if (going.size === 0) return {};
  const whole = { ...context, isNamespaceEdit: false };
  const needs = { users: undefined, neighbours: undefined, revisions: () => true };
  const { claims, volumes } = await readProtection(namespaceRef(namespace), reader, whole, needs);
  const heirs = [...claims.values(), ...volumes.values()].filter((disk) =>
    (disk.claim ? [disk.membership ?? []].flat() : disk.memberships).some(({ set }) =>
      going.has(set.metadata.uid),
    ),
  );
  return { ownedSets: sets.filter((set) => isOwned(set) === true), heirs };
}

export function pausesAmong(workload: KubeObject, ownedSets: KubeObject[] = []): Finding[] {
  return ownedSets
    .filter((set) => isPaused([annotationsOf(set, 'object')]))
    .map((set) => refusal(workload, `it would take ${describe(set)} along, which is paused.`));
}

function recordingOrigin(facts: ClaimFacts, context: Context): Action[] {
  const { claim } = facts;
  const { origin } = needsOfMember(facts, context);
  if (!origin || isTerminating(claim) || isInHand(claim) || isPausedClaim(facts)) return [];
  const message = `Recorded the settings of its set on ${describe(claim)}.`;
  return actionsFor(settleClaim(facts, { origin }), { reason: 'OriginRecorded', message });
}

export function handDownSettings(heirs: Disk[], context: Context): Step {
  const actions = heirs.flatMap((disk) =>
    disk.claim
      ? [
          ...protectiveIn(protectionStep(disk, undefined, context)),
          ...recordingOrigin(disk, context),
        ]
      : protectiveIn(quarantineStep(disk, context)),
  );
  return take(actions);
}
