import type { Config } from '../../../../events/config/config.ts';
import { settingPrefix } from '../../../../events/names.ts';
import { isSettingKey, settings, type SettingKey } from '../../../../events/settings.ts';
import type { Claim, KubeObject } from '../../kubernetes/objects.ts';
import { annotationsOf, effective, hasSettings, type Effective } from '../../settings/effective.ts';
import { isSafestChoice, valueOfSetting } from '../../settings/safety.ts';
import { isKeepingLabel } from '../declarations.ts';
import type { ClaimFacts } from '../facts.ts';
import { termKeys } from '../terms.ts';
import type { VolumeRecord } from './record.ts';

// A volume's terms show only the setting that counted. So it also saves what its set and its namespace
// said for safety, which a restore must not lose with them.

/** By setting: what is saved of it, if it makes a disk safer. */
const saving: { [Key in SettingKey]?: (said: Effective<Key>) => string | false | undefined } = {
  'protect-claims': ({ value }) => value === 'enabled' && value,
  'protect-objects': ({ value }) => value === 'enabled' && value,
  keep: ({ value }) => value === 'enabled' && value,
  'undo-window': ({ text, invalid }) => !invalid && text,
  grace: ({ text, invalid }) => !invalid && text,
  paused: ({ value }) => value === 'enabled' && value,
  // `enabled` could outrank a default that guards.
  'reconcile-claims': ({ value }) => value !== 'disabled' && 'guarded',
  // Such a value keeps a wider default from counting.
  'collect-claims': ({ value }) => !value.includes('when-unused') && (value.join() || 'disabled'),
  // So does any of these, but an old one must not tear a namespace down.
  teardown: () => 'disabled',
};

/** Those that can neither be weaker than what is saved, nor be meant for a short while. */
const lastingKeys = [
  'protect-claims',
  'protect-objects',
  'keep',
  'collect-claims',
  'reconcile-claims',
  'teardown',
] as const;
const namespaceKeys = [
  ...termKeys,
  'protect-objects',
  'collect-claims',
  'reconcile-claims',
  'teardown',
  'grace',
  'paused',
] as const;

function asSafeguard<Key extends SettingKey>(said: Effective<Key>): [string, string][] {
  const text = said.source && saving[said.key]?.(said);
  return text ? [[said.key, text]] : [];
}

function safeguardsOn(
  object: KubeObject,
  keys: readonly SettingKey[],
): Record<string, string> | undefined {
  const sources = hasSettings(object) ? [annotationsOf(object, 'object')] : [];
  const said = keys.flatMap((key) => asSafeguard(effective(key, sources)));
  return said.length > 0 ? Object.fromEntries(said) : undefined;
}

/** Once its claim is gone, a volume only gains safeguards: the namespace may be a new one of that name. */
export function withNewSafeguards(
  namespace: KubeObject | undefined,
  record: VolumeRecord,
): VolumeRecord {
  const said = namespace && safeguardsOn(namespace, lastingKeys);
  if (!said) return record;
  const { safeguards } = record;
  return {
    ...record,
    safeguards: { ...safeguards, namespace: { ...safeguards?.namespace, ...said } },
  };
}

/** What is `earlier` on the volume stands for a set that is gone. */
export function safeguardsOf(
  { membership, namespace }: ClaimFacts,
  earlier?: VolumeRecord['safeguards'],
): VolumeRecord['safeguards'] {
  const safeguards = {
    set: membership ? safeguardsOn(membership.set, termKeys) : earlier?.set,
    namespace: namespace && safeguardsOn(namespace, namespaceKeys),
  };
  return (safeguards.set ?? safeguards.namespace) ? safeguards : undefined;
}

function isSafeguard(key: string, text: string, record: VolumeRecord, config: Config): boolean {
  if (!key.startsWith(settingPrefix)) return isKeepingLabel(key, text, config);
  const name = key.slice(settingPrefix.length);
  if (name !== 'undo-window' && name !== 'grace')
    return isSettingKey(name) && isSafestChoice(name, text);
  const old = record.claim.annotations[key];
  const usual = name === 'grace' ? settings.grace.default : record.undoWindow;
  return valueOfSetting(name, text) >= (old === undefined ? usual : valueOfSetting(name, old));
}

/** The claim to make, with whatever keeps the disk of the `living` one safe, whose place it takes. */
export function claimInPlaceOf(
  living: Claim | undefined,
  record: VolumeRecord,
  config: Config,
): VolumeRecord['claim'] {
  const { claim } = record;
  const merged = (field: 'labels' | 'annotations'): Record<string, string> => ({
    ...claim[field],
    ...Object.fromEntries(
      Object.entries(living?.metadata[field] ?? {}).filter(([key, text]) =>
        isSafeguard(key, text, record, config),
      ),
    ),
  });
  return { ...claim, labels: merged('labels'), annotations: merged('annotations') };
}
