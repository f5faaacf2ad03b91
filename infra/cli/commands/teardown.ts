import type { Command } from 'commander';
import { formatDuration, minute } from '../../../events/duration.ts';
import { workloadKinds } from '../../../events/kinds.ts';
import { isSystemNamespace } from '../../../events/names.ts';
import {
  nothingDue,
  type Context,
  type Key,
  type Task,
} from '../../../functions/shared/chores/chore.ts';
import {
  describe,
  isTerminating,
  namespaceOf,
  type KubeObject,
} from '../../../functions/shared/kubernetes/objects.ts';
import { runUntilDone } from '../operations/until-done.ts';
import { isPaused, sourcesOf } from '../../../functions/shared/settings/effective.ts';
import { isClusterPaused } from '../../../functions/shared/storage/pause.ts';
import { managerOf } from '../../../functions/shared/workloads/managers.ts';
import { isRevision } from '../../../functions/shared/workloads/workload.ts';
import {
  activeStop,
  decide,
  decideNamespace,
  deletesClaims,
  heldClaims,
  isPermanent,
  isUnderWay,
  ownRecord,
  readNamespace,
  readView,
  type NamespaceView,
  type Order,
  type View,
} from '../../../functions/teardown/index.ts';
import { connect, type Connected } from '../connect.ts';
import { Failure, UsageError } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import { quarantineWhatGoes } from '../operations/protect.ts';
import { forecast, forecastNamespace } from '../operations/teardown/forecast.ts';
import {
  dryRunOption,
  durationOption,
  examples,
  outputOption,
  withClusterFlags,
  type ClusterFlags,
  type OutputFlags,
} from '../options.ts';
import { printAction, printReport, type Report } from '../report.ts';
import { parseTarget } from '../target.ts';
import { progress } from '../terminal.ts';

interface Flags extends ClusterFlags, OutputFlags {
  timeout: number;
  cancel?: boolean;
}

const wayOn = 'Run the command again to go on, or with --cancel to put everything back.';

function refuseIfBarred(view: View, { config }: Connected, flags: Flags): void {
  const { key, workload, namespace } = view;
  const name = describe(key);
  if (!workload && heldClaims(view).length === 0) throw new Failure(`There is no ${name}.`);
  if (isSystemNamespace(key.namespace))
    throw new Failure(`${name} is in a kube-* namespace, where kubetender changes nothing.`);
  if (isPaused(sourcesOf(workload, namespace, config)))
    throw new Failure(`${name} or its namespace is paused. Remove kubetender.io/paused first.`);
  if (workload && isRevision(workload))
    throw new Failure(`${name} is a revision of a Deployment. Tear down the Deployment instead.`);
  if (flags.cancel && (!workload || workload.metadata.deletionTimestamp))
    throw new Failure(`${name} is already deleted. Run the command without --cancel to finish.`);
  const manager = workload && !flags.cancel ? managerOf(workload) : undefined;
  if (manager?.type === 'gitops') progress(`${manager.name} manages ${name} and may put it back.`);
  else if (manager)
    throw new Failure(`${name} belongs to ${manager.name}, which would put it back.`);
}

function refuseIfPermanent({ key, subject }: NamespaceView, flags: Flags): void {
  const name = describe(key);
  if (isPermanent(key.name)) throw new Failure(`kubetender never deletes ${name}.`);
  if (!subject) throw new Failure(`There is no ${name}.`);
  const manager = flags.cancel ? undefined : managerOf(subject);
  if (manager) progress(`${manager.name} manages ${name} and may put it back.`);
}

/** The workload or the Namespace, and whether its teardown has begun and is not cancelled. */
function standingOf(
  view: View | NamespaceView,
  context: Context,
): { subject?: KubeObject; isUnderWay: boolean; isPaused: boolean } {
  const [subject, namespace] =
    'pods' in view ? [view.workload, view.namespace] : [view.subject, view.subject];
  return {
    subject,
    isUnderWay:
      'pods' in view
        ? isUnderWay(view, context)
        : !subject || isTerminating(subject) || activeStop(ownRecord(subject)) !== undefined,
    isPaused: isPaused(sourcesOf(subject, namespace, context.config)),
  };
}

