import { randomBytes } from 'node:crypto';
import { minute } from '../../../events/duration.ts';
import { copyNamespace } from '../operations/protect/copy.ts';
import { protectNamespace } from '../operations/protect/opt-in.ts';
import { carryOutRestore, prepareRestore } from '../operations/restore/namespace/restore.ts';
import { asCommand } from './claims.ts';
import { deployDatabase, settle, volumesOf } from './props.ts';
import type { Scene } from './stage.ts';

const namespace = 'shop';
const disk = { namespace, name: 'data-db-0' };

export const undoing: Scene = {
  title: 'protect-claims and protect-objects: a deleted namespace comes back whole',
  async play(stage) {
    const { cluster, attached } = stage;
    const { disks } = attached.sandbox;
    const command = asCommand(stage);
    const password = randomBytes(12).toString('base64');
    await stage.namespace(namespace);

    stage.step(
      'Run a database in "shop" with a generated password, and write "42 orders" to its disk',
    );
    const metadata = { name: 'db', namespace };
    await stage.create({ apiVersion: 'v1', kind: 'Secret', metadata, data: { password } });
    await deployDatabase(stage, namespace, 1, {});
    await disks.write(disk, 'orders.txt', '42 orders');

    stage.step(`kubetender protect ${namespace}`);
    const { proved } = await protectNamespace(command, namespace, [
      'protect-claims',
      'protect-objects',
    ]);
    const { header } = await copyNamespace(command, namespace);
    const protection = [proved, header?.objects];
    await stage.check(
      'Its disk is proved safe, and its 4 objects are copied',
      () => Promise.resolve(protection),
      [[disk.name], 4],
    );

    stage.step(`kubectl delete namespace ${namespace}`);
    await stage.remove('Namespace', '', namespace);
    await stage.check(
      'The namespace is gone, and the volume is not',
      async () => [
        await cluster.get('Namespace', '', namespace),
        await volumesOf(stage, namespace),
      ],
      [undefined, ['data-db-0 Released Retain']],
    );

    stage.step(`kubetender restore ns/${namespace}`);
    const plan = await prepareRestore(command, { name: namespace, timeout: minute });
    await carryOutRestore(command, plan, minute);
    await settle(stage, 'StatefulSet', namespace, 'db');
    await stage.check(
      'The database runs again, its disk still says "42 orders", and its password is the same',
      async () => [
        await disks.read(disk, 'orders.txt'),
        (await cluster.get('Secret', namespace, 'db'))?.data?.password === password,
      ],
      ['42 orders', true],
    );
  },
};
