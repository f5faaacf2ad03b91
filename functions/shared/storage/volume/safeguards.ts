import type { Config } from '../../../../events/config/config.ts';
import { parseDuration } from '../../../../events/duration.ts';
import {
  isSettingKey,
  settings,
  type SettingKey,
  type Settings,
} from '../../../../events/settings.ts';
import type { KubeObject } from '../../kubernetes/objects.ts';
import { annotationsOf, defaultsFor, effective, hasSettings } from '../../settings/effective.ts';
import type { ClaimFacts } from '../facts.ts';
import type { VolumeRecord } from './record.ts';

// A volume's terms show only the setting that counted. So it also saves what its set and its namespace
// said for safety, which a restore must not lose with them.

const isSafeguard: { [Key in SettingKey]?: (value: Settings[Key]) => boolean } = {
  'protect-claims': (value) => value === 'enabled',
  keep: (value) => value === 'enabled',
  'undo-window': () => true,
  'collect-claims': (value) => value.length === 0,
  teardown: ({ when }) => when === 'never' || when === 'after',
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

/** How long a setting lets a disk be, in milliseconds. One that is no duration has no limit. */
function timeGivenBy(key: string, text: string | undefined): number {
  const unset = key === 'undo-window' ? settings[key].default : Infinity;
  return text === undefined ? unset : (parseDuration(text) ?? Infinity);
}

/** What a namespace that is made again gets back. The record may be old, so a duration counts only if the default is shorter. */
export function safeguardsOfNamespace(records: VolumeRecord[], config: Config): [string, string][] {
  const [latest] = records
    .filter(({ unseen }) => !unseen)
    .sort((one, other) => other.at.localeCompare(one.at));
  const defaults = defaultsFor(latest?.claim.namespace, config);
  return Object.entries(latest?.safeguards?.namespace ?? {}).filter(([key, text]) => {
    const texts = defaults.map((source) => (isSettingKey(key) ? source.textOf(key) : undefined));
    return timeGivenBy(key, text) >= timeGivenBy(key, texts.find(Boolean));
  });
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
