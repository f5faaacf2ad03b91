// The safe order. The chores are stopped first, or they would put back what is taken off. The
// configuration and the ledgers go last, for every step before them obeys what they hold.
import pMap from 'p-map';
import type { ObjectRef } from '../../../../events/bus.ts';
import { minute } from '../../../../events/duration.ts';
import { isKind, kinds, workloadKinds } from '../../../../events/kinds.ts';
import { installNamespace } from '../../../../events/names.ts';
import type { Key, Task } from '../../../../functions/shared/chores/chore.ts';
import { annotateCommand } from '../../../../functions/shared/chores/findings.ts';
import { isNotFound, messageOf } from '../../../../functions/shared/kubernetes/errors.ts';
import { groupBy } from '../../../../functions/shared/kubernetes/group-by.ts';
import {
  controllerOf,
  describe,
  isTerminating,
  namespaceRef,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { pathOf } from '../../../../functions/shared/kubernetes/paths.ts';
import { endHolds } from '../../../../functions/shared/runtime/end-holds.ts';
import type { Target } from '../../../../functions/shared/runtime/platform.ts';
import { runUntilDone } from '../until-done.ts';
import { keyOfParts, volumeKey } from '../../../../functions/shared/storage/locate.ts';
import { isClusterPaused } from '../../../../functions/shared/storage/pause.ts';
import { standInOf } from '../../../../functions/shared/storage/volume/record.ts';
import type { Report } from '../../report.ts';
import { progress, shellCommand } from '../../terminal.ts';
import { releaseClaims } from '../release.ts';
import { restartInTurn } from '../unpin.ts';
import { findRemnants, type Remnant } from './remnants.ts';
import { purgeVolumes } from './volumes.ts';
import { leaveWorkload } from './workloads.ts';

export interface Choices {
  purge?: boolean;
  restarts: boolean;
  timeout: number;
}

export interface Removal extends Report {
  failures: string[];
}

/** Whether it is meant to come off with these choices. */
export function isToGo({ part, restarts, isNeeded }: Remnant, choices: Choices): boolean {
  if (part === 'workload') return choices.restarts || !restarts;
  if (part === 'quarantined' || isNeeded) return choices.purge === true;
  return ['unfinished', 'installation', 'hold', 'claim', 'protected', 'copy'].includes(part);
}

const chore = 'uninstall';

const among = (remnants: Remnant[], ...parts: Remnant['part'][]): Remnant[] =>
  remnants.filter(({ part }) => parts.includes(part));

async function remove(target: Target, object: ObjectRef, removal: Removal): Promise<void> {
  const { kind, namespace, name, uid } = object;
  if (!isKind(kind)) throw new Error(`${kind} is not a built-in kind`);
  const body = { preconditions: { uid }, propagationPolicy: 'Background' };
  try {
    const path = pathOf(kinds[kind], namespace, name);
    await target.cluster.request({ method: 'DELETE', path, body });
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
  removal.actions.push({
    version: 1,
    cluster: target.name,
    chore,
    object,
    dryRun: false,
    reason: 'Uninstalled',
    message: `Deleted ${describe(object)}.`,
  });
}

/** Deleting the namespace would take along whatever someone else has put there. */
async function findOthersObject({ cluster }: Target): Promise<string | undefined> {
  const others = ['PersistentVolumeClaim', 'Secret', 'ConfigMap', 'Service', 'Pod'] as const;
  for (const kind of [...others, ...workloadKinds]) {
    const found = (await cluster.listMetadata(kind, { namespace: installNamespace })).find(
      (one) =>
        kind === 'PersistentVolumeClaim' ||
        !(controllerOf(one) ?? (isTerminating(one) || one.metadata.name.endsWith('-ca.crt'))),
    );
    if (found) return describe(found);
  }
  return undefined;
}

async function removeInstallNamespace(
  target: Target,
  own: Remnant[],
  removal: Removal,
): Promise<void> {
  const namespace = own.find(({ object }) => object.kind === 'Namespace');
  for (const { object } of own.filter((one) => one !== namespace))
    await remove(target, object, removal);
  if (!namespace) return;
  const other = await findOthersObject(target);
  if (other) progress(`The namespace ${installNamespace} stays, for it still holds ${other}.`);
  else await remove(target, namespace.object, removal);
}

/** The copies and the ledgers, unless a volume in quarantine or another run of the command needs them. */
async function removeState(target: Target, choices: Choices, removal: Removal): Promise<void> {
  const left = await findRemnants(target.cluster);
  // A volume that could not be released may be about to go.
  const unreleased = new Set(among(left, 'protected').map((one) => one.claimNamespace));
  const unneeded = among(left, 'copy').filter(
    ({ isNeeded, claimNamespace }) => !isNeeded && !unreleased.has(claimNamespace),
  );
  for (const { object } of unneeded) await remove(target, object, removal);
  const needsLedgers = (one: Remnant): boolean =>
    one.part === 'quarantined' || (isToGo(one, choices) && !unneeded.includes(one));
  if (!left.some(needsLedgers)) await removeInstallNamespace(target, among(left, 'home'), removal);
}

/** `--purge` is no word on a volume that was in use when it was given. */
function askedToPurge(found: Remnant[], stopped: Remnant[]): Remnant[] {
  const asked = new Set(
    among(found, 'quarantined', 'hold').flatMap(({ object: { name } }) => [name, standInOf(name)]),
  );
  return among(stopped, 'quarantined').filter(({ object }) => asked.has(object.name));
}

/** Fills `removal` as it goes, so that what was done can be told even if a step throws. */
export async function removeRemnants(
  target: Target,
  found: Remnant[],
  choices: Choices,
  { removal, signal }: { removal: Removal; signal: AbortSignal },
): Promise<void> {
  async function run(work: Task, key: Key): Promise<void> {
    signal.throwIfAborted();
    const options = { ...target, mustStop: () => signal.aborted };
    try {
      const ended = await runUntilDone(work, key, options, {
        stopsAtFinding: true,
        timeout: minute,
      });
      for (const action of ended.actions) removal.actions.push(action);
      for (const finding of ended.findings) removal.findings.push(finding);
    } catch (error) {
      removal.failures.push(`${describe(key)}: ${messageOf(error)}`);
    }
  }

  for (const { object } of among(found, 'installation')) await remove(target, object, removal);
  if (await isClusterPaused(target.cluster)) {
    const resume = shellCommand(annotateCommand(namespaceRef(installNamespace), 'paused'));
    removal.failures.push(
      `The cluster is paused, so only the installation was removed. Run ${resume}, and then this command again.`,
    );
    return;
  }

  // The chores were at work until now.
  const running = await findRemnants(target.cluster);
  if (among(running, 'unfinished').length > 0) return;
  // Restarts can take long, and whoever stops the command meanwhile still has the hold.
  const workloads = new Map(
    among(running, 'workload')
      .filter((one) => isToGo(one, choices))
      .map(({ object, restarts = false }) => [object, restarts]),
  );
  const { actions, failures } = await restartInTurn(
    target,
    [...workloads.keys()],
    (key) => leaveWorkload(target, key, workloads.get(key) ?? false),
    { timeout: choices.timeout, signal },
  );
  for (const action of actions) removal.actions.push({ ...action, chore });
  removal.failures.push(...failures);
  signal.throwIfAborted();

  removal.actions.push(...(await endHolds({ ...target, isReleasing: true })));
  const stopped = await findRemnants(target.cluster);
  // A ledger may be all that keeps a claim from collection.
  const namespaces = among(stopped, 'claim', 'protected', 'home').flatMap(
    ({ part, claimNamespace, object }) =>
      claimNamespace ?? (part === 'home' ? [] : object.namespace),
  );
  await pMap(new Set(namespaces), (name) => run(releaseClaims(true), namespaceRef(name)), {
    concurrency: 4,
  });
  for (const [namespace, some] of groupBy(
    choices.purge ? askedToPurge(found, stopped) : [],
    ({ claimNamespace = '' }) => claimNamespace,
  ))
    await run(
      purgeVolumes,
      keyOfParts(
        namespace,
        some.map(({ object }) => volumeKey(namespace, object.name)),
      ),
    );

  signal.throwIfAborted();
  await removeState(target, choices, removal);
}
