import type { ReasonTable } from './reason.ts';

export const objectReasons = {
  NamespaceDeleted: {
    severity: 'critical',
    meaning:
      'A protected namespace was deleted. The message says by whom, and how to bring it back. It is also the action with which a teardown deletes one.',
  },
  CopyIncomplete: {
    severity: 'warning',
    meaning:
      "A namespace's copy lacks a kind that cannot be listed, or objects that exceed its size. The message names the kinds.",
  },
  ObjectsCopied: { meaning: "The copy of a namespace's objects was written." },
  CopyRemoved: { meaning: 'A copy was deleted: it was replaced, or its undo window is over.' },
  ObjectRestored: { meaning: 'A deleted object was made again.' },
  SecretReplaced: {
    meaning: 'A Secret got its value from before a delete back. The newer one is in the copy.',
  },
} as const satisfies ReasonTable;
