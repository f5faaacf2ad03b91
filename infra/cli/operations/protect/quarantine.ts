import type { ActionTaken } from '../../../../events/bus.ts';
import { installNamespace, quarantineLabel } from '../../../../events/names.ts';
import { nothingDue, type Task } from '../../../../functions/shared/chores/chore.ts';
import type { Cluster } from '../../../../functions/shared/kubernetes/cluster.ts';
import { ignoreForbidden, isRefusal } from '../../../../functions/shared/kubernetes/errors.ts';
import type { Known } from '../../../../functions/shared/kubernetes/known.ts';
import { isTerminating, namespaceRef } from '../../../../functions/shared/kubernetes/objects.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { protectiveIn } from '../../../../functions/shared/storage/danger.ts';
import { proofManager } from '../../../../functions/shared/storage/hold/policy.ts';
import {
  isInForce,
  listOf,
  readHold,
  type Hold,
} from '../../../../functions/shared/storage/hold/read.ts';
import { holdStep } from '../../../../functions/shared/storage/hold/steps.ts';
import {
  decideProtection,
  readProtection,
  type ProtectionView,
} from '../../../../functions/shared/storage/protection.ts';
import { isTrueWithin, runUntilDone } from '../until-done.ts';
import { policyTimeout, proofInterval } from './check.ts';

// What a command that removes claims does for their quarantine, as nothing may be installed to do it.

/** Only a purge needs more, and a right that is missing must not leave the hold half made. */
export const readToProtect: Task<ProtectionView>['read'] = (key, reader, context) =>
  readProtection(key, reader, context, { neighbours: () => [], users: () => false });

/** Ends the holds that a command has just caused. */
export async function quarantineWhatGoes(
  options: SessionOptions,
  namespace: string,
): Promise<ActionTaken[]> {
  const task: Task<ProtectionView> = {
    name: 'protect-claims',
    read: readToProtect,
    decide(view, context) {
      const isGoing = [...view.claims.values()].some(
        (one) => one.takenWith ?? isTerminating(one.claim),
      );
      const actions = protectiveIn(decideProtection(view, context));
      return { actions, findings: [], againAt: isGoing ? context.now : undefined };
    },
  };
  const running = runUntilDone(task, namespaceRef(namespace), options, { timeout: policyTimeout });
  return (await running.catch(ignoreForbidden))?.actions ?? [];
}

/** The policy refuses this dry run once it is enforced. Any other refusal means that no answer will come. */
async function isProofRefused(cluster: Cluster): Promise<boolean> {
  const metadata = { name: proofManager, labels: { [quarantineLabel]: installNamespace } };
  const csi = { driver: 'proof.kubetender.io', volumeHandle: 'none' };
  const size = { capacity: { storage: '1' }, accessModes: ['ReadWriteOnce'] };
  const spec = { ...size, csi, persistentVolumeReclaimPolicy: 'Delete' };
  const object = { apiVersion: 'v1', kind: 'PersistentVolume', metadata, spec };
  try {
    await cluster.write({ verb: 'create', object }, { dryRun: true, fieldManager: proofManager });
    return false;
  } catch (error) {
    if (isRefusal(error)) return true;
    throw error;
  }
}

/** Makes the policy and its binding, if the caller may, and waits until the API server enforces them. */
async function enforcePolicy(options: SessionOptions): Promise<ActionTaken[]> {
  const key = namespaceRef(installNamespace);
  const last = { isInForce: false };
  const task: Task<Known<Hold>> = {
    name: 'protect-claims',
    read: (_, reader) => readHold(reader),
    decide(hold) {
      last.isInForce = isInForce(hold);
      return { ...nothingDue, ...holdStep(hold, listOf(hold), 'wanted', key) };
    },
  };
  const { actions } = await runUntilDone(task, key, options, { timeout: policyTimeout });
  const isOver = async (): Promise<boolean> =>
    !!options.mustStop?.() || isProofRefused(options.cluster);
  if (last.isInForce) await isTrueWithin(policyTimeout, isOver, proofInterval);
  return actions;
}

/**
 * Runs a task that quarantines a volume. Only the policy guards that against `kubectl delete pv` and old
 * manifests, so it is put in force before the task's first write. If the task has none, no policy is made.
 */
export const runUnderPolicy: typeof runUntilDone = async (task, key, options, waiting) => {
  if (options.config.dryRun) return runUntilDone(task, key, options, waiting);
  const first = { wouldWrite: false };
  const decide: Task['decide'] = (view, context) => {
    const decision = task.decide(view, context);
    first.wouldWrite = decision.actions.length > 0;
    return first.wouldWrite ? nothingDue : decision;
  };
  const reading = await runUntilDone({ ...task, decide }, key, options, waiting);
  if (!first.wouldWrite) return reading;
  const made = await enforcePolicy(options);
  const ending = await runUntilDone(task, key, options, waiting);
  return { ...ending, actions: [...made, ...ending.actions] };
};