/** Runs the chore until it waits for nothing more, and gathers what it did in `report`. */
async function follow(
  key: Key,
  order: Order,
  target: Connected,
  flags: Flags,
  report: Report,
): Promise<void> {
  const signal = interruptSignal();
  let last: ReturnType<typeof standingOf> | undefined;
  const task: Task<View | NamespaceView> = {
    name: 'teardown',
    read: (_, reader, context) =>
      (key.kind === 'Namespace' ? readNamespace : readView)(key, reader, context, order),
    decide(view, context) {
      const wasUnderWay = last?.isUnderWay;
      last = standingOf(view, context);
      if (last.isPaused) return nothingDue;
      const subject = last.subject?.metadata.uid === order.uid ? last.subject : undefined;
      // Or the order would begin anew, and delete what someone has just been told stays.
      if (!order.cancel && subject && wasUnderWay && !last.isUnderWay)
        throw new Failure(`The teardown of ${describe(key)} was cancelled meanwhile. It stays.`);
      if (order.cancel && (!subject || isTerminating(subject)))
        throw new Failure(`${describe(key)} was deleted before the cancel could take effect.`);
      return 'pods' in view ? decide(view, context, order) : decideNamespace(view, context, order);
    },
  };
  const options = { ...target, mustStop: () => signal.aborted };
  const {
    ending,
    findings,
    waitsFor = 'its next steps',
  } = await runUntilDone(task, key, options, {
    timeout: flags.timeout,
    onRound({ actions }) {
      if (flags.output === 'json') report.actions.push(...actions);
      else actions.forEach(printAction);
    },
    onWait: (what) => progress(`${describe(key)} waits for ${what}`),
  });
  // A leftover that stays is worth a word, but holds nothing up.
  const obstacles = findings.filter(({ reason }) => reason !== 'QuarantineBlocked');
  report.findings = findings;
  if (ending === 'stopped') throw new Failure(`Interrupted. ${wayOn}`);
  if (ending === 'timed-out') {
    const time = formatDuration(flags.timeout);
    throw new Failure(`After ${time}, ${describe(key)} still waits for ${waitsFor}. ${wayOn}`);
  }
  if (obstacles.length > 0 || last?.isPaused) {
    const why = last?.isPaused ? 'it is paused' : obstacles.map(({ reason }) => reason).join(', ');
    throw new Failure(`The teardown of ${describe(key)} cannot go on: ${why}. ${wayOn}`);
  }
}

async function tearDown(text: string, flags: Flags): Promise<void> {
  // A wrong call is told as such, even where there is no cluster to connect to.
  const named = parseTarget(text, [...workloadKinds, 'Namespace'], '');
  const isNamespace = named.kind === 'Namespace';
  if (isNamespace && (flags.namespace ?? named.name) !== named.name)
    throw new UsageError(
      `${text} and -n ${flags.namespace ?? ''} name two namespaces. Leave out -n.`,
    );
  const target = await connect(flags);
  const key = { ...named, namespace: isNamespace ? '' : target.namespace };
  const { cluster, config } = target;
  const cancel = flags.cancel === true;
  if (await isClusterPaused(cluster))
    throw new Failure(`${describe(key)} stays: the whole cluster is paused.`);
  const context = { config, now: cluster.now() };
  const view = await (isNamespace ? readNamespace : readView)(key, cluster, context, {
    uid: '',
    cancel,
  });
  if ('pods' in view) refuseIfBarred(view, target, flags);
  else refuseIfPermanent(view, flags);
  const lines = 'pods' in view ? forecast(view, context) : forecastNamespace(view, context);
  if (!cancel) lines.forEach((line) => progress(line));

  const report: Report = { actions: [], findings: [] };
  try {
    const uid = standingOf(view, context).subject?.metadata.uid ?? '';
    await follow(key, { uid, cancel }, target, flags, report);
    const hasDisks =
      'pods' in view ? deletesClaims(view.workload) || view.belongings.length > 0 : true;
    if (hasDisks && !cancel && !config.dryRun)
      report.actions.push(...(await quarantineWhatGoes(target, namespaceOf(key))));
  } finally {
    printReport(report, flags);
  }
  if (!config.dryRun) progress(`${describe(key)} ${cancel ? 'stays' : 'is gone'}.`);
}

export function register(program: Command): void {
  withClusterFlags(program.command('teardown'))
    .description('stop a workload or a namespace in order, and only then delete it')
    .argument('<kind/name>', 'a workload of any kind, or a namespace as ns/NAME')
    .addOption(
      durationOption(
        '--timeout <duration>',
        'how long to wait; nothing is forced afterwards',
        10 * minute,
      ),
    )
    .option('--cancel', 'call a teardown off, and put back what it changed')
    .addOption(dryRunOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'kubetender teardown sts/db -n shop --dry-run',
        'kubetender teardown deploy/web -n shop --timeout 2m',
        'kubetender teardown deploy/web -n shop --cancel',
        'kubetender teardown ns/preview-42',
      ),
    )
    .action(tearDown);
}
