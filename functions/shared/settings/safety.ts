import { settings, type SettingKey, type Settings } from '../../../events/settings.ts';
import type { Effective } from './effective.ts';

const isEnabled = (value: string): boolean => value === 'enabled';

const tests: { [Key in SettingKey]?: (value: Settings[Key]) => boolean } = {
  'protect-claims': isEnabled,
  keep: isEnabled,
  paused: isEnabled,
  'reconcile-claims': (value) => value === 'guarded',
  'collect-claims': (triggers) => triggers.length === 0,
  teardown: ({ when }) => when === 'never',
};

/** What a setting's text means, however it is spelt. */
export function valueOfSetting<Key extends SettingKey>(key: Key, text: string): Settings[Key] {
  return settings[key].parse(text) ?? settings[key].inert;
}

function passes<Key extends SettingKey>(key: Key, value: Settings[Key]): boolean {
  return tests[key]?.(value) ?? false;
}

/** Whether a setting leaves a disk less safe in the `one` place than in the `other`. A time that cannot be read never ends. */
export function isLessSafe<Key extends SettingKey>(
  one: Effective<Key>,
  other: Effective<Key>,
): boolean {
  const [mine, theirs]: unknown[] = [one.value, other.value];
  if (typeof mine === 'number') return !one.invalid && (other.invalid || mine < Number(theirs));
  if (Array.isArray(mine) && Array.isArray(theirs))
    return !theirs.includes('when-unused') && mine.some((trigger) => !theirs.includes(trigger));
  return passes(one.key, other.value) && !passes(one.key, one.value);
}

/** Whether it is the choice that keeps a disk safest. No duration is. */
export function isSafestChoice(key: SettingKey, text: string | undefined): boolean {
  return text !== undefined && passes(key, valueOfSetting(key, text));
}
