import type { ReasonTable } from './reason.ts';

export const scanReasons = {
  ChoreNotInstalled: {
    severity: 'warning',
    meaning:
      'A setting opts in to a chore that the configuration leaves out. `scan` checks all, a sweep only protection.',
  },
  ClaimSizeMismatch: {
    severity: 'warning',
    meaning:
      "A StatefulSet's claims and its volumeClaimTemplates disagree in size. Only `scan` raises it.",
  },
  SettingWithoutEffect: {
    severity: 'warning',
    meaning:
      "No chore reads this setting on the kind of object that carries it, or a volume's own outranks it.",
  },
} as const satisfies ReasonTable;
