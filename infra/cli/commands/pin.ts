import { Option, type Command } from 'commander';
import { settings } from '../../../events/settings.ts';
import { configFrom } from '../config.ts';
import { UsageError } from '../errors.ts';
import {
  collect,
  dryRunOption,
  examples,
  outputOption,
  withConfigFlags,
  type ClusterFlags,
} from '../options.ts';
import type { PinFlags } from '../repository/run.ts';

interface Flags extends ClusterFlags, PinFlags {
  imageEnv?: string;
  imageArgs?: string;
}

function globsIn(flag: 'image-env' | 'image-args', text = 'disabled'): string[] {
  const globs = settings[flag].parse(text);
  if (!globs) throw new UsageError(`--${flag} takes ${settings[flag].accepts}`);
  return globs;
}

async function pin(flags: Flags): Promise<void> {
  if (flags.write && flags.filename.includes('-')) {
    throw new UsageError(
      '--write needs files. Without it, standard input is pinned to standard output.',
    );
  }
  const names = {
    env: globsIn('image-env', flags.imageEnv),
    args: globsIn('image-args', flags.imageArgs),
  };
  const { runPin } = await import('../repository/run.ts');
  await runPin(flags, await configFrom(flags), names);
}

export function register(program: Command): void {
  withConfigFlags(program.command('pin'))
    .description(
      'add digests to the images in manifests, overlays and charts, and change no other byte',
    )
    .requiredOption('-f, --filename <path>', 'a file, a folder, or - for standard input', collect)
    .option('--write', 'rewrite the files (default: print the result)')
    .addOption(
      new Option(
        '--check',
        'fail if an image is unpinned; calls no registry without --update',
      ).conflicts('write'),
    )
    .option('--update', 'resolve existing pins again; with --check, fail on a stale digest')
    .option('--since <ref>', 'judge only the images that changed since this Git commit')
    .option('--only <image>', 'judge only this image; without a tag, all of its tags', collect)
    .option('--digest-field', "allow a digest in a chart's own field, apart from its tag")
    .option('--strict', 'also fail if something may be an image and cannot be judged')
    .option('--exclude <glob>', 'leave out these files and folders', collect)
    .option('--image-env <globs>', 'variables whose value is an image, comma-separated')
    .option('--image-args <globs>', 'flags whose value is an image, comma-separated')
    .addOption(dryRunOption())
    .addOption(outputOption(['table', 'json', 'sarif']))
    .addHelpText(
      'after',
      examples(
        'kubetender pin -f manifests/ --write',
        'kubetender pin -f manifests/ --check',
        "kubetender pin -f . --check --since origin/main --strict --exclude 'examples/**' -o sarif",
        'kubetender pin -f . --update --write --only ghcr.io/shop/web',
        "helm template shop chart/ | kubetender pin -f - --image-env '*_IMAGE' | kubectl apply -f -",
      ),
    )
    .action(pin);
}
