import { admissionLabel } from '../../../events/names.ts';
import { journalManifest, startOf } from '../../../functions/relabel/index.ts';
import { valueAt } from '../../../functions/shared/kubernetes/json.ts';
import { planRelabel } from '../operations/relabel/plan/plan.ts';
import type { Request } from '../operations/relabel/plan/request.ts';
import { claimsIn, deploy, deployDatabase } from './props.ts';
import { annotationsFor, type Scene, type Stage } from './stage.ts';

async function isPlacedAtAdmission({ cluster }: Stage, namespace: string): Promise<boolean> {
  const metadata = { namespace, name: 'probe', labels: { tenant: 'probe' } };
  const object = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata,
    spec: { containers: [{ name: 'probe', image: 'probe' }] },
  };
  const admitted = await cluster.write({ verb: 'create', object }, { dryRun: true });
  return valueAt(admitted, 'spec', 'affinity') !== undefined;
}

export const placing: Scene = {
  title: 'place-pods: one rule keeps each tenant on a node of its own',
  async play(stage) {
    const namespace = 'tenants';
    const rule = 'tenant@kubernetes.io/hostname';
    stage.step(`Give a namespace admission, and colocate and isolate for ${rule}`);
    await stage.namespace(namespace, { colocate: rule, isolate: rule });
    await stage.patch('Namespace', '', namespace, {
      metadata: { labels: { [admissionLabel]: 'enabled' } },
    });
    // The API server selects namespaces for a webhook from its cache, which a dry run can probe.
    await stage.reach('admission is in force', () => isPlacedAtAdmission(stage, namespace), true);
    stage.step('Deploy three pods for each of the tenants red and blue');
    for (const tenant of ['red', 'blue']) {
      await deploy(stage, 'Deployment', namespace, tenant, { replicas: 3, labels: { tenant } });
    }

    async function tenantsByNode(): Promise<string[]> {
      const nodes = new Map<string | undefined, string[]>();
      for (const { metadata, spec } of await stage.cluster.list('Pod', { namespace })) {
        nodes.set(spec?.nodeName, [
          ...(nodes.get(spec?.nodeName) ?? []),
          metadata.labels?.tenant ?? '',
        ]);
      }
      return nodes.has(undefined)
        ? []
        : [...nodes.values()].map((tenants) => tenants.join(' ')).sort();
    }
    await stage.check(
      'The scheduler has put the red pods on one node, and the blue on another',
      tenantsByNode,
      ['blue blue blue', 'red red red'],
    );
  },
};

export const relabelling: Scene = {
  title: 'relabel: a new selector, and the same pods',
  async play(stage) {
    const { cluster, attached } = stage;
    const namespace = 'labels';
    await stage.namespace(namespace);
    stage.step('Deploy two pods with the selector app=web');
    await deploy(stage, 'Deployment', namespace, 'web', { replicas: 2 });
    const podUids = async (): Promise<string[]> =>
      (await cluster.list('Pod', { namespace })).map(({ metadata }) => metadata.uid);
    const before = await podUids();

    stage.step(`kubetender relabel deploy/web name=web app- -n ${namespace} --detach`);
    const request: Request = {
      goal: {
        type: 'changes',
        assignments: [
          ['name', 'web'],
          ['app', undefined],
        ],
        joinSelector: false,
      },
      dependents: 'refuse',
      gitOpsSuspended: false,
      policyDelay: 0,
    };
    const workload = await cluster.get('Deployment', namespace, 'web');
    const planning = workload && (await planRelabel(cluster, workload, request, attached.config));
    if (planning?.type !== 'planned') throw new Error('The relabel was refused');
    const journal = journalManifest(planning.plan, startOf(planning.plan, new Date()));
    await stage.create(journal);

    async function result(): Promise<unknown> {
      const unfinished = await cluster.get(
        'ConfigMap',
        journal.metadata.namespace ?? '',
        journal.metadata.name,
      );
      const deployment = await cluster.get('Deployment', namespace, 'web');
      return unfinished ? 'unfinished' : [deployment?.spec?.selector.matchLabels, await podUids()];
    }
    await stage.check(
      'The selector is name=web, and both pods have the UIDs that they had',
      result,
      [{ name: 'web' }, before],
    );
  },
};

export const tearingDown: Scene = {
  title: 'teardown: a preview stops in order, and keeps its data',
  async play(stage) {
    const namespace = 'preview';
    await stage.namespace(namespace);
    stage.step('Create a StatefulSet of 2 with whenScaled: Delete and whenDeleted: Retain');
    await deployDatabase(stage, namespace, 2, { whenDeleted: 'Retain', whenScaled: 'Delete' });
    stage.step('Annotate kubetender.io/teardown=now');
    await stage.patch('StatefulSet', namespace, 'db', {
      metadata: { annotations: annotationsFor({ teardown: 'now' }) },
    });

    async function left(): Promise<unknown> {
      const [sets, pods] = await Promise.all([
        stage.cluster.list('StatefulSet', { namespace }),
        stage.cluster.list('Pod', { namespace }),
      ]);
      return [sets.length, pods.length, await claimsIn(stage, namespace)];
    }
    await stage.check('The set and its pods are gone, and both claims are still there', left, [
      0,
      0,
      ['data-db-0', 'data-db-1'],
    ]);
  },
};
