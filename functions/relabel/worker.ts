import { journalPrefix, installNamespace } from '../../events/names.ts';
import { nothingDue, type Context, type Decision, type Key } from '../shared/chores/chore.ts';
import { isLive } from '../shared/kubernetes/cluster.ts';
import { describe, isTerminating } from '../shared/kubernetes/objects.ts';
import type { Reader } from '../shared/kubernetes/reader.ts';
import type { Reading } from '../shared/kubernetes/records.ts';
import { decide, type Worker } from './decide.ts';
import { isOrphanedSet, readDoubt } from './doubt.ts';
import { parseJournal } from './journal.ts';
import { readView, type Fetch, type View } from './view.ts';

/** One worker's look at a journal. */
export interface Look {
  key: Key;
  worker: Worker;
  view: Reading<View>;
  /** How long the reading took, which counts against the lease. */
  took: number;
}

async function withDoubt(
  view: View,
  reader: Reader,
  worker: Worker,
  { config, now }: Context,
): Promise<View> {
  const { lease } = view.progress;
  const isHeld = lease?.holder === worker.holder && new Date(lease.until) > now;
  const mayHaveChanged = view.workload ? isTerminating(view.workload) : !isHeld;
  if (!(mayHaveChanged || isOrphanedSet(view)) || !isLive(reader)) return view;
  return { ...view, doubt: await readDoubt(reader, view, config) };
}

export async function look(
  key: Key,
  reader: Reader,
  context: Context,
  worker: Worker,
  fetch: Fetch,
): Promise<Look> {
  const started = Date.now();
  // Only administrators can write there. A ConfigMap anywhere else is never taken for a journal.
  const isJournal =
    key.kind === 'ConfigMap' &&
    key.namespace === installNamespace &&
    key.name.startsWith(journalPrefix);
  const journal = parseJournal(
    isJournal ? await reader.get('ConfigMap', installNamespace, key.name) : undefined,
  );
  const view: Look['view'] =
    journal.state === 'present'
      ? {
          state: 'present',
          value: await withDoubt(
            await readView(reader, journal.value, fetch),
            reader,
            worker,
            context,
          ),
        }
      : journal;
  return { key, worker, view, took: Date.now() - started };
}

export function turnFor({ key, worker, view, took }: Look, context: Context): Decision {
  if (view.state === 'absent') return nothingDue;
  if (view.state === 'present') {
    return decide(view.value, { ...context, now: new Date(context.now.getTime() + took) }, worker);
  }
  const message = `The relabel journal ${describe(key)} is left alone: it ${view.problem}. Finish it with the kubetender that wrote it.`;
  return { actions: [], findings: [{ reason: 'UnreadableRecord', object: key, message }] };
}
