// The hold's list for a whole cluster at once, so that thousands of namespaces cost one write.
import { installNamespace } from '../../../../events/names.ts';
import type { Action, Context, Finding } from '../../chores/chore.ts';
import { namespaceRef, type KubeObject } from '../../kubernetes/objects.ts';
import type { Reader } from '../../kubernetes/reader.ts';
import { isPaused as hasPause, sourcesOf } from '../../settings/effective.ts';
import type { ClusterFacts } from '../facts.ts';
import { isClusterPaused } from '../pause.ts';
import { type HoldList, weakensGlobs } from './list.ts';
import { withExemptClasses, withGlobs, withNamespaces } from './plan.ts';
import { listOf, readHold } from './read.ts';
import { holdStep } from './steps.ts';

export interface ListView extends ClusterFacts {
  namespaces: KubeObject[];
}

export async function readForList(reader: Reader): Promise<ListView> {
  const hold = await readHold(reader);
  const namespaces = await reader.listMetadata('Namespace', { lean: true });
  return { hold, namespaces, isPaused: await isClusterPaused(reader) };
}

/** The notices of the list itself. They concern namespaces and volumes that may not exist yet, which cannot speak for themselves. */
export function listNotices({ hold }: ListView, { now }: Context): Finding[] {
  const { globs, exemptClasses } = listOf(hold);
  const endings = [
    ...globs.map(({ glob, also, terms: { ending } }) => ({
      at: ending?.at ?? '',
      what: `new namespaces that match ${also ? `${glob} and ${also}` : glob} lose whatever only the earlier one gave them (${ending?.what.join(', ') ?? ''})`,
    })),
    ...Object.entries(exemptClasses).map(([name, at]) => ({
      at,
      what: `new volumes of the storage class ${name} are no longer protected`,
    })),
  ];
  return endings
    .filter(({ at }) => new Date(at) > now)
    .map(({ at, what }) => ({
      reason: 'ProtectionEnding',
      object: namespaceRef(installNamespace),
      message: `The configuration has changed. At ${at}, ${what}. A sweep with the earlier configuration calls that off.`,
      details: { until: at },
    }));
}

/**
 * The writes that list what the namespaces and the configuration ask for. They drop no namespace. The gate
 * may turn back one that weakens a glob, so what the configuration has made stronger is written before it.
 */
export function listWrites(view: ListView, context: Context): Action[] {
  const before = listOf(view.hold);
  const due = withGlobs(before, view.isPaused === true, context);
  if (!weakensGlobs(before, due)) return writesFor(due, view, context);
  // A paused namespace keeps what the glob gave it, in an entry of its own.
  const namespaces = view.namespaces.filter((one) =>
    hasPause(sourcesOf(undefined, one, context.config)),
  );
  const stronger = writesFor(withGlobs(before, true, context), { ...view, namespaces }, context);
  return stronger.length > 0 ? stronger : writesFor(due, view, context);
}

function writesFor(
  withItsGlobs: HoldList,
  { hold, namespaces, isPaused }: ListView,
  context: Context,
): Action[] {
  const named = namespaces.map((one): [string, KubeObject] => [one.metadata.name, one]);
  const list = withNamespaces(withItsGlobs, named, { isPaused, mayDrop: false }, context);
  // A namespace that is listed says for itself that it is not protected.
  const need = list.globs.length > 0 ? 'required' : list.namespaces.size > 0 ? 'wanted' : 'none';
  const isAnyPaused =
    isPaused === true || [...list.namespaces.values()].some(({ paused }) => paused);
  const next = need === 'none' ? list : withExemptClasses(list, listOf(hold), context, isAnyPaused);
  return holdStep(hold, next, need, namespaceRef(installNamespace)).actions ?? [];
}
