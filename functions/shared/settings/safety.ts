import { isDeepStrictEqual } from 'node:util';
import { settings, type SettingKey, type Settings } from '../../../events/settings.ts';
import type { Effective } from './effective.ts';

/** The choices that keep a disk safest. No duration is one. */
export const safestChoices: Partial<Record<SettingKey, string>> = {
  'protect-claims': 'enabled',
  keep: 'enabled',
  paused: 'enabled',
  'reconcile-claims': 'guarded',
  'collect-claims': 'disabled',
  teardown: 'disabled',
};

/** What a setting's text means, however it is spelt. */
export function valueOfSetting<Key extends SettingKey>(key: Key, text: string): Settings[Key] {
  return settings[key].parse(text) ?? settings[key].inert;
}

function isSafest(key: SettingKey, value: unknown): boolean {
  const safest = safestChoices[key];
  return safest !== undefined && isDeepStrictEqual(value, valueOfSetting(key, safest));
}

export function isSafestChoice(key: SettingKey, text: string | undefined): boolean {
  return text !== undefined && isSafest(key, valueOfSetting(key, text));
}

/** Whether a setting could cost a disk in the `one` place, and not in the `other`. A time that cannot be read never ends. */
export function isLessSafe<Key extends SettingKey>(
  one: Effective<Key>,
  other: Effective<Key>,
): boolean {
  const [mine, theirs]: unknown[] = [one.value, other.value];
  if (typeof mine === 'number') return !one.invalid && (other.invalid || mine < Number(theirs));
  if (Array.isArray(mine) && Array.isArray(theirs))
    return !theirs.includes('when-unused') && mine.some((trigger) => !theirs.includes(trigger));
  return isSafest(one.key, theirs) && !isSafest(one.key, mine);
}
