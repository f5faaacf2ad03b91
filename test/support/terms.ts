import fc from 'fast-check';
import { parseConfig } from '../../events/config/config.ts';
import { day } from '../../events/duration.ts';
import { sourcesOf } from '../../functions/shared/settings/effective.ts';
import { askedBy } from '../../functions/shared/storage/terms.ts';
import { claimWith, namespaceWith, now } from './claim-scenes.ts';

export const at = (days) => new Date(now.getTime() + days * day);

export const announcingAt = (time) => ({ now: time, givesNotice: true });

/** What a claim's and its namespace's annotations, and the defaults, ask for. */
export function asking({ claim = {}, namespace = {}, defaults = {} } = {}) {
  const sources = sourcesOf(
    claimWith('data', { settings: claim }),
    namespaceWith(namespace),
    parseConfig({ defaults }),
  );
  return askedBy(sources);
}

export function summaryOf({ protectedBy, keptBy, undoWindow, ending }) {
  if (!protectedBy) return 'unprotected';
  const notice = ending ? ` until day ${(Date.parse(ending.at) - now) / day}` : '';
  return `${keptBy ? 'kept' : `${undoWindow / day}d`}${notice}`;
}

export const on = { 'protect-claims': 'enabled' };
export const off = { 'protect-claims': 'disabled' };
export const window = (text) => ({ ...on, 'undo-window': text });

export const choices = fc.record(
  {
    'protect-claims': fc.constantFrom('enabled', 'disabled'),
    keep: fc.constantFrom('enabled', 'disabled'),
    'undo-window': fc.constantFrom('0s', '1d', '30d'),
  },
  { requiredKeys: [] },
);
export const wishes = fc.record({ claim: choices, namespace: choices, defaults: choices });
