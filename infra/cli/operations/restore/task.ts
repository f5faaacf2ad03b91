import type { ActionTaken } from '../../../../events/bus.ts';
import { second } from '../../../../events/duration.ts';
import type { Action, Context, Decision, Task } from '../../../../functions/shared/chores/chore.ts';
import {
  describe,
  isTerminating,
  refOf,
  type Volume,
} from '../../../../functions/shared/kubernetes/objects.ts';
import type { Reader } from '../../../../functions/shared/kubernetes/reader.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { isTemporary, mayGoWithPod } from '../../../../functions/shared/storage/claim/owners.ts';
import { type ClaimFacts, ownVolumeOf } from '../../../../functions/shared/storage/facts.ts';
import { claimKey, keyOfParts } from '../../../../functions/shared/storage/locate.ts';
import { type Disks, readDisks } from '../../../../functions/shared/storage/read.ts';
import type { Scope } from '../../../../functions/shared/storage/scope.ts';
import { runUnderPolicy } from '../protect/quarantine.ts';
import { runUntilDone } from '../until-done.ts';
import { candidateOfClaim, isRestorable } from './choose.ts';
import type { ClaimCopy } from './claim.ts';
import { type Holding, readHolding } from './holding.ts';
import { restoreStep, type RestoreStep } from './steps.ts';

// The restores of one namespace as one task, so that they share their reads.

export interface RestoreOrder {
  /** The name to restore under. */
  name: string;
  volume: string;
  /** A second volume on its disk, which Delete on this one would take along. */
  onSameDisk?: Volume;
  copy?: ClaimCopy;
}

export interface Outcomes {
  actions: ActionTaken[];
  /** By the name of the claim: why it is not back. */
  failures: Map<string, string>;
}

interface Seen extends Disks {
  holding: Map<string, Holding>;
  /** By the name of a volume: the claim that it is bound to. */
  owners: Map<string | undefined, ClaimFacts>;
  replace: boolean;
}

/** The binder looks at a pending claim every 15 s, or when it changes. So one that it has not bound by then is touched. */
const stallTime = second;
const touchesAtOnce = 16;

/** For more than so many, the namespace is listed. */
const readByNameAtMost = 8;

async function read(
  reader: Reader,
  namespace: string,
  orders: RestoreOrder[],
  replace: boolean,
  context: Context,
): Promise<Seen> {
  const named = {
    claims: orders.map(({ name }) => name),
    volumes: orders.map(({ volume }) => volume),
  };
  // A replace also needs the other claims of the pods that it restarts.
  const scope: Scope =
    orders.length > readByNameAtMost
      ? { namespace, claims: 'all', volumes: 'all' }
      : { namespace, ...named, ...(replace && { claims: 'all' }) };
  const names = new Set(named.claims);
  const matters = ({ claim }: ClaimFacts): boolean =>
    names.has(claim.metadata.name) ||
    isTerminating(claim) ||
    mayGoWithPod(claim) ||
    isTemporary(claim);
  const needs = { hold: true, pause: replace, volume: matters };
  const view = await readDisks(reader, scope, context, needs);
  const inTheWay = orders.filter(({ name, volume }) => {
    const claim = view.claims.get(name)?.claim;
    return claim && (isTerminating(claim) || claim.spec?.volumeName !== volume);
  });
  const holding = await readHolding(reader, view, inTheWay, replace);
  const owners = new Map(
    [...view.claims.values()].map((one) => [ownVolumeOf(one)?.metadata.name, one]),
  );
  return { ...view, owners, replace, holding };
}

/** The step for a volume that is no longer to be restored. */
function afterRestore(
  { volume }: RestoreOrder,
  owner: ClaimFacts | undefined,
): RestoreStep | 'done' {
  // The last step may have been taken here, or by protect-claims.
  if (owner && !isTerminating(owner.claim))
    return owner.claim.status?.phase === 'Bound' ? 'done' : { actions: [] };
  const refusal = `PersistentVolume ${volume} has just left quarantine, and may have been purged.`;
  return { refusal };
}

