import { randomUUID } from 'node:crypto';
import { parseConfig } from '../../events/config/config.ts';
import { day } from '../../events/duration.ts';
import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import { tokenConnection } from '../../functions/shared/kubernetes/token-connection.ts';
import { runChore } from '../../functions/shared/runtime/runner.ts';
import { openSession } from '../../functions/shared/runtime/session.ts';
import { recordOf } from '../../functions/shared/storage/volume/record.ts';
import { connectTo } from '../../infra/cli/connect.ts';
import { shortfallsOf, sweepAndProve } from '../../infra/cli/operations/sweep.ts';
import { writeKubeconfig } from '../../infra/sandbox/kubeconfig.ts';
import { startSandbox, type SandboxOptions } from '../../infra/sandbox/sandbox.ts';
import { claimTools, later, PV, PVC } from './claims.ts';
import { kubetender } from './command.ts';
import { eventually } from './eventually.ts';
import { frugal } from './frugal.ts';
import { startProxy, type Fault } from './proxy.ts';
import { worldOf } from './world.ts';

interface Call {
  config?: object;
  user?: string;
  /** What goes wrong between the command and the API server. */
  faultFor?: (request) => Fault | undefined;
  env?: object;
}

export const protect = { 'protect-claims': 'enabled' };
export const optOut = { 'protect-claims': 'disabled' };
export const keep = { keep: 'enabled' };

export const reclaimBy = (policy: string) => ({ spec: { persistentVolumeReclaimPolicy: policy } });
export const reasonsIn = ({ findings }) => findings.map(({ reason }) => reason);

/** For a command that is to run some time later, by the API server's clock. */
export const after = (ahead: number): Call => ({ faultFor: () => ({ ahead }) });

/** For a command that comes after the API server has compacted its history. */
export const withoutHistory: Call = {
  faultFor: ({ url }) =>
    /Match=Exact|watch=true/.test(url) ? { status: 410, reason: 'Expired' } : undefined,
};

/** For a command whose login expires at the first write that matches, dry runs apart. */
export const stoppingAt = (write: RegExp): Call => ({
  faultFor: ({ method, url }) =>
    method !== 'GET' && !url.includes('dryRun') && write.test(`${method} ${url}`)
      ? { status: 401, reason: 'Unauthorized' }
      : undefined,
});

/** For a relabel that is to stop while its set is away. */
export const leavingSetAway = stoppingAt(/^POST .*statefulsets/);

/** For a restore that is to stop once it has reserved the volume. */
export const leavingReserved = stoppingAt(/persistentvolumeclaims/);

/** For a relabel that is to stop before it has made anything again. */
export const failingCreates = stoppingAt(/^POST .*apis\/apps/);

