import type { Config } from '../../../events/config/config.ts';
import { settingPrefix } from '../../../events/names.ts';
import type { Context, Operation } from '../chores/chore.ts';
import { ifKnown, Unknown } from '../kubernetes/known.ts';
import { describe, isTerminating, type KubeObject } from '../kubernetes/objects.ts';
import { replicasOf } from '../workloads/workload.ts';
import { isDoomed } from './claim/doomed.ts';
import { isBeingRecreated, isGuardedForTeardown, isOurGuard } from './claim/guard.ts';
import { isInRange } from './claim/membership.ts';
import { isInherited, makerOf } from './claim/origin.ts';
import { isOwnedOnlyByPods, ownersOf } from './claim/owners.ts';
import { awaitsUse, restoredUntil } from './claim/restored.ts';
import { askedOf, isMarkedKeep, isScratch } from './claim/terms.ts';
import { declarationOn, labelAmong, operatorLabels, serverLabel } from './declarations.ts';
import { hasOwnPause, ownVolumeOf, type ClaimFacts, type Disk, type VolumeFacts } from './facts.ts';
import { isForUnreadableWindow } from './terms.ts';
import { isKept } from './volume/terms.ts';
import { flawOfClaim, flawOfVolume, hasUndo } from './volume/flaws.ts';
import { doubtOnPolicy, purgePolicyOf, purgeTimeOf } from './volume/record.ts';
import { demandFor } from './volume/state.ts';

// The only list of what stops an operation on a disk. Decisions ask it, and the gate asks it again.

export interface Blocker {
  /**
   * `wanted` and `stopped`: something wants the disk. `unproven`: nothing does, but nothing shows that
   * its data is not needed either, so only a person may have it removed. `obstacle`: the operation
   * cannot be done safely. `unprotected`: it would have no undo yet. `unknown`: a fact is missing.
   */
  kind: 'wanted' | 'stopped' | 'unproven' | 'obstacle' | 'unprotected' | 'unknown';
  /** Completes "It stays: …". */
  why: string;
  /** Completes "To let it go, …", where that is not plain from `why`. */
  release?: string;
}

export type Situation = Pick<Context, 'config' | 'now'>;
type Check<Facts> = (
  facts: Facts,
  context: Situation,
  operation: Operation,
) => Blocker | undefined | false;

export interface Row {
  /** For the docs, with † if the command `collect` overrules it. */
  meaning: string;
  stops: readonly Operation[];
  /** Each is asked about the disks of its kind: those that have a claim, and those that do not. */
  claim?: Check<ClaimFacts>;
  volume?: Check<VolumeFacts>;
}

const blocker =
  (kind: Blocker['kind']) =>
  (why: string, release?: string): Blocker => ({ kind, why, release });
const wanted = blocker('wanted');
const stopped = blocker('stopped');
const unproven = blocker('unproven');
const obstacle = blocker('obstacle');
const unprotected = blocker('unprotected');
const unknown = (what: string, fact: unknown): Blocker | false =>
  fact instanceof Unknown && { kind: 'unknown', why: `${what} not known, because ${fact.why}` };

const byCommand = 'run "kubetender collect" on it';

/** A plain delete would take the claims that the workload owns along, with no undo. */
const byTeardown = (workload: string): string => `run "kubetender teardown" on ${workload}`;

/** A check of the labels and annotations of a claim and its volume. */
function ofMetadata(
  check: (object: KubeObject, config: Config) => Blocker | undefined,
): Pick<Row, 'claim' | 'volume'> {
  return {
    claim(facts, { config }) {
      const volume = ownVolumeOf(facts);
      const ofVolume = volume && check(volume, config);
      const why = `its volume says so: ${ofVolume?.why ?? ''}`;
      return check(facts.claim, config) ?? (ofVolume && { ...ofVolume, why });
    },
    volume: ({ volume }, { config }) => check(volume, config),
  };
}

function ofBoth(check: Check<Disk>): Pick<Row, 'claim' | 'volume'> {
  return { claim: check, volume: check };
}

