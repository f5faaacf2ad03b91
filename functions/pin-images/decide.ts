import {
  earliest,
  type Action,
  type Context,
  type Decision,
  type Finding,
} from '../shared/chores/chore.ts';
import { annotateCommand, distinct } from '../shared/chores/findings.ts';
import { controllerOf, describe, refOf } from '../shared/kubernetes/objects.ts';
import { shortened, tagsIn, unpinned } from '../shared/pins/findings.ts';
import { edit } from '../shared/kubernetes/writes.ts';
import { hindranceTo, revertsAllowed } from '../shared/rollouts/harm.ts';
import { releaseFields } from '../shared/rollouts/ownership.ts';
import { restartsOnChange } from '../shared/rollouts/progress.ts';
import { lookAgain, rolloutSlot, slotRelease } from '../shared/rollouts/slots.ts';
import { managerOf } from '../shared/workloads/managers.ts';
import { replicasOf, type Workload } from '../shared/workloads/workload.ts';
import { applyChanges, type Change } from './changes.ts';
import * as report from './findings.ts';
import { nextMemory } from './memory.ts';
import { whereToPin } from '../shared/pins/operators.ts';
import { freeStuckPods } from './stuck-pods.ts';
import { planOf, type Plan } from './plan.ts';
import type { Subject, View } from './read.ts';
import { isOpen } from '../shared/pins/targets.ts';

type Step = Partial<Pick<Decision, 'actions' | 'findings' | 'againAt'>>;

function pinAction(workload: Workload, { record, targets }: Subject, changes: Change[]): Action[] {
  const write = edit(workload, (draft) => {
    // A workload that was made again starts at generation 1, but the record must never go back.
    const next = Math.max(workload.metadata.generation ?? 0, (record?.generation ?? 0) + 1);
    const generation = changes.length > 0 ? next : record?.generation;
    applyChanges(draft, { version: 1, pins: {}, ...record, generation }, targets, changes);
  });
  if (!write) return [];
  if (changes.length === 0) {
    const message = `Updated the record of pins on ${describe(workload)}.`;
    return [{ reason: 'PinsRecorded', message, write, quiet: true }];
  }
  const values = [...new Set(changes.map(({ value }) => value))].join(', ');
  return [{ reason: 'ImagesPinned', message: `Pinned ${describe(workload)} to ${values}.`, write }];
}

/** A pin never stops a pod that would have started without it, so this does not wait for health. */
function rescue(workload: Workload, subject: Subject, plan: Plan, { config }: Context): Action[] {
  if (managerOf(workload)) return [];
  const { rescues } = plan;
  if (rescues.length === 0) return freeStuckPods(subject.pods, subject.images);
  if (hindranceTo(workload, { ...subject, cannotStart: true })) return [];
  const lost = [...new Set(rescues.map(({ target }) => target.field.value))].join(', ');
  return pinAction(workload, subject, rescues).map((action) => ({
    ...action,
    message: `${action.message} The registry has lost ${shortened(lost)}.`,
    slot: rolloutSlot('pin-images', workload, config),
    findings: plan.findings.filter(({ reason }) => reason === 'PinnedDigestMissing'),
  }));
}

function restartWarning(workload: Workload): string {
  if (!restartsOnChange(workload)) return '';
  return workload.kind !== 'DaemonSet' && replicasOf(workload) === 1
    ? ' Pinning restarts its only pod, which can mean downtime: choose the moment.'
    : ' Pinning restarts its pods, in one rollout.';
}

/** Why the chore never patches this object, whatever state it is in. */
function reportOnly(subject: Subject, { survey, config }: Context): Finding[] | undefined {
  const { object, settings, targets, unreadable } = subject;
  const open = targets.filter(isOpen);
  const manager = managerOf(object);
  const say = (rest: string, fix?: string[]): Finding[] => unpinned(object, open, rest, fix);

  if (manager?.type === 'gitops') {
    const rest = `. ${manager.name} manages it, so it is never patched: pin it at admission, or in Git with "kubetender pin".`;
    return say(rest);
  }
  const owner = controllerOf(object);
  const field = owner && whereToPin(owner, config.imageFields);
  if (manager)
    return say(`. It belongs to ${manager.name}, so pin it there${field ? `, in ${field}` : ''}.`);
  if (object.kind === 'Pod' || object.kind === 'Job') {
    return say(
      `. A ${object.kind} can be pinned only as it is created: pin its manifest with "kubetender pin", and create it again.`,
    );
  }
  if (settings.mode === 'disabled') {
    const fix = annotateCommand(refOf(object), 'pin-images', 'hold');
    return say(`, so its pods can come to run different builds.${restartWarning(object)}`, fix);
  }
  if (settings.mode === 'on-admission')
    return say('. It is pinned when its template next changes.');
  if (!settings.isPaused && settings.invalid.length + unreadable.length === 0) return undefined;
  return survey
    ? say(`, and is left alone ${settings.isPaused ? 'while paused' : 'for now'}.`)
    : [];
}

