import { journalKeyOf, journalManifest, parseJournal } from '../../functions/relabel/journal.ts';
import { planRelabel } from '../../infra/cli/operations/relabel/plan/plan.ts';
import { parseAssignment } from '../../infra/cli/operations/relabel/plan/request.ts';
import { startOf } from '../../functions/relabel/route.ts';
import { readJournal, runJournal } from '../../infra/cli/operations/relabel/run.ts';
import { createInInstallNamespace } from '../../functions/shared/kubernetes/install-namespace.ts';
import { matchesSelector } from '../../functions/shared/kubernetes/selectors.ts';
import { valueOf } from '../../functions/shared/kubernetes/records.ts';
import { eventually } from './eventually.ts';
import { killedAfter, killedOn, wasKilled } from './killed.ts';
import { statefulSet, workload } from './manifests.ts';

export const oldLabels = { app: 'web', track: 'blue' };
export const newLabels = { name: 'web', track: 'green' };

/** A rename and a change of value at once, which is the longest way. */
export const changes = ['name=web', 'app-', 'track=green'];

export function service(namespace, name, selector) {
  const spec = { selector, ports: [{ port: 80 }] };
  return { apiVersion: 'v1', kind: 'Service', metadata: { name, namespace }, spec };
}

export function networkPolicy(namespace, name, spec) {
  const metadata = { name, namespace };
  return { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata, spec };
}

export function ownerOf({ apiVersion, kind, metadata: { name, uid } }) {
  return { apiVersion, kind, name, uid };
}

/** A ready workload `web` in a namespace of its own, and the means to relabel it in this process. */
export async function relabelScene(world, kind, { mute = true, settings = {}, ...options } = {}) {
  const namespace = await world.namespace(settings, { mute });
  const given = {
    replicas: 2,
    labels: oldLabels,
    // Go and JavaScript write these differently in JSON.
    podAnnotations: { note: 'a && <b>', 9: 'nine', 10: 'ten' },
    ...options,
  };
  await world.create(
    kind === 'StatefulSet'
      ? statefulSet(namespace, 'web', { whenDeleted: 'Delete', whenScaled: 'Delete', ...given })
      : workload(kind, namespace, 'web', given),
  );
  await world.ready(kind, namespace, 'web');
  const key = journalKeyOf({ kind, namespace, name: 'web' });

  const scene = {
    kind,
    namespace,
    key,
    get: () => world.get(kind, namespace, 'web'),
    ready: () => world.ready(kind, namespace, 'web'),
    journal: () => readJournal(world.admin, key),
    cli: (args: string[], more?) =>
      world.cli(['relabel', `${kind}/web`, '-n', namespace, ...args], more),

    async plan(words = changes, { joinSelector = false, cluster = world.admin, ...request } = {}) {
      const goal = { type: 'changes', assignments: words.map(parseAssignment), joinSelector };
      const asked = {
        goal,
        dependents: 'update',
        gitOpsSuspended: false,
        policyDelay: 0,
        ...request,
      };
      return planRelabel(cluster, await scene.get(), asked, world.config);
    },
    async begin(words = changes, { holder = undefined, ...request } = {}) {
      const planning = await scene.plan(words, request);
      if (planning.type !== 'planned') throw new Error(JSON.stringify(planning));
      const start = startOf(planning.plan, new Date(), holder);
      await createInInstallNamespace(world.admin, journalManifest(planning.plan, start));
      return planning;
    },
    work: ({ cluster = world.admin, ...more } = {}) =>
      runJournal({ name: 'test', config: world.config, cluster }, key, { holder: 'test', ...more }),
    /** Works until killed right after that many writes. Returns false if the work ended first. */
    workFor: (writes: number, more = {}) =>
      wasKilled(scene.work({ cluster: killedAfter(world.admin, writes), ...more })),
    /** Works up to the first moment at which `step` is the current one, and is killed there. */
    async workUpTo(step: string | undefined) {
      const isThere = (journal) => journal?.progress.steps[0] === step;
      if (isThere(await scene.journal())) return;
      const isLast = ({ data }) =>
        data?.['progress.json'] && isThere(valueOf(parseJournal({ data })));
      expect(await wasKilled(scene.work({ cluster: killedOn(world.admin, isLast) }))).toBe(true);
    },

    /** All that a relabel must keep or put back, with owners by name and checked to be alive. */
    async state() {
      const kinds = [
        ...new Set([
          kind,
          'Pod',
          'PersistentVolumeClaim',
          'ReplicaSet',
          'ControllerRevision',
          'Service',
          'NetworkPolicy',
          'PodDisruptionBudget',
          'ConfigMap',
        ]),
      ];
      const objects = (await Promise.all(kinds.map((one) => world.list(one, namespace)))).flat();
      const living = new Set(objects.map(({ metadata }) => metadata.uid));
      const recreated = [kind, 'ReplicaSet', 'ControllerRevision'];
      return Object.fromEntries(
        objects.map(({ kind: itsKind, metadata, spec, data, revision }) => [
          `${itsKind}/${metadata.name}`,
          {
            uid: recreated.includes(itsKind) ? undefined : metadata.uid,
            labels: metadata.labels,
            annotations: metadata.annotations,
            deleted: metadata.deletionTimestamp,
            owners: metadata.ownerReferences?.map(({ uid, ...owner }) => ({
              ...owner,
              alive: living.has(uid),
            })),
            spec,
            data,
            revision,
          },
        ]),
      );
    },
  };
  return scene;
}

