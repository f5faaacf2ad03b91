import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import type { ActionTaken } from '../../events/bus.ts';
import { isSystemNamespace, settingPrefix } from '../../events/names.ts';
import { claimKey } from '../shared/storage/locate.ts';
import { ignoreForbidden, isConflict, messageOf } from '../shared/kubernetes/errors.ts';
import { isTerminating, namespaceRef } from '../shared/kubernetes/objects.ts';
import { announce } from '../shared/runtime/outcomes.ts';
import { runChore } from '../shared/runtime/runner.ts';
import { openSession, type SessionOptions } from '../shared/runtime/session.ts';
import { runUntilDone } from '../shared/runtime/until-done.ts';
import { readVolumesOnSameDisk } from './elsewhere.ts';
import { volumeKey } from './locate.ts';
import {
  chooseLatest,
  chooseOne,
  hasRestored,
  hintFor,
  readRestorable,
  RestoreError,
  type Candidate,
} from './restore/choose.ts';
import { endOfRestore, restoreChore, type RestoreOrder } from './restore/chore.ts';

// Brings claims back onto their volumes, with the caller's rights. All progress is on the volumes,
// so running a restore again finishes one that was cut short.

export { RestoreError };

interface Request {
  namespace: string;
  replace?: boolean;
  /** Milliseconds. */
  timeout: number;
}

export interface RestoreRequest extends Request {
  /** The name that the claim had. */
  name: string;
  as?: string;
  volume?: string;
}

export interface Restoration {
  actions: ActionTaken[];
  /** The names of the claims that are back, or would be. */
  restored: string[];
  failures: string[];
  /** The names of those that have older volumes too. */
  withOlder: string[];
}

const claimsAtOnce = 25;

/** One command takes one place under the cap, however many claims it replaces: it is an emergency's way out. */
function holderFor({ replace }: Request): string | undefined {
  return replace ? `restore-${randomUUID()}` : undefined;
}

async function carryOut(
  options: SessionOptions,
  order: RestoreOrder,
  timeout: number,
): Promise<ActionTaken[]> {
  const { namespace, name, volume } = order;
  if (isSystemNamespace(namespace))
    throw new RestoreError(
      `kubetender changes nothing in ${namespace}. Restore the claim with kubectl.`,
    );
  const key = claimKey(namespace, name);
  const patience = { timeout, stopsAtFinding: true };
  const { ending, actions, findings } = await runUntilDone(
    restoreChore(order),
    key,
    options,
    patience,
  );
  if (ending === 'blocked')
    throw new RestoreError(findings.map(({ message }) => message).join('\n'));
  if (ending !== 'done')
    throw new RestoreError(
      `${namespace}/${name} is not bound yet. PersistentVolume ${volume} is safe: run the command again to go on.`,
    );
  const last = options.config.dryRun
    ? undefined
    : await runChore(endOfRestore, volumeKey(namespace, volume), openSession(options)).catch(
        ignoreForbidden,
      );
  const isTouch = ({ reason, object }: ActionTaken): boolean =>
    reason === 'ClaimRecreated' && !!object.uid;
  return [...actions.filter((action) => !isTouch(action)), ...(last?.actions ?? [])];
}

/** Restores one claim. */
export async function restore(
  options: SessionOptions,
  request: RestoreRequest,
): Promise<ActionTaken[]> {
  const { namespace, timeout } = request;
  const chosen = chooseOne(await readRestorable(options.cluster, namespace), request);
  if (!chosen) return [];
  const home = await options.cluster.get('Namespace', '', namespace);
  if (!home || isTerminating(home))
    throw new RestoreError(
      `The namespace ${namespace} is gone. Create it again, then restore; or restore it with all its claims, with --all.`,
    );
  const name = request.as ?? request.name;
  const [onSameDisk] = (await readVolumesOnSameDisk(options.cluster, [chosen.volume])).values();
  const order = {
    namespace,
    name,
    volume: chosen.volume.metadata.name,
    replacingAs: holderFor(request),
    onSameDisk,
  };
  return carryOut(options, order, timeout);
}

