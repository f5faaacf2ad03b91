import { second } from '../../../events/duration.ts';
import type { Action, Finding } from '../chores/chore.ts';
import { isConflict, isNotFound, isRefusal, messageOf } from '../kubernetes/errors.ts';
import { describe, refOf } from '../kubernetes/objects.ts';
import type { Refusal } from '../storage/gate.ts';
import { actionEntry } from './outcomes.ts';
import { entriesOf, raise, type Run } from './run.ts';

// One write, and what becomes of it.

const repeatsAllowed = 3;

/** The same for the same write to the same object, whatever its resourceVersion and the times in it. */
export function signatureOf({ write }: Action): string {
  const text = JSON.stringify([
    write.verb,
    refOf(write.object),
    write.verb === 'patch' && write.patch,
  ]);
  return text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, '');
}

function reverted({ write, reason }: Action): Finding {
  const object = refOf(write.object);
  return {
    reason: 'WriteReverted',
    object,
    message: `A write to ${describe(object)} (${reason}) does not last: a controller or an admission webhook undoes it. Find out which, or pause the object.`,
  };
}

function refused({ write, reason, whenRefused }: Action, error: unknown): Finding | undefined {
  const object = refOf(write.object);
  const answer = messageOf(error).slice(0, 500);
  const message = `The API server refused to ${write.verb} ${describe(object)} (${reason}): ${answer}`;
  return whenRefused ? whenRefused(answer) : { reason: 'WriteRefused', object, message };
}

async function report(run: Run, action: Action): Promise<void> {
  const { task, session, outcome } = run;
  const entry = actionEntry(session, task.name, action);
  const findings = entriesOf(run, action.findings ?? []);
  outcome.actions.push(entry);
  outcome.findings.push(...findings);
  if (action.quiet)
    session.log.debug(entry.message, { reason: entry.reason, object: entry.object });
  await raise(run, findings, action.quiet ? [] : [entry]);
}

/** Notes that a write was turned back. The first time the key is read again, which usually tells why. */
export function turnBack(run: Run, action: Action, refusal?: Refusal): void {
  const signature = signatureOf(action);
  const object = refOf(action.write.object);
  const message = `A write to ${describe(object)} (${action.reason}) was not made: ${refusal?.why ?? ''}.`;
  if (refusal?.passes)
    run.blocked.set(signature, { againAt: new Date(run.session.now().getTime() + second) });
  else if (run.tries.has(signature))
    run.blocked.set(signature, { finding: refusal && { reason: 'WriteBlocked', object, message } });
  else run.tries.set(signature, 1);
}

/** Makes a write. One that is refused, or keeps being undone, is not tried again in this run. */
export async function attempt(run: Run, action: Action): Promise<void> {
  const signature = signatureOf(action);
  const count = run.tries.get(signature) ?? 0;
  if (count >= repeatsAllowed)
    return void run.blocked.set(signature, { finding: reverted(action) });
  run.turn--;
  try {
    await run.session.cluster.write(action.write);
  } catch (error) {
    // The object is no longer as it was read. A create that finds nothing has nowhere to go.
    if (isConflict(error) || (isNotFound(error) && action.write.verb !== 'create')) return;
    if (!isRefusal(error) && !isNotFound(error)) throw error;
    return void run.blocked.set(signature, { finding: refused(action, error) });
  }
  run.tries.set(signature, count + 1);
  await report(run, action);
}