function pin(
  workload: Workload,
  subject: Subject,
  plan: Plan,
  reverts: number,
  context: Context,
): Step {
  const open = subject.targets.filter(isOpen);
  if (reverts >= revertsAllowed && open.length > 0) {
    return { findings: [report.reverted(workload, open)] };
  }
  const { changes } = plan;
  const pending = context.survey ? unpinned(workload, open, ', and is due to be pinned.') : [];
  if (changes.length === 0) return { actions: pinAction(workload, subject, []), findings: pending };

  // An object from a file has no rollout to wait for.
  const hindrance = workload.metadata.uid ? hindranceTo(workload, subject) : undefined;
  if (!hindrance) {
    const slot = rolloutSlot('pin-images', workload, context.config);
    const mended = plan.findings.filter(({ reason }) => reason === 'DigestSkew');
    const actions = pinAction(workload, subject, changes);
    return {
      actions: actions.map((one) => ({ ...one, slot, findings: mended })),
      findings: pending,
    };
  }
  const moved = tagsIn(changes.map(({ target }) => target));
  const waiting =
    open.length > 0
      ? unpinned(workload, open, `. Pinning waits, because ${hindrance.why}.`)
      : [report.followHeld(workload, moved, hindrance.why)];
  // Every deploy passes through here, so a wait that ends by itself is no warning.
  const severity = hindrance.passes && !context.survey ? { severity: 'info' as const } : {};
  return {
    findings: [
      ...waiting.map((one) => ({ ...one, ...severity })),
      ...[hindrance.finding ?? []].flat(),
    ],
    againAt: lookAgain(workload, context.now),
  };
}

export function decide({ key, subject }: View, context: Context): Decision {
  if (!subject) {
    return {
      actions: [],
      findings: [],
      memory: null,
      release: slotRelease('pin-images', key, undefined),
    };
  }
  const { object, settings, record, targets, unreadable } = subject;
  const { survey = false, now } = context;
  const workload = object.kind === 'Pod' ? undefined : object;
  const isOn = settings.mode !== 'disabled';
  const mayWrite = !settings.isPaused && settings.invalid.length + unreadable.length === 0;

  const reports = reportOnly(subject, context);
  const memory = reports
    ? undefined
    : nextMemory(subject.memory, object, record, targets, subject.rolledBack);
  const plan = planOf(subject, memory?.rejected ?? [], now);
  const usual: Step =
    reports || !workload
      ? { findings: reports }
      : pin(workload, subject, plan, memory?.reverts ?? 0, context);
  const rescues = workload && isOn && mayWrite ? rescue(workload, subject, plan, context) : [];
  const step: Step = rescues.length > 0 ? { actions: rescues } : usual;
  // Until this is done, a deploy would fail. So it comes first, and also after opting out.
  const handBack = workload && record && mayWrite ? releaseFields(workload) : undefined;
  const actions = handBack ? [handBack] : (step.actions ?? []);

  const undone = targets.filter(({ standing }) => standing === 'undone');
  const findings = [
    ...settings.invalid,
    ...(isOn || survey ? unreadable : []),
    ...subject.invalid.map((one) => report.invalidImage(object, one)),
    ...report.admissionNotEnabled(subject),
    ...unpinned(object, undone, ', as a rollback left it. It is pinned again with its next tag.'),
    ...(survey ? report.imageVariables(subject) : []),
    ...plan.findings,
    ...(step.findings ?? []),
  ];
  const mayHoldSlot = record?.generation !== undefined;
  return {
    actions,
    findings: distinct(findings),
    againAt: earliest([
      step.againAt,
      reports ? undefined : plan.retryAt,
      workload && mayHoldSlot ? lookAgain(workload, now) : undefined,
    ]),
    release: step.actions?.some(({ slot }) => slot) ? [] : slotRelease('pin-images', key, workload),
    memory: mayWrite ? (memory ?? null) : undefined,
  };
}
