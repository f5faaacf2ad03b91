import { patchableKinds, workloadKinds, type Kind } from './kinds.ts';

export interface Route {
  /** Whether the chore is installed when the configuration lists none. */
  core: boolean;
  /** It is not installed with "every chore" either, for it reads every Secret. */
  onlyIfListed?: true;
  /** A write to one of these kinds wakes the chore. */
  kinds: readonly Kind[];
  /** The chores whose own writes wake it too. All other writes by kubetender are dropped. */
  follows: readonly string[];
  /** A chore that is installed with it. One that deletes claims needs another to look after their disks. */
  brings?: 'protect-claims';
}

/** One row per chore. Its queue, rule, role, RBAC, alarms and local wiring follow from the row. */
export const routes = {
  'pin-images': {
    core: true,
    kinds: ['Namespace', ...patchableKinds],
    follows: [],
  },
  'protect-claims': {
    core: true,
    kinds: ['Namespace', ...workloadKinds, 'PersistentVolumeClaim', 'PersistentVolume'],
    follows: ['reconcile-claims', 'collect-claims', 'relabel', 'teardown'],
  },
  'reconcile-claims': {
    core: true,
    kinds: ['Namespace', 'StatefulSet', 'PersistentVolumeClaim'],
    follows: ['collect-claims', 'relabel', 'teardown'],
  },
  'collect-claims': {
    core: true,
    kinds: ['Namespace', ...workloadKinds, 'PersistentVolumeClaim', 'PersistentVolume', 'Pod'],
    follows: ['protect-claims', 'reconcile-claims', 'relabel', 'teardown'],
    brings: 'protect-claims',
  },
  'place-pods': {
    core: false,
    kinds: ['Namespace', ...patchableKinds],
    follows: [],
  },
  relabel: { core: false, kinds: ['ConfigMap'], follows: [] },
  teardown: {
    core: false,
    kinds: ['Namespace', ...workloadKinds],
    follows: [],
    brings: 'protect-claims',
  },
  'protect-objects': {
    core: false,
    onlyIfListed: true,
    kinds: ['Namespace', 'Deployment', 'StatefulSet', 'DaemonSet', 'PersistentVolumeClaim'],
    follows: ['teardown'],
  },
} as const satisfies Record<string, Route>;

export type ChoreName = keyof typeof routes;

function isChoreName(name: string): name is ChoreName {
  return Object.hasOwn(routes, name);
}

export const choreNames: ChoreName[] = Object.keys(routes).filter(isChoreName);

/** What "every chore" installs. */
export const everyChore = choreNames.filter((chore) => !(routes[chore] as Route).onlyIfListed);

/** These chores, and those that they bring. */
export function withBroughtChores(chores: ChoreName[]): ChoreName[] {
  const brought = chores.flatMap((chore) => (routes[chore] as Route).brings ?? []);
  return [...new Set([...chores, ...brought])];
}

/** The `writer` of a change that no chore made. */
export const externalWriter = 'external';

/** The writers whose changes wake a chore. */
export function writersFor(chore: ChoreName): string[] {
  return [externalWriter, ...routes[chore].follows];
}

/** The part of EventBridge's pattern language in use: each leaf lists the values that match. */
export interface EventPattern {
  [field: string]: EventPattern | string[];
}

/** The rules that feed a chore's queue, on EventBridge and on the embedded host's bus alike. */
export function patternsFor(chore: ChoreName): Record<'changes' | 'sweeps', EventPattern> {
  return {
    changes: {
      source: ['kubetender'],
      'detail-type': ['Object Changed'],
      detail: { object: { kind: [...routes[chore].kinds] }, writer: writersFor(chore) },
    },
    sweeps: {
      source: ['kubetender'],
      'detail-type': ['Sweep Requested'],
      detail: { chore: [chore] },
    },
  };
}
