import type { Copy } from '../../../../../functions/shared/copies/copy.ts';
import type { Entry } from '../../../../../functions/shared/copies/entry.ts';
import { isAmong } from '../../../../../functions/shared/kubernetes/served.ts';
import { type Selection } from './only.ts';
import type { Source } from './source.ts';

// What has gone from a namespace, in its own life and in that of a deleted one of its name. It is pure.

export interface Choices {
  only: Selection[];
  uids: string[];
  /** The deleted namespace's objects go into another's namespace of its name. */
  intoExisting?: boolean;
  replace?: boolean;
}

export interface Gone extends Entry {
  /** It was in a namespace that is deleted. With `deletedAt`, it went before that did. */
  isFormer: boolean;
}

/** The deleted namespace, if its objects are to come back. */
export function formerIn({ own, former, descent }: Source, choices: Choices): Copy | undefined {
  return !own || descent || choices.intoExisting ? former : undefined;
}

/** Whether the namespace is this restore's own work, in which nobody has revoked or set anything. */
export function isFresh({ own, descent }: Source): boolean {
  return !own || descent === 'unfinished';
}

function goneWith({ summary }: Copy, entry: Entry): Gone {
  const wasReadAtEnd = !entry.deletedAt && !isAmong(summary.unread, entry.object);
  return { ...entry, isFormer: true, isExact: wasReadAtEnd ? summary.isExact : entry.isExact };
}

/** A copy knows only when a delete was noticed. But of two namesakes, the one that was made later went later. */
function newestFirst(copy: Copy | undefined): Entry[] {
  const madeAt = ({ object }: Entry): string => object.metadata.creationTimestamp ?? '';
  return (copy?.entries ?? []).toSorted((one, other) => madeAt(other).localeCompare(madeAt(one)));
}

/** The likeliest to be meant comes first. */
export function goneIn(source: Source, choices: Choices): Gone[] {
  const { own, descent } = source;
  const inOwn = newestFirst(own).flatMap((entry) =>
    entry.deletedAt ? { ...entry, isFormer: false } : [],
  );
  const former = formerIn(source, choices);
  const inFormer = former ? newestFirst(former).map((entry) => goneWith(former, entry)) : [];
  const gone = descent ? [...inOwn, ...inFormer] : [...inFormer, ...inOwn];
  const isNamed = ({ object }: Gone): number => Number(choices.uids.includes(object.metadata.uid));
  return gone.toSorted((one, other) => isNamed(other) - isNamed(one));
}
