import type { ReasonTable } from './reason.ts';

export const runtimeReasons = {
  InvalidSetting: {
    severity: 'warning',
    meaning:
      'A setting cannot be read or is misspelt. It counts as the choice that changes nothing.',
  },
  UnreadableRecord: {
    severity: 'warning',
    meaning: 'A record is damaged or was written by a later version, so the object is left alone.',
  },
  WriteRefused: {
    severity: 'warning',
    meaning: 'The API server refused a write. The next change or sweep tries again.',
  },
  WriteBlocked: {
    severity: 'warning',
    meaning: 'The gate turned back a write that could cost a disk. The message says why.',
  },
  WriteReverted: {
    severity: 'warning',
    meaning: 'Something keeps undoing a write, so kubetender has stopped making it.',
  },
  ClusterPaused: {
    severity: 'info',
    meaning: 'Work is due, but the namespace `kubetender` is paused.',
  },
} as const satisfies ReasonTable;
