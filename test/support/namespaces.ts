import { day } from '../../events/duration.ts';
import { listParts, load, shelfOf } from '../../functions/shared/copies/store.ts';
import { findTools } from '../../infra/sandbox/tools/find-tools.ts';
import { kubetender, run } from './command.ts';
import { eventually } from './eventually.ts';
import { withoutHistory } from './hold.ts';

export const secret = (namespace, name, password, metadata = {}) => ({
  apiVersion: 'v1',
  kind: 'Secret',
  metadata: { name, namespace, ...metadata },
  stringData: { password },
});

export const configMap = (namespace, name, data = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, namespace },
  data,
});

export const custom = (kind, namespace, name, spec = {}) => ({
  apiVersion: 'example.com/v1',
  kind,
  metadata: { name, namespace },
  spec,
});

export const referenceTo = ({ apiVersion, kind, metadata: { name, uid } }) => ({
  apiVersion,
  kind,
  name,
  uid,
});

export const ownedBy = (owner) => ({
  ownerReferences: [{ ...referenceTo(owner), controller: true }],
});

export async function addOwners(world, namespace, name, ...owners) {
  const { ownerReferences: own = [] } = (await world.get('PersistentVolumeClaim', namespace, name))
    .metadata;
  const added = owners.map(referenceTo);
  await world.patch('PersistentVolumeClaim', namespace, name, {
    metadata: { ownerReferences: [...own, ...added] },
  });
}

/** What the tests of `restore ns/NAME` do to a world. */
export function namespaceTools(world) {
  const tools = {
    cli: (words: string, more = {}) =>
      kubetender(words.split(' '), { ...more, env: { KUBECONFIG: world.sandbox.kubeconfig } }),

    /** Returns all that it printed, and throws unless it exits with `code`. */
    async command(words: string, code = 0) {
      const result = await tools.cli(words);
      expect(result).toEqual({ ...result, code });
      return result.stdout + result.stderr;
    },

    async helm(namespace, words: string) {
      const { helm } = await findTools(['helm']);
      const { kubeconfig, directory } = world.sandbox;
      const args = words.replace('CHART', 'test/data/charts/shop').split(' ');
      const env = { KUBECONFIG: kubeconfig, HOME: directory };
      const { code, stdout, stderr } = await run(helm, [...args, '-n', namespace], { env });
      if (code !== 0) throw new Error(`helm ${words}: ${stderr}`);
      return stdout;
    },

    async define(kind) {
      const plural = `${kind.toLowerCase()}s`;
      const schema = {
        openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true },
      };
      await world.create({
        apiVersion: 'apiextensions.k8s.io/v1',
        kind: 'CustomResourceDefinition',
        metadata: { name: `${plural}.example.com` },
        spec: {
          group: 'example.com',
          scope: 'Namespaced',
          names: { kind, plural },
          versions: [{ name: 'v1', served: true, storage: true, schema }],
        },
      });
      await eventually(() => world.create(custom(kind, 'default', 'probe')));
    },

    customs: (kind, namespace) =>
      world.sandbox.admin.listCustom(`${kind.toLowerCase()}s.example.com`, namespace),

    async password(namespace, name = 'db') {
      const found = await world.get('Secret', namespace, name);
      return found && Buffer.from(found.data.password, 'base64').toString();
    },

    names: async (kind, namespace) =>
      (await world.list(kind, namespace)).map(({ metadata }) => metadata.name),

    async deleteNamespace(name) {
      await world.remove('Namespace', '', name);
      await eventually(async () => expect(await world.get('Namespace', '', name)).toBeUndefined());
    },

    /** The whole copies that are stored for a name. */
    async copies(name) {
      const { admin } = world;
      const stored = [...shelfOf(await listParts(admin, name)).byUid.values()];
      return Promise.all(stored.flatMap(({ current }) => (current ? load(admin, current) : [])));
    },

    /** `Secret/db`, or `Secret/db deleted`, for each object in the one copy of a name. */
    async copied(name) {
      const [{ entries }] = await tools.copies(name);
      return entries.map(
        ({ object, deletedAt }) =>
          `${object.kind}/${object.metadata.name}${deletedAt ? ' deleted' : ''}`,
      );
    },
  };
  return tools;
}

/** For a command that comes days later, when only the copy has a namespace's objects. */
export const onDay = (days) => ({
  faultFor: (request) => withoutHistory.faultFor(request) ?? { ahead: days * day },
});

/** Kubernetes dates an object in whole seconds. */
export const pastSecondOf = ({ metadata }) =>
  eventually(() =>
    expect(Date.now()).toBeGreaterThan(Date.parse(metadata.creationTimestamp) + 1000),
  );

/** For such restores on a bare cluster. */
export function lateTools({ world, cli, succeed, createClaim }) {
  return {
    restore: (namespace, days, ...flags) =>
      cli(['restore', `ns/${namespace}`, '--yes', ...flags], onDay(days)),

    async protectedNamespace({ values = {}, hasDisk = true } = {}) {
      const namespace = await world.namespace(values);
      await world.create(secret(namespace, 'db', 'old'));
      const volume = hasDisk && (await createClaim(namespace, 'data'));
      await succeed(['protect', namespace]);
      return { namespace, volume };
    },
  };
}
