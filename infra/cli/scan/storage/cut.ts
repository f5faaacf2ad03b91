import { counted } from '../../../../functions/shared/chores/words.ts';
import { describe, type LabelSelector } from '../../../../functions/shared/kubernetes/objects.ts';
import { matchesSelector } from '../../../../functions/shared/kubernetes/selectors.ts';
import type { ScanResult } from '../result.ts';
import type { About } from './entry.ts';

/** What to keep of a list of storage. All that is given must hold. */
export interface Cut {
  /** Any of these. */
  owner?: string[];
  selector?: LabelSelector;
  /** Milliseconds. */
  olderThan?: number;
}

/** Its team, and its application with and without the tool's name. */
function ownerNamesOf({ owner, team, application }: About): string[] {
  if (!owner) return ['unknown'];
  const bare = application?.replace(/^(?:Argo CD |Flux |Helm )?\S+ /, '');
  return [team, bare, application, owner].filter((name) => name !== undefined);
}

function isChosen(one: About, { owner, selector }: Cut): boolean {
  const names = ownerNamesOf(one).map((name) => name.toLowerCase());
  return (
    (!owner || owner.some((name) => names.includes(name.toLowerCase()))) &&
    (!selector || matchesSelector(selector, one.labels))
  );
}

function isOldEnough({ since }: About, { olderThan }: Cut, now: Date): boolean {
  return olderThan === undefined || now.getTime() - Date.parse(since ?? '') >= olderThan;
}

/** An empty list must not pass for "nothing is idle". */
function notesOn(all: About[], cut: Cut, now: Date): string[] {
  const strangers = (cut.owner ?? []).filter(
    (name) => !all.some((one) => isChosen(one, { owner: [name] })),
  );
  const owners = [...new Set(all.flatMap((one) => ownerNamesOf(one).slice(0, 1)))].sort();
  const unsure = all.filter(
    (one) => isChosen(one, cut) && !isOldEnough(one, cut, now) && (!one.since || one.atLeast),
  );
  return [
    strangers.length > 0 &&
      `No idle storage has the owner ${strangers.join(' or ')}. The owners are: ${owners.slice(0, 30).join(', ') || 'none'}.`,
    unsure.length > 0 &&
      `--older-than leaves out ${counted(unsure.length, 'disk')} whose whole idle time is not known. Before Kubernetes 1.37 it counts from when an installation first saw a claim idle.`,
  ].filter((note) => note !== false);
}

/** The part of a result that is about the chosen storage. */
export function cutDown(result: ScanResult, cut: Cut, now: Date): ScanResult {
  if ([cut.owner, cut.selector, cut.olderThan].every((one) => one === undefined)) return result;
  const stays = (one: About): boolean => isChosen(one, cut) && isOldEnough(one, cut, now);
  const [storage, kept] = [result.storage.filter(stays), result.kept.filter(stays)];
  const claims = result.claims.filter(stays);
  const listed = new Set([...storage, ...kept, ...claims].map(({ object }) => describe(object)));
  return {
    ...result,
    storage,
    kept,
    claims,
    findings: result.findings.filter(({ object }) => listed.has(describe(object))),
    notes: [...notesOn([...result.storage, ...result.kept], cut, now), ...result.notes],
  };
}
