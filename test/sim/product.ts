import { parseConfig } from '../../events/config/config.ts';
import { routes, writersFor } from '../../events/routing.ts';
import { collectClaims } from '../../functions/collect-claims/chore.ts';
import { protectClaims } from '../../functions/protect-claims/chore.ts';
import { reconcileClaims } from '../../functions/reconcile-claims/chore.ts';
import { relabel } from '../../functions/relabel/chore.ts';
import { journalManifest } from '../../functions/relabel/journal.ts';
import { startOf } from '../../functions/relabel/route.ts';
import { createInInstallNamespace } from '../../functions/shared/kubernetes/install-namespace.ts';
import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import { jobsFor, planJobs, runJobs } from '../../functions/shared/runtime/batch.ts';
import { discover } from '../../functions/shared/runtime/discover.ts';
import { runChore } from '../../functions/shared/runtime/runner.ts';
import { openSession } from '../../functions/shared/runtime/session.ts';
import { runUntilDone } from '../../infra/cli/operations/until-done.ts';
import { rows } from '../../functions/shared/storage/blockers.ts';
import { listOf, readHold } from '../../functions/shared/storage/hold/read.ts';
import { teardown, teardownTask } from '../../functions/teardown/chore.ts';
import { collect } from '../../infra/cli/operations/collect/collect.ts';
import { proveSweep } from '../../infra/cli/operations/protect/check.ts';
import { protectNamespace } from '../../infra/cli/operations/protect/opt-in.ts';
import { quarantineWhatGoes } from '../../infra/cli/operations/protect/quarantine.ts';
import { planRelabel } from '../../infra/cli/operations/relabel/plan/plan.ts';
import { growClaims } from '../../infra/cli/operations/relabel/resize/grow.ts';
import { planResize } from '../../infra/cli/operations/relabel/resize/plan.ts';
import { releaseClaims } from '../../infra/cli/operations/release.ts';
import { restore, restoreAll, RestoreError } from '../../infra/cli/operations/restore/restore.ts';
import { findRemnants } from '../../infra/cli/operations/uninstall/remnants.ts';
import { isToGo, removeRemnants } from '../../infra/cli/operations/uninstall/remove.ts';
import { sweepHere } from '../../infra/host/sweep-here.ts';

// All that the explorer knows of kubetender's code.

export { rows as blockers };

const chores = [protectClaims, reconcileClaims, collectClaims, teardown, relabel];
export const choreNames = chores.map(({ name }) => name);

/** What a function or a command is given. */
export interface Surroundings {
  config;
  /** A client for one line of work. `onLook` is to be called as it begins to read for a decision. */
  connect: () => { cluster; onLook?: () => void };
}

const configs = new Map();

export function configOf({ defaults, cap }) {
  const key = JSON.stringify([defaults, cap]);
  if (!configs.has(key)) {
    const claims = { quarantinesPerHour: cap };
    const input = {
      chores: choreNames,
      defaults,
      claims,
      teardown: { namespaces: ['*'], deleteNamespaces: true },
    };
    configs.set(key, parseConfig(input));
  }
  return configs.get(key);
}

/** Whether a chore hears of a write. `writer` is a chore, or `external`. */
export const hears = (name: string, kind: string, writer: string) =>
  routes[name].kinds.includes(kind) && writersFor(name).includes(writer);

const choreNamed = (name: string) => chores.find((one) => one.name === name);

const targetOf = ({ connect, config }: Surroundings) => ({
  name: 'model',
  cluster: connect().cluster,
  config,
});
const sessionOf = (surroundings: Surroundings) => openSession(targetOf(surroundings));

async function run(chore, jobs, session, { connect }: Surroundings) {
  const runOne = async (job) => {
    const { cluster, onLook } = connect();
    const read = (...args) => {
      onLook?.();
      return chore.read(...args);
    };
    const [result] = await runJobs({ ...chore, read }, [job], { ...session, cluster });
    if ('error' in result) throw result.error;
  };
  await Promise.all(jobs.map(runOne));
}

/** One batch of `Object Changed` events, as the chore's function takes it. */
export async function handle(name: string, changes: object[], surroundings: Surroundings) {
  const session = sessionOf(surroundings);
  const messages = changes.map((detail, id) => ({
    id: String(id),
    event: { 'detail-type': 'Object Changed', detail },
  }));
  const { jobs, failed } = await planJobs(choreNamed(name), messages, session);
  if (failed.length > 0) throw failed[0][1];
  await run(choreNamed(name), jobs, session, surroundings);
}

