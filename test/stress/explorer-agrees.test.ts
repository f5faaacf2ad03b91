import { day } from '../../events/duration.ts';
import { kinds } from '../../events/kinds.ts';
import { beingRelabelled } from '../../functions/shared/chores/journals.ts';
import { pathOf } from '../../functions/shared/kubernetes/paths.ts';
import { startSandbox, type Sandbox } from '../../infra/sandbox/sandbox.ts';
import { movesOf } from '../sim/actions.ts';
import { Api, PV, PVC } from '../sim/api.ts';
import { describeStep, historyOf } from '../sim/history.ts';
import { Play } from '../sim/play.ts';
import * as product from '../sim/product.ts';
import { namespaces } from '../sim/scene.ts';
import { eventually } from '../support/eventually.ts';
import { frugal } from '../support/frugal.ts';

// The explorer's histories on the real control plane, which must be as the model is after each step.
// EXPLORER_SEEDS=100 compares more.
const count = Number(process.env.EXPLORER_SEEDS ?? (process.env.KUBETENDER_EXHAUSTIVE ? 48 : 6));

let sandbox: Sandbox;
beforeAll(async () => {
  sandbox = await startSandbox(frugal());
  const object = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'kubetender' } };
  await sandbox.admin.write({ verb: 'create', object });
  const standard = await sandbox.admin.get('StorageClass', '', 'standard');
  const patch = { allowVolumeExpansion: true };
  await sandbox.admin.write({ verb: 'patch', object: standard, patch });
});
afterAll(() => sandbox?.stop());

/** They would reach into the other histories, which share the cluster and its one policy. */
const clusterWide = ['uninstall', 'install', 'remove policy'];

/**
 * Real controllers cannot be stopped midway, so each step runs to its end. The real clock cannot be
 * put forward, so time passes only after the last.
 */
function sampled(seed: number) {
  const { steps } = historyOf(seed, ['wait', ...clusterWide]);
  const own = steps
    .filter((step) => !step.in && step.choice.on !== 'cluster')
    .map(({ action, choice }) => ({
      action,
      choice: {
        ...choice,
        ...(choice.on === 'defaults' && { on: 'namespace' }),
        ...{ everywhere: undefined, skew: undefined, refused: undefined, config: undefined },
      },
    }));
  return { grace: '0s', undoWindow: '7d', cap: 1000, steps: own };
}

/** All that bears on a disk, without what differs between any two clusters. */
function summaryOf(api: Api, namespace: string) {
  const lines = (kind, describe) =>
    api
      .all(kind)
      .filter(
        ({ metadata, spec }) => (metadata.namespace ?? spec.claimRef?.namespace) === namespace,
      )
      .map((one) => [...describe(one), one.metadata.deletionTimestamp && 'Terminating'])
      .map((words) => words.filter(Boolean).join(' '))
      .sort();
  const owners = ({ ownerReferences = [] }) => ownerReferences.map(({ kind }) => kind).sort();
  return {
    hasNamespace: api.get('Namespace', '', namespace) !== undefined,
    sets: lines('StatefulSet', ({ metadata, spec, status }) => [
      metadata.name,
      String(spec.replicas),
      status.observedGeneration !== metadata.generation && 'unobserved',
    ]),
    pods: lines('Pod', ({ metadata, status }) => [
      metadata.name,
      status.phase,
      ...owners(metadata),
    ]),
    claims: lines(PVC, ({ metadata, spec, status }) => [
      spec.resources.requests.storage,
      metadata.name.replace(/^old-.*/, 'old'),
      status.phase,
      ...owners(metadata),
    ]),
    volumes: lines(PV, ({ spec, status }) => [
      spec.claimRef.name.replace(/^old-.*/, 'old'),
      status.phase,
      spec.persistentVolumeReclaimPolicy,
    ]),
  };
}

const listed = ['StatefulSet', 'Pod', PVC, PV, 'CronJob', 'Deployment', 'HorizontalPodAutoscaler'];

/** One history's part of the real cluster, in the form that the actions look at. */
async function look(namespace: string, names = listed) {
  const api = new Api({ now: 0 });
  const lists = await Promise.all([
    sandbox.admin.get('Namespace', '', namespace),
    ...names.map((kind) => sandbox.admin.list(kind, { namespace })),
  ]);
  for (const object of lists.flat()) {
    if (object && (object.kind !== PV || object.spec.claimRef?.namespace === namespace))
      api.put(undefined, object);
  }
  return api;
}

/** Returns whether admission refuses it. */
async function make(move, surroundings) {
  if (move.run) return product.commands[move.run](move.request, surroundings).then(() => false);
  if (move.create)
    return sandbox.admin.write({ verb: 'create', object: move.create }).then(() => false);
  const { kind, metadata } = move.patch ?? move.delete;
  const path = pathOf(kinds[kind], metadata.namespace, metadata.name);
  const contentType = 'application/merge-patch+json';
  const request = move.patch
    ? { method: 'PATCH', path: `${path}?fieldManager=${move.by}`, contentType, body: move.with }
    : { method: 'DELETE', path, body: { propagationPolicy: move.cascade ?? 'Background' } };
  return sandbox.admin.request(request).then(
    () => false,
    (error) => error.message.includes('ValidatingAdmissionPolicy') || Promise.reject(error),
  );
}

test.concurrent.each(Array.from({ length: count }, (_, index) => index + 1))(
  'history %i goes the same way in the model and on the real control plane',
  async (seed) => {
    const history = sampled(seed);
    const model = new Play(history);
    const namespace = `history-${seed}`;
    const taken = [];
    let ahead = 0;
    let refusals = 0;
    const cluster = {
      ...sandbox.admin,
      now: () => new Date(Date.now() + ahead),
      with: () => cluster,
    };
    const surroundings = { config: model.configOf(), connect: () => ({ cluster }) };
    async function expectSame() {
      const real = summaryOf(await look(namespace, listed.slice(0, 4)), namespace);
      expect({ taken, ...real }).toEqual({ taken, ...summaryOf(model.api, namespaces[0]) });
    }
    async function sweep() {
      // A journal is kept in kubetender's own namespace.
      for (const name of model.scheduler.chores)
        await product.sweep(name, surroundings, name === 'relabel' ? 'kubetender' : namespace);
    }
    async function expectSameAfterSweeps() {
      await model.sweep();
      await eventually(async () => {
        await sweep();
        expect(await beingRelabelled(sandbox.admin, namespace)).toEqual([]);
        await expectSame();
      });
      // A sweep that only writes records shows in no summary, and must not be left out.
      await sweep();
      await eventually(expectSame);
    }

    const object = { apiVersion: 'v1', kind: 'Namespace', metadata: { name: namespace } };
    await sandbox.admin.write({ verb: 'create', object });
    for (const step of history.steps) {
      if (!(await model.act(step))) continue;
      taken.push(describeStep({ ...step, pace: 'swept' }));
      const moves = movesOf(step, { api: await look(namespace), namespace });
      for (const move of moves) refusals += Number(await make(move, surroundings));
      expect({ taken, refusals }).toEqual({ taken, refusals: model.oracle.seen.refusals });
      // Kubernetes' own part is compared first, unless a command is at work too.
      await model.scheduler.drain();
      if (!moves.some((move) => move.run)) await eventually(expectSame);
      await expectSameAfterSweeps();
    }

    taken.push('8 days later');
    await model.act({ action: 'wait', choice: { time: '8d' } });
    ahead = 8 * day;
    await expectSameAfterSweeps();
    expect(model.oracle.violation).toBeUndefined();
  },
);
