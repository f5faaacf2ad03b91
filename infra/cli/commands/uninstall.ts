import { Option, type Command } from 'commander';
import { counted } from '../../../functions/shared/chores/words.ts';
import { describe } from '../../../functions/shared/kubernetes/objects.ts';
import { endHolds } from '../../../functions/shared/runtime/end-holds.ts';
import type { Target } from '../../../functions/shared/runtime/platform.ts';
import { connect } from '../connect.ts';
import { Failure } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import { afterDelete, beforeDelete, type HookResult } from '../operations/uninstall/hook.ts';
import { findRemnants, type Remnant } from '../operations/uninstall/remnants.ts';
import {
  isToGo,
  removeRemnants,
  type Choices,
  type Removal,
} from '../operations/uninstall/remove.ts';
import {
  dryRunOption,
  examples,
  outputOption,
  rolloutTimeoutOption,
  withContextFlags,
  type ClusterFlags,
  type OutputFlags,
} from '../options.ts';
import { printReport, type Report } from '../report.ts';
import { printTable } from '../table.ts';
import { printJson, progress } from '../terminal.ts';

const hooks = { 'pre-delete': beforeDelete, 'post-delete': afterDelete };

interface Flags extends ClusterFlags, OutputFlags, Choices {
  yes?: boolean;
  stackIsGone?: boolean;
  holdsOnly?: boolean;
  asHook?: keyof typeof hooks;
}

function planFor(remnant: Remnant, flags: Flags): string {
  const goes = isToGo(remnant, flags);
  const restarting = goes ? 'take off; its pods restart' : 'stays, under --no-restarts';
  const quarantining = flags.purge ? 'quarantine, then PURGE' : 'quarantine';
  const plans: Record<Remnant['part'], string> = {
    unfinished: 'finish or cancel it first',
    installation: 'delete',
    hold:
      remnant.object.kind === 'PersistentVolume' ? quarantining : 'delete, once no volume is held',
    workload: remnant.restarts ? restarting : 'take off',
    claim: 'take off',
    protected: 'end its protection',
    quarantined: goes
      ? 'PURGE, unless it is kept or asked for'
      : 'stays, and can be restored; --purge ends that',
    purging: 'its provisioner deletes it',
    foreign: 'stays: the record is a copy, marks a stale request, or cannot be read',
    copy: goes
      ? 'delete, with its passwords; first restore what you need of it'
      : 'stays: a volume in quarantine may need its passwords',
    home: 'delete last, if no volume is left in quarantine',
    setting: 'stays: it is yours',
  };
  return plans[remnant.part];
}

function show({ actions, findings }: Report, remnants: Remnant[], flags: Flags): void {
  const left = remnants.map((one) => ({
    part: one.part,
    object: one.object,
    what: one.what,
    plan: planFor(one, flags),
  }));
  if (flags.output === 'json') {
    printJson({ actions, findings, left });
    return;
  }
  printReport({ actions, findings }, flags);
  if (left.length === 0) progress('Nothing of kubetender is left in the cluster.');
  else
    printTable(
      ['PART', 'OBJECT', 'WHAT', 'PLAN'],
      left.map(({ part, object, what, plan }) => [part, describe(object), what, plan]),
    );
}

function obstacleIn(remnants: Remnant[], { stackIsGone }: Flags): string | undefined {
  const unfinished = remnants.filter(({ part }) => part === 'unfinished');
  if (unfinished.length > 0) {
    const lines = unfinished.map(({ object, what }) => `\n  ${describe(object)}: ${what}`);
    return `Finish or cancel these first, with the command that began them:${lines.join('')}`;
  }
  return remnants.some(({ isStacks }) => isStacks) && !stackIsGone
    ? 'An AWS stack has installed this cluster, and would do so again within minutes. Remove its tag, take it out of the configuration or destroy the stack first. If you have, pass --stack-is-gone.'
    : undefined;
}

async function showPlan(target: Target, flags: Flags): Promise<void> {
  const all = await findRemnants(target.cluster);
  const found = all.filter(({ part }) => !flags.holdsOnly || part === 'hold');
  show({ actions: [], findings: [] }, found, flags);
  const next = obstacleIn(found, flags) ?? 'To carry this out, run it with --yes.';
  if (found.length > 0) progress(`Nothing was changed. ${next}`);
}

async function removeHold(target: Target, flags: Flags): Promise<void> {
  const { asHook } = flags;
  const { actions, why }: HookResult = asHook
    ? await hooks[asHook](target)
    : { actions: await endHolds(target) };
  printReport({ actions, findings: [] }, flags);
  if (why) progress(`The hold stays: ${why}.`);
  else if (asHook === 'pre-delete') progress('The hold ends once the release is gone.');
  else
    progress(
      'No volume is held, and the policy is gone. From now on a delete is final. Quarantined volumes stay.',
    );
}

async function removeAll(target: Target, flags: Flags): Promise<void> {
  const found = await findRemnants(target.cluster);
  const obstacle = obstacleIn(found, flags);
  if (obstacle) throw new Failure(`Nothing was changed. ${obstacle}`);

  const removal: Removal = { actions: [], findings: [], failures: [] };
  const work = { removal, signal: interruptSignal() };
  await removeRemnants(target, found, flags, work).catch((error: unknown) => {
    printReport({ actions: removal.actions, findings: removal.findings }, flags);
    throw error;
  });
  const left = await findRemnants(target.cluster);
  show(removal, left, flags);
  const quarantined = left.filter(({ part }) => part === 'quarantined').length;
  if (quarantined > 0 && !flags.purge) {
    progress(
      `Still in quarantine, and billed: ${counted(quarantined, 'volume')}. Nothing purges them now. Use kubetender restore, or run this again with --purge.`,
    );
  }
  const stuck = left.filter((one) => isToGo(one, flags)).length;
  if (stuck > 0) {
    removal.failures.push(
      `${counted(stuck, 'object')} could not be cleared. Where no finding above says why, look for keep, paused, the hourly cap, or a kubetender serve that still runs. Then run the command again.`,
    );
  }
  if (removal.failures.length > 0) throw new Failure(removal.failures.join('\n'));
}

async function uninstall(flags: Flags): Promise<void> {
  const target = await connect(flags);
  if (!flags.yes || flags.dryRun) return showPlan(target, flags);
  if (flags.holdsOnly) return removeHold(target, flags);
  // A rehearsing installation must not close the way out.
  return removeAll({ ...target, config: { ...target.config, dryRun: false } }, flags);
}

export function register(program: Command): void {
  withContextFlags(program.command('uninstall'))
    .description('list all that kubetender has left in a cluster and, with --yes, take it off')
    .option('--yes', 'take it off; quarantined volumes stay')
    .option('--purge', 'also end every undo window, which deletes those disks')
    .addOption(
      new Option(
        '--holds-only',
        'only quarantine what is held, and remove the policy that holds',
      ).conflicts('purge'),
    )
    .addOption(new Option('--as-hook <hook>').choices(Object.keys(hooks)).hideHelp())
    .option('--no-restarts', 'leave pins and placement rules, whose removal restarts pods')
    .option('--stack-is-gone', 'go on although an AWS stack has applied the manifests')
    .addOption(rolloutTimeoutOption())
    .addOption(dryRunOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'kubetender uninstall          # only lists',
        'kubetender uninstall --yes --no-restarts',
      ),
    )
    .action(uninstall);
}
