import { setTimeout as sleep } from 'node:timers/promises';
import type { ActionTaken } from '../../../../events/bus.ts';
import { formatDuration, second } from '../../../../events/duration.ts';
import { settingPrefix } from '../../../../events/names.ts';
import { actionsFor, type Task } from '../../../../functions/shared/chores/chore.ts';
import { ignoreForbidden } from '../../../../functions/shared/kubernetes/errors.ts';
import {
  isTerminating,
  namespaceRef,
  type KubeObject,
} from '../../../../functions/shared/kubernetes/objects.ts';
import { replaceDeletedVolumes } from '../../../../functions/shared/runtime/end-holds.ts';
import type { SessionOptions } from '../../../../functions/shared/runtime/session.ts';
import { runUntilDone } from '../until-done.ts';
import { isHoldable } from '../../../../functions/shared/storage/hold/list.ts';
import { keyOfParts, volumeKey } from '../../../../functions/shared/storage/locate.ts';
import { protection } from '../../../../functions/shared/storage/protection.ts';
import { readNeighbours } from '../../../../functions/shared/storage/volume/neighbours.ts';
import {
  chooseAll,
  chooseOne,
  hasRestored,
  hintFor,
  readRestorable,
  RestoreError,
  type Candidate,
  type Restorable,
} from './choose.ts';
import { refusalsOf } from './preflight.ts';
import { carryOut } from './task.ts';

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
}

/** A new policy is in force after about a second, and a restored volume then gets its own policy back. */
const holdPatience = 10 * second;

/** Restores these volumes under these names. */
export async function restoreChosen(
  options: SessionOptions,
  restorable: Restorable,
  chosen: [name: string, Candidate][],
  request: Request,
  isNew = false,
): Promise<Restoration> {
  const { cluster, config } = options;
  const { namespace } = restorable;
  const isAtStake = (request.replace ?? config.dryRun) && !isNew;
  const refusals = isAtStake
    ? await refusalsOf(cluster, restorable, chosen)
    : new Map<string, string>();
  const allowed = chosen.filter(([name]) => !refusals.has(name));
  const neighbours = await readNeighbours(
    cluster,
    allowed.map(([, { volume }]) => volume),
  );
  const orders = allowed.map(([name, { volume }]) => ({
    name,
    volume: volume.metadata.name,
    onSameDisk: neighbours.get(volume.metadata.name)?.onSameDisk,
  }));
  const { actions, failures } = await carryOut(options, namespace, orders, request);

  const back = orders.filter(({ name }) => !failures.has(name));
  const key = keyOfParts(
    namespace,
    back.map(({ volume }) => volumeKey(namespace, volume)),
  );
  const last =
    back.length > 0 && !config.dryRun
      ? await runUntilDone(protection, key, options, { timeout: holdPatience }).catch(
          ignoreForbidden,
        )
      : undefined;
  return {
    actions: [...actions, ...(last?.actions ?? [])],
    restored: back.map(({ name }) => name),
    failures: [...refusals.values(), ...failures.values()],
  };
}

/** A held volume that has itself been deleted is first replaced by a second one for its disk. */
export async function readChoices(options: SessionOptions, namespace: string): Promise<Restorable> {
  const restorable = await readRestorable(options, namespace);
  const deleted = restorable.candidates.flatMap(({ volume }) =>
    isTerminating(volume) && isHoldable(volume) ? volume.metadata.name : [],
  );
  if (deleted.length === 0 || options.config.dryRun) return restorable;
  await replaceDeletedVolumes(options, namespace, deleted);
  const replaced = await readRestorable(options, namespace);
  return {
    ...replaced,
    candidates: replaced.candidates.filter(
      ({ volume }) => !isTerminating(volume) || isHoldable(volume),
    ),
  };
}

/** Restores one claim. */
export async function restore(
  options: SessionOptions,
  request: RestoreRequest,
): Promise<ActionTaken[]> {
  const { namespace, name, as = name } = request;
  const restorable = await readChoices(options, namespace);
  const chosen = chooseOne(restorable, request);
  if (!chosen) return [];
  const existing = await options.cluster.get('Namespace', '', namespace);
  if (!existing || isTerminating(existing))
    throw new RestoreError(
      `The namespace ${namespace} is gone. Create it again, then restore; or restore it with all its claims, with --all.`,
    );
  const { actions, failures } = await restoreChosen(options, restorable, [[as, chosen]], request);
  if (failures.length > 0) throw new RestoreError(failures.join('\n'));
  return actions;
}

