import type { Command } from 'commander';
import { configForCluster, parseConfig } from '../../../events/config/config.ts';
import { minute } from '../../../events/duration.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import { hasAdmission } from '../../cluster/access.ts';
import { readInstallation } from '../../cluster/installation.ts';
import { configFrom } from '../config.ts';
import { connect } from '../connect.ts';
import { verdictOf, type Check, type Verdict } from '../doctor/check.ts';
import { installationCheck, reinstallAdvice } from '../doctor/cluster-checks.ts';
import { holdCheck } from '../doctor/hold-check.ts';
import { installedPod, podCheck, readPodLog } from '../doctor/pod-check.ts';
import { probeCheck } from '../doctor/probe.ts';
import { rbacCheck } from '../doctor/rights.ts';
import { webhookCheck } from '../doctor/webhook-check.ts';
import { Failure, UsageError } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import {
  durationOption,
  examples,
  outputOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from '../options.ts';
import { colours, plain, print, printJson, progress } from '../terminal.ts';

interface Flags extends ClusterFlags, OutputFlags {
  cluster?: string;
  region?: string;
  preflight?: boolean;
  timeout: number;
}

/** Needs no kubeconfig: all that can stop a deployment is known to AWS. */
async function preflightFor(flags: Flags): Promise<Check[]> {
  if (!flags.config && !flags.cluster)
    throw new UsageError('--preflight needs --config, such as cdk.json, or --cluster.');
  const { preflightChecks } = await import('../doctor/preflight.ts');
  return preflightChecks(await configFrom(flags, parseConfig({})), flags);
}

function adviceFor(
  chore: string,
  where: Record<'isDeployed' | 'hasAudit' | 'hasPod', boolean>,
): string {
  const source = where.hasAudit ? 'forward-audit (or receive-audit)' : 'sweep';
  if (where.isDeployed)
    return `read the logs of ${source} and of ${chore}: the first one that is silent is where the path breaks.`;
  return where.hasPod
    ? `read the pod's log: ${readPodLog}`
    : 'start kubetender serve --watch, or read its log. No pod of kubetender is installed.';
}

async function checksFor({ dryRun, ...flags }: Flags, signal: AbortSignal): Promise<Check[]> {
  const connected = await connect(flags);
  const installation = await readInstallation(connected.cluster);
  const name = flags.cluster ?? installation?.cluster ?? connected.name;
  const config = configForCluster(await configFrom(flags, installation?.config), name);
  const target: Target = { name, config, cluster: connected.cluster };

  // An installation that neither lists nor discovers its cluster is run by `kubetender serve`.
  const [listed] = config.clusters;
  const isDeployed = listed !== undefined || config.aws.discover !== undefined;
  const aws = isDeployed || flags.cluster ? await import('../doctor/aws-checks.ts') : undefined;
  const region = flags.region ?? listed?.region ?? config.aws.region;
  if (aws && !installation && !listed?.external) {
    const { preflightChecks } = await import('../doctor/preflight.ts');
    return [
      installationCheck(target),
      ...(await preflightChecks(config, { cluster: name, region })),
    ];
  }
  const pod = isDeployed ? undefined : await installedPod(target.cluster);
  const probe = probeCheck(target, {
    timeout: flags.timeout,
    signal,
    hasLogged: aws?.logSearch(target, region),
    requestSweep: aws && !config.aws.audit ? () => aws.requestSweep(target, region) : undefined,
    adviceFor: (chore) =>
      adviceFor(chore, { isDeployed, hasAudit: config.aws.audit, hasPod: pod !== undefined }),
  });
  // A CronJob answers no change before its next run, so its last one is judged instead.
  const isProbed = !dryRun && installation && pod?.kind !== 'CronJob';
  return [
    installationCheck(target, installation),
    ...(aws && !listed?.external ? aws.eksChecks(target, region) : []),
    rbacCheck(target, reinstallAdvice(target, pod), pod?.kind),
    ...(pod ? [podCheck(pod)] : []),
    ...(config.chores.includes('protect-claims') && !config.dryRun
      ? [
          holdCheck(target, {
            mayWrite: !dryRun && installation !== undefined,
            timeout: flags.timeout,
            signal,
          }),
        ]
      : []),
    webhookCheck(target, { isExpected: isDeployed && hasAdmission(config), mayWrite: !dryRun }),
    ...(aws?.deadLetterChecks(target, region) ?? []),
    ...(isProbed ? [probe] : []),
  ];
}

function printVerdict({ name, cluster }: Check, verdict: Verdict): void {
  const subject = cluster ? `${cluster}: ` : '';
  const tint = { ok: colours.green, skipped: colours.yellow, failed: colours.red }[verdict.state];
  print(`${tint(verdict.state.padEnd(9))}${name.padEnd(15)}${plain(subject + verdict.message)}`);
  if (verdict.state !== 'failed') return;
  const mend = verdict.script ? 'Run the commands below.' : verdict.mend;
  print(`${' '.repeat(9)}to mend:       ${plain(mend)}`);
}

/** Before a deployment, a check is skipped where only the deployment can show the answer. */
function conclude(checks: Verdict[], { preflight, dryRun }: Flags): void {
  const count = (state: Verdict['state']): number =>
    checks.filter((one) => one.state === state).length;
  const ofAll = (some: number): string => `${some} of ${checks.length} checks`;
  if (dryRun && !preflight)
    progress(
      '--dry-run changed nothing, and so did not prove that changes are answered and disks held.',
    );
  if (count('failed') > 0) throw new Failure(`${ofAll(count('failed'))} failed.`);
  if (count('skipped') === 0) return;
  const unproved = `${ofAll(count('skipped'))} could not be made.`;
  if (!preflight) throw new Failure(unproved);
  progress(`${unproved} Run doctor again once it is deployed.`);
}

async function doctor(flags: Flags): Promise<void> {
  const signal = interruptSignal();
  const checks: (Verdict & Pick<Check, 'name' | 'cluster'>)[] = [];
  for (const check of await (flags.preflight ? preflightFor(flags) : checksFor(flags, signal))) {
    const verdict = await verdictOf(check);
    signal.throwIfAborted();
    checks.push({ name: check.name, cluster: check.cluster, ...verdict });
    if (flags.output === 'table') printVerdict(check, verdict);
  }
  if (flags.output === 'json') printJson({ actions: [], findings: [], checks });
  const scripts = checks.flatMap((check) => (check.state === 'failed' && check.script) || []);
  if (flags.output === 'table' && scripts.length > 0)
    print(`\nPaste these in order. Each waits until EKS has finished.\n\n${scripts.join('\n')}`);
  conclude(checks, flags);
}

export function register(program: Command): void {
  withClusterFlags(program.command('doctor'))
    .description('check an installation end to end, and say how to mend what fails')
    .option('--cluster <name>', "the EKS cluster's name (default: the installed one)")
    .option(
      '--region <region>',
      "its AWS region (default: the configured one, else your profile's)",
    )
    .addOption(
      durationOption(
        '--timeout <duration>',
        'how long one change may take through the whole path',
        5 * minute,
      ),
    )
    .option('--preflight', 'check only what a deployment needs, in every listed or tagged cluster')
    .option('--dry-run', 'only read: send no change through the path')
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'kubetender doctor --context prod',
        'kubetender doctor --preflight --config cdk.json   # before the first deployment',
      ),
    )
    .action(doctor);
}
