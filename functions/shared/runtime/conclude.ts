import { second } from '../../../events/duration.ts';
import { installNamespace, settingPrefix } from '../../../events/names.ts';
import { earliest, isChore, type Action, type Decision, type Finding } from '../chores/chore.ts';
import { distinct } from '../chores/findings.ts';
import { describe } from '../kubernetes/objects.ts';
import { isClusterPaused } from '../storage/pause.ts';
import { chunksOf } from './discover.ts';
import { fingerprintOf } from './entries.ts';
import { actionEntry, announce } from './outcomes.ts';
import { withoutFalseOrphans } from './relabels.ts';
import { entriesOf, mustHandBack, raise, type Outcome, type Run } from './run.ts';
import { signatureOf } from './step.ts';

// The three ways in which a run ends.

const relabelWait = 15 * second;

/** So many findings are announced before the ledger notes them, so that a stop repeats few. */
const findingsAtOnce = 100;

export function speaksInPause({ task }: Run): boolean {
  return isChore(task) && task.speaksInPause === true;
}

/** Announces the findings that are new, and only then records them: a crash repeats, never loses. */
async function announceNews(run: Run, findings: Finding[]): Promise<'done' | 'unfinished'> {
  const { key, whole, session } = run;
  const before = new Set((await run.announced.read()).announced);
  const holding = new Set(findings.map(fingerprintOf));
  const fresh = findings.filter((finding) => !before.has(fingerprintOf(finding)));
  // A look at one claim cannot tell which of its namespace's findings have ended. The sweep can.
  const ended = new Set(key === whole ? [...before].filter((one) => !holding.has(one)) : []);
  if (fresh.length + ended.size === 0) return 'done';
  if (!speaksInPause(run) && (await isClusterPaused(session.cluster))) return 'done';

  for (const some of fresh.length > 0 ? chunksOf(fresh, findingsAtOnce) : [[]]) {
    await raise(run, entriesOf(run, some));
    await run.announced.update(({ announced }) => ({
      announced: [
        ...new Set([...announced.filter((one) => !ended.has(one)), ...some.map(fingerprintOf)]),
      ],
    }));
    run.turn -= some.length;
    if (mustHandBack(run) && some.at(-1) !== fresh.at(-1)) return 'unfinished';
  }
  return 'done';
}

export async function conclude(
  run: Run,
  decision: Decision,
  waitsForRelabel: boolean,
): Promise<Outcome> {
  const { session, outcome } = run;
  const blocks = decision.actions.flatMap((action) => run.blocked.get(signatureOf(action)) ?? []);
  const findings = distinct([
    ...(await withoutFalseOrphans(session.cluster, run.whole, decision.findings)),
    ...blocks.flatMap(({ finding }) => finding ?? []),
  ]);
  outcome.findings = outcome.findings.concat(entriesOf(run, findings));
  outcome.waitsFor = waitsForRelabel ? 'a relabel or a resize there to end' : decision.waitsFor;
  outcome.againAt = earliest([
    decision.againAt,
    ...blocks.map(({ againAt }) => againAt),
    waitsForRelabel ? new Date(session.now().getTime() + relabelWait) : undefined,
  ]);

  return (await announceNews(run, findings)) === 'done'
    ? outcome
    : { ...outcome, unfinished: true };
}

/** A dry run shows the first step only, for the next would depend on its result. */
export async function rehearse(run: Run, decision: Decision, due: Action[]): Promise<Outcome> {
  const { task, session } = run;
  const actions = due.map((action) => actionEntry(session, task.name, action));
  const findings = entriesOf(
    run,
    distinct([
      ...decision.findings,
      ...(decision.notices ?? []),
      ...due.flatMap((action) => action.findings ?? []),
    ]),
  );
  await announce(
    session,
    actions.filter((_, index) => !due[index]?.quiet),
    findings,
  );
  return { actions, findings };
}

export function paused(run: Run): Outcome {
  const { task, whole, session, outcome } = run;
  const message = `${task.name} has work to do on ${describe(whole)}, but the whole cluster is paused: the namespace ${installNamespace} has ${settingPrefix}paused.`;
  session.log.info(message);
  outcome.findings.push(...entriesOf(run, [{ reason: 'ClusterPaused', object: whole, message }]));
  return outcome;
}
