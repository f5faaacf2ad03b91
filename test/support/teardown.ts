import { discover } from '../../functions/shared/runtime/discover.ts';
import { teardown } from '../../functions/teardown/chore.ts';
import { claim, statefulSet } from './manifests.ts';
import { runsOf } from './runs.ts';

/** What the teardown tests do in a world whose events are muted. */
export function teardownsIn(world) {
  const runs = runsOf(world, teardown);
  const { get, start } = runs;

  const claimsOf = async (key) =>
    (await world.list('PersistentVolumeClaim', key.namespace)).filter(({ metadata }) =>
      metadata.name.startsWith(`data-${key.name}-`),
    );
  const podsOf = async (key) =>
    (await world.list('Pod', key.namespace)).filter(
      ({ metadata }) => metadata.labels?.app === key.name,
    );

  return {
    ...runs,
    claimsOf,
    podsOf,
    request: (key, value) => world.annotate(key.kind, key.namespace, key.name, { teardown: value }),

    /** A running set, with one more claim that an earlier scale-down might have left. */
    async startSet(namespace, name, options = {}) {
      const key = await start(statefulSet(namespace, name, options));
      await world.create(claim(namespace, `data-${name}-7`, { labels: { app: name } }));
      return { key, uids: (await claimsOf(key)).map(({ metadata }) => metadata.uid) };
    },

    /** The keys that a sweep would hand to the chore. */
    async swept(namespace) {
      const pieces = await discover([teardown], world.admin, world.config, namespace);
      return pieces.flatMap(({ keys }) => keys);
    },

    /** The same claims, with no trace of a teardown and no owner but, at most, their living set. */
    async expectIntact(key, uids) {
      const set = await get(key);
      const claims = await claimsOf(key);
      expect(claims.map(({ metadata }) => metadata.uid)).toEqual(uids);
      for (const { metadata } of claims) {
        expect(metadata.deletionTimestamp).toBeUndefined();
        const owners = (metadata.ownerReferences ?? []).map(({ uid }) => uid);
        expect(owners.filter((uid) => uid !== set?.metadata.uid)).toEqual([]);
        expect(JSON.stringify(metadata.annotations ?? {})).not.toContain('state.kubetender.io');
      }
    },
  };
}
