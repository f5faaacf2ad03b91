import type { ActionTaken } from '../../../../events/bus.ts';
import { settingPrefix } from '../../../../events/names.ts';
import type { Task } from '../../../../functions/shared/chores/chore.ts';
import { ignoreForbidden } from '../../../../functions/shared/kubernetes/errors.ts';
import { isTerminating, namespaceRef } from '../../../../functions/shared/kubernetes/objects.ts';
import { runChore } from '../../../../functions/shared/runtime/runner.ts';
import { openSession, type SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { protection } from '../../../../functions/shared/storage/protection.ts';
import { isTrueWithin, runUntilDone } from '../until-done.ts';
import { RestoreError, type Restorable } from './choose.ts';
import { safeguardsOfNamespace } from './safeguards.ts';

// The namespace that claims are restored into may be going, or gone.

/** Where nothing is running, only this look stops the windows of a namespace that is stuck. */
export async function stillBeingDeleted(
  options: SessionOptions,
  namespace: string,
): Promise<RestoreError> {
  if (!options.config.dryRun)
    await runChore(protection, namespaceRef(namespace), openSession(options)).catch(
      ignoreForbidden,
    );
  return new RestoreError(
    `The namespace ${namespace} is still being deleted. Run the command again once it is gone.`,
  );
}

export async function recreateNamespace(
  options: SessionOptions,
  restorable: Restorable,
): Promise<ActionTaken[]> {
  const name = restorable.namespace;
  const own = safeguardsOfNamespace(restorable, options.config);
  const annotations = Object.fromEntries(own.map(([key, value]) => [settingPrefix + key, value]));
  const words = own.length > 0 ? `, with ${own.map((one) => one.join('=')).join(' and ')}` : '';
  const object = { apiVersion: 'v1', kind: 'Namespace', metadata: { name, annotations } };
  const message = `Namespace ${name} is made again${words}.`;
  const action = {
    reason: 'NamespaceRecreated',
    message,
    write: { verb: 'create', object },
  } as const;
  const task: Task = {
    name: 'protect-claims',
    read: (_, reader) => reader.get('Namespace', '', name),
    decide: (existing) => ({ actions: existing ? [] : [action], findings: [] }),
  };
  const { ending, actions, findings } = await runUntilDone(task, namespaceRef(name), options);
  if (ending === 'blocked') throw new RestoreError(findings.map((one) => one.message).join('\n'));
  return actions;
}

interface Wait {
  namespace: string;
  timeout: number;
  onWait?: (waitsFor: string) => void;
}

/** Waits while the namespace is being deleted. Returns whether it exists. */
export async function awaitDeletion(
  options: SessionOptions,
  { namespace, timeout, onWait }: Wait,
): Promise<boolean> {
  let exists = false;
  async function isSettled(attempt: number): Promise<boolean> {
    const existing = await options.cluster.get('Namespace', '', namespace);
    exists = existing !== undefined;
    if (!existing || !isTerminating(existing)) return true;
    if (attempt === 1) onWait?.(`the deletion of the namespace ${namespace} to finish`);
    if (options.config.dryRun || options.mustStop?.())
      throw await stillBeingDeleted(options, namespace);
    return false;
  }
  if (!(await isTrueWithin(timeout, isSettled))) throw await stillBeingDeleted(options, namespace);
  return exists;
}
