import type { Chore, Key } from '../../../../functions/shared/chores/chore.ts';
import type { Cluster } from '../../../../functions/shared/kubernetes/cluster.ts';
import { isConflict, isNotFound } from '../../../../functions/shared/kubernetes/errors.ts';
import { describe, type KubeObject } from '../../../../functions/shared/kubernetes/objects.ts';
import { pathOf } from '../../../../functions/shared/kubernetes/paths.ts';
import { valueOf } from '../../../../functions/shared/kubernetes/records.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import {
  activityOf,
  look,
  parseJournal,
  record,
  relabel,
  turnFor,
  type Fetch,
  type Journal,
  type Look,
  type Worker,
} from '../../../../functions/relabel/index.ts';
import { Failure } from '../../errors.ts';
import type { Report } from '../../report.ts';
import { runUntilDone } from '../until-done.ts';

export interface RunOptions extends Omit<Worker, 'stays'> {
  /** Asked between writes. Once it says so, the journal is left for the next worker. */
  mustStop?: () => boolean;
  onProgress?: (message: string) => void;
  now?: () => Date;
}

export interface Run extends Report {
  /** `closed`: the journal is gone. `stopped`: a finding says why not. `left`: `mustStop` said so. */
  ending: 'closed' | 'stopped' | 'left';
}

const accept = 'application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1';

function fetchWith(cluster: Cluster): Fetch {
  return async ({ object, apiVersion, resource }) => {
    const path = pathOf({ apiVersion, resource, namespaced: true }, object.namespace, object.name);
    try {
      const { metadata } = (await cluster.request({ method: 'GET', path, accept })) as KubeObject;
      return { apiVersion, kind: object.kind, metadata };
    } catch (error) {
      if (isNotFound(error)) return undefined;
      throw error;
    }
  };
}

export async function readJournal(cluster: Cluster, key: Key): Promise<Journal | undefined> {
  const reading = parseJournal(await cluster.get('ConfigMap', key.namespace, key.name));
  if (reading.state === 'unreadable')
    throw new Failure(
      `The journal ${describe(key)} ${reading.problem}. Finish it with the kubetender that wrote it.`,
    );
  return valueOf(reading);
}

/** Lets the next worker begin at once, instead of when the lease expires. */
export async function giveUpLease(cluster: Cluster, key: Key, holder: string): Promise<void> {
  const journal = await readJournal(cluster, key);
  if (journal?.progress.lease?.holder !== holder) return;
  await cluster
    .write(record(journal, { lease: undefined }, cluster.now()))
    .catch((error: unknown) => {
      if (!isConflict(error) && !isNotFound(error)) throw error;
    });
}

/** Works on a journal here, with the caller's rights, and waits whenever the cluster needs time. */
export async function runJournal(target: Target, key: Key, options: RunOptions): Promise<Run> {
  const { holder, order, onProgress, mustStop, now } = options;
  const last: { look?: Look } = {};
  const told = new Set<string>();
  const tell = (message: string): void => {
    if (!told.has(message)) onProgress?.(message);
    told.add(message);
  };
  const task: Chore<Look> = {
    ...relabel,
    read: (_, reader, context) =>
      look(key, reader, context, { holder, order, stays: true }, fetchWith(target.cluster)),
    decide(seen, context) {
      const turn = turnFor(seen, context);
      last.look = seen;
      const changes = turn.actions.filter(
        ({ write }) => write.object.metadata.namespace !== key.namespace,
      );
      const { plan, progress } = valueOf(seen.view) ?? {};
      if (plan && progress?.steps[0] && changes.length > 0)
        tell(activityOf(plan, progress.steps[0], progress.side));
      return turn;
    },
  };

  const findings: Report['findings'] = [];
  const session = { ...target, mustStop, now };
  const { ending, actions } = await runUntilDone(task, key, session, {
    stopsAtFinding: true,
    onRound: (outcome) => findings.push(...outcome.findings),
    onWait: (what) => tell(`Waiting for ${what}`),
  });
  if (last.look?.view.state === 'absent') return { ending: 'closed', actions, findings };
  return { ending: ending === 'stopped' ? 'left' : 'stopped', actions, findings };
}
