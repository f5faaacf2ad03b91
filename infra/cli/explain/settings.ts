import type { Config } from '../../../events/config/config.ts';
import { formatDuration } from '../../../events/duration.ts';
import { settings, type SettingKey } from '../../../events/settings.ts';
import { settingsReadOn } from '../../../functions/shared/chores/check-settings.ts';
import { describe, type KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import {
  effective,
  sourcesOf,
  type Effective,
  type Source,
} from '../../../functions/shared/settings/effective.ts';
import { claimSettingKeys } from '../../../functions/shared/storage/claim/origin.ts';
import type { ClaimFacts } from '../../../functions/shared/storage/facts.ts';

export interface SettingLine {
  key: SettingKey;
  value: string;
  level: Source['level'] | 'built-in';
  /** The level in words. */
  from: string;
  invalid: boolean;
}

function defaultOf(key: SettingKey): string {
  const value = settings[key].default;
  if (typeof value === 'number') return formatDuration(value);
  return key === 'image-env' || key === 'image-args' ? 'none' : 'disabled';
}

function wordsFor(source: Source | undefined): string {
  if (!source) return 'built-in default';
  if (source.glob) return `namespaceDefaults for ${source.glob} in the configuration`;
  if (!source.object) return 'defaults in the configuration';
  return describe(source.object) + (source.level === 'recorded' ? ', as last recorded' : '');
}

function lineOf({ key, text, source, invalid }: Effective<SettingKey>): SettingLine {
  const level = source?.level ?? 'built-in';
  return { key, value: text?.trim() ?? defaultOf(key), level, from: wordsFor(source), invalid };
}

export function settingsOf(
  object: KubeObject,
  namespace: KubeObject | undefined,
  config: Config,
): SettingLine[] {
  const sources = sourcesOf(object.kind === 'Namespace' ? undefined : object, namespace, config);
  return settingsReadOn(object.kind).map((key) => lineOf(effective(key, sources)));
}

/** A claim also inherits from its set, which its facts have worked out. */
export function settingsOfClaim({ settings: own, mode }: ClaimFacts): SettingLine[] {
  return claimSettingKeys.map((key) => {
    const isImplied = key === 'reconcile-claims' && mode !== own[key].value;
    return isImplied
      ? { ...lineOf(own['collect-claims']), key, value: mode, from: 'implied by collect-claims' }
      : lineOf(effective(key, own.sources));
  });
}
