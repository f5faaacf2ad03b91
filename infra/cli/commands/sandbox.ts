import { once } from 'node:events';
import type { Command } from 'commander';
import { silentLog } from '../../../functions/shared/runtime/platform.ts';
import { configFrom } from '../config.ts';
import { interruptSignal } from '../interrupt.ts';
import { examples, withConfigFlags, type ClusterFlags } from '../options.ts';
import { printAction, printFinding } from '../report.ts';
import { print, progress, shellCommand } from '../terminal.ts';

const sweepEvery = 60_000;

async function sandbox(flags: ClusterFlags): Promise<void> {
  const { startAttached } = await import('../../sandbox/attached.ts');
  const signal = interruptSignal();
  const config = await configFrom(flags);
  const attached = await startAttached({
    // Nothing in a sandbox needs protecting, so teardown works everywhere unless a file says otherwise.
    config: flags.config ? config : { ...config, teardown: { namespaces: ['*'] } },
    signal,
    onProgress: progress,
    log: {
      ...silentLog,
      error: (message, fields) => progress(`${message} ${JSON.stringify(fields)}`),
    },
    onEvent(event) {
      if (event['detail-type'] === 'Action Taken') printAction(event.detail);
      if (event['detail-type'] === 'Finding Raised') printFinding(event.detail);
    },
  });
  // A sweep that fails has logged its cause.
  const sweeps = setInterval(() => void attached.host.sweep().catch(() => undefined), sweepEvery);
  try {
    const { kubeconfig, registry, tools, pushImage } = attached.sandbox;
    await pushImage('app:1');
    const kubectl = shellCommand([tools.kubectl]);
    print('The sandbox is up. In another terminal:\n');
    print(`  export KUBECONFIG=${shellCommand([kubeconfig])}`);
    print(`  ${kubectl} create deployment web --image=${registry}/app:1`);
    print(`  ${kubectl} annotate deployment web kubetender.io/pin-images=hold\n`);
    print('What the chores do appears here. Ctrl-C stops the sandbox and deletes it.');
    if (!signal.aborted) await once(signal, 'abort');
  } finally {
    clearInterval(sweeps);
    await attached.stop();
  }
}

export function register(program: Command): void {
  withConfigFlags(program.command('sandbox'))
    .description('keep a throwaway cluster up with the functions attached')
    .addHelpText(
      'after',
      examples('kubetender sandbox', 'kubetender sandbox --config kubetender.yaml'),
    )
    .action(sandbox);
}
