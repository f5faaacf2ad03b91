import { day } from '../../../events/duration.ts';
import type { Context } from '../chores/chore.ts';
import { describe, isTerminating, type Claim } from '../kubernetes/objects.ts';
import { valueOf } from '../kubernetes/records.ts';
import { annotationsOf, effective } from '../settings/effective.ts';
import { matchesGlob } from '../settings/globs.ts';
import { replicasOf } from '../workloads/workload.ts';
import type { ClaimFacts } from './facts.ts';
import { isBeingRecreated, isHeld, isOurGuard } from './claim/guard.ts';
import { isInRange, retentionOf } from './claim/membership.ts';
import { makerOf } from './claim/origin.ts';
import { ownersOf } from './claim/owners.ts';
import { restoredRecord } from './claim/records.ts';

export interface ReasonToKeep {
  /**
   * `wanted` and `stopped`: something wants the claim. `unproven`: nothing does, but nothing shows
   * that its data is not needed either, so only a person may have it removed.
   */
  kind: 'wanted' | 'stopped' | 'unproven';
  /** Completes "The claim stays: …". */
  why: string;
  /** Completes "To let it go, …", where that is not plain from `why`. */
  release?: string;
}

type Veto = (
  facts: ClaimFacts,
  context: Pick<Context, 'config' | 'now'>,
) => ReasonToKeep | undefined;

const reason =
  (kind: ReasonToKeep['kind']) =>
  (why: string, release?: string): ReasonToKeep => ({ kind, why, release });
const [wanted, stopped, unproven] = [reason('wanted'), reason('stopped'), reason('unproven')];

/** Databases whose operators leave their claims without owner or user on purpose. Values may be globs. */
const operatorLabels = [
  'strimzi.io/cluster',
  'cnpg.io/cluster',
  'elasticsearch.k8s.elastic.co/cluster-name',
  'postgres-operator.crunchydata.com/cluster',
  'app.kubernetes.io/managed-by=percona-*',
];

/** How Helm, Argo CD and Flux are told never to delete an object. */
const declarations = [
  ['helm.sh/resource-policy', /keep/i],
  ['argocd.argoproj.io/sync-options', /\b(?:Prune|Delete) *= *(?:false|confirm)/i],
  ['kustomize.toolkit.fluxcd.io/prune', /disabled/i],
] as const;

/** How long a restored claim is safe from collection, whatever its grace. */
const restoredFor = 7 * day;

const byCommand = 'run "kubetender collect" on it';

function labelAmong({ metadata: { labels } }: Claim, entries: string[]): string | undefined {
  if (!labels) return undefined;
  return entries.find((entry) => {
    const [key = '', pattern = '*'] = entry.split('=');
    return Object.hasOwn(labels, key) && matchesGlob(pattern, labels[key] ?? '');
  });
}

