import { hour, second } from '../../events/duration.ts';
import { installNamespace } from '../../events/names.ts';
import {
  combine,
  type Action,
  type Context,
  type Decision,
  type Finding,
} from '../shared/chores/chore.ts';
import { annotateCommand, invalidSettings } from '../shared/chores/findings.ts';
import { counted } from '../shared/chores/words.ts';
import { copyLabel } from '../shared/copies/entry.ts';
import { limits, mebibyte } from '../shared/copies/room.ts';
import { partsOf, type Header, type Stored } from '../shared/copies/store.ts';
import { namespaceRef, type KubeObject } from '../shared/kubernetes/objects.ts';
import { effective, sourcesOf } from '../shared/settings/effective.ts';
import { headersOf, type Facts } from './read.ts';
import type { Update } from './update.ts';

export interface View extends Facts {
  /** By the namespace's UID. */
  updates: Map<string, Update>;
  /** Why a copy cannot be read. Nothing is then written or removed. */
  problem?: string;
}

/** No function or command takes this long over one generation. */
const abandonedAfter = hour;

function removal(name: string, why: string, more: Partial<Action>): (part: KubeObject) => Action {
  return (object) => ({
    reason: 'CopyRemoved',
    message: `Removed a copy of the objects of ${name}: ${why}.`,
    write: { verb: 'delete', object },
    ...more,
  });
}

function tidying(name: string, { superseded, unfinished }: Stored, { now }: Context): Action[] {
  const abandoned = unfinished
    .flatMap(({ parts }) => parts)
    .filter(
      ({ metadata }) =>
        Date.parse(metadata.creationTimestamp ?? '') + abandonedAfter < now.getTime(),
    );
  return [
    ...superseded.map(removal(name, 'a later one is whole', { quiet: true, protects: true })),
    ...abandoned.map(removal(name, 'it was never finished', { quiet: true })),
  ];
}

function stepFor(
  { name, shelf, isStopped }: View,
  uid: string,
  update: Update,
  context: Context,
): Decision {
  const stored = shelf.byUid.get(uid) ?? { unfinished: [], superseded: [] };
  const step = (actions: Action[]): Decision => ({ actions, findings: [] });
  if (update.is === 'overtaken')
    return { ...step([]), againAt: new Date(context.now.getTime() + second) };
  if (update.is === 'ended') {
    const remove = removal(name, 'nothing in it is to be kept any longer', {});
    return step(partsOf(stored).map((part, index) => ({ ...remove(part), quiet: index > 0 })));
  }
  if (update.is !== 'changed') return step(tidying(name, stored, context));
  return step(
    update.parts.map((object) => ({
      reason: 'ObjectsCopied',
      message: `Copied ${counted(update.objects, 'object')} of ${name}.`,
      write: { verb: 'create', object },
      quiet: true,
      // The first waits for the ledger, by which a sweep finds the copy of a deleted namespace. In a pause it would wait for ever.
      protects: context.memory !== undefined || isStopped,
    })),
  );
}

function findingsOn({ namespace: name, uid, unread, omitted, endsAt }: Header): Finding[] {
  const object = { ...namespaceRef(name), uid };
  const sizes = `${limits.namespace / mebibyte} MiB for a namespace, or ${limits.cluster / mebibyte} MiB for all`;
  const gaps = [
    unread.length > 0 &&
      `${unread.join(', ')} cannot be listed. Check that its API server or conversion webhook runs.`,
    omitted.length > 0 &&
      `not every ${omitted.join(', ')} fits in ${sizes}. All Secrets and PVCs are kept.`,
  ];
  const findings = gaps.flatMap((gap): Finding[] =>
    gap ? [{ reason: 'CopyIncomplete', object, message: `In the copy of ${name}, ${gap}` }] : [],
  );
  if (!endsAt) return findings;
  const message = `The namespace ${name} no longer has protect-objects. Its objects are copied until ${endsAt}. Set it to enabled to go on, or to disabled to stop now.`;
  const fix = annotateCommand(object, 'protect-objects', 'enabled');
  return [...findings, { reason: 'ProtectionEnding', object, message, fix }];
}

function unreadable({ name, problem }: View): Finding[] {
  if (!problem) return [];
  const message = `${problem}, so it is not kept up to date. Upgrade kubetender, or delete the Secrets in ${installNamespace} with the label ${copyLabel}=${name}, and with them what they could bring back.`;
  return [{ reason: 'UnreadableRecord', object: namespaceRef(name), message }];
}

export function decide(view: View, context: Context): Decision {
  const { now, shelf, updates } = view;
  const setting = effective('protect-objects', sourcesOf(undefined, now.namespace, context.config));
  const findings = [
    ...invalidSettings([setting]),
    ...unreadable(view),
    ...headersOf(shelf).flatMap((header) => (header.deletedAt ? [] : findingsOn(header))),
  ];
  const steps = [...updates].map(([uid, update]) => stepFor(view, uid, update, context));
  const decision = combine([...steps, { findings }]);
  const hasCopy = shelf.byUid.size + shelf.unreadable.length + decision.actions.length > 0;
  return { ...decision, memory: hasCopy ? { version: 1 } : null, remembersInPause: true };
}