/**
 * Watches a namespace from now on. `violations` lists each pod or claim that was created or deleted,
 * each moment at which a Service had fewer endpoints, and each at which a pod was outside a policy.
 */
export async function watchInvariant(world, namespace: string) {
  const controller = new AbortController();
  const changesSeen = [];
  const paths = {
    Pod: `/api/v1/namespaces/${namespace}/pods`,
    Claim: `/api/v1/namespaces/${namespace}/persistentvolumeclaims`,
    Slice: `/apis/discovery.k8s.io/v1/namespaces/${namespace}/endpointslices`,
    Policy: `/apis/networking.k8s.io/v1/namespaces/${namespace}/networkpolicies`,
  };
  const list = (kind) => world.admin.request({ method: 'GET', path: paths[kind] });
  const first = {};
  let failure;
  for (const kind of Object.keys(paths)) {
    const { items, metadata } = await list(kind);
    first[kind] = items;
    void (async () => {
      const path = `${paths[kind]}?watch=true&resourceVersion=${metadata.resourceVersion}`;
      for await (const event of world.admin.stream(path, controller.signal))
        changesSeen.push({ kind, ...event });
    })().catch((error) => (failure = error));
  }

  return async function violations() {
    // The watches have caught up once they have shown the present version of every object.
    for (const kind of Object.keys(paths)) {
      const versions = (await list(kind)).items.map(({ metadata }) => metadata.resourceVersion);
      await eventually(() => {
        const seen = [...first[kind], ...changesSeen.map(({ object }) => object)];
        expect(seen.map(({ metadata }) => metadata.resourceVersion)).toEqual(
          expect.arrayContaining(versions),
        );
      });
    }
    if (failure) throw failure;
    controller.abort();

    const byName = (objects) => new Map(objects.map((object) => [object.metadata.name, object]));
    const now = {
      Pod: byName(first.Pod),
      Policy: byName(first.Policy),
      Slice: byName(first.Slice),
      Claim: new Map(),
    };
    const endpoints = () =>
      [...now.Slice.values()].flatMap((slice) => slice.endpoints ?? []).length;
    const covered = () =>
      [...now.Policy.values()].flatMap(({ spec }) =>
        [...now.Pod.values()].filter(({ metadata }) =>
          matchesSelector(spec.podSelector, metadata.labels),
        ),
      ).length;
    const least = { endpoints: endpoints(), covered: covered() };
    // The sandbox has one etcd, so its resourceVersions order the changes to all kinds.
    const versionOf = ({ object }) => Number(object.metadata.resourceVersion);
    return changesSeen
      .sort((one, other) => versionOf(one) - versionOf(other))
      .flatMap(({ kind, type, object }) => {
        if (type === 'DELETED') now[kind].delete(object.metadata.name);
        else now[kind].set(object.metadata.name, object);
        const what = `${kind} ${object.metadata.name} ${type}`;
        if (
          ['Pod', 'Claim'].includes(kind) &&
          (type !== 'MODIFIED' || object.metadata.deletionTimestamp)
        )
          return what;
        if (endpoints() < least.endpoints) return `${what}: endpoints were lost`;
        return covered() < least.covered ? `${what}: a pod left its policy` : [];
      });
  };
}

/** Waits until a Service has this many endpoints. */
export function endpointsOf(world, namespace, name, count) {
  return eventually(async () => {
    const labels = { matchLabels: { 'kubernetes.io/service-name': name } };
    const slices = await world.admin.list('EndpointSlice', { namespace, labels });
    const endpoints = slices.flatMap((slice) => slice.endpoints ?? []);
    expect(endpoints).toHaveLength(count);
    return endpoints.map(({ targetRef }) => targetRef.name);
  });
}

export const messagesOf = ({ findings }) => findings.map(({ message }) => message).join('\n');
