import { createInterface } from 'node:readline';
import { formatDuration } from '../../../events/duration.ts';
import { counted } from '../../../functions/shared/chores/words.ts';
import type { Summary } from '../../../functions/shared/copies/copy.ts';
import { groupBy } from '../../../functions/shared/kubernetes/group-by.ts';
import { describe, refOf, type KubeObject } from '../../../functions/shared/kubernetes/objects.ts';
import type { SessionOptions } from '../../../functions/shared/runtime/session.ts';
import { Failure } from '../errors.ts';
import { claimNamed, stageOf, stages, type Stage } from '../operations/restore/namespace/kinds.ts';
import { formerIn } from '../operations/restore/namespace/gone.ts';
import { reasonsToLeave } from '../operations/restore/namespace/objects.ts';
import { hasWork, type Plan } from '../operations/restore/namespace/plan.ts';
import { carryOutRestore, prepareRestore } from '../operations/restore/namespace/restore.ts';
import type { Result } from '../operations/restore/namespace/work.ts';
import type { OutputFlags } from '../options.ts';
import { plain, print, printJson, progress } from '../terminal.ts';

// `restore ns/NAME`: its plan, its question and its result.

export interface NamespaceFlags extends OutputFlags {
  only?: string[];
  uid?: string[];
  replace?: boolean;
  intoExisting?: boolean;
  yes?: boolean;
  dryRun?: boolean;
  timeout: number;
}

const namesShown = 10;

function formerWords(
  { namespace, isExact, deletedAt, readAt, fingerprint }: Summary,
  now: Date,
): string {
  const ago = (time: string): string => `${formatDuration(now.getTime() - Date.parse(time))} ago`;
  if (fingerprint === undefined)
    return `a copy that holds only what was deleted in ${namespace} before it went`;
  if (!isExact)
    return `the copy of ${namespace} that was written ${ago(readAt)}. It may lack later changes`;
  return deletedAt
    ? `the copy of ${namespace} at the moment before its delete, ${ago(deletedAt)}`
    : `${namespace} at the moment before its delete, from the last minutes of the API server's history`;
}

function sourceWords({ source, choices }: Plan, now: Date): string {
  const { name, own, hasStoredCopy } = source;
  const former = formerIn(source, choices);
  const latest = own?.entries.find(({ deletedAt }) => deletedAt)?.deletedAt;
  const ago = latest ? `, last ${formatDuration(now.getTime() - Date.parse(latest))} ago` : '';
  const deleted = hasStoredCopy
    ? `what was deleted in ${name} and is still in its copy${ago}`
    : `what was deleted in ${name} in the last minutes, from the API server's history`;
  return [former && formerWords(former.summary, now), own && deleted]
    .filter(Boolean)
    .join('; and ');
}

function listed(label: string, names: string[]): string {
  const more = names.length > namesShown ? `, and ${names.length - namesShown} more` : '';
  return `  ${label.padEnd(23)} ${names.toSorted().slice(0, namesShown).join(', ')}${more}`;
}

function byKind(objects: KubeObject[], suffix = ''): string[] {
  const sorted = objects.toSorted((one, other) => one.kind.localeCompare(other.kind));
  return [...groupBy(sorted, ({ kind }) => kind)].map(([kind, some]) => {
    const names = some.map(({ metadata }) => metadata.name);
    return listed(kind, names) + suffix;
  });
}

