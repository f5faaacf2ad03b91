import { collectClaims } from '../../functions/collect-claims/chore.ts';
import { protectClaims } from '../../functions/protect-claims/chore.ts';
import { reconcileClaims } from '../../functions/reconcile-claims/chore.ts';
import { namespaceRef } from '../../functions/shared/kubernetes/objects.ts';
import { coverageOf } from '../../functions/shared/storage/hold/list.ts';
import { proveNamespace, proveVolume } from '../../functions/shared/storage/hold/proof.ts';
import { isInForce, listOf, readHold } from '../../functions/shared/storage/hold/read.ts';
import { eventually } from './eventually.ts';
import { claim, statefulSet } from './manifests.ts';

export const PVC = 'PersistentVolumeClaim';
export const PV = 'PersistentVolume';

/** A clock that is ahead, so that a test need not wait out a grace or an undo window. */
export const later = (milliseconds: number) => () => new Date(Date.now() + milliseconds);

/** What the claim tests do to a world. */
export function claimTools(world) {
  const tools = {
    /**
     * Waits until the garbage collector has taken the dead pods off the claims. Until then a set under
     * `whenScaled: Delete` makes no pod for them, and its controller does not look again by itself.
     */
    forgetPods: (namespace) =>
      eventually(async () => {
        const pods = (await world.list('Pod', namespace)).map(({ metadata }) => metadata.uid);
        const owners = (await world.list(PVC, namespace))
          .filter(({ metadata }) => !metadata.deletionTimestamp)
          .flatMap(({ metadata }) => metadata.ownerReferences ?? []);
        expect(owners.filter(({ kind, uid }) => kind === 'Pod' && !pods.includes(uid))).toEqual([]);
      }),

    /** Creates a set, waits for its pods and claims, and returns the volumes' names by ordinal. */
    async createSet(namespace, options = {}, name = 'db') {
      await tools.forgetPods(namespace);
      await world.create(statefulSet(namespace, name, options));
      await world.ready('StatefulSet', namespace, name);
      const start = options.spec?.ordinals?.start ?? 0;
      const template = options.templates?.[0] ?? 'data';
      const ordinals = Array.from({ length: options.replicas ?? 1 }, (_, index) => start + index);
      return Promise.all(
        ordinals.map((ordinal) => tools.bound(namespace, `${template}-${name}-${ordinal}`)),
      );
    },

    async createClaim(namespace, name, options = {}) {
      await world.create(claim(namespace, name, options));
      return tools.bound(namespace, name);
    },

    bound: (namespace, name) =>
      eventually(async () => {
        const found = await world.get(PVC, namespace, name);
        expect(found?.status.phase).toBe('Bound');
        return found.spec.volumeName as string;
      }),

    async scale(namespace, replicas, name = 'db') {
      await tools.forgetPods(namespace);
      await world.patch('StatefulSet', namespace, name, { spec: { replicas } });
      await world.ready('StatefulSet', namespace, name);
    },

    async setPolicy(namespace, whenDeleted, whenScaled = 'Retain') {
      await world.patch('StatefulSet', namespace, 'db', {
        spec: { persistentVolumeClaimRetentionPolicy: { whenDeleted, whenScaled } },
      });
      await world.ready('StatefulSet', namespace, 'db');
    },

    /** Deletes a set, and waits until the garbage collector has dealt with all that it owned. */
    async deleteSet(namespace, propagation = 'Background', name = 'db') {
      const { uid } = (await world.get('StatefulSet', namespace, name)).metadata;
      await world.remove('StatefulSet', namespace, name, propagation);
      await eventually(async () => {
        expect(await world.get('StatefulSet', namespace, name)).toBeUndefined();
        const left = (
          await Promise.all(
            ['Pod', 'ControllerRevision', PVC].map((kind) => world.list(kind, namespace)),
          )
        ).flat();
        expect(
          left.filter(({ metadata }) =>
            metadata.ownerReferences?.some((owner) => owner.uid === uid),
          ),
        ).toEqual([]);
      });
    },

    /** The kinds of each claim's owners, by the claim's name. */
    async owners(namespace) {
      const claims = await world.list(PVC, namespace);
      return Object.fromEntries(
        claims.map(({ metadata }) => [
          metadata.name,
          (metadata.ownerReferences ?? []).map(({ kind }) => kind).sort(),
        ]),
      );
    },

    expectOwners: (namespace, expected) =>
      eventually(async () => expect(await tools.owners(namespace)).toEqual(expected)),

    async state(namespace, name, record) {
      const text = (await world.get(PVC, namespace, name))?.metadata.annotations?.[
        `state.kubetender.io/${record}`
      ];
      return text && JSON.parse(text);
    },

    hasRecord: (namespace, name, record) =>
      eventually(async () => expect(await tools.state(namespace, name, record)).toBeDefined()),

    /** `Bound/Delete`, `Released/Retain` and so on, or `gone`. */
    async volume(name) {
      const found = await world.get(PV, '', name);
      return found ? `${found.status.phase}/${found.spec.persistentVolumeReclaimPolicy}` : 'gone';
    },

    expectVolume: (name, expected) =>
      eventually(async () => expect(await tools.volume(name)).toBe(expected)),

    /** As `volume`, but `Bound/Protected` if it is Delete and the API server would hold it. */
    async disk(name) {
      const shown = await tools.volume(name);
      const volume = shown === 'Bound/Delete' && (await world.get(PV, '', name));
      return volume && (await proveVolume(world.admin, volume)) ? 'Bound/Protected' : shown;
    },

    /** Where events are muted, this ends a hold as the chore would. */
    expectDisk: (name, expected) =>
      eventually(async () => {
        const { claimRef, persistentVolumeReclaimPolicy } =
          (await world.get(PV, '', name))?.spec ?? {};
        const isHeld =
          persistentVolumeReclaimPolicy === 'Delete' &&
          claimRef &&
          (await world.get(PVC, claimRef.namespace, claimRef.name))?.metadata.uid !== claimRef.uid;
        if (expected === 'Released/Retain' && isHeld && world.muted.has(claimRef.namespace))
          await tools.protect(claimRef.namespace);
        expect(await tools.disk(name)).toBe(expected);
      }),

    reconcile: (namespace, options = {}) =>
      world.run(reconcileClaims, namespaceRef(namespace), options),

    /** The API server takes a second to load a changed policy. */
    awaitList: (namespace) =>
      eventually(async () => {
        const hold = await readHold(world.admin);
        const isListed = isInForce(hold) && coverageOf(listOf(hold), namespace) !== undefined;
        expect(await proveNamespace(world.admin, namespace)).toBe(isListed);
      }),

    /** Returns once what it has protected is held, and what it has released is not. */
    async protect(namespace, options = {}) {
      const outcome = await world.run(protectClaims, namespaceRef(namespace), options);
      if (outcome.actions.some(({ reason }) => reason === 'HoldUpdated'))
        await tools.awaitList(namespace);
      for (const { object } of outcome.actions.filter((one) => one.reason === 'VolumeProtected'))
        await eventually(async () =>
          expect(await tools.disk(object.name)).not.toBe('Bound/Delete'),
        );
      return { ...outcome, actions: outcome.actions.filter((one) => one.reason !== 'HoldUpdated') };
    },

    /** One look by each of the two chores that decide about disks, as one outcome. */
    async collect(namespace, options = {}) {
      const first = await tools.protect(namespace, options);
      const collected = await world.run(collectClaims, namespaceRef(namespace), options);
      const last =
        collected.actions.length > 0 ? await tools.protect(namespace, options) : undefined;
      return {
        actions: [first, collected, last].flatMap((outcome) => outcome?.actions ?? []),
        findings: [...(last ?? first).findings, ...collected.findings],
      };
    },

    /** A muted namespace in which the claim `data` has been quarantined. */
    async quarantined(values = {}, options = {}) {
      const namespace = await world.namespace(
        { 'collect-claims': 'when-unused', grace: '0s', ...values },
        { mute: true },
      );
      const volume = await tools.createClaim(namespace, 'data', options);
      await tools.collect(namespace);
      await tools.expectVolume(volume, 'Released/Retain');
      return { namespace, volume };
    },
  };
  return tools;
}
