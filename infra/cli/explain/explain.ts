import type { ObjectRef } from '../../../events/bus.ts';
import type { Kind } from '../../../events/kinds.ts';
import { isSystemNamespace } from '../../../events/names.ts';
import { checkSettings } from '../../../functions/shared/chores/check-settings.ts';
import { worksIn } from '../../../functions/shared/chores/chore.ts';
import { distinct } from '../../../functions/shared/chores/findings.ts';
import { beingRelabelled } from '../../../functions/shared/chores/journals.ts';
import {
  claimNamespaceOf,
  describe,
  is,
  namespaceOf,
  namespaceRef,
  refOf,
  type KubeObject,
} from '../../../functions/shared/kubernetes/objects.ts';
import { actionEntry, findingEntry } from '../../../functions/shared/runtime/outcomes.ts';
import { managerOf } from '../../../functions/shared/workloads/managers.ts';
import { chores, missingChores } from '../../../functions/sweep/index.ts';
import type { Connected } from '../connect.ts';
import { Failure } from '../errors.ts';
import type { Report } from '../report.ts';
import { withFixes } from '../scan/fixes.ts';
import { allowingForGaps, unseenIn } from '../scan/gaps.ts';
import { isSurveyed, keyFor, subjectsOf } from '../scan/keys.ts';
import { worstFirst, type ScanResult } from '../scan/result.ts';
import { liveSurveyor, type SurveyFlags } from '../scan/scan-cluster.ts';
import { decisionOn, type Surveyor } from '../scan/surveyor.ts';
import { claimStory } from './claims.ts';
import { historyOf, type PastEvent } from './history.ts';
import { settingsOf, settingsOfClaim, type SettingLine } from './settings.ts';

export interface Explanation extends Report, Pick<ScanResult, 'unseen' | 'notes'> {
  object: ObjectRef;
  exists: boolean;
  settings: SettingLine[];
  states: string[];
  /** What is not due yet, and when it will be. */
  later: { chore: string; object: ObjectRef; step: string; at: string }[];
  history: PastEvent[];
}

const claimKinds = ['PersistentVolumeClaim', 'PersistentVolume', 'StatefulSet', 'Namespace'];

/** A volume is looked after from the namespace of its claim. */
function namespaceFor(ref: ObjectRef, object: KubeObject | undefined): string {
  if (!object || !is('PersistentVolume', object)) return namespaceOf(ref);
  return claimNamespaceOf(object) ?? '';
}

/** What the chores would do next, and find, about an object and those related to it. */
async function nextStepsOf(
  object: KubeObject,
  home: string,
  isRelated: (ref: ObjectRef) => boolean,
  surveyor: Surveyor,
  now: Date,
): Promise<Pick<Explanation, 'actions' | 'findings' | 'later'>> {
  const { name, config } = surveyor;
  const origin = { name, config: { ...config, dryRun: true } };
  const next: Awaited<ReturnType<typeof nextStepsOf>> = { actions: [], findings: [], later: [] };
  for (const chore of chores.filter((one) => isSurveyed(one, config))) {
    const isWide = chore.scope === 'namespace';
    const isSubject = subjectsOf(chore).some(({ kind }) => kind === object.kind);
    if (!home || !(isWide ? claimKinds.includes(object.kind) : isSubject)) continue;
    const key = isWide ? namespaceRef(home) : keyFor(chore, object, config);
    const decision = key && (await decisionOn(chore, key, surveyor, now));
    if (!decision) continue;

    const { actions, againAt } = decision;
    const findings = distinct([
      ...decision.findings,
      ...actions.flatMap((one) => one.findings ?? []),
    ]);
    for (const finding of findings.filter((one) => !isWide || isRelated(one.object)))
      next.findings.push(findingEntry(origin, chore.name, finding));
    if (!config.chores.includes(chore.name) || !worksIn(home, chore)) continue;
    for (const action of actions.filter(({ write }) => !isWide || isRelated(refOf(write.object))))
      next.actions.push(actionEntry(origin, chore.name, action));
    if (againAt && !isWide) {
      const at = againAt.toISOString();
      next.later.push({ chore: chore.name, object: refOf(object), step: 'look again at', at });
    }
  }
  for (const finding of checkSettings(object, missingChores(config))) {
    if (!next.findings.some(({ message }) => message === finding.message))
      next.findings.push(findingEntry(origin, 'scan', finding));
  }
  return next;
}

export async function explain(
  ref: ObjectRef & { kind: Kind },
  target: Connected,
  flags: SurveyFlags,
): Promise<Explanation> {
  const now = new Date();
  const object = await target.cluster.get(ref.kind, ref.namespace, ref.name);
  const home = namespaceFor(ref, object);
  const surveyor = await liveSurveyor(target, { ...flags, namespace: home || target.namespace });
  const { config, inventory, notes } = surveyor;
  const namespace = home ? await inventory.reader.get('Namespace', '', home) : undefined;
  const story =
    home && claimKinds.includes(ref.kind) ? await claimStory(ref, home, surveyor, now) : undefined;
  const related = [ref, ...(story?.related ?? [])];
  const history = await historyOf(target.cluster, related);
  const isRelabelled = (home ? await beingRelabelled(inventory.reader, home) : []).some(
    (workload) => describe(workload) === describe(ref),
  );
  if (!object && !story?.states.length && !history?.length && !isRelabelled)
    throw new Failure(`There is no ${describe(ref)}, and no trace of it.`);

  const names = new Set([...related, namespaceRef(home)].map(describe));
  const isRelated = (one: ObjectRef): boolean =>
    ref.kind === 'Namespace' || names.has(describe(one));
  // A quarantined claim is gone, but the chores still have plans for its volume.
  const subject = object ?? {
    apiVersion: 'v1',
    kind: ref.kind,
    metadata: { ...ref, uid: '', resourceVersion: '' },
  };
  const next = await nextStepsOf(subject, home, isRelated, surveyor, now);
  const steps = (story?.steps ?? [])
    .map((step) => ({
      chore: step.step === 'purge' ? ('protect-claims' as const) : ('collect-claims' as const),
      ...step,
    }))
    .filter(({ chore }) => config.chores.includes(chore));

  const manager = object && managerOf(object);
  const states = [
    ...(manager && !story?.facts ? [`It is managed by ${manager.name}.`] : []),
    ...(isRelabelled ? ['It is being relabelled, and every other chore waits for that.'] : []),
    ...(isSystemNamespace(home) ? ['In a kube-* namespace, only protection works.'] : []),
    ...(story?.states ?? []),
  ];
  if (!history) notes.add('Events may not be read, so what happened before is not shown.');
  if (!flags.resolve && next.findings.some(({ reason }) => reason === 'UnpinnedImage'))
    notes.add('No registry was asked. With --resolve, the digests that would be pinned are shown.');

  const settings = story?.facts && settingsOfClaim(story.facts);
  return {
    object: object ? refOf(object) : ref,
    exists: object !== undefined,
    settings: settings ?? (object ? settingsOf(object, namespace, config) : []),
    states,
    actions: next.actions,
    later: [...next.later, ...steps],
    findings: withFixes(worstFirst(allowingForGaps(next.findings, inventory)), flags),
    history: history ?? [],
    unseen: unseenIn(inventory),
    notes: [...notes],
  };
}
