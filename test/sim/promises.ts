import { formatDuration, parseDuration } from '../../events/duration.ts';
import { InForce, isGoing, isLive, PV, PVC } from './api.ts';
import { namespaces } from './scene.ts';
import {
  askedOf,
  askedOfGone,
  least,
  limited,
  loosen,
  noTerms,
  noticeOf,
  tighten,
  type Terms,
} from './terms.ts';
import { isPaused, momentOf, own, type Moment, type World } from './wishes.ts';

export interface Disk {
  /** Of its volume. */
  name: string;
  /** The claim that it had last. */
  claim;
  terms: Terms;
  /** The user has set its volume to Retain, and was not refused. */
  isRetainedByUser?: boolean;
  /** Set while its claim is gone and an undo is owed. */
  undo?: { since: number; why: string; isWindowByDefault: boolean };
  /** No purge before this, because of a pause. */
  pausedUntil?: number;
  /** kubetender has looked at it while it had its claim. */
  isSeen?: boolean;
  isSeenPaused?: boolean;
  isPurged?: boolean;
  /** There is no policy, and kubetender has had no chance to make it. */
  isUnguarded?: boolean;
  /** `uninstall` has left it in quarantine, where it waits for a word. */
  wasLeft?: boolean;
  /** The UID of the claim that stands for it in the cluster without kubetender. */
  twin?: string;
  isGuarded?: boolean;
  /** The controller that is to delete its claim, for a teardown has deleted what owns that. */
  takenBy?: string;
  /** It is then collected only once it was seen in use. */
  isRestored?: boolean;
  /** It is not collected before this, for it has been restored. */
  sparedUntil?: number;
  isRestoredByHand?: boolean;
  /** Its claim was released when only a record may have kept it from collection. */
  mayBeOptedOut?: boolean;
  /**
   * `restore --replace` has set it aside with data of its own. That is `owed` from when it deletes the
   * claim until a first `keep=disabled` on the volume.
   */
  keptByReplace?: 'allowed' | 'owed';
  /** Whether Kubernetes alone would have kept its claim. */
  isBeyondKubernetes?: boolean;
}

/**
 * What kubetender owes each disk, from what the user did and what kubetender has had the chance to
 * see. It reads none of kubetender's records.
 */
export class Promises {
  /** By the name of their volume. */
  disks = new Map<string, Disk>();
  /** By namespace: what a volume is owed from its birth. */
  private atBirth = new Map(namespaces.map((name) => [name, noTerms()]));
  /** What the user did to volumes that were not yet bound. */
  private early = new Map<string, Partial<Disk>>();
  /** The namespaces in which an annotation has ever given a window. */
  withOwnWindows = new Set<string>();
  /** The configuration's defaults at the last look at the whole cluster. */
  private seenDefaults = {};
  private world: World;

  constructor(world: World) {
    this.world = world;
  }

  private get now() {
    return this.world.api.clock.now;
  }

  get hasPolicy() {
    return this.world.api.get(InForce, '', 'all')?.spec.length > 0;
  }

  momentFor = ({ claim }: Disk, world = this.world) => momentOf(world, claim.metadata.namespace);
  volumeOf = ({ name }: Disk, { api } = this.world) => api.get(PV, '', name);

  /** Its claim, unless that is gone or going. */
  holderOf({ name, claim: { metadata } }: Disk, { api } = this.world) {
    const claim = api.get(PVC, metadata.namespace, metadata.name);
    const isSame = claim?.metadata.uid === metadata.uid && claim.spec.volumeName === name;
    return isSame && isLive(claim) ? claim : undefined;
  }

  within = (namespace?: string) =>
    [...this.disks.values()].filter(
      (disk) => (namespace ?? disk.claim.metadata.namespace) === disk.claim.metadata.namespace,
    );

  /** A restored disk keeps its terms. A new one gets its namespace's. */
  onBound(claim): Disk {
    const name = claim.spec.volumeName;
    const moment = momentOf(this.world, claim.metadata.namespace);
    const {
      terms,
      isRetainedByUser,
      isUnguarded,
      isRestoredByHand,
      wasLeft,
      mayBeOptedOut,
      keptByReplace,
    } = {
      ...this.early.get(name),
      ...this.disks.get(name),
    };
    const disk: Disk = {
      name,
      claim,
      isRetainedByUser,
      isUnguarded,
      isRestoredByHand,
      wasLeft,
      mayBeOptedOut,
      terms,
    };
    // A restored disk may keep that term too, through a notice.
    disk.keptByReplace = keptByReplace && 'allowed';
    const volume = this.volumeOf(disk);
    disk.terms ??= isGoing(volume)
      ? noTerms()
      : limited(this.atBirth.get(moment.namespace), askedOf(moment, claim, volume));
    this.disks.set(name, disk);
    this.afterChange();
    return disk;
  }

  /** The user's patch of a reclaim policy was accepted, even if it changed nothing. */
  onUsersPolicy(name: string, policy: string, by: string, isIdle: boolean) {
    const isRetainedByUser = policy === 'Retain';
    const disk = this.disks.get(name);
    if (!disk) return void this.early.set(name, { isRetainedByUser });
    // Only the policy could have told them that this Retain is not theirs.
    if (isIdle && disk.isUnguarded) return;
    // Their own Retain lets a volume be released unseen, and it is then theirs alone.
    const isTheirs = disk.isRetainedByUser && !disk.isSeen;
    disk.isRetainedByUser = isRetainedByUser;
    // A patch is the manual's way to give a disk up.
    if (policy === 'Delete' && (by === 'kubectl-patch' || isTheirs)) disk.undo = undefined;
  }

