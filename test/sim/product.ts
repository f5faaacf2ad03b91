import { parseConfig } from '../../events/config/config.ts';
import { routes, writersFor } from '../../events/routing.ts';
import { collectClaims } from '../../functions/collect-claims/chore.ts';
import { reconcileClaims } from '../../functions/reconcile-claims/chore.ts';
import { relabel } from '../../functions/relabel/chore.ts';
import { journalManifest } from '../../functions/relabel/journal.ts';
import { startOf } from '../../functions/relabel/route.ts';
import { discover } from '../../functions/shared/runtime/discover.ts';
import { runChore } from '../../functions/shared/runtime/runner.ts';
import { openSession } from '../../functions/shared/runtime/session.ts';
import { teardown } from '../../functions/teardown/chore.ts';
import { planRelabel } from '../../infra/cli/operations/relabel/plan/plan.ts';
import { growClaims } from '../../infra/cli/operations/relabel/resize/grow.ts';
import { planResize } from '../../infra/cli/operations/relabel/resize/plan.ts';
import { restore, RestoreError } from '../../infra/cli/operations/restore/restore.ts';

// All that the explorer knows of kubetender's code.

export { vetoes };

const chores = [reconcileClaims, collectClaims, teardown, relabel];
export const choreNames = chores.map(({ name }) => name);

/** What a function or a command is given. */
export interface Surroundings {
  config;
  now: () => Date;
  /** A client for one line of work. `onLook` is to be called as it begins to read for a decision. */
  connect: () => { cluster; onLook?: () => void };
}

const configs = new Map();

export function configOf({ defaults, cap }) {
  const key = JSON.stringify([defaults, cap]);
  if (!configs.has(key)) {
    const claims = { quarantinesPerHour: cap };
    const input = { chores: choreNames, defaults, claims, teardown: { namespaces: ['*'] } };
    configs.set(key, parseConfig(input));
  }
  return configs.get(key);
}

/** Whether a chore hears of a write. `writer` is a chore, or `external`. */
export const hears = (name: string, kind: string, writer: string) =>
  routes[name].kinds.includes(kind) && writersFor(name).includes(writer);

const choreNamed = (name: string) => chores.find((one) => one.name === name);

const sessionOf = ({ connect, config, now }: Surroundings) =>
  openSession({ name: 'model', cluster: connect().cluster, config, now });

async function run(chore, tasks, session, { connect }: Surroundings) {
  const runOne = async (task) => {
    const { cluster, onLook } = connect();
    const read = (...args) => {
      onLook?.();
      return chore.read(...args);
    };
    const [result] = await runTasks({ ...chore, read }, [task], { ...session, cluster });
    if ('error' in result) throw result.error;
  };
  await Promise.all(tasks.map(runOne));
}

/** One batch of `Object Changed` events, as the chore's function takes it. */
export async function handle(name: string, changes: object[], surroundings: Surroundings) {
  const session = sessionOf(surroundings);
  const messages = changes.map((detail, id) => ({
    id: String(id),
    event: { 'detail-type': 'Object Changed', detail },
  }));
  const { tasks, failed } = await planTasks(choreNamed(name), messages, session);
  if (failed.length > 0) throw failed[0][1];
  await run(choreNamed(name), tasks, session, surroundings);
}

/** One chore's share of a sweep, in one namespace or in all. */
export async function sweep(name: string, surroundings: Surroundings, only?: string) {
  const chore = choreNamed(name);
  const session = sessionOf(surroundings);
  for (const { keys } of await discover([chore], session.cluster, session.config, only)) {
    await run(chore, tasksFor(chore, keys, session, session.now()), session, surroundings);
  }
}

/** `kubetender relabel sts/NAME track=VALUE --join-selector --detach`. Returns its refusal, if any. */
export async function relabelSet(set, value: string, { connect, config, now }: Surroundings) {
  const { cluster } = connect();
  const wish = { type: 'changes', assignments: [['track', value]], joinSelector: true };
  const request = { wish, dependents: 'update', gitOpsSuspended: false, policyDelay: 0 };
  const { plan, findings } = await planRelabel(cluster, set, request, config);
  if (!plan) return findings?.[0]?.message;
  await cluster.write({ verb: 'create', object: journalManifest(plan, startOf(plan, now())) });
}

/** `kubetender resize sts/NAME data=SIZE --detach`. Returns its refusal, if any. */
export async function resizeSet(set, size: string, surroundings: Surroundings) {
  const session = sessionOf(surroundings);
  const { cluster, config, now } = session;
  const sizes = new Map([['data', size]]);
  const request = { wish: { type: 'sizes', sizes }, dependents: 'refuse', policyDelay: 0 };
  const { planning } = await planResize(cluster, set, sizes, request, config);
  if (planning.type === 'refused') return planning.findings[0].message;
  const { namespace, name } = set.metadata;
  await runChore(growClaims(set, sizes), { kind: set.kind, namespace, name }, session);
  const { plan } = planning;
  if (plan)
    await cluster.write({ verb: 'create', object: journalManifest(plan, startOf(plan, now())) });
}

/** `kubetender restore`. Returns its refusal, if it makes one. */
export async function restoreClaim(request, surroundings: Surroundings) {
  const { config, now, connect } = surroundings;
  const session = openSession({ name: 'model', cluster: connect().cluster, config, now });
  try {
    await restore(session, { ...request, timeout: 120_000 });
  } catch (error) {
    if (error instanceof RestoreError) return error.message;
    throw error;
  }
}