function planLines(plan: Plan, now: Date): string[] {
  const { source, create, disks, changed, left, notes, choices } = plan;
  const claims = disks.volumes.map(([name]) => claimNamed(name));
  const swapped = choices.replace ? changed.map(({ live }) => live) : [];
  const first: Partial<Record<Stage, string[]>> = {
    configuration: byKind(swapped, ': to the old value'),
    claims: byKind(claims, ': on the old disks'),
  };
  const steps = stages.flatMap((stage) => [
    ...(first[stage] ?? []),
    ...byKind(create.filter((object) => stageOf(object) === stage)),
  ]);
  const differing = changed.map(
    ({ live }) =>
      `${describe(live)} exists with another value than it had. --replace swaps the old one in, and keeps the newer in the copy.`,
  );
  return [
    `Source: ${sourceWords(plan, now)}.`,
    ...(hasWork(plan) ? ['To restore, in this order:'] : []),
    ...(source.own ? [] : [listed('Namespace', [source.name])]),
    ...steps,
    ...[...groupBy(left, ({ why }) => why)].flatMap(([why, some]) => [
      `Left out, because ${reasonsToLeave[why]}:`,
      ...byKind(some.map(({ object }) => object)),
    ]),
    ...(choices.replace ? [] : differing),
    ...notes,
  ];
}

function jsonOf(plan: Plan, now: Date, result?: Result): object {
  return {
    source: sourceWords(plan, now),
    plan: {
      create: plan.create.map(refOf),
      claims: plan.disks.volumes.map(([name, { volume }]) => ({
        name,
        volume: volume.metadata.name,
      })),
      otherValue: plan.changed.map(({ live }) => refOf(live)),
      leftOut: plan.left.map(({ object, why }) => ({
        object: refOf(object),
        why: reasonsToLeave[why],
      })),
      notes: plan.notes,
    },
    actions: result?.actions ?? [],
    findings: [],
    failures: [...plan.problems, ...(result?.failures ?? [])],
  };
}

async function confirm({ problems }: Plan, signal: AbortSignal): Promise<void> {
  problems.forEach(progress);
  process.stderr.write('Restore? [y/N] ');
  let answer = '';
  for await (const line of createInterface({ input: process.stdin, signal })) {
    answer = line;
    break;
  }
  process.stdin.destroy();
  signal.throwIfAborted();
  if (!/^y(?:es)?$/i.test(answer.trim()))
    throw new Failure('Nothing was changed. Answer y, or pass --yes.');
}

function isTooLate({ source: { own, former, hasStoredCopy }, all }: Plan): boolean {
  return own !== undefined && !former && !hasStoredCopy && all.length === 0;
}

function conclude(plan: Plan, result: Result | undefined): void {
  const { name } = plan.source;
  const failures = [...plan.problems, ...(result?.failures ?? []).sort()];
  if (result && hasWork(plan))
    progress(
      `Restored ${counted(result.objects, 'object')} and ${counted(result.disks, 'disk')} in ${name}.`,
    );
  if (failures.length > 0)
    throw new Failure(
      [`Not all of ${name} ${result ? 'is' : 'would be'} back.`, ...failures].join('\n'),
    );
  if (hasWork(plan)) return;
  if (isTooLate(plan))
    throw new Failure(
      `It is too late, or nothing was deleted: ${name} has no copy, and the API server's history, which goes back about five minutes, shows no delete in it.`,
    );
  progress('There is nothing to restore.');
}

export async function restoreNamespace(
  options: SessionOptions,
  name: string,
  flags: NamespaceFlags,
  signal: AbortSignal,
): Promise<void> {
  const plan = await prepareRestore(options, {
    ...{ ...flags, name, uids: flags.uid },
    only: flags.only?.flatMap((text) => text.split(',')),
    onWait: (what) => progress(`Waiting for ${what}`),
  });
  const now = options.cluster.now();
  const isJson = flags.output === 'json';
  for (const line of planLines(plan, now)) (isJson ? progress : print)(plain(line));
  if (hasWork(plan) && !flags.yes && !flags.dryRun) await confirm(plan, signal);
  // Without work it still finishes what an earlier run has begun.
  const result = flags.dryRun ? undefined : await carryOutRestore(options, plan, flags.timeout);
  if (isJson) printJson(jsonOf(plan, now, result));
  signal.throwIfAborted();
  conclude(plan, result);
}
