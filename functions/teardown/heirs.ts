import { actionsFor, type Action, type Context } from '../shared/chores/chore.ts';
import {
  describe,
  isTerminating,
  namespaceRef,
  type KubeObject,
} from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { hasSettings } from '../shared/settings/effective.ts';
import { isInHand } from '../shared/storage/claim/guard.ts';
import { needsOfMember, settleClaim } from '../shared/storage/claim/settle.ts';
import { protectiveIn } from '../shared/storage/danger.ts';
import { isPausedClaim, type ClaimFacts, type Disk } from '../shared/storage/facts.ts';
import { dependsOn, readOwners, uidsOf } from '../shared/storage/ownership.ts';
import { readProtection } from '../shared/storage/protection.ts';
import { hasTermSettings } from '../shared/storage/terms.ts';
import { protectionStep } from '../shared/storage/volume/protect.ts';
import { quarantineStep } from '../shared/storage/volume/quarantine.ts';
import { take, type Step } from './step.ts';

// A set's settings go with it, so every claim and volume that they apply to must first have them on record.

export function handsDownTerms(workload: KubeObject | undefined): boolean {
  return workload?.kind === 'StatefulSet' && hasTermSettings(workload);
}

/** The disks of each set with settings that may go with the workload, also those whose claims are deleted. */
export async function readHeirs(
  reader: Reader,
  workload: KubeObject,
  context: Context,
): Promise<Disk[]> {
  const { namespace = '', uid } = workload.metadata;
  const all = await reader.listMetadata('StatefulSet', { namespace, lean: true });
  // The workload's own claims get its other settings with their guard.
  const sets = all.filter((set) => (set.metadata.uid === uid ? handsDownTerms : hasSettings)(set));
  const owners = await readOwners(reader, namespace, sets, 'namespaced');
  const going = uidsOf(
    sets.filter(
      (set) => set.metadata.uid === uid || dependsOn(set, new Set([uid]), owners) !== false,
    ),
  );
  if (going.size === 0) return [];
  const whole = { ...context, isNamespaceEdit: false };
  const needs = { users: undefined, neighbours: undefined, revisions: () => true };
  const { claims, volumes } = await readProtection(namespaceRef(namespace), reader, whole, needs);
  return [...claims.values(), ...volumes.values()].filter((disk) =>
    (disk.claim ? [disk.membership ?? []].flat() : disk.memberships).some(({ set }) =>
      going.has(set.metadata.uid),
    ),
  );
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
