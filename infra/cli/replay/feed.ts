import { setTimeout as sleep } from 'node:timers/promises';
import type { ObjectChanged } from '../../../events/bus.ts';
import { silentLog } from '../../../functions/shared/runtime/platform.ts';
import { createHost } from '../../host/host.ts';
import { resolverFor, type Connected } from '../connect.ts';
import type { Report } from '../report.ts';
import { slowProgress } from '../terminal.ts';

/** Puts the changes on the embedded host's bus, and waits until no chore has anything due now. */
export async function feed(
  changes: ObjectChanged[],
  { name, cluster, config }: Connected,
  signal: AbortSignal,
): Promise<Report & { failures: string[] }> {
  const report: Report = { actions: [], findings: [] };
  const errors = new Set<string>();
  const host = createHost({
    name,
    config,
    clusterFor: () => cluster,
    images: resolverFor(config),
    log: {
      ...silentLog,
      error(_, { chore, error } = {}) {
        if (typeof error === 'string') errors.add(`${String(chore)}: ${error}`);
      },
    },
    onEvent(event) {
      if (event['detail-type'] === 'Action Taken') report.actions.push(event.detail);
      if (event['detail-type'] === 'Finding Raised') report.findings.push(event.detail);
    },
  });
  const tell = slowProgress();
  try {
    await host.publish(
      changes.map((change) => ({
        'detail-type': 'Object Changed',
        detail: { ...change, cluster: name },
      })),
    );
    while (host.isBusy() && !signal.aborted) {
      tell(`Working: ${report.actions.length} actions so far`);
      await sleep(20);
    }
  } finally {
    await host.stop();
  }
  // A dry run records nothing, so an object that is in several batches is announced several times.
  const once = <Entry>(entries: Entry[]): Entry[] => [
    ...new Map(entries.map((entry) => [JSON.stringify(entry), entry])).values(),
  ];
  return {
    actions: config.dryRun ? once(report.actions) : report.actions,
    findings: once(report.findings),
    failures: host.givenUp() > 0 ? [...errors] : [],
  };
}