/** The first row that applies is the one that is shown. */
export const rows: Record<string, Row> = {
  inRange: {
    meaning: "The PVC's ordinal is in its StatefulSet's range",
    stops: ['collect'],
    claim: ({ membership }) =>
      membership &&
      isInRange(membership) &&
      wanted(`StatefulSet ${membership.set.metadata.name} uses it`),
  },
  used: {
    meaning:
      'A pod, a template, a clone, a PVC that it owns, an unready snapshot or a custom resource names the PVC',
    stops: ['collect'],
    claim({ claim, users }) {
      const user = ifKnown(users)?.byClaim.get(claim.metadata.name);
      if (!user?.isStopped) return user && wanted(`${user.name} refers to it`);
      if (user.isRevision)
        return stopped(
          `${user.name}, an old revision, refers to it`,
          'delete that ReplicaSet with --cascade=orphan',
        );
      return stopped(`${user.name}, which is at 0 replicas, refers to it`, byTeardown(user.name));
    },
  },
  autoscaled: {
    meaning: 'An HPA or a KEDA ScaledObject could scale the set up to it',
    stops: ['collect'],
    claim({ membership, users }) {
      const scaler = membership && ifKnown(users)?.autoscalers.get(membership.set.metadata.name);
      return (
        scaler &&
        isInRange(membership, scaler.maximum) &&
        wanted(`${scaler.name} may bring its ordinal back`, 'lower its maximum')
      );
    },
  },
  keep: {
    meaning: '`keep` applies to it',
    stops: ['collect', 'purge', 'teardown'],
    claim: (facts, context) =>
      isMarkedKeep(facts, context) &&
      wanted('it is marked keep', `annotate it with ${settingPrefix}keep=disabled`),
    volume: ({ volume, record }) =>
      isKept(volume, record) &&
      wanted(
        isForUnreadableWindow(record) ? 'its undo-window cannot be read' : 'it is marked keep',
        `annotate the volume with ${settingPrefix}keep=disabled`,
      ),
  },
  declared: {
    meaning: 'Helm, Argo CD or Flux is told never to delete it',
    stops: ['collect'],
    ...ofMetadata((object) => {
      const key = declarationOn(object);
      return key && wanted(`${key} says to keep it`, `remove ${key}`);
    }),
  },
  protectedLabel: {
    meaning: "It has JupyterHub's label, or one of `claims.protectedLabels`",
    stops: ['collect'],
    ...ofMetadata((object, config) => {
      const label = labelAmong(object, config.claims.protectedLabels);
      if (label) return wanted(`it has the label ${label}`, 'remove that label');
      const server = labelAmong(object, [serverLabel]);
      return server ? stopped(`it has the label ${server}`, 'remove that label') : undefined;
    }),
  },
  finalizer: {
    meaning: 'The PVC has an unknown finalizer',
    stops: ['collect'],
    claim({ claim }) {
      const name = claim.metadata.finalizers?.find((one) => one !== 'kubernetes.io/pvc-protection');
      return name !== undefined && wanted(`it has the finalizer ${name}`);
    },
  },
  // A dead owner counts too: the garbage collector is about to act on it, and that is an event.
  owned: {
    meaning: 'It has an owner other than its set and the guard',
    stops: ['collect'],
    ...ofBoth((disk) => {
      const [owner] = disk.claim
        ? ownersOf(disk.claim).filter(
            (one) => one.uid !== disk.membership?.set.metadata.uid && !isOurGuard(disk.claim, one),
          )
        : (disk.volume.metadata.ownerReferences ?? []);
      return owner && wanted(`${owner.kind} ${owner.name} owns it`, 'remove that owner reference');
    }),
  },
  ambiguous: {
    meaning: 'Two sets fit its name',
    stops: ['collect'],
    claim: ({ setsMatchingName }) => setsMatchingName && wanted('two sets could own it'),
  },
  tornDown: {
    meaning: 'Its set is being torn down',
    stops: ['collect', 'release'],
    claim: ({ claim, membership }) =>
      membership && isGuardedForTeardown(claim) && wanted('its set is being torn down'),
  },
  // A release is the way out for the guard of a relabel whose journal is lost.
  recreated: {
    meaning: 'Its workload is being relabelled or resized',
    stops: ['collect', 'teardown'],
    claim: ({ claim }) =>
      isBeingRecreated(claim) &&
      wanted('its workload is being relabelled or resized', 'finish that'),
  },
  setGoing: {
    meaning: 'Its set is still being deleted',
    stops: ['collect'],
    claim: ({ membership, fate }) =>
      (fate === 'being-deleted' || (membership && isTerminating(membership.set))) &&
      wanted('its set is still being deleted'),
  },
  setStopped: {
    meaning: 'Its set is at 0 replicas',
    stops: ['collect'],
    claim({ membership }) {
      if (!membership || replicasOf(membership.set) > 0) return undefined;
      const set = `StatefulSet ${membership.set.metadata.name}`;
      return stopped(`${set} is paused at 0 replicas`, byTeardown(set));
    },
  },
  demand: {
    meaning:
      "A new PVC has the deleted one's name, something asks for it, or its namespace is stuck in Terminating",
    stops: ['collect', 'purge'],
    volume(facts, { now }) {
      const demand = demandFor(facts, now);
      return (
        demand !== undefined &&
        wanted(
          `${demand}, so its data may be missed`,
          `restore it, or annotate the volume with ${settingPrefix}undo-window=0s, which has no undo`,
        )
      );
    },
  },
  sameDisk: {
    meaning: 'Another volume is on the same disk',
    stops: ['collect', 'purge'],
    volume({ neighbours }) {
      const other = ifKnown(neighbours)?.onSameDisk;
      return (
        other &&
        wanted(
          `${describe(other)} is on the same disk`,
          'delete only this PersistentVolume, while it is Retain',
        )
      );
    },
  },
  retained: {
    meaning: 'Its own reclaim policy is Retain',
    stops: ['purge'],
    volume: ({ record }) =>
      purgePolicyOf(record) === 'Retain' &&
      wanted('the volume was Retain, and stays', 'collect it with --purge-retained'),
  },
  mayBeRetained: {
    meaning:
      'Helm, Argo CD or Flux manages it, or `uninstall` left it, and it has got no `undo-window` of its own',
    stops: ['purge'],
    volume({ volume, record }) {
      const doubt = doubtOnPolicy(volume, record);
      // `uninstall --purge` is a word on all that it has left.
      const blocked = doubtOnPolicy(volume, { ...record, wasLeft: undefined }) ? wanted : unproven;
      return (
        doubt !== undefined &&
        blocked(doubt, `annotate the volume with ${settingPrefix}undo-window`)
      );
    },
  },
  window: {
    meaning: 'Its undo window is not over',
    stops: ['purge'],
    volume: ({ volume, record }, { now }) =>
      (purgeTimeOf(volume, record) ?? Infinity) > now && unproven('its undo window is not over'),
  },
  unbound: {
    meaning: 'The PVC has no volume, and costs nothing',
    stops: ['collect'],
    claim: ({ claim }) =>
      !claim.spec?.volumeName && unproven('it has no volume, and costs nothing', 'delete it'),
  },
  handMade: {
    meaning: "It has the name of a set's PVC, but looks made by hand †",
    stops: ['collect'],
    claim({ claim, membership, origin, settings }) {
      const { value, source } = settings['collect-claims'];
      // Neither of these rests on whose claim it is.
      if (value.includes('when-unused') || (source?.level === 'object' && value.length > 0))
        return undefined;
      const maker = membership ? makerOf(claim, membership) : origin?.madeBy;
      return (
        maker === 'hand' &&
        unproven('it has the name of a claim of its set, but looks made by hand', byCommand)
      );
    },
  },
  orphanDeleted: {
    meaning: 'Its set was deleted with `--cascade=orphan` †',
    stops: ['collect'],
    claim({ fate }) {
      if (fate !== 'orphan-deleted' && fate !== 'unknown') return undefined;
      const doubt = fate === 'unknown' ? 'it is not known whether ' : '';
      return unproven(`${doubt}the set was deleted with --cascade=orphan`, byCommand);
    },
  },
  staleOrigin: {
    meaning: "Its set's last policy or settings could not be recorded †",
    stops: ['collect'],
    claim: ({ membership, isOriginStale }) =>
      !membership &&
      isOriginStale &&
      unproven('the last policy or settings of its set could not be recorded', byCommand),
  },
  operatorLabel: {
    meaning: 'It has a label of Strimzi, CloudNativePG, ECK, Crunchy or Percona †',
    stops: ['collect'],
    claim({ claim }) {
      const label = labelAmong(claim, operatorLabels);
      return (
        label !== undefined &&
        unproven(
          `it has the label ${label}, so its operator may want it back`,
          `remove that label, or ${byCommand}`,
        )
      );
    },
  },
  operator: {
    meaning: 'An operator owned its set, and `claims.ownerKinds` does not list that †',
    stops: ['collect'],
    claim: ({ operator }) =>
      operator !== undefined &&
      unproven(
        `its set belongs to a ${operator.replace(/\.$/, '')}, which may want it back`,
        'set collect-claims on the claim itself',
      ),
  },
  inherited: {
    meaning: 'It is from before its set, which has not been seen to use it †',
    stops: ['collect'],
    claim: ({ claim, membership }) =>
      isInherited(claim, membership) &&
      unproven('it is from before its set, which has not been seen to use it', byCommand),
  },
  restored: {
    meaning: 'It was restored less than seven days ago, or is still unused †',
    stops: ['collect'],
    claim({ claim }, { now }) {
      if (awaitsUse(claim))
        return unproven('it was restored, and has not been used since', byCommand);
      const until = restoredUntil(claim);
      return (
        until &&
        until > now &&
        unproven(`it was restored, and is safe until ${until.toISOString()}`, byCommand)
      );
    },
  },
  paused: {
    meaning: 'It, its volume, its set, its namespace or the cluster is paused',
    stops: ['collect', 'purge', 'teardown', 'release', 'replace'],
    ...ofBoth((disk) => {
      if (disk.cluster.isPaused === true) return obstacle('the whole cluster is paused');
      return hasOwnPause(disk) && obstacle('it is paused', `remove ${settingPrefix}paused`);
    }),
  },
  doomed: {
    meaning: 'The PVC is about to be deleted',
    stops: ['release'],
    claim: (facts) =>
      !isScratch(facts) &&
      isDoomed(facts) &&
      obstacle('it is about to be deleted, and would have no undo'),
    volume: () => obstacle('its claim is gone, and would have no undo'),
  },
  terminating: {
    meaning: 'The PVC has been deleted, and lasts only as long as its pod',
    stops: ['restart'],
    claim: ({ claim }) =>
      isTerminating(claim) &&
      obstacle('it has been deleted, and a restart of its pod would let it go'),
  },
  ownedByPod: {
    meaning:
      'Only pods or their ReplicaSets own the PVC, also through other objects that may be read',
    stops: ['restart'],
    claim: ({ claim, goesWithPod = false }) =>
      (goesWithPod || isOwnedOnlyByPods(claim)) &&
      obstacle('a pod owns it, and a restart of that pod would delete it'),
  },
  unreadable: {
    meaning: 'A record or its `undo-window` cannot be read',
    stops: ['collect', 'teardown', 'replace'],
    claim(facts, { config }, operation) {
      if (facts.unreadable) return obstacle('one of its records cannot be read');
      // A restore is an emergency, and sets the disk aside for good instead.
      return (
        operation !== 'replace' &&
        isForUnreadableWindow(askedOf(facts, config).terms) &&
        obstacle('its undo-window cannot be read')
      );
    },
  },
  flawed: {
    meaning:
      'Its volume could not bring it back: it is not bound, is being deleted or restored, or is in Git',
    stops: ['collect', 'purge', 'teardown', 'replace'],
    ...ofBoth((disk, _, operation) => {
      const flaw = disk.claim ? flawOfClaim(disk, operation) : flawOfVolume(disk, operation);
      return flaw !== undefined && obstacle(flaw);
    }),
  },
  unknown: {
    meaning: 'A fact that another row needs could not be read',
    stops: ['collect', 'purge', 'teardown', 'release', 'replace'],
    claim: ({ volume, users }, _, operation) =>
      unknown('its volume is', volume) ||
      (operation === 'collect' && unknown('its users are', users)),
    volume: ({ users, neighbours }) =>
      unknown('its users are', users) || unknown('its other volumes are', neighbours),
  },
  noUndo: {
    meaning: 'Its disk would not outlast the PVC yet',
    stops: ['collect', 'teardown', 'replace'],
    claim: (facts, _, operation) =>
      !hasUndo(facts, operation) && unprotected('its disk would go with it'),
  },
};

const table = Object.values(rows);

/** The first thing that stops an operation, as far as the disk's facts have been read. */
export function blockerOf(
  operation: Operation,
  disk: Disk,
  context: Situation,
  except: readonly Blocker['kind'][] = [],
): Blocker | undefined {
  for (const row of table) {
    if (!row.stops.includes(operation)) continue;
    const found = disk.claim
      ? row.claim?.(disk, context, operation)
      : row.volume?.(disk, context, operation);
    if (found && !except.includes(found.kind)) return found;
  }
  return undefined;
}

/** Why a claim must stay, whether or not its removal could be carried out. */
export function reasonToKeep(facts: ClaimFacts, context: Situation): Blocker | undefined {
  const found = blockerOf('collect', facts, context);
  return found && ['wanted', 'stopped', 'unproven'].includes(found.kind) ? found : undefined;
}

/** The blocker as one clause. */
export function wordsFor({ why, release }: Blocker): string {
  return release ? `${why} (to let it go, ${release})` : why;
}