function stepOf(order: RestoreOrder, seen: Seen, context: Context): RestoreStep | 'done' {
  const { name } = order;
  const owner = seen.owners.get(order.volume);
  if (owner && owner.claim.metadata.name !== name)
    return {
      refusal: `PersistentVolume ${order.volume} is still bound to ${describe(owner.claim)}.`,
    };
  const loose = seen.volumes.get(order.volume);
  const candidate = owner
    ? candidateOfClaim(owner, context)
    : loose && isRestorable(loose) && loose;
  if (!candidate) return afterRestore(order, owner);

  const facts = seen.claims.get(name);
  const { pods = [], alongside = [] } = seen.holding.get(name) ?? {};
  const { volume, record } = candidate;
  const { replace } = seen;
  return restoreStep({ ...order, volume, record, facts, pods, alongside, replace }, context);
}

const writtenBy = ({ write }: Action): string => describe(refOf(write.object));

/** Restores these volumes side by side. One that fails costs no other. */
export async function carryOut(
  options: SessionOptions,
  namespace: string,
  orders: RestoreOrder[],
  { replace = false, timeout }: { replace?: boolean; timeout: number },
): Promise<Outcomes> {
  const open = new Set(orders);
  const failures = new Map<string, string>();
  const writers = new Map<string, RestoreOrder>();
  const binder = { pending: Infinity, progressAt: Date.now() };
  function fail(order: RestoreOrder | undefined, why: string): void {
    if (order && open.delete(order)) failures.set(order.name, why);
  }

  /** While the binder gets on, a write would only cause another look at everything. */
  function isBinderIdle(pending: number): boolean {
    if (pending !== binder.pending) Object.assign(binder, { pending, progressAt: Date.now() });
    const isStalled = Date.now() - binder.progressAt > stallTime;
    if (isStalled) binder.progressAt = Date.now();
    return pending === 0 || isStalled;
  }

  function decide(seen: Seen, context: Context): Decision {
    const due: Record<'now' | 'touch' | 'finish', Action[]> = { now: [], touch: [], finish: [] };
    for (const order of open) {
      const step = stepOf(order, seen, context);
      if (step === 'done') open.delete(order);
      else if ('refusal' in step) fail(order, step.refusal);
      else {
        for (const action of step.actions) writers.set(writtenBy(action), order);
        due[step.later ?? 'now'].push(...step.actions);
      }
    }
    const later = isBinderIdle(due.touch.length)
      ? [...due.finish, ...due.touch.slice(0, touchesAtOnce)]
      : [];
    // Two claims may be held by one pod.
    const actions = new Map([...due.now, ...later].map((action) => [writtenBy(action), action]));
    return {
      actions: [...actions.values()],
      findings: [],
      againAt: open.size > 0 ? context.now : undefined,
      waitsFor: 'its volume to be bound',
    };
  }

  const task: Task<Seen> = {
    name: 'protect-claims',
    read: (_, reader, context) => read(reader, namespace, [...open], replace, context),
    decide,
  };
  const parts = orders.map(({ name }) => claimKey(namespace, name));
  const run = replace ? runUnderPolicy : runUntilDone;
  const { actions } = await run(task, keyOfParts(namespace, parts), options, {
    timeout,
    longestPause: orders.length > readByNameAtMost ? second : undefined,
    onRound({ findings }) {
      for (const { object, message } of findings) fail(writers.get(describe(object)), message);
    },
  });
  for (const order of options.config.dryRun ? [] : open)
    fail(
      order,
      `${namespace}/${order.name} is not bound yet. PersistentVolume ${order.volume} is safe: run the command again to go on.`,
    );
  const isTouch = ({ reason, object }: ActionTaken): boolean =>
    reason === 'ClaimRecreated' && !!object.uid;
  return { actions: actions.filter((action) => !isTouch(action)), failures };
}
