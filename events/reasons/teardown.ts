import type { ReasonTable } from './reason.ts';

export const teardownReasons = {
  TeardownRecorded: { meaning: "A teardown's record was written or removed." },
  TeardownStarted: { meaning: 'A teardown has begun, and what a cancel puts back is recorded.' },
  ClaimHeld: { meaning: "A claim is guarded for the length of its set's teardown." },
  ScaledToZero: { meaning: 'A workload was scaled to 0, so that it can be deleted.' },
  WorkloadStopped: {
    meaning: 'A Job or CronJob was suspended, or a DaemonSet taken off its nodes.',
  },
  UnreadyPodStopped: {
    meaning: "A StatefulSet's highest pod was deleted, because unready pods stall its controller.",
  },
  WorkloadDeleted: { meaning: 'A stopped workload was deleted.' },
  ClaimHoldEnded: { meaning: 'A teardown no longer guards a claim.' },
  TeardownCancelled: { meaning: 'A teardown was called off, and what it changed was put back.' },
  TeardownScheduled: {
    severity: 'info',
    meaning: 'A workload or a namespace will be torn down at a set time.',
  },
  TeardownImminent: { severity: 'warning', meaning: 'A teardown is near, or due.' },
  TeardownRefused: {
    severity: 'warning',
    meaning: 'A teardown is not obeyed here, or is held up. The message says why.',
  },
  StaleTeardown: {
    severity: 'warning',
    meaning: 'The request came back with a `rollout undo` or a restored backup, and is not obeyed.',
  },
  ScaledUpAgain: {
    severity: 'warning',
    meaning: 'Something scaled a workload up during its teardown, which now waits.',
  },
  PodWillNotStop: {
    severity: 'warning',
    meaning: 'A pod has outlived its grace period. The teardown waits, and never forces it.',
  },
  TeardownStalled: {
    severity: 'warning',
    meaning: 'A teardown is not moving: its controller does nothing, or its command was cut short.',
  },
} as const satisfies ReasonTable;
