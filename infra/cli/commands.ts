import type { Command } from 'commander';

type Load = () => Promise<{ register: (program: Command) => void }>;

/** By job, as `--help` lists them. */
const commands: Record<string, Record<string, Load>> = {
  'Look, without changing anything:': {
    scan: () => import('./commands/scan.ts'),
    explain: () => import('./commands/explain.ts'),
  },
  'Look after PVCs:': {
    protect: () => import('./commands/protect.ts'),
    claims: () => import('./commands/claims.ts'),
    collect: () => import('./commands/collect.ts'),
    restore: () => import('./commands/restore.ts'),
    resize: () => import('./commands/resize.ts'),
  },
  'Pin images:': {
    pin: () => import('./commands/pin.ts'),
    unpin: () => import('./commands/unpin.ts'),
  },
  'Change a workload safely:': {
    relabel: () => import('./commands/relabel.ts'),
    teardown: () => import('./commands/teardown.ts'),
  },
  'Run the chores:': {
    sweep: () => import('./commands/sweep.ts'),
    serve: () => import('./commands/serve.ts'),
    replay: () => import('./commands/replay.ts'),
  },
  'Install, check and leave:': {
    manifests: () => import('./commands/manifests.ts'),
    doctor: () => import('./commands/doctor.ts'),
    uninstall: () => import('./commands/uninstall.ts'),
  },
  'Try it on a local control plane:': {
    demo: () => import('./commands/demo.ts'),
    sandbox: () => import('./commands/sandbox.ts'),
  },
};

/** Loads the command of this name alone, for a quick start. If there is none, it loads all. */
export async function registerCommands(program: Command, name = ''): Promise<void> {
  const isKnown = Object.values(commands).some((group) => Object.hasOwn(group, name));
  for (const [job, group] of Object.entries(commands)) {
    program.commandsGroup(job);
    for (const [one, load] of Object.entries(group))
      if (!isKnown || one === name) (await load()).register(program);
  }
}
