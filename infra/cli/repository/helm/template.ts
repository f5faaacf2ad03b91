import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { at } from '../../files/parsed.ts';
import { foldersIn, isChart } from '../charts.ts';
import type { Rendering } from '../compare.ts';
import { changed, type Change } from '../changes.ts';
import { realOf } from '../overlays.ts';
import { childrenAt, textAt } from '../places/place.ts';
import { onPath, runRenderer, type Scratch } from '../render.ts';
import { contentOf, isSet, subchartsOf, type Layer, type Release } from './release.ts';
import { documentsIn, type Shelf } from './shelf.ts';

/** By real path. */
export type Changes = Map<string, Change[]>;

/** Renders a release as it would be after some changes. One chart takes one call at a time. */
export type Template = (release: Release, changes?: Changes) => Promise<Rendering>;

/** Helm's own default is so old in some builds that charts refuse it. */
const kubernetesVersion = '1.34.0';

/** Helm downloads what a schema refers to. */
const remoteSchema =
  /"\$ref"\s*:\s*"(?!#)|"\$(?:schema|id)"\s*:\s*"(?!https?:\/\/json-schema\.org\/)/;

/** Unpacks a copy's subcharts, so that their schemas can be taken out too. */
async function dropSchemas(copy: string, keepsLocal: boolean): Promise<void> {
  const [schema, folder] = [join(copy, 'values.schema.json'), join(copy, 'charts')];
  if (existsSync(schema) && (!keepsLocal || remoteSchema.test(readFileSync(schema, 'utf8'))))
    rmSync(schema);
  for (const name of existsSync(folder) ? readdirSync(folder) : []) {
    if (!name.endsWith('.tgz')) continue;
    const [file, cwd] = [join(folder, name), join(folder, `${name.slice(0, -4)}.unpacked`)];
    const { extract } = await import('tar');
    mkdirSync(cwd);
    await extract({
      file,
      cwd,
      strip: 1,
      filter: (_, entry) => 'type' in entry && entry.type === 'File',
    });
    rmSync(file);
  }
  for (const subchart of foldersIn(folder)) await dropSchemas(subchart, keepsLocal);
}

/** Does what `helm dependency build` would, with what is here. The chart is rendered without the rest. */
async function copyChart(
  chart: string,
  to: string,
  shelf: Shelf,
  scratch: Scratch,
  above: string[],
): Promise<void> {
  if (above.includes(realOf(chart))) throw new Error('it depends on itself');
  scratch.copy(chart, to);
  const subcharts = await subchartsOf(chart, shelf);
  for (const { name, path } of subcharts) {
    if (!path || !isChart(path) || !/^\w[\w.-]*$/.test(name)) continue;
    const folder = scratch.pathOf(join(to, 'charts'));
    for (const archive of existsSync(folder) ? readdirSync(folder) : [])
      if (archive.replace(/-v?\d.*\.tgz$/, '') === name && archive !== name)
        rmSync(join(folder, archive));
    await copyChart(path, join(to, 'charts', name), shelf, scratch, [...above, realOf(chart)]);
  }
  if (subcharts.every(({ path }) => path)) return;
  const [head] = await shelf.documents(join(chart, 'Chart.yaml'));
  const copy = head?.document.clone();
  const isHere = (one: unknown): boolean =>
    subcharts.some(({ name, path }) => path && name === textAt(one, 'name'));
  copy?.set(
    'dependencies',
    childrenAt(head?.value, 'dependencies')
      .map(([one]) => one)
      .filter(isHere),
  );
  writeFileSync(scratch.pathOf(join(to, 'Chart.yaml')), String(copy));
}

function contentIn(layer: Layer, text: string): unknown {
  // A file goes to Helm as it is written, for Helm reads `no` and `010` as YAML 1.1 does.
  return layer.path.length === 0 ? text : contentOf(layer, documentsIn(text)[layer.index]?.value);
}

function setFlags({ form, under = [] }: Layer, content: unknown): string[] {
  const items =
    form === 'set'
      ? [{ name: under.join('.'), value: content }]
      : childrenAt(content).map(([one]) => one);
  return items.map((item) => {
    const given = at(item, ['value']);
    const text = typeof given === 'string' ? given.trim() : JSON.stringify(given ?? null);
    const value = /^\{.*\}$/.test(text) ? text : text.replace(/(?<!\\),/g, '\\,');
    return `--set${at(item, ['forceString']) === true ? '-string' : ''}=${textAt(item, 'name') ?? ''}=${value}`;
  });
}

function valuesText({ under = [] }: Layer, content: unknown): string {
  const values = under.reduceRight((inner, key) => ({ [key]: inner }), content);
  return typeof values === 'string' ? values : JSON.stringify(values);
}

/** `checksSchemas` is off for a probe, whose values are not meant to be valid. */
export function templateIn(scratch: Scratch, shelf: Shelf, checksSchemas: boolean): Template {
  const copies = new Map<string, Promise<string>>();
  async function prepare(chart: string, copy: string): Promise<string> {
    await copyChart(chart, copy, shelf, scratch, []);
    await dropSchemas(scratch.pathOf(copy), checksSchemas);
    return copy;
  }

  return async ({ chart = '', layers }, changes = new Map()) => {
    const helm = onPath('helm');
    if (!helm) throw new Error('helm is not on the PATH');
    const prepared = copies.get(chart) ?? prepare(chart, `/.charts/${copies.size}`);
    copies.set(chart, prepared);
    const copy = await prepared;
    const args = ['template', 'release', scratch.pathOf(copy), '--kube-version', kubernetesVersion];
    scratch.write(join(copy, 'values.yaml'), '');
    for (const [index, layer] of layers.entries()) {
      const whole = changed(await shelf.text(layer.file), changes.get(layer.file) ?? []);
      const content = contentIn(layer, whole);
      if (isSet(layer)) {
        args.push(...setFlags(layer, content));
        continue;
      }
      const file = layer.inChart ? join(copy, layer.inChart) : `${copy}-values/${index}.yaml`;
      scratch.write(file, layer.inChart ? whole : valuesText(layer, content));
      // Helm splits this flag at commas, as a line of CSV.
      if (!layer.inChart) args.push('--values', `"${scratch.pathOf(file).replaceAll('"', '""')}"`);
    }
    return runRenderer(helm, args, scratch);
  };
}
