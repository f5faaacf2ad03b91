import type { ObjectRef } from '../../../events/bus.ts';
import type { Action, Key, Task } from '../chores/chore.ts';
import { beingRelabelled } from '../chores/journals.ts';
import { namespaceOf } from '../kubernetes/objects.ts';
import type { Reader } from '../kubernetes/reader.ts';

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
