import * as z from 'zod';
import { isSystemNamespace, protectedLabel, quarantineLabel } from '../../../../events/names.ts';
import { claimNamespaceOf, type Volume } from '../../kubernetes/objects.ts';
import { matchesGlob } from '../../settings/globs.ts';
import { outlast, strongerOf, termsSchema, type Terms } from '../terms.ts';
import { exemptLabel, hasLabel, isReleased, policyOf } from '../volume/record.ts';

// Which volumes the API server holds without a label: the list that the admission policy carries.

export const globSchema = z.object({
  glob: z.string(),
  /** With this, the entry is for the names that match both, and have stronger terms for it. */
  also: z.string().optional(),
  /** The stronger globs under which nothing is protected. */
  except: z.array(z.string()),
  terms: termsSchema,
});

export type ProtectedGlob = z.infer<typeof globSchema>;

export interface HoldList {
  /** The terms are those of a volume whose claim goes unseen. */
  namespaces: Map<string, Terms>;
  /** Namespaces that a glob matches, and that have said no. */
  optedOut: Set<string>;
  /** From the configuration's defaults, strongest first. */
  globs: ProtectedGlob[];
  /** By storage class: since when its new volumes are exempt. Older ones may be held already. */
  exemptClasses: Record<string, string>;
}

export const emptyList: HoldList = {
  namespaces: new Map(),
  optedOut: new Set(),
  globs: [],
  exemptClasses: {},
};

/** When their notice ends protection itself, if it does. */
export function endOfProtection({ ending }: Terms): string | undefined {
  return ending?.what.includes('protect-claims') ? ending.at : undefined;
}

/** A glob that is on its way out hides no wider one, and what that still gives does not end with it. */
function withWider(terms: Terms, wider: Terms): Terms {
  const end = endOfProtection(terms);
  if (!end) return terms;
  const { ending } = wider;
  const later = ending && { ...ending, at: ending.at > end ? ending.at : end };
  return { ...strongerOf(wider, terms), ending: later };
}

export function globCoverageOf({ globs }: HoldList, namespace: string): Terms | undefined {
  if (isSystemNamespace(namespace)) return undefined;
  const matches = (glob: string): boolean => matchesGlob(glob, namespace);
  const matching = globs.filter(
    ({ glob, also = glob, except }) => matches(glob) && matches(also) && !except.some(matches),
  );
  const [first, ...wider] = matching.map(({ terms }) => terms);
  const raising = matching.filter(({ also }) => also).map(({ terms }) => terms);
  return first && raising.reduce(strongerOf, wider.reduce(withWider, first));
}

/** The terms on which a namespace's volumes are held from birth, if they are. */
export function coverageOf(list: HoldList, namespace: string): Terms | undefined {
  return list.optedOut.has(namespace)
    ? undefined
    : (list.namespaces.get(namespace) ?? globCoverageOf(list, namespace));
}

export function isOfExemptClass({ metadata, spec }: Volume, { exemptClasses }: HoldList): boolean {
  const name = spec?.storageClassName ?? '';
  return (
    Object.hasOwn(exemptClasses, name) &&
    (metadata.creationTimestamp ?? '') >= (exemptClasses[name] ?? '')
  );
}

export function isCoveredByList(volume: Volume, list: HoldList): boolean {
  const { namespace, uid } = volume.spec?.claimRef ?? {};
  const isExempt =
    (uid !== undefined && volume.metadata.labels?.[exemptLabel] === uid) ||
    isOfExemptClass(volume, list);
  return !!namespace && !isExempt && coverageOf(list, namespace) !== undefined;
}

/** Whether the policy applies to it. This is the variable `isCovered` of `policy.ts`. */
export function isCovered(volume: Volume, list: HoldList): boolean {
  return hasLabel(volume, protectedLabel, quarantineLabel) || isCoveredByList(volume, list);
}

/** Whether only a hold would stand between the end of its claim and the end of its disk. */
export function isHoldable(volume: Volume): boolean {
  return policyOf(volume) !== 'Retain' && !isReleased(volume) && !!volume.spec?.claimRef?.uid;
}

export function globKeyOf({ glob, also, except }: ProtectedGlob): string {
  return [glob, also, ...except].join(' ');
}

/** Whether a volume that `list` covers has no hold under `next`, or weaker terms and no record of the present ones. */
export function losesCover(volume: Volume, list: HoldList, next: HoldList): boolean {
  if (hasLabel(volume, protectedLabel, quarantineLabel) || !isCoveredByList(volume, list))
    return false;
  const [before, after] = [list, next].map((one) =>
    coverageOf(one, claimNamespaceOf(volume) ?? ''),
  );
  return !isCoveredByList(volume, next) || (!!before && !!after && outlast(before, after));
}

export function weakensGlobs(list: HoldList, next: HoldList): boolean {
  const globs = new Map(next.globs.map((one) => [globKeyOf(one), one.terms]));
  return list.globs.some((one) => {
    const terms = globs.get(globKeyOf(one));
    return !terms || outlast(one.terms, terms);
  });
}

/** Whether some volume may lose its cover. A named namespace is weakened only after a look at all its volumes. */
export function mayUncover(list: HoldList, next: HoldList): boolean {
  const isLeftOut = (name: string): boolean => !!coverageOf(list, name) && !coverageOf(next, name);
  return weakensGlobs(list, next) || [...list.namespaces.keys(), ...next.optedOut].some(isLeftOut);
}
