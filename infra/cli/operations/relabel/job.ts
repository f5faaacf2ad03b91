import type { ObjectRef } from '../../../../events/bus.ts';
import type { Journal, Sizes, Work } from '../../../../functions/relabel/index.ts';
import type { Finding } from '../../../../functions/shared/chores/chore.ts';
import { findingEntry } from '../../../../functions/shared/runtime/outcomes.ts';
import type { Connected } from '../../connect.ts';
import type { Report } from '../../report.ts';
import type { Call, Flags } from './call.ts';

/** One run of `relabel` or `resize` on one workload. */
export interface Job {
  work: Work;
  object: ObjectRef & Pick<Call, 'kind'>;
  request: Call['request'];
  /** The journal's. */
  key: ObjectRef;
  target: Connected;
  flags: Flags;
  holder: string;
  /** Those that a resize asks for, or that an unfinished one did. */
  sizes?: Sizes;
  /** Whether Ctrl-C or `--timeout` has ended the waiting. */
  ending: () => 'Interrupted' | 'Timed out' | undefined;
  report: Report & { journal?: Omit<Journal, 'stored'>; claims?: object[] };
}

export function announce({ report, target }: Job, findings: Finding[]): void {
  report.findings.push(...findings.map((finding) => findingEntry(target, 'relabel', finding)));
}

export function announcePlan({ work, report, target, object }: Job, messages: string[]): void {
  const reason = work === 'resize' ? 'ResizePlanned' : 'RelabelPlanned';
  const common = { version: 1, cluster: target.name, chore: 'relabel', reason, object } as const;
  const { dryRun } = target.config;
  report.actions.push(...messages.map((message) => ({ ...common, dryRun, message })));
}
