import { installNamespace, isSystemNamespace } from '../../../events/names.ts';
import { ignoreForbidden, messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { is, type Volume } from '../../../functions/shared/kubernetes/objects.ts';
import { entryStore } from '../../../functions/shared/runtime/entries.ts';
import { tuneHeapFor } from '../../../functions/shared/runtime/heap.ts';
import { ledgerLabel, openLedgers } from '../../../functions/shared/runtime/ledger.ts';
import { regionOf } from '../../../functions/shared/storage/cost.ts';
import { isClusterPaused } from '../../../functions/shared/storage/pause.ts';
import { handleOf } from '../../../functions/shared/storage/volume/record.ts';
import { resolverFor, type Connected } from '../connect.ts';
import { Failure } from '../errors.ts';
import { requireNamespace } from '../namespace.ts';
import type { ClusterFlags } from '../options.ts';
import { slowProgress } from '../terminal.ts';
import { aimed, withFixes } from './fixes.ts';
import { allowingForGaps, doubtAbout, unseenIn } from './gaps.ts';
import { largeCluster, liveInventory } from './live-inventory.ts';
import { pricesNote, type ScanResult } from './result.ts';
import type { KnownDisks } from './storage/detached.ts';
import { retainedSnapshots } from './storage/snapshot-contents.ts';
import { unprotectedIn } from './storage/unprotected.ts';
import { survey, type SurveyOptions } from './survey.ts';
import type { Surveyor } from './surveyor.ts';

export interface SurveyFlags extends ClusterFlags {
  resolve?: boolean;
}

export interface ClusterScan extends Pick<SurveyOptions, 'claims' | 'tell'> {
  /** Gathers the cluster's disks, whichever namespace is scanned. */
  disks?: KnownDisks;
}

function noteDisk(volume: Volume, { handles, regions }: KnownDisks): void {
  const [handle, region] = [handleOf(volume), regionOf(volume)];
  if (handle) handles.add(handle.replace(/^aws:.*\//, ''));
  if (region) regions.add(region);
}

const configNotes: Partial<Record<Connected['configSource'], string>> = {
  none: 'kubetender is not installed here. What opts in is acted on when "kubetender sweep" or "kubetender serve" runs.',
  forbidden: `The configuration in the namespace ${installNamespace} may not be read, so the defaults are assumed.`,
};

/** A surveyor for a live cluster. What it comes to know about the cluster as a whole goes to `notes`. */
export async function liveSurveyor(
  target: Connected,
  { namespace, resolve }: SurveyFlags,
  { tell, disks }: ClusterScan = { tell: slowProgress() },
): Promise<Surveyor & { notes: Set<string> }> {
  const { name, config, cluster } = target;
  let read = 0;
  const inventory = liveInventory(cluster, {
    namespace,
    fallback: target.namespace,
    onRead(object) {
      if (++read % 500 === 0) tell(`Read ${read} objects of ${name}`);
      if (read === largeCluster) tuneHeapFor('longScan');
      if (disks && is('PersistentVolume', object)) noteDisk(object, disks);
    },
  });
  const notes = new Set([configNotes[target.configSource] ?? []].flat());
  if (await isClusterPaused(inventory.reader))
    notes.add(`The namespace ${installNamespace} is paused, so no chore changes anything.`);
  if (config.dryRun)
    notes.add('The configuration asks for a dry run, so no chore changes anything.');

  const ledgers = openLedgers({ ...cluster, ...inventory.reader });
  const memoryOf: Surveyor['memoryOf'] = (chore, key) =>
    entryStore(ledgers, chore, key)
      .read()
      .then(
        ({ memory }) => memory,
        (error: unknown) => void notes.add(messageOf(error)),
      );
  const hasLedgers = (
    await inventory.reader.list('ConfigMap', { namespace: installNamespace })
  ).some(({ metadata }) => metadata.labels?.[ledgerLabel]);
  const images = resolve ? resolverFor(config) : undefined;
  return { name, config, inventory, notes, images, memoryOf: hasLedgers ? memoryOf : undefined };
}

export async function scanCluster(
  target: Connected,
  flags: SurveyFlags,
  scan: ClusterScan,
): Promise<ScanResult> {
  const surveyor = await liveSurveyor(target, flags, scan);
  const { inventory, notes } = surveyor;
  const retained = await retainedSnapshots(surveyor, flags.namespace);
  const surveyed = await survey(surveyor, { ...scan, only: flags.namespace });
  const result = { ...surveyed, storage: [...surveyed.storage, ...retained] };

  // An empty report must mean that all is well.
  const where = flags.namespace ?? target.namespace;
  const places = result.namespaces.length > 0 ? result.namespaces : [where];
  const isBlind = ['Deployment', 'StatefulSet', 'PersistentVolumeClaim'].every((kind) =>
    places.every((namespace) => inventory.gaps.get(kind)?.has(namespace)),
  );
  if (isBlind) {
    throw new Failure(
      `You are forbidden to list workloads and claims in ${places.length > 1 ? 'every namespace' : `the namespace ${places.join()}`}. Ask for the role "view", or name another namespace with -n.`,
    );
  }
  if (result.namespaces.length + result.storage.length + result.kept.length === 0)
    await requireNamespace(target.cluster, flags.namespace).catch(ignoreForbidden);
  if (!inventory.gaps.has('PersistentVolume')) scan.disks?.clusters.add(target.name);

  for (const entry of result.storage) {
    const isUnused = entry.state === 'orphaned' || entry.state === 'idle';
    const doubt = isUnused && doubtAbout(entry.namespace, inventory);
    if (doubt) entry.why += `; this is not certain: ${doubt}`;
    entry.fix = aimed(entry.fix, entry.namespace, flags);
  }
  const exposures = result.exposures.filter(({ namespace }) => !isSystemNamespace(namespace));
  return {
    ...result,
    findings: withFixes(allowingForGaps(result.findings, inventory), flags),
    source: `cluster ${target.name}`,
    clusters: [target.name],
    unprotected: unprotectedIn(target.name, exposures).map((one) => ({
      ...one,
      fix: aimed(one.fix, '', flags),
    })),
    prices: pricesNote(target.config),
    unseen: unseenIn(inventory),
    notes: [...notes],
  };
}
