import { effective } from '../../settings/effective.ts';
import type { ClaimFacts } from '../facts.ts';
import { canShorten, levelOf } from '../terms.ts';
import { markOf, type Times } from './records.ts';

// A mark announces when a claim is to go, and with it when its disk is. The claim need not be
// protected, so the mark itself keeps a setting that vanishes from bringing that nearer.

function timeOf({ claim, settings }: ClaimFacts, key: keyof Times): Times[typeof key] {
  const { value, source, invalid } = effective(key, settings.sources);
  const asked = { length: invalid ? 0 : value, by: levelOf(source) };
  const marked = markOf(claim)?.times?.[key];
  if (!marked || asked.length >= marked.length) return asked;
  return !invalid && canShorten(asked.by, marked.by) ? asked : marked;
}

/** The grace and the undo window of a claim. Only a word makes either shorter than its mark has it. */
export function timesOf(facts: ClaimFacts): Times {
  return { grace: timeOf(facts, 'grace'), 'undo-window': timeOf(facts, 'undo-window') };
}
