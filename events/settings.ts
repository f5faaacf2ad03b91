import * as z from 'zod';
import { day, durationExamples, parseDuration } from './duration.ts';
import { workloadKinds, type Kind } from './kinds.ts';

/** One annotation under `kubetender.io/`. */
export interface Setting<Value> {
  /** The values that can be read, in words. */
  accepts: string;
  /** What holds when nothing sets it. */
  default: Value;
  /** What an unreadable value counts as: the choice that changes nothing. */
  inert: Value;
  parse(text: string): Value | undefined;
}

export type Trigger = 'when-deleted' | 'when-scaled' | 'when-unused';

export interface Placement {
  labelKey: string;
  topologyKey: string;
}

export type TeardownRequest =
  | { when: 'never' }
  | { when: 'now' }
  | { when: 'at'; time: Date }
  | { when: 'after'; milliseconds: number };

export interface Settings {
  'pin-images': 'disabled' | 'on-admission' | 'hold' | 'follow';
  'image-env': string[];
  'image-args': string[];
  'protect-claims': 'disabled' | 'enabled';
  'protect-objects': 'disabled' | 'enabled';
  'reconcile-claims': 'disabled' | 'enabled' | 'guarded';
  /** Empty when disabled. */
  'collect-claims': Trigger[];
  /** Milliseconds. */
  grace: number;
  /** Milliseconds. */
  'undo-window': number;
  keep: 'disabled' | 'enabled';
  'place-pods': 'disabled' | 'per-revision';
  /** Empty when disabled. */
  colocate: Placement[];
  /** Empty when disabled. */
  isolate: Placement[];
  teardown: TeardownRequest;
  paused: 'disabled' | 'enabled';
}

export type SettingKey = keyof Settings;

function keywordOf(text: string): string {
  const word = text.trim().toLowerCase();
  if (word === 'true') return 'enabled';
  return word === 'false' ? 'disabled' : word;
}

function keyword<const Word extends string>(
  words: [Word, ...Word[]],
  inert = words[0],
): Setting<Word> {
  return {
    accepts: words.join(', '),
    default: words[0],
    inert,
    parse: (text) => words.find((word) => word === keywordOf(text)),
  };
}

function list<Item>(
  accepts: string,
  parseItem: (text: string) => Item | undefined,
): Setting<Item[]> {
  return {
    accepts,
    default: [],
    inert: [],
    parse(text) {
      if (keywordOf(text) === 'disabled') return [];
      const items = text
        .split(',')
        .map((item) => item.trim())
        .filter((item) => item !== '')
        .map(parseItem);
      return items.length > 0 && items.every((item) => item !== undefined) ? items : undefined;
    },
  };
}

function duration(milliseconds: number): Setting<number> {
  return {
    accepts: durationExamples,
    default: milliseconds,
    inert: Infinity,
    parse: parseDuration,
  };
}

const labelName = '[A-Za-z0-9](?:[-\\w.]{0,61}[A-Za-z0-9])?';
const domainPart = '[a-z0-9](?:[-a-z0-9]*[a-z0-9])?';
const labelPrefix = `(?=[^/]{1,253}/)${domainPart}(?:\\.${domainPart})*/`;
const labelKeyPattern = new RegExp(`^(?:${labelPrefix})?${labelName}$`);
const labelValuePattern = new RegExp(`^(?:${labelName})?$`);

export function isLabelKey(text: string): boolean {
  return labelKeyPattern.test(text);
}

export function isLabelValue(text: string): boolean {
  return labelValuePattern.test(text);
}

const triggers: Trigger[] = ['when-deleted', 'when-scaled', 'when-unused'];

const globs = list('names or globs, comma-separated', (text) =>
  /^[\w.*?-]{1,253}$/.test(text) ? text : undefined,
);

const placements = list('disabled, or <label key>@<topology key>', (text) => {
  const [labelKey = '', topologyKey = '', ...rest] = text.split('@').map((part) => part.trim());
  const valid = rest.length === 0 && isLabelKey(labelKey) && isLabelKey(topologyKey);
  return valid ? { labelKey, topologyKey } : undefined;
});

const rfc3339 = z.iso.datetime({ offset: true });

function parseTeardown(text: string): TeardownRequest | undefined {
  const word = keywordOf(text);
  if (word === 'now') return { when: 'now' };
  if (word === 'disabled') return { when: 'never' };
  const milliseconds = parseDuration(text);
  if (milliseconds !== undefined) return { when: 'after', milliseconds };
  const time = rfc3339.safeParse(word.toUpperCase());
  return time.success ? { when: 'at', time: new Date(time.data) } : undefined;
}

export const settings: { [Key in SettingKey]: Setting<Settings[Key]> } = {
  'pin-images': keyword(['disabled', 'on-admission', 'hold', 'follow']),
  'image-env': globs,
  'image-args': globs,
  'protect-claims': keyword(['disabled', 'enabled']),
  'protect-objects': keyword(['disabled', 'enabled']),
  'reconcile-claims': keyword(['disabled', 'enabled', 'guarded']),
  'collect-claims': list(`disabled, or any of ${triggers.join(', ')}, comma-separated`, (text) =>
    triggers.find((trigger) => trigger === keywordOf(text)),
  ),
  grace: duration(day),
  'undo-window': duration(7 * day),
  keep: keyword(['disabled', 'enabled'], 'enabled'),
  'place-pods': keyword(['disabled', 'per-revision']),
  colocate: placements,
  isolate: placements,
  teardown: {
    accepts: `now, an RFC 3339 time such as 2030-01-31T18:00:00Z, or ${durationExamples}`,
    default: { when: 'never' },
    inert: { when: 'never' },
    parse: parseTeardown,
  },
  paused: keyword(['disabled', 'enabled'], 'enabled'),
};

const claimKinds = ['StatefulSet', 'PersistentVolumeClaim'] as const;
const diskKinds = [...claimKinds, 'PersistentVolume'] as const;

/** The kinds on which each setting has an effect, besides a Namespace. */
export const settingKinds: Record<SettingKey, readonly Kind[]> = {
  'pin-images': [...workloadKinds, 'Pod'],
  'image-env': [...workloadKinds, 'Pod'],
  'image-args': [...workloadKinds, 'Pod'],
  'protect-claims': diskKinds,
  'protect-objects': [],
  'reconcile-claims': claimKinds,
  'collect-claims': claimKinds,
  grace: claimKinds,
  'undo-window': diskKinds,
  keep: diskKinds,
  'place-pods': ['Deployment'],
  colocate: [...workloadKinds, 'Pod'],
  isolate: [...workloadKinds, 'Pod'],
  teardown: workloadKinds,
  paused: [...workloadKinds, 'Pod', 'PersistentVolumeClaim', 'PersistentVolume'],
};

/** A wish for safety counts as a label too, for the two are easily mixed up. */
export const labelSettings: readonly SettingKey[] = [
  'protect-claims',
  'protect-objects',
  'keep',
  'paused',
];

export function isSettingKey(key: string): key is SettingKey {
  return Object.hasOwn(settings, key);
}

export const settingKeys: SettingKey[] = Object.keys(settings).filter(isSettingKey);
