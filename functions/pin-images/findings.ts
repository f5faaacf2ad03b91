import { admissionLabel } from '../../events/names.ts';
import type { Finding } from '../shared/chores/chore.ts';
import { annotateCommand } from '../shared/chores/findings.ts';
import { describe, refOf, type KubeObject } from '../shared/kubernetes/objects.ts';
import { revertsAllowed } from '../shared/rollouts/harm.ts';
import { podSpecOf } from '../shared/workloads/admission.ts';
import { isMissing, type Image } from '../shared/pins/answers.ts';
import { shortened, tagsIn } from '../shared/pins/findings.ts';
import { imageFields } from '../shared/pins/fields.ts';
import type { Subject } from './read.ts';
import type { Invalid, Target } from '../shared/pins/targets.ts';

function labelCommand({ metadata }: KubeObject): string[] {
  const namespace = metadata.namespace ?? 'default';
  return ['kubectl', 'label', '--overwrite', 'namespace', namespace, `${admissionLabel}=enabled`];
}

export function invalidImage(object: KubeObject, { field, problem }: Invalid): Finding {
  const remedy = field.container ? 'Correct it.' : 'Correct it, or narrow image-env or image-args.';
  return {
    reason: 'InvalidImage',
    object: refOf(object),
    message: `In ${describe(object)}, ${field.label} does not name an image: ${problem}. ${remedy}`,
  };
}

export function missingDigests(object: KubeObject, { group, answers }: Image): Finding[] {
  return group.targets.flatMap(({ field, reference, standing }) => {
    if (standing === 'open' || !isMissing(answers?.digests.get(reference.digest ?? ''))) return [];
    const remedy =
      standing === 'ours' && answers?.current?.found
        ? 'kubetender moves the pin to what the tag names now, unless the workload is paused or managed from Git.'
        : 'Push that image again, or deploy the tag without a digest.';
    return {
      reason: 'PinnedDigestMissing',
      object: refOf(object),
      message: `${describe(object)} is pinned to ${shortened(field.value)}, which the registry no longer has, so the next pull will fail. ${remedy}`,
      details: { image: field.value },
    };
  });
}

export function reverted(object: KubeObject, targets: Target[]): Finding {
  const writers = (object.metadata.managedFields ?? [])
    .filter(({ fieldsV1 }) => JSON.stringify(fieldsV1 ?? {}).includes('"f:image"'))
    .map(({ manager }) => manager);
  const by = writers.length > 0 ? `, last by ${writers.sort().join(' or ')}` : '';
  return {
    reason: 'PinReverted',
    object: refOf(object),
    message: `The pin on ${tagsIn(targets)} in ${describe(object)} was taken off ${revertsAllowed} times${by}, so kubetender has stopped until a tag changes. Turn on admission, or pin the source with "kubetender pin".`,
    fix: labelCommand(object),
  };
}

export function followHeld(object: KubeObject, tags: string, why: string): Finding {
  const message = `${describe(object)} does not follow ${tags} to its new digest, because ${why}.`;
  return { reason: 'FollowHeld', object: refOf(object), message };
}

export function admissionNotEnabled({ object, namespace, settings }: Subject): Finding[] {
  if (settings.mode !== 'on-admission' || !namespace) return [];
  if (namespace.metadata.labels?.[admissionLabel] === 'enabled') return [];
  const message = `${describe(object)} is set to be pinned on admission, but its namespace lacks the label ${admissionLabel}=enabled, so it never is. Add the label.`;
  return [
    { reason: 'AdmissionNotEnabled', object: refOf(object), message, fix: labelCommand(object) },
  ];
}

/** A variable that equals its container's image is the one kind that is safe to guess. */
export function imageVariables({ object, settings, targets }: Subject): Finding[] {
  const spec = podSpecOf(object);
  if (![spec?.containers, spec?.initContainers].flat().some((one) => one?.env)) return [];
  const named = new Set(targets.map(({ field }) => field.id));
  const names = imageFields(spec, { env: ['*'], args: [] }).flatMap(({ id, value }) => {
    const [container, name] = id.split('/env/');
    const own = targets.find(({ field }) => field.id === container);
    const isSame = value === own?.field.value || value === own?.reference.bare;
    return name && isSame && !named.has(id) ? [name.replace(/#\d+$/, '')] : [];
  });
  if (names.length === 0) return [];
  const list = [...new Set(names)];
  const finding: Finding = {
    reason: 'ImageVariable',
    object: refOf(object),
    message: `In ${describe(object)}, the variable ${list.join(', ')} holds its container's image. Name it in image-env, so that both get the same digest.`,
    fix: annotateCommand(refOf(object), 'image-env', [...settings.names.env, ...list].join(',')),
  };
  return [finding];
}
