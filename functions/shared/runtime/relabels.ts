import type { ObjectRef } from '../../../events/bus.ts';
import type { Action, Finding, Key, Task } from '../chores/chore.ts';
import { beingRelabelled } from '../chores/journals.ts';
import { namespaceOf } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';

/** A claim looks orphaned while a relabel has its workload away. */
export async function withoutFalseOrphans(
  reader: Reader,
  key: Key,
  findings: Finding[],
): Promise<Finding[]> {
  const others = findings.filter(({ reason }) => reason !== 'OrphanedClaim');
  if (others.length === findings.length) return findings;
  return (await beingRelabelled(reader, namespaceOf(key))).length > 0 ? others : findings;
}

/** The actions that no relabel under way stands against. In a namespace's run, each holds back those that name no `workload`. */
export async function clearOfRelabels(
  reader: Reader,
  chore: Task,
  key: Key,
  actions: Action[],
): Promise<Action[]> {
  if (chore.followsJournal) return actions;
  if (actions.length === 0) return [];
  const relabelled = await beingRelabelled(reader, namespaceOf(key));
  const waitsFor = (workload: ObjectRef): boolean =>
    relabelled.some(
      ({ kind, name }) =>
        workload.kind === 'Namespace' || (workload.kind === kind && workload.name === name),
    );
  return actions.filter(({ workload = key }) => workload === 'none' || !waitsFor(workload));
}
