import { settings, type SettingKey, type Settings } from '../../../events/settings.ts';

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

/** Whether it is the choice that keeps a disk safest. No duration is. */
export function isSafestChoice<Key extends SettingKey>(
  key: Key,
  text: string | undefined,
): boolean {
  return text !== undefined && (tests[key]?.(valueOfSetting(key, text)) ?? false);
}
