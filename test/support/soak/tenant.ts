import { workload } from '../manifests.ts';
import { createStorage } from './storage.ts';

const settings = {
  'pin-images': 'hold',
  grace: '1s',
};

/** One namespace, the changes that its users make, and what must hold there once the faults end. */
export async function createTenant(faulty, random, isProtected = false) {
  const { world, registry } = faulty;
  const namespace = await world.namespace({
    ...settings,
    ...(isProtected && { 'protect-claims': 'enabled' }),
  });
  if (isProtected) await faulty.command(['protect', namespace, '--claims-only']);
  const deployments = new Set<string>();
  const tornDown: string[] = [];
  /** By name: the UIDs of the pods of a workload that is being relabelled. */
  const relabelled = new Map();
  let count = 0;

  const image = () => `${registry}/app:${random.pick(['a', 'b', 'c'])}`;
  const nameFor = (prefix) => `${prefix}${++count}`;
  const storage = createStorage(faulty, random, { namespace, image, nameFor, isProtected });
  const podsOf = async (name) =>
    (await world.list('Pod', namespace)).filter(({ metadata }) =>
      metadata.name.startsWith(`${name}-`),
    );
  const uidsOf = async (name) => (await podsOf(name)).map(({ metadata }) => metadata.uid).sort();

  const changes = {
    ...storage.changes,
    async deploy() {
      const name = nameFor('web');
      const own = {
        'pin-images': random.pick(['hold', 'follow']),
        ...(random.chance(0.5) && { colocate: 'app@topology.kubernetes.io/zone' }),
      };
      await world.create(
        workload('Deployment', namespace, name, { pod: { image: image() }, settings: own }),
      );
      deployments.add(name);
    },
    async changeImage() {
      if (deployments.size === 0) return changes.deploy();
      const spec = { containers: [{ name: 'main', image: image() }] };
      await world.patch('Deployment', namespace, random.pick([...deployments]), {
        spec: { template: { spec } },
      });
    },
    moveTag: () => world.sandbox.pushImage(`app:${random.pick(['a', 'b', 'c'])}`),
    async tearDown() {
      const name = random.pick([...deployments]);
      if (!name) return changes.deploy();
      // Not as the field manager that also changes the image: after a return to an earlier
      // revision, teardown would take that one's request for a rollout undo, and only report it.
      await world.kubectl([
        'annotate',
        `deploy/${name}`,
        '-n',
        namespace,
        'kubetender.io/teardown=now',
      ]);
      deployments.delete(name);
      tornDown.push(name);
    },
    async relabel() {
      const name = nameFor('old');
      await world.create(
        workload('Deployment', namespace, name, {
          replicas: 2,
          settings: { 'pin-images': 'disabled' },
        }),
      );
      await world.ready('Deployment', namespace, name);
      relabelled.set(name, await uidsOf(name));
      await faulty.command([
        'relabel',
        `deploy/${name}`,
        `name=${name}`,
        'app-',
        '-n',
        namespace,
        '--detach',
      ]);
    },
  };

  /** What must never happen, faults or not. */
  async function losses() {
    const problems = await storage.losses();
    for (const [name, uids] of relabelled) {
      if (String(await uidsOf(name)) !== String(uids)) problems.push(`${name} has other pods`);
    }
    return problems.map((problem) => `${namespace}/${problem}`);
  }

  /** What sweeps have yet to bring about. */
  async function shortfalls() {
    const [live, sets] = await Promise.all(
      ['Deployment', 'StatefulSet'].map((kind) => world.list(kind, namespace)),
    );
    const problems = [];
    for (const { metadata, spec } of [...live, ...sets]) {
      const { name, annotations } = metadata;
      if (tornDown.includes(name) || storage.isDeleted(name))
        problems.push(`${name} is still there`);
      else if (
        !relabelled.has(name) &&
        !spec.template.spec.containers[0].image.includes('@sha256:')
      )
        problems.push(`${name} is not pinned`);
      else if (annotations['kubetender.io/colocate'] && !spec.template.spec.affinity?.podAffinity)
        problems.push(`${name} is not placed`);
    }
    for (const name of relabelled.keys()) {
      if (
        live.find(({ metadata }) => metadata.name === name)?.spec.selector.matchLabels.name !== name
      )
        problems.push(`${name} is not relabelled`);
    }
    return [...problems, ...(await storage.shortfalls())].map((one) => `${namespace}/${one}`);
  }

  return { namespace, changes, losses, shortfalls, fates: storage.fates };
}
