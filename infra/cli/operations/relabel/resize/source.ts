import type { Finding } from '../../../../../functions/shared/chores/chore.ts';
import { ignoreForbidden } from '../../../../../functions/shared/kubernetes/errors.ts';
import { isRecord, valueAt } from '../../../../../functions/shared/kubernetes/json.ts';
import {
  describe,
  refOf,
  type StatefulSet,
} from '../../../../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../../../../functions/shared/kubernetes/reader.ts';
import { bytesOf, sizeText } from '../../../../../functions/shared/storage/cost.ts';
import { managerOf } from '../../../../../functions/shared/workloads/managers.ts';
import { differingSizes, sizesOf, type Sizes } from '../../../../../functions/relabel/index.ts';
import { decodeRelease } from '../../helm.ts';

function leavesOf(value: unknown, path: string[] = []): [string, unknown][] {
  if (!isRecord(value)) return [[path.join('.'), value]];
  return Object.entries(value).flatMap(([key, inner]) => leavesOf(inner, [...path, key]));
}

/** A release's values by their `--set` names. Empty if the caller may not read Helm's Secret. */
async function helmValues(
  reader: Reader,
  namespace: string | undefined,
  name: string,
): Promise<[string, unknown][]> {
  const labels = { matchLabels: { owner: 'helm', name, status: 'deployed' } };
  const [secret] =
    (await reader.list('Secret', { namespace, labels }).catch(ignoreForbidden)) ?? [];
  const release = secret && decodeRelease(secret);
  const layers = [valueAt(release, 'chart', 'values'), valueAt(release, 'config')];
  return [...new Map(layers.flatMap((one) => leavesOf(one)))];
}

/** What must change where the set came from, whose next upgrade or sync would fail as immutable. */
export async function sourceFindings(
  reader: Reader,
  before: StatefulSet,
  sizes: Sizes,
): Promise<Finding[]> {
  const { namespace, annotations } = before.metadata;
  const release = annotations?.['meta.helm.sh/release-name'];
  const releaseNamespace = annotations?.['meta.helm.sh/release-namespace'] ?? namespace;
  const values = release ? await helmValues(reader, releaseNamespace, release) : [];
  const syncer = managerOf(before)?.name;
  const old = sizesOf(before);

  return [...differingSizes(before, sizes)].map(([template, size]) => {
    const field = `spec.volumeClaimTemplates[${[...old.keys()].indexOf(template)}].spec.resources.requests.storage`;
    const keys = values
      .filter(([key]) => !/memory|ephemeral/i.test(key))
      .filter(
        ([, value]) => typeof value === 'string' && bytesOf(value) === bytesOf(old.get(template)),
      )
      .map(([key]) => key);
    const value =
      keys.length > 0
        ? `${keys.join(' or ')}, which gives ${field},`
        : `the value that gives ${field}`;
    const where = release
      ? `In the Helm release ${release}, set ${value}`
      : `In its manifest, set ${field}`;
    const next = syncer
      ? `in Git before ${syncer} syncs again`
      : `before the next ${release ? 'upgrade' : 'apply'}`;
    return {
      reason: 'SourceOutdated',
      object: { ...refOf(before), uid: undefined },
      message: `The source of ${describe(before)} must follow. ${where} from ${sizeText(old.get(template) ?? '')} to ${size} ${next}, or that fails.`,
      details: { field, size },
    };
  });
}
