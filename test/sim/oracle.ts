import { day, hour } from '../../events/duration.ts';
import { quarantineLabel } from '../../events/names.ts';
import { Binding } from './admission.ts';
import { Disk as DiskKind, isLive, PV, PVC } from './api.ts';
import { heldIn, overdue, restsOnRecords } from './liveness.ts';
import { forgetPasts, notePasts, settlePasts } from './pasts.ts';
import { Promises, type Disk } from './promises.ts';
import { namespaces, setName } from './scene.ts';
import { askedOfGone, isProtected, least } from './terms.ts';
import { isTeardown, mirrorRestore, mirrorWrite, pair, wouldKubernetesKeep } from './twins.ts';
import { isLeft, policyOf } from './volume-controllers.ts';
import * as wishes from './wishes.ts';
import { momentOf, type Moment, type World } from './wishes.ts';

export interface Violation {
  rule: string;
  message: string;
}

/** Who makes a write. Kubernetes' controllers and the user have no `lookedAt`. */
export interface Actor {
  name: string;
  /** What the user asked of a command. */
  request?;
  /** The turn in which it began to read for its latest decision. */
  lookedAt?: number;
  /** The turn of its first read since then and since its latest write, if it has made one. */
  checkedAt?: number;
}

/** Watches every change to the cluster with kubetender, beside the same cluster without it. */
export class Oracle {
  violation?: Violation;
  promises: Promises;
  private wasUninstalled = false;
  everKept = false;
  /** What happened, to show that the histories reach what the rules are about. */
  seen = { removals: 0, purges: 0, restores: 0, saves: 0, resizes: 0, refusals: 0, races: 0 };
  /** How things stood just before each of the user's actions that overtook a worker. */
  private earlier: { turn: number; world: World }[] = [];
  /** By a claim's UID: the turn in which it was made. */
  births = new Map<string, number>();
  /** The UIDs of claims that were made between a teardown's last look and its scale-down, until it writes to them. */
  private bornTooLate = new Set<string>();
  private removals: number[] = [];
  private restoredNames = new Set<string>();
  private world: World;
  private cap: number;

  constructor(world: World, cap: number) {
    this.world = world;
    this.cap = cap;
    this.promises = new Promises(world);
  }

  fail(rule: string, message: string) {
    this.violation ??= { rule, message };
  }

  private at = (namespace: string) => momentOf(this.world, namespace);

  beforeAction(turn: number) {
    const { api, alone, pasts } = this.world;
    const world = { ...this.world, api: api.copy(), alone: alone.copy(), pasts: new Map(pasts) };
    this.earlier.push({ turn, world });
  }

  /** Notes what kubetender may come to see, and what the user has called off. */
  afterAction(orphanedIn?: string) {
    for (const namespace of namespaces) notePasts(this.at(namespace), namespace === orphanedIn);
    this.promises.afterChange();
    for (const disk of this.promises.disks.values()) {
      const claim = disk.isGuarded && this.promises.holderOf(disk);
      if (claim) disk.isGuarded = this.isGuarded(claim);
    }
  }

  /** `claims --release` and `uninstall` are words for as long as they run. */
  onRelease(namespace?: string) {
    for (const disk of this.promises.within(namespace)) {
      const claim = this.promises.holderOf(disk);
      if (claim) disk.mayBeOptedOut ||= restsOnRecords(this.promises.momentFor(disk), disk, claim);
    }
    this.promises.release(namespace);
    for (const name of namespace ? [namespace] : namespaces) forgetPasts(this.at(name));
  }

  /** After a sweep that had nothing left to write. */
  afterSweep(isRelabelling: boolean) {
    this.earlier = [];
    this.promises.afterLook();
    this.requireNothingHeld('after a sweep');
    if (isRelabelling) return;
    pair(this.world, this.promises, this.world.api.all('StatefulSet').every(isLive));
    for (const claim of this.world.api.all(PVC).filter(isLive)) {
      const now = this.at(claim.metadata.namespace);
      this.checkMark(now, claim);
      const disk = this.diskOf(claim);
      if (disk && settlePasts(now, claim))
        disk.isGuarded ||= !wishes.isHandMade(claim) && this.isGuarded(claim);
    }
  }

