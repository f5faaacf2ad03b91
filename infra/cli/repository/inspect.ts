import { basename } from 'node:path';
import { isNode, type Document } from 'yaml';
import type { ObjectRef } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import type { Names } from '../../../functions/shared/pins/fields.ts';
import { pinSettings } from '../../../functions/shared/pins/settings.ts';
import { referencesIn } from '../../../functions/shared/pins/targets.ts';
import { tagKey } from '../../../functions/shared/images/reference.ts';
import { refOf, type KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import { annotationsOf, effective } from '../../../functions/shared/settings/effective.ts';
import { UsageError } from '../errors.ts';
import { inputError, labelOf } from '../files/input-error.ts';
import { collect, isJson, type Manifests } from '../files/manifests.ts';
import { at, type Parsed, type Path } from '../files/parsed.ts';
import { chartOf } from './charts.ts';
import { documentsOf, type Needs } from './documents.ts';
import { locate, wayTo, type Source } from './edits.ts';
import { overlaysOf, type Overlay } from './overlays.ts';
import { textAt, typeOf, type Found, type Subject } from './places/place.ts';
import { findImages, isIndirect } from './places/places.ts';
import { stateOf, type Site } from './site.ts';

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

const ignoreComment = /#\s*kubetender: ?ignore\b/;

/** A comment counts for its own line or, if it stands alone, for the next. */
function ignoredLines(text: string): Set<number> {
  if (!ignoreComment.test(text)) return new Set();
  return new Set(
    text
      .split('\n')
      .flatMap((line, index) =>
        ignoreComment.test(line) ? index + (/^\s*#/.test(line) ? 2 : 1) : [],
      ),
  );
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

/** Finds the images in one file. Throws a `UsageError` with file, line and cause. */
export function inspect(
  text: string,
  file: string,
  rules: Rules,
  patch?: { target: unknown },
): Inspection {
  const result: Inspection = { objects: [], skipped: [], sites: [], overlays: [] };
  const ignored = ignoredLines(text);
  const isEncrypted = text.includes('ENC[') && /\bsops"?:/.test(text);
  const chart = chartOf(file);
  const [json, namespace] = [isJson(text), rules.namespace ?? 'default'];

  function sitesOf(
    parsed: Parsed & { document?: Document },
    root: Path,
    object?: KubeObject,
  ): void {
    const value = at(parsed.value, root);
    const source: Source | undefined = parsed.document && {
      document: parsed.document,
      text,
      base: 0,
      isJson: json,
    };
    function lineOf(path: Path): number {
      const found = source && text.includes('|') && locate(source, [...root, ...path]);
      if (!found || found.source.base === 0 || !isNode(found.node))
        return parsed.lineOf([...root, ...path]);
      return text.slice(0, found.source.base + (found.node.range?.[0] ?? 0)).split('\n').length;
    }

    const own = object && effective('pin-images', [annotationsOf(object, 'object')]);
    const isOff = own?.source !== undefined && !own.invalid && own.value === 'disabled';
    const settings =
      object &&
      pinSettings(object, rules.namespaces.get(object.metadata.namespace ?? ''), rules.config);
    const type = typeOf(object ?? value);
    const subject: Subject = {
      value,
      file,
      type,
      chart,
      target: patch?.target,
      imageFields: rules.config.imageFields ?? [],
      names: {
        env: [...(settings?.names.env ?? []), ...rules.names.env],
        args: [...(settings?.names.args ?? []), ...rules.names.args],
      },
    };
    const ref: ObjectRef = object
      ? refOf(object)
      : { kind: textAt(value, 'kind') ?? 'File', namespace: '', name: basename(labelOf(file)) };

    function siteOf(found: Found): Site {
      const { path, parts, spots, unknown, isPlaceholder, release, ...rest } = found;
      const line = lineOf(path);
      const isIgnored =
        isOff ||
        (ignored.size > 0 && [line, ...(parts ?? []).map(lineOf)].some((one) => ignored.has(one)));
      const site: Site = { ...rest, file, line, object: ref, ...stateOf(found.image) };
      if (unknown) Object.assign(site, { state: 'unknown', why: unknown });
      if (isIgnored || isPlaceholder) site.state = isIgnored ? 'ignored' : 'placeholder';
      if (release)
        site.release = {
          ...release,
          path: release.path && [...root, ...release.path],
          offset: parsed.document?.range?.[0],
        };

      if (isIndirect(type)) site.isIndirect = true;
      if (isEncrypted)
        site.advice =
          'SOPS has encrypted the file, and any change would break its checksum. Add the digest with "sops edit"';
      else if (rules.edits && source)
        site.ways = spots.flatMap(
          (spot) =>
            wayTo({ ...spot, path: [...root, ...spot.path] }, source, parts !== undefined) ?? [],
        );
      return site;
    }

    const sites = findImages(subject).map(siteOf);
    const [setting] = settings?.invalid ?? [];
    // `scan` reports it as a finding. `pin` would pass over the variables that it was meant to name.
    if (setting && sites.length > 0 && !isOff && !rules.isNeeded)
      throw inputError(file, parsed.lineOf(root), setting.message);
    shareDigests(sites);
    result.sites.push(...sites);
    result.overlays.push(...overlaysOf(subject, sites));
  }

  for (const parsed of documentsOf(text, file, {
    ...rules,
    imageFields: rules.config.imageFields,
  })) {
    const before = result.objects.length;
    const isValues = chart !== undefined && !typeOf(parsed.value);
    try {
      if (isValues) result.skipped.push(`${labelOf(file)}:${parsed.lineOf([])}`);
      else collect(parsed, file, namespace, result);
    } catch (error) {
      // A patch is only a part of an object.
      if (!patch || !(error instanceof UsageError)) throw error;
    }
    const objects = result.objects.slice(before);
    for (const { object, path } of objects) sitesOf(parsed, path, object);
    if (objects.length === 0) sitesOf(parsed, []);
  }
  return result;
}
