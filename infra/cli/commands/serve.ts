import { homedir } from 'node:os';
import { join } from 'node:path';
import { Option, type Command } from 'commander';
import { tuneHeapFor } from '../../../functions/shared/runtime/heap.ts';
import { addressesOf, listenAddressOf } from '../../host/address.ts';
import type { Webhooks } from '../../host/api-server.ts';
import type { OutcomeEvent } from '../../host/hosting.ts';
import type { TlsFlags } from '../../host/state.ts';
import { connect, resolverFor } from '../connect.ts';
import { UsageError } from '../errors.ts';
import { interruptSignal } from '../interrupt.ts';
import { subscriptionFrom, withNotifyFlags, type NotifyFlags } from '../notify.ts';
import {
  dryRunOption,
  examples,
  outputOption,
  withContextFlags,
  type ClusterFlags,
  type OutputFlags,
} from '../options.ts';
import { printAction, printFinding } from '../report.ts';
import { print, printJson, progress } from '../terminal.ts';

interface Flags extends ClusterFlags, OutputFlags, NotifyFlags, TlsFlags {
  listen: string;
  url?: string;
  stateDir: string;
  print?: boolean;
  watch?: boolean;
  once?: boolean;
  metrics?: string;
  impersonate?: boolean;
}

/** With --watch, any of these asks for the webhooks too. */
const webhookFlags = ['listen', 'url', 'tlsCert', 'tlsKey', 'tlsCa', 'stateDir', 'print'];

async function webhooksFor(flags: Flags, command: Command): Promise<Webhooks | undefined> {
  const isAskedFor = webhookFlags.some((flag) => command.getOptionValueSource(flag) === 'cli');
  if ((flags.watch ?? flags.once) && !isAskedFor) return undefined;
  const { prepareWebhooks } = await import('../../host/api-server.ts');
  return prepareWebhooks(addressesOf(flags), flags, progress);
}

function printOutcome(event: OutcomeEvent, { output }: OutputFlags): void {
  if (output === 'json') printJson(event, 0);
  else if (event['detail-type'] === 'Action Taken') printAction(event.detail);
  else printFinding(event.detail);
}

async function run(flags: Flags, command: Command): Promise<void> {
  if (flags.namespace)
    throw new UsageError(
      'serve covers the whole cluster. Opt namespaces in instead of passing -n.',
    );
  const metricsAt = flags.metrics ? listenAddressOf('--metrics', flags.metrics) : undefined;
  const webhooks = await webhooksFor(flags, command);
  if (flags.print && webhooks) {
    print(webhooks.help.map((line) => `# ${line}`).join('\n'));
    for (const { path, text } of webhooks.files) print(`---\n# ${path}\n${text.trimEnd()}`);
    return;
  }
  tuneHeapFor('server');
  const { serve } = await import('../../host/serve.ts');
  await serve({
    watch: flags.watch,
    once: flags.once,
    impersonate: flags.impersonate,
    webhooks,
    metricsAt,
    subscription: await subscriptionFrom(flags),
    signal: interruptSignal(),
    output: { note: progress, outcome: (event) => printOutcome(event, flags) },
    async connect() {
      const target = await connect(flags);
      return { ...target, images: resolverFor(target.config) };
    },
  });
}

export function register(program: Command): void {
  const stateHome = process.env.XDG_STATE_HOME || join(homedir(), '.local', 'state');
  withNotifyFlags(withContextFlags(program.command('serve')))
    .description('keep the chores running here for any cluster, woken by watches or audit events')
    .option('--watch', 'learn of changes from watches, which needs no set-up of the API server')
    .option('--metrics <host:port>', 'serve /metrics, /healthz and /readyz there, over plain HTTP')
    .addOption(
      new Option('--once', 'sweep once, and exit when the chores are done').conflicts([
        'watch',
        ...webhookFlags,
      ]),
    )
    .option('--listen <host:port>', 'where to take audit and admission requests', '127.0.0.1:8443')
    .option('--url <url>', 'how the API server reaches this process (default: from --listen)')
    .option('--tls-cert <file>', 'the certificate (default: a self-signed one)')
    .option('--tls-key <file>', 'its key')
    .option(
      '--tls-ca <file>',
      'the authority that the API server is to trust (default: the certificate)',
    )
    .addOption(
      new Option('--state-dir <folder>', "holds the secrets and the API server's files").default(
        join(stateHome, 'kubetender'),
        '~/.local/state/kubetender',
      ),
    )
    .option('--impersonate', "act as each function's own user, with only that user's rights")
    .option('--print', "print the API server's configuration and exit; needs no cluster")
    .addOption(new Option('-n, --namespace <name>').hideHelp())
    .addOption(dryRunOption())
    .addOption(outputOption())
    .addHelpText(
      'after',
      examples(
        'kubetender serve --watch --dry-run',
        'kubetender serve --watch --metrics 127.0.0.1:9464',
        'kubetender serve --print',
        'kubetender serve --listen 0.0.0.0:8443 --url https://172.18.0.1:8443 --impersonate',
      ),
    )
    .action(run);
}