  requireNothingHeld(when: string) {
    const held = heldIn(this.world);
    if (held) this.fail('hold', `The volume of ${held.spec.claimRef.name} is still held ${when}`);
  }

  requireNothingOverdue() {
    const message = overdue(this.promises, this.everKept);
    if (message) this.fail('liveness', message);
  }

  /** The mark tells the user that a claim is about to go, and starts its grace. */
  private checkMark(now: Moment, claim) {
    const { name, annotations } = claim.metadata;
    if (!annotations?.['state.kubetender.io/orphaned']?.match(/scaled-down|set-deleted|unused/))
      return;
    if (!this.promises.hasPolicy) this.fail('hold', `${name} is marked, and there is no policy`);
    const real = now.api.get('StatefulSet', now.namespace, setName);
    const volume = now.api.get(PV, '', claim.spec.volumeName);
    const pasts = wishes.setsOf(now, claim);
    if (pasts.some((past) => wishes.isPaused(now, claim, past?.set, real, volume))) return;
    const [reason] = [
      ...wishes.ordersFor(now, claim, volume),
      ...wishes.needsFor(now, claim),
      ...(claim.spec.volumeName ? [] : ['it has no volume']),
    ];
    if (reason) this.fail('mark', `${name} stays marked as orphaned although ${reason}`);
  }

  private isGuarded(claim) {
    const now = this.at(claim.metadata.namespace);
    const isAsked = (past) =>
      wishes
        .underEach(now)
        .every((one) => wishes.settingOf(one, 'reconcile-claims', past?.set) === 'guarded');
    return !wishes.rivalIn(now) && wishes.setsOf(now, claim).every(isAsked);
  }

  private diskOf = (claim) =>
    claim.status.phase === 'Bound' ? this.promises.disks.get(claim.spec.volumeName) : undefined;

  /** The world as it is, and as it has been since a turn. */
  private since = (turn: number) => [
    this.world,
    ...this.earlier.filter((one) => one.turn >= turn).map(({ world }) => world),
  ];

  /**
   * The first reason that holds now, and has held since a turn. One that arose later landed between
   * kubetender's last read and its write, a race that no outside controller can win.
   */
  private standing(disk: Disk, turn: number, reasonsAt: (moment: Moment) => string[]) {
    const [reasons, ...earlier] = this.since(turn).map((world) =>
      reasonsAt(this.promises.momentFor(disk, world)).filter(Boolean),
    );
    const firm = reasons.find((reason) => earlier.every((some) => some.includes(reason)));
    if (reasons.length > 0 && !firm) this.seen.races++;
    return firm;
  }

  /** Pause and `keep` must be read afresh for each write, and not once for a whole decision. */
  private requireNoOrder(
    what: string,
    disk: Disk,
    actor: Actor,
    ordersAt: (moment: Moment) => string[],
  ) {
    const order = this.standing(disk, actor.checkedAt ?? Infinity, ordersAt);
    if (order) this.fail('order', `${what} although ${order}`);
  }

  onChange(before, after, actor: Actor) {
    const { kind, metadata } = after ?? before;
    const isOurs = actor.lookedAt !== undefined;
    if (isOurs) mirrorWrite(this.world, before, after);
    if (isOurs && isTeardown(before, after)) this.onTeardown(before, actor);
    if (isOurs && kind === 'StatefulSet' && before?.spec.replicas > after?.spec.replicas)
      this.onScaleDown(metadata.namespace, actor);
    if (kind === 'Namespace' && !after) this.onNamespaceGone(metadata.name);
    else if (kind === Binding && !after) this.onUnbound(actor);
    else if (kind === PVC) this.onClaim(before, after, actor);
    const disk = this.promises.disks.get(metadata.name);
    if (disk && kind === DiskKind) this.onDestroyed(disk);
    if (disk && kind === PV) this.onVolume(disk, before, after, actor);
  }

