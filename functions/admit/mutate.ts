import type { Config } from '../../events/config/config.ts';
import { admissionLabel, isSystemNamespace, userOf } from '../../events/names.ts';
import { markOf } from '../relabel/marks.ts';
import { probeAnswer, probePrefix } from '../shared/aws/names.ts';
import type { Resolver } from '../shared/images/resolver.ts';
import { isTerminating, type KubeObject } from '../shared/kubernetes/objects.ts';
import { copyOf, setMetadata } from '../shared/kubernetes/writes.ts';
import { isPaused, sourcesOf } from '../shared/settings/effective.ts';
import { managerOf } from '../shared/workloads/managers.ts';
import { isRevision } from '../shared/workloads/workload.ts';
import { jsonPatch } from '../shared/kubernetes/json-patch.ts';
import { mutatorsOf } from './mutators.ts';
import { hasPodSpec, type Request, type Verdict } from './review.ts';
import type { Surroundings } from './surroundings.ts';

export interface Means {
  config: Config;
  images: Resolver;
  surroundingsOf: (namespace: string) => Promise<Surroundings>;
}

export const unchanged: Verdict = { patch: [], warnings: [] };

/** What Argo CD and Flux manage may be changed here, for it is they who are writing it. */
function isOffLimits(object: KubeObject): boolean {
  const manager = managerOf(object);
  const isOwned = manager !== undefined && manager.type !== 'gitops';
  return isOwned || isRevision(object) || isTerminating(object) || markOf(object) !== undefined;
}

/** The chores have decided already, and know more than admission can. */
function isOwnWrite({ userInfo }: Request): boolean {
  return userInfo?.username?.startsWith(userOf('')) ?? false;
}

/** Runs the installed chores' mutators on a write, unless it is one to keep out of. */
export async function mutate(request: Request, means: Means): Promise<Verdict> {
  const { config, images } = means;
  const { object, oldObject, operation } = request;
  if (!hasPodSpec(object) || request.subResource || !['CREATE', 'UPDATE'].includes(operation)) {
    return unchanged;
  }
  const old = hasPodSpec(oldObject) ? oldObject : undefined;
  if (!request.namespace || isSystemNamespace(request.namespace) || isOwnWrite(request))
    return unchanged;
  if (isOffLimits(object) || (old && isOffLimits(old))) return unchanged;

  const { namespace, isClusterPaused, relabelled } = await means.surroundingsOf(request.namespace);
  if (namespace?.metadata.labels?.[admissionLabel] !== 'enabled') return unchanged;
  if (request.dryRun && (object.metadata.name || '').startsWith(probePrefix)) {
    // The webhook fails open, so only a change can show `doctor` that it was reached.
    const answer = copyOf(object);
    setMetadata(answer, 'annotations', probeAnswer, 'true');
    return { patch: jsonPatch(object, answer), warnings: [] };
  }
  if (isClusterPaused || isPaused(sourcesOf(object, namespace, config))) return unchanged;
  if (relabelled.some(({ kind, name }) => kind === object.kind && name === object.metadata.name)) {
    return unchanged;
  }

  // With `generateName` the object has no name yet, and messages need one.
  object.metadata.name ||= object.metadata.generateName ?? '';
  object.metadata.namespace = request.namespace;
  const draft = copyOf(object);
  const warnings: string[] = [];
  const warn = (message: string): void => void warnings.push(message);
  const isImmutable = old !== undefined && ['Job', 'Pod'].includes(old.kind);
  for (const mutator of mutatorsOf(config)) {
    if (isImmutable && !mutator.seesImmutable) continue;
    await mutator.mutate({ draft, old, namespace, config, images, warn });
  }
  const patch = jsonPatch(object, draft);
  if (!config.dryRun || patch.length === 0) return { patch, warnings };
  const paths = patch.map(({ path }) => path).join(', ');
  return { patch: [], warnings: [...warnings, `Dry run: would change ${paths}.`] };
}
