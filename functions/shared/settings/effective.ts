import type { ObjectRef } from '../../../events/bus.ts';
import type { Config } from '../../../events/config/config.ts';
import { isSystemNamespace, settingPrefix, statePrefix } from '../../../events/names.ts';
import {
  labelSettings,
  settings,
  type SettingKey,
  type Settings,
} from '../../../events/settings.ts';
import { tryJson, valueAt } from '../kubernetes/json.ts';
import { refOf, type KubeObject } from '../kubernetes/objects.ts';
import { matchesGlob } from './globs.ts';

/** One place where settings are written. */
export interface Source {
  level: 'volume' | 'object' | 'set' | 'recorded' | 'namespace' | 'defaults';
  object?: ObjectRef;
  /** Of defaults: their key in `namespaceDefaults`. */
  glob?: string;
  /** Of a namespace: its teardown has begun. */
  isTornDown?: boolean;
  textOf(key: SettingKey): string | undefined;
  /** Of an object: what its annotation and its label say, whichever of them counts. */
  textsOf?(key: SettingKey): (string | undefined)[];
}

export interface Effective<Key extends SettingKey> {
  key: Key;
  value: Settings[Key];
  /** Where it is written; undefined if nowhere. */
  source?: Source;
  text?: string;
  /** The text cannot be read, and `value` is the choice that changes nothing. */
  invalid: boolean;
}

/** Whether it has the teardown chore's record of a stop, and not a copy from a backup. */
export function isTornDown({ metadata }: KubeObject): boolean {
  const text = metadata.annotations?.[`${statePrefix}teardown`];
  const record = text && tryJson(text);
  return valueAt(record, 'stop') !== undefined && valueAt(record, 'uid') === metadata.uid;
}

function textsOn({ metadata }: KubeObject, key: SettingKey): (string | undefined)[] {
  const label = labelSettings.includes(key) ? metadata.labels?.[settingPrefix + key] : undefined;
  return [metadata.annotations?.[settingPrefix + key], label];
}

/** Where an annotation and a label disagree, the one that says `enabled` counts. */
function textOn(object: KubeObject, key: SettingKey): string | undefined {
  const [annotation, label] = textsOn(object, key);
  return label !== undefined && settings[key].parse(label) === 'enabled'
    ? label
    : (annotation ?? label);
}

/** Whether any annotation or label has kubetender's prefix. */
export function hasSettings({ metadata: { annotations, labels } }: KubeObject): boolean {
  return [annotations, labels].some(
    (map) => map && Object.keys(map).some((key) => key.startsWith(settingPrefix)),
  );
}

export function annotationsOf(object: KubeObject, level: Source['level']): Source {
  return {
    level,
    object: refOf(object),
    isTornDown: level === 'namespace' && isTornDown(object),
    textOf: (key) => textOn(object, key),
    textsOf: (key) => textsOn(object, key),
  };
}

/** A volume's is that of its claim, also when the Namespace is gone. */
function namespaceNameOf(object: KubeObject | undefined): unknown {
  if (object?.kind === 'Namespace') return object.metadata.name;
  return valueAt(object, 'spec', 'claimRef', 'namespace') ?? object?.metadata.namespace;
}

/** Of several globs that match a name, the one that spells out more of it is stronger. */
export function strongestGlobFirst(one: string, other: string): number {
  const spelt = (glob: string): number =>
    glob.replace(/[*?]/g, '').length + Number(!/[*?]/.test(glob));
  return spelt(other) - spelt(one) || Number(one > other) - Number(one < other);
}

/** No default reaches a `kube-*` namespace. */
export function defaultsFor(name: unknown, { namespaceDefaults, defaults }: Config): Source[] {
  if (typeof name === 'string' && isSystemNamespace(name)) return [];
  const matching = Object.keys(namespaceDefaults)
    .filter((glob) => typeof name === 'string' && matchesGlob(glob, name))
    .sort(strongestGlobFirst);
  return [
    ...matching.map((glob): Source => ({
      level: 'defaults',
      glob,
      textOf: (key) => namespaceDefaults[glob]?.[key],
    })),
    { level: 'defaults', textOf: (key) => defaults[key] },
  ];
}

/** The places that speak for an object, strongest first. */
export function sourcesOf(
  object: KubeObject | undefined,
  namespace: KubeObject | undefined,
  config: Config,
): Source[] {
  return [
    ...(object ? [annotationsOf(object, 'object')] : []),
    ...(namespace ? [annotationsOf(namespace, 'namespace')] : []),
    ...defaultsFor(namespaceNameOf(namespace ?? object), config),
  ];
}

function firstOf<Key extends SettingKey>(key: Key, sources: Source[]): Effective<Key> {
  const setting = settings[key];
  for (const source of sources) {
    const text = source.textOf(key);
    if (text === undefined) continue;
    const value = setting.parse(text);
    return { key, source, text, value: value ?? setting.inert, invalid: value === undefined };
  }
  return { key, value: setting.default, invalid: false };
}

/** A setting's value, and where it comes from. */
export function effective<Key extends SettingKey>(key: Key, sources: Source[]): Effective<Key> {
  const at = (level: Source['level']): Source[] =>
    sources.filter((source) => source.level === level);
  // A namespace's teardown is about the namespace, and nothing in it inherits it.
  if (key === 'teardown')
    return firstOf(key, sources[0]?.object?.kind === 'Namespace' ? sources : at('object'));
  const doomed = key === 'protect-claims' && sources.find((source) => source.isTornDown);
  if (doomed) return firstOf(key, [{ ...doomed, textOf: () => 'enabled' }]);
  const above = key === 'paused' ? [at('namespace'), at('set')] : [];
  const pause = above.map((some) => firstOf(key, some)).find(({ value }) => value === 'enabled');
  return pause ?? firstOf(key, sources);
}

export function isPaused(sources: Source[]): boolean {
  return effective('paused', sources).value === 'enabled';
}
