import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import { kinds } from '../../../events/kinds.ts';
import { protectedLabel } from '../../../events/names.ts';
import { groupBy } from '../../../functions/shared/kubernetes/group-by.ts';
import { pathOf } from '../../../functions/shared/kubernetes/paths.ts';
import { writeKubeconfig } from '../../../infra/sandbox/kubeconfig.ts';
import { startSandbox } from '../../../infra/sandbox/sandbox.ts';
import { eventually } from '../../support/eventually.ts';
import { claim, settings } from '../../support/manifests.ts';
import { startProxy } from '../../support/proxy.ts';
import { bounded, duration, noted } from '../figures.ts';
import { range, runMeasured, timed } from '../measure.ts';
import { startWatch } from './watch.ts';

const PVC = 'PersistentVolumeClaim';
const patience = 1_200_000;
const highestCap = 1000;
const each = (count) => count.toFixed(1);

/** The real controllers, and the built command behind a proxy that counts its requests. */
async function startBurst(bench, size) {
  const sandbox = await startSandbox();
  const { admin } = sandbox;
  const proxy = await startProxy(sandbox);
  const kubeconfig = writeKubeconfig(join(bench.folder, 'counted'), proxy.accessFor('admin'));
  const config = join(bench.folder, 'uncapped.json');
  writeFileSync(config, JSON.stringify({ claims: { quarantinesPerHour: highestCap } }));
  const flags = ['--kubeconfig', kubeconfig, '--config', config];
  const counted = () =>
    proxy.seen.requests.filter((line) => !/watch=true|\/(readyz|version)/.test(line));
  const create = (object) => admin.write({ verb: 'create', object });
  const command = async (...args) =>
    runMeasured(process.execPath, [await bench.bin(), ...args, ...flags]);

  /** Waits until `size` volumes of the namespace are so. */
  async function volumesAre(namespace, isSo, count = size) {
    for (const end = Date.now() + patience; Date.now() < end; await sleep(size)) {
      const volumes = await admin.list('PersistentVolume', {
        claimNamespace: namespace,
        lean: true,
      });
      if (volumes.filter(isSo).length === count) return;
    }
    throw new Error(`The volumes of ${namespace} never came to rest`);
  }

  /** What `work` costs for each PVC, with all that follows it. */
  async function measure(work) {
    proxy.seen.requests = [];
    const time = await timed(work);
    for (let before = -1; counted().length > before + 5; await sleep(3000))
      before = counted().length;
    const requests = counted();
    if (process.env.BENCH_REQUESTS) console.log(tally(requests));
    const lists = requests.filter((line) => /\/persistentvolumes\?(?!.*continue=)/.test(line));
    return { time, requests: requests.length / size, lists: lists.length };
  }

  return {
    admin,
    flags,
    counted,
    create,
    command,
    volumesAre,
    measure,
    addClaims: (namespace, count = size) =>
      pMap(range(count), (index) => create(claim(namespace, `data-${index}`)), { concurrency: 16 }),
    removeClaims: (namespace) =>
      pMap(
        range(size),
        (index) =>
          admin.request({ method: 'DELETE', path: pathOf(kinds[PVC], namespace, `data-${index}`) }),
        { concurrency: 16 },
      ),
    addNamespace: (name, values) =>
      create({
        apiVersion: 'v1',
        kind: 'Namespace',
        metadata: { name, annotations: settings(values) },
      }),
    async stop() {
      proxy.stop();
      await sandbox.stop();
    },
  };
}

/** How often each kind of request was made. */
function tally(requests) {
  const shapeOf = (line) => line.replace(/\?.*/, '').replace(/(pvc-|data-)[\w.-]+/, '$1…');
  const counts = [...groupBy(requests, shapeOf)].map(([shape, { length }]) => [length, shape]);
  return counts
    .sort(([one], [other]) => other - one)
    .map((row) => row.join(' '))
    .join('\n');
}

const isProtected = ({ metadata, status }) =>
  status.phase === 'Bound' && protectedLabel in (metadata.labels ?? {});
