import { isDeepStrictEqual } from 'node:util';
import type { Finding } from '../../../../../functions/shared/chores/chore.ts';
import {
  describe,
  kubectlTarget,
  refOf,
  type StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import {
  differingSizes,
  sizesOf,
  sizeWords,
  type Subject,
} from '../../../../../functions/relabel/index.ts';
import type { Goal } from './request.ts';

/** A set's other immutable fields, with the API server's defaults. */
function immutablesOf({ spec }: StatefulSet): Record<string, unknown> {
  const templates = spec?.volumeClaimTemplates ?? [];
  return {
    serviceName: spec?.serviceName ?? '',
    podManagementPolicy: spec?.podManagementPolicy ?? 'OrderedReady',
    'claim template names': templates.map(({ metadata }) => metadata?.name),
    storageClassName: templates.map((one) => one.spec?.storageClassName ?? ''),
    accessModes: templates.map((one) => one.spec?.accessModes),
  };
}

/** What a manifest changes that a relabel does not take, and that would still fail the next apply. */
export function untakenChanges(set: Subject, goal: Goal): Finding[] {
  const manifest = goal.type === 'manifest' ? goal.manifest : undefined;
  if (set.kind !== 'StatefulSet' || manifest?.kind !== 'StatefulSet') return [];
  const object = refOf(set);
  const [own, theirs] = [immutablesOf(set), immutablesOf(manifest)];
  const findings = Object.keys(own)
    .filter((field) => !isDeepStrictEqual(own[field], theirs[field]))
    .map((field): Finding => ({
      reason: 'ChangeNotTaken',
      object,
      message: `The manifest of ${describe(set)} differs in its ${field}, which a relabel leaves as it is. Applying the manifest will fail as immutable.`,
    }));
  const sizes = sizeWords(differingSizes(set, sizesOf(manifest)));
  if (sizes.length === 0) return findings;
  // Growing a volume cannot be undone, so it is never a side effect.
  const refusal: Finding = {
    reason: 'RelabelRefused',
    object,
    message: `${describe(set)} cannot be relabelled: the manifest asks for ${sizes.join(' ')}, and the set has ${sizeWords(sizesOf(set)).join(' ')}. Resize it first.`,
    fix: ['kubetender', 'resize', ...kubectlTarget(object), ...sizes],
  };
  return [refusal, ...findings];
}
