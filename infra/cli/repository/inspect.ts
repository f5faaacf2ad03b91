import { basename } from 'node:path';
import type { Config } from '../../../events/config/config.ts';
import { tagKey } from '../../../functions/shared/images/reference.ts';
import { refOf, type KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import type { Names } from '../../../functions/shared/pins/fields.ts';
import { pinSettings } from '../../../functions/shared/pins/settings.ts';
import { referencesIn } from '../../../functions/shared/pins/targets.ts';
import { annotationsOf, effective } from '../../../functions/shared/settings/effective.ts';
import { inputError, labelOf } from '../files/input-error.ts';
import { collect, IncompleteObject, type Manifests } from '../files/manifests.ts';
import { at, type Path } from '../files/parsed.ts';
import { chartOf } from './charts.ts';
import { documentsOf, type Needs } from './documents.ts';
import { overlaysOf, type Overlay } from './overlays.ts';
import { textAt, typeOf, under, type Subject } from './places/place.ts';
import { findImages, isIndirect } from './places/places.ts';
import { siteMaker, type Page } from './site-maker.ts';
import type { Site } from './site.ts';

export interface Rules extends Omit<Needs, 'imageFields'> {
  config: Config;
  /** From the command's flags, besides what the settings name. */
  names: Names;
  /** The Namespaces among the files, by name. */
  namespaces: Map<string, KubeObject>;
  /** For objects that name none. */
  namespace?: string;
}

export interface Inspection extends Manifests {
  sites: Site[];
  overlays: Overlay[];
}

/** The same bare tag elsewhere in an object gets the digest that the user has given it. */
function shareDigests(sites: Site[]): void {
  const pinned = referencesIn(
    sites.flatMap(({ state, image }) => (state === 'pinned' ? image : [])),
  );
  if (pinned.length === 0) return;
  for (const site of sites) {
    const [own] = site.state === 'unpinned' ? referencesIn([site.image]) : [];
    site.held = own && pinned.find((one) => one.tag && tagKey(one) === tagKey(own))?.digest;
  }
}

/** A document with what its settings say. `problem` is about a setting that is invalid. */
export function subjectOf(
  value: unknown,
  object: KubeObject | undefined,
  file: string,
  { config, names, namespaces }: Rules,
): Subject & { isOff: boolean; problem?: string } {
  const own = object && effective('pin-images', [annotationsOf(object, 'object')]);
  const settings =
    object && pinSettings(object, namespaces.get(object.metadata.namespace ?? ''), config);
  const { env = [], args = [] } = settings?.names ?? {};
  return {
    value,
    file,
    type: typeOf(object ?? value),
    imageFields: config.imageFields ?? [],
    names: { env: [...env, ...names.env], args: [...args, ...names.args] },
    isOff: own?.source !== undefined && !own.invalid && own.value === 'disabled',
    problem: settings?.invalid[0]?.message,
  };
}

/** Finds the images in one file. Throws a `UsageError` with file, line and cause. */
export function inspect(
  text: string,
  file: string,
  rules: Rules,
  patch?: { target: unknown },
): Inspection {
  const result: Inspection = { objects: [], skipped: [], sites: [], overlays: [] };
  const siteOf = siteMaker(text, file, rules.edits);
  const chart = chartOf(file);

  function sitesOf(page: Page, root: Path, object?: KubeObject): void {
    const value = at(page.value, root);
    const subject = { ...subjectOf(value, object, file, rules), chart, target: patch?.target };
    const ref = object
      ? refOf(object)
      : { kind: textAt(value, 'kind') ?? 'File', namespace: '', name: basename(labelOf(file)) };
    const sites = under(root, findImages(subject)).map((found) => siteOf(found, page, ref));
    for (const site of sites) {
      if (subject.isOff) site.state = 'ignored';
      if (isIndirect(subject)) site.isIndirect = true;
    }
    // `scan` reports it as a finding. `pin` would pass over the variables that it was meant to name.
    if (subject.problem && sites.length > 0 && !subject.isOff && !rules.isNeeded)
      throw inputError(file, page.lineOf(root), subject.problem);
    shareDigests(sites);
    result.sites.push(...sites);
    result.overlays.push(...overlaysOf(subject, sites));
  }

  /** A patch or a test's assertion is a part of an object. `scan` must refuse a wrong field that it would judge. */
  function objectsIn(page: Page): Manifests['objects'] {
    const before = result.objects.length;
    try {
      if (chart && !typeOf(page.value)) result.skipped.push(`${labelOf(file)}:${page.lineOf([])}`);
      else collect(page, file, rules.namespace ?? 'default', result);
      return result.objects.slice(before);
    } catch (error) {
      if (!(error instanceof IncompleteObject)) throw error;
      if (rules.isNeeded && error.isNamed && !patch) throw error;
      if (!patch) result.skipped.push(`${labelOf(file)}:${page.lineOf([])}`);
      return [];
    }
  }

  for (const page of documentsOf(text, file, { ...rules, imageFields: rules.config.imageFields })) {
    const objects = objectsIn(page);
    for (const { object, path } of objects) sitesOf(page, path, object);
    if (objects.length === 0) sitesOf(page, []);
  }
  return result;
}
