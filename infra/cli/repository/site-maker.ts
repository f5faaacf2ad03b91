import { basename } from 'node:path';
import type { Document } from 'yaml';
import type { ObjectRef } from '../../../events/bus.ts';
import { labelOf } from '../files/input-error.ts';
import { isJson } from '../files/manifests.ts';
import type { Parsed, Path } from '../files/parsed.ts';
import { locate, spanOf, wayTo, type Source } from './edits.ts';
import type { Found } from './places/place.ts';
import { stateOf, type Site } from './site.ts';

export type Page = Parsed & { document?: Document };

/** Turns what was found in a document of one file into a site. */
export type SiteMaker = (found: Found, page: Page, object?: ObjectRef) => Site;

const ignoreComment = /#\s*kubetender: ?ignore\b/;
const encrypted =
  'SOPS has encrypted the file, and any change would break its checksum. Add the digest with "sops edit"';

/** A comment counts for its own line or, if it stands alone, for the next. */
export function ignoredLines(text: string): Set<number> {
  if (!ignoreComment.test(text)) return new Set();
  return new Set(
    text
      .split('\n')
      .flatMap((line, index) =>
        ignoreComment.test(line) ? index + (/^\s*#/.test(line) ? 2 : 1) : [],
      ),
  );
}

/** By line: the ImagePolicy from which Flux's automation writes it, and which part of the image. */
function fluxMarkers(text: string): Map<number, { policy: string; part?: string }> {
  if (!text.includes('$imagepolicy')) return new Map();
  return new Map(
    text.split('\n').flatMap((line, index) => {
      const [, policy, part] =
        /#.*"\$imagepolicy"\s*:\s*"([^":]*:[^":]*)(?::(\w+))?"/.exec(line) ?? [];
      return policy && part !== 'name' ? [[index + 1, { policy, part }] as const] : [];
    }),
  );
}

function leaveToFlux(site: Site, markers: { policy: string; part?: string }[]): void {
  const [{ policy } = { policy: '' }] = markers;
  site.isAutomated = true;
  site.refusal = `Flux's image automation sets it, and a pin would freeze it. Have Flux write the digest: set digestReflectionPolicy on the ImagePolicy, and mark a whole reference with {"$imagepolicy": "${policy}"} or a digest field with {"$imagepolicy": "${policy}:digest"}`;
  if (site.isSeparate && !markers.some(({ part }) => part === 'digest'))
    site.defeat =
      "Flux's image automation replaces the tag, and leaves the digest, so delete the digest";
}

export const lineAt = (text: string, offset: number): number =>
  text.slice(0, offset).split('\n').length;

export function siteMaker(text: string, file: string, withEdits = false): SiteMaker {
  const [ignored, markers, json] = [ignoredLines(text), fluxMarkers(text), isJson(text)];
  const isEncrypted = text.includes('ENC[') && /\bsops"?:/.test(text);
  const hasBlocks = text.includes('|');
  const ref = { kind: 'File', namespace: '', name: basename(labelOf(file)) };

  return (found, page, object = ref) => {
    const { path, parts, spots, unknown, isPlaceholder, ...rest } = found;
    const source: Source | undefined = page.document && {
      document: page.document,
      text,
      base: 0,
      isJson: json,
    };
    function lineOf(to: Path): number {
      const inner = source && hasBlocks ? locate(source, to) : undefined;
      return inner?.source.base
        ? lineAt(text, spanOf(inner.node, inner.source)[0])
        : page.lineOf(to);
    }

    const site: Site = { ...rest, file, line: lineOf(path), object, ...stateOf(found.image) };
    const lines = ignored.size + markers.size > 0 ? [site.line, ...(parts ?? []).map(lineOf)] : [];
    const marks = lines.flatMap((line) => markers.get(line) ?? []);
    if (unknown) Object.assign(site, { state: 'unknown', why: unknown });
    if (isPlaceholder) site.state = 'placeholder';
    if (lines.some((line) => ignored.has(line))) site.state = 'ignored';
    if (marks.length > 0) leaveToFlux(site, marks);
    if (isEncrypted) site.refusal = encrypted;
    if (withEdits && source)
      site.ways = spots.flatMap((spot) => wayTo(spot, source, parts !== undefined) ?? []);
    return site;
  };
}
