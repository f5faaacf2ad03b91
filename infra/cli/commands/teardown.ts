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
import { beingRelabelled } from '../../../functions/shared/chores/journals.ts';
import { ignoreForbidden } from '../../../functions/shared/kubernetes/errors.ts';
import {
  describe,
  isTerminating,
  namespaceOf,
  type KubeObject,
} from '../../../functions/shared/kubernetes/objects.ts';
import { effective, isPaused, sourcesOf } from '../../../functions/shared/settings/effective.ts';
import { isClusterPaused } from '../../../functions/shared/storage/pause.ts';
import { managerOf } from '../../../functions/shared/workloads/managers.ts';
import { isRevision } from '../../../functions/shared/workloads/workload.ts';
import {
  activeStop,
  protectsClaims,
  heldClaims,
  isPermanent,
  ownRecord,
  recall,
  teardownTask,
  type NamespaceView,
  type Order,
  type View,
} from '../../../functions/teardown/index.ts';
import { connect, type Connected } from '../connect.ts';
import { Failure, UsageError } from '../errors.ts';
import { interruptible } from '../interrupt.ts';
import { copyBeforeDelete } from '../operations/protect/copy.ts';
import { quarantineWhatGoes } from '../operations/protect/quarantine.ts';
import { forecast } from '../operations/teardown/forecast.ts';
import { runUntilDone } from '../operations/until-done.ts';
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

type Seen = View | NamespaceView;

const subjectOf = (view: Seen): KubeObject | undefined =>
  'pods' in view ? view.workload : view.namespace;

function checkWorkload(view: View, { config }: Connected, cancel: boolean): void {
  const { key, workload, namespace } = view;
  const name = describe(key);
  if (!workload && heldClaims(view).length === 0) throw new Failure(`There is no ${name}.`);
  if (isSystemNamespace(key.namespace))
    throw new Failure(`${name} is in a kube-* namespace, where kubetender changes nothing.`);
  if (isPaused(sourcesOf(workload, namespace, config)))
    throw new Failure(`${name} or its namespace is paused. Remove kubetender.io/paused first.`);
  if (workload && isRevision(workload))
    throw new Failure(`${name} is a revision of a Deployment. Tear down the Deployment instead.`);
  if (cancel && isDeleted(workload))
    throw new Failure(`${name} is already deleted. Run the command without --cancel to finish.`);
}

/** A workload's cancel does not stop its namespace's teardown. */
function tellOfCancel(view: Seen, { config }: Connected): void {
  const { key, namespace } = view;
  const record = namespace && ownRecord(namespace);
  const { value } = effective('teardown', sourcesOf(namespace, undefined, config));
  const goesOn = 'pods' in view && (value.when !== 'never' || record !== undefined);
  const message = goesOn
    ? `${describe(key)} stays until its namespace is torn down. To keep both, run "kubetender teardown ns/${key.namespace} --cancel".`
    : `${describe(key)} stays.`;
  if (goesOn && activeStop(record)) throw new Failure(message);
  progress(message);
}

function checkSubject(view: Seen, target: Connected, cancel: boolean): void {
  const name = describe(view.key);
  const subject = subjectOf(view);
  if ('pods' in view) checkWorkload(view, target, cancel);
  else if (isPermanent(view.key.name)) throw new Failure(`kubetender never deletes ${name}.`);
  else if (!subject) throw new Failure(`There is no ${name}.`);
  const manager = subject && !cancel ? managerOf(subject) : undefined;
  if (!manager) return;
  if (manager.type !== 'gitops' && 'pods' in view)
    throw new Failure(`${name} belongs to ${manager.name}, which would put it back.`);
  progress(`${manager.name} manages ${name} and may put it back.`);
}

const isDeleted = (subject?: KubeObject): boolean => !subject || isTerminating(subject);

/** Whether its teardown has begun and is not cancelled. */
function isUnderWay(view: Seen, memory: unknown): boolean {
  const record =
    'pods' in view
      ? view.workload && recall(view.workload, memory)
      : view.namespace && ownRecord(view.namespace);
  return isDeleted(subjectOf(view)) || activeStop(record) !== undefined;
}

