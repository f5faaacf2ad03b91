import { randomBytes } from 'node:crypto';
import pMap from 'p-map';
import type { ActionTaken, BusEvent, FindingRaised } from '../../../events/bus.ts';
import { isKind, kinds } from '../../../events/kinds.ts';
import { userOf } from '../../../events/names.ts';
import { severityOf } from '../../../events/reasons/reasons.ts';
import type { Action, Finding } from '../chores/chore.ts';
import { messageOf } from '../kubernetes/errors.ts';
import { refOf, type Manifest } from '../kubernetes/objects.ts';
import type { Target } from './platform.ts';
import type { Session } from './session.ts';

type Origin = Pick<Target, 'name' | 'config'>;

/** An action as the bus and `-o json` show it. */
export function actionEntry({ name, config }: Origin, chore: string, action: Action): ActionTaken {
  const { reason, message, details } = action;
  return {
    version: 1,
    cluster: name,
    chore,
    reason,
    message,
    object: refOf(action.write.object),
    ...(details && { details }),
    dryRun: config.dryRun,
  };
}

/** A finding as the bus and `-o json` show it. */
export function findingEntry(
  { name, config }: Origin,
  chore: string,
  { remark, ...finding }: Finding,
): FindingRaised {
  return {
    version: 1,
    cluster: name,
    chore,
    ...finding,
    message: remark ? `${finding.message} ${remark}` : finding.message,
    severity: finding.severity ?? severityOf(finding.reason),
    dryRun: config.dryRun,
  };
}

function kubernetesEvent(entry: ActionTaken | FindingRaised, now: Date): Manifest {
  const { kind, namespace, name, uid } = entry.object;
  const apiVersion = isKind(kind) ? kinds[kind].apiVersion : undefined;
  const stem = name.slice(0, 200).replace(/[^a-z0-9]+/g, '-');
  return {
    apiVersion: 'v1',
    kind: 'Event',
    // Events about cluster-scoped objects live in `default`.
    metadata: {
      name: `${stem}-${randomBytes(8).toString('hex')}`,
      namespace: namespace || 'default',
    },
    // `kubectl describe` selects by the UID too.
    involvedObject: { apiVersion, kind, namespace: namespace || undefined, name, uid },
    type: 'severity' in entry && entry.severity !== 'info' ? 'Warning' : 'Normal',
    reason: entry.reason,
    message: entry.message.slice(0, 1000),
    source: { component: userOf(entry.chore) },
    firstTimestamp: now.toISOString(),
    lastTimestamp: now.toISOString(),
    count: 1,
  };
}

/** Tells the log, `kubectl describe` and the bus. A dry run writes no Kubernetes Event. */
export async function announce(
  session: Session,
  actions: ActionTaken[],
  findings: FindingRaised[],
): Promise<void> {
  const events: BusEvent[] = [
    ...actions.map((detail) => ({ 'detail-type': 'Action Taken' as const, detail })),
    ...findings.map((detail) => ({ 'detail-type': 'Finding Raised' as const, detail })),
  ];
  if (events.length === 0) return;
  async function record(entry: ActionTaken | FindingRaised): Promise<void> {
    const { message, ...fields } = entry;
    session.log['severity' in entry ? 'warn' : 'info'](message, fields);
    if (session.config.dryRun) return;
    try {
      await session.cluster.write({
        verb: 'create',
        object: kubernetesEvent(entry, session.now()),
      });
    } catch (error) {
      // A namespace that is being deleted takes no Events. The bus still has the outcome.
      session.log.info('No Kubernetes Event was recorded', {
        object: entry.object,
        error: messageOf(error),
      });
    }
  }
  // What the receiver does not take is announced again later, and would get a second Event.
  await session.publish(events);
  await pMap([...actions, ...findings], record, { concurrency: 4 });
}
