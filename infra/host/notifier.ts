import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import type { BusEvent } from '../../events/bus.ts';
import { minute, second } from '../../events/duration.ts';
import { severities, type Severity } from '../../events/reasons/reason.ts';
import { probePrefix } from '../../functions/shared/aws/names.ts';
import { counted } from '../../functions/shared/chores/words.ts';
import { messageOf } from '../../functions/shared/kubernetes/errors.ts';
import { namespaceOf } from '../../functions/shared/kubernetes/objects.ts';
import { deliver } from '../../functions/shared/notifications/deliver.ts';
import type { Outcome } from '../../functions/shared/notifications/message.ts';
import type { Receiver, Send } from '../../functions/shared/notifications/post.ts';

export interface Subscription {
  receivers: { name: Receiver; send: Send }[];
  /** The mildest that is sent. */
  severity: Severity;
  withActions: boolean;
}

export interface NotifierOptions {
  /** How long a receiver that asks for a pause is waited for. */
  patience: number;
  onFailure: (receiver: Receiver, message: string) => void;
}

export interface Notifier {
  /**
   * Resolves once every receiver has taken the findings, and rejects otherwise. The runner records
   * a finding as announced only then, so the next run sends what was not taken. Actions are sent
   * as best can be, and not waited for.
   */
  publish: (events: BusEvent[]) => Promise<void>;
  /** Sends the actions that are left. Returns whether all actions were taken. */
  finish: () => Promise<boolean>;
}

interface Item {
  outcome: Outcome;
  settle: (failure?: Error) => void;
}

/** How long outcomes gather, to share a message. A chore waits for its findings meanwhile. */
const gatherFor = { findings: second / 2, actions: 5 * second };

/** A receiver that is down is left alone for this long, so that it does not slow every chore. */
const shortestPause = 15 * second;

/** A finding comes again from two chores' workers at once, and from each retry of its message. */
export function recentFindings<Value extends object | boolean>(): LRUCache<string, Value> {
  return new LRUCache({ max: 20_000, ttl: 2 * minute, updateAgeOnGet: true });
}

export function identityOf({ chore, reason, object, message }: Outcome): string {
  return JSON.stringify([chore, reason, object.kind, object.namespace, object.name, message]);
}

/** Gives `flush` the items that have come within `delay`, one call at a time. */
function gatherer(
  flush: (items: Item[]) => Promise<void>,
  delay: number,
  hurry: AbortSignal,
): (outcome: Outcome) => Promise<Error | undefined> {
  const waiting: Item[] = [];
  let last = Promise.resolve();
  return (outcome) =>
    new Promise((settle) => {
      if (waiting.push({ outcome, settle }) > 1) return;
      const gathered = sleep(delay, undefined, { signal: hurry }).catch(() => undefined);
      last = Promise.all([last, gathered]).then(() => flush(waiting.splice(0)));
    });
}

/** The returned function resolves to the failure, if the receiver has not taken the outcome. */
function outboxFor(
  { name, send }: Subscription['receivers'][number],
  { patience, onFailure }: NotifierOptions,
  hurry: AbortSignal,
): (outcome: Outcome) => Promise<Error | undefined> {
  const taken = recentFindings<Promise<Error | undefined>>();
  let pause: { until: number; error: unknown } | undefined;

  function fail(items: Item[], cause: unknown): void {
    const message = `Could not send ${counted(items.length, 'notification')} (${name}): ${messageOf(cause)}`;
    onFailure(name, message);
    for (const { outcome, settle } of items) {
      taken.delete(identityOf(outcome));
      settle(new Error(message, { cause }));
    }
  }

  async function flush(items: Item[]): Promise<void> {
    if (pause && Date.now() < pause.until) {
      fail(items, pause.error);
      return;
    }
    const { refused, deferred } = await deliver(items, send, {
      until: Date.now() + patience,
      onSent: (sent) => sent.forEach(({ settle }) => settle()),
    });
    for (const one of refused) fail(one.items, one.error);
    if (!deferred) return;
    if (deferred.at !== undefined)
      pause = { until: Math.max(deferred.at, Date.now() + shortestPause), error: deferred.error };
    fail(deferred.items, deferred.error);
  }

  const addAction = gatherer(flush, gatherFor.actions, hurry);
  const addFinding = gatherer(flush, gatherFor.findings, hurry);
  return (outcome) => {
    if (!('severity' in outcome)) return addAction(outcome);
    const sending = taken.get(identityOf(outcome)) ?? addFinding(outcome);
    taken.set(identityOf(outcome), sending);
    return sending;
  };
}

/** Sends the same messages as `notify` does on AWS. */
export function createNotifier(subscription: Subscription, options: NotifierOptions): Notifier {
  const finishing = new AbortController();
  const outboxes = subscription.receivers.map((one) => outboxFor(one, options, finishing.signal));
  const wanted = severities.slice(0, severities.indexOf(subscription.severity) + 1);
  const actions = new Set<Promise<unknown>>();
  let hasLostActions = false;

  const isWanted = (outcome: Outcome): boolean =>
    !outcome.dryRun &&
    !namespaceOf(outcome.object).startsWith(probePrefix) &&
    ('severity' in outcome ? wanted.includes(outcome.severity) : subscription.withActions);

  async function send(outcomes: Outcome[]): Promise<Error | undefined> {
    const failures = await Promise.all(outboxes.flatMap((add) => outcomes.map(add)));
    return failures.find(Boolean);
  }

  return {
    async publish(events) {
      const outcomes = events.flatMap(({ detail }) =>
        'reason' in detail && isWanted(detail) ? [detail] : [],
      );
      const sending = send(outcomes.filter((one) => !('severity' in one))).then((failure) => {
        hasLostActions ||= failure !== undefined;
        actions.delete(sending);
      });
      actions.add(sending);
      const failure = await send(outcomes.filter((one) => 'severity' in one));
      if (failure) throw failure;
    },
    async finish() {
      finishing.abort();
      await Promise.all(actions);
      return !hasLostActions;
    },
  };
}
