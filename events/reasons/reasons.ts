import { claimReasons } from './claims.ts';
import { enrolmentReasons } from './enrolment.ts';
import { objectReasons } from './objects.ts';
import { pinImagesReasons } from './pin-images.ts';
import { placePodsReasons } from './place-pods.ts';
import type { ReasonTable, Severity } from './reason.ts';
import { relabelReasons } from './relabel.ts';
import { runtimeReasons } from './runtime.ts';
import { scanReasons } from './scan.ts';
import { teardownReasons } from './teardown.ts';

const table = {
  ...runtimeReasons,
  ...pinImagesReasons,
  ...claimReasons,
  ...objectReasons,
  ...placePodsReasons,
  ...relabelReasons,
  ...teardownReasons,
  ...scanReasons,
  ...enrolmentReasons,
};

export type Reason = keyof typeof table;

/** Every reason that an action or a finding can have. */
export const reasons: Record<Reason, ReasonTable[string]> = table;

export function severityOf(reason: Reason): Severity {
  return reasons[reason].severity ?? 'info';
}
