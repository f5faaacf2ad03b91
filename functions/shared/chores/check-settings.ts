import { closest, distance } from 'fastest-levenshtein';
import { kinds } from '../../../events/kinds.ts';
import { admissionLabel, settingPrefix, statePrefix } from '../../../events/names.ts';
import {
  isSettingKey,
  labelSettings,
  settingKeys,
  settingKinds,
  settings,
  type SettingKey,
} from '../../../events/settings.ts';
import { isRecord, valueAt } from '../kubernetes/json.ts';
import {
  controllerOf,
  describe,
  kubectlTarget,
  refOf,
  type KubeObject,
} from '../kubernetes/objects.ts';
import { annotationsOf, effective } from '../settings/effective.ts';
import type { Finding } from './chore.ts';
import { canCostData, invalidSettings, isSafeToSet, removalCommand } from './findings.ts';

const admissionKey = admissionLabel.slice(settingPrefix.length);
const knownKeys = [...settingKeys, admissionKey];
const verdicts = new Map<string, boolean>();

/** Whether a key has kubetender's prefix, or one that is a slip of the finger away from it. */
function isMeantForUs(key: string): boolean {
  let verdict = verdicts.get(key);
  if (verdict === undefined) {
    const prefix = key.slice(0, key.indexOf('/') + 1).toLowerCase();
    const isNear = distance(prefix, settingPrefix) <= 2 || /^kubetender\W/i.test(key);
    verdict = isNear && !key.startsWith(statePrefix);
    verdicts.set(key, verdict);
  }
  return verdict;
}

/** The setting that a key most likely stands for. */
function guessFor(key: string): string | undefined {
  const name = key.replace(/^.*[/.]/, '').toLowerCase();
  const nearest = closest(name, knownKeys);
  return distance(name, nearest) <= Math.max(2, nearest.length / 3) ? nearest : undefined;
}

type Place = 'annotation' | 'label' | 'template';

/** The command that moves a misplaced key to the setting that it stands for, or else takes it off. */
function fixForMisplaced(
  object: KubeObject,
  where: Place,
  key: string,
  value: string,
): string[] | undefined {
  const guess = guessFor(key);
  const right = guess === admissionKey ? 'label' : 'annotation';
  const command = (place: Place, ...rest: string[]): string[] => [
    'kubectl',
    place === 'label' ? 'label' : 'annotate',
    ...kubectlTarget(refOf(object)),
    ...rest,
  ];
  if (guess && !isSafeToSet(guess, value)) return undefined;
  if (!guess || (right === 'label' && object.kind !== 'Namespace'))
    return where === 'template' ? undefined : command(where, '--', `${key}-`);
  const removal = where === right ? [`${key}-`] : [];
  return command(right, '--overwrite', '--', `${settingPrefix}${guess}=${value}`, ...removal);
}

function misplaced(object: KubeObject, where: Place, key: string, value: string): Finding {
  const guess = guessFor(key);
  const place =
    guess === admissionKey ? 'a label on the namespace' : 'an annotation on the object itself';
  const advice = guess
    ? `Write ${settingPrefix}${guess}, as ${place}.`
    : `The settings are ${settingKeys.join(', ')}.`;
  const what = where === 'template' ? `${key} in its pod template` : `the ${where} ${key}`;
  return {
    reason: 'InvalidSetting',
    object: refOf(object),
    message: `${describe(object)} has ${what}, which kubetender does not read. ${advice}`,
    fix: fixForMisplaced(object, where, key, value),
  };
}

/** The settings that some chore reads on an object of this kind. */
export function settingsReadOn(kind: string): SettingKey[] {
  return settingKeys.filter((key) => isReadOn(kind, key));
}

function isReadOn(kind: string, key: SettingKey): boolean {
  return kind === 'Namespace' || settingKinds[key].some((one) => one === kind);
}

function withoutEffect(object: KubeObject, key: SettingKey): Finding {
  const places = Object.keys(kinds).filter((kind) => isReadOn(kind, key));
  const message = `${describe(object)} has ${settingPrefix}${key}, which has no effect on this kind. It is read on: ${places.join(', ')}.`;
  return {
    reason: 'SettingWithoutEffect',
    object: refOf(object),
    message,
    fix: removalCommand(object, key),
  };
}

/** For each setting that turns a chore on, that chore, if it is not installed. */
export type MissingChores = Partial<Record<SettingKey, string>>;

function checkValue(object: KubeObject, key: SettingKey, missing: MissingChores): Finding[] {
  if (!isReadOn(object.kind, key)) return [withoutEffect(object, key)];
  const setting = effective(key, [annotationsOf(object, 'object')]);
  if (setting.invalid) return invalidSettings([setting]);
  const chore = missing[key];
  if (!chore || JSON.stringify(setting.value) === JSON.stringify(settings[key].default)) return [];
  const message = `${describe(object)} has ${settingPrefix}${key}, but ${chore} is not installed. Add it to "chores" in the configuration.`;
  return [{ reason: 'ChoreNotInstalled', object: refOf(object), message }];
}

function checkAdmission(object: KubeObject, value: string): Finding[] {
  if (['enabled', 'disabled'].includes(value)) return [];
  const ref = refOf(object);
  const message = `${describe(object)} has the label ${admissionLabel}: ${JSON.stringify(value)}, but the webhook selects only the exact value "enabled".`;
  const fix = [
    'kubectl',
    'label',
    ...kubectlTarget(ref),
    '--overwrite',
    `${admissionLabel}=enabled`,
  ];
  return [{ reason: 'InvalidSetting', object: ref, message, fix }];
}

function checkKey(
  object: KubeObject,
  where: 'annotation' | 'label',
  key: string,
  value: string,
  missing: MissingChores,
): Finding[] {
  const name = key.startsWith(settingPrefix) ? key.slice(settingPrefix.length) : '';
  if (isSettingKey(name) && (where === 'annotation' || labelSettings.includes(name)))
    return checkValue(object, name, missing);
  const isAdmission = where === 'label' && key === admissionLabel && object.kind === 'Namespace';
  return isAdmission ? checkAdmission(object, value) : [misplaced(object, where, key, value)];
}

/** Settings that are misspelt, in the wrong place, or never consulted. `isChosen` picks among the keys. */
export function checkSettings(
  object: KubeObject,
  missing: MissingChores,
  isChosen: (key: string) => boolean = () => true,
): Finding[] {
  const { annotations, labels } = object.metadata;
  const template =
    valueAt(object, 'spec', 'template', 'metadata', 'annotations') ??
    valueAt(object, 'spec', 'jobTemplate', 'spec', 'template', 'metadata', 'annotations');
  const ours = (map: unknown): [string, string][] =>
    isRecord(map)
      ? Object.keys(map)
          .filter((key) => isMeantForUs(key) && isChosen(key))
          .map((key) => [key, String(map[key])])
      : [];
  return [
    ...ours(annotations).flatMap(([key, value]) =>
      checkKey(object, 'annotation', key, value, missing),
    ),
    ...ours(labels).flatMap(([key, value]) => checkKey(object, 'label', key, value, missing)),
    ...ours(template).flatMap(([key, value]) =>
      annotations?.[key] === undefined ? misplaced(object, 'template', key, value) : [],
    ),
  ];
}

/** The settings on this object that bear on a disk's safety, and do nothing. What a controller made only repeats its owner's. */
export function settingsWithoutEffect(object: KubeObject, missing: MissingChores = {}): Finding[] {
  if (['Pod', 'Job', 'ReplicaSet'].includes(object.kind) && controllerOf(object)) return [];
  return checkSettings(object, missing, (key) => canCostData(guessFor(key)));
}
