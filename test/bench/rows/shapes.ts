import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pMap from 'p-map';
import { chunksOf } from '../../../functions/shared/runtime/discover.ts';
import { entryStore } from '../../../functions/shared/runtime/entries.ts';
import { openLedgers } from '../../../functions/shared/runtime/ledger.ts';
import { sweepRequest } from '../../support/shapes.ts';
import { bounded, duration, megabytes, noted, ratio } from '../figures.ts';
import { requestsOf } from '../fleet/commands.ts';
import { startLambda } from '../lambda.ts';
import { range, runMeasured } from '../measure.ts';

const kilobytes = (bytes) => `${(bytes / 1000).toFixed(1)} kB`;

/** A chore's function on a namespace, invoked again for as long as it hands work on. */
async function invoke(bench, chore, namespace, quarantinesPerHour, mostInvocations = 100) {
  const shapes = await bench.shapes();
  await shapes.resetCap();
  const config = { ...shapes.config, claims: { ...shapes.config.claims, quarantinesPerHour } };
  const { accessFor } = shapes.proxy;
  const lambda = await startLambda(bench, chore, { config, accessFor });
  const cost = await shapes.measure(async () => {
    let invocations = 0;
    for (
      let due = [sweepRequest(namespace, chore)];
      due.length > 0 && invocations < mostInvocations;
      invocations++
    ) {
      await lambda.deliver(due);
      due = lambda.handedOn.splice(0);
      await shapes.releaseVolumes(lambda.published);
    }
    return invocations;
  });
  const count = (wanted) =>
    lambda.published.filter(({ detail }) => detail.reason === wanted).length;
  const { memory } = await lambda.stop();
  return { ...cost, invocations: cost.result, memory, quarantines: count('ClaimQuarantined') };
}

/** One namespace of 500 claims and one of 5,000, nine tenths of them due for quarantine. */
export async function* crowded(bench) {
  const shapes = await bench.shapes();
  let small;
  for (const size of [500, 5000]) {
    const namespace = `crowded-${size}`;
    await shapes.addCrowded(namespace, size, 0.9 * size);
    const first = await invoke(bench, 'protect-claims', namespace, 1);
    if (first.writes < size) throw new Error(`Only ${first.writes} volumes were protected`);
    yield noted(`${size}: invocations of the first sweep`, first.invocations);
    yield bounded(`${size}: its peak memory`, first.memory, 256e6, megabytes);
    if (small) {
      yield ratio(`${size}: its bytes read`, first.bytesRead, small.bytesRead, 12, megabytes);
      yield ratio(`${size}: its time`, first.time, small.time, 12);
    }
    small = first;

    // This one announces the orphans.
    await invoke(bench, 'collect-claims', namespace, 1);
    const hour = await invoke(bench, 'collect-claims', namespace, 25, 1);
    yield bounded(`${size}: of 25, left after one invocation`, 25 - hour.quarantines, 0);
    yield bounded(`${size}: requests for each of 25 quarantines`, hour.requests / 25, 30);
    yield noted(`${size}: their time`, duration(hour.time));
    yield bounded(`${size}: their peak memory`, hour.memory, 256e6, megabytes);

    const pod = await shapes.measure(() => shapes.change({ kind: 'Pod', namespace, name: 'user' }));
    yield bounded(`${size}: requests for a pod's event`, pod.requests, 12);
    yield bounded(`${size}: its bytes read`, pod.bytesRead, 100_000, kilobytes);
    yield bounded(`${size}: its lists of volumes`, pod.volumeLists, 0);
  }
}

/** 2,000 namespaces with one StatefulSet of one claim each. */
export async function* scattered(bench) {
  const shapes = await bench.shapes();
  await shapes.addSmall(2000);
  const config = join(bench.folder, 'protect.json');
  writeFileSync(config, JSON.stringify({ defaults: shapes.config.defaults }));
  const flags = ['--kubeconfig', shapes.kubeconfig, '--config', config, '-o', 'json'];
  const run = (command) =>
    requestsOf(shapes, async () =>
      runMeasured(process.execPath, [await bench.bin(), command, ...flags]),
    );
  const first = await run('sweep');
  const protects = first.writes.filter(
    ({ objectRef }) => objectRef.resource === 'persistentvolumes',
  );
  if (protects.length !== 2000) throw new Error(`${protects.length} writes protected the volumes`);
  const lists = first.requests.filter(
    ({ verb, objectRef }) => verb === 'list' && objectRef.resource === 'persistentvolumes',
  );
  yield noted('first sweep: time', duration(first.time));
  yield noted('first sweep: requests', first.requests.length);
  yield bounded('first sweep: pages of volumes', lists.length, 100);
  const sweep = await run('sweep');
  yield bounded('sweep at rest: requests', sweep.requests.length, 8017);
  yield bounded('sweep at rest: writes', sweep.writes.length, 0);
  yield noted('sweep at rest: time', duration(sweep.time));
  const [scan, claims] = [await run('scan'), await run('claims')];
  const counts = [claims.requests.length, scan.requests.length];
  yield ratio('claims against scan: requests', ...counts, 1, String);
  yield ratio('claims against scan: time', claims.time, scan.time);
}

/** A finding for each of 5,000 workloads in one namespace, and of 50,000 in another. */
export async function* ledger(bench) {
  const shapes = await bench.shapes();
  const cluster = await shapes.proxy.cluster('kubetender:pin-images');
  async function announce(size) {
    const storeOf = (ledgers, index) =>
      entryStore(ledgers, 'pin-images', {
        kind: 'Deployment',
        namespace: `findings-${size}`,
        name: `web-${index}`,
      });
    // As a function does it: four keys at a time, and what it has read is kept for ten pieces.
    const cost = await shapes.measure(async () => {
      for (const batch of chunksOf(range(size), 2000)) {
        const ledgers = openLedgers(cluster);
        const note = (index) => storeOf(ledgers, index).update(() => ({ announced: ['0123abcd'] }));
        await pMap(batch, note, { concurrency: 4 });
      }
    });
    const ledgers = openLedgers(cluster);
    const read = await pMap(range(size), (one) => storeOf(ledgers, one).read(), { concurrency: 8 });
    if (read.some(({ announced }) => announced.length === 0)) throw new Error('An entry is lost');
    return cost;
  }
  const [few, many] = [await announce(5000), await announce(50_000)];
  yield ratio(
    '50,000 against 5,000: bytes written',
    many.bytesWritten,
    few.bytesWritten,
    12,
    megabytes,
  );
  yield ratio('50,000 against 5,000: time', many.time, few.time);
}
