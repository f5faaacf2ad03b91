import type { ObjectRef } from '../../../events/bus.ts';
import { collectClaims } from '../../../functions/collect-claims/index.ts';
import { reconcileClaims } from '../../../functions/reconcile-claims/index.ts';
import { ignoreForbidden } from '../../../functions/shared/kubernetes/errors.ts';
import { describe, namespaceRef, refOf } from '../../../functions/shared/kubernetes/objects.ts';
import type { ClaimFacts } from '../../../functions/shared/storage/facts.ts';
import { summarize, type ClaimSummary } from '../scan/storage/summary.ts';
import { readStorage } from '../scan/storage/view.ts';
import type { Surveyor } from '../scan/surveyor.ts';

export interface ClaimStory {
  /** Set if the object is a claim that exists. */
  facts?: ClaimFacts;
  /** The claims and volumes whose steps concern the object. */
  related: ObjectRef[];
  /** Where each stands. */
  states: string[];
  steps: { object: ObjectRef; step: string; at: string }[];
}

function concerns(target: ObjectRef, { claim, membership, origin }: ClaimFacts): boolean {
  if (target.kind === 'StatefulSet')
    return (membership?.set.metadata.name ?? origin?.set.name) === target.name;
  if (target.kind === 'PersistentVolume') return claim.spec?.volumeName === target.name;
  return target.kind === 'PersistentVolumeClaim' && claim.metadata.name === target.name;
}

/** What the claim chores make of a claim, a volume, a set's claims or a whole namespace. */
export async function claimStory(
  target: ObjectRef,
  namespace: string,
  { config, inventory: { reader }, memoryOf }: Surveyor,
  now: Date,
): Promise<ClaimStory> {
  const key = namespaceRef(namespace);
  const context = { config, now, survey: true, memory: await memoryOf?.(collectClaims.name, key) };
  const view = await readStorage(namespace, reader, context).catch(ignoreForbidden);
  // The other chore needs fewer rights.
  const { claims } =
    view ?? (await reconcileClaims.read(key, reader, context).catch(ignoreForbidden)) ?? {};
  const own = [...(claims?.values() ?? [])].filter((facts) => concerns(target, facts));
  const names = new Set(own.map(({ claim }) => claim.metadata.name));

  const isRelated = ({ object, volume }: ClaimSummary): boolean =>
    target.kind === 'Namespace' ||
    names.has(object.name) ||
    (target.kind === 'PersistentVolume' ? volume : object.kind === target.kind && object.name) ===
      target.name;
  const summaries = (view ? summarize(view, context, target.kind !== 'Namespace') : []).filter(
    isRelated,
  );
  const volumes = [
    ...own.map(({ claim }) => claim.spec?.volumeName),
    ...summaries.map(({ volume }) => volume),
  ].flatMap((name) => (name ? { kind: 'PersistentVolume', namespace: '', name } : []));

  return {
    facts: target.kind === 'PersistentVolumeClaim' ? own[0] : undefined,
    related: [
      ...own.map(({ claim }) => refOf(claim)),
      ...summaries.map(({ object }) => object),
      ...volumes,
    ],
    states: summaries.map(({ object, state, why }) => `${describe(object)} is ${state}: ${why}.`),
    steps: summaries.flatMap(({ object, next }) =>
      next && Date.parse(next.at) > now.getTime() ? { object, ...next } : [],
    ),
  };
}
