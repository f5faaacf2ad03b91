import type { BusEvent } from '../../../events/bus.ts';
import type { Resolver } from '../images/resolver.ts';
import { openLedgers, type Ledgers } from './ledger.ts';
import { silentLog, type Log, type Target } from './platform.ts';

export interface SessionOptions extends Target {
  log?: Log;
  images?: Resolver;
  /** Receives actions and newly raised findings, or in a dry run what would be. */
  publish?: (events: BusEvent[]) => Promise<void>;
  /** Asked before each step. Once it says so, the rest is handed back as unfinished. */
  mustStop?: () => boolean;
  /** After so many writes and findings in one namespace, the rest is handed back, so that others get a turn. */
  turn?: number;
  /** The API server's time, unless a test gives another. */
  now?: () => Date;
}

/** What the keys of one batch, or of one round of a command, share in one cluster. */
export type Session = Required<Omit<SessionOptions, 'images'>> & {
  images?: Resolver;
  ledgers: Ledgers;
};

export function openSession(options: SessionOptions): Session {
  return {
    ...options,
    log: options.log ?? silentLog,
    publish: options.publish ?? (() => Promise.resolve()),
    mustStop: options.mustStop ?? (() => false),
    now: options.now ?? (() => options.cluster.now()),
    turn: options.turn ?? Infinity,
    ledgers: openLedgers(options.cluster),
  };
}
