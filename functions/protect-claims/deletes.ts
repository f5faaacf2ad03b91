import { day, second } from '../../events/duration.ts';
import { userOf } from '../../events/names.ts';
import type { Context, Finding } from '../shared/chores/chore.ts';
import { isTerminating, namespaceRef } from '../shared/kubernetes/objects.ts';
import { annotationsOf, defaultsFor, effective, isTornDown } from '../shared/settings/effective.ts';
import { termsOf } from '../shared/storage/claim/terms.ts';
import { coverageOf } from '../shared/storage/hold/list.ts';
import { listOf } from '../shared/storage/hold/read.ts';
import type { Memory } from '../shared/storage/memory.ts';
import type { ProtectionView } from '../shared/storage/protection.ts';

// Who deleted what, and the one announcement of a namespace's delete. A claim goes some time after
// the event that names the person, so the ledger remembers that for a day.

type Deletes = NonNullable<Memory['deletes']>;
type Delete = Deletes[string];

/** Kubernetes cuts its times to the second, and an audit entry has that of the request. */
const slack = 2 * second;

const timeOf = ({ at }: Pick<Delete, 'at'>): number => Date.parse(at);

const inSeconds = (time: string): string => time.replace(/\.\d+/, '');

function remarkOn({ user, at }: Delete, what: string): string | undefined {
  return user && `${user} deleted ${what} at ${inSeconds(at)}.`;
}

/** A teardown protects the disks of any namespace. That makes its delete no emergency. */
function isProtected(
  { scope, namespace, cluster }: ProtectionView,
  heard: Delete | undefined,
  { config }: Context,
): boolean {
  const own = namespace ? [annotationsOf(namespace, 'object')] : [];
  const sources = [...own, ...defaultsFor(scope.namespace, config)];
  const asks = (['protect-claims', 'protect-objects'] as const).some(
    (key) => effective(key, sources).value === 'enabled',
  );
  const isPlanned = namespace ? isTornDown(namespace) : heard?.user === userOf('teardown');
  return asks || (!isPlanned && coverageOf(listOf(cluster.hold), scope.namespace) !== undefined);
}

/** A glob covers names that have long been gone, or never were. */
function hasJustGone(
  { scope, cluster, volumes }: ProtectionView,
  { now, deletes = [] }: Context,
): boolean {
  return (
    listOf(cluster.hold).namespaces.has(scope.namespace) ||
    deletes.some(({ object }) => object.kind === 'Namespace') ||
    [...volumes.values()].some(
      ({ state, record }) => state !== 'unmanaged' && timeOf(record) > now.getTime() - day,
    )
  );
}

/** The delete that the Namespace shows, or else the one that an event has told of. */
function shownDelete({ namespace }: ProtectionView, heard: Delete | undefined): Delete | undefined {
  const at = namespace?.metadata.deletionTimestamp;
  return at ? { at, user: heard?.user } : heard && { at: heard.at, user: heard.user };
}

/** A namespace that went unseen counts as deleted now. */
function unseenDelete(
  view: ProtectionView,
  known: Delete | undefined,
  context: Context,
): Delete | undefined {
  const isNew = !view.namespace && (!known || known.isOver) && hasJustGone(view, context);
  return isNew ? { at: context.now.toISOString() } : undefined;
}

/** The delete of the namespace, if it is another than the one that is `known`. */
function newDelete(
  view: ProtectionView,
  known: Delete | undefined,
  heard: Delete | undefined,
  context: Context,
): Delete | undefined {
  // Another event may get here first. The one that names the person follows, or else a sweep.
  if (context.deletes?.every(({ object }) => object.kind !== 'Namespace')) return undefined;
  const shown = shownDelete(view, heard);
  if (!shown) return unseenDelete(view, known, context);
  return known && timeOf(shown) <= timeOf(known) + slack ? undefined : shown;
}

function namespaceDeleted(name: string, done: Delete): Finding {
  return {
    reason: 'NamespaceDeleted',
    object: namespaceRef(name),
    message: `The protected namespace ${name} was ${done.user ? `deleted by ${done.user}` : 'found deleted'} at ${inSeconds(done.at)}. "kubetender restore ns/${name}" brings it back: its disks until their undo window ends, and its objects for as long if it had protect-objects, or else for about five minutes.`,
    fix: ['kubetender', 'restore', `ns/${name}`],
    ...(done.user && { details: { deletedBy: done.user, deletedAt: done.at } }),
  };
}

