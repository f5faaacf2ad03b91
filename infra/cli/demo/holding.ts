import { minute } from '../../../events/duration.ts';
import type { Claim } from '../../../functions/shared/kubernetes/objects.ts';
import { protectNamespace } from '../operations/protect/opt-in.ts';
import { restore } from '../operations/restore/restore.ts';
import { asCommand } from './claims.ts';
import { claimsIn, volumesOf } from './props.ts';
import type { Scene, Stage } from './stage.ts';

const namespace = 'ledger';

async function createClaim(stage: Stage, name: string): Promise<string> {
  const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const kind = 'PersistentVolumeClaim';
  await stage.create({ apiVersion: 'v1', kind, metadata: { name, namespace }, spec });
  const read = (): Promise<Claim | undefined> => stage.cluster.get(kind, namespace, name);
  await stage.reach(`${name} is bound`, async () => (await read())?.status?.phase, 'Bound');
  return (await read())?.spec?.volumeName ?? '';
}

async function deletedWhileStopped(stage: Stage): Promise<void> {
  const { disks } = stage.attached.sandbox;
  const disk = { namespace, name: 'invoices' };
  stage.step('Stop kubetender. Make the PVC "invoices", write "7 invoices" to it, and delete it');
  await stage.reach(
    'the chores are idle',
    () => Promise.resolve(stage.attached.host.isBusy()),
    false,
  );
  stage.power.isOn = false;
  await createClaim(stage, disk.name);
  await disks.write(disk, 'invoices.txt', '7 invoices');
  await stage.remove('PersistentVolumeClaim', namespace, disk.name);
  await stage.check(
    'The PVC is gone. The API server holds its volume, which still says Delete',
    async () => [await claimsIn(stage, namespace), await volumesOf(stage, namespace)],
    [[], ['invoices Bound Delete']],
  );

  stage.step(`kubetender restore invoices -n ${namespace}, and start kubetender`);
  await restore(asCommand(stage), { namespace, name: disk.name, timeout: minute });
  stage.power.isOn = true;
  await stage.check(
    'Its disk still says "7 invoices"',
    () => disks.read(disk, 'invoices.txt'),
    '7 invoices',
  );
}

async function retainedByHand(stage: Stage): Promise<void> {
  stage.step(
    'Make the PVCs "mine" and "scratch", patch the volume of "mine" to Retain, and delete both',
  );
  const [mine] = await Promise.all([createClaim(stage, 'mine'), createClaim(stage, 'scratch')]);
  await stage.patch('PersistentVolume', '', mine, {
    spec: { persistentVolumeReclaimPolicy: 'Retain' },
  });
  for (const name of ['mine', 'scratch'])
    await stage.remove('PersistentVolumeClaim', namespace, name);
  await stage.check(
    'After the undo window the disk of "scratch" is purged, and your Retain still stands',
    () => volumesOf(stage, namespace),
    ['invoices Bound Delete', 'mine Released Retain'],
  );
}

export const holding: Scene = {
  title: 'protect-claims: the hold needs nothing running, and Retain means Retain',
  async play(stage) {
    await stage.namespace(namespace, { 'undo-window': '3s' });
    stage.step(`kubetender protect ${namespace}, which has an undo window of 3s`);
    const { findings } = await protectNamespace(asCommand(stage), namespace, ['protect-claims']);
    await stage.check('The hold is proved', () => Promise.resolve(findings), []);
    await deletedWhileStopped(stage);
    await retainedByHand(stage);
  },
};
