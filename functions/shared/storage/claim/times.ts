import { effective } from '../../settings/effective.ts';
import type { ClaimFacts } from '../facts.ts';
import { askedBy, isFresh, wordOf, wordsOn } from '../terms.ts';
import { markOf, type Times } from './records.ts';

// A mark announces when a claim is to go, and with it when its disk is. The claim need not be
// protected, so the mark itself keeps a setting that vanishes from bringing that nearer.

/** The grace and the undo window of a claim. Only a new annotation makes either shorter than its mark has it. */
export function timesOf({ claim, settings: { sources, grace } }: ClaimFacts): Times {
  const marked = markOf(claim)?.times;
  function timeOf(key: 'grace' | 'undo-window', asked: number, announced = 0): number {
    const { source, invalid } = effective(key, sources);
    const isSaid = !invalid && isFresh(wordOf(key, source), marked?.words);
    return isSaid ? asked : Math.max(invalid ? 0 : asked, announced);
  }
  return {
    grace: timeOf('grace', grace.value, marked?.grace),
    undoWindow: timeOf('undo-window', askedBy(sources).terms.undoWindow, marked?.undoWindow),
    words: [...wordsOn('grace', sources), ...wordsOn('undo-window', sources)],
  };
}
