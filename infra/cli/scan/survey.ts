import { setImmediate as nextTurn } from 'node:timers/promises';
import pMap from 'p-map';
import type { FindingRaised } from '../../../events/bus.ts';
import { workloadKinds } from '../../../events/kinds.ts';
import { collectClaims } from '../../../functions/collect-claims/index.ts';
import { protectClaims } from '../../../functions/protect-claims/index.ts';
import { checkSettings } from '../../../functions/shared/chores/check-settings.ts';
import {
  combine,
  nothingDue,
  worksIn,
  type Chore,
  type Decision,
  type Finding,
  type Subject,
} from '../../../functions/shared/chores/chore.ts';
import { identityOf } from '../../../functions/shared/chores/findings.ts';
import { actionEntry, findingEntry } from '../../../functions/shared/runtime/outcomes.ts';
import { quarantinedVolumes } from '../../../functions/shared/storage/volume/record.ts';
import { chores, missingChores } from '../../../functions/sweep/index.ts';
import type { Report } from '../report.ts';
import { isPart, isSurveyed, keysIn } from './keys.ts';
import { operatorPodFindings } from './operator-pods.ts';
import type { ClaimLine, StorageEntry } from './storage/entry.ts';
import { storageIn } from './storage/storage-in.ts';
import type { Exposure } from './storage/unprotected.ts';
import { decisionOn, type Surveyor } from './surveyor.ts';
import { templateSizeFindings } from './template-sizes.ts';

export interface Survey extends Report {
  /** How many objects of each kind were looked at. */
  counts: Record<string, number>;
  /** The namespaces that hold any of them. */
  namespaces: string[];
  storage: StorageEntry[];
  /** As idle, but someone has said that it is to stay. */
  kept: StorageEntry[];
  /** Empty unless `SurveyOptions.claims` asks for them. */
  claims: ClaimLine[];
  exposures: Exposure[];
}

export interface SurveyOptions {
  /** A namespace. */
  only?: string;
  /** Looks at storage alone, and lists the claims that are not wanted, or all. */
  claims?: 'unwanted' | 'all';
  tell: (progress: string) => void;
}

const storageChores: Chore[] = [protectClaims, collectClaims];

/** Where settings are read. */
const settable: Subject[] = [
  ...(['Namespace', ...workloadKinds, 'Pod', 'PersistentVolumeClaim'] as const).map((kind) => ({
    kind,
  })),
  quarantinedVolumes,
];

export function merged(parts: Survey[]): Survey {
  const counts: Survey['counts'] = {};
  for (const [kind, count] of parts.flatMap((part) => Object.entries(part.counts)))
    counts[kind] = (counts[kind] ?? 0) + count;
  return {
    actions: parts.flatMap((part) => part.actions),
    findings: parts.flatMap((part) => part.findings),
    counts,
    namespaces: [...new Set(parts.flatMap((part) => part.namespaces))],
    storage: parts.flatMap((part) => part.storage),
    kept: parts.flatMap((part) => part.kept),
    claims: parts.flatMap((part) => part.claims),
    exposures: parts.flatMap((part) => part.exposures),
  };
}

async function consult(
  chore: Chore,
  namespace: string,
  surveyor: Surveyor,
  now: Date,
): Promise<Decision> {
  const keys = await keysIn(namespace, chore, surveyor.inventory, surveyor.config);
  // Only registries keep a decision waiting for long.
  const concurrency = chore.resolve && surveyor.images ? 16 : 1;
  const decisions = await pMap(keys, (key) => decisionOn(chore, key, surveyor, now), {
    concurrency,
  });
  return combine(decisions.filter((decision) => decision !== undefined));
}

async function surveyNamespace(
  namespace: string,
  surveyor: Surveyor,
  options: SurveyOptions,
  now: Date,
): Promise<Survey> {
  const { config, inventory } = surveyor;
  const origin = { name: surveyor.name, config: { ...config, dryRun: true } };
  const actions: Survey['actions'] = [];
  const findings = new Map<string, FindingRaised>();
  function raise(chore: string, some: Finding[]): void {
    for (const finding of some) {
      const id = identityOf(finding);
      if (!findings.has(id)) findings.set(id, findingEntry(origin, chore, finding));
    }
  }

  const { view, decisions, storage, ...rest } = await storageIn(
    namespace,
    surveyor,
    now,
    options.claims,
  );
  for (const chore of options.claims ? storageChores : chores) {
    if (!namespace || !isSurveyed(chore, config)) continue;
    const verdict = storageChores.includes(chore)
      ? (decisions[chore.name] ?? nothingDue)
      : await consult(chore, namespace, surveyor, now);
    raise(chore.name, verdict.findings);
    const mayAct = config.chores.includes(chore.name) && worksIn(namespace, chore);
    for (const action of verdict.actions) {
      raise(chore.name, action.findings ?? []);
      if (mayAct && !action.quiet) actions.push(actionEntry(origin, chore.name, action));
    }
  }

  const counts: Survey['counts'] = {};
  for (const subject of settable) {
    for (const object of await inventory.subjects(subject, namespace)) {
      if (isPart(object)) continue;
      counts[object.kind] = (counts[object.kind] ?? 0) + 1;
      if (!options.claims) raise('scan', checkSettings(object, missingChores(config)));
    }
  }
  if (!options.claims) {
    raise('pin-images', await operatorPodFindings(surveyor, namespace));
    raise('scan', view ? templateSizeFindings(view) : []);
  }
  const namespaces = Object.keys(counts).length > 0 ? [namespace] : [];
  return {
    actions,
    findings: [...findings.values()],
    counts,
    namespaces,
    ...rest,
    storage: storage.filter(({ isKept }) => !isKept),
    kept: storage.filter(({ isKept }) => isKept),
  };
}

/** Asks every chore about every key, opted in or not. Only the namespace at hand is held in memory. */
export async function survey(surveyor: Surveyor, options: SurveyOptions): Promise<Survey> {
  const { inventory, images } = surveyor;
  const now = new Date();
  const namespaces = inventory.namespaces(settable.slice(1).map(({ kind }) => kind));
  async function take(namespace: string, index: number): Promise<Survey> {
    if (namespace !== (options.only ?? namespace)) return merged([]);
    options.tell(`Checked ${index} namespaces of ${surveyor.name}`);
    // Lets the lists that are under way go on to their next page.
    await nextTurn();
    const part = await surveyNamespace(namespace, surveyor, options, now);
    inventory.forget(namespace);
    return part;
  }
  return merged(await pMap(namespaces, take, { concurrency: images ? 4 : 1 }));
}