/** One chore's share of a sweep, in one namespace or in all. */
export async function sweep(name: string, surroundings: Surroundings, only?: string) {
  const chore = choreNamed(name);
  const session = sessionOf(surroundings);
  for (const { keys } of await discover([chore], session.cluster, session.config, only)) {
    await run(chore, jobsFor(chore, keys, session, new Date()), session, surroundings);
  }
}

const timeout = 120_000;
const refusalIn = ({ ending, findings }) =>
  ending === 'done' ? undefined : (findings[0]?.message ?? ending);

const failureAmong = (findings) =>
  findings.find(({ reason }) => ['ProtectionMissing', 'WriteRefused'].includes(reason))?.message;

function refusalOf(error: unknown) {
  if (error instanceof RestoreError) return error.message;
  throw error;
}

async function begin(cluster, plan) {
  await createInInstallNamespace(cluster, journalManifest(plan, startOf(plan, cluster.now())));
}

/** Each is a command of the same name, and returns its refusal if it makes one. */
export const commands: Record<
  string,
  (request, surroundings: Surroundings) => Promise<string | undefined>
> = {
  async sweep({ namespace }, surroundings) {
    const target = targetOf(surroundings);
    const before = listOf(await readHold(target.cluster));
    const { actions, findings, failures } = await sweepHere({ ...target, chores, namespace });
    const unproved = await proveSweep(target, before, actions, namespace);
    const fault = failures.find(({ error }) => error.status !== 403);
    if (fault) throw fault.error;
    return failures[0]?.error.message ?? failureAmong([...findings, ...unproved]);
  },

  async protect({ namespace }, surroundings) {
    const target = targetOf(surroundings);
    if (!(await target.cluster.get('Namespace', '', namespace))) return 'It is gone.';
    return failureAmong((await protectNamespace(target, namespace, ['protect-claims'])).findings);
  },

  /** With `--join-selector --detach`. */
  async relabel({ set, track }, surroundings) {
    const { cluster, config } = targetOf(surroundings);
    const goal = { type: 'changes', assignments: [['track', track]], joinSelector: true };
    const request = { goal, dependents: 'update', gitOpsSuspended: false, policyDelay: 0 };
    const { plan, findings } = await planRelabel(cluster, set, request, config);
    return plan ? begin(cluster, plan) : findings?.[0]?.message;
  },

  /** With `--detach`. */
  async resize({ set, size }, surroundings) {
    const session = sessionOf(surroundings);
    const { cluster, config } = session;
    const sizes = new Map([['data', size]]);
    const request = { goal: { type: 'sizes', sizes }, dependents: 'refuse', policyDelay: 0 };
    const { planning } = await planResize(cluster, set, sizes, request, config);
    if (planning.type === 'refused') return planning.findings[0].message;
    const { namespace, name } = set.metadata;
    await runChore(growClaims(set, sizes), { kind: set.kind, namespace, name }, session);
    if (planning.plan) await begin(cluster, planning.plan);
  },

  restore: (request, surroundings) =>
    restore(targetOf(surroundings), { ...request, timeout }).then(() => undefined, refusalOf),

  restoreAll: (request, surroundings) =>
    restoreAll(targetOf(surroundings), { ...request, timeout }).then(
      ({ failures }) => failures[0],
      refusalOf,
    ),

  async collect({ object, ...request }, surroundings) {
    const { left } = await collect(targetOf(surroundings), [object], { ...request, timeout });
    return left[0]?.why;
  },

  release: ({ namespace }, surroundings) =>
    runUntilDone(releaseClaims(true), namespaceRef(namespace), targetOf(surroundings)).then(
      refusalIn,
    ),

  async teardown({ key, uid, namespace }, surroundings) {
    const target = targetOf(surroundings);
    const task = teardownTask({ uid, cancel: false });
    const refusal = refusalIn(await runUntilDone(task, key, target, { timeout }));
    if (!refusal) await quarantineWhatGoes(target, namespace);
    return refusal;
  },

  async uninstall({ purge }, surroundings) {
    const target = targetOf(surroundings);
    const found = await findRemnants(target.cluster);
    if (found.some(({ part }) => part === 'unfinished')) return 'Something is under way.';
    const removal = { actions: [], findings: [], failures: [] };
    const choices = { purge, restarts: false, timeout };
    await removeRemnants(target, found, choices, { removal, signal: new AbortController().signal });
    const left = (await findRemnants(target.cluster)).find((one) => isToGo(one, choices));
    return removal.failures[0] ?? (left && `${left.object.name} could not be cleared.`);
  },
};
