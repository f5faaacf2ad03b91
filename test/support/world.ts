import { readFileSync } from 'node:fs';
import type { BusEvent } from '../../events/bus.ts';
import { kinds } from '../../events/kinds.ts';
import { namespaceOf } from '../../functions/shared/kubernetes/objects.ts';
import { pathOf } from '../../functions/shared/kubernetes/paths.ts';
import { silentLog } from '../../functions/shared/runtime/platform.ts';
import { runChore } from '../../functions/shared/runtime/runner.ts';
import { openSession, type SessionOptions } from '../../functions/shared/runtime/session.ts';
import {
  startAttached,
  type Attached,
  type AttachedOptions,
} from '../../infra/sandbox/attached.ts';
import { kubetender, run } from './command.ts';
import { eventually } from './eventually.ts';
import { frugal } from './frugal.ts';
import { settings } from './manifests.ts';

/** A real cluster with the functions attached, and what a test does to it as its administrator. */
export function worldOf(attached: () => Attached) {
  const request = (options) => attached().sandbox.admin.request(options);
  const muted = new Set<string>();
  let namespaces = 0;

  const world = {
    /** Namespaces whose events reach no chore: the test runs the chores itself. */
    muted,
    /** Everything published so far. */
    events: [] as BusEvent[],
    /** What the functions logged as errors. */
    errors: [] as object[],
    get admin() {
      return attached().sandbox.admin;
    },

    create: (object) => attached().sandbox.admin.write({ verb: 'create', object }),
    /** What admission makes of a new object, which is not stored. */
    admitted: (object, fieldManager?) =>
      attached().sandbox.admin.write({ verb: 'create', object }, { dryRun: true, fieldManager }),
    get: (kind, namespace, name) => attached().sandbox.admin.get(kind, namespace, name),
    list: (kind, namespace?) => attached().sandbox.admin.list(kind, { namespace }),
    /** A merge patch without a guard, as `kubectl patch` makes. */
    patch: (kind, namespace, name, body) =>
      request({
        method: 'PATCH',
        path: pathOf(kinds[kind], namespace, name),
        contentType: 'application/merge-patch+json',
        body,
      }),
    annotate: (kind, namespace, name, values) =>
      world.patch(kind, namespace, name, { metadata: { annotations: settings(values) } }),
    remove: (kind, namespace, name, propagationPolicy = 'Background') =>
      request({
        method: 'DELETE',
        path: pathOf(kinds[kind], namespace, name),
        body: { propagationPolicy },
      }),

    /** A fresh namespace that is ready for pods. */
    async namespace(
      values = {},
      { labels = {}, mute = false, name = `test-${++namespaces}` } = {},
    ) {
      if (mute) muted.add(name);
      await world.create({
        apiVersion: 'v1',
        kind: 'Namespace',
        metadata: { name, labels, annotations: settings(values) },
      });
      await eventually(async () => {
        if (!(await world.get('ServiceAccount', name, 'default')))
          throw new Error(`${name} is not ready`);
      });
      return name;
    },

    /** Waits until a workload's controller has caught up and all its pods are ready; returns it. */
    ready: (kind, namespace, name) =>
      eventually(async () => {
        const object = await world.get(kind, namespace, name);
        const { status, spec, metadata } = object;
        const wanted = kind === 'DaemonSet' ? status.desiredNumberScheduled : spec.replicas;
        const counts =
          kind === 'DaemonSet'
            ? [status.numberReady, status.updatedNumberScheduled]
            : [
                status.replicas,
                status.readyReplicas,
                ...(['Deployment', 'StatefulSet'].includes(kind) ? [status.updatedReplicas] : []),
              ];
        if (
          status.observedGeneration !== metadata.generation ||
          counts.some((count = 0) => count !== wanted)
        ) {
          throw new Error(`${kind} ${namespace}/${name} is not ready: ${JSON.stringify(status)}`);
        }
        return object;
      }).catch(async (cause) => {
        // The sandbox and its logs are gone by the time that anyone reads this.
        const table = (...words) => world.kubectl(['get', '-n', namespace, ...words]).catch(String);
        const seen = [await table('pods,pvc', '-o', 'wide'), await table('events')];
        throw new Error([cause.message, ...seen].join('\n'), { cause });
      }),

    /** Runs a chore on one key as its own user, as an event would. */
    run: (chore, key, options: Partial<SessionOptions> = {}, runOptions = {}) => {
      const { name, config, images, clusterFor, host } = attached();
      return runChore(
        chore,
        key,
        openSession({
          name,
          config,
          images,
          cluster: clusterFor(chore.name),
          publish: host.publish,
          ...options,
        }),
        runOptions,
      );
    },

    /** The actions and findings that were announced about a namespace. */
    outcomes: (namespace) =>
      world.events
        .map(({ detail }) => detail)
        .filter((detail) => 'reason' in detail && namespaceOf(detail.object) === namespace),

    /** The successful writes in the API server's audit log that have a text: by default, those of kubetender's users. */
    writes: (text = '"username":"kubetender:') =>
      readFileSync(attached().sandbox.auditLog, 'utf8')
        .split('\n')
        .slice(0, -1)
        .filter((line) => line.includes(text))
        .map((line) => JSON.parse(line))
        .filter(({ responseStatus }) => responseStatus?.code < 300),

    /** Sweeps, and waits until the queues have nothing that is due now. */
    async sweep() {
      await attached().host.sweep();
      await world.idle();
    },
    idle: () =>
      eventually(() => {
        if (attached().host.isBusy()) throw new Error('The queues are busy');
      }),

    /** Throws unless kubectl succeeds. */
    async kubectl(args: string[], input?: string, tries = 5) {
      const { tools, kubeconfig, directory } = attached().sandbox;
      const result = await run(
        tools.kubectl,
        ['--kubeconfig', kubeconfig, '--cache-dir', `${directory}/cache`, ...args],
        { input },
      );
      // `replace` reads the version and then writes, and a controller may write in between.
      if (
        args.includes('replace') &&
        result.stderr.includes('the object has been modified') &&
        tries > 1
      )
        return world.kubectl(args, input, tries - 1);
      if (result.code !== 0) throw new Error(`kubectl ${args.join(' ')}: ${result.stderr}`);
      return result.stdout;
    },
  };
  return world;
}

