import { is, type KubeObject, type StatefulSet } from '../shared/kubernetes/objects.ts';
import { bytesOf, sizeText } from '../shared/storage/cost.ts';

/** By the name of a claim template, the storage that it asks for. */
export type Sizes = Map<string, string>;

const binaryUnits = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi'];
const decimalUnits = ['', 'k', 'M', 'G', 'T', 'P'];

const isPossible = (bytes: bigint): boolean => bytes > 0n && bytes <= 2n ** 53n;

/** A size with its unit, spelt as the API server will store it: `1.5Ti` is `1536Gi`. */
export function parseSize(text: string): string | undefined {
  const match = /^(\d{1,9})(?:\.(\d{1,3}))?([KMGTP]i|[kMGTP])$/.exec(text);
  if (!match) return undefined;
  const [, whole = '', fraction = '', unit = ''] = match;
  const [units, base] = unit.endsWith('i') ? [binaryUnits, 1024n] : [decimalUnits, 1000n];
  const scaled = BigInt(whole + fraction) * base ** BigInt(units.indexOf(unit));
  const divisor = 10n ** BigInt(fraction.length);
  const bytes = scaled / divisor;
  const power = units.findLastIndex((_, index) => bytes % base ** BigInt(index) === 0n);
  const isWhole = scaled % divisor === 0n && power > 0;
  return isWhole && isPossible(bytes)
    ? [bytes / base ** BigInt(power), units[power]].join('')
    : undefined;
}

export function sizesOf(workload: KubeObject): Sizes {
  const templates = is('StatefulSet', workload) ? workload.spec?.volumeClaimTemplates : [];
  return new Map(
    (templates ?? []).map(({ metadata, spec }) => [
      metadata?.name ?? '',
      // A manifest may give a number of bytes.
      [spec?.resources?.requests?.storage].join(),
    ]),
  );
}

/** Those of the sizes that a template of the workload has another value for. */
export function differingSizes(workload: KubeObject, sizes: Sizes): Sizes {
  const own = sizesOf(workload);
  return new Map(
    [...sizes].filter(([name, size]) => own.has(name) && bytesOf(own.get(name)) !== bytesOf(size)),
  );
}

export function setSizes(draft: StatefulSet, sizes: Sizes): void {
  const due = differingSizes(draft, sizes);
  for (const { metadata, spec } of draft.spec?.volumeClaimTemplates ?? []) {
    const storage = due.get(metadata?.name ?? '');
    if (storage && spec?.resources?.requests) spec.resources.requests.storage = storage;
  }
}

/** As the command takes them: `data=200Gi`. */
export function sizeWords(sizes: Sizes): string[] {
  return [...sizes].map(([name, size]) => `${name}=${sizeText(size)}`).sort();
}