/** A delete is remembered for a day, and for as long as it could be taken for a new one. */
function remembered(entry: Delete, view: ProtectionView, context: Context): Delete | undefined {
  const { namespace } = view;
  const isRecent = timeOf(entry) > context.now.getTime() - day;
  if (namespace && !isTerminating(namespace))
    return isRecent ? { ...entry, isOver: true } : undefined;
  return isRecent || namespace || hasJustGone(view, context) ? entry : undefined;
}

function heardOfNamespace({ deletes = [] }: Context): Delete | undefined {
  return deletes.find(({ object, deletedBy }) => object.kind === 'Namespace' && deletedBy)
    ?.deletedBy;
}

function ofNamespace(
  view: ProtectionView,
  known: Delete | undefined,
  context: Context,
): { entry?: Delete; news: Finding[] } {
  const heard = heardOfNamespace(context);
  const fresh = newDelete(view, known, heard, context);
  if (!fresh) {
    const entry = known && remembered({ ...known, user: known.user ?? heard?.user }, view, context);
    return { entry, news: [] };
  }
  const isNews = isProtected(view, heard, context);
  const matters = isNews || !!known || hasDisksAtStake(view, context);
  return {
    entry: matters ? remembered(fresh, view, context) : undefined,
    news: isNews ? [namespaceDeleted(view.scope.namespace, fresh)] : [],
  };
}

function hasDisksAtStake({ claims, volumes }: ProtectionView, context: Context): boolean {
  return (
    [...volumes.values()].some(({ state }) => state !== 'unmanaged') ||
    [...claims.values()].some((facts) => termsOf(facts, context).protectedBy)
  );
}

/** The deletes to remember from now on, and what is to be announced of them. */
export function watchDeletes(
  view: ProtectionView,
  context: Context,
): { deletes: Deletes; news: Finding[] } {
  const heard = (hasDisksAtStake(view, context) ? (context.deletes ?? []) : []).flatMap(
    ({ object, deletedBy }): [string, Delete][] =>
      deletedBy && deletedBy.user !== userOf('collect-claims')
        ? [[`${object.kind}/${object.name ?? ''}`, deletedBy]]
        : [],
  );
  const others = [...Object.entries(view.memory.deletes ?? {}), ...heard]
    .filter(
      ([key, one]) => !key.startsWith('Namespace/') && timeOf(one) > context.now.getTime() - day,
    )
    .sort(([, one], [, other]) => timeOf(one) - timeOf(other));
  const own = `Namespace/${view.scope.namespace}`;
  const { entry, news } = ofNamespace(view, view.memory.deletes?.[own], context);
  return { deletes: { ...Object.fromEntries(others), ...(entry && { [own]: entry }) }, news };
}

/** Gives each `ClaimDeleted` the last delete before its quarantine: of the claim, its set or its namespace. */
export function withDeleters(
  findings: Finding[],
  { volumes }: ProtectionView,
  deletes: Deletes,
): Finding[] {
  return findings.map((finding) => {
    const record =
      finding.reason === 'ClaimDeleted'
        ? volumes.get(String(finding.details?.volume))?.record
        : undefined;
    if (!record || record.cause === 'replaced') return finding;
    const { name, namespace } = record.claim;
    const [last] = Object.entries({
      [`PersistentVolumeClaim/${name}`]: 'it',
      [`StatefulSet/${record.set ?? ''}`]: 'its StatefulSet',
      [`Namespace/${namespace}`]: 'its namespace',
    })
      .flatMap(([key, what]) => (deletes[key] ? { ...deletes[key], what } : []))
      .filter((one) => timeOf(one) <= timeOf(record) + slack)
      .sort((one, other) => timeOf(other) - timeOf(one));
    if (!last?.user) return finding;
    const details = { ...finding.details, deletedBy: last.user, deletedAt: last.at };
    return { ...finding, remark: remarkOn(last, last.what), details };
  });
}