/** A namespace that protected its claims does so again, or the next delete would cost them. */
async function recreateNamespace(
  options: SessionOptions,
  name: string,
  chosen: Candidate[],
): Promise<ActionTaken> {
  const { cluster, config } = options;
  const isProtecting = chosen.some(({ record }) => record.protectedBy === 'namespace');
  const annotations = isProtecting ? { [`${settingPrefix}protect-claims`]: 'enabled' } : undefined;
  const object = { apiVersion: 'v1', kind: 'Namespace', metadata: { name, annotations } };
  if (!config.dryRun) {
    await cluster.write({ verb: 'create', object }).catch((error: unknown) => {
      if (!isConflict(error)) throw error;
    });
  }
  const action: ActionTaken = {
    version: 1,
    cluster: options.name,
    chore: 'collect-claims',
    reason: 'NamespaceRecreated',
    message: `Namespace ${name} is made again${isProtecting ? ', with protect-claims' : ''}.`,
    object: namespaceRef(name),
    dryRun: config.dryRun,
  };
  await announce(openSession(options), [action], []);
  return action;
}

/** Restores every claim of a namespace or of one set, side by side. One that fails costs no other. */
export async function restoreAll(
  options: SessionOptions,
  request: Request & { set?: string; onWait?: (waitsFor: string) => void },
): Promise<Restoration> {
  const { cluster, config, mustStop } = options;
  const { namespace, set, timeout } = request;
  const deadline = Date.now() + timeout;
  let home = await cluster.get('Namespace', '', namespace);
  if (home && isTerminating(home))
    request.onWait?.(`the deletion of the namespace ${namespace} to finish`);
  while (home && isTerminating(home)) {
    if (config.dryRun || Date.now() > deadline || mustStop?.())
      throw new RestoreError(
        `The namespace ${namespace} is still being deleted. Run the command again once it is gone.`,
      );
    await sleep(500);
    home = await cluster.get('Namespace', '', namespace);
  }

  const restorable = await readRestorable(cluster, namespace);
  const choices = chooseLatest(restorable, set);
  const chosen = [...choices.values()].flatMap((one) => (one instanceof RestoreError ? [] : one));
  const whose = set ? `of StatefulSet ${set} ` : '';
  if (choices.size === 0 && !hasRestored(restorable, set))
    throw new RestoreError(
      `No claim ${whose}is quarantined in the namespace ${namespace}. ${hintFor(restorable)}`,
    );
  if (!home && set)
    throw new RestoreError(
      `The namespace ${namespace} is gone. Create it again, or restore it with --all.`,
    );

  const result: Restoration = {
    actions: home ? [] : [await recreateNamespace(options, namespace, chosen)],
    restored: [],
    failures: [...choices.values()].flatMap((one) =>
      one instanceof RestoreError ? one.message : [],
    ),
    withOlder: [],
  };
  if (!set && restorable.unreadable.length > 0) result.failures.push(hintFor(restorable));
  const replacingAs = holderFor(request);
  const sharing = await readVolumesOnSameDisk(
    cluster,
    chosen.map(({ volume }) => volume),
  );
  async function restoreOne({ volume, record }: Candidate): Promise<void> {
    const name = record.restore?.name ?? record.claim.name;
    const onSameDisk = sharing.get(volume.metadata.name);
    const order = { namespace, name, volume: volume.metadata.name, replacingAs, onSameDisk };
    try {
      result.actions.push(...(await carryOut(options, order, timeout)));
      result.restored.push(name);
    } catch (error) {
      if (!(error instanceof RestoreError)) throw error;
      result.failures.push(messageOf(error));
    }
    const isOlder = (one: Candidate): boolean =>
      one.volume !== volume && one.record.claim.name === name && one.record.cause !== 'replaced';
    if (restorable.candidates.some(isOlder)) result.withOlder.push(name);
  }
  await pMap(chosen, restoreOne, { concurrency: claimsAtOnce });
  return result;
}