/** A cluster for one test file, in which nothing of kubetender runs but the commands that a test gives. */
export function useBareCluster(options: SandboxOptions = {}) {
  let sandbox;
  beforeAll(async () => {
    sandbox = await startSandbox(frugal(options));
  });
  afterAll(() => sandbox?.stop());
  const world = worldOf(() => ({ sandbox }));
  const tools = claimTools(world);
  const handles = new Map<string, string>();

  async function withAccess({ user = 'admin', faultFor }: Call, work) {
    const proxy = faultFor && (await startProxy(sandbox, faultFor));
    return work((proxy ?? sandbox).accessFor(user)).finally(() => proxy?.stop());
  }

  const cli = (args: string[], call: Call = {}) =>
    withAccess(call, async (access) => {
      const { config, user = 'admin', faultFor, env } = call;
      const KUBECONFIG = faultFor
        ? writeKubeconfig(`${sandbox.directory}/${randomUUID()}`, access)
        : sandbox.kubeconfigFor(user);
      const words = [...args, ...(config ? ['--config', '-'] : [])];
      const result = await kubetender(words, {
        input: JSON.stringify(config),
        env: { KUBECONFIG, ...env },
      });
      return { ...result, output: result.stdout + result.stderr };
    });

  /** The work of `kubetender sweep`, without the start of a process, which is most of its time. */
  async function sweepInProcess(access, namespace?: string) {
    const connection = tokenConnection(access);
    const target = await connectTo({ connection, clusterName: 'sandbox', namespace: '' }, {});
    const { agent } = await connection.credentials(false);
    const report = await sweepAndProve(target, { namespace }).finally(() => agent.destroy());
    expect(shortfallsOf(report)).toEqual([]);
    return JSON.parse(JSON.stringify({ actions: report.actions, findings: report.findings }));
  }

  async function succeed(args: string[], call?: Call) {
    const result = await cli(args, call);
    if (result.code !== 0)
      throw new Error(`${args.join(' ')} exits ${result.code}: ${result.output}`);
    return result;
  }

  /** Writes the volume's name on its disk, so that the disk can be told from any other. */
  async function fill(volume: string) {
    const { volumeHandle } = (await world.get(PV, '', volume)).spec.csi;
    handles.set(volume, volumeHandle);
    await sandbox.disks.write(volumeHandle, 'data', volume);
    return volume;
  }

  const gone = (kind, namespace, name) =>
    eventually(async () => expect(await world.get(kind, namespace, name)).toBeUndefined());

  const cluster = {
    world,
    sandbox: () => sandbox,
    cli,
    succeed,
    gone,
    fill,
    stateOf: tools.volume,
    expectVolume: tools.expectVolume,
    bound: tools.bound,
    createClaim: (...args) => tools.createClaim(...args).then(fill),
    createSet: async (...args) => Promise.all((await tools.createSet(...args)).map(fill)),
    hasDisk: (volume: string) => sandbox.disks.exists(handles.get(volume)),
    /** The volume whose data a claim has. */
    dataOf: (namespace, name) => eventually(() => sandbox.disks.read({ namespace, name }, 'data')),

    /** Sweeps one namespace, or with `-A` all, and returns the report. */
    async sweep(scope: string, call: Call = {}) {
      const namespace = scope === '-A' ? undefined : scope;
      if (!call.config && !call.env)
        return withAccess(call, (access) => sweepInProcess(access, namespace));
      const words = ['sweep', ...(namespace ? ['-n', namespace] : []), '-o', 'json'];
      return JSON.parse((await succeed(words, call)).stdout);
    },

    /** One run of one chore, some days from now. A sweep would also refresh the namespace's copy. */
    run(chore, namespace: string, days = 0, options = {}) {
      const target = { name: 'test', config: parseConfig({}), cluster: sandbox.admin };
      const session = openSession({ ...target, now: later(days * day) });
      return runChore(chore, namespaceRef(namespace), session, options);
    },

    async deleteClaim(namespace, name = 'data') {
      await world.remove(PVC, namespace, name);
      await gone(PVC, namespace, name);
    },

    /** Whether the API server would refuse the binder's release of a volume. */
    isHeld: (volume: string) =>
      sandbox.admin
        .request({
          method: 'PATCH',
          path: `/api/v1/persistentvolumes/${volume}/status?dryRun=All`,
          contentType: 'application/merge-patch+json',
          body: { status: { phase: 'Released' } },
        })
        .then(
          () => false,
          (error) => (/kubetender-hold/.test(error.message) ? true : Promise.reject(error)),
        ),

    expectHeld: (volume: string) =>
      eventually(async () => expect(await cluster.isHeld(volume)).toBe(true)),

    termsOf: async (volume: string) => recordOf(await world.get(PV, '', volume)),

    /** Deletes a claim that has opted in, with a sweep before and after. */
    async quarantine(namespace, volume, name = 'data') {
      await cluster.sweep(namespace);
      await cluster.deleteClaim(namespace, name);
      await cluster.sweep(namespace);
      await tools.expectVolume(volume, 'Released/Retain');
    },

    async expectNoPurge(namespace, volume) {
      await cluster.sweep(namespace, after(9 * day));
      expect(await tools.volume(volume)).toBe('Released/Retain');
    },

    async expectDestroyed(volume: string) {
      await tools.expectVolume(volume, 'gone');
      expect(sandbox.disks.exists(handles.get(volume))).toBe(false);
    },
  };
  return cluster;
}