/** The settings that the namespace had, as far as its volumes' terms show them. Without them, those would end after a notice. */
function settingsOfNamespace(chosen: Candidate[]): Record<string, string> {
  const records = chosen.map(({ record }) => record);
  const windows = records.flatMap(({ windowBy, undoWindow }) =>
    windowBy === 'namespace' ? undoWindow : [],
  );
  const isKept = records.some(({ keptBy }) => keptBy === 'namespace');
  return {
    ...(records.some(({ protectedBy }) => protectedBy === 'namespace') && {
      'protect-claims': 'enabled',
    }),
    ...(windows.length > 0 && {
      'undo-window': formatDuration(windows.reduce((one, other) => Math.max(one, other))),
    }),
    ...(isKept && { keep: 'enabled' }),
  };
}

function recreateNamespace(name: string, chosen: Candidate[]): Task<KubeObject | undefined> {
  const own = Object.entries(settingsOfNamespace(chosen));
  const annotations = Object.fromEntries(own.map(([key, value]) => [settingPrefix + key, value]));
  const words =
    own.length > 0 ? `, with ${own.map(([key, value]) => `${key}=${value}`).join(' and ')}` : '';

  return {
    name: 'protect-claims',
    read: (_, reader) => reader.get('Namespace', '', name),
    decide(existing) {
      const object = { apiVersion: 'v1', kind: 'Namespace', metadata: { name, annotations } };
      const write = existing ? undefined : ({ verb: 'create', object } as const);
      return {
        actions: actionsFor(write, {
          reason: 'NamespaceRecreated',
          message: `Namespace ${name} is made again${words}.`,
        }),
        findings: [],
      };
    },
  };
}

/** Returns whether it exists. */
export async function awaitDeletion(
  options: SessionOptions,
  { namespace, timeout, onWait }: Request & { onWait?: (waitsFor: string) => void },
): Promise<boolean> {
  const { cluster, config, mustStop } = options;
  const deadline = Date.now() + timeout;
  for (let isFirst = true; ; isFirst = false) {
    const existing = await cluster.get('Namespace', '', namespace);
    if (!existing || !isTerminating(existing)) return existing !== undefined;
    if (isFirst) onWait?.(`the deletion of the namespace ${namespace} to finish`);
    if (config.dryRun || Date.now() > deadline || mustStop?.())
      throw new RestoreError(
        `The namespace ${namespace} is still being deleted. Run the command again once it is gone.`,
      );
    await sleep(500);
  }
}

/** Restores every claim of a namespace or of one set, side by side. One that fails costs no other. */
export async function restoreAll(
  options: SessionOptions,
  request: Request & { set?: string; onWait?: (waitsFor: string) => void },
): Promise<Restoration> {
  const { namespace, set } = request;
  const exists = await awaitDeletion(options, request);
  const restorable = await readChoices(options, namespace);
  const choices = chooseAll(restorable, set);
  const chosen = choices.flatMap((one) => (one instanceof RestoreError ? [] : one));
  if (choices.length === 0 && !hasRestored(restorable, set))
    throw new RestoreError(
      `No claim ${set ? `of StatefulSet ${set} ` : ''}is quarantined in the namespace ${namespace}. ${hintFor(restorable)}`,
    );
  if (!exists && set)
    throw new RestoreError(
      `The namespace ${namespace} is gone. Create it again, or restore it with --all.`,
    );

  const made = exists
    ? undefined
    : await runUntilDone(
        recreateNamespace(namespace, restorable.candidates),
        namespaceRef(namespace),
        options,
      );
  if (made?.ending === 'blocked')
    throw new RestoreError(made.findings.map(({ message }) => message).join('\n'));
  const named = chosen.map((one): [string, Candidate] => [
    one.record.restore?.name ?? one.record.claim.name,
    one,
  ]);
  const { actions, restored, failures } = await restoreChosen(
    options,
    restorable,
    named,
    request,
    !exists,
  );
  return {
    actions: [...(made?.actions ?? []), ...actions],
    restored,
    failures: [
      ...choices.flatMap((one) => (one instanceof RestoreError ? one.message : [])),
      ...(!set && restorable.unreadable.length > 0 ? [hintFor(restorable)] : []),
      ...failures,
    ],
  };
}