/** The teardown's task, which fails if someone else cancels or deletes meanwhile. `last` is what it last saw. */
function taskFor(order: Order, last: { isUnderWay?: boolean; isPaused?: boolean }): Task<Seen> {
  const task = teardownTask(order);
  return {
    ...task,
    decide(view, context) {
      const [subject, name] = [subjectOf(view), describe(view.key)];
      const wasUnderWay = last.isUnderWay;
      last.isUnderWay = isUnderWay(view, context.memory);
      last.isPaused = isPaused(sourcesOf(subject, view.namespace, context.config));
      if (last.isPaused) return nothingDue;
      const isSame = subject?.metadata.uid === order.uid;
      if (order.cancel) {
        if (!isSame || isDeleted(subject))
          throw new Failure(`${name} was deleted before the cancel could take effect.`);
      } else if (isSame && wasUnderWay && !last.isUnderWay) {
        // Or the order would begin anew, and delete what someone has just been told stays.
        throw new Failure(`The teardown of ${name} was cancelled meanwhile. It stays.`);
      }
      return task.decide(view, context);
    },
  };
}

/** Runs the task until it waits for nothing more, and gathers what it did in `report`. */
async function follow(
  key: Key,
  order: Order,
  target: Connected,
  flags: Flags,
  report: Report,
): Promise<void> {
  const last = { isPaused: false };
  const { ending, findings, waitsFor } = await runUntilDone(
    taskFor(order, last),
    key,
    interruptible(target),
    {
      timeout: flags.timeout,
      onRound({ actions }) {
        if (flags.output === 'json') report.actions.push(...actions);
        else actions.forEach(printAction);
      },
      onWait: (what) => progress(`${describe(key)} waits for ${what}`),
    },
  );
  report.findings = findings;
  if (ending === 'stopped') throw new Failure(`Interrupted. ${wayOn}`);
  if (ending === 'timed-out') {
    const [time, what] = [formatDuration(flags.timeout), waitsFor ?? 'its next steps'];
    throw new Failure(`After ${time}, ${describe(key)} still waits for ${what}. ${wayOn}`);
  }
  // A leftover that stays is reported, but holds nothing up.
  const reasons = findings.map(({ reason }) => reason).filter((one) => one !== 'QuarantineBlocked');
  const why = last.isPaused ? 'it is paused' : [...new Set(reasons)].join(', ');
  if (why) throw new Failure(`The teardown of ${describe(key)} cannot go on: ${why}. ${wayOn}`);
}

/** A wrong call is told as such, even where there is no cluster to connect to. */
async function connectTo(text: string, flags: Flags): Promise<[Connected, Key]> {
  const named = parseTarget(text, [...workloadKinds, 'Namespace'], '');
  const isNamespace = named.kind === 'Namespace';
  if (isNamespace && flags.namespace && flags.namespace !== named.name)
    throw new UsageError(`${text} and -n ${flags.namespace} name two namespaces. Leave out -n.`);
  const target = await connect(flags);
  const key = { ...named, namespace: isNamespace ? '' : target.namespace };
  if (await isClusterPaused(target.cluster))
    throw new Failure(`${describe(key)} stays: the whole cluster is paused.`);
  return [target, key];
}

async function refuseIfAway({ cluster }: Connected, key: Key): Promise<void> {
  const away = await beingRelabelled(cluster, namespaceOf(key)).catch(ignoreForbidden);
  if (away?.some(({ kind, name }) => kind === key.kind && name === key.name))
    throw new Failure(
      `${describe(key)} is being relabelled or resized, and comes back with any teardown that it had. Finish that, and run this again.`,
    );
}

const takesDisks = (view: Seen): boolean =>
  !('pods' in view) || protectsClaims(view.workload) || view.belongings.length > 0;

async function prepare(
  view: Seen,
  order: Order,
  target: Connected,
  context: Context,
): Promise<void> {
  const { findings } = teardownTask(order).decide(view, context);
  if (!findings.some(({ reason }) => reason === 'TeardownRefused'))
    for (const line of forecast(view, context)) progress(line);
  if (!view.namespace) return;
  for (const line of await copyBeforeDelete(target, view.namespace)) progress(line);
}

async function tearDown(text: string, flags: Flags): Promise<void> {
  const [target, key] = await connectTo(text, flags);
  const { cluster, config } = target;
  const cancel = flags.cancel === true;
  const context = { config, now: cluster.now() };
  const view = await teardownTask({ uid: '', cancel }).read(key, cluster, context);
  if (!subjectOf(view)) await refuseIfAway(target, key);
  checkSubject(view, target, cancel);
  const order = { uid: subjectOf(view)?.metadata.uid ?? '', cancel };
  if (!cancel) await prepare(view, order, target, context);

  const report: Report = { actions: [], findings: [] };
  try {
    await follow(key, order, target, flags, report);
    if (takesDisks(view) && !cancel && !config.dryRun)
      report.actions.push(...(await quarantineWhatGoes(target, namespaceOf(key))));
  } finally {
    printReport(report, flags);
  }
  if (config.dryRun) return;
  if (cancel) tellOfCancel(view, target);
  else progress(`${describe(key)} is gone.`);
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
