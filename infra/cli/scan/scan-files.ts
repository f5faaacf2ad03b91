import pMap from 'p-map';
import type { FindingRaised } from '../../../events/bus.ts';
import { hasPodSpec } from '../../../functions/admit/index.ts';
import { checkSettings, settingsReadOn } from '../../../functions/shared/chores/check-settings.ts';
import { counted } from '../../../functions/shared/chores/words.ts';
import { messageOf } from '../../../functions/shared/kubernetes/errors.ts';
import { describe, type KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import { findingEntry } from '../../../functions/shared/runtime/outcomes.ts';
import { isWorkload } from '../../../functions/shared/workloads/workload.ts';
import { missingChores } from '../../../functions/sweep/index.ts';
import { configFrom } from '../config.ts';
import { resolverFor } from '../connect.ts';
import { UsageError } from '../errors.ts';
import { inputError, labelOf } from '../files/input-error.ts';
import type { Located } from '../files/manifests.ts';
import { accountLines, accountOf, type Account } from '../repository/coverage.ts';
import { readRepository } from '../repository/repository.ts';
import type { Site } from '../repository/site.ts';
import { slowProgress } from '../terminal.ts';
import { dropPlaceholders, imageFindings, isJudged } from './file-images.ts';
import { fileInventory, keep, mayBeRead } from './file-inventory.ts';
import { unseenIn } from './gaps.ts';
import { createStore, type ObjectStore } from './object-store.ts';
import { pricesNote, type ScanResult } from './result.ts';
import type { SurveyFlags } from './scan-cluster.ts';
import { merged, survey, type Survey } from './survey.ts';
import type { Surveyor } from './surveyor.ts';

/** Where an object stands in the files. */
interface Place {
  file: string;
  line: number;
  /** Only a workload has these. Its images are judged by the survey. */
  sites?: Site[];
}

/** The overlays of one application hold the same object several times. Each version is in a layer, and is judged. */
interface Layer {
  store: ObjectStore;
  places: Map<string, Place>;
}

function addTo(layers: Layer[], { object, file, line }: Located): void {
  // A copy, for a slice of the file's text would keep all of it in memory.
  const id = structuredClone(describe(object));
  let layer = layers.find(({ places }) => !places.has(id));
  if (!layer) {
    const places = new Map<string, Place>();
    const prepare = (one: KubeObject): void => {
      dropPlaceholders(one, places.get(describe(one))?.sites);
    };
    const store = createStore({ prepare });
    layers.push((layer = { store, places }));
  }
  layer.places.set(id, { file, line, sites: hasPodSpec(object) ? [] : undefined });
  keep(object, layer.store);
}

/** Gives each workload its images, and returns those that are outside workloads. */
function shareOut(sites: Site[], layers: Layer[]): Site[] {
  return sites.filter((site) => {
    const id = describe(site.object);
    const places = layers.flatMap(({ places }) => places.get(id) ?? []);
    const own = places.filter((place) => place.sites && place.file === site.file);
    for (const place of own) place.sites = place.sites?.concat(site);
    return own.length === 0 && isJudged(site);
  });
}

function locate(finding: FindingRaised, place: Place): FindingRaised {
  const { file, sites = [] } = place;
  const state = { UnpinnedImage: 'unpinned', InvalidImage: 'invalid' }[finding.reason];
  const site = sites.find(
    (one) => one.state === state && (state === 'unpinned' || finding.message.includes(one.label)),
  );
  const { line } = site ?? place;
  const details = { ...finding.details, file: labelOf(file), line };
  if (finding.reason === 'OrphanedClaim') {
    const message = `${finding.message} Only the files were searched for its users.`;
    return { ...finding, details, message };
  }
  const isPinnable = finding.reason === 'UnpinnedImage' && file !== '-';
  const fix = isPinnable ? ['kubetender', 'pin', '-f', file, '--write'] : finding.fix;
  return { ...finding, details, fix };
}

/** For a malformed field that validation does not know of. */
function blameAmong(places: Map<string, Place>): Surveyor['blame'] {
  return (key, cause) => {
    const place = places.get(describe(key));
    const problem = `cannot judge ${describe(key)}, as an object is not shaped as Kubernetes requires: ${messageOf(cause)}`;
    return place ? inputError(place.file, place.line, problem) : new UsageError(problem, { cause });
  };
}

async function surveyLayer(
  layer: Layer,
  base: Layer | undefined,
  surveyor: Pick<Surveyor, 'config' | 'images'>,
  only: string | undefined,
): Promise<Survey & Pick<ScanResult, 'unseen'>> {
  const { store, places } = layer;
  const inventory = fileInventory(store, base?.store);
  const part = await survey(
    { ...surveyor, name: 'files', inventory, blame: blameAmong(places) },
    { only, tell: slowProgress() },
  );
  const findings = part.findings.flatMap((finding) => {
    const place = places.get(describe(finding.object));
    if (place) return locate(finding, place);
    return base ? [] : finding;
  });
  // Files do not say which cluster a command would have to be aimed at.
  const storage = base ? [] : part.storage.map((entry) => ({ ...entry, fix: undefined }));
  return { ...part, findings, storage, unseen: unseenIn(inventory) };
}

export async function scanFiles(
  paths: string[],
  flags: Omit<SurveyFlags, 'context'> & { exclude?: string[] },
): Promise<ScanResult & Account> {
  const config = await configFrom(flags);
  const layers: Layer[] = [];
  const strays: FindingRaised[] = [];
  const seen = { users: 0, elsewhere: 0 };
  const repository = await readRepository(paths, {
    config,
    names: { env: [], args: [] },
    exclude: flags.exclude,
    isNeeded: mayBeRead,
    namespace: flags.namespace,
    onObject(located) {
      const { object } = located;
      if (isWorkload(object) || object.kind === 'Pod') seen.users++;
      if ((object.metadata.namespace ?? flags.namespace) !== flags.namespace) seen.elsewhere++;
      addTo(layers, located);
      // The survey comes only to the kinds that some chore reads.
      if (settingsReadOn(object.kind).length > 0) return;
      for (const finding of checkSettings(object, missingChores(config)))
        strays.push(locate(findingEntry({ name: 'files', config }, 'scan', finding), located));
    },
  });
  const skipped = repository.otherDocuments;
  const others = shareOut(repository.sites, layers).filter(({ object }) =>
    [flags.namespace ?? object.namespace, ''].includes(object.namespace),
  );
  const images = flags.resolve ? resolverFor(config) : undefined;
  const parts = await pMap(
    layers,
    (layer, index) =>
      surveyLayer(layer, index > 0 ? layers[0] : undefined, { config, images }, flags.namespace),
    { concurrency: 1 },
  );
  const result: ScanResult = {
    ...merged(parts),
    source: paths.map(labelOf).join(', '),
    clusters: [],
    unprotected: [],
    prices: pricesNote(config),
    unseen: parts.find(({ unseen }) => unseen.length > 0)?.unseen ?? [],
    notes: [],
  };
  result.findings = result.findings.concat(strays, await imageFindings(others, config, images));

  if (seen.users === 0 && result.findings.some(({ reason }) => reason === 'OrphanedClaim')) {
    result.findings = result.findings.filter(({ reason }) => reason !== 'OrphanedClaim');
    result.storage = result.storage.filter(({ object }) => object.kind !== 'PersistentVolumeClaim');
    result.unseen.push({ resource: 'pods', namespaces: [], effect: 'no claim is called orphaned' });
  }
  if (flags.namespace && seen.elsewhere > 0)
    result.notes.push(`Left out ${counted(seen.elsewhere, 'object')} of other namespaces.`);
  if (skipped.length > 0) {
    const some = skipped.slice(0, 5).join(', ') + (skipped.length > 5 ? ', …' : '');
    result.notes.push(
      `Skipped ${counted(skipped.length, 'document')} without a named Kubernetes object: ${some}`,
    );
  }
  const account = accountOf(repository);
  return { ...result, ...account, notes: result.notes.concat(accountLines(account)) };
}
