import type { SettingKey, Settings } from '../../../../events/settings.ts';
import type { KubeObject } from '../../kubernetes/objects.ts';
import { annotationsOf, effective, hasSettings } from '../../settings/effective.ts';
import type { ClaimFacts } from '../facts.ts';
import type { VolumeRecord } from './record.ts';

// A volume's terms show only the setting that counted. So it also saves what its set and its namespace
// said for safety, which a restore must not lose with them.

const isSafeguard: { [Key in SettingKey]?: (value: Settings[Key]) => boolean } = {
  'protect-claims': (value) => value === 'enabled',
  keep: (value) => value === 'enabled',
  'undo-window': () => true,
  'collect-claims': (value) => value.length === 0,
  teardown: ({ when }) => when === 'never',
};

const termKeys = ['protect-claims', 'keep', 'undo-window'] as const;

function safeguardsOn(
  object: KubeObject,
  keys: readonly SettingKey[],
): Record<string, string> | undefined {
  const sources = hasSettings(object) ? [annotationsOf(object, 'object')] : [];
  const said = keys.flatMap(<Key extends SettingKey>(key: Key): [string, string][] => {
    const { text, value, invalid } = effective(key, sources);
    return text !== undefined && !invalid && isSafeguard[key]?.(value) ? [[key, text]] : [];
  });
  return said.length > 0 ? Object.fromEntries(said) : undefined;
}

/** What is `earlier` on the volume stands for a set that is gone. */
export function safeguardsOf(
  { membership, namespace }: ClaimFacts,
  earlier?: VolumeRecord['safeguards'],
): VolumeRecord['safeguards'] {
  const safeguards = {
    set: membership ? safeguardsOn(membership.set, termKeys) : earlier?.set,
    namespace: namespace && safeguardsOn(namespace, [...termKeys, 'collect-claims', 'teardown']),
  };
  return (safeguards.set ?? safeguards.namespace) ? safeguards : undefined;
}
