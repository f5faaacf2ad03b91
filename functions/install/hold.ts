// What enrolling a cluster, and taking it out, do about the hold.
import { configForCluster } from '../../events/config/config.ts';
import { installNamespace } from '../../events/names.ts';
import { installedConfig } from '../shared/aws/environment.ts';
import type { Task } from '../shared/chores/chore.ts';
import type { Cluster } from '../shared/kubernetes/cluster.ts';
import { namespaceRef } from '../shared/kubernetes/objects.ts';
import { endHolds } from '../shared/runtime/end-holds.ts';
import { runChore } from '../shared/runtime/runner.ts';
import { openSession } from '../shared/runtime/session.ts';
import { holdName } from '../shared/storage/hold/policy.ts';
import { listWrites, readForList, type ListView } from '../shared/storage/hold/whole-list.ts';
import { isClusterPaused } from '../shared/storage/pause.ts';
import { installedObjects } from './apply.ts';

const listNamespaces: Task<ListView> = {
  name: 'protect-claims',
  read: (_, reader) => readForList(reader),
  decide: (view, context) => ({ actions: listWrites(view, context), findings: [] }),
};

/**
 * Puts the hold in force for the namespaces that have opted in, and touches no volume. An upgrade
 * thus has it before the function that protected volumes in release 0.2 is replaced.
 */
export async function beginHold(name: string, cluster: Cluster): Promise<void> {
  const config = configForCluster(installedConfig(), name);
  if (config.dryRun || !config.chores.includes('protect-claims')) return;
  const session = openSession({ name, cluster, config });
  await runChore(listNamespaces, namespaceRef(installNamespace), session);
}

/** Quarantines what is held and removes the policy, unless that is to stay. Says whether it stays. */
export async function leaveHold(name: string, cluster: Cluster, keeps: boolean): Promise<boolean> {
  const isAnothers = (await installedObjects(cluster)).length > 0;
  if (isAnothers) return false;
  const policy = await cluster.get('ValidatingAdmissionPolicy', '', holdName);
  if ((policy && keeps) || (await isClusterPaused(cluster))) return policy !== undefined;
  await endHolds({ name, cluster, config: configForCluster(installedConfig(), name) });
  return false;
}
