import { Option, type Command } from 'commander';
import { second } from '../../../events/duration.ts';
import { connect } from '../connect.ts';
import { collect, durationOption, examples, withClusterFlags } from '../options.ts';
import { parseCalls, withJournalFlags, type Flags } from '../operations/relabel/call.ts';
import { carryOut } from '../operations/relabel/carry-out.ts';

async function relabel(words: string[], flags: Flags): Promise<void> {
  const calls = await parseCalls(words, flags);
  await carryOut('relabel', calls, await connect(flags), flags);
}

export function register(program: Command): void {
  const command = withClusterFlags(program.command('relabel'))
    .description("change a workload's labels and selector without restarting a pod")
    .usage('KIND/NAME [KEY=VALUE | KEY-]... [options]')
    .argument('[words...]', 'the workload, then the labels to set (KEY=VALUE) and to remove (KEY-)')
    .option(
      '-f, --filename <path>',
      'take the selector and labels from manifests (file, folder or -)',
      collect,
    )
    .addOption(
      new Option('--join-selector', 'also add the given labels to the selector').conflicts(
        'filename',
      ),
    )
    .option('--update-dependents', 'move Services, budgets and policies along with the pods')
    .addOption(
      new Option('--leave-dependents', 'let them gain or lose the pods').conflicts(
        'updateDependents',
      ),
    )
    .addOption(
      durationOption(
        '--policy-delay <duration>',
        'time for the network plugin to apply each change',
        2 * second,
      ),
    );
  withJournalFlags(command)
    .addHelpText(
      'after',
      examples(
        'kubetender relabel deploy/web app.kubernetes.io/name=web app- --update-dependents',
        'kubetender relabel deploy/web track=blue --join-selector --dry-run',
        'helm template shop ./chart | kubetender relabel -f - --update-dependents',
        'kubetender relabel deploy/web --abort',
      ),
    )
    .action(relabel);
}