/** The only list of what makes a claim stay. The first that applies is the one that is shown. */
export const vetoes: Record<string, Veto> = {
  inRange: ({ membership }) =>
    membership && isInRange(membership)
      ? wanted(`StatefulSet ${membership.set.metadata.name} uses it`)
      : undefined,

  used({ claim, users }) {
    const user = users?.byClaim.get(claim.metadata.name);
    if (!user) return undefined;
    return user.isStopped
      ? stopped(`${user.name}, which is at 0 replicas, refers to it`, `delete ${user.name}`)
      : wanted(`${user.name} refers to it`);
  },

  autoscaled({ membership, users }) {
    const scaler = membership && users?.autoscalers.get(membership.set.metadata.name);
    return membership && scaler && isInRange(membership, scaler.maximum)
      ? wanted(`${scaler.name} may bring its ordinal back`, 'lower its maximum')
      : undefined;
  },

  keep({ settings: { keep } }) {
    if (keep.value !== 'enabled') return undefined;
    return wanted('it is marked keep', 'annotate it with kubetender.io/keep=disabled');
  },

  volumeKeep({ volume }) {
    if (!volume) return undefined;
    const own = [annotationsOf(volume, 'object')];
    const key = (['keep', 'paused'] as const).find(
      (one) => effective(one, own).value === 'enabled',
    );
    return (
      key && wanted(`${describe(volume)} is marked ${key}`, `remove kubetender.io/${key} there`)
    );
  },

  declared({ claim: { metadata } }) {
    const { annotations, labels } = metadata;
    if (!annotations && !labels) return undefined;
    const [key] =
      declarations.find(([one, pattern]) =>
        pattern.test(`${annotations?.[one] ?? ''} ${labels?.[one] ?? ''}`),
      ) ?? [];
    return key && wanted(`${key} says to keep it`, `remove ${key}`);
  },

  protectedLabel({ claim }, { config }) {
    const label = labelAmong(claim, config.claims.protectedLabels);
    if (label) return wanted(`it has the label ${label}`, 'remove that label');
    const server = labelAmong(claim, ['hub.jupyter.org/username']);
    return server ? stopped(`it has the label ${server}`, 'remove that label') : undefined;
  },

  finalizer({ claim }) {
    const name = claim.metadata.finalizers?.find((one) => one !== 'kubernetes.io/pvc-protection');
    return name ? wanted(`it has the finalizer ${name}`) : undefined;
  },

  // A dead owner counts too: the garbage collector is about to act on it, and that is an event.
  owned({ claim, membership }) {
    const owner = ownersOf(claim).find(
      (one) => one.uid !== membership?.set.metadata.uid && !isOurGuard(claim, one),
    );
    return owner && wanted(`${owner.kind} ${owner.name} owns it`, 'remove that owner reference');
  },

  ambiguous: ({ setsMatchingName }) =>
    setsMatchingName && wanted('two sets could own it', 'rename a set or its claim template'),

  held: ({ claim, membership }) =>
    (membership ? isHeld(claim) : isBeingRecreated(claim))
      ? wanted('its workload is being torn down, relabelled or resized')
      : undefined,

  setGoing: ({ membership, fate }) =>
    fate === 'being-deleted' || (membership && isTerminating(membership.set))
      ? wanted('its set is still being deleted')
      : undefined,

  setStopped({ membership }) {
    if (!membership || replicasOf(membership.set) > 0) return undefined;
    const set = `StatefulSet ${membership.set.metadata.name}`;
    const isFinal = retentionOf(membership.set).whenDeleted === 'Delete';
    const warning = isFinal ? ', whose policy may then delete it with no undo' : '';
    return stopped(`${set} is paused at 0 replicas`, `delete ${set}${warning}`);
  },

  unbound: ({ claim }) =>
    claim.spec?.volumeName
      ? undefined
      : unproven('it has no volume, and costs nothing', 'delete it'),

  handMade({ claim, membership, origin, settings }) {
    const { value, source } = settings['collect-claims'];
    // Neither of these rests on whose claim it is.
    if (value.includes('when-unused') || (source?.level === 'object' && value.length > 0))
      return undefined;
    const maker = membership ? makerOf(claim, membership) : origin?.madeBy;
    return maker === 'hand'
      ? unproven('it has the name of a claim of its set, but looks made by hand', byCommand)
      : undefined;
  },

  orphanDeleted({ fate }) {
    if (fate !== 'orphan-deleted' && fate !== 'unknown') return undefined;
    const doubt = fate === 'unknown' ? 'it is not known whether ' : '';
    return unproven(`${doubt}the set was deleted with --cascade=orphan`, byCommand);
  },

  staleOrigin({ membership, isOriginStale }) {
    if (membership || !isOriginStale) return undefined;
    const why = 'the last settings of its set could not be recorded';
    return unproven(`${why}, for the claim was paused or shared`, byCommand);
  },

  operatorLabel({ claim }) {
    const label = labelAmong(claim, operatorLabels);
    const why = `it has the label ${label ?? ''}, so its operator may want it back`;
    return label ? unproven(why, `remove that label, or ${byCommand}`) : undefined;
  },

  operator({ operator }) {
    const why = `its set belongs to a ${operator?.replace(/\.$/, '') ?? ''}, which may want it back`;
    return operator ? unproven(why, 'set collect-claims on the claim itself') : undefined;
  },

  restored({ claim }, { now }) {
    const record = valueOf(restoredRecord.read(claim));
    const until = record && new Date(Date.parse(record.at) + restoredFor);
    return until && until > now
      ? unproven(`it was restored, and is safe until ${until.toISOString()}`, byCommand)
      : undefined;
  },
};

/** Why a claim must stay, as far as its facts have been read. */
export function reasonToKeep(
  facts: ClaimFacts,
  context: Pick<Context, 'config' | 'now'>,
): ReasonToKeep | undefined {
  for (const name in vetoes) {
    const answer = vetoes[name]?.(facts, context);
    if (answer) return answer;
  }
  return undefined;
}

/** The reason as one clause. */
export function wordsFor({ why, release }: ReasonToKeep): string {
  return release ? `${why} (to let it go, ${release})` : why;
}
