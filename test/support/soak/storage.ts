import { protectedLabel } from '../../../events/names.ts';
import { claimTools, PV, PVC } from '../claims.ts';
import { eventually } from '../eventually.ts';
import { statefulSet, workload } from '../manifests.ts';

/** The StatefulSets and claims of one tenant, and what must become of each volume. */
export function createStorage({ world, restore }, random, tenant) {
  const { namespace, image, nameFor, isProtected } = tenant;
  const tools = claimTools(world);
  /** By name: a set as its user wrote it, and whether it still exists. */
  const sets = new Map();
  /**
   * By name: a volume's claim, set and ordinal. `isKept`: the user wants it whatever its set does.
   * `isLeftBehind`: Kubernetes alone would keep it after its set.
   */
  const volumes = new Map();
  const breaches: string[] = [];

  const liveSets = () => [...sets.values()].filter(({ exists }) => exists);
  const volumesOf = (set) => [...volumes.values()].filter((volume) => volume.set === set);
  const phasesOfVolumes = async () =>
    new Map((await world.list(PV)).map(({ metadata, status }) => [metadata.name, status.phase]));
  const windowOf = (isPurged) => (isPurged ? { 'undo-window': '1s' } : {});

  /** Whether a volume's claim must still be there. */
  function isWanted({ set, ordinal, isKept }) {
    if (isKept || !set) return isKept;
    if (ordinal >= set.replicas && set.whenScaled === 'Delete') return false;
    return set.exists || set.whenDeleted === 'Retain';
  }

  /** Whether it must outlast its claim. Under `enabled` alone, Kubernetes' own Delete has no undo. */
  const hasUndo = ({ set, isLeftBehind }) =>
    !set || set.isGuarded || set.isProtected || isLeftBehind;

  async function expectSeen(volume) {
    const { set, claim, ordinal, isMarkedKeep } = volume;
    const { metadata, spec } = await world.get(PVC, namespace, claim);
    const origin = await tools.state(namespace, claim, 'origin');
    const owners = (metadata.ownerReferences ?? []).map(({ kind }) => kind);
    expect(origin.whenDeleted).toBe(set.whenDeleted);
    expect(origin.revisions).not.toEqual([]);
    if (set.isGuarded || isMarkedKeep) expect(owners).toContain('Namespace');
    if (set.whenDeleted === 'Retain') expect(owners).not.toContain('StatefulSet');
    else if (ordinal < set.replicas) expect(owners).toContain('StatefulSet');
    if (set.isProtected) await expectProtected(spec.volumeName);
  }

  /** Its terms are on record, and the API server would hold it. */
  async function expectProtected(name) {
    expect((await world.get(PV, '', name)).metadata.labels).toHaveProperty([protectedLabel]);
    expect(await tools.disk(name)).toBe('Bound/Protected');
  }

  /** No tool can act on what it has not seen, so a set's next change waits for that. */
  function seen(check) {
    return eventually(() =>
      check().catch(async (error) => {
        await tools.reconcile(namespace);
        await tools.collect(namespace);
        throw error;
      }),
    );
  }
  const seenSet = (set) => seen(() => Promise.all(volumesOf(set).filter(isWanted).map(expectSeen)));

  async function createSet(fields = {}) {
    const set = {
      name: nameFor('db'),
      whenDeleted: random.pick(['Retain', 'Delete', 'Delete']),
      whenScaled: random.pick(['Retain', 'Delete']),
      isGuarded: random.pick([false, true]),
      isProtected: isProtected || random.chance(0.3),
      isPurged: random.chance(0.5),
      replicas: 3,
      exists: true,
      ...fields,
    };
    const { name, replicas, whenDeleted, whenScaled, isPurged } = set;
    const settings = {
      'reconcile-claims': set.isGuarded ? 'guarded' : 'enabled',
      ...(set.isProtected && !isProtected && { 'protect-claims': 'enabled' }),
      ...windowOf(isPurged),
    };
    const options = { replicas, whenDeleted, whenScaled, settings, pod: { image: image() } };
    sets.set(name, set);
    await world.create(statefulSet(namespace, name, options));
    for (let ordinal = 0; ordinal < replicas; ordinal++) {
      const claim = `data-${name}-${ordinal}`;
      const isKept = ordinal === 2 && random.chance(0.3);
      const volume = { set, claim, ordinal, isPurged, isKept, isMarkedKeep: isKept };
      volumes.set(await tools.bound(namespace, claim), volume);
      if (isKept) await world.annotate(PVC, namespace, claim, { keep: 'enabled' });
    }
    await seenSet(set);
    return set;
  }

  async function scaleDown(set) {
    const replicas = Math.max(1, set.replicas - 1);
    await world.patch('StatefulSet', namespace, set.name, { spec: { replicas } });
    for (const volume of volumesOf(set).filter(({ ordinal }) => ordinal === replicas)) {
      volume.isLeftBehind ??= set.whenScaled === 'Retain' && set.whenDeleted === 'Retain';
    }
    set.replicas = replicas;
    await eventually(async () =>
      expect(await world.get('Pod', namespace, `${set.name}-${replicas}`)).toBeUndefined(),
    );
  }

  async function switchPolicy(set) {
    set.whenDeleted = set.whenDeleted === 'Retain' ? 'Delete' : 'Retain';
    const persistentVolumeClaimRetentionPolicy = { whenDeleted: set.whenDeleted };
    await world.patch('StatefulSet', namespace, set.name, {
      spec: { persistentVolumeClaimRetentionPolicy },
    });
    await seenSet(set);
  }

  async function deleteSet(set) {
    const propagation = random.pick(['Background', 'Foreground']);
    if (random.chance(0.5)) await world.remove('StatefulSet', namespace, set.name, propagation);
    else await world.annotate('StatefulSet', namespace, set.name, { teardown: 'now' });
    set.exists = false;
  }

  const withSet = (change) => async () => change(random.pick(liveSets()) ?? (await createSet()));

  const changes = {
    createSet: () => createSet(),
    scaleDown: withSet(scaleDown),
    switchPolicy: withSet(switchPolicy),
    deleteSet: withSet(deleteSet),

    /** Two leftovers that Kubernetes alone keeps under a later Delete. A stopped workload mounts one. */
    async leaveBehind() {
      const set = await createSet({ whenDeleted: 'Retain', whenScaled: 'Retain' });
      await scaleDown(set);
      await scaleDown(set);
      const mounted = volumesOf(set)[1];
      const pod = { claims: [mounted.claim], image: image() };
      await world.create(workload('Deployment', namespace, nameFor('job'), { pod, replicas: 0 }));
      mounted.isKept = true;
      await switchPolicy(set);
      await deleteSet(set);
    },

    /** Under a pause, a guarded set's claims must outlive it. */
    async pause() {
      const set = await createSet({ isGuarded: true, whenDeleted: 'Delete' });
      await world.annotate('Namespace', '', namespace, { paused: 'enabled' });
      await world.remove('StatefulSet', namespace, set.name);
      set.exists = false;
      await eventually(async () =>
        expect(await world.get('Pod', namespace, `${set.name}-0`)).toBeUndefined(),
      );
      const afterGrace = { now: () => new Date(Date.now() + 60_000) };
      await tools.collect(namespace);
      await tools.collect(namespace, afterGrace);
      for (const { claim } of volumesOf(set)) {
        if (!(await world.get(PVC, namespace, claim))) breaches.push(`${claim} went under a pause`);
      }
      await world.annotate('Namespace', '', namespace, { paused: 'disabled' });
    },

    /** Somebody's `kubectl delete pvc`. */
    async deleteProtectedClaim() {
      const [claim, isPurged] = [nameFor('files'), random.chance(0.5)];
      const settings = { 'protect-claims': 'enabled', ...windowOf(isPurged) };
      const volume = await tools.createClaim(namespace, claim, { settings });
      await seen(() => expectProtected(volume));
      await world.remove(PVC, namespace, claim);
      volumes.set(volume, { claim, isPurged, isKept: false });
    },

    /** The user's own Retain must outlive a window of one second. */
    async retainVolume() {
      const claim = nameFor('archive');
      const settings = { 'protect-claims': 'enabled', ...windowOf(true) };
      const volume = await tools.createClaim(namespace, claim, { settings });
      await seen(() => expectProtected(volume));
      await world.patch(PV, '', volume, { spec: { persistentVolumeReclaimPolicy: 'Retain' } });
      await world.remove(PVC, namespace, claim);
      volumes.set(volume, { claim, isKept: false });
    },

    /** In a protected namespace, a delete need not wait until kubetender has seen the claim. */
    async deleteNewClaim() {
      if (!isProtected) return changes.deleteProtectedClaim();
      const claim = nameFor('brief');
      const volume = await tools.createClaim(namespace, claim);
      await world.remove(PVC, namespace, claim);
      volumes.set(volume, { claim, isKept: false });
    },

    async restore() {
      const phases = await phasesOfVolumes();
      const isRestorable = ([name, one]) =>
        hasUndo(one) && !one.isPurged && phases.get(name) === 'Released';
      const [volume, { claim } = {}] = [...volumes].find(isRestorable) ?? [];
      if (!volume) return changes.deleteProtectedClaim();
      const as = nameFor('restored');
      await restore({ namespace, name: claim, volume, as });
      volumes.set(volume, { claim: as, isKept: true });
    },
  };

  /** No seed brings a race back, so a loss comes with every write that led to it. */
  function historyOf(volume, claim) {
    const lines = world
      .writes(`"${claim}"`)
      .filter(({ objectRef }) => [volume, claim].includes(objectRef?.name))
      .filter(({ objectRef }) => (objectRef.namespace ?? namespace) === namespace)
      .map(({ stageTimestamp, user, verb, requestURI, requestObject }) => {
        const patch = verb === 'patch' ? JSON.stringify(requestObject) : '';
        return `\n  ${stageTimestamp} ${user.username} ${verb} ${requestURI} ${patch}`;
      });
    return lines.join('');
  }

  return {
    changes,
    isDeleted: (name) => sets.get(name)?.exists === false,

    async losses() {
      const phases = await phasesOfVolumes();
      const lost = [...volumes].filter(([name, volume]) =>
        isWanted(volume)
          ? phases.get(name) !== 'Bound'
          : hasUndo(volume) && !volume.isPurged && !phases.has(name),
      );
      return [
        ...lost.map(
          ([name, { claim }]) => `${claim} is lost, with ${name}${historyOf(name, claim)}`,
        ),
        ...breaches,
      ];
    },

    async shortfalls() {
      const claims = new Set((await world.list(PVC, namespace)).map((one) => one.metadata.name));
      const phases = await phasesOfVolumes();
      return [...volumes]
        .filter(([, volume]) => !isWanted(volume))
        .flatMap(([name, { claim, isPurged, set }]) => {
          // Once a set is gone, only its `whenDeleted` counts for the claims that are still there.
          const mayStay = set?.exists === false && set.whenDeleted === 'Retain';
          if (claims.has(claim)) return mayStay ? [] : `${claim} is an orphan`;
          if (phases.get(name) === 'Bound') return `${claim} is still held`;
          return isPurged && phases.has(name) ? `${claim} is not purged` : [];
        });
    },

    /** What has become of each volume. */
    async fates() {
      const phases = await phasesOfVolumes();
      return [...volumes].map(([name, volume]) => {
        if (volume.claim.startsWith('restored')) return 'restored';
        const gone = hasUndo(volume) ? 'purged' : "deleted by its set's own policy";
        return { Bound: 'in use or kept', Released: 'quarantined' }[phases.get(name)] ?? gone;
      });
    },
  };
}
