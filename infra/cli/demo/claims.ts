import type { Claim } from '../../../functions/shared/kubernetes/objects.ts';
import type { SessionOptions } from '../../../functions/shared/runtime/session.ts';
import { originOf } from '../../../functions/shared/storage/claim/origin.ts';
import { markOf } from '../../../functions/shared/storage/claim/records.ts';
import { restore } from '../operations/restore/restore.ts';
import { claimsIn, deployDatabase, settle, volumesOf } from './props.ts';
import type { Scene, Stage } from './stage.ts';

const volumes = (state: string, ...ordinals: number[]): string[] =>
  ordinals.map((ordinal) => `data-db-${ordinal} ${state}`);

const timeout = 60_000;

/** What a command that the user runs works with. */
export function asCommand({ attached, cluster, signal }: Stage): SessionOptions {
  return {
    ...attached,
    cluster,
    publish: (events) => attached.host.publish(events),
    mustStop: () => signal.aborted,
  };
}

/** The garbage collector has dealt with a set once its pods and revisions are gone. */
async function deleteDatabase(stage: Stage, namespace: string): Promise<void> {
  await stage.remove('StatefulSet', namespace, 'db');
  const left = async (): Promise<number> => {
    const lists = await Promise.all(
      (['Pod', 'ControllerRevision'] as const).map((kind) =>
        stage.cluster.listMetadata(kind, { namespace }),
      ),
    );
    return lists.flat().length;
  };
  await stage.reach(`nothing is left of ${namespace}/db`, left, 0);
}

export const sparing: Scene = {
  title: 'reconcile-claims: a leftover that something wants survives its set',
  async play(stage) {
    const namespace = 'reports';
    await stage.namespace(namespace, { 'reconcile-claims': 'enabled', grace: '0s' });
    async function change(spec: object): Promise<void> {
      await stage.patch('StatefulSet', namespace, 'db', { spec });
      await settle(stage, 'StatefulSet', namespace, 'db');
    }

    stage.step(
      'Scale a StatefulSet of 3 down to 1, and give a CronJob its leftover claim data-db-1',
    );
    await deployDatabase(stage, namespace, 3, {});
    await change({ replicas: 1 });
    const pod = {
      restartPolicy: 'Never',
      containers: [{ name: 'report', image: `${stage.attached.sandbox.registry}/report:1` }],
      volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'data-db-1' } }],
    };
    await stage.create({
      apiVersion: 'batch/v1',
      kind: 'CronJob',
      metadata: { name: 'report', namespace },
      spec: { schedule: '@yearly', jobTemplate: { spec: { template: { spec: pod } } } },
    });

    stage.step('Switch the set to whenDeleted: Delete, and delete it');
    await change({ persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Delete' } });
    const policies = async (): Promise<unknown[]> =>
      (await stage.cluster.list('PersistentVolumeClaim', { namespace })).map(
        (claim) => originOf(claim)?.whenDeleted,
      );
    await stage.reach('the claims know the new policy', policies, ['Delete', 'Delete', 'Delete']);
    await deleteDatabase(stage, namespace);
    await stage.check(
      "The CronJob's claim stays, and the other leftover is quarantined with its disk",
      () => volumesOf(stage, namespace),
      [...volumes('Bound Delete', 1), ...volumes('Released Retain', 2)],
    );
  },
};

export const reconciling: Scene = {
  title: "reconcile-claims: a set's Retain reaches the claims that it had scaled away",
  async play(stage) {
    const both = ['plain', 'tended'];
    await Promise.all([
      stage.namespace('plain'),
      stage.namespace('tended', { 'reconcile-claims': 'enabled' }),
    ]);
    async function change(spec: object): Promise<void> {
      for (const namespace of both) await stage.patch('StatefulSet', namespace, 'db', { spec });
      for (const namespace of both) await settle(stage, 'StatefulSet', namespace, 'db');
    }

    stage.step(
      'Create a StatefulSet of 3 with whenDeleted: Delete in "plain" and in "tended", which has opted in',
    );
    await Promise.all(
      both.map((namespace) => deployDatabase(stage, namespace, 3, { whenDeleted: 'Delete' })),
    );
    stage.step('Scale both to 1, then switch both to Retain');
    await change({ replicas: 1 });
    await change({ persistentVolumeClaimRetentionPolicy: { whenDeleted: 'Retain' } });
    await stage.check(
      'plain: the set still owns its two leftover claims',
      () => claimsIn(stage, 'plain'),
      ['data-db-0', 'data-db-1:StatefulSet', 'data-db-2:StatefulSet'],
    );
    await stage.check('tended: no claim has an owner', () => claimsIn(stage, 'tended'), [
      'data-db-0',
      'data-db-1',
      'data-db-2',
    ]);

    stage.step('Delete both sets');
    await Promise.all(both.map((namespace) => deleteDatabase(stage, namespace)));
    await stage.check(
      'plain: Kubernetes alone has lost two of the three volumes',
      () => volumesOf(stage, 'plain'),
      volumes('Bound Delete', 0),
    );
    await stage.check(
      'tended: all three volumes are still bound',
      () => volumesOf(stage, 'tended'),
      volumes('Bound Delete', 0, 1, 2),
    );
  },
};

export const collecting: Scene = {
  title: 'collect-claims: orphaned claims go, with an undo',
  async play(stage) {
    const { cluster } = stage;
    const namespace = 'collected';
    const claims = (): Promise<Claim[]> => cluster.list('PersistentVolumeClaim', { namespace });
    await stage.namespace(namespace, { 'collect-claims': 'when-deleted', grace: '5s' });

    stage.step(
      'Create a StatefulSet of 2 under collect-claims=when-deleted and grace=5s, then delete it',
    );
    await deployDatabase(stage, namespace, 2, { whenDeleted: 'Retain' });
    await stage.reach(
      'both claims know their set',
      async () => (await claims()).map((claim) => originOf(claim)?.set.name),
      ['db', 'db'],
    );
    const volume = (await claims())[0]?.spec?.volumeName ?? '';
    await stage.remove('StatefulSet', namespace, 'db');
    await stage.check(
      'Both claims are marked as orphaned',
      async () => (await claims()).map((claim) => markOf(claim)?.cause),
      ['set-deleted', 'set-deleted'],
    );
    await stage.check(
      'After their grace both claims are gone, and their volumes are kept',
      async () => [await claimsIn(stage, namespace), await volumesOf(stage, namespace)],
      [[], volumes('Released Retain', 0, 1)],
    );

    stage.step(`kubetender restore data-db-0 -n ${namespace}`);
    await restore(asCommand(stage), { namespace, name: 'data-db-0', timeout });
    await stage.check(
      `data-db-0 is Bound to the same volume, ${volume}`,
      async () => (await claims()).map(({ spec, status }) => [spec?.volumeName, status?.phase]),
      [[volume, 'Bound']],
    );
  },
};
