import type { Config } from '../../../../../events/config/config.ts';
import { settingPrefix } from '../../../../../events/names.ts';
import { membershipsAmong } from '../../../../../functions/shared/storage/claim/membership.ts';
import { originOf } from '../../../../../functions/shared/storage/claim/origin.ts';
import { hasNamespaceOwner } from '../../../../../functions/shared/storage/claim/owners.ts';
import { ephemeralClaimNamesOf } from '../../../../../functions/shared/storage/claim/mounts.ts';
import {
  controllerOf,
  is,
  refOf,
  type KubeObject,
  type Labels,
  type StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import { isKeepingLabel } from '../../../../../functions/shared/storage/declarations.ts';
import {
  dependsOn,
  ownersAmong,
  uidsOf,
} from '../../../../../functions/shared/storage/ownership.ts';
import {
  editsBetween,
  entryOf,
  type Belonging,
  type Edits,
  type Plan,
} from '../../../../../functions/relabel/index.ts';
import type { Survey } from './survey.ts';

/** The labels that the controller gives the claims of one template. */
function claimLabelsOf({ spec }: StatefulSet, template: string): Labels {
  const own = spec?.volumeClaimTemplates?.find(({ metadata }) => metadata?.name === template)
    ?.metadata?.labels;
  return { ...own, ...spec?.selector.matchLabels };
}

/** Undefined unless it is a claim that a claim template names. One made by hand keeps its own labels. */
function claimEditsOf(
  claim: KubeObject,
  { before, after }: Plan['workload'],
  config: Config,
): Edits | undefined {
  if (before.kind !== 'StatefulSet' || after.kind !== 'StatefulSet') return undefined;
  if (!is('PersistentVolumeClaim', claim)) return undefined;
  const [membership] = membershipsAmong([before])(claim.metadata.name);
  if (!membership) return undefined;
  const { labels } = claim.metadata;
  const selected = Object.entries(before.spec?.selector.matchLabels ?? {});
  if (selected.some(([key, value]) => entryOf(labels, key) !== value)) return {};
  const [from, to] = [before, after].map((set) => claimLabelsOf(set, membership.template));
  const selectors = { ...before.spec?.selector.matchLabels, ...after.spec?.selector.matchLabels };
  // Any other label may be what keeps the claim, and a template's settings are no word on one that exists.
  const edits = Object.entries(editsFrom(labels, editsBetween(from, to))).filter(([key, edit]) => {
    const [isSelected, isSetting] = [Object.hasOwn(selectors, key), key.startsWith(settingPrefix)];
    if (edit.before === undefined) return isSelected || !isSetting;
    return isSelected && !isSetting && !isKeepingLabel(key, edit.before, config);
  });
  return Object.fromEntries(edits);
}

/** The edits as they apply to an object that may have other values to begin with. */
export function editsFrom(labels: Labels | undefined, edits: Edits): Edits {
  return Object.fromEntries(
    Object.entries(edits).map(([key, { after }]) => [key, { before: entryOf(labels, key), after }]),
  );
}

/** Tells the claims that go with the workload's pods, which someone else's workload may remove while it is away. */
function tellsClaimsOfPods({ everything, pods }: Survey): (object: KubeObject) => boolean {
  const owners = ownersAmong(everything.map(({ object }) => object));
  const roots = uidsOf(pods);
  // An ephemeral claim that outlived its pod would keep the next pod of that name from starting.
  const ephemeral = new Set(pods.flatMap(ephemeralClaimNamesOf));
  return (object) =>
    is('PersistentVolumeClaim', object) &&
    !ephemeral.has(object.metadata.name) &&
    dependsOn(object, roots, owners) === true;
}

/** The claims of the set and its pods, and all else that the workload or a revision owns, apart from pods and revisions. */
export function belongingsOf(
  survey: Survey,
  workload: Plan['workload'],
  config: Config,
): Belonging[] {
  const ours = new Set([survey.workload, ...survey.revisions].map(({ metadata }) => metadata.uid));
  const isOwnPod = (object: KubeObject): boolean =>
    is('Pod', object) && ours.has(controllerOf(object)?.uid ?? '');
  const isClaimOfPod = tellsClaimsOfPods(survey);
  return survey.everything.flatMap(({ object, resource }): Belonging[] => {
    const { apiVersion, metadata } = object;
    const { ownerReferences = [] } = metadata;
    if (ours.has(metadata.uid) || isOwnPod(object)) return [];
    // A reference that release 0.1.0 added would delete the claim with no undo, so it is not renewed.
    const origin = is('PersistentVolumeClaim', object) ? originOf(object) : undefined;
    const owners = ownerReferences
      .filter((owner) => ours.has(owner.uid) && !(origin?.ownedAt && owner.uid === origin.set.uid))
      .map(({ uid: _, ...owner }) => owner);
    const claimEdits = claimEditsOf(object, workload, config);
    if (owners.length === 0 && !claimEdits && !isClaimOfPod(object)) return [];
    const hadGuard = hasNamespaceOwner(object) || undefined;
    return [{ object: refOf(object), apiVersion, resource, owners, hadGuard, claimEdits }];
  });
}