  private onNamespaceGone(name: string) {
    // The count of the last hour's removals goes with kubetender's namespace.
    if (name === 'kubetender') this.removals = [];
    this.promises.onNamespaceGone(name);
    this.afterAction();
  }

  /** A user who removes the policy gives up what is held. `uninstall` must quarantine that first. */
  private onUnbound({ name }: Actor) {
    if (name === 'user') return this.promises.onPolicyRemoved();
    this.wasUninstalled ||= name === 'uninstall';
    for (const disk of name === 'uninstall' ? this.promises.disks.values() : []) {
      const volume = this.promises.volumeOf(disk);
      disk.isUnguarded ||= volume && policyOf(volume) === 'Retain';
    }
  }

  private onScaleDown(namespace: string, { lookedAt }: Actor) {
    for (const { metadata } of this.world.api.within(PVC, namespace))
      if (this.births.get(metadata.uid) > lookedAt) this.bornTooLate.add(metadata.uid);
  }

  private onTeardown({ kind, metadata }, actor: Actor) {
    const isOwned = (claim) =>
      claim.metadata.ownerReferences?.some(({ uid }) => uid === metadata.uid);
    for (const disk of this.promises.within(metadata.namespace ?? metadata.name)) {
      const claim = this.promises.holderOf(disk);
      if (!claim || (kind !== 'Namespace' && !isOwned(claim))) continue;
      disk.takenBy = kind === 'Namespace' ? 'namespaces' : 'garbageCollector';
      this.promises.beforeOwnRemoval(disk, claim, this.since(actor.lookedAt));
    }
  }

  private onClaim(before, after, actor: Actor) {
    if (!before) this.afterAction();
    else if (isLive(after) && after.status.phase !== before.status.phase) this.onBound(after);
    else if (isLive(before) && !isLive(after)) this.onRemoval(before, actor);
    else if (isLive(after)) this.onEdit(after, actor);
  }

  private onEdit(claim, { name }: Actor) {
    const { namespace, ownerReferences } = claim.metadata;
    // A release also reaches a claim that was restored while it ran, bound or not.
    if (name === 'release' || name === 'uninstall') {
      this.onRelease(namespace);
      const awaited = !this.diskOf(claim) && this.promises.disks.get(claim.spec.volumeName);
      if (awaited) awaited.mayBeOptedOut = true;
    }
    if (name === 'teardown') this.bornTooLate.delete(claim.metadata.uid);
    // A teardown that leaves a claim without an owner does not take it along after all.
    const disk = name === 'teardown' && !ownerReferences && this.diskOf(claim);
    if (disk && disk.takenBy === 'garbageCollector') disk.takenBy = undefined;
  }

  private onBound(claim) {
    const earlier = this.promises.disks.get(claim.spec.volumeName);
    const disk = this.promises.onBound(claim);
    if (!earlier) return;
    this.seen.restores++;
    this.restoredNames.add(claim.metadata.name);
    disk.isRestored = true;
    if (!disk.isRestoredByHand) disk.sparedUntil = this.world.api.clock.now + 7 * day;
    mirrorRestore(this.world, claim);
  }