  /** After each of the user's actions, and whenever time has passed. */
  afterChange() {
    for (const [namespace, terms] of this.atBirth) {
      const readings = askedOf(momentOf(this.world, namespace));
      loosen(terms, readings, this.now);
      // A volume that is born after a setting has gone was never promised it.
      this.atBirth.set(namespace, limited(terms, readings.slice(0, 1)));
    }
    for (const disk of this.disks.values()) {
      const [claim, volume] = [this.holderOf(disk), this.volumeOf(disk)];
      if (!volume) continue;
      if (claim) loosen(disk.terms, askedOf(this.momentFor(disk), claim, volume), this.now);
      else if (disk.undo) this.followVolume(disk, volume);
    }
  }

  /** Once the claim is gone, only an annotation on the volume makes its terms weaker. */
  private followVolume(disk: Disk, volume) {
    const { terms } = disk;
    if (disk.isSeenPaused && !isPaused(this.momentFor(disk), volume)) {
      disk.isSeenPaused = false;
      disk.pausedUntil = this.now + noticeOf(terms);
    }
    if (own(volume, 'keep') === 'disabled') {
      terms.keep = { value: 0 };
      disk.keptByReplace &&= 'allowed';
    }
    const window = own(volume, 'undo-window');
    if (!window) return;
    terms.window = { value: Math.min(terms.window.value, parseDuration(window)) };
    disk.pausedUntil = undefined;
  }

  /** kubetender has seen all of one namespace, or of the cluster, as it is now. */
  afterLook(namespace?: string) {
    if (!namespace) this.seenDefaults = this.world.defaults;
    for (const [name, terms] of this.atBirth)
      if ((namespace ?? name) === name) tighten(terms, askedOf(momentOf(this.world, name)));
    for (const disk of this.within(namespace)) {
      const [claim, volume] = [this.holderOf(disk), this.volumeOf(disk)];
      // It was deleted before it had opted in.
      if (!isLive(volume)) continue;
      const moment = this.momentFor(disk);
      disk.isSeen ||= claim !== undefined;
      if (claim) tighten(disk.terms, askedOf(moment, claim, volume));
      else if (disk.undo && !disk.isPurged) {
        tighten(disk.terms, askedOfGone(moment, disk.claim, volume), ['keep']);
        disk.terms.window = {
          value: Math.max(disk.terms.window.value, this.windowAt(moment, disk)),
        };
        disk.isSeenPaused ||= isPaused(moment, volume);
      }
      if (this.hasPolicy) disk.isUnguarded = false;
    }
  }

  /** The window that the settings now give a deleted claim. A default overrules no annotation. */
  windowAt(moment: Moment, disk: Disk) {
    const readings = askedOfGone(moment, disk.claim, this.volumeOf(disk, moment));
    const counts = disk.undo.isWindowByDefault || readings.every(({ window }) => window.isWord);
    return counts ? least(readings, 'window') : 0;
  }

  /** kubetender itself is about to remove a claim, and has seen the settings of one of `worlds`. */
  beforeOwnRemoval(disk: Disk, claim, worlds: World[]) {
    const readings = worlds.flatMap((world) =>
      askedOf(
        this.momentFor(disk, world),
        this.holderOf(disk, world) ?? claim,
        this.volumeOf(disk, world),
      ),
    );
    tighten(disk.terms, readings, ['keep', 'window']);
  }

  owe(disk: Disk, why: string) {
    const isWindowByDefault = !this.withOwnWindows.has(disk.claim.metadata.namespace);
    disk.undo = { since: this.now, why, isWindowByDefault };
  }

  /** `claims --release` or `uninstall`: a word for the claims that live. */
  release(namespace?: string) {
    for (const name of namespace ? [namespace] : namespaces) this.atBirth.set(name, noTerms());
    for (const disk of this.within(namespace))
      if (this.holderOf(disk))
        Object.assign(disk, { terms: noTerms(), isGuarded: false, sparedUntil: 0 });
  }

  /** `uninstall --purge`, which leaves `keep` alone. */
  endWindows() {
    for (const disk of this.disks.values()) {
      disk.terms.window = { value: 0 };
      Object.assign(disk, { pausedUntil: undefined, isSeenPaused: false });
    }
  }

  /** A new namespace of its name is owed only what a sweep has made of the defaults. */
  onNamespaceGone(name: string) {
    const terms = this.atBirth.get(name);
    const moment = { ...momentOf(this.world, name), defaults: this.seenDefaults };
    if (terms) this.atBirth.set(name, limited(terms, askedOf(moment)));
  }

  onPolicyRemoved() {
    this.release();
    for (const disk of this.disks.values()) disk.isUnguarded = true;
  }

  /** Why a disk whose claim is gone must still exist, and be restorable. */
  debtOf({ undo, terms, pausedUntil, keptByReplace }: Disk): string | undefined {
    if (!undo) return undefined;
    if (keptByReplace === 'owed') return `it has data of its own, and ${undo.why}`;
    if (terms.keep.value) return `it is marked keep, and ${undo.why}`;
    if (this.now < undo.since + terms.window.value)
      return `its window of ${formatDuration(terms.window.value)} is not over, and ${undo.why}`;
    return this.now < pausedUntil ? 'a pause has only just ended' : undefined;
  }
}