/** Starts a world and returns it with its `stop`. */
export async function startWorld(options: AttachedOptions = {}) {
  const world = worldOf(() => attached);
  const attached = await startAttached({
    log: { ...silentLog, error: (message, fields) => world.errors.push({ message, ...fields }) },
    onEvent: (event) => world.events.push(event),
    ...frugal(options),
    intercept(chore, envelope, deliver) {
      const { detail } = envelope;
      const object = 'objects' in detail ? detail.objects[0] : detail.object;
      function pass(namespace) {
        if (world.muted.has(namespace)) return;
        if (options.intercept) options.intercept(chore, envelope, deliver);
        else deliver();
      }
      if (object.kind !== 'PersistentVolume' || object.namespace || world.muted.size === 0)
        return pass(namespaceOf(object));
      // A volume is muted with the namespace of its claim.
      world.get(object.kind, '', object.name).then(
        (volume) => pass((volume?.spec.claimRef ?? detail.claims?.[0])?.namespace),
        () => undefined,
      );
    },
  });
  return Object.assign(world, attached);
}

/** One world for a whole test file. `cli` runs the real bin against it, as the administrator. */
export function useWorld(options: AttachedOptions = {}) {
  const world = {
    cli: (args: string[], more = {}) =>
      kubetender(args, { ...more, env: { KUBECONFIG: world.sandbox.kubeconfig, ...more.env } }),
  } as Awaited<ReturnType<typeof startWorld>> & {
    cli: typeof kubetender;
  };
  beforeAll(async () => {
    Object.assign(world, await startWorld(options));
  });
  afterAll(() => world.stop?.());
  return world;
}
