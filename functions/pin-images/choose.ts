import type { Manifest } from '../shared/images/manifests.ts';
import type { Failure } from '../shared/images/resolver.ts';
import {
  areDifferentBuilds,
  hasLostPin,
  isMissing,
  type Answers,
  type Question,
} from '../shared/pins/answers.ts';
import { isOpen } from '../shared/pins/targets.ts';

export type Choice =
  | { outcome: 'digest'; digest: string }
  /** The tag has moved to a digest that was rolled back. `digest` stays. */
  | { outcome: 'rolled-back'; digest: string; rejected: string }
  | { outcome: 'failed'; failure: Failure }
  | { outcome: 'none' };

/** The digest of what the pods run, if they agree and it suits every platform that the tag does. */
function runningBuild(builds: Manifest[], { current }: Answers): string | undefined {
  if (areDifferentBuilds(builds)) return undefined;
  const isTagAnImage = current?.found === true && !current.isIndex;
  const fitting = builds.filter(({ isIndex }) => isIndex || isTagAnImage);
  const asTagged = fitting.find(({ digest }) => current?.found && digest === current.digest);
  return (asTagged ?? fitting[0])?.digest;
}

/** The one digest for a group. `rejected` are those that a rollback has left behind. */
export function choose(question: Question, answers: Answers, rejected: string[] = []): Choice {
  const { group, follows } = question;
  const { held, isAnchored, targets } = group;
  const { current, builds = [] } = answers;
  const ofHeld = held === undefined ? undefined : answers.digests.get(held);

  const isLost = hasLostPin({ ...question, answers });
  if ((follows || isLost) && current) {
    if (!current.found) return { outcome: 'failed', failure: current };
    const isRejected = held && held !== current.digest && rejected.includes(current.digest);
    if (isRejected && !isLost)
      return { outcome: 'rolled-back', digest: held, rejected: current.digest };
    return { outcome: 'digest', digest: current.digest };
  }
  if (ofHeld?.found && held) return { outcome: 'digest', digest: held };
  const isOnlyTheirs = targets.every(({ standing }) => standing === 'theirs');
  if (ofHeld?.found === false && !isMissing(ofHeld) && !isOnlyTheirs) {
    return { outcome: 'failed', failure: ofHeld };
  }
  if (isAnchored || !current || !targets.some(isOpen)) return { outcome: 'none' };

  // Not knowing what the pods run is no reason to move them to another build.
  if (!Array.isArray(builds)) return { outcome: 'failed', failure: builds };
  if (!current.found && !isMissing(current)) return { outcome: 'failed', failure: current };
  const digest = runningBuild(builds, answers);
  if (digest) return { outcome: 'digest', digest };
  return current.found
    ? { outcome: 'digest', digest: current.digest }
    : { outcome: 'failed', failure: current };
}
