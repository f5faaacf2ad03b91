import type { Command } from 'commander';
import { parseSize, type Sizes } from '../../../functions/relabel/index.ts';
import { connect } from '../connect.ts';
import { UsageError } from '../errors.ts';
import { examples, withClusterFlags } from '../options.ts';
import { requestFor, withJournalFlags, type Flags } from '../operations/relabel/call.ts';
import { carryOut } from '../operations/relabel/carry-out.ts';
import { parseTarget } from '../target.ts';

function parseSizes(words: string[]): Sizes {
  const sizes: Sizes = new Map();
  for (const word of words) {
    const [, template, text = ''] = /^([^=]+)=(.*)$/.exec(word) ?? [];
    const size = parseSize(text);
    if (!template || !size) {
      throw new UsageError(
        `Cannot use "${word}": expected TEMPLATE=SIZE, as in data=200Gi. A size has a unit such as Mi, Gi, Ti or G.`,
      );
    }
    if (sizes.has(template)) throw new UsageError(`The template ${template} is given twice.`);
    sizes.set(template, size);
  }
  return sizes;
}

async function resize(set: string, words: string[], flags: Flags): Promise<void> {
  const { kind, name } = parseTarget(set, ['StatefulSet'], '');
  const sizes = parseSizes(words);
  const request = sizes.size > 0 ? requestFor({ type: 'sizes', sizes }, flags) : undefined;
  await carryOut('resize', [{ kind, name, request }], await connect(flags), flags);
}

export function register(program: Command): void {
  const command = withClusterFlags(program.command('resize'))
    .description("grow a StatefulSet's volumes without restarting a pod")
    .usage('sts/NAME [TEMPLATE=SIZE]... [options]')
    .argument('<set>', 'the StatefulSet, as sts/NAME')
    .argument('[sizes...]', 'the name of a volumeClaimTemplate, and its new size');
  withJournalFlags(command)
    .addHelpText(
      'after',
      examples(
        'kubetender resize sts/db data=200Gi -n shop --dry-run',
        'kubetender resize sts/db data=200Gi wal=50Gi -n shop',
      ),
    )
    .action(resize);
}