const isQuarantined = ({ spec, status }) =>
  status.phase === 'Released' && spec.persistentVolumeReclaimPolicy === 'Retain';

async function* underServe(bench, burst, size) {
  const { measure, volumesAre } = burst;
  for (const name of ['burst', 'bystander'])
    await burst.addNamespace(name, { 'protect-claims': 'enabled' });
  await burst.create(claim('bystander', 'data'));
  const { child, done } = await startWatch(bench, ...burst.flags);
  await volumesAre('bystander', isProtected, 1);
  await measure(() => undefined);
  const lists = (what, cost) => bounded(`${size}: lists of volumes ${what}`, cost.lists, size / 5);

  const protecting = await measure(async () => {
    await burst.addClaims('burst');
    await volumesAre('burst', isProtected);
  });
  yield bounded(`${size}: requests to protect`, protecting.requests, 8, each);
  yield lists('for that', protecting);

  let behind, held;
  const quarantining = await measure(async () => {
    await burst.removeClaims('burst');
    const object = await burst.admin.get(PVC, 'bystander', 'data');
    await burst.admin.write({ verb: 'delete', object });
    await eventually(async () => {
      if (await burst.admin.get(PVC, 'bystander', 'data')) throw new Error('It is still there');
    }, patience);
    const from = burst.counted().length;
    await volumesAre('bystander', isQuarantined, 1);
    behind =
      burst
        .counted()
        .findLastIndex(
          (line) => line.startsWith('PATCH') && line.includes(object.spec.volumeName),
        ) - from;
    await eventually(async () => {
      if ((await burst.admin.listMetadata(PVC, { namespace: 'burst' })).length > 0)
        throw new Error('Some are left');
    }, patience);
    held = await timed(() => volumesAre('burst', isQuarantined));
  });
  yield bounded(`${size}: requests to quarantine`, quarantining.requests, 10, each);
  yield lists('for that', quarantining);
  yield noted(`${size}: the last stays held for`, duration(held));
  yield noted(`${size}: all are quarantined after`, duration(quarantining.time));
  yield bounded(`${size}: requests that another waits behind`, Math.max(0, behind), 300);

  const restoring = await measure(() =>
    burst.command('restore', '--all', '-n', 'burst', '--timeout', '20m'),
  );
  yield bounded(`${size}: requests for restore --all, with serve`, restoring.requests, 25, each);
  child.kill();
  await done;
}

async function* alone(burst, size) {
  const { measure, volumesAre, command } = burst;
  await burst.removeClaims('burst');
  await eventually(async () => {
    if ((await burst.admin.listMetadata(PVC, { namespace: 'burst' })).length > 0)
      throw new Error('Some are left');
  }, patience);
  await command('sweep', '-n', 'burst');
  await volumesAre('burst', isQuarantined);
  const restoring = await measure(() =>
    command('restore', '--all', '-n', 'burst', '--timeout', '20m'),
  );
  yield bounded(`${size}: requests for restore --all`, restoring.requests, 15, each);
  yield noted(`${size}: its time`, duration(restoring.time));

  await burst.addNamespace('orphans', { 'collect-claims': 'when-unused', grace: '0s' });
  const due = Math.min(size, highestCap);
  await burst.addClaims('orphans', due);
  await volumesAre('orphans', ({ status }) => status.phase === 'Bound', due);
  const collecting = await measure(() => command('sweep', '-n', 'orphans'));
  await volumesAre('orphans', isQuarantined, due);
  yield bounded(
    `${due}: requests to collect an orphan`,
    (collecting.requests * size) / due,
    20,
    each,
  );
  yield bounded(`${size}: lists of volumes for that`, collecting.lists, size / 5);
}

const burstOf = (size) =>
  async function* (bench) {
    const burst = await startBurst(bench, size);
    try {
      yield* underServe(bench, burst, size);
      yield* alone(burst, size);
    } finally {
      await burst.stop();
    }
  };

export const burst = burstOf(200);
export const flood = burstOf(2000);
