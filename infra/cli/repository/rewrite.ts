import { chmod, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { jsonPatch } from '../../../functions/shared/kubernetes/json-patch.ts';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { Failure } from '../errors.ts';
import { labelOf } from '../files/input-error.ts';
import { parseYaml } from '../files/yaml.ts';
import { edited, type Edit } from './edits.ts';

/** The text with its digests. Throws if one would reach a name or a label. */
export function withDigests(text: string, file: string, edits: Edit[]): string {
  const next = edited(text, edits);
  if (edits.length === 0 || !/[\s[{,]\*\S/.test(text)) return next;

  // An anchor carries its digest to every alias. A label could not hold it.
  const valuesOf = (source: string): unknown[] =>
    [...parseYaml(source, file)].map(({ value }) => value);
  const label = jsonPatch(valuesOf(text), valuesOf(next)).find(({ path }) =>
    /\/(?:labels|matchLabels|selector|nodeSelector)\/[^/]+$|\/name$/.test(path),
  );
  if (!label) return next;
  throw new Failure(
    `${labelOf(file)}: an image shares its anchor with a name or a label, which cannot hold a digest. Write that one out in full.`,
  );
}

/** Replaces a file whole or not at all, through a link and keeping its mode. */
export async function replaceFile(file: string, content: Buffer): Promise<void> {
  const path = await realpath(file);
  const draft = `${path}.kubetender-${process.pid}`;
  try {
    await writeFile(draft, content, { flag: 'wx', mode: 0o600 });
    await chmod(draft, (await stat(path)).mode);
    await rename(draft, path);
  } catch (cause) {
    await rm(draft, { force: true });
    throw new Failure(`Cannot write ${file}: ${messageOf(cause)}`, { cause });
  }
}
