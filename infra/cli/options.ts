import { InvalidArgumentError, Option, type Command } from 'commander';
import { durationExamples, formatDuration, minute, parseDuration } from '../../events/duration.ts';
import { UsageError } from './errors.ts';

export interface ClusterFlags {
  kubeconfig?: string;
  context?: string;
  namespace?: string;
  config?: string;
  insecureRegistry?: string[];
  dryRun?: boolean;
}

export interface FleetFlags extends Omit<ClusterFlags, 'context'> {
  context?: string[];
  allContexts?: boolean;
  aws?: boolean;
}

export interface OutputFlags {
  output: 'table' | 'json';
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function withConfigFlags(command: Command): Command {
  return command
    .option('--config <file>', 'the configuration (default: the one installed in the cluster)')
    .option('--insecure-registry <host:port>', 'allow a private, plain-HTTP registry', collect);
}

/** For a command that covers the whole cluster, and so takes no `-n`. */
export function withContextFlags(
  command: Command,
  context = new Option('--context <name>', "the kubeconfig's context"),
): Command {
  return withConfigFlags(command)
    .option('--kubeconfig <file>', 'the kubeconfig (default: $KUBECONFIG, or ~/.kube/config)')
    .addOption(context);
}

export function withClusterFlags(command: Command, context?: Option): Command {
  return withContextFlags(command, context).option('-n, --namespace <name>', 'the namespace');
}

/** The flags that aim a suggested command at the same cluster. Without them it could change another. */
export function aimOf({ kubeconfig, context }: ClusterFlags): string[] {
  return [
    ...(kubeconfig ? [`--kubeconfig=${kubeconfig}`] : []),
    ...(context ? [`--context=${context}`] : []),
  ];
}

/** For a command that covers every namespace anyway: kubectl's users type it all the same. */
export function allNamespacesOption(): Option {
  return new Option('-A, --all-namespaces', 'every namespace (the default)').conflicts('namespace');
}

/** For a command that reports on several clusters at once. */
export function withFleetFlags(command: Command): Command {
  const contexts = new Option('--context <name>', "the kubeconfig's context; may be repeated");
  return withClusterFlags(command, contexts.argParser(collect))
    .addOption(new Option('--all-contexts', 'every context of the kubeconfig').conflicts('context'))
    .addOption(allNamespacesOption())
    .option('--aws', 'also ask EC2 for EBS volumes that no scanned cluster names');
}

export function outputOption(formats = ['table', 'json']): Option {
  return new Option('-o, --output <format>', 'the output format').choices(formats).default('table');
}

/** For the commands that restart workloads one after the other. */
export function rolloutTimeoutOption(): Option {
  return durationOption('--timeout <duration>', 'how long to wait for each rollout', 10 * minute);
}

export function dryRunOption(): Option {
  return new Option('--dry-run', 'show what would be done, and write nothing');
}

/** For `addHelpText('after', …)`. */
export function examples(...lines: string[]): string {
  return `\nExamples:\n${lines.map((line) => `  ${line}`).join('\n')}`;
}

/** Its value is in milliseconds. */
export function durationOption(flags: string, description: string, fallback?: number): Option {
  const option = new Option(flags, description);
  if (fallback !== undefined) option.default(fallback, formatDuration(fallback));
  return option.argParser((text) => {
    const milliseconds = parseDuration(text);
    if (milliseconds === undefined) throw new InvalidArgumentError(`Expected ${durationExamples}.`);
    if (milliseconds === 0) throw new InvalidArgumentError('Expected at least 1s.');
    return milliseconds;
  });
}

/**
 * Refuses what a shell makes of a mistake: an empty value, which `-n "$UNSET"` would turn into every
 * namespace, and a second value for a flag that takes one.
 */
export function refuseSlips(command: Command): void {
  for (const option of command.options.filter(({ required, optional }) => required || optional)) {
    const flag = option.long ?? option.flags;
    let isGiven = false;
    command.on(`option:${option.name()}`, (value: unknown) => {
      if (typeof value === 'string' && value.trim() === '')
        throw new UsageError(`${flag} has an empty value. Is a shell variable not set?`);
      if (isGiven && option.parseArg !== collect)
        throw new UsageError(`${flag} is given twice, but takes one value.`);
      isGiven = true;
    });
  }
  command.commands.forEach(refuseSlips);
}
