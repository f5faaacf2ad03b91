import type { Config } from '../../../../events/config/config.ts';
import { formatDuration, parseDuration } from '../../../../events/duration.ts';
import { settingPrefix } from '../../../../events/names.ts';
import { isSettingKey } from '../../../../events/settings.ts';
import {
  annotationsOf,
  defaultsFor,
  effective,
} from '../../../../functions/shared/settings/effective.ts';
import { isForUnreadableWindow } from '../../../../functions/shared/storage/terms.ts';
import { birthOf } from '../../../../functions/shared/storage/volume/record.ts';
import { shellCommand } from '../../terminal.ts';
import type { Restorable } from './choose.ts';

// The settings for safety that a deleted namespace had, as far as its volumes show them.

type Setting = [key: string, text: string];

/** By the latest record. That may be old, so it brings no time that is shorter than the default. */
function saved({ namespace, candidates }: Restorable, config: Config): Setting[] {
  const [latest] = candidates
    .map(({ record }) => record)
    .filter(({ unseen, safeguards }) => safeguards ?? !unseen)
    .sort((one, other) => other.at.localeCompare(one.at));
  const isShort = ([key, text]: Setting): boolean =>
    (key === 'undo-window' || key === 'grace') &&
    (parseDuration(text) ?? 0) < effective(key, defaultsFor(namespace, config)).value;
  return Object.entries(latest?.safeguards?.namespace ?? {}).filter((one) => !isShort(one));
}

/** An old opt-in must collect nothing. The reconciling that it implied goes on, in its safest form. */
function withoutCollection(settings: Map<string, string>): Setting[] {
  if ((settings.get('collect-claims') ?? 'disabled') === 'disabled') return [...settings];
  return [...settings.set('collect-claims', 'disabled').set('reconcile-claims', 'guarded')];
}

/** The terms are newer than what is saved, and all that there is of a claim that went unseen. */
export function safeguardsOfNamespace(restorable: Restorable, config: Config): Setting[] {
  const { candidates, listed } = restorable;
  const records = candidates.map(({ record }) => record);
  const settings = new Map(saved(restorable, config));
  if (records.some(({ protectedBy }) => protectedBy === 'namespace'))
    settings.set('protect-claims', 'enabled');
  const [longest] = [...records, ...(listed ? [listed] : [])]
    .filter(({ windowBy }) => windowBy === 'namespace' || windowBy === 'defaults')
    .filter((terms) => !isForUnreadableWindow(terms))
    .sort((one, other) => other.undoWindow - one.undoWindow);
  // A default that gave a longer window shows that the namespace's own was taken off.
  if (longest) settings.delete('undo-window');
  if (longest?.windowBy === 'namespace')
    settings.set('undo-window', formatDuration(longest.undoWindow));
  if (records.some(({ keptBy }) => keptBy === 'namespace')) settings.set('keep', 'enabled');
  return withoutCollection(settings);
}

/** A namespace that someone else has made again is theirs, so they are only told what it lacks. */
export function remarkOnSafeguards(restorable: Restorable, config: Config): string | undefined {
  const { namespace, live } = restorable;
  if (!live) return undefined;
  const candidates = restorable.candidates.filter(
    (one) => birthOf(one) < (live.metadata.creationTimestamp ?? ''),
  );
  const own = annotationsOf(live, 'namespace');
  const lacked = safeguardsOfNamespace({ ...restorable, candidates, listed: undefined }, config)
    .filter(([key]) => isSettingKey(key) && own.textOf(key) === undefined)
    .map(([key, text]) => `${settingPrefix}${key}=${text}`);
  if (lacked.length === 0) return undefined;
  const command = shellCommand(['kubectl', 'annotate', 'namespace', namespace, ...lacked]);
  return `The namespace ${namespace} has been made again, without settings that kept its disks safe. To put them back: ${command}`;
}