  private onRemoval(claim, actor: Actor) {
    const disk = this.diskOf(claim);
    const { name } = claim.metadata;
    const isOurs = actor.lookedAt !== undefined;
    if (!disk && isOurs && !actor.name.startsWith('restore') && !claim.spec.volumeName)
      this.fail('undo', `${actor.name} removed ${name}, which has no volume to bring it back from`);
    if (!disk) return;
    disk.claim = claim;
    disk.isBeyondKubernetes = wouldKubernetesKeep(this.world, disk);
    if (!isOurs && !disk.isBeyondKubernetes) return this.onOthersRemoval(disk, actor);

    this.seen.removals++;
    if (isOurs) this.promises.beforeOwnRemoval(disk, claim, this.since(actor.lookedAt));
    else disk.terms.window.value ||= hour;
    const why = isOurs ? `${actor.name} deleted its claim` : 'Kubernetes alone keeps its claim';
    this.promises.owe(disk, why);
    const what = `${actor.name} removed ${name}${disk.isBeyondKubernetes ? ', which Kubernetes alone keeps,' : ''}`;
    if (actor.name.startsWith('restore')) this.judgeReplacement(what, disk, actor);
    else this.judgeRemoval(what, disk, actor);
  }

  /** A claim counts as empty for a day, if its disk was provisioned for it. */
  private hasOwnData({ claim, isRestored }: Disk) {
    const age = this.world.api.clock.now - Date.parse(claim.metadata.creationTimestamp);
    return isRestored || age >= day;
  }

  private judgeReplacement(what: string, disk: Disk, actor: Actor) {
    const isLetGo = wishes.own(this.promises.volumeOf(disk), 'keep') === 'disabled';
    if (this.hasOwnData(disk) && !isLetGo) disk.keptByReplace = 'owed';
    this.requireNoOrder(what, disk, actor, (moment) => [wishes.isPaused(moment) && 'it is paused']);
  }

  /** `--replace` sets a volume aside while it has its claim, which someone else may then be the one to delete. */
  private isSetAside(disk: Disk, volume, { request }: Actor) {
    const isQuarantined = volume.metadata.labels?.[quarantineLabel] !== undefined;
    const hasClaim = volume.spec.claimRef?.uid && !isLeft(this.world.api, volume);
    return request?.replace && isQuarantined && hasClaim && this.hasOwnData(disk);
  }

  private onOthersRemoval(disk: Disk, { name }: Actor) {
    const isHome = isLive(this.world.api.get('Namespace', '', disk.claim.metadata.namespace));
    const why =
      (isProtected(disk.terms) && 'it was protected') ||
      (disk.takenBy === name && 'a teardown took it along') ||
      (disk.isGuarded && name === 'garbageCollector' && isHome && 'it was guarded');
    if (!why) return;
    this.promises.owe(disk, why);
    this.seen.saves++;
  }

  private judgeRemoval(what: string, disk: Disk, actor: Actor) {
    const { claim } = disk;
    const time = this.world.api.clock.now;
    this.requireNoOrder(what, disk, actor, (moment) =>
      wishes.ordersFor(moment, claim, this.promises.volumeOf(disk, moment)),
    );
    const need = this.standing(disk, actor.lookedAt, (moment) =>
      actor.name === 'collect'
        ? wishes.firmNeedsFor(moment, claim)
        : [
            ...wishes.needsFor(moment, claim),
            time < disk.sparedUntil && 'it has just been restored',
            disk.isBeyondKubernetes &&
              !wishes.consentsFor(moment, claim).includes(true) &&
              'no setting or policy asks for that',
          ],
    );
    const isRace = actor.name === 'garbageCollector' && this.bornTooLate.has(claim.metadata.uid);
    if (need && isRace) this.seen.races++;
    else if (need) this.fail('wanted', `${what} although ${need}`);
    this.removals = [...this.removals.filter((at) => at > time - hour), time];
    if (this.removals.length > this.cap)
      this.fail('cap', `${what} as number ${this.removals.length} in one hour`);
  }

