import type { Context } from '../shared/chores/chore.ts';
import { namespaceRef, type KubeObject } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import { protectiveIn } from '../shared/storage/danger.ts';
import type { Disk } from '../shared/storage/facts.ts';
import { dependsOn, readOwners, uidsOf } from '../shared/storage/ownership.ts';
import { readProtection } from '../shared/storage/protection.ts';
import { hasTermSettings } from '../shared/storage/terms.ts';
import { protectionStep } from '../shared/storage/volume/protect.ts';
import { quarantineStep } from '../shared/storage/volume/quarantine.ts';
import { take, type Step } from './step.ts';

// A set's settings go with it, so every volume that they apply to must first have them on record.

export function handsDownTerms(workload: KubeObject | undefined): boolean {
  return workload?.kind === 'StatefulSet' && hasTermSettings(workload);
}

/** The disks of each such set that may go with the workload, also those whose claims are deleted. */
export async function readHeirs(
  reader: Reader,
  workload: KubeObject,
  context: Context,
): Promise<Disk[]> {
  const { namespace = '', uid } = workload.metadata;
  const all = await reader.listMetadata('StatefulSet', { namespace, lean: true });
  const sets = all.filter(handsDownTerms);
  const owners = await readOwners(reader, namespace, sets, 'namespaced');
  const going = uidsOf(
    sets.filter(
      (set) => set.metadata.uid === uid || dependsOn(set, new Set([uid]), owners) !== false,
    ),
  );
  if (going.size === 0) return [];
  const whole = { ...context, isNamespaceEdit: false };
  const needs = { users: undefined, neighbours: undefined };
  const { claims, volumes } = await readProtection(namespaceRef(namespace), reader, whole, needs);
  return [...claims.values(), ...volumes.values()].filter((disk) =>
    (disk.claim ? [disk.membership ?? []].flat() : disk.memberships).some(({ set }) =>
      going.has(set.metadata.uid),
    ),
  );
}

export function handDownTerms(heirs: Disk[], context: Context): Step {
  const steps = heirs.map((disk) =>
    disk.claim ? protectionStep(disk, undefined, context) : quarantineStep(disk, context),
  );
  return take(steps.flatMap(protectiveIn));
}
