import type { Command } from 'commander';
import { interruptSignal } from '../interrupt.ts';
import { examples } from '../options.ts';
import { colours, plain, print, progress } from '../terminal.ts';

async function demo(): Promise<void> {
  const signal = interruptSignal();
  const { runDemo } = await import('../demo/demo.ts');
  let scenes = 0;
  let checks = 0;
  await runDemo({
    signal,
    narrator: {
      progress,
      scene: (title) => print(`\n${colours.bold(`${++scenes}. ${title}`)}`),
      step: (text) => print(`  > ${text}`),
      action: ({ chore, reason, object }) =>
        print(colours.dim(plain(`      ${chore}: ${reason} ${object.name}`))),
      confirmed(text) {
        checks++;
        print(`  ${colours.green('ok')} ${text}`);
      },
    },
  });
  print(`\nAll ${checks} results were read back from the cluster, and are right.`);
}

export function register(program: Command): void {
  program
    .command('demo')
    .description('start a throwaway cluster, show each chore at work, and check the results')
    .addHelpText('after', examples('kubetender demo'))
    .action(demo);
}