  private onVolume(disk: Disk, before, after, actor: Actor) {
    if (!after) return this.onVolumeGone(disk);
    if (before.spec.capacity !== after.spec.capacity) this.seen.resizes++;
    if (actor.request?.purgeRetained) disk.isRetainedByUser = false;
    if (actor.name === 'user' && !after.spec.claimRef?.uid) disk.isRestoredByHand = true;
    const isSetToDelete = policyOf(before) === 'Retain' && policyOf(after) === 'Delete';
    if (isSetToDelete && actor.lookedAt !== undefined && after.status.phase === 'Released')
      this.onPurge(disk, after, actor);
    if (policyOf(after) !== 'Retain') return;
    disk.isPurged = false;
    if (this.isSetAside(disk, after, actor)) disk.keptByReplace ??= 'allowed';
    disk.wasLeft ||= actor.name === 'uninstall';
    if (before.metadata.labels !== after.metadata.labels)
      disk.isUnguarded ||= this.cannotHavePolicy(actor);
  }

  /** Whether it has no means to guard a quarantine: it may not read or make the policy, or that is being removed. */
  private cannotHavePolicy({ name, request }: Actor) {
    if (name === 'uninstall') return this.world.api.all(Binding).length === 0;
    const isBarred =
      name === 'collect-claims' ||
      request?.refused === 'ValidatingAdmissionPolicy' ||
      this.wasUninstalled;
    return /^(collect|restore)/.test(name) && isBarred && !this.promises.hasPolicy;
  }

  private onPurge(disk: Disk, volume, actor: Actor) {
    const { claim, undo } = disk;
    disk.isPurged = true;
    if (!undo) return;
    this.seen.purges++;
    const what = `${actor.name} purged the volume of ${claim.metadata.name}`;
    const debt = this.promises.debtOf(disk);
    if (debt) this.fail('undo', `${what} although ${debt}`);
    this.requireNoOrder(what, disk, actor, (moment) => [
      wishes.isPaused(moment, volume) && 'it is paused',
      least(askedOfGone(moment, claim, volume), 'keep') > 0 && 'it is marked keep',
    ]);
    const isAskedFor = disk.isBeyondKubernetes && !this.restoredNames.has(claim.metadata.name);
    const need = this.standing(disk, actor.lookedAt, (moment) => [
      !actor.request?.purge &&
        moment.api.clock.now < undo.since + this.promises.windowAt(moment, disk) &&
        'its window has been made longer',
      ...(isAskedFor && !undo.why.startsWith('restore') ? wishes.usersOf(moment, claim) : []),
    ]);
    if (need) this.fail('wanted', `${what} although ${need}`);
  }

  private onDestroyed(disk: Disk) {
    const what = `The disk of ${disk.claim.metadata.name} is destroyed`;
    const debt = !disk.isUnguarded && !disk.isPurged && this.promises.debtOf(disk);
    if (disk.isRetainedByUser)
      this.fail('retain', `${what}, although the user set its volume to Retain`);
    else if (debt) this.fail('undo', `${what}, although ${debt}`);
    else if (this.promises.holderOf(disk)) this.fail('undo', `${what} under its claim`);
  }

  /** A volume that goes before its disk takes the undo along, and leaves a bill. */
  private onVolumeGone(disk: Disk) {
    if (!this.world.api.get(DiskKind, '', disk.name)) return;
    if (disk.isRetainedByUser || disk.isUnguarded || disk.isRestoredByHand) return;
    const what = `The volume of ${disk.claim.metadata.name} is gone`;
    const debt = this.promises.debtOf(disk);
    if (disk.isPurged) this.fail('leak', `${what} after its purge, and its disk is not`);
    else if (debt) this.fail('undo', `${what}, although ${debt}`);
  }

  /** Whether `restore --as` has no excuse for failing on this volume. */
  isRestorable(volumeName: string) {
    const disk = this.promises.disks.get(volumeName);
    const volume = disk && this.promises.volumeOf(disk);
    if (!isLive(volume) || !this.promises.debtOf(disk) || disk.isUnguarded) return false;
    const now = this.promises.momentFor(disk);
    const home = now.api.get('Namespace', '', now.namespace);
    return isLeft(now.api, volume) && isLive(home) && !wishes.isPaused(now, volume);
  }
}
