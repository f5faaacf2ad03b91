import type { ObjectRef } from '../../../events/bus.ts';
import { settingPrefix } from '../../../events/names.ts';
import { settings, type SettingKey } from '../../../events/settings.ts';
import { describe, kubectlTarget, refOf, type KubeObject } from '../kubernetes/objects.ts';
import type { Reading } from '../kubernetes/records.ts';
import type { Effective } from '../settings/effective.ts';
import type { Finding } from './chore.ts';

/** The command that gives an object a setting, or removes it if `value` is undefined. */
export function annotateCommand(object: ObjectRef, key: string, value?: string): string[] {
  const change =
    value === undefined
      ? [`${settingPrefix}${key}-`]
      : ['--overwrite', `${settingPrefix}${key}=${value}`];
  return ['kubectl', 'annotate', ...kubectlTarget(object), ...change];
}

/** The same for an object that has the setting already, perhaps as a label. */
export function removalCommand(object: KubeObject, key: string): string[] {
  const isLabel = object.metadata.annotations?.[settingPrefix + key] === undefined;
  return annotateCommand(refOf(object), key).with(1, isLabel ? 'label' : 'annotate');
}

/** The settings that can cost data, each with the value that cannot, if it has one. */
const safeValues: Partial<Record<string, string | null>> = {
  keep: 'enabled',
  paused: 'enabled',
  'protect-claims': 'enabled',
  'protect-objects': 'enabled',
  'collect-claims': 'disabled',
  teardown: 'disabled',
  'reconcile-claims': null,
  'undo-window': null,
  grace: null,
};

export function canCostData(key: string | undefined): boolean {
  return key !== undefined && Object.hasOwn(safeValues, key);
}

/** Whether a suggested command may write this, although nobody has been asked. */
export function isSafeToSet(key: string, value: string): boolean {
  const safe = safeValues[key];
  return safe === undefined || safe === value.replace(/^true$/, 'enabled');
}

/** To remove a setting would let the inherited one act, which may be what it was written against. */
function mending(object: ObjectRef, key: SettingKey): string[] | undefined {
  const safe = safeValues[key];
  return safe === null ? undefined : annotateCommand(object, key, safe);
}

/** An `InvalidSetting` for each of these that could not be read, on the object that carries it. */
export function invalidSettings(effective: Effective<SettingKey>[]): Finding[] {
  const unreadable = effective.filter(({ invalid }) => invalid);
  return unreadable.flatMap(({ key, source, text }) => {
    if (!source?.object) return [];
    const value = JSON.stringify(text?.slice(0, 100));
    return {
      reason: 'InvalidSetting',
      object: source.object,
      message: `${describe(source.object)} has ${settingPrefix}${key}: ${value}, which cannot be read and changes nothing. Accepted: ${settings[key].accepts}.`,
      fix: mending(source.object, key),
    };
  });
}

export function unreadableRecord(object: KubeObject, annotation: string, problem: string): Finding {
  return {
    reason: 'UnreadableRecord',
    object: refOf(object),
    message: `${describe(object)} is left alone: its record ${annotation} ${problem}. Upgrade kubetender, or remove the annotation.`,
  };
}

/** A finding for each of these that cannot be read. They are keyed by where they are kept. */
export function unreadableAmong(
  object: KubeObject,
  readings: Record<string, Reading<unknown>>,
): Finding[] {
  return Object.entries(readings).flatMap(([where, reading]) =>
    reading.state === 'unreadable' ? unreadableRecord(object, where, reading.problem) : [],
  );
}

/** Findings without repeats, which arise when many objects share one cause. */
export function distinct(findings: Finding[]): Finding[] {
  return [...new Map(findings.map((finding) => [identityOf(finding), finding])).values()];
}

export function identityOf({ reason, object, message }: Finding): string {
  return `${reason} ${describe(object)} ${object.uid ?? ''} ${message}`;
}
