import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration, minute, second } from '../../../events/duration.ts';
import { settingPrefix } from '../../../events/names.ts';
import { probePrefix } from '../../../functions/shared/aws/names.ts';
import type { Chore } from '../../../functions/shared/chores/chore.ts';
import type { Manifest } from '../../../functions/shared/kubernetes/objects.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import { chores } from '../../../functions/sweep/index.ts';
import { progress } from '../terminal.ts';
import { failed, ok, skipped, type Check, type Verdict } from './check.ts';

export interface ProbeOptions {
  timeout: number;
  signal: AbortSignal;
  /** Where to look if a chore does not answer. */
  adviceFor: (chore: string) => string;
  /** Where no event tells the chores of a change. */
  requestSweep?: () => Promise<void>;
  hasLogged?: (chore: string, text: string, since: number) => Promise<boolean>;
}

/** An object that runs nothing and binds nothing, with a setting that changes nothing. */
function probeFor({ optIns, probe: kind }: Chore, namespace: string): Manifest {
  const annotations = { [settingPrefix + (optIns[0] ?? '')]: 'probe' };
  const metadata = { name: 'probe', namespace, annotations };
  if (kind === 'PersistentVolumeClaim') {
    const spec = {
      storageClassName: namespace,
      accessModes: ['ReadWriteOnce'],
      resources: { requests: { storage: '1Mi' } },
    };
    return { apiVersion: 'v1', kind: 'PersistentVolumeClaim', metadata, spec };
  }
  const labels = { app: 'probe' };
  const containers = [{ name: 'probe', image: 'localhost/never-pulled:1' }];
  const template = { metadata: { labels }, spec: { containers } };
  const spec = { replicas: 0, selector: { matchLabels: labels }, template };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata, spec };
}

async function probe({ cluster, config }: Target, options: ProbeOptions): Promise<Verdict> {
  const { timeout, signal, hasLogged } = options;
  const answering = chores.filter((one) => one.probe);
  const asked = answering.find((one) => config.chores.includes(one.name));
  if (!asked)
    return skipped(
      `It takes one of ${answering.map((one) => one.name).join(', ')} to answer a probe.`,
    );
  const chore = asked.name;
  if (config.dryRun && !hasLogged) return skipped("A dry run answers only in its host's log.");

  const name = probePrefix + randomBytes(4).toString('hex');
  const startedAt = Date.now();
  async function isAnswered(): Promise<boolean> {
    // The minute allows for a difference between the clocks.
    if (config.dryRun && hasLogged) return hasLogged(chore, name, startedAt - minute);
    const events = await cluster.list('Event', { namespace: name });
    return events.some(({ reason }) => reason === 'InvalidSetting');
  }

  const object = { apiVersion: 'v1', kind: 'Namespace', metadata: { name } };
  await cluster.write({ verb: 'create', object });
  try {
    await cluster.write({ verb: 'create', object: probeFor(asked, name) });
    await options.requestSweep?.();
    progress(`Waiting up to ${formatDuration(timeout)} for ${chore} to notice a change in ${name}`);
    while (!(await isAnswered())) {
      if (Date.now() - startedAt > timeout) {
        return failed(
          `${chore} did not answer a change within ${formatDuration(timeout)}.`,
          `Mend any failure above. Else ${options.adviceFor(chore)}`,
        );
      }
      await sleep(second, undefined, { signal });
    }
    return ok(`${chore} answered a change after ${formatDuration(Date.now() - startedAt)}.`);
  } finally {
    const namespace = await cluster.get('Namespace', '', name);
    if (namespace) await cluster.write({ verb: 'delete', object: namespace });
  }
}

/** Makes one harmless change in a namespace of its own, and waits for a chore's answer. */
export function probeCheck(target: Target, options: ProbeOptions): Check {
  return {
    name: 'whole path',
    needs: `Use a context that may create and delete a namespace with a Deployment and a PVC.${options.hasLogged ? ' For a dry-run installation, logs:FilterLogEvents is needed too.' : ''}${options.requestSweep ? ' Without audit events, sqs:GetQueueUrl and SendMessage are needed for the queue of sweep.' : ''}`,
    run: () => probe(target, options),
  };
}
