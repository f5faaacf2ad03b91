import { Option, type Command } from 'commander';
import * as z from 'zod';
import { minute } from '../../../../events/duration.ts';
import {
  labelSelectorSchema,
  relabelKinds,
  type Subject,
} from '../../../../functions/relabel/index.ts';
import { parseAssignment, type Assignment, type Request, type Goal } from './plan/request.ts';
import { describe, is, type KubeObject } from '../../../../functions/shared/kubernetes/objects.ts';
import { UsageError } from '../../errors.ts';
import {
  dryRunOption,
  durationOption,
  outputOption,
  type ClusterFlags,
  type OutputFlags,
} from '../../options.ts';
import { parseTarget } from '../../target.ts';

export interface Flags extends ClusterFlags, OutputFlags {
  filename?: string[];
  joinSelector?: boolean;
  updateDependents?: boolean;
  leaveDependents?: boolean;
  gitopsSuspended?: boolean;
  detach?: boolean;
  abort?: boolean;
  forget?: boolean;
  policyDelay?: number;
  timeout: number;
}

export interface Call {
  kind: Subject['kind'];
  name: string;
  /** The manifest's, if it names one. */
  namespace?: string;
  /** Without one, the call is about a journal that exists. */
  request?: Request;
}

/** The flags of every command that works through a journal. */
export function withJournalFlags(command: Command): Command {
  const alone = ['filename', 'joinSelector', 'detach'];
  const work = command.name();
  const forget = `end an unfinished ${work} and keep the workload that someone else created`;
  return command
    .option('--gitops-suspended', 'go ahead although Argo CD or Flux manages the workload')
    .option('--detach', 'write the journal, and leave the work to the relabel function')
    .addOption(new Option('--abort', `roll an unfinished ${work} back`).conflicts(alone))
    .addOption(new Option('--forget', forget).conflicts([...alone, 'abort']))
    .addOption(durationOption('--timeout <duration>', 'when to stop waiting', 10 * minute))
    .addOption(dryRunOption())
    .addOption(outputOption());
}

export function requestFor(goal: Goal, flags: Flags): Request {
  return {
    goal,
    dependents: flags.updateDependents ? 'update' : flags.leaveDependents ? 'leave' : 'refuse',
    gitOpsSuspended: flags.gitopsSuspended === true,
    policyDelay: flags.policyDelay ?? 0,
  };
}

function parseAssignments(words: string[]): Assignment[] {
  const seen = new Set<string>();
  return words.map((word) => {
    const assignment = parseAssignment(word);
    if (!assignment) {
      throw new UsageError(
        `Cannot use "${word}": expected KEY=VALUE or KEY-. Names and values have at most 63 letters, digits, "-", "_" and ".", and begin and end with a letter or digit.`,
      );
    }
    if (seen.has(assignment[0])) throw new UsageError(`The label ${assignment[0]} is given twice.`);
    seen.add(assignment[0]);
    return assignment;
  });
}

const labels = z.record(z.string(), z.string());

function isSubject(object: KubeObject): object is Subject {
  return relabelKinds.some((kind) => is(kind, object));
}

function check(manifest: Subject, files: string[], namespace: string | undefined): void {
  const selector = manifest.kind === 'ReplicationController' ? labels : labelSelectorSchema;
  const spec = z.object({ selector, template: z.object({ metadata: z.object({ labels }) }) });
  const [issue] = z.object({ spec }).safeParse(manifest).error?.issues ?? [];
  if (issue)
    throw new UsageError(
      `${manifest.kind} ${manifest.metadata.name} in ${files.join(', ')}: ${issue.path.join('.')}: ${issue.message}`,
    );
  if (namespace && manifest.metadata.namespace !== namespace) {
    throw new UsageError(
      `The manifest is for the namespace ${manifest.metadata.namespace ?? ''}, not ${namespace}.`,
    );
  }
}

/** The workload that is named, or else every one in the files. */
async function callsIn(files: string[], named: Call | undefined, flags: Flags): Promise<Call[]> {
  const { readManifests } = await import('../../files/manifests.ts');
  const { objects } = await readManifests(files, flags.namespace ?? '');
  const release = objects.map(({ object }) => object);
  const manifests = release
    .filter(isSubject)
    .filter(
      ({ kind, metadata }) => !named || (kind === named.kind && metadata.name === named.name),
    );
  if (manifests.length === 0) {
    const wanted = named ? `${named.kind} ${named.name}` : 'workload';
    throw new UsageError(`There is no ${wanted} in ${files.join(', ')}.`);
  }
  const names = manifests.map(describe);
  const repeated = names.find((name, index) => names.indexOf(name) < index);
  if (repeated) throw new UsageError(`There is more than one ${repeated} in ${files.join(', ')}.`);
  return manifests.map((manifest) => {
    check(manifest, files, flags.namespace);
    const { name, namespace } = manifest.metadata;
    const request = requestFor({ type: 'manifest', manifest, release }, flags);
    return {
      kind: manifest.kind,
      name,
      namespace: namespace === '' ? undefined : namespace,
      request,
    };
  });
}

export async function parseCalls([first, ...changes]: string[], flags: Flags): Promise<Call[]> {
  const target = first === undefined ? undefined : parseTarget(first, relabelKinds, '');
  const named = target && { kind: target.kind, name: target.name };

  if (flags.filename) {
    if (changes.length > 0) throw new UsageError('Give either labels or -f, not both.');
    return callsIn(flags.filename, named, flags);
  }
  if (!named)
    throw new UsageError('Name a workload, as in: kubetender relabel deploy/web tier=front');
  if (changes.length === 0) return [named];
  const assignments = parseAssignments(changes);
  const joinSelector = flags.joinSelector === true;
  return [{ ...named, request: requestFor({ type: 'changes', assignments, joinSelector }, flags) }];
}
