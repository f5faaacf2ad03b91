import type { Config } from '../../../../events/config/config.ts';
import type { SettingKey, Settings } from '../../../../events/settings.ts';
import type { Finding } from '../../chores/chore.ts';
import { invalidSettings } from '../../chores/findings.ts';
import type { Claim, KubeObject } from '../../kubernetes/objects.ts';
import {
  annotationsOf,
  effective,
  hasSettings,
  sourcesOf,
  type Effective,
  type Source,
} from '../../settings/effective.ts';
import { originOf, type Origin } from './origin.ts';

/** Whether it says `disabled`, or something that cannot be read, for one of the opt-ins. */
function optsOut(source: Source, key: SettingKey): boolean {
  if (source.textOf(key) === undefined) return false;
  if (key === 'collect-claims') return effective(key, [source]).value.length === 0;
  if (key === 'protect-claims') return source.textOf(key)?.trim().toLowerCase() === 'disabled';
  return key === 'reconcile-claims' && effective(key, [source]).value === 'disabled';
}

/** What a set that is gone last said. */
export function sourceOfDeletedSet(
  name: string,
  said: Partial<Record<SettingKey, string>>,
  namespace: KubeObject | undefined,
): Source {
  const live = namespace && annotationsOf(namespace, 'namespace');
  return {
    level: 'recorded',
    object: { kind: 'StatefulSet', namespace: namespace?.metadata.name ?? '', name },
    // Nobody can edit a set that is gone, so the namespace must be able to opt out for it.
    textOf: (key) => (live && optsOut(live, key) ? undefined : said[key]),
  };
}

function recordedSource(claim: Claim, namespace: KubeObject | undefined): Source[] {
  const origin = originOf(claim);
  return origin ? [sourceOfDeletedSet(origin.set.name, origin.settings, namespace)] : [];
}

/** The places that speak for a claim: itself, its set (as recorded, once gone), its namespace, the defaults. */
function claimSources(
  claim: Claim,
  set: KubeObject | undefined,
  namespace: KubeObject | undefined,
  config: Config,
): Source[] {
  const [, ...inherited] = sourcesOf(claim, namespace, config);
  return [
    annotationsOf(claim, 'object'),
    ...(set ? [annotationsOf(set, 'set')] : recordedSource(claim, namespace)),
    ...inherited,
  ];
}

const ownKeys = ['reconcile-claims', 'collect-claims', 'grace', 'paused'] as const;

/** `sources` are for `terms.ts`, which reads the other settings. */
export type ClaimSettings = { [Key in (typeof ownKeys)[number]]: Effective<Key> } & {
  sources: Source[];
};

export function invalidClaimSettings(settings: ClaimSettings): Finding[] {
  return invalidSettings(ownKeys.map((key) => settings[key]));
}

function settingsFrom(sources: Source[]): ClaimSettings {
  return {
    sources,
    'reconcile-claims': effective('reconcile-claims', sources),
    'collect-claims': effective('collect-claims', sources),
    grace: effective('grace', sources),

    paused: effective('paused', sources),
  };
}

/** The same settings, had the claim recorded this origin. */
export function withOrigin(
  { sources }: ClaimSettings,
  { set, settings }: Origin,
  namespace: KubeObject | undefined,
): ClaimSettings {
  const recorded = sourceOfDeletedSet(set.name, settings, namespace);
  return settingsFrom(sources.map((source) => (source.level === 'recorded' ? recorded : source)));
}

/** Claims that say nothing themselves share the settings of their set, or of their namespace. */
export function settingsIn(
  namespace: KubeObject | undefined,
  config: Config,
): (claim: Claim, set?: KubeObject) => ClaimSettings {
  const shared = new Map<KubeObject | undefined, ClaimSettings>();
  return (claim, set) => {
    const hasOwn = hasSettings(claim) || (!set && originOf(claim) !== undefined);
    const known = hasOwn ? undefined : shared.get(set);
    const settings = known ?? settingsFrom(claimSources(claim, set, namespace, config));
    if (!hasOwn) shared.set(set, settings);
    return settings;
  };
}

/** `collect-claims` needs the records that `reconcile-claims` keeps, and so turns it on. One claim's opt-out of the former ends neither. */
export function modeOf(settings: ClaimSettings): Settings['reconcile-claims'] {
  const { value, source } = settings['reconcile-claims'];
  if (value !== 'disabled') return value;
  const own = settings['collect-claims'];
  const isOwnOptOut = own.value.length === 0 && own.source?.level === 'object' && !source;
  const counting = isOwnOptOut ? effective('collect-claims', settings.sources.slice(1)) : own;
  return counting.value.length > 0 ? 'enabled' : value;
}

export function hasInvalidOptIn(settings: ClaimSettings): boolean {
  return settings['reconcile-claims'].invalid || settings['collect-claims'].invalid;
}

/** Whether a claim that says nothing itself, and has no origin, can be collected in a namespace. */
export function collectsUnused(namespace: KubeObject | undefined, config: Config): boolean {
  const { value } = effective('collect-claims', sourcesOf(undefined, namespace, config));
  return value.includes('when-unused');
}
